"""One subgraph at run time: its tensors and nodes, prepared in stages.

A stage is a run of nodes whose shapes are all known at once. Most graphs are one stage. A new one begins where a
shape depends on data; it is prepared during the invoke, and kept until that data or an earlier shape changes.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, cast

import numpy as np

from .. import schema
from ..compiler.layout import Layout
from ..compiler.passes import rewrite
from ..compiler.program import Program, StepError
from ..jit import Array
from ..jit.steps import Call, Step
from ..jit.workers import Workers
from ..opkit import Node, Output, Tensor
from ..opkit.errors import ValueNeeded, node_error
from ..opkit.node import Inlined, Settings
from ..opkit.slot import Slot
from .prepare import prepare

if TYPE_CHECKING:
    from .plan_cache import SparePlans


@dataclass
class Stage:
    end: int  # the node after its last
    layout: Layout
    program: Program
    guards: list[tuple[Array, object]]  # data that its shapes came from, and what that held
    runs_alone: bool  # an invoke is its program and nothing more
    dynamic: list[Output]  # whose shapes the next stage waits for

    def is_stale(self) -> bool:
        return any(_contents(array) != held for array, held in self.guards)


def _contents(array: Array) -> object:
    return array.ravel().tolist() if array.dtype.hasobject else array.tobytes()


class Graph:
    def __init__(self, index: int, spec: schema.Subgraph, settings: Settings, workers: Workers) -> None:
        self.index, self.spec, self.settings, self._workers = index, spec, settings, workers
        self.limits, self.ledger = settings.limits, settings.ledger
        self.is_entry = False  # the user runs it, and no node does
        self.slots = [Slot(at, tensor, self) for at, tensor in enumerate(spec.tensors)]
        self.inputs = [self.slots[at] for at in spec.inputs]
        self.outputs = [self.slots[at] for at in spec.outputs]
        self.variables = [slot for slot in self.slots if slot.spec.is_variable]
        self.lasting = {*self.variables}  # tensors that the user can always read
        self.restored: set[Slot] = set()  # variables that the next allocation must not zero
        self.allocated_shapes: dict[int, tuple[int, ...]] | None = None  # `given_shapes` at the last allocation
        self.schedule: Callable[[int, int], tuple[list[Step], list[Slot]]] | None = None  # for `plain_schedule`
        self.nodes: list[Node] = []
        self.stages: list[Stage] = []  # empty until it is allocated
        self.producer = {at: number for number, node in enumerate(spec.operators) for at in node.outputs}
        self._last_reader = {at: number for number, node in enumerate(spec.operators) for at in node.inputs}
        self._last_reader.update(dict.fromkeys(spec.outputs, len(spec.operators)))
        given = {*self.inputs, *self.variables}
        for slot in self.slots:
            # An empty constant has no buffer in the file.
            if 0 in slot.shape and slot.index not in self.producer and slot not in given:
                slot.is_constant = True
        self._running: int | None = None  # the stage that an invoke has reached
        self.preparing: int | None = None
        self._stage_start = 0
        self._guards: list[tuple[Array, object]] = []
        self.inputs_are_shared = False
        self._spare_plans: SparePlans | None = None

    def make_entry(self) -> None:
        self.is_entry = True
        self.lasting.update(self.inputs, self.outputs)

    def keep_until(self, tensors: Sequence[int], reader: int) -> None:
        """Note a node that reads other tensors than the file says."""
        for at in tensors:
            self._last_reader[at] = max(self._last_reader[at], reader)

    def reorder(self, nodes: list[Node]) -> None:
        """Run the nodes in another order than the file's. It must not be allocated yet."""
        self.nodes = nodes
        self.producer = {at: number for number, node in enumerate(nodes) for at in node._spec.outputs}
        self._last_reader = {at: number for number, node in enumerate(nodes) for at in node._spec.inputs}
        self._last_reader.update(dict.fromkeys(self.spec.outputs, len(nodes)))

    def given_shapes(self) -> dict[int, tuple[int, ...]]:
        """Of the tensors whose shapes the user decides."""
        return {slot.index: slot.shape for slot in (*self.inputs, *self.variables)}

    def awaits_invoke(self, slot: Slot) -> bool:
        """Whether only an invoke can give the tensor its shape."""
        return slot.is_dynamic or (bool(self.stages) and self.producer.get(slot.index, -1) >= self.stages[-1].end)

    def family(self) -> Iterator["Graph"]:
        """This graph, and all that it calls, directly or not."""
        yield self
        for callee in (callee for node in self.nodes for callee in node._callees.values()):
            yield from cast(Graph, callee).family()

    # What tensors ask of their graph

    def value_for_prepare(self, slot: Slot) -> Array:
        written_earlier = self.producer.get(slot.index, -1) < self._stage_start
        if self._running is None or not written_earlier or (slot.is_mutable and self.preparing != self._stage_start):
            raise ValueNeeded
        if not slot.is_placed:
            raise ValueError(f"{slot.spec.name!r} has no data")
        self._guards.append((slot.array, _contents(slot.array)))
        return slot.array.copy()

    def dynamic_shape_changed(self) -> None:
        if self._running is not None and self._running < len(self.stages):
            del self.stages[self._running + 1 :]

    # Preparing

    def _leave_plan(self) -> None:
        """The inputs are about to change."""
        if self.stages and self.schedule is None:
            if self._spare_plans is None:
                from .plan_cache import SparePlans

                self._spare_plans = SparePlans(self)
            self._spare_plans.keep()
        self.stages.clear()

    def resize_input(self, slot: Slot, shape: tuple[int, ...]) -> None:
        if shape != slot.shape:
            self._leave_plan()
            if slot not in self.inputs:
                self._spare_plans = None
            slot.clear()
            slot.shape = shape

    def allocate(self) -> None:
        if self.stages or (self._spare_plans and self.schedule is None and self._spare_plans.put_back()):
            return
        for slot in self.outputs:
            slot.exposed = True
        for slot in (*self.inputs, *self.variables):
            if not slot.is_placed:
                try:
                    slot.shape = slot.checked_shape(slot.shape)
                    slot.reserve()
                except ValueError as error:
                    raise RuntimeError(f"input {error}") from None
        self._forget_results()
        for slot in self.inputs:
            if not slot.is_placed:
                slot.allocate()
        self.stages.append(self._prepare_stage(0))

    def _forget_results(self) -> None:
        for slot in self.slots:
            if slot.spec.is_variable:
                if not slot.is_placed:
                    slot.allocate()
                    reset_variable(slot)
            elif slot.index in self.producer and slot.index not in self.spec.inputs:
                slot.clear()

    def _prepare_nodes(self, start: int) -> int:
        """Prepare from `start` for as long as shapes are known, and return where that ends."""
        self._stage_start, self._guards = start, []
        for at in range(start, len(self.nodes)):
            node, self.preparing = self.nodes[at], at
            try:
                prepare(node, self._workers)
            except ValueNeeded:
                node._unbind()
                return at
            finally:
                self.preparing = None
            if any(output._slot.is_dynamic for output in node.outputs):
                return at + 1
        return len(self.nodes)

    def _rewrite(self, start: int, end: int) -> list[Slot]:
        """Return the tensors that must outlive these nodes."""
        nodes = self.nodes[start:end]
        slots = [output._slot for node in nodes for output in node.outputs]
        if self.settings.preserve:
            callees = [cast(Graph, callee) for node in nodes for callee in node._callees.values()]
            inner = [slot for callee in callees for graph in callee.family() for slot in graph.slots]
            return slots + [slot for slot in inner if slot.has_memory]
        kept = [slot for slot in slots if self._last_reader.get(slot.index, -1) >= end]
        rewrite(nodes, set(kept))
        return kept

    def plain_schedule(self, start: int, end: int) -> tuple[list[Step], list[Slot]]:
        """The steps of some prepared nodes, and the tensors that must outlive them."""
        kept = self._rewrite(start, end)
        return [step for node in self.nodes[start:end] for step in node._steps], kept

    def _prepare_stage(self, start: int) -> Stage:
        end = self._prepare_nodes(start)
        steps, kept = (self.schedule or self.plain_schedule)(start, end)
        planned = [slot for slot in kept if not (slot.is_constant or slot.is_dynamic or slot.dtype.hasobject)]
        blocks = [slot.view.block for slot in planned]
        if self.settings.device == "cuda":
            from ..compiler.cuda.placement import place

            steps = place(steps, blocks, self.settings)
        layout = Layout(steps, blocks, self.settings, (id(self), start))
        try:
            program = Program([] if self.settings.plan_only else layout.steps, self._workers, self.settings.checked)
        except StepError as failure:
            raise step_error(failure, "prepare") from failure.__cause__
        runs_alone = end == len(self.nodes) and self.settings.time_limit is None
        dynamic = [output for node in self.nodes[start:end][-1:] for output in node.outputs if output._slot.is_dynamic]
        return Stage(end, layout, program, self._guards, runs_alone, dynamic)

    # Running

    def invoke(self, run: Callable[[Program, float | None], None] = Program.run) -> None:
        stages, count, deadline = self.stages, len(self.nodes), self.settings.deadline
        self._running = at = 0
        try:
            stage = stages[0]
            run(stage.program, deadline)
            while stage.end < count:
                for output in stage.dynamic:
                    if output._slot._array is None:
                        output.resize(output.shape)  # its op left it alone
                self._running = at = at + 1
                if at == len(stages) or (stages[at].guards and stages[at].is_stale()):
                    del stages[at:]
                    stages.append(self._prepare_stage(stage.end))
                stage = stages[at]
                run(stage.program, deadline)
        except StepError as failure:
            error = step_error(failure, "invoke")
            raise error from error.__cause__
        finally:
            self._running = None

    # Being called by a control-flow node

    def _check_arguments(self, arguments: Sequence[Tensor | Array]) -> None:
        expected, given = ([str(each.dtype) for each in side] for side in (self.inputs, arguments))
        if expected != given:
            raise ValueError(f"subgraph {self.index} takes ({', '.join(expected)}) and is given ({', '.join(given)})")

    def inline(self, inputs: Sequence[Tensor]) -> Inlined | None:
        self._check_arguments(inputs)
        self.stages.clear()
        self.inputs_are_shared = True
        for slot in self.outputs:
            slot.exposed = False
        for slot, tensor in zip(self.inputs, inputs):
            slot.share(tensor._slot)
        self._forget_results()
        if self._prepare_nodes(0) < len(self.nodes) or any(slot.is_dynamic for slot in self.slots):
            return None
        self._rewrite(0, len(self.nodes))
        return Inlined([Tensor(slot) for slot in self.outputs], [step for node in self.nodes for step in node._steps])

    def call(self, inputs: Sequence[Tensor | Array]) -> list[Array]:
        if not self.stages:
            self._check_arguments(inputs)
        arrays = [argument.data if isinstance(argument, Tensor) else argument for argument in inputs]
        for slot, argument, array in zip(self.inputs, inputs, arrays):
            if isinstance(argument, Tensor) and argument.is_constant:
                if not slot.is_constant or slot.array is not array:
                    self._leave_plan()
                    slot.set_constant(array)
            elif self.inputs_are_shared or slot.is_constant or slot.shape != array.shape:
                self._leave_plan()
                slot.clear()
                slot.shape = array.shape
        self.inputs_are_shared = False
        self.allocate()
        for slot, array in zip(self.inputs, arrays):
            if not slot.is_constant:
                slot.array[...] = array
        self.invoke()
        return [slot.array for slot in self.outputs]


def step_error(failure: StepError, phase: str) -> BaseException:
    step, cause = failure.step, failure.__cause__ or failure
    if isinstance(step, Call) and isinstance(cause, IndexError):  # a bounds check says nothing of where it is
        phase += f" of kernel {step.kernel.name}"
    return node_error(repr(step.owner), phase, cause)


def reset_variable(slot: Slot) -> None:
    """Zero a variable as LiteRT does: int8 goes to its zero point, but uint8 does not."""
    quantization = slot.spec.quantization
    if slot.dtype == np.int8 and quantization is not None and quantization.zero_points.size == 1:
        slot.array[...] = quantization.zero_points[0].astype(np.int8)
    elif not slot.dtype.hasobject:
        slot.array[...] = 0
