"""One subgraph at run time: its nodes, and the frame that they run in. It is an `Entry` or a `Callee`."""

from collections.abc import Callable, Iterator
from typing import cast

import numpy as np

from .. import schema
from ..compiler.compile import Compiled, compile_region
from ..compiler.kernels import Needs
from ..compiler.passes.pipeline import run_passes
from ..compiler.program import Program, StepError
from ..compiler.workspace import Workspace
from ..ir import Outline, Region
from ..jit import Shape
from ..jit.lazy import cached_property
from ..jit.memory import Block
from ..opkit import Trait
from ..opkit.settings import Settings
from ..opkit.slot import Scope, Slot
from .frame import Frame
from .operation import Operation
from .plan_cache import KeptFrames
from .stages import Order, Preparation, Stage


class Graph:
    is_entry = False  # the user runs it, and no node does

    def __init__(self, index: int, spec: schema.Subgraph, settings: Settings, kept: KeptFrames) -> None:
        self.index, self.spec, self.settings, self.scope = index, spec, settings, Scope(settings)
        # Every Keras model has an open batch, so with no more than that the file's shapes get kernels of their own.
        self._has_open_images = any(-1 in (spec.tensors[at].shape_signature or ())[1:] for at in spec.inputs)
        self.nodes: list[Operation] = []
        self.workspace, self._kept = Workspace(), kept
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

    @cached_property
    def order(self) -> Order:
        return Order(run_passes("outline", self.outline(), self.settings))

    # Changing shapes

    @cached_property
    def _keeps_frames(self) -> bool:
        """A kept plan spares Prepare, which is sound only for ops that keep nothing; and users' ops are promised it."""
        family = list(self.family())
        is_sound = all(
            node.traits & (Trait.SHIPPED | Trait.STATEFUL) == Trait.SHIPPED for each in family for node in each.nodes
        )
        return is_sound and not (self.settings.preserve or any(each.variables for each in family))

    def unallocate(self) -> None:
        self.frame = self.frame.unallocated()

    def resize(self, index: int, shape: Shape) -> None:
        if shape == (slot := self.frame.slots[index]).shape:
            return
        self._leave_frame(index)
        frame = self.frame.unallocated()
        if slot.spec.is_variable:
            self.frame = frame
            return slot.release(shape)
        frame.slots[index] = slot = slot.renewed(is_exposed=True)
        slot.shape = shape
        self.frame, self.scope.slots = frame, frame.slots

    def _leave_frame(self, resized: int) -> None:
        """A tensor is about to change its shape."""

    def _observe(self, slots: list[Slot], region: Region) -> None:
        """The first stage has been prepared."""

    def has_file_shapes(self, slots: list[Slot]) -> bool:
        return all(slots[at].shape == slots[at].spec.shape for at in self.spec.inputs)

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
                slot.memory = self.workspace.tensor(slot.index, slot.shape, slot.dtype)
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

    @cached_property
    def _callees(self) -> list["Graph"]:
        return list(self.family())[1:]

    def _stage(self, slots: list[Slot], last: Stage | None, spare: Needs | None = None) -> Stage:
        settings = self.settings
        settings.sizes_are_open = last is not None or self._has_open_images or not self.has_file_shapes(slots)
        prepared = Preparation(self.order, self.scope, slots, self.spec.outputs, last.end if last else None)
        region = self.schedule(prepared) if self.schedule else prepared.region(prepared.start, prepared.end)
        if last is None:
            self._observe(slots, region)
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

    def rehearse(self, slots: list[Slot], start: int | None) -> None:
        """Compile the stage that begins at this node, or the first, for the sake of its kernels."""
        self._place_given(slots)
        self._stage(slots, None if start is None else Stage(start, cast(Compiled, None), (), (), ()))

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


def _is_port(slot: Slot) -> bool:
    return slot.is_plain and slot.is_placed and not (slot.is_constant or slot.is_mutable)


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
