"""Makes one instruction of a layer norm or an RMS norm, however it is spelled.

From the rows that a sum reads, it follows the arithmetic as polynomials in these symbols:

    x  an element             m  the mean of its row          q  the mean of its row's squares
    r  1 / sqrt(q - m * m + epsilon), or without the mean     s  1 / r
    A, B  constants with a number for each column

A norm is any value that comes out as a multiple of `(x - m) * r * A`, plus `B`, where `m`, `A` and `B` may be missing.
"""

import functools
import heapq
import math
from typing import Any, NamedTuple

import numpy as np

from ...ir import Elementwise, Norm, Reduce, Region, Value
from ...ir import elementwise as operators
from ...ir.regions import everywhere
from ...jit import Shape
from ...opkit.settings import Settings
from .editing import Editor
from .polynomials import Polynomial, is_close, minus, plus, polynomial, symbol, times

_FLOAT32 = np.dtype(np.float32)
_COLUMNS = "AB"
_MOST_TERMS, _MOST_FACTORS = 4, 4
_X, _ZERO = symbol("x"), symbol("", 0)
_MEANS = {0: "", 1: "m", 2: "q"}  # by the power of x


class _Root(NamedTuple):
    centres: bool
    epsilon: float


class _Known(NamedTuple):
    terms: Polynomial
    root: _Root | None = None  # what r and s stand for


class _Form(NamedTuple):
    gain: float
    scales: str
    offsets: str


def fuse_norms(region: Region, _: Settings) -> Region:
    return everywhere(_fused, region)


def _fused(region: Region) -> Region:
    sums = [(at, work) for at, work in enumerate(region.instructions) if type(work) is Reduce and _sums_rows(work)]
    if not sums:
        return region
    editor = Editor(region)
    for at, work in sums:
        if editor.is_taken(at):
            continue
        writer, length = editor.uses.writer(work.x), work.x.size // work.output.size
        base = _squared(region.instructions[writer]) if writer >= 0 else None
        if not (base and base.size == work.x.size and _Trace(editor, base, length).fuse()):
            _Trace(editor, work.x, length).fuse()
    return editor.edited()


def _sums_rows(work: Reduce) -> bool:
    is_float_sum = work.fold == "sum" and work.x.dtype == work.output.dtype == _FLOAT32
    return is_float_sum and _are_last(work.x.shape, work.axes)


@functools.lru_cache(256)
def _are_last(shape: Shape, axes: tuple[int, ...]) -> bool:
    reduced = [axis in axes for axis, size in enumerate(shape) if size > 1]
    return any(reduced) and reduced == sorted(reduced)


@functools.lru_cache(256)
def _spans(shape: Shape, whole: Shape, is_first: bool) -> bool:
    """Whether an operand varies along just the first axes of the whole, or just the last."""
    varies = [size > 1 for size, full in zip((1,) * (len(whole) - len(shape)) + shape, whole) if full > 1]
    return varies == sorted(varies, reverse=is_first)


def _squared(work: Any) -> Value | None:
    if type(work) is not Elementwise or work.terms[0].formula not in (operators.SQUARE, operators.MULTIPLY):
        return None
    return work.inputs[0] if work.inputs[-1].block is work.inputs[0].block else None


def _spread(terms: Polynomial) -> tuple[float, _Root] | None:
    """Sees `factor * (q - m * m + epsilon)`, or that without the mean."""
    numbers = dict(terms)
    factor, centre, floor = numbers.pop("q", 0.0), numbers.pop("mm", 0.0), numbers.pop("", 0.0)
    if numbers or factor <= 0 or floor < 0 or not (centre == 0 or is_close(centre, -factor)):
        return None
    return factor, _Root(centre != 0, floor / factor)


def _root_of(x: _Known, exponent: float) -> _Known | None:
    found = _spread(x.terms)
    return found and _Known(symbol("s" if exponent > 0 else "r", found[0] ** exponent), found[1])


def _arithmetic(formula: object, x: Polynomial, y: Polynomial = _ZERO, *rest: Polynomial) -> Polynomial | None:
    match formula:
        case operators.ADD:
            return plus(x, y)
        case operators.SUBTRACT:
            return minus(x, y)
        case operators.NEGATE:
            return minus(_ZERO, x)
        case operators.MULTIPLY:
            return times(x, y)
        case operators.SQUARE | operators.SQUARED_DIFFERENCE:
            return times(minus(x, y), minus(x, y))
        case operators.DIVIDE if len(y) == 1:
            ((divisor, number),) = y
            return times(x, symbol(divisor and "r", 1 / number)) if divisor in ("", "s") else None
        # A variance is negative only through rounding.
        case operators.CLAMP if (y, *rest) == (_ZERO, symbol("", math.inf)):
            return x if _spread(x) else None
        case operators.MAXIMUM if _ZERO in (x, y):
            return x | y if _spread(x | y) else None
    return None


@functools.lru_cache(1024)
def _applied(formula: object, *operands: _Known) -> _Known | None:
    exponents: dict[object, float] = {operators.SQRT: 0.5, operators.RECIPROCAL_SQRT: -0.5}
    if formula in exponents:
        return _root_of(operands[0], exponents[formula])
    if formula is operators.POWER and operands[1].terms in (symbol("", 0.5), symbol("", -0.5)):
        return _root_of(operands[0], dict(operands[1].terms)[""])
    roots = {each.root for each in operands} - {None}
    terms = _arithmetic(formula, *[each.terms for each in operands])
    if terms is None or len(roots) > 1 or len(terms) > _MOST_TERMS:
        return None
    is_tame = all(len(factors) <= _MOST_FACTORS and 1e-30 < abs(number) < 1e30 for factors, number in terms)
    return _Known(terms, *roots) if is_tame else None


