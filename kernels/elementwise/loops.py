"""The loops that apply a formula to broadcast operands.

A formula is a plain function on vectors: `formula(*operands, *parameters)`. It also sees lanes of rubbish past the end
of the data, so it must not trap on any value.

The output is a stack of planes, each of rows. Within a plane an operand is one of four things, fixed at compile time.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, TypeAlias

from ...jit import LANES, Array, Kernel, Operand, Part, Scalar, Vector, cpu, inline, kernel, simd
from ...jit.trace import call_function
from . import elements

Formula: TypeAlias = Callable[..., Any]

FULL = "full"  # a value for each position
ROW = "row"  # one row, repeated
COLUMN = "column"  # a value for each row
SCALAR = "scalar"  # one value

# A long float32 formula waits on its own results unless several registers go through it side by side.
INTERLEAVED = (4 if cpu.AVX512 else 2) * LANES


class Form(NamedTuple):
    """What a kernel is specialised on."""

    kinds: tuple[str, ...]
    spreads: tuple[str, ...]
    result: str
    lanes: int


class Grid(NamedTuple):
    """Planes of `size` elements in rows of `width`, of which the last may be short.

    The work range counts rows, or groups of `lanes` rows if there are `picks`.
    """

    size: int
    width: int
    units: int  # of work, in one plane
    outer: Any  # for each axis of the stack, innermost first: its size, then each operand's stride
    picks: Any  # for rows shorter than a vector: the column of each position in a group, then the row of each


def _repeated(array: Array, kind: str, at: Vector, lanes: int) -> Any:
    return elements.read(array, kind, at, 1, lambda value: simd.splat(value[0], lanes=lanes))


def _picked(value: Vector, picks: Vector) -> Vector:
    """Lanes by run-time index. On x86, LLVM finds the permutation in the last form, except for bytes."""
    if cpu.AVX512 and value.lanes == 64 and value.dtype.itemsize == 1 and "avx512vbmi" in cpu.ENABLED:
        return value.like(call_function("llvm.x86.avx512.permvar.qi.512", value.ir.type, value.ir, picks.ir))
    if cpu.AVX2 and value.lanes == 4 * LANES and value.dtype.itemsize == 1:
        name = "llvm.x86.avx512.pshuf.b.512" if cpu.AVX512 else "llvm.x86.avx2.pshuf.b"
        result = value
        for at in range(0, value.lanes, 16):  # a byte shuffle reaches 16 lanes
            piece = simd.shuffle(value, [at + lane % 16 for lane in range(value.lanes)])
            result = simd.where(picks >= at, value.like(call_function(name, value.ir.type, piece.ir, picks.ir)), result)
        return result
    picks = picks.astype(f"uint{8 * value.dtype.itemsize}")
    if cpu.NEON and value.lanes * (size := value.dtype.itemsize) == 16:
        # Each byte of a lane gets the position of the picked lane's first byte, plus its own place.
        places = picks * int.from_bytes(bytes([size] * size), "little") + int.from_bytes(bytes(range(size)), "little")
        source, places = value.view("uint8"), places.view("uint8")
        picked = call_function("llvm.aarch64.neon.tbl1.v16i8", source.ir.type, source.ir, places.ir)
        return source.like(picked).view(value.dtype)
    return simd.from_lanes([value[picks[lane]] for lane in range(value.lanes)])


class _Walk:
    """Emits the loops of one kernel."""

    def __init__(self, formula: Formula, form: Form, arrays: Sequence[Array], out: Array, parameters: Any):
        self.formula, self.form, self.arrays, self.out, self.parameters = formula, form, arrays, out, parameters

    def held(self, spread: str, starts: Sequence[Scalar], step: Operand = 0) -> dict[int, Any]:
        """Each operand of one spread, as a single value over all lanes."""
        form = self.form
        chosen = [index for index, each in enumerate(form.spreads) if each == spread]
        return {i: _repeated(self.arrays[i], form.kinds[i], starts[i] + step, form.lanes) for i in chosen}

    def run(self, target: Scalar, count: Vector, operand: Callable[[int, Vector], Any]) -> None:
        """Write `count` results from `target` on. `operand(index, at)` gives the values at an offset from there."""

        def body(at: Vector) -> None:
            values = [operand(index, at) for index in range(len(self.arrays))]
            elements.write(self.out, self.form.result, target + at, self.formula(*values, *self.parameters), count - at)

        simd.loop(0, count, self.form.lanes, body)

    def read(self, index: int, at: Vector, *arrange: Any) -> Any:
        return elements.read(self.arrays[index], self.form.kinds[index], at, self.form.lanes, *arrange)

    def flat(self, part: Part, size: Vector) -> None:
        held, start = self.held(SCALAR, [0] * len(self.arrays)), part.start * self.form.lanes
        count = simd.minimum(part.stop * self.form.lanes, size) - start
        self.run(start, count, lambda index, at: held[index] if index in held else self.read(index, start + at))

    def planes(self, part: Part, grid: Grid) -> None:
        def locate(entry: Vector, carry: Any) -> Any:
            rest, starts = carry
            place = rest % grid.outer[entry]
            return rest // grid.outer[entry], [at + place * grid.outer[entry + 1 + i] for i, at in enumerate(starts)]

        def plane(number: Vector) -> None:
            operands = len(self.arrays)
            _, starts = simd.loop(0, grid.outer.size, operands + 1, locate, (number, [0] * operands))
            scalars, before = self.held(SCALAR, starts), number * grid.units
            visit = self.row if grid.picks is None else self.short_rows
            first, stop = simd.maximum(part.start - before, 0), simd.minimum(part.stop - before, grid.units)
            simd.loop(first, stop, 1, lambda unit: visit(grid, number * grid.size, starts, scalars, unit))

        simd.loop(part.start // grid.units, (part.stop + grid.units - 1) // grid.units, 1, plane)

    def row(self, grid: Grid, target: Vector, starts: list[Scalar], scalars: dict[int, Any], row: Vector) -> None:
        held, start = scalars | self.held(COLUMN, starts, row), row * grid.width

        def operand(index: int, at: Vector) -> Any:
            if index in held:
                return held[index]
            return self.read(index, starts[index] + (start + at if self.form.spreads[index] == FULL else at))

        self.run(target + start, simd.minimum(grid.width, grid.size - start), operand)

    def short_rows(
        self, grid: Grid, target: Vector, starts: list[Scalar], scalars: dict[int, Any], group: Vector
    ) -> None:
        """`lanes` rows fill whole vectors, and one vector holds all that they need of a row or a column."""
        lanes = self.form.lanes
        span = lanes * grid.width

        def operand(index: int, at: Vector) -> Any:
            spread = self.form.spreads[index]
            if spread == SCALAR:
                return scalars[index]
            if spread == FULL:
                return self.read(index, starts[index] + group * span + at)
            picks = simd.load(grid.picks, at if spread == ROW else span + at, lanes)
            return self.read(
                index, starts[index] + (0 if spread == ROW else group * lanes), lambda v: _picked(v, picks)
            )

        self.run(target + group * span, simd.minimum(span, grid.size - group * span), operand)


@functools.cache
def map_kernel(formula: Formula, form: Form) -> Kernel:
    """Its `extent` is a `Grid`, or the output's size if no operand is a row or a column; the range counts vectors."""

    @inline
    def emit(part: Part, arrays: Any, out: Array, parameters: Any, extent: Any) -> None:
        walk = _Walk(formula, form, arrays, out, parameters)
        if isinstance(extent, Grid):
            walk.planes(part, extent)
        else:
            walk.flat(part, extent)

    def run(part: Part, arrays: Any, out: Array, parameters: Any, extent: Any) -> None:
        emit(part, arrays, out, parameters, extent)

    run.__name__ = formula.__name__.strip("<_>")
    return kernel(run)


class Link(NamedTuple):
    """A formula in a chain. Its sources count the chain's operands, and then the results of earlier links."""

    formula: Formula
    sources: tuple[int, ...]


@functools.cache
def chained(links: tuple[Link, ...]) -> Formula:
    """A formula whose one parameter holds those of each link."""

    def elementwise_chain(*arguments: Any) -> Any:
        *values, parameters = arguments
        for link, own in zip(links, parameters):
            values.append(link.formula(*(values[source] for source in link.sources), *own))
        return values[-1]

    elementwise_chain.links = links  # type: ignore[attr-defined]
    return elementwise_chain


@functools.cache
def check_kernel(is_bad: Formula, message: str) -> Kernel:
    """Raises a ValueError if `is_bad(value, bound)` holds for any value."""

    @inline
    def emit(values: Array, bound: Vector) -> None:
        def body(at: Vector) -> None:
            bad = is_bad(simd.load(values, at), bound) & simd.first_lanes(values.size - at)
            simd.require(~simd.any(bad), message)

        simd.loop(0, values.size, LANES, body)

    @kernel
    def check_values(values: Array, bound: Any) -> None:
        emit(values, bound)

    return check_values
