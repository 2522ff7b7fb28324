"""Who assigns and who reads each value of a region. Instructions go by their positions."""

from collections import defaultdict
from collections.abc import Iterator

from ..jit.memory import Block
from .regions import Instruction, Region, regions_of
from .values import Value


def _written_inside(instruction: Instruction) -> Iterator[Block | None]:
    for region in regions_of(instruction).values():
        for inner in region.instructions:
            yield from (value.block for value in inner.outputs)
            yield from _written_inside(inner)


class Uses:
    def __init__(self, region: Region) -> None:
        self._end = len(region.instructions)
        self._writers: dict[Block | None, int] = {}
        self._readers: defaultdict[Block | None, list[int]] = defaultdict(list)
        self._read_as: defaultdict[Block | None, list[Value]] = defaultdict(list)
        self._rewritten: set[Block | None] = set()  # by an op that works in place
        for at, instruction in enumerate(region.instructions):
            for value in instruction.inputs:
                self._read_as[block := value.block].append(value)
                if self._readers[block][-1:] != [at]:
                    self._readers[block].append(at)
            self._rewritten.update(filter(None, _written_inside(instruction)))
            for value in instruction.outputs:
                if (block := value.block) is not None:
                    self._writers.setdefault(block, at)
                    if block in self._readers:
                        self._rewritten.add(block)
        for block in {value.block for value in region.results}:
            self._readers[block].append(self._end)

    def writer(self, value: Value) -> int:
        """-1 if the value comes from outside."""
        return self._writers.get(value.block, -1)

    def last_reader(self, value: Value) -> int:
        """One past the last instruction for a result, and -1 if nothing reads it."""
        return self._readers.get(value.block, [-1])[-1]

    def is_stable(self, value: Value) -> bool:
        """Whether it may be read later than it is."""
        return not (value.is_mutable or value.block in self._rewritten)

    def sole_readers(self, value: Value) -> list[int]:
        """All that read a temporary, or none if it is a result, or if one reads a part of it or another type."""
        block, readers = value.block, self._readers.get(value.block, [])
        if not (value.is_temporary and self.is_stable(value)) or self._end in readers[-1:]:
            return []
        seen = self._read_as[block]
        return readers if all(each.is_temporary and each.dtype == value.dtype for each in seen) else []
