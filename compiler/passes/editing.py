"""Replaces some instructions of a region, and drops what only they needed."""

from ...ir import Instruction, Region
from ...ir.dataflow import Uses
from ...ir.values import Nodes


class Editor:
    """Instructions go by their positions in the region as it was."""

    def __init__(self, region: Region) -> None:
        self.region, self.uses = region, Uses(region)
        self._replaced: dict[int, tuple[Instruction, ...]] = {}
        self._spare: dict[int, int] = {}

    def replace(self, at: int, *instructions: Instruction) -> None:
        self._replaced[at] = instructions

    def is_taken(self, at: int) -> bool:
        return at in self._replaced or at in self._spare

    def release(self, at: int, heir: int) -> None:
        """Drop a pure instruction unless something still reads it. The replacements at `heir` get its nodes."""
        self._spare[at] = heir

    def edited(self) -> Region:
        if not self._replaced:
            return self.region
        old, uses = self.region.instructions, self.uses
        read = {value.block for each in self._replaced.values() for work in each for value in work.inputs}
        gone, inherited = set(self._replaced), dict[int, Nodes]()
        for at in sorted(self._spare.keys() - gone, reverse=True):
            for value in old[at].outputs:
                if value.block in read or not (value.is_temporary and gone.issuperset(uses.readers(value))):
                    break
            else:
                gone.add(at)
                inherited[self._spare[at]] = old[at].nodes + inherited.get(self._spare[at], ())
        instructions: list[Instruction] = []
        for at, work in enumerate(old):
            if at not in gone:
                instructions.append(work)
            for each in self._replaced.get(at, ()):
                instructions.append(each._replace(nodes=tuple(dict.fromkeys(each.nodes + inherited.get(at, ())))))
        return Region(instructions, self.region.results)
