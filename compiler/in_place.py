"""Finds the buffers that may be the same memory, such as a key and value cache before and after its update."""

from collections.abc import Collection, Sequence

from ..jit import Array
from ..jit.memory import Block, address_of
from ..jit.steps import Jump, Label, Step


def in_place_buffers(
    steps: Sequence[Step], outputs: Collection[Block], buffers: Sequence[Array]
) -> frozenset[tuple[int, int]]:
    """Pairs of numbers in `buffers`: an output, and an input that its first step reads last and may overwrite."""
    if not (candidates := [block for block in outputs if block.overwrites]):
        return frozenset()
    numbers = {(address_of(each), each.nbytes): at for at, each in enumerate(buffers)}
    known: dict[Block, int | None] = {}

    def number(block: Block) -> int | None:
        if block not in known:
            known[block] = None if block.bytes is None else numbers.get((address_of(block.bytes), block.nbytes))
        return known[block]

    first: dict[int | None, int] = {}
    last: dict[int | None, int] = {}
    labels: dict[Label, int] = {}
    for at, step in enumerate(steps):
        for view in step.views:
            first.setdefault(used := number(view.block), at)
            last[used] = at
        if isinstance(step, Label):
            labels[step] = at
        elif isinstance(step, Jump) and step.label in labels:  # a loop reads again whatever it has read
            last.update({used: at for used, when in last.items() if when > labels[step.label]})
    return frozenset(
        (output, source)
        for block in candidates
        for other in block.overwrites
        if other not in outputs
        and (output := number(block)) is not None
        and (source := number(other)) is not None
        and last[source] == first[output]
        and all(view.nbytes == other.nbytes for view in steps[last[source]].views if number(view.block) == source)
    )
