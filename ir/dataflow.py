"""Who assigns and who reads each value of a region. Instructions go by their positions."""

from collections.abc import Iterator

from ..jit.memory import Block
from .regions import REGIONS, Instruction, Region, regions_of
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
        self._readers: dict[Block | None, list[int]] = {}
        self._read_as: dict[Block | None, list[Value]] = {}
        self._rewritten: set[Block | None] = set()  # by an op that works in place
        writers, readers, read_as = self._writers, self._readers, self._read_as
        for at, instruction in enumerate(region.instructions):
            for value in instruction.inputs:
                if (block := value.block) not in readers:
                    readers[block], read_as[block] = [at], [value]
                    continue
                read_as[block].append(value)
                if readers[block][-1] != at:
                    readers[block].append(at)
            if type(instruction) in REGIONS:
                self._rewritten.update(filter(None, _written_inside(instruction)))
            for value in instruction.outputs:
                if (block := value.block) is not None:
                    writers.setdefault(block, at)
                    if block in readers:
                        self._rewritten.add(block)
        for block in {value.block for value in region.results}:
            readers.setdefault(block, []).append(self._end)

    def writer(self, value: Value) -> int:
        """-1 if the value comes from outside."""
        return self._writers.get(value.block, -1)

    def readers(self, value: Value) -> list[int]:
        """Of any part of its block. A result has one past the last instruction among them."""
        return self._readers.get(value.block, [])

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
        for each in self._read_as.get(block, ()):
            if each is not value and not (each.is_temporary and each.dtype == value.dtype):
                return []
        return readers
