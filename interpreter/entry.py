"""A subgraph that the user runs. An allocation takes the first plan that it finds: one that this interpreter has kept,
one that another interpreter or process has shared, one for a slightly larger batch, or else a new one.
"""

from collections.abc import Hashable

import numpy as np

from ..compiler.kernels import Needs
from ..compiler.program import Program
from ..compiler.snapshot import Snapshot, snapshot_of
from ..compiler.workspace import Workspace
from ..ir import Region
from ..jit import Array
from ..jit.lazy import cached_property
from ..jit.memory import address_of
from ..opkit.slot import Slot
from .borrowing import Lenders
from .frame import Frame
from .graph import Graph
from .operation import Operation
from .probing import kernels_for_other_sizes
from .shared_model import Shelf


class Entry(Graph):
    is_entry = True
    is_altered = False  # a tensor that is no input has been resized, which no key would say
    shelf: Shelf | None = None  # what it shares with other interpreters
    _is_probed = False

    @cached_property
    def unresolved(self) -> list[Operation]:
        return [node for member in self.family() for node in member.nodes if not node.definition]

    @cached_property
    def _is_repeatable(self) -> bool:
        return self._keeps_frames and all(node.is_repeatable for each in self.family() for node in each.nodes)

    @property
    def is_stateless(self) -> bool:
        """Whether its plans depend on nothing but the model, the options and the inputs' shapes."""
        return self._is_repeatable and not (self.is_altered or self.schedule)

    def _key(self, slots: list[Slot]) -> tuple[Hashable, ...] | None:
        """None if its frames are not kept."""
        if self.is_altered or self.schedule or not self._keeps_frames:
            return None
        inputs = self.spec.inputs
        return (self, slots[inputs[0]].shape) if len(inputs) == 1 else (self, *[slots[at].shape for at in inputs])

    def _leave_frame(self, resized: int) -> None:
        frame = self.frame
        if frame.is_allocated and not frame.is_kept and (key := self._key(frame.slots)):
            if frame.can_be_bare and frame.whole:
                bare = frame if frame.is_bare else self._bare_frame(frame.slots, frame.whole, frame.ports)
                self._kept.keep_bare(key, bare)
            else:
                self._kept.keep(key, frame)
        if resized not in self.spec.inputs:
            self.is_altered = True

    def allocate_from_kept(self) -> bool:
        """Whether this interpreter has kept a frame for the inputs' shapes."""
        slots = self.frame.slots
        key = self._key(slots)
        if not (frame := (self.settings.shares_plans and self._kept.bare.get(key)) or self._kept.whole.get(key)):
            return False
        for at in self.spec.inputs:
            if (new := frame.slots[at]) is not (old := slots[at]) and new.memory is not None:
                if old.memory is None:
                    new.memory.fill(b"" if new.dtype.hasobject else 0)
                else:
                    new.memory[...] = old.memory
        for callee, inlined in frame.inlined:
            callee.frame = inlined
        self.frame = frame
        return True

    def allocate(self) -> None:
        if self.frame.is_allocated:
            return
        slots, replacements, settings = self.frame.slots, self.workspace.replacements, self.settings
        given = [slots[at] for at in self.spec.inputs]
        is_new = not any([slot.has_memory for slot in given])  # noqa: C419
        self._place_given(slots)
        shelf = self.shelf if settings.shares_plans and self.is_stateless else None
        shapes = None if self.has_file_shapes(slots) else tuple([slot.shape for slot in given])
        if shelf and (snapshot := shelf.snapshot(shapes)):
            inputs = {slot.index: slot.array for slot in given}
            frame = self._bare_frame(slots, *snapshot.link(inputs, self.workspace, settings.workers))
        elif (
            shelf
            and is_new
            and shapes
            and (larger := self._lenders.shapes_for(shapes))
            and (snapshot := shelf.snapshot(larger))
        ):
            frame = self._borrowed_frame(snapshot, shapes[0][0])
        else:
            frame = self._prepared_frame(slots, self.spare_kernels())
            frame.can_be_bare = bool(shelf) and self.share(frame, shapes)
            if shapes and frame.can_be_bare and frame.whole:  # the collector would else visit all that Prepare made
                frame = self._bare_frame(slots, frame.whole, frame.ports)
                self.scope.slots = frame.slots
        if self.workspace.replacements != replacements:
            self._kept.clear()
        self.frame = frame

    @cached_property
    def _lenders(self) -> Lenders:
        return Lenders(self)

    def _observe(self, slots: list[Slot], region: Region) -> None:
        # A caller's buffer has no spare rows.
        may_lend = self.settings.shares_plans and not self.settings.outputs_apart
        if may_lend and self._lenders.are_possible and self.is_stateless:
            self._lenders.observe(self, slots, region)

    def _borrowed_frame(self, snapshot: Snapshot, rows: int) -> Frame:
        program, ports = snapshot.link({}, self.workspace, self.settings.workers)
        frame = self._bare_frame(self.declared, program, {at: array[:rows] for at, array in ports.items()})
        frame.is_borrowed = True
        return frame

    def spare_kernels(self) -> Needs | None:
        """Those that other sizes need, unless they are known to be there or a trial Prepare could be noticed."""
        if self._is_probed or self.settings.plan_only or not (self.shelf and self.is_stateless):
            return None
        spare, self._is_probed = kernels_for_other_sizes(self, self.shelf), True
        return spare

    def share(self, frame: Frame, shapes: Hashable | None) -> bool:
        """Leave a frame's plan for others, if they can run it. It must not have run yet."""
        if not (self.shelf and frame.whole and frame.ports.keys() == {*self.spec.inputs, *self.spec.outputs}):
            return False
        inputs, outputs = ({at: frame.ports[at] for at in side} for side in (self.spec.inputs, self.spec.outputs))
        if snapshot := snapshot_of(frame.whole, inputs, outputs):
            self.shelf.add_snapshot(shapes, snapshot)
        return snapshot is not None

    def _bare_frame(self, given: list[Slot], program: Program, ports: dict[int, Array]) -> Frame:
        frame = Frame(self.declared.copy(), program)
        frame.ports, frame.can_be_bare = ports, True
        for at, array in ports.items():
            if (slot := given[at]).memory is not array:
                slot = self.declared[at].renewed(is_exposed=True)
                slot.shape, slot.memory = array.shape, array
            frame.slots[at] = slot
        return frame

    def take_over(self, program: Program, ports: dict[int, Array], workspace: Workspace) -> None:
        """Go on from a stored plan that has run without this graph."""
        self.workspace, self.frame = workspace, self._bare_frame(self.declared, program, ports)
        if not self.is_stateless:
            self.fill_in()

    def fill_in(self) -> None:
        """Prepare a bare frame's nodes after all. Unless its plan is borrowed, they get the same memory."""
        old = self.frame
        if not (old.is_bare and old.whole):
            return
        slots = old.slots.copy()
        self._place_given(slots)
        self.workspace.keep_arena(None if old.is_borrowed else old.whole.arena)
        new = self._prepared_frame(slots)
        if old.is_borrowed and new.whole:
            new.whole.run()  # for the intermediates, which the user may read
            for at, array in old.ports.items():
                new.ports[at][...] = array
        elif new.whole and _memory_of(new) == _memory_of(old):
            for source, target in zip(old.whole.buffers, new.whole.buffers):
                target[...] = source.reshape(-1).view(np.uint8)
        else:
            raise RuntimeError("the stored plan is not the one that this model gets now; run `litejit cache --clear`")
        new.can_be_bare = self.is_stateless
        self.frame = new


def _memory_of(frame: Frame) -> object:
    assert frame.whole
    ports = {at: (address_of(array), array.shape, array.dtype) for at, array in frame.ports.items()}
    return ports, frame.whole.plan.arena_bytes, [buffer.nbytes for buffer in frame.whole.buffers]
