"""Makes one instruction of a softmax between two matrix products, with the scales, mask and copies around them."""

import functools
import math
from typing import Any

import numpy as np

from ...ir import Attention, Copy, Elementwise, Instruction, Layout, Product, Region, RowOp, Strided, Term, Value
from ...ir.elementwise import ADD, DIVIDE, MULTIPLY, SELECT, SOFT_CAP, TANH
from ...ir.regions import everywhere
from ...jit import LANES, Shape, View
from ...opkit.settings import Settings
from .editing import Editor
from .strides import broadcast, is_gather, through, uncopied

_FLOAT32 = np.dtype(np.float32)
_ABSORBING = -1e30  # adding a score to this changes nothing


def fuse_attention(region: Region, _: Settings) -> Region:
    return everywhere(_fused, region)


def _fused(region: Region) -> Region:
    rows = [(at, work) for at, work in enumerate(region.instructions) if type(work) is RowOp and work.is_float_softmax]
    if not rows or Product not in map(type, region.instructions):
        return region
    editor = Editor(region)
    for at, softmax in rows:
        _Match(editor).fuse(at, softmax)
    return editor.edited()


def _number(value: Value) -> float | None:
    return float(value.data.flat[0]) if value.is_constant and value.size == 1 and value.dtype == _FLOAT32 else None


def _scaling(work: Instruction | None) -> tuple[Value, float] | None:
    """The operand and the factor, if all that it does is to multiply by a moderate number."""
    if type(work) is not Elementwise or len(work.terms) != 1 or work.terms[0].formula not in (MULTIPLY, DIVIDE):
        return None
    formula, sources, parameters = work.terms[0]
    operands: list[Any] = [*(work.inputs[at] for at in sources), *parameters]
    x, other = operands
    if formula is MULTIPLY and x.is_constant and not parameters:
        x, other = other, x
    factor = float(other) if parameters else _number(other)
    if factor is None or not 1e-6 < abs(factor) < 1e6 or x.dtype != _FLOAT32:
        return None
    return x, factor if formula is MULTIPLY else 1 / factor


def _is_plain_product(work: Any) -> bool:
    if type(work) is not Product or work.axes or work.x.is_constant or work.weights.is_constant or not work.channels:
        return False
    is_float = work.x.dtype == work.weights.dtype == _FLOAT32
    return is_float and not (work.bias or work.residual or work.clamp or work.slopes or work.function)


@functools.lru_cache(256)
def _stacked(stack: Shape, other: Shape, rows: int, columns: int, by_rows: bool) -> Layout:
    matrix = (rows, columns) if by_rows else (columns, rows)
    layout = broadcast((*stack, *matrix), (*np.broadcast_shapes(stack, other), *matrix))
    return layout if by_rows else _swapped(layout)


def _sides(work: Product, is_turned: bool) -> tuple[Strided, Strided, Layout]:
    """[*stack, rows, depth] and [*stack, columns, depth], and the result. A turned product has these roles swapped."""
    stacks, by_columns = work.stacks or ((), ()), work.weight_axes[-2] < work.weight_axes[-1]
    left = Strided(work.x, _stacked(*stacks, work.batch, work.channels, not work.x_by_columns))
    right = Strided(work.weights, _stacked(*stacks[::-1], work.columns, work.channels, by_columns))
    stack = left.layout.shape[:-2]
    if is_turned:
        return right, left, _stacked(stack, (), work.columns, work.batch, False)
    return left, right, _stacked(stack, (), work.batch, work.columns, True)


def _swapped(layout: Layout) -> Layout:
    (*shape, rows, columns), (*strides, down, along) = layout.shape, layout.strides
    return Layout((*shape, columns, rows), (*strides, along, down), layout.start)


@functools.lru_cache(256)
def _readable(layout: Layout | None, axes: int) -> Layout | None:
    """None unless one of the last few axes has the stride 1. An axis with one element is given that."""
    if layout is None:
        return None
    inner = [1 if size == 1 else step for size, step in zip(layout.shape[-axes:], layout.strides[-axes:])]
    return layout._replace(strides=(*layout.strides[:-axes], *inner)) if 1 in inner else None


