"""A graph under one set of input shapes: its tensors, and a program for each stage.

A stage is a run of nodes whose shapes are all known at once. Most graphs are one stage. A new one begins where a
shape depends on data; it is prepared during the invoke, and kept until that data or an earlier shape changes.
"""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

from ..compiler.program import Program
from ..jit import Array

if TYPE_CHECKING:
    from ..opkit.slot import Slot
    from .stages import Stage


class Frame:
    """A graph goes from one frame to the next in one assignment.

    A *bare* frame runs a plan that no Prepare of its own led to. It has no stages, and of its tensors only the inputs
    and outputs are right.
    """

    can_be_bare = False
    is_borrowed = False  # its plan is for a larger batch
    is_kept = False
    inlined: "Sequence[tuple[Any, Frame]]" = ()  # its callees, with the shapes that it gave them
    restored: "frozenset[Slot]" = frozenset()  # variables that the next allocation must not zero
    # For a node that calls it from Python: what the arguments must be like, where they go, and any fixed results.
    called_as: Hashable = None
    arguments: Sequence[tuple[int, Array]] = ()
    results: list[Array] | None = None

    def __init__(self, slots: "list[Slot]", whole: Program | None = None, stages: "list[Stage] | None" = None) -> None:
        self.slots = slots
        self.whole = whole  # a program that is all of an invoke
        self.stages = stages or []
        self.is_allocated = bool(whole or stages)
        self.ports: dict[int, Array] = {}  # the inputs and outputs that hold plain numbers, and never move

    @property
    def is_bare(self) -> bool:
        return self.is_allocated and not self.stages

    def unallocated(self) -> "Frame":
        frame = Frame(self.slots.copy())
        if self.restored and not self.is_allocated:
            frame.restored = self.restored
        return frame
