"""Prepares a graph's nodes in order, for as long as their shapes are known."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

from ..compiler.compile import Compiled
from ..ir import Instruction, Outline, Region
from ..jit import Array
from ..opkit.errors import ValueNeeded
from ..opkit.slot import Scope, Slot
from .twins import Twins, kinds_of


def comparable(array: Array) -> object:
    return array.ravel().tolist() if array.dtype.hasobject else array.tobytes()


class Stage(NamedTuple):
    end: int  # the node after its last
    compiled: Compiled
    dynamic: Sequence[Slot]  # whose shapes the next stage waits for
    # What its own shapes came from: the memory of the last stage's dynamic tensors, and data with what that held.
    follows: Sequence[tuple[Slot, Array | None]]
    guards: Sequence[tuple[Array, object]]

    def is_stale(self) -> bool:
        for slot, memory in self.follows:
            if slot.memory is not memory:
                return True
        return bool(self.guards) and any(comparable(array) != held for array, held in self.guards)


class Order:
    """An outline, with the position of the node that writes each tensor and of the last that reads it."""

    def __init__(self, outline: Outline) -> None:
        self.outline, self.nodes = outline, outline.nodes
        self.writer = {at: number for number, node in enumerate(outline.nodes) for at in node.outputs}
        self.last_reader = {at: number for number, node in enumerate(outline.nodes) for at in node.inputs}
        self.kinds = kinds_of(outline)
        self.last_reader.update(dict.fromkeys(outline.results, len(outline.nodes)))
        self._results: dict[tuple[int, int], list[int]] = {}

    def results(self, start: int, end: int) -> list[int]:
        """What these nodes write, and later nodes or the user may read."""
        if (start, end) not in self._results:
            written = [at for node in self.nodes[start:end] for at in node.outputs]
            self._results[start, end] = [at for at in written if self.last_reader.get(at, -1) >= end]
        return self._results[start, end]


class Preparation:
    """The nodes from `start` to `end`. If `start` is None, the stage is the first, and no data exists yet."""

    def __init__(
        self, order: Order, scope: Scope, slots: list[Slot], exposed: Collection[int], start: int | None = None
    ) -> None:
        self._order, self._slots, self.has_data = order, slots, start is not None
        self.start = self.end = start or 0
        self.dynamic: list[Slot] = []
        self.guards: list[tuple[Array, object]] = []
        self._work: list[Sequence[Instruction]] = []
        twins, read_value = Twins(slots) if start is None else None, self._read_value
        try:
            for pending, kind in zip(order.nodes[self.start :], order.kinds[self.start :]):
                scope.slots, scope.read_value = slots, read_value
                if kind is None or twins is None:
                    self._work.append(pending.node.prepare(pending, exposed))
                else:
                    self._work.append(twins.prepare(pending, kind))
                self.end += 1
                for at in pending.outputs:
                    if slots[at].is_dynamic:
                        self.dynamic.append(slots[at])
                if self.dynamic:
                    break
        except ValueNeeded:
            pass
        finally:
            scope.slots, scope.read_value = slots, None

    @property
    def is_whole(self) -> bool:
        return (self.start, self.end) == (0, len(self._order.nodes))

    def _read_value(self, slot: Slot) -> Array:
        is_written = self.has_data and self._order.writer.get(slot.index, -1) < self.start
        if not is_written or (slot.is_mutable and self.end != self.start):
            raise ValueNeeded
        if not slot.is_placed:
            raise ValueError(f"{slot.spec.name!r} has no data")
        self.guards.append((slot.array, comparable(slot.array)))
        return slot.array.copy()

    def region(self, start: int, end: int) -> Region:
        """Of some of the nodes."""
        results = [self._slots[at].value for at in self._order.results(start, end)]
        work = self._work[start - self.start : end - self.start]
        return Region([instruction for each in work for instruction in each], tuple(results))
