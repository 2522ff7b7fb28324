"""Keeps the frames of input shapes that come back, as in a loop over a growing tensor, or calls that alternate."""

from collections.abc import Hashable

from ..opkit.settings import Settings
from .frame import Frame

_MOST_SHAPES = 4096
_BYTES_OF_AN_OBJECT = 1024  # roughly, for each tensor and step


class PlanCache:
    """A frame is kept once its shapes have been left twice, so a single resize still frees the memory."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._seen: set[Hashable] = set()
        self._frames: dict[Hashable, Frame] = {}
        self._counted: set[int] = set()  # the weights and tables that the frames hold

    def get(self, key: Hashable) -> Frame | None:
        return self._frames.get(key)

    def keep(self, key: Hashable, frame: Frame) -> None:
        if key in self._frames:
            return
        if key not in self._seen:
            if len(self._seen) < _MOST_SHAPES:
                self._seen.add(key)
            return
        plans = [stage.compiled.program.plan for stage in frame.stages]
        own = sum(plan.arena_bytes + _BYTES_OF_AN_OBJECT * len(plan.steps) for plan in plans)
        own += _BYTES_OF_AN_OBJECT * len(frame.slots)
        own += sum(
            slot.memory.nbytes
            for slot in frame.slots
            if slot.memory is not None and (slot.is_dynamic or slot.is_exposed)
        )
        constants = [*(slot.array for slot in frame.slots if slot.is_constant and slot.spec.data is None)]
        shared = {id(array): array.nbytes for array in (*constants, *(each for plan in plans for each in plan.weights))}
        fresh = sum(size for array, size in shared.items() if array not in self._counted) if self._frames else 0
        if self._settings.ledger.may_spare(own + fresh, self._settings.limits):
            self._frames[key] = frame
            self._counted.update(shared)
