"""One node with its op, and the Prepare that turns it into instructions."""

import dataclasses
import warnings
from collections.abc import Callable, Collection, Sequence

import numpy as np

from .. import schema
from ..compiler.passes.pipeline import run_passes
from ..ir import Encoded, Instruction, Opaque, Pending, Region
from ..jit import Array, Shape
from ..jit.lazy import cached_property
from ..jit.steps import Binder, Host, Step
from ..opkit import Definition, Node, Op, Trait
from ..opkit.errors import node_error
from ..opkit.node import Site, same_arrays
from ..opkit.op import SharingOp
from ..opkit.open_sizes import open_sizes
from ..opkit.slot import Scope, Slot


def overrides(op: Op, method: str) -> bool:
    return getattr(type(op), method) is not getattr(Op, method)


class Operation(Site):
    """Building one runs the op's Init. Without a definition, the op is unresolved."""

    def __init__(
        self,
        index: int,
        subgraph_index: int,
        spec: schema.Operator,
        scope: Scope,
        definition: Definition | None,
        is_ours: bool,
    ) -> None:
        if spec.is_custom and not is_ours:  # other interpreters share the model
            spec = dataclasses.replace(spec, options=schema.unparsed(spec.options))
        super().__init__(index, subgraph_index, spec, scope)
        self.is_ours = is_ours
        # Whether another interpreter's Prepare, with the same model and options, would do exactly the same.
        self.is_repeatable = bool(is_ours and definition and Trait.RANDOM not in definition.traits)
        self.definition, self.node = definition, Node(self)
        self.was_prepared = False
        self.after_prepare: Callable[[], None] | None = None  # runs once, for state that needs a prepared op
        self._folded: tuple[list[Array], list[Array]] | None = None  # its constant inputs, and what came of them
        self._watched: dict[Slot, Shape] = {}  # dynamic outputs, with the shapes that were last checked
        self._has_warned = self._held = False
        try:
            self.op = self.new_op()
        except Exception as error:
            raise node_error(repr(self), "init", error)  # noqa: B904 (it sets the cause)

    def new_op(self) -> Op:
        op = self.definition.create() if self.definition else Op()
        op.init(self.spec.options)
        if isinstance(op, SharingOp):
            op.share(self.settings.shared)
        return op

    @cached_property
    def traits(self) -> Trait:
        """A user's op declares its stream and its state by defining `reseed` and `get_state`."""
        traits = self.definition.traits if self.definition else Trait.NONE
        if Trait.SHIPPED not in traits:
            traits |= Trait.PURE if self.op.pure else Trait.NONE
            traits |= Trait.RANDOM if overrides(self.op, "reseed") else Trait.NONE
            traits |= Trait.STATEFUL if overrides(self.op, "get_state") else Trait.NONE
        return traits

    def pending(self) -> Pending:
        role = self.definition and self.definition.role
        return Pending(self, self.spec.inputs, self.spec.outputs, role(self.spec.options) if role else None)

    def prepare(self, pending: Pending, exposed: Collection[int]) -> Sequence[Instruction]:
        """Give the outputs new slots, and return the node's work. A node with a constant result has none."""
        slots = self.scope.slots
        for at in pending.outputs:
            if not (slots[at].spec.is_variable or at in pending.inputs):
                slots[at] = slots[at].renewed(at in exposed)
        inputs, outputs = [slots[at] for at in pending.inputs if at >= 0], [slots[at] for at in pending.outputs]
        is_constant = self.is_pure and all(slot.is_constant for slot in inputs)
        try:
            work = self._constants(pending, inputs, outputs) if is_constant else self._work(pending, inputs, outputs)
        except Exception as error:
            raise node_error(repr(self), "prepare", error)  # noqa: B904 (it sets the cause)
        finally:
            self.binder = None
        return work

    @cached_property
    def is_pure(self) -> bool:
        return Trait.PURE in self.traits

    def _work(
        self, pending: Pending, inputs: list[Slot], outputs: list[Slot], fold: bool = False
    ) -> Sequence[Instruction]:
        work, settings = self._describe(pending, inputs, outputs), self.settings
        self.open_sizes = open_sizes(inputs, outputs) if settings.sizes_are_open and work and not fold else None
        if fold and work:
            work = self._fold(work, outputs)
        if (held := self._own_bytes(work, inputs, outputs)) or self._held:
            settings.ledger.hold(id(self), held, settings.limits)
            self._held = True
        return work

    def _constants(self, pending: Pending, inputs: list[Slot], outputs: list[Slot]) -> Sequence[Instruction]:
        """What comes of the model's own constants goes to the weight store, so that its packed forms are shared too."""
        given, settings = [slot.stored for slot in inputs], self.settings
        if not (self._folded and same_arrays(self._folded[0], given)):
            is_shared = self.is_repeatable and not settings.plan_only and all(map(settings.weights.lasts, given))
            arithmetic = settings.reference, settings.default_delegate, settings.precision
            layout = "folded", self.subgraph_index, self.index, arithmetic
            made = settings.weights.known(given, layout) if is_shared else None
            if made is None:
                work = self._work(pending, inputs, outputs, fold=True)
                if work or not all(slot.is_constant and not isinstance(slot.value, Encoded) for slot in outputs):
                    return work
                made = own = [slot.array for slot in outputs]
                if is_shared and not any(each.dtype.hasobject for each in own):  # objects may change
                    made = settings.weights.packed(given, layout, lambda: own, save=False)
            self._folded = given, made
        for slot, values in zip(outputs, self._folded[1]):
            slot.set_constant(values)
        return ()

    def _describe(self, pending: Pending, inputs: list[Slot], outputs: list[Slot]) -> Sequence[Instruction]:
        if pending.describe:
            work, (output,) = pending.describe([slot.value for slot in inputs], outputs[0].spec), outputs
            output.checked_shape(work.outputs[0].shape)
            output.set_value(work.outputs[0])
            return [work._replace(nodes=(self,))]
        self.binder = binder = Binder(self, self.settings.threads, self.settings.limits.arena_bytes)
        self.is_bound = False
        self.op.prepare(self.node)
        self.was_prepared = True
        if not self.is_repeatable:
            self._watch_shapes(inputs, outputs)
        if waiting := self.after_prepare:
            waiting()
            self.after_prepare = None
        if not (self.is_bound or (outputs and all(slot.is_constant for slot in outputs))):
            if overrides(self.op, "eval"):
                self.node.run_python(self._eval)
            elif any(0 not in slot.shape and not (slot.is_placed or slot.dtype.hasobject) for slot in outputs):
                raise ValueError("nothing writes its outputs: the op has no `eval`, and `prepare` bound no kernel")
        if (
            len(binder.steps) == 1
            and self.is_repeatable
            and not (self.spec.is_custom or isinstance(binder.steps[0], Step))
        ):
            return binder.steps  # the usual case
        is_in_place = not set(pending.inputs).isdisjoint(pending.outputs)
        is_described = self._is_described(binder.steps) and not (is_in_place and binder.steps)
        return binder.steps if is_described else [self._opaque(binder, inputs, outputs)]

    def _is_described(self, parts: Sequence[Step | Instruction]) -> bool:
        """Whether they are all instructions, and each of its own assigns values that no other does."""
        own = [part for part in parts if not isinstance(part, Step)]
        if len(own) < len(parts) or len(own) < 2:
            return len(own) == len(parts)
        targets = [value.block or id(value.array) for part in own if part.nodes[0] is self for value in part.outputs]
        return len(set(targets)) == len(targets)

    def _opaque(self, binder: Binder, inputs: list[Slot], outputs: list[Slot]) -> Opaque:
        reads, writes = tuple([slot.value for slot in inputs]), tuple([slot.value for slot in outputs])
        for step in binder.steps:
            if isinstance(step, Host):  # Python may touch any of its memory
                step.views = [*(value.view for value in (*reads, *writes) if value.block), *binder.scratches]
        return Opaque(reads, writes, binder.steps, (self,))

    def _eval(self) -> None:
        if self.op.eval(self.node) is not None:  # type: ignore[func-returns-value]
            raise ValueError("`eval` returned a value; store a result with node.output.assign(array)")
        for slot, checked in self._watched.items():
            if slot.shape != checked:
                self._watched[slot] = slot.shape
                self._check_shape(slot)

    def _watch_shapes(self, inputs: list[Slot], outputs: list[Slot]) -> None:
        """A user's op should give the shapes that the file declares, unless its inputs have left theirs."""
        self._watched = {}
        if Trait.SHIPPED not in self.traits and all(slot.spec.allows(slot.shape) for slot in inputs):
            for slot in (slot for slot in outputs if slot.spec.shape):  # [] often stands for an unknown shape
                self._check_shape(slot)
                if slot.is_dynamic:
                    self._watched[slot] = slot.shape

    def _check_shape(self, slot: Slot) -> None:
        # Some converters declare any shape for an op that they do not know, so this cannot be an error.
        if not (self._has_warned or slot.shape == slot.spec.shape or slot.spec.allows(slot.shape)):
            warnings.warn(
                f"{self!r} gives {slot.spec.name!r} the shape {list(slot.shape)}, but the model declares "
                f"{list(slot.spec.shape_signature or slot.spec.shape)}; a shape signature has -1 for an open size",
                stacklevel=1,
            )
            self._has_warned = True

    def _fold(self, work: Sequence[Instruction], outputs: list[Slot]) -> Sequence[Instruction]:
        self.binder = None
        region = run_passes("node", Region(work, tuple([slot.value for slot in outputs])), self.settings)
        for slot, value in zip(outputs, () if region.instructions else region.results):
            if not (value.is_constant or slot.is_placed):  # a dynamic output that its op left alone
                slot.allocate()
            values = (value.data if value.is_constant else slot.array).view()
            values.flags.writeable = False
            slot.set_constant(values)
        return region.instructions

    def _own_bytes(self, work: Sequence[Instruction], inputs: list[Slot], outputs: list[Slot]) -> int:
        """Of the tables and state that its op made, or else of the constants that it made."""
        if not work:
            made = [slot.value for slot in outputs if slot.is_constant]
            given = [slot.stored for slot in inputs if slot.is_constant] if made else []
            return sum(
                value.nbytes
                for value in made
                if isinstance(value, Encoded) or not any(np.may_share_memory(value.data, each) for each in given)
            )
        if isinstance(opaque := work[0], Opaque) and opaque.nodes[0] is self:
            views = (view for part in opaque.parts if isinstance(part, Step) for view in part.views)
            blocks = {view.block for view in views if view.block.bytes is not None}
            blocks -= {value.known_block for value in (*opaque.inputs, *opaque.outputs)}
            return sum([block.nbytes for block in blocks])
        return (
            sum([made.nbytes for _, made in self.memos.values() if isinstance(made, np.ndarray)]) if self.memos else 0
        )
