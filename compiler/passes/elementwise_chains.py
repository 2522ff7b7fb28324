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

_FLOAT32 = np.dtype(np.float32)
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
    forms = [_form(joined) for *_, joined in chains]
    for (_, length, joined), form in zip(chains, forms):
        saved = (length - 1) * (_CYCLES_PER_STEP + joined.output.size // LANES)
        # A size that will change must not decide which kernels there are.
        savings[form] += _CYCLES_WORTH_A_KERNEL if getattr(joined.nodes[0], "open_sizes", None) else saved
    instructions: list[Instruction | None] = list(region.instructions)
    for (start, length, joined), form in zip(chains, forms):
        if savings[form] >= _CYCLES_WORTH_A_KERNEL:
            instructions[start : start + length] = [joined, *[None] * (length - 1)]
    return Region(list(filter(None, instructions)), region.results)


def _form(expression: Elementwise) -> object:
    return tuple([term[:2] for term in expression.terms])


def _float_map(work: Instruction) -> Elementwise | None:
    if type(work) is not Elementwise or work.output.dtype != _FLOAT32:
        return None
    for value in work.inputs:
        if value.dtype != _FLOAT32:
            return None
    return work


def _chains(maps: Sequence[Elementwise | None], uses: Uses) -> Iterator[tuple[int, list[Elementwise]]]:
    """The longest runs from which only the last result escapes."""
    start = 0
    while start < len(maps):
        if not (maps[start] and any(maps[start + 1 : start + 2])):
            start += 1
            continue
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
    output = work.output
    for earlier in chain:
        result = earlier.output
        if output.shape != result.shape or output.block is result.block:
            return False
        for value in earlier.inputs:
            if value.block is output.block:
                return False
        for value in work.inputs:
            if value.block is result.block and value is not result and value.view[:4] != result.view[:4]:
                return False
    return True


def _identity(value: Value) -> object:
    return value.view[:4] if value.block else value


def _joined(chain: Sequence[Elementwise]) -> Elementwise:
    read = [[_identity(value) for value in work.inputs] for work in chain]
    results = [_identity(work.output) for work in chain]
    inputs = {
        key: value for work, keys in zip(chain, read) for key, value in zip(keys, work.inputs) if key not in results
    }
    sources, terms = {key: at for at, key in enumerate(inputs)}, list[Term]()
    for work, keys, result in zip(chain, read, results):
        own = [sources[key] for key in keys]
        for formula, taken, parameters in work.terms:
            terms.append(Term(formula, tuple([own[source] for source in taken]), parameters))
            own.append(len(inputs) + len(terms) - 1)
        sources[result] = own[-1]
    output = chain[-1].output
    is_flat = all(value.size in (1, output.size) for value in inputs.values())
    lanes = max(work.lanes for work in chain) if is_flat else LANES
    nodes = (*chain[-1].nodes, *(node for work in chain[:-1] for node in work.nodes))
    return Elementwise(tuple(inputs.values()), tuple(terms), output, sum(work.cost for work in chain), lanes, nodes)
