"""Who assigns and who reads each value of a region. Instructions go by their positions."""

from collections import defaultdict

from ..jit.memory import Block
from .regions import Region
from .values import Value


class Uses:
    def __init__(self, region: Region) -> None:
        self._instructions = region.instructions
        self._writers: dict[Block | None, int] = {}
        self._readers: defaultdict[Block | None, list[int]] = defaultdict(list)
        self._rewritten: set[Block | None] = set()
        for at, instruction in enumerate(region.instructions):
            for block in {value.block for value in instruction.inputs}:
                self._readers[block].append(at)
            for value in instruction.outputs:
                if (block := value.block) is not None:
                    self._writers.setdefault(block, at)
                    if block in self._readers:
                        self._rewritten.add(block)
        for block in {value.block for value in region.results}:
            self._readers[block].append(len(region.instructions))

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
        if not (value.is_temporary and self.is_stable(value)) or len(self._instructions) in readers[-1:]:
            return []
        seen = (each for at in readers for each in self._instructions[at].inputs if each.block is block)
        return readers if all(each.is_temporary and each.dtype == value.dtype for each in seen) else []
