"""One subgraph at run time: its nodes, and the frame that they run in."""

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import cast

import numpy as np

from .. import schema
from ..compiler.compile import compile_region
from ..compiler.kernels import Needs
from ..compiler.passes.pipeline import run_passes
from ..compiler.program import Program, StepError
from ..compiler.snapshot import snapshot_of
from ..compiler.workspace import Workspace
from ..ir import Outline, Region, Value
from ..jit import Array, Shape
from ..jit.memory import Block, address_of
from ..opkit import Tensor, Trait
from ..opkit.settings import Settings
from ..opkit.slot import Scope, Slot
from .frame import Frame
from .operation import Operation
from .plan_cache import KeptFrames
from .probing import kernels_for_other_sizes
from .shared_model import Shelf
from .stages import Order, Preparation, Stage


class Graph:
    def __init__(self, index: int, spec: schema.Subgraph, settings: Settings, kept: KeptFrames) -> None:
        self.index, self.spec, self.settings, self.scope = index, spec, settings, Scope(settings)
        self.is_entry = False  # the user runs it, and no node does
        self.is_altered = False  # a tensor that is no input has been resized
        # An open batch says little, as every Keras model has one. Its first change does.
        self._has_open_images = any(-1 in (spec.tensors[at].shape_signature or ())[1:] for at in spec.inputs)
        self._is_probed = False
        self.nodes: list[Operation] = []
        self.workspace, self._kept = Workspace(), kept
        self.shelf: Shelf | None = None  # what it shares with other interpreters, if it is an entry
        # The tensors as the file has them. Every frame shares the constants and the variables among these.
        self.declared = [Slot(at, tensor, self.scope) for at, tensor in enumerate(spec.tensors)]
        self.variables = [slot for slot in self.declared if slot.spec.is_variable]
        self.written = {at for node in spec.operators for at in node.outputs}.difference(spec.inputs)
        for slot in self.declared:
            # An empty constant has no buffer in the file.
            if 0 in slot.shape and not (
                slot.spec.is_variable or slot.index in self.written or slot.index in spec.inputs
            ):
                slot.is_constant = True
        self.scope.has_float16 = any(tensor.type == "FLOAT16" for tensor in spec.tensors)
        self.scope.slots = slots = self.declared.copy()
        for at in spec.inputs:
            if not (slots[at].is_constant or slots[at].spec.is_variable):
                slots[at] = slots[at].renewed(is_exposed=True)
        self.frame = Frame(slots)
        self.allocated_shapes: dict[int, Shape] | None = None  # `given_shapes` at the last Prepare of its ops
        self.schedule: Callable[[Preparation], Region] | None = None  # for a stage that does more than run its nodes

    @property
    def inputs(self) -> list[Slot]:
        return [self.frame.slots[at] for at in self.spec.inputs]

    @property
    def outputs(self) -> list[Slot]:
        return [self.frame.slots[at] for at in self.spec.outputs]

    def given_shapes(self) -> dict[int, Shape]:
        """Of the tensors whose shapes the user decides."""
        return {slot.index: slot.shape for slot in (*self.inputs, *self.variables)}

    def family(self) -> Iterator["Graph"]:
        """This graph, and all that it calls, directly or not."""
        yield self
        for node in self.nodes:
            yield from _called_by(node)

    def outline(self) -> Outline:
        return Outline(self.spec.tensors, [node.pending() for node in self.nodes], self.spec.outputs)

    @functools.cached_property
    def order(self) -> Order:
        return Order(run_passes("outline", self.outline(), self.settings))

    @functools.cached_property
    def unresolved(self) -> list[Operation]:
        return [node for member in self.family() for node in member.nodes if not node.definition]

    # Changing shapes

    @functools.cached_property
    def _keeps_frames(self) -> bool:
        """A kept plan spares Prepare, which is sound only for ops that keep nothing; and users' ops are promised it."""
        family = list(self.family())
        is_sound = all(
            node.traits & (Trait.SHIPPED | Trait.STATEFUL) == Trait.SHIPPED for each in family for node in each.nodes
        )
        return is_sound and not (self.settings.preserve or self.schedule or any(each.variables for each in family))

    @functools.cached_property
    def is_stateless(self) -> bool:
        """Whether its plans depend on nothing but the model, the options and the shapes."""
        return self._keeps_frames and all(node.is_repeatable for each in self.family() for node in each.nodes)

    def _key(self, slots: list[Slot]) -> tuple[Hashable, ...]:
        key: list[Hashable] = [id(self)]
        for at in self.spec.inputs:
            key.append(id(slots[at].array) if slots[at].is_constant else slots[at].shape)
        return tuple(key)

    def unallocate(self) -> None:
        self.frame = self.frame.unallocated()

    def _leave_frame(self) -> Frame:
        """A frame in which the inputs may change."""
        frame = self.frame
        if frame.is_allocated and frame.key is None and self._keeps_frames:
            if frame.can_be_bare and frame.whole:
                self._kept.keep_bare(self._key(frame.slots), self._bare_frame(frame.slots, frame.whole, frame.ports))
            else:
                self._kept.keep(frame.called_as or self._key(frame.slots), frame)
        return frame.unallocated()

    def resize(self, index: int, shape: Shape) -> None:
        if shape == (slot := self.frame.slots[index]).shape:
            return
        frame = self._leave_frame()
        if index not in self.spec.inputs:  # no key says so
            self._keeps_frames = self.is_stateless = False
            self.is_altered = True
        if slot.spec.is_variable:
            self.frame = frame
            return slot.release(shape)
        frame.slots[index] = slot = slot.renewed(is_exposed=True)
        slot.shape = shape
        self.frame, self.scope.slots = frame, frame.slots

    def allocate_from_kept(self) -> bool:
        """Whether this interpreter has kept a frame for the inputs' shapes."""
        slots = self.frame.slots
        if not (self._keeps_frames and self.is_entry):
            return False
        key = self._key(slots)
        if not (frame := (self.settings.shares_plans and self._kept.bare.get(key)) or self._kept.whole.get(key)):
            return False
        for at in self.spec.inputs:
            if (new := frame.slots[at]) is not (old := slots[at]) and not new.is_constant:
                new.array[...] = old.array if old.has_memory else b"" if new.dtype.hasobject else 0
        for callee, inlined in frame.inlined:
            callee.frame = inlined
        self.frame = frame
        return True

    def allocate(self) -> None:
        """Take a plan that another interpreter or process has made, or else prepare one."""
        slots, replacements, settings = self.frame.slots, self.workspace.replacements, self.settings
        self._place_given(slots)
        shelf = self.shelf if settings.shares_plans and self.is_stateless else None
        shapes = None if self.has_file_shapes(slots) else self._key(slots)[1:]
        is_open = shapes is not None or self._has_open_images
        if shelf and (snapshot := shelf.snapshot(shapes)):
            inputs = {at: slots[at].array for at in self.spec.inputs}
            frame = self._bare_frame(slots, *snapshot.link(inputs, self.workspace, settings.workers))
        else:
            frame = self._prepared_frame(slots, self._spare_kernels() if is_open else None)
            if shelf:
                frame.can_be_bare = self.share(frame, shapes)
        if self.workspace.replacements != replacements and self.is_entry:
            self._kept.clear()
        self.frame = frame

    def _spare_kernels(self) -> Needs | None:
        spare = None if self._is_probed else kernels_for_other_sizes(self)
        self._is_probed = True
        return spare

    def has_file_shapes(self, slots: list[Slot]) -> bool:
        for at in self.spec.inputs:
            if slots[at].shape != slots[at].spec.shape:
                return False
        return True

    def share(self, frame: Frame, shapes: Hashable | None) -> bool:
        """Leave a frame's plan for others, if they can run it. It must not have run yet."""
        if not (self.shelf and frame.whole and frame.ports.keys() == {*self.spec.inputs, *self.spec.outputs}):
            return False
        inputs, outputs = ({at: frame.ports[at] for at in side} for side in (self.spec.inputs, self.spec.outputs))
        if snapshot := snapshot_of(frame.whole, inputs, outputs):
            self.shelf.add_snapshot(shapes, snapshot)
        return snapshot is not None

    def _place_given(self, slots: list[Slot]) -> None:
        unplaced = [slot for slot in (*[slots[at] for at in self.spec.inputs], *self.variables) if not slot.is_placed]
        for slot in unplaced:
            try:
                slot.checked_shape(slot.shape)
                slot.reserve()
            except ValueError as error:
                raise RuntimeError(f"input {error}") from None
        for slot in unplaced:
            if self.is_entry and not (slot.spec.is_variable or slot.dtype.hasobject):
                slot.memory = self.workspace.input(slot.index, slot.shape, slot.dtype)
            else:
                slot.allocate(zero_of(slot) if slot.spec.is_variable else 0)

    def _prepared_frame(self, slots: list[Slot], spare: Needs | None = None) -> Frame:
        for at in self.written:  # the old arena goes before the new one comes
            slots[at] = self.declared[at]
        stage = self._stage(slots, None, spare)
        self.allocated_shapes = {
            slot.index: slot.shape for slot in (*map(slots.__getitem__, self.spec.inputs), *self.variables)
        }
        is_whole = stage.end == len(self.order.nodes)
        frame = Frame(slots, stage.compiled.program if is_whole and self.settings.time_limit is None else None, [stage])
        frame.inlined = [(each, each.frame) for each in self._callees if not each.frame.is_allocated]
        if is_whole and not (stage.dynamic or self.settings.plan_only):
            ports = [slots[at] for at in (*self.spec.inputs, *self.spec.outputs)]
        else:
            ports = [slots[at] for at in self.spec.inputs if at not in self.order.writer]
        frame.ports = {slot.index: slot.array for slot in ports if _is_port(slot)}
        return frame

    @functools.cached_property
    def _callees(self) -> list["Graph"]:
        return list(self.family())[1:]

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
        """Prepare a bare frame's nodes after all, over the same memory."""
        old = self.frame
        if not (old.is_bare and old.whole):
            return
        slots = old.slots.copy()
        self._place_given(slots)
        self.workspace.keep_arena(old.whole.arena)
        new = self._prepared_frame(slots)
        if not new.whole or _memory_of(new) != _memory_of(old):
            raise RuntimeError("the stored plan is not the one that this model gets now; run `litejit cache --clear`")
        for source, target in zip(old.whole.buffers, new.whole.buffers):
            target[...] = source.reshape(-1).view(np.uint8)
        new.can_be_bare = self.is_stateless
        self.frame = new

    def _stage(self, slots: list[Slot], last: Stage | None, spare: Needs | None = None) -> Stage:
        settings = self.settings
        settings.sizes_are_open = last is not None or self._has_open_images or not self.has_file_shapes(slots)
        prepared = Preparation(self.order, self.scope, slots, self.spec.outputs, last.end if last else None)
        region = self.schedule(prepared) if self.schedule else prepared.region(prepared.start, prepared.end)
        if settings.preserve:
            nodes = self.order.nodes[prepared.start : prepared.end]
            known = [slots[at] for each in nodes for at in each.outputs]
            known += [slot for each in nodes for graph in _called_by(each.node) for slot in graph.scope.slots]
            region = region._replace(results=tuple([slot.value for slot in known if slot.has_memory]))
        apart = self._apart(slots) if settings.outputs_apart and self.is_entry and prepared.is_whole else ()
        workspace = self.workspace if self.is_entry and last is None else None
        compiled = compile_region(region, settings, (id(self), prepared.start), apart, workspace, spare)
        follows = [(slot, slot.memory) for slot in last.dynamic] if last else []
        return Stage(prepared.end, compiled, prepared.dynamic, follows, prepared.guards)

    def _apart(self, slots: list[Slot]) -> set[Block]:
        """The outputs' blocks, which stay out of the arena."""
        outputs = [slots[at] for at in self.spec.outputs if slots[at].has_memory and slots[at].value.is_temporary]
        for slot in outputs:
            try:
                slot.reserve()
            except ValueError as error:
                raise RuntimeError(str(error)) from None
        return {slot.view.block for slot in outputs}

    # Running

    def invoke(self, run: Callable[[Program, float | None], None] = Program.run) -> None:
        frame, deadline = self.frame, self.settings.deadline
        stages, at = frame.stages, 0
        try:
            if frame.whole:
                return run(frame.whole, deadline)
            count = len(self.order.nodes)
            run(stages[0].compiled.program, deadline)
            while (last := stages[at]).end < count:
                for slot in last.dynamic:
                    if slot.memory is None:  # its op left it alone
                        slot.allocate()
                at += 1
                if at == len(stages) or stages[at].is_stale():
                    del stages[at:]
                    stages.append(self._stage(frame.slots, last))
                run(stages[at].compiled.program, deadline)
        except StepError as failure:
            error = failure.for_user("invoke")
            raise error from error.__cause__

    # Being called by a control-flow node

    def _check_arguments(self, arguments: Sequence[Value | Tensor | Array]) -> None:
        expected, given = ([str(each.dtype) for each in side] for side in (self.inputs, arguments))
        if expected != given:
            raise ValueError(f"subgraph {self.index} takes ({', '.join(expected)}) and is given ({', '.join(given)})")

    def inline(self, inputs: Sequence[Value]) -> Region | None:
        self._check_arguments(inputs)
        slots = self.declared.copy()
        for at, value in zip(self.spec.inputs, inputs):
            slots[at] = slots[at].renewed(is_exposed=False)
            slots[at].set_value(value)
        for slot in self.variables:
            if not slot.is_placed:
                slot.allocate(zero_of(slot))
        self.frame = Frame(slots)
        prepared = Preparation(self.order, self.scope, slots, ())
        if not prepared.is_whole or prepared.dynamic:
            return None
        return prepared.region(0, prepared.end)._replace(results=tuple([slot.value for slot in self.outputs]))

    @functools.cached_property
    def _used_inputs(self) -> list[int]:
        """Their positions. A loop's test often ignores the tensor that grows, and then one plan serves it."""
        used = self.order.last_reader
        return [at for at, tensor in enumerate(self.spec.inputs) if tensor in used or self.settings.preserve]

    def call(self, inputs: Sequence[Tensor | Array]) -> list[Array]:
        arrays: list[Array] = []
        key: list[Hashable] = [id(self)]
        for at in self._used_inputs:
            if isinstance(argument := inputs[at], Tensor):
                arrays.append(array := argument.data)
                key.append(id(array) if argument.is_constant else array.shape)
            else:
                arrays.append(argument)
                key.append(argument.shape)
        if (frame := self.frame).called_as != (called_as := tuple(key)):
            if frame.key is None:
                self.frame = self._leave_frame()
            self.frame = frame = self._kept.whole.get(called_as) or self._frame_for(inputs, called_as, arrays)
        for at, target in frame.arguments:
            target[...] = arrays[at]
        self.invoke()
        return frame.results or [frame.slots[at].array for at in self.spec.outputs]

    def _frame_for(self, inputs: Sequence[Tensor | Array], key: tuple[Hashable, ...], arrays: list[Array]) -> Frame:
        self._check_arguments(inputs)
        slots, used = self.frame.slots.copy(), [self.spec.inputs[at] for at in self._used_inputs]
        for at, array, part in zip(used, arrays, key[1:]):
            slots[at] = slot = self.declared[at].renewed(is_exposed=False)
            slot.shape = array.shape
            if isinstance(part, int):
                slot.set_constant(array)
        self._place_given(slots)
        frame = self._prepared_frame(slots)
        frame.arguments = [(at, slots[each].array) for at, each in enumerate(used) if not slots[each].is_constant]
        if all(at in frame.ports for at in self.spec.outputs):
            frame.results = [frame.ports[at] for at in self.spec.outputs]
        frame.called_as = key
        return frame


def _is_port(slot: Slot) -> bool:
    return slot.is_plain and slot.is_placed and not (slot.is_constant or slot.is_mutable)


def _memory_of(frame: Frame) -> object:
    assert frame.whole
    ports = {at: (address_of(array), array.shape, array.dtype) for at, array in frame.ports.items()}
    return ports, frame.whole.plan.arena_bytes, [buffer.nbytes for buffer in frame.whole.buffers]


def _called_by(node: Operation) -> Iterator[Graph]:
    for callee in node.callees.values():
        yield from cast(Graph, callee).family()


def zero_of(variable: Slot) -> int:
    """As in LiteRT, an int8 variable starts at its zero point, but a uint8 one does not."""
    quantization = variable.spec.quantization
    if variable.dtype == np.int8 and quantization is not None and quantization.zero_points.size == 1:
        return int(quantization.zero_points[0].astype(np.int8))
    return 0


def reset_variable(slot: Slot) -> None:
    if not slot.dtype.hasobject:
        slot.array[...] = zero_of(slot)
