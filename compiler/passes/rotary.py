"""Makes one instruction of a rotary embedding, which turns each row's first half against its second.

It is spelled `join(a * cos - b * sin, b * cos + a * sin)` or `x * cos + join(-b, a) * sin`, where `x` is `join(a, b)`.
"""

import itertools
from typing import Any, NamedTuple

import numpy as np

from ...ir import Elementwise, Join, Layout, Region, Rotary, Strided, Value
from ...ir.elementwise import ADD, MULTIPLY, NEGATE, SUBTRACT
from ...ir.regions import everywhere
from ...opkit.settings import Settings
from .editing import Editor
from .strides import broadcast, uncopied


class _Scaled(NamedTuple):
    """A product of some rows with a table."""

    rows: Value
    table: Strided


def fuse_rotary(region: Region, _: Settings) -> Region:
    return everywhere(_fused, region)


def _fused(region: Region) -> Region:
    joins = [(at, work) for at, work in enumerate(region.instructions) if type(work) is Join and _joins_halves(work)]
    if not joins:
        return region
    editor = Editor(region)
    for at, join in joins:
        _Match(editor, join).fuse(at)
    return editor.edited()


def _joins_halves(join: Join) -> bool:
    sizes = [2 * value.size for value in join.inputs]
    return sizes == [join.output.size] * 2 and join.output.size > 0 and join.output.dtype == np.float32


def _place(value: Value) -> object:
    return (value.block, value.view.offset, value.size) if value.block else id(value.array)


def _is_same(left: Strided, right: Strided) -> bool:
    return (_place(left.value), left.layout) == (_place(right.value), right.layout)


class _Match:
    def __init__(self, editor: Editor, join: Join) -> None:
        self._editor, self._uses, self._instructions = editor, editor.uses, editor.region.instructions
        self._join, self._rows, self._half = join, join.height, join.inputs[0].size // join.height
        self._passed: list[int] = []

    def fuse(self, at: int) -> None:
        found = self._by_halves(at) or self._by_wholes(at)
        if not found:
            return
        last, x, cos, sin = found
        rows = Strided(x, Layout.dense((self._rows, 2 * self._half)))
        while (source := uncopied(rows, self._writer(rows.value), 1)) and source.layout.strides[-1] == 1:
            if not self._uses.is_stable(source.value):
                break
            rows = source
        work = Rotary(rows, cos, sin, self._instructions[last].outputs[0], self._instructions[last].nodes)
        if all(map(self._uses.is_stable, work.inputs)) and work.output.is_temporary:
            self._editor.replace(last, work)
            for position in (at, *self._passed):
                self._editor.release(position, last)

    def _by_halves(self, at: int) -> tuple[int, Value, Strided, Strided] | None:
        low, high = (self._step(*each) for each in zip(self._join.inputs, (SUBTRACT, ADD)))
        for order in (high, high[::-1]) if len(low) == len(high) == 2 else ():
            for terms in itertools.product(*[self._scaled(each, self._half) for each in (*low, *order)]):
                a_cos, b_sin, b_cos, a_sin = terms
                x, again = self._whole(a_cos.rows, b_cos.rows), self._whole(a_sin.rows, b_sin.rows)
                tables_agree = _is_same(a_cos.table, b_cos.table) and _is_same(a_sin.table, b_sin.table)
                if x and again and _place(x) == _place(again) and tables_agree:
                    return at, x, a_cos.table, a_sin.table
        return None

    def _by_wholes(self, at: int) -> tuple[int, Value, Strided, Strided] | None:
        negated, first = self._join.inputs
        factors = self._step(negated, MULTIPLY)
        if [each.size == 1 and each.data.item() for each in factors if each.is_constant] == [-1]:
            second = [each for each in factors if not each.is_constant]
        else:
            second = self._step(negated, NEGATE)
        x = self._whole(first, second[0]) if len(second) == 1 else None
        for _ in range(2):  # to the product with the sines, and on to the sum
            readers = self._uses.sole_readers(self._instructions[at].outputs[0])
            if not x or len(readers) != 1 or type(self._instructions[at := readers[0]]) is not Elementwise:
                return None
        terms = self._step(self._instructions[at].outputs[0], ADD)
        for order in (terms, terms[::-1]) if len(terms) == 2 else ():
            for x_cos, turned_sin in itertools.product(*[self._scaled(each, 2 * self._half) for each in order]):
                if x and (_place(x_cos.rows), _place(turned_sin.rows)) == (_place(x), _place(self._join.output)):
                    return at, x, x_cos.table, turned_sin.table
        return None

    def _writer(self, value: Value) -> Any:
        at = self._uses.writer(value)
        if at < 0 or self._editor.is_taken(at) or not self._uses.is_stable(value):
            return None
        self._passed.append(at)
        return self._instructions[at]

    def _step(self, value: Value, formula: object) -> list[Value]:
        """The operands of the formula, if that alone makes the value and they are as large or are its tables."""
        work = self._writer(value)
        if type(work) is not Elementwise or not value.is_temporary or work.output.dtype != np.float32:
            return []
        if len(work.terms) != 1 or work.terms[0].formula is not formula or work.terms[0].parameters:
            return []
        operands = [work.inputs[at] for at in work.terms[0].sources]
        return operands if formula is MULTIPLY or all(each.size == value.size for each in operands) else []

    def _scaled(self, value: Value, width: int) -> list[_Scaled]:
        """Each way to see the value as rows of that width times a table."""
        factors = self._step(value, MULTIPLY)
        if not factors or any(each.shape[-1:] != (width,) for each in factors):
            return []
        shape = self._writer(value).output.shape
        return [
            _Scaled(rows, Strided(table, broadcast(table.shape, shape)))
            for rows, table in (factors, factors[::-1])
            if rows.size == value.size == self._rows * width
        ]

    def _whole(self, *halves: Value) -> Value | None:
        """The value whose rows they are the halves of."""
        wholes, shape = [], (self._rows, self._half)
        for at, half in enumerate(halves):
            found = uncopied(Strided(half, Layout(shape, (self._half, 1))), self._writer(half), 2)
            if not found or found.layout != (shape, (2 * self._half, 1), at * self._half):
                return None
            wholes.append(found.value)
        is_whole = _place(wholes[0]) == _place(wholes[1]) and wholes[0].size == self._join.output.size
        return wholes[0] if is_whole and all(2 * half.size == wholes[0].size for half in halves) else None
