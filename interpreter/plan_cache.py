"""Keeps the frames of input shapes that come back, as in a loop over a growing tensor, or calls that alternate."""

from collections.abc import Hashable

from ..opkit.settings import Settings
from .frame import Frame
from .recent import Recent

_MOST_BYTES, _MOST_BARE_BYTES = 1 << 26, 1 << 21
_MOST_SHAPES = 4096
_BYTES_OF_AN_OBJECT = 1024  # roughly, for each tensor and step


class KeptFrames:
    """For all the graphs of an interpreter. A key begins with its graph."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._left: set[Hashable] = set()
        self.whole = Recent[Frame](min(_MOST_BYTES, settings.limits.arena_bytes // 8))
        # These only spare the linking of a shared plan, which matters where plans are small.
        self.bare = Recent[Frame](_MOST_BARE_BYTES)

    def clear(self) -> None:
        self.whole.clear()
        self.bare.clear()

    def keep_bare(self, key: Hashable, frame: Frame) -> None:
        assert frame.whole
        plan, frame.is_kept = frame.whole.plan, True
        own = sum([each.nbytes for each in frame.whole.buffers]) - sum([each.nbytes for each in frame.ports.values()])
        tables = 2 * plan.words.nbytes + plan.table_bytes + max(own, 0)
        self.bare.put(key, frame, tables + 8 * len(frame.slots) + 4 * _BYTES_OF_AN_OBJECT)

    def keep(self, key: Hashable, frame: Frame) -> None:
        """A whole frame is kept once its shapes have been left twice, so a single resize still frees the memory."""
        if key not in self._left:
            if len(self._left) >= _MOST_SHAPES:
                self._left.clear()
            return self._left.add(key)
        plans, frame.is_kept = [stage.compiled.program.plan for stage in frame.stages], True
        size = sum(plan.arena_bytes + plan.table_bytes + _BYTES_OF_AN_OBJECT * len(plan.places) for plan in plans)
        for slot in frame.slots:
            size += _BYTES_OF_AN_OBJECT
            if slot.is_constant and slot.spec.data is None and not self._settings.weights.holds(slot.stored):
                size += slot.stored.nbytes
            elif slot.memory is not None and (slot.is_dynamic or slot.is_exposed):
                size += slot.memory.nbytes
        self.whole.put(key, frame, size)
