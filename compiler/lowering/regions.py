"""Lowers a region, with its control flow as jumps."""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from ... import ir
from ...ir.regions import REGIONS
from ...jit import View
from ...jit.forking import fork_lock
from ...jit.loader import ALWAYS_CHECKED
from ...jit.memory import Block
from ...jit.steps import Call, Label, Step
from ...opkit.errors import node_error
from ...opkit.settings import Settings
from .builder import Builder, Derived
from .copies import is_plain_copy, lower_plain_copy
from .twins import Lowered, form_of, require_same

_NESTING = frozenset([ir.Opaque, ir.If, ir.While, ir.Once, ir.BatchSlices])
_TWINNED = frozenset([ir.Attention, ir.Copy, ir.Elementwise, ir.Norm, ir.Product, ir.Reduce, ir.Rotary, ir.RowOp])


def lower(region: ir.Region, settings: Settings) -> list[Step]:
    return _Lowering(settings).region(region)


@functools.cache
def _lowering_of(kind: type) -> Callable[[Builder, Any], None]:
    """A model imports only the kernels that it needs."""
    with fork_lock:
        if kind is ir.Elementwise:
            from .elementwise import lower_elementwise

            return lower_elementwise
        if kind is ir.Product:
            from .products.forms import lower_product

            return lower_product
        if kind in (ir.Reduce, ir.Pool, ir.RowOp):
            from .reductions import lower_reduction

            return lower_reduction
        if kind is ir.Norm:
            from .norms import lower_norm

            return lower_norm
        if kind in (ir.Attention, ir.Rotary):
            from .attention import lower_attention, lower_rotary

            return lower_attention if kind is ir.Attention else lower_rotary
        if kind in (ir.Join, ir.Split):
            from .joining import lower_columns

            return lower_columns
        from .strided import lower_replace_row, lower_strided_copy

        return lower_strided_copy if kind is ir.Copy else lower_replace_row