@functools.lru_cache(256)
def _inverse(taken: Layout) -> Layout | None:
    """Of a transposition: where each element of the source goes."""
    order = sorted(range(len(taken.shape)), key=lambda axis: -taken.strides[axis])
    return Layout.dense(taken.shape).transposed(order) if taken.transposed(order).is_dense else None


@functools.lru_cache(256)
def _is_in_order(layout: Layout | None, size: int) -> bool:
    return layout is not None and layout.is_dense and layout.size == size


class _Match:
    """Walks away from one softmax, in both directions."""

    def __init__(self, editor: Editor) -> None:
        self._editor, self._uses, self._instructions = editor, editor.uses, editor.region.instructions
        self._passed: list[int] = []
        self._before: list[Instruction] = []
        self._scale = 1.0

    def fuse(self, at: int, softmax: RowOp) -> None:
        slots, beta = softmax.x.shape[-1], float(softmax.parameters.beta)
        if not (mixing := self._mixing(softmax.output)):
            return
        last, second, (weights, values, results) = mixing
        mask, scores = self._mask(softmax.x) if beta == 1 else (None, softmax.x)
        cap, scores = self._cap(scores, beta)
        if not (scoring := self._scoring(scores)):
            return
        queries, keys, layout = scoring
        if not layout.shape[-2:] == weights.layout.shape[-2:] == (layout.shape[-2], slots):
            return
        query, key = self._operand(*queries, 1, True), self._operand(*keys, 2, True)
        value = self._operand(values.value, _swapped(values.layout), 2, False)
        if not (query and key and value and 1e-12 < abs(self._scale) < 1e12):
            return
        (output, moved), nodes, after = self._output(second.output, results), softmax.nodes + second.nodes, []
        if output is None:
            output = Strided(Value.of(View.unplaced(results.shape, _FLOAT32)), Layout.dense(results.shape))
            after = [Copy(*output, second.output, results, nodes=second.nodes)]
        nodes += tuple([node for position in moved for node in self._instructions[position].nodes])
        work = Attention(query, key, value, mask, output, self._scale, cap, nodes)
        reads = *work.inputs, *(read for each in self._before for read in each.inputs)
        if all(map(self._uses.is_stable, reads)):
            self._editor.replace(last, *self._before, work, *after)
            for position in moved:
                self._editor.replace(position)
            for position in (at, *self._passed):
                self._editor.release(position, last)

    def _mixing(self, weights: Value) -> tuple[int, Product, tuple[Strided, Strided, Layout]] | None:
        """The product that reads all the weights, in their order, perhaps through a copy."""
        (at, work), taken, size = self._reader(weights), Layout((weights.size,), (1,)), weights.size
        if is_gather(work):
            self._passed.append(at)
            taken, weights = work.taken, work.output
            at, work = self._reader(weights)
        if not _is_plain_product(work) or work.x.block is work.weights.block:
            return None
        sides = _sides(work, work.weights.block is weights.block)
        return (at, work, sides) if _is_in_order(through(sides[0].layout, taken), size) else None

    def _scoring(self, scores: Value) -> tuple[Strided, Strided, Layout] | None:
        """The sides of the product that makes the scores, perhaps through a transposition."""
        work, back = self._source(scores), None
        if is_gather(work) and work.source.size == scores.size and (back := _inverse(work.taken)):
            work = self._source(work.source)
        for is_turned in (False, True) if _is_plain_product(work) else ():
            sides = _sides(work, is_turned)
            if _is_in_order(through(sides[2], back) if back else sides[2], scores.size):
                return sides
        return None

    def _reader(self, value: Value) -> tuple[int, Any]:
        readers = self._uses.sole_readers(value)
        if len(readers) != 1 or self._editor.is_taken(readers[0]):
            return -1, None
        return readers[0], self._instructions[readers[0]]

    def _writer(self, value: Value) -> tuple[int, Any]:
        at = self._uses.writer(value)
        return (at, self._instructions[at]) if at >= 0 and not self._editor.is_taken(at) else (-1, None)

    def _source(self, scores: Value) -> Any:
        """The instruction that makes scores which nothing else reads."""
        at, work = self._writer(scores)
        if work is None or len(self._uses.sole_readers(scores)) != 1:
            return None
        self._passed.append(at)
        return work

    def _step(self, scores: Value, formula: object) -> list[Any] | None:
        """The operands and parameters of the formula, if that alone makes the scores."""
        work = self._source(scores)
        if type(work) is not Elementwise or len(work.terms) != 1 or work.terms[0].formula is not formula:
            return None
        return [*(work.inputs[at] for at in work.terms[0].sources), *work.terms[0].parameters]

    def _unscaled(self, scores: Value) -> tuple[Value, float]:
        scale = 1.0
        while found := _scaling(self._source(scores)):
            scores, scale = found[0], scale * found[1]
        return scores, scale

    def _cap(self, scores: Value, beta: float) -> tuple[float | None, Value]:
        scores, outer = self._unscaled(scores)
        if found := self._step(scores, SOFT_CAP) or self._step(scores, TANH):
            limit = float(found[1]) if found[1:] else 1.0
            scores, inner = self._unscaled(found[0])
            self._scale = inner / limit if limit else math.inf
            return outer * beta * limit, scores
        self._scale = outer * beta
        return None, scores

    def _leads_to_product(self, value: Value) -> bool:
        work = self._writer(value)[1]
        while (
            _scaling(work)
            or is_gather(work)
            or (type(work) is Elementwise and work.terms[0].formula in (TANH, SOFT_CAP))
        ):
            work = self._writer(work.inputs[work.inputs[0].is_constant and len(work.inputs) > 1])[1]
        return _is_plain_product(work)

    def _mask(self, masked: Value) -> tuple[Strided | None, Value]:
        """Any mask, and the scores before it."""
        terms = self._step(masked, ADD) or self._step(masked, SELECT)
        if not terms or not all(type(each) is Value for each in terms):
            return None, masked
        *condition, scores, mask = terms
        if is_swapped := scores.size != masked.size or not self._leads_to_product(scores):
            scores, mask = mask, scores
        rows, shape = (condition or [mask])[0], self._writer(masked)[1].output.shape
        fits = (rows.shape or (1,))[-1:] == (shape or (1,))[-1:] == masked.shape[-1:]
        if not fits or scores.size != masked.size or scores.block is mask.block:
            return None, masked
        if condition:
            if not (_number(mask) or 0) <= _ABSORBING:
                return None, masked
            choices = Value.of(np.zeros(1, np.float32)), mask.reshaped((1,))
            mask, nodes = Value.of(View.unplaced(rows.shape, _FLOAT32)), self._writer(masked)[1].nodes
            term = Term(SELECT, (0, 2, 1) if is_swapped else (0, 1, 2))
            self._before.append(Elementwise((rows, *choices), (term,), mask, 2, LANES, nodes))
        return Strided(mask, broadcast(mask.shape, shape)), scores

    def _operand(self, value: Value, layout: Layout, axes: int, takes_scale: bool) -> Strided | None:
        """Goes back through copies for as long as the kernels can read what they copy."""
        found = (readable := _readable(layout, axes)) and Strided(value, readable)
        passed, scale = list[int](), 1.0
        while self._uses.is_stable(value):
            at, work = self._writer(value)
            scaling = _scaling(work) if takes_scale and value.is_temporary else None
            source = Strided(scaling[0], layout) if scaling else uncopied(Strided(value, layout), work, axes)
            if source is None or not self._uses.is_stable(source.value):
                break
            (value, layout), scale = source, scale * (scaling[1] if scaling else 1)
            passed.append(at)
            if readable := _readable(layout, axes):
                found, self._scale, scale = Strided(value, readable), self._scale * scale, 1.0
                self._passed += passed
        return found

    def _output(self, value: Value, layout: Layout) -> tuple[Strided | None, list[int]]:
        """Goes on through transpositions, whose positions it also returns."""
        found = (readable := _readable(layout, 1)) and Strided(value, readable)
        passed, kept = list[int](), 0
        while True:
            at, work = self._reader(value)
            if not (is_gather(work) and work.output.size == value.size and work.output.is_temporary):
                break
            inverse = _inverse(work.taken)
            moved = inverse and through(layout, inverse, 1)
            if not (moved and self._uses.is_stable(work.output)):
                break
            value, layout = work.output, moved
            passed.append(at)
            if readable := _readable(layout, 1):
                found, kept = Strided(value, readable), len(passed)
        return found, passed[:kept]
