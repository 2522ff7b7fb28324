"""A graph under one set of input shapes: its tensors, and a program for each stage.

A stage is a run of nodes whose shapes are all known at once. Most graphs are one stage. A new one begins where a
shape depends on data; it is prepared during the invoke, and kept until that data or an earlier shape changes.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ..compiler.compile import Compiled
from ..compiler.program import Program
from ..jit import Array
from ..opkit.slot import Slot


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


class Frame:
    """It has no stages until it is allocated. A graph goes from one frame to the next in one assignment."""

    __slots__ = ("inlined", "restored", "slots", "stages", "whole")

    def __init__(self, slots: list[Slot], first: Stage | None = None, whole: Program | None = None) -> None:
        self.slots = slots
        self.stages = [first] if first else []
        self.whole = whole  # a program that is all of an invoke
        self.inlined: Sequence[tuple[Any, Frame]] = ()  # its callees, with the shapes that it gave them
        self.restored: set[Slot] = set()  # variables that the next allocation must not zero

    def unallocated(self) -> "Frame":
        frame = Frame(self.slots.copy())
        frame.restored = set() if self.stages else self.restored
        return frame
