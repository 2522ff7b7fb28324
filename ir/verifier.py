"""Checks that a pass left every value assigned once, and before it is read."""

from collections.abc import Iterable

from ..jit.memory import Block
from .regions import BatchSlices, Region, While, regions_of
from .values import Value


def _unplaced(values: Iterable[Value]) -> set[Block]:
    return {block for value in values if (block := value.block) and block.bytes is None and value.size}


def unassigned_reads(region: Region) -> set[Block]:
    """The blocks that are read while nothing has assigned them. A second assignment is an AssertionError."""
    assigned: set[Block] = set()
    unassigned: set[Block] = set()
    for instruction in region.instructions:
        inner = regions_of(instruction).values()
        reads, writes = _unplaced(instruction.inputs), _unplaced(instruction.outputs)
        if (writes - reads) & assigned:
            raise AssertionError(f"{instruction.nodes[0]!r} assigns a value for the second time")
        if inner:
            own = writes if isinstance(instruction, While) else set()
            own |= _unplaced(instruction.arguments) if isinstance(instruction, BatchSlices) else set()
            reads -= set().union(*(_unplaced(each.reads) for each in inner))
            reads |= set().union(*(unassigned_reads(each) for each in inner)) - own
        unassigned |= reads - assigned
        assigned |= writes
    return unassigned | (_unplaced(region.results) - assigned)


def verify(before: Region, after: Region, name: str) -> None:
    if not unassigned_reads(after) <= unassigned_reads(before):
        raise AssertionError(f"after the pass {name!r}, a value is read before it is assigned")
