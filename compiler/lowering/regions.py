"""Lowers a region, with its control flow as jumps."""

import copy
import functools
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ... import ir
from ...jit import View
from ...jit.forking import fork_lock
from ...jit.memory import Block
from ...jit.steps import Call, Label, Step
from ...opkit.errors import node_error
from ...opkit.settings import Settings
from .builder import Builder
from .copies import is_plain_copy, lower_plain_copy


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
        if kind in (ir.Join, ir.Split):
            from .joining import lower_columns

            return lower_columns
        from .strided import lower_replace_row, lower_strided_copy

        return lower_strided_copy if kind is ir.Copy else lower_replace_row


class _Lowering:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._held: Counter[int] = Counter()

    def region(self, region: ir.Region) -> list[Step]:
        return [step for instruction in region.instructions for step in self._instruction(instruction)]

    def _instruction(self, instruction: ir.Instruction) -> list[Step]:
        builder = Builder(instruction.nodes[0], self._settings)
        try:
            self._dispatch(builder, instruction)
        except Exception as error:
            raise node_error(repr(builder.owner), "prepare", error)  # noqa: B904 (it sets the cause)
        return builder.steps

    def _dispatch(self, builder: Builder, work: ir.Instruction) -> None:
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
            case _:
                is_plain = isinstance(work, ir.Copy) and is_plain_copy(work)
                lowering: Callable[[Builder, Any], None] = lower_plain_copy if is_plain else _lowering_of(type(work))
                lowering(builder, work)
                self._hold_tables(builder, work)

    def _hold_tables(self, builder: Builder, work: ir.Instruction) -> None:
        """Its packed weights and tables never change, and they count against the model's limit as they are made."""
        operands = {value.known_block for value in (*work.inputs, *work.outputs)}
        blocks = {view.block for step in builder.steps for view in step.views} - operands
        for table in [block.bytes for block in blocks if block.bytes is not None]:
            table.flags.writeable = False
            self._held[id(builder.owner)] += table.nbytes
        if held := self._held[id(builder.owner)]:
            self._settings.ledger.hold((id(builder.owner), "lowered"), held, self._settings.limits)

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
    again = copy.copy(step)
    again.views, again.words, again.offer = list(map(moved, step.views)), step.words.copy(), None
    for place, view in zip(step.places, again.views):
        again.words[place] = view.offset
    return again
