"""Lowers equal instructions once. The others get the first one's steps, over their own memory and packed weights.

That holds because lowering reads the numbers of a constant with no quantization only through `Builder.packed`.
Checked mode lowers every instruction after all, and compares.
"""

import functools
from collections.abc import Callable, Hashable, Sequence
from operator import itemgetter
from typing import Any, NamedTuple

from ... import ir
from ...jit import View
from ...jit.memory import Block
from ...jit.steps import Call, Step
from ...opkit.weight_store import WeightStore
from .builder import Builder

_OPERANDS = "x", "source", "weights", "bias", "residual", "filler", "output", "nodes"


@functools.cache
def _fields_of(kind: Any) -> tuple[Callable[[Any], Any], Callable[[Any], Any]]:
    """Getters of the fields that hold operands, and of all the others."""
    held = [at for at, name in enumerate(kind._fields) if name in _OPERANDS]
    return itemgetter(*held[:-1]), itemgetter(*sorted({*range(len(kind._fields))}.difference(held)))


def form_of(work: Any) -> tuple[Hashable, list[ir.Value]] | None:
    """What twins have in common, and the values in which they differ. Twins' Prepare gives them the same objects."""
    values = [*work.inputs, *work.outputs]
    kind: Any = type(work)
    form: list[Any] = [kind, work.nodes[0].open_sizes]
    blocks = [value.block for value in values]
    arrays = [id(value.stored) for value in values]  # converters give equal constants one buffer
    for value in values:
        if value.quantization or value.dtype.hasobject:
            return None
        if (block := value.block) is not None:
            form += value.view[1:], value.shape, blocks.index(block), block.nbytes, block.bytes is None
        elif value.stored is None:
            return None
        else:
            form += value.shape, value.dtype, values.index(value), arrays.index(id(value.stored))
    if kind is ir.Elementwise:
        for formula, sources, parameters in work.terms:
            form += formula, sources, id(parameters)
        form += work.cost, work.lanes
    elif kind in (ir.Attention, ir.Norm, ir.Rotary):
        form += [each.layout if type(each) is ir.Strided else type(each) is ir.Value or each for each in work[:-1]]
    elif kind is ir.Product and work.slopes:
        return None
    else:
        operands, others = _fields_of(kind)
        form += *map(bool, operands(work)), *map(id, others(work))
    return tuple(form), values


class Lowered(NamedTuple):
    """The first of some twins."""

    work: ir.Instruction  # it keeps alive what the form knows by `id`
    steps: Sequence[Call]
    operands: Sequence[tuple[int, Block]]  # the values that its steps use, by position
    packed: Sequence[tuple[Sequence[int], Hashable, Any]]  # from which values, in what layout, and with what result
    scratch: Sequence[Block]
    held: int  # bytes of weights and tables

    @classmethod
    def of(cls, builder: Builder, work: ir.Instruction, values: list[ir.Value], held: int) -> "Lowered | None":
        arrays = [id(value.stored) for value in values]
        if not all(type(step) is Call for step in builder.steps):
            return None
        if not all(
            id(array) in arrays and isinstance(made, View | bool)
            for constants, _, made in builder.packings
            for array in constants
        ):
            return None
        used = {view.block: None for step in builder.steps for view in step.views}
        operands = [(at, block) for at, value in enumerate(values) if (block := value.known_block) and block in used]
        packed = [
            ([arrays.index(id(each)) for each in given], layout, made) for given, layout, made in builder.packings
        ]
        own = {block for _, block in operands}
        return cls(work, builder.steps, operands, packed, [b for b in used if b.bytes is None and b not in own], held)

    def again(self, owner: Any, values: list[ir.Value], weights: WeightStore) -> list[Step] | None:
        """None if a twin's weights are not packed yet, or are of another kind."""
        blocks = {block: values[at].block or values[at].view.block for at, block in self.operands}
        for positions, layout, first in self.packed:
            made = weights.known([values[at].stored for at in positions], layout)  # type: ignore[misc]
            if type(first) is View and type(made) is View and made[1:] == first[1:]:
                blocks[first.block] = made.block
            elif made is not first:
                return None
        for block in self.scratch:
            blocks[block] = Block(block.nbytes)
        first = self.work.outputs[0].block
        if first and first.overwrites:
            blocks[first].overwrites = tuple([blocks[each] for each in first.overwrites])
        return [step.over(owner, blocks) for step in self.steps]


def require_same(copied: Sequence[Step], lowered: Sequence[Step]) -> None:
    def facts(step: Any) -> object:
        memory = [
            (view[1:], view.block.nbytes, view.block.is_constant and view.block.bytes.tobytes()) for view in step.views
        ]
        return step.kernel, step.signature, step.words, step.count, memory

    if list(map(facts, copied)) != list(map(facts, lowered)):
        raise AssertionError("it is lowered otherwise than its twin")