@functools.lru_cache(256)
def _summed(x: _Known, factor: float) -> _Known | None:
    """The mean of a row, times the factor."""
    if x.root or any(factors.count("x") > 2 or factors != factors.lower() for factors, _ in x.terms):
        return None
    return _Known(polynomial((each.replace("x", "") + _MEANS[each.count("x")], n * factor) for each, n in x.terms))


@functools.lru_cache(256)
def _number(number: float) -> _Known:
    return _Known(symbol("", number))


@functools.lru_cache(256)
def _form(known: _Known) -> _Form | None:
    for scales in ("", *_COLUMNS) if known.root else ():
        numbers = dict(known.terms)
        gain, centre = numbers.pop(f"{scales}rx", 0.0), numbers.pop(f"{scales}mr", 0.0)
        offsets = next((each for each in _COLUMNS if numbers == {each: 1.0}), "")
        if gain and known.root and is_close(centre, -gain * known.root.centres) and (offsets or not numbers):
            return _Form(1.0 if is_close(gain, 1) else gain, scales, offsets)
    return None


class _Trace:
    """What is known of all that follows from some rows alone."""

    def __init__(self, editor: Editor, x: Value, length: int) -> None:
        self._editor, self._x, self._length = editor, x, length
        self._known: dict[object, _Known] = {}  # by block
        self._columns: dict[str, Value] = {}

    def fuse(self) -> bool:
        x, uses, instructions = self._x, self._editor.uses, self._editor.region.instructions
        if x.block is None or x.dtype != _FLOAT32 or not uses.is_stable(x):
            return False
        members = self._follow()
        norms = []
        for at, known in members.items():
            readers = uses.readers(instructions[at].outputs[0]) if (form := _form(known)) else ()
            if form and not all(each in members and _form(members[each]) for each in readers):
                norms.append((at, self._norm(instructions[at], known, form)))
        if not norms:
            return False
        (first, plain), (last, work) = norms[0], norms[-1]
        if len(norms) == 2 and len(plain.inputs) == 1 and plain[:5] == work[:5]:
            norms = [(first, work._replace(plain=plain.output, nodes=plain.nodes + work.nodes))]
            self._editor.replace(last)
        owners = next(instructions[at].nodes for at in members if type(instructions[at]) is Reduce)  # for profiles
        for at, work in norms:
            self._editor.replace(at, work._replace(nodes=owners + work.nodes))
        for at in members:
            self._editor.release(at, first)
        return True

    def _norm(self, last: Any, known: _Known, form: _Form) -> Norm:
        assert known.root
        scales, offsets = self._columns.get(form.scales), self._columns.get(form.offsets)
        return Norm(self._x, self._length, *known.root, form.gain, scales, offsets, last.output, nodes=last.nodes)

    def _follow(self) -> dict[int, _Known]:
        uses, instructions = self._editor.uses, self._editor.region.instructions
        members, waiting, previous = dict[int, _Known](), uses.readers(self._x).copy(), -1
        while waiting and (at := heapq.heappop(waiting)) < len(instructions):
            if at == previous or self._editor.is_taken(at):
                continue
            previous, work = at, instructions[at]
            known = self._map(work) if type(work) is Elementwise else self._sum(work) if type(work) is Reduce else None
            if known and (output := work.outputs[0]).is_temporary and uses.is_stable(output):
                members[at] = self._known[output.block] = known
                for reader in uses.readers(output):
                    heapq.heappush(waiting, reader)
        return members

    def _lookup(self, value: Value) -> _Known | None:
        x = self._x
        if value.dtype != _FLOAT32:
            return None
        if value.block is x.block:
            return _Known(_X) if (value.size, value.view.offset) == (x.size, x.view.offset) else None
        return self._known.get(value.block) if value.is_temporary else None

    def _sum(self, work: Reduce) -> _Known | None:
        known = self._lookup(work.x)
        if not (known and _sums_rows(work) and work.x.size == self._x.size == work.output.size * self._length):
            return None
        return _summed(known, 1.0 if work.epilogue else self._length)

    def _map(self, work: Elementwise) -> _Known | None:
        output, size = work.output, self._x.size
        if output.dtype != _FLOAT32 or output.size not in (size, size // self._length):
            return None
        values: list[_Known] = []
        for value in work.inputs:
            if value.is_constant:
                known = self._constant(value, output)
            elif (known := self._lookup(value)) and value.size < output.size:
                known = known if _spans(value.shape, output.shape, True) else None
            if known is None:
                return None
            values.append(known)
        for formula, sources, parameters in work.terms:
            if parameters and not all(isinstance(each, np.floating | float) for each in parameters):
                return None
            known = _applied(formula, *[values[at] for at in sources], *[_number(float(each)) for each in parameters])
            if known is None:
                return None
            values.append(known)
        return values[-1]

    def _constant(self, value: Value, output: Value) -> _Known | None:
        if value.dtype != _FLOAT32:
            return None
        if value.size == 1:
            return _number(value.data.item())
        fits = (value.size, output.size) == (self._length, self._x.size) and _spans(value.shape, output.shape, False)
        if not fits or len(self._columns) == len(_COLUMNS):
            return None
        self._columns[letter := _COLUMNS[len(self._columns)]] = value
        return _Known(frozenset([(letter, 1.0)]))
