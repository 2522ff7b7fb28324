"""Joins consecutive float32 elementwise nodes into one pass over memory. The results stay the same to the bit."""

import itertools
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from ...builtin_ops.elementwise.binding import Map, MapCall, Operand
from ...jit import LANES
from ...jit.memory import Block
from ...kernels.elementwise.loops import Link, chained
from ...opkit import Node
from ...opkit.slot import Slot

_MOST_LINKS = 8
# Each new chain is a kernel to compile, so all its uses together must save some time.
_CYCLES_PER_STEP, _CYCLES_WORTH_A_KERNEL = 10, 400


def fuse_elementwise(nodes: Sequence[Node], kept: Collection[Slot]) -> None:
    """`kept` holds the tensors that something beyond these nodes reads."""
    working = [node for node in nodes if node._steps]
    maps = [_float_map(node) for node in working]
    if not any(this and following for this, following in itertools.pairwise(maps)):
        return
    chains = [(working[span], _joined(chain)) for span, chain in _chains(maps, _spans(working, kept))]
    savings: Counter[object] = Counter()
    for members, joined in chains:
        savings[joined.formula] += (len(members) - 1) * (_CYCLES_PER_STEP + joined.out.size // LANES)
    for members, joined in chains:
        if savings[joined.formula] >= _CYCLES_WORTH_A_KERNEL:
            for node in members:
                node._steps = []
            members[-1]._steps = [MapCall(members[-1], joined)]
            out = joined.out
            whole = [view.block for view, _ in joined.operands if view.nbytes == view.block.nbytes == out.nbytes]
            if out.nbytes == out.block.nbytes:
                out.block.overwrites = tuple(whole)


def _float_map(node: Node) -> Map | None:
    step = node._steps[0]
    if len(node._steps) > 1 or not isinstance(step, MapCall):
        return None
    views = [step.map.out, *(operand.view for operand in step.map.operands)]
    return step.map if all(view.dtype == np.float32 for view in views) else None


def _spans(nodes: Sequence[Node], kept: Collection[Slot]) -> dict[Block, list[int]]:
    """The first and the last node that need each block."""
    spans: dict[Block, list[int]] = {}
    for at, node in enumerate(nodes):
        for step in node._steps:
            for view in step.views:
                spans.setdefault(view.block, [at, at])[1] = at
    for slot in kept:
        if slot._view is not None and slot._view.block in spans:
            spans[slot._view.block][1] = len(nodes)
    return spans


def _chains(maps: Sequence[Map | None], spans: dict[Block, list[int]]) -> Iterator[tuple[slice, list[Map]]]:
    """The longest runs from which only the last result escapes."""
    start = 0
    while start < len(maps):
        chain: list[Map] = []
        length, needed_until = 1, start
        for at in range(start, min(start + _MOST_LINKS, len(maps))):
            work = maps[at]
            if work is None or not _can_follow(work, chain):
                break
            chain.append(work)
            if needed_until <= at:
                length = len(chain)
            first, last = spans[work.out.block]
            if first != at or last == at or work.out.block.bytes is not None:
                break
            needed_until = max(needed_until, last)
        if length > 1:
            yield slice(start, start + length), chain[:length]
        start += length


def _can_follow(work: Map, chain: Sequence[Map]) -> bool:
    """Whether it meets the chain's memory only position by position."""
    if chain and work.out.shape != chain[0].out.shape:
        return False
    results = {each.out.block: each.out.readonly for each in chain}
    earlier = (operand.view.block for each in chain for operand in each.operands)
    if work.out.block in results or work.out.block in earlier:
        return False
    return all(results.get(view.block, view.readonly) == view.readonly for view, _ in work.operands)


def _joined(chain: Sequence[Map]) -> Map:
    results = [work.out.block for work in chain[:-1]]
    operands: list[Operand] = list(
        dict.fromkeys(operand for work in chain for operand in work.operands if operand.view.block not in results)
    )

    def source(operand: Operand) -> int:
        block = operand.view.block
        return len(operands) + results.index(block) if block in results else operands.index(operand)

    links = tuple(Link(work.formula, tuple(map(source, work.operands))) for work in chain)
    parameters = tuple(work.parameters for work in chain)
    out = chain[-1].out
    is_flat = all(view.size in (1, out.size) for view, _ in operands)
    lanes = max(work.lanes for work in chain) if is_flat else LANES
    return Map(chained(links), tuple(operands), (parameters,), out, sum(work.cost for work in chain), lanes)