class _Lowering:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._held: dict[int, int] = {}
        self._lowered: dict[Hashable, Lowered | None] = {}

    def region(self, region: ir.Region) -> list[Step]:
        steps: list[Step] = []
        derived: Derived = {}
        for instruction in region.instructions:
            steps += self._instruction(instruction, derived)
            if derived:
                if type(instruction) in REGIONS:
                    derived.clear()
                for value in instruction.outputs:  # an op may work in place
                    derived.pop(value.block, None)
        return steps

    def _instruction(self, work: ir.Instruction, derived: Derived | None = None) -> list[Step]:
        owner = work.nodes[0]
        try:
            if type(work) in _NESTING:
                self._nested(builder := Builder(owner, self._settings), work)
                return builder.steps
            is_twin = getattr(owner, "has_twins", False) and type(work) in _TWINNED and self._settings.device == "cpu"
            if is_twin and (found := form_of(work)):
                return self._twin(work, *found)
            return self._leaf(work, derived)[0].steps
        except Exception as error:
            raise node_error(repr(owner), "prepare", error)  # noqa: B904 (it sets the cause)

    def _nested(self, builder: Builder, work: ir.Instruction) -> None:
        match work:
            case ir.Opaque():
                for part in work.parts:
                    builder.steps += [part] if isinstance(part, Step) else self._instruction(part)
            case ir.If():
                self._if(builder, work)
            case ir.While():
                self._while(builder, work)
            case ir.Once():
                self._once(builder, work)
            case ir.BatchSlices():
                self._batch_slices(builder, work)

    def _twin(self, work: ir.Instruction, form: Hashable, values: list[ir.Value]) -> list[Step]:
        first, settings = self._lowered.get(form), self._settings
        if first and (steps := first.again(work.nodes[0], values, settings.weights)) is not None:
            if settings.checked or ALWAYS_CHECKED:
                require_same(steps, self._leaf(work)[0].steps)
            else:
                self._hold(work.nodes[0], first.held)
            return steps
        builder, held = self._leaf(work)
        if form not in self._lowered:
            self._lowered[form] = Lowered.of(builder, work, values, held)
        return builder.steps

    def _leaf(self, work: ir.Instruction, derived: Derived | None = None) -> tuple[Builder, int]:
        """With the bytes of its packed weights and tables. They never change, and they count as they are made."""
        builder = Builder(work.nodes[0], self._settings, derived)
        is_plain = isinstance(work, ir.Copy) and is_plain_copy(work)
        lowering: Callable[[Builder, Any], None] = lower_plain_copy if is_plain else _lowering_of(type(work))
        lowering(builder, work)
        tables = {view[0]: view[0].bytes for step in builder.steps for view in step.views if view[0].bytes is not None}
        for value in (*work.inputs, *work.outputs):
            tables.pop(value.known_block, None)
        held = 0
        for table in tables.values():
            table.flags.writeable = False
            held += table.nbytes
        self._hold(builder.owner, held)
        return builder, held

    def _hold(self, owner: object, nbytes: int) -> None:
        if nbytes:
            self._held[id(owner)] = total = self._held.get(id(owner), 0) + nbytes
            self._settings.ledger.hold((id(owner), "lowered"), total, self._settings.limits)

    def _if(self, builder: Builder, work: ir.If) -> None:
        otherwise, end = Label(builder.owner), Label(builder.owner)
        builder.jump(otherwise, unless=work.condition.flat)
        builder.steps += self.region(work.then)
        _copy_each(builder, work.then.results, work.outputs)
        builder.jump(end)
        builder.steps += [otherwise, *self.region(work.otherwise)]
        _copy_each(builder, work.otherwise.results, work.outputs)
        builder.steps.append(end)

    def _while(self, builder: Builder, work: ir.While) -> None:
        top, end = Label(builder.owner), Label(builder.owner)
        _copy_each(builder, work.initial, work.outputs)
        builder.steps += [top, *self.region(work.test)]
        builder.jump(end, unless=work.test.results[0].flat)
        builder.steps += self.region(work.body)
        # A result may itself be old state, as when two values swap. Objects have no block, so they always may.
        state, results = {value.block for value in work.outputs}, list(work.body.results)
        for at, result in enumerate(results):
            if not result.is_constant and result.block in state:
                is_objects = result.dtype.hasobject
                spare = np.empty(result.shape, object) if is_objects else builder.scratch(result.shape, result.dtype)
                results[at] = result.over(spare)
                _copy_each(builder, [result], [results[at]])
        _copy_each(builder, results, work.outputs)
        builder.jump(top)
        builder.steps.append(end)

    def _once(self, builder: Builder, work: ir.Once) -> None:
        end = Label(builder.owner)
        builder.jump(end, unless=work.pending.flat)
        builder.steps += self.region(work.body)
        _copy_each(builder, [ir.Value.of(np.zeros(1, np.bool_))], [work.pending])
        builder.steps.append(end)

    def _batch_slices(self, builder: Builder, work: ir.BatchSlices) -> None:
        """The body is lowered once, and its steps are repeated with their memory moved."""
        steps = self.region(work.body)
        pairs = list(zip((*work.arguments, *work.body.results), (*work.inputs, *work.outputs)))
        for start in range(0, work.batch, work.size):
            first = min(start, work.batch - work.size)  # the last slice steps back rather than run short
            places = {
                part.view.block: (whole.view.block, whole.view.offset + whole.nbytes // work.batch * first)
                for part, whole in pairs
            }
            builder.steps += [_moved(step, places) for step in steps]


def _copy_each(builder: Builder, sources: Sequence[ir.Value], targets: Sequence[ir.Value]) -> None:
    for source, target in zip(sources, targets, strict=True):
        lower_plain_copy(builder, ir.Copy.whole(source, target))


def _moved(step: Step, places: dict[Block, tuple[Block, int]]) -> Step:
    """The step with each block in its place. Any other block of the arena gets a new one, which may share memory."""

    def moved(view: View) -> View:
        if view.block.bytes is not None:
            return view
        block, offset = places.setdefault(view.block, (Block(view.block.nbytes), 0))
        return view._replace(block=block, offset=view.offset + offset)

    assert isinstance(step, Call)
    again = step.over(step.owner, {})
    again.views, again.words = list(map(moved, step.views)), step.words.copy()
    for place, view in zip(step.places, again.views):
        again.words[place] = view.offset
    return again
