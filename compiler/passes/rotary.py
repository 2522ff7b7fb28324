"""Joins a rotary embedding with its slices, its join and the copies before it.

With `a` and `b` the halves of a row of `x`, or its even and odd elements, there are two spellings:
`join(a * cos - b * sin, b * cos + a * sin)` and `x * cos + join(-b, a) * sin`.
"""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from ...ir import Copy, Elementwise, Instruction, Join, Layout, Region, Rotary, Split, Strided, Value
from ...ir.elementwise import ADD, MULTIPLY, NEGATE, SUBTRACT
from ...ir.regions import everywhere
from ...jit import Shape
from ...opkit.settings import Settings
from .editing import Editor
from .strides import broadcast, through, uncopied

_FEWEST_PAIRS = 2  # in a row; lone pairs are better off in the elementwise kernels


def fuse_rotary(region: Region, _: Settings) -> Region:
    return everywhere(_fused, region)


def _fused(region: Region) -> Region:
    joins = [at for at, work in enumerate(region.instructions) if _joins_halves(work)]
    if not joins:
        return region
    editor = Editor(region)
    for at in joins:
        for spelling in (_Match.join_of_sums, _Match.sum_with_join):
            match = _Match(editor)
            if (
                (found := spelling(match, at))
                and found[1].output.is_temporary
                and not any(map(editor.is_taken, (at, found[0])))
            ):
                last, rotary = found
                editor.replace(last, rotary._replace(nodes=region.instructions[last].nodes))
                for position in match.visited - {last}:
                    editor.release(position, last)
                break
    return editor.edited()


def _joins_halves(work: Instruction) -> bool:
    if type(work) is not Join or len(work.inputs) != 2 or work.output.dtype != np.float32:
        return False
    return work.inputs[0].size == work.inputs[1].size > 0


