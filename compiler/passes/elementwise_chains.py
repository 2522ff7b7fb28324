"""Joins consecutive float32 elementwise instructions into one pass over memory."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence

import numpy as np

from ...ir import Elementwise, Instruction, Region, Term, Value
from ...ir.dataflow import Uses
from ...ir.regions import everywhere
from ...jit import LANES
from ...opkit.settings import Settings

_MOST_LINKS = 8
# Each new chain is a kernel to compile, so all its uses together must save some time.
_CYCLES_PER_STEP, _CYCLES_WORTH_A_KERNEL = 10, 400


def fuse_elementwise(region: Region, _: Settings) -> Region:
    return everywhere(_fused, region)


def _fused(region: Region) -> Region:
    maps = list(map(_float_map, region.instructions))
    if not any(this and following for this, following in itertools.pairwise(maps)):
        return region
    chains = [(start, len(chain), _joined(chain)) for start, chain in _chains(maps, Uses(region))]
    savings: Counter[object] = Counter()
    for _, length, joined in chains:
        saved = (length - 1) * (_CYCLES_PER_STEP + joined.output.size // LANES)
        # A size that will change must not decide which kernels there are.
        savings[_form(joined)] += _CYCLES_WORTH_A_KERNEL if getattr(joined.nodes[0], "open_sizes", None) else saved
    instructions: list[Instruction | None] = list(region.instructions)
    for start, length, joined in chains:
        if savings[_form(joined)] >= _CYCLES_WORTH_A_KERNEL:
            instructions[start : start + length] = [joined, *[None] * (length - 1)]
    return Region(list(filter(None, instructions)), region.results)


def _form(expression: Elementwise) -> object:
    return tuple(term[:2] for term in expression.terms)


def _float_map(work: Instruction) -> Elementwise | None:
    if isinstance(work, Elementwise) and all(value.dtype == np.float32 for value in (*work.inputs, work.output)):
        return work
    return None


def _chains(maps: Sequence[Elementwise | None], uses: Uses) -> Iterator[tuple[int, list[Elementwise]]]:
    """The longest runs from which only the last result escapes."""
    start = 0
    while start < len(maps):
        chain: list[Elementwise] = []
        length, needed_until = 1, start
        for at in range(start, min(start + _MOST_LINKS, len(maps))):
            work = maps[at]
            if work is None or not _can_follow(work, chain):
                break
            chain.append(work)
            if needed_until <= at:
                length = len(chain)
            last = uses.last_reader(work.output)
            if last <= at or not (work.output.is_temporary and uses.is_stable(work.output)):
                break
            needed_until = max(needed_until, last)
        if length > 1:
            yield start, chain[:length]
        start += length


def _can_follow(work: Elementwise, chain: Sequence[Elementwise]) -> bool:
    """Whether it meets the chain's memory only position by position."""
    if chain and work.output.shape != chain[0].output.shape:
        return False
    results = {each.output.block: each.output.view for each in chain}
    if work.output.block in results or any(work.output.block is value.block for each in chain for value in each.inputs):
        return False
    return all(value.block not in results or results[value.block][:4] == value.view[:4] for value in work.inputs)


def _joined(chain: Sequence[Elementwise]) -> Elementwise:
    def identity(value: Value) -> object:
        return value.view[:4] if value.block else value

    results = {identity(work.output) for work in chain[:-1]}
    inputs = {identity(value): value for work in chain for value in work.inputs if identity(value) not in results}
    sources, terms = {key: at for at, key in enumerate(inputs)}, list[Term]()
    for work in chain:
        own = [sources[identity(value)] for value in work.inputs]
        for term in work.terms:
            terms.append(term._replace(sources=tuple(own[source] for source in term.sources)))
            own.append(len(inputs) + len(terms) - 1)
        sources[identity(work.output)] = own[-1]
    output = chain[-1].output
    is_flat = all(value.size in (1, output.size) for value in inputs.values())
    lanes = max(work.lanes for work in chain) if is_flat else LANES
    nodes = (*chain[-1].nodes, *(node for work in chain[:-1] for node in work.nodes))
    return Elementwise(tuple(inputs.values()), tuple(terms), output, sum(work.cost for work in chain), lanes, nodes)
