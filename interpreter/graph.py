"""One subgraph at run time: its nodes, and the frame that they run in."""

import functools
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import cast

import numpy as np

from .. import schema
from ..compiler.compile import compile_region
from ..compiler.passes.pipeline import run_passes
from ..compiler.program import Program, StepError
from ..ir import Outline, Region, Value
from ..jit import Array, Shape
from ..jit.memory import Block
from ..opkit import Tensor, Trait
from ..opkit.settings import Settings
from ..opkit.slot import Scope, Slot
from .frame import Frame, Stage
from .operation import Operation
from .plan_cache import PlanCache
from .stages import Order, Preparation


class Graph:
    def __init__(self, index: int, spec: schema.Subgraph, settings: Settings) -> None:
        self.index, self.spec, self.settings, self.scope = index, spec, settings, Scope(settings)
        self.is_entry = False  # the user runs it, and no node does
        self.nodes: list[Operation] = []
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
        self.scope.slots = slots = self.declared.copy()
        for at in spec.inputs:
            if not (slots[at].is_constant or slots[at].spec.is_variable):
                slots[at] = slots[at].renewed(is_exposed=True)
        self.frame = Frame(slots)
        self.allocated_shapes: dict[int, Shape] | None = None  # `given_shapes` at the last allocation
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

    # Changing shapes

    @functools.cached_property
    def _cache(self) -> PlanCache | None:
        """A kept plan spares Prepare, which is sound only for ops that keep nothing; and users' ops are promised it."""
        family = list(self.family())
        is_sound = all(
            node.traits & (Trait.SHIPPED | Trait.STATEFUL) == Trait.SHIPPED for each in family for node in each.nodes
        )
        is_plain = not (self.settings.preserve or self.schedule or any(each.variables for each in family))
        return PlanCache(self.settings) if is_sound and is_plain else None

    def _key(self) -> Hashable:
        return tuple([id(slot.array) if slot.is_constant else slot.shape for slot in self.inputs])

    def unallocate(self) -> None:
        self.frame = self.frame.unallocated()

    def _leave_frame(self) -> Frame:
        """A frame in which the inputs may change."""
        if self.frame.stages and self._cache:
            self._cache.keep(self._key(), self.frame)
        return self.frame.unallocated()

    def resize(self, index: int, shape: Shape) -> None:
        if shape == (slot := self.frame.slots[index]).shape:
            return
        frame = self._leave_frame()
        if index not in self.spec.inputs:
            vars(self).pop("_cache", None)
        if slot.spec.is_variable:
            self.frame = frame
            return slot.release(shape)
        frame.slots[index] = slot.renewed(is_exposed=True)
        frame.slots[index].shape = shape
        self.frame, self.scope.slots = frame, frame.slots

    def allocate(self) -> None:
        if self.frame.stages:
            return
        cache = vars(self).get("_cache")
        if frame := cache and cache.get(self._key()):
            for old, new in zip(self.inputs, [frame.slots[at] for at in self.spec.inputs]) if self.is_entry else ():
                if new is not old and not new.is_constant:
                    new.array[...] = old.array if old.is_placed else b"" if new.dtype.hasobject else 0
            for callee, inlined in frame.inlined:
                callee.frame = inlined
        else:
            frame = self._new_frame()
        self.allocated_shapes = self.given_shapes()
        self.frame = frame

    def _new_frame(self) -> Frame:
        unplaced = [slot for slot in (*self.inputs, *self.variables) if not slot.is_placed]
        for slot in unplaced:
            try:
                slot.checked_shape(slot.shape)
                slot.reserve()
            except ValueError as error:
                raise RuntimeError(f"input {error}") from None
        slots = self.frame.slots
        for at in self.written:  # the old arena goes before the new one comes
            slots[at] = self.declared[at]
        for slot in unplaced:
            slot.allocate(zero_of(slot) if slot.spec.is_variable else 0)
        stage = self._stage(slots, None)
        is_whole = stage.end == len(self.order.nodes) and self.settings.time_limit is None
        frame = Frame(slots, stage, stage.compiled.program if is_whole else None)
        frame.inlined = [(each, each.frame) for each in self.family() if each is not self and not each.frame.stages]
        return frame

    def _stage(self, slots: list[Slot], last: Stage | None) -> Stage:
        prepared = Preparation(self.order, self.scope, slots, self.spec.outputs, last.end if last else None)
        region = self.schedule(prepared) if self.schedule else prepared.region(prepared.start, prepared.end)
        if self.settings.preserve:
            nodes = self.order.nodes[prepared.start : prepared.end]
            known = [slots[at] for each in nodes for at in each.outputs]
            known += [slot for each in nodes for graph in _called_by(each.node) for slot in graph.scope.slots]
            region = region._replace(results=tuple([slot.value for slot in known if slot.has_memory]))
        apart = self._apart(slots) if self.settings.outputs_apart and self.is_entry and prepared.is_whole else ()
        compiled = compile_region(region, self.settings, (id(self), prepared.start), apart)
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
        frame, count, deadline = self.frame, len(self.order.nodes), self.settings.deadline
        stages, at = frame.stages, 0
        try:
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

    def call(self, inputs: Sequence[Tensor | Array]) -> list[Array]:
        arrays = [argument.data if isinstance(argument, Tensor) else argument for argument in inputs]
        constant = [isinstance(argument, Tensor) and argument.is_constant for argument in inputs]
        key = tuple([id(array) if is_constant else array.shape for array, is_constant in zip(arrays, constant)])
        if not self.frame.stages or key != self._key():
            self._switch(key, arrays, constant)
        slots = self.frame.slots
        for at, array, is_constant in zip(self.spec.inputs, arrays, constant):
            if not is_constant:
                slots[at].array[...] = array
        self.invoke()
        return [slots[at].array for at in self.spec.outputs]

    def _switch(self, key: Hashable, arrays: Sequence[Array], constant: Sequence[bool]) -> None:
        frame = self._leave_frame()
        if kept := self._cache and self._cache.get(key):
            self.frame = kept
            return
        self._check_arguments(arrays)
        for at, array, is_constant in zip(self.spec.inputs, arrays, constant):
            frame.slots[at] = slot = self.declared[at].renewed(is_exposed=False)
            slot.shape = array.shape
            if is_constant:
                slot.set_constant(array)
        self.frame = frame
        self.allocate()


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