@functools.lru_cache(64)
def _rows(own: Shape, shape: Shape, width: int) -> Layout | None:
    """An operand that is broadcast to `shape`, as rows."""
    spread = broadcast(own, shape)
    rows = Layout.dense((spread.size // width, width)).through(spread, 1)
    return rows if rows and rows.strides[-1] == 1 else None


def _is_same(a: Value, b: Value) -> bool:
    if a.block is None or b.block is None:
        return a.is_constant and b.is_constant and a.stored is b.stored and a.stored is not None
    return a.flat == b.flat


def _are_same(a: Strided, b: Strided) -> bool:
    flat = Layout.dense((a.layout.size,))
    return _is_same(a.value, b.value) and through(flat, a.layout) == through(flat, b.layout)


class _Match:
    """One try. What it has visited is dropped afterwards, unless something else reads it."""

    def __init__(self, editor: Editor) -> None:
        self._instructions, self._uses = editor.region.instructions, editor.uses
        self.visited: set[int] = set()

    def join_of_sums(self, at: int) -> tuple[int, Rotary] | None:
        join: Any = self._instructions[at]
        first, second = self._applied(join.inputs[0], SUBTRACT), self._applied(join.inputs[1], ADD)
        if not (first and second and first.output.size == second.output.size):
            return None
        shape, size = first.output.shape, first.output.size
        interleaved = join.height == size
        pairs = next((length for length in shape[::-1] if length > 1), 1) if interleaved else size // join.height
        if pairs < _FEWEST_PAIRS:
            return None
        factors = [list(self._factors(term, size, pairs)) for work in (first, second) for term in _operands(work)]
        for (a, cos), (b, sin) in itertools.product(*factors[:2]):
            for one, other in (factors[2:], factors[:1:-1]):
                has_terms = _has(one, b, cos) and _has(other, a, sin)
                if has_terms and (x := self._paired(a, b, interleaved)):
                    return at, Rotary(x, cos, sin, join.output, interleaved)
        return None

    def sum_with_join(self, at: int) -> tuple[int, Rotary] | None:
        join: Any = self._instructions[at]
        turned = self._reader(join.output, MULTIPLY)
        last = None if turned is None else self._reader(self._instructions[turned].outputs[0], ADD)
        if last is None or (b := self._negated(join.inputs[0])) is None:
            return None
        total: Any = self._instructions[last]
        a, output = join.inputs[1], total.output
        interleaved = join.height == a.size
        width = output.shape[-1] if interleaved else 2 * a.size // join.height
        if width < 2 * _FEWEST_PAIRS or width % 2 or output.size != join.output.size:
            return None
        half = Layout.dense((output.size // width, width // 2))
        if not (x := self._paired(Strided(a, half), Strided(b, half), interleaved)):
            return None
        self.visited.add(at)
        factors = [list(self._factors(term, output.size, width)) for term in _operands(total)]
        for one, other in (factors, factors[::-1]):
            for (plain, cos), (swapped, sin) in itertools.product(one, other):
                if _is_same(swapped.value, join.output) and _are_same(self._deepest(plain), x):
                    return last, Rotary(x, cos, sin, output, interleaved)
        return None

    def _writer(self, value: Value) -> Any:
        """Of just this value, if its own operands may be read later."""
        uses = self._uses
        if value.block is None or (at := uses.writer(value)) < 0 or not uses.is_stable(value):
            return None
        work = self._instructions[at]
        if type(work) not in (Elementwise, Copy, Split) or not any(_is_same(each, value) for each in work.outputs):
            return None
        if not all(each.dtype == np.float32 and uses.is_stable(each) for each in work.inputs):
            return None
        self.visited.add(at)
        return work

    def _applied(self, value: Value, formula: object) -> Elementwise | None:
        work = self._writer(value)
        return work if _applies(work, formula) else None

    def _reader(self, value: Value, formula: object) -> int | None:
        readers = self._uses.sole_readers(value)
        return readers[0] if len(readers) == 1 and _applies(self._instructions[readers[0]], formula) else None

    def _negated(self, value: Value) -> Value | None:
        work = self._writer(value)
        if _applies(work, NEGATE):
            return _operands(work)[0]
        for x, factor in itertools.permutations(_operands(work), 2) if _applies(work, MULTIPLY) else ():
            if factor.is_constant and factor.size == 1 and factor.data.item() == -1:
                return x
        return None

    def _factors(self, term: Value, size: int, width: int) -> Iterator[tuple[Strided, ...]]:
        """Of a product, as rows and in both orders."""
        if (work := self._applied(term, MULTIPLY)) and term.size == size:
            layouts = [(each, _rows(each.shape, work.output.shape, width)) for each in _operands(work)]
            yield from itertools.permutations([Strided(each, rows) for each, rows in layouts if rows], 2)

    def _sources(self, rows: Strided) -> Iterator[Strided]:
        """The same numbers, ever further back through copies."""
        source: Strided | None = rows
        while source:
            yield source
            source = uncopied(source, self._writer(source.value), 1)

    def _deepest(self, rows: Strided) -> Strided:
        return [each for each in self._sources(rows) if each.layout.strides[-1] == 1][-1]

    def _paired(self, a: Strided, b: Strided, interleaved: bool) -> Strided | None:
        """The rows that they are the two parts of."""
        for (source, first), second in itertools.product(self._sources(a), self._sources(b)):
            (*rows, pairs), (*strides, step), start = first
            beside = Strided(source, first._replace(start=start + (1 if interleaved else pairs)))
            if step == 1 + interleaved and _are_same(beside, second):
                return self._deepest(Strided(source, Layout((*rows, 2 * pairs), (*strides, 1), start)))
        return None


def _applies(work: Any, formula: object) -> bool:
    return type(work) is Elementwise and len(work.terms) == 1 and work.terms[0].formula is formula


def _operands(work: Elementwise) -> list[Value]:
    return [work.inputs[source] for source in work.terms[0].sources]


def _has(products: list[tuple[Strided, ...]], x: Strided, table: Strided) -> bool:
    return any(_are_same(first, x) and _are_same(second, table) for first, second in products)
