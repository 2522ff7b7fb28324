"""Portable vector operations for kernels and inline functions.

A vector has `LANES` lanes unless a call says otherwise, whatever its type: one register of 32-bit values. LLVM
splits a wider one over registers. Operators work lane by lane, and most functions take scalars too.
"""

import builtins
import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np
from llvmlite import ir
from numpy.typing import DTypeLike

from litejit.jit import cpu, trace
from litejit.jit.memory import SLACK
from litejit.jit.trace import INT64, ArrayRef, Value, as_value, builder, call_function, inline, ir_type, mangled, unify

LANES = cpu.LANES
Vector: TypeAlias = Any  # a Numba value in a kernel, a `trace.Value` in an inline function


def _intrinsic(name: str, first: Value, *rest: Any) -> Value:
    return first.like(call_function(f"llvm.{name}.{mangled(first.dtype, first.lanes)}", first.ir.type, first.ir, *rest))


def _by_kind(on_floats: str, on_signed: str, on_unsigned: str) -> Callable[..., Any]:
    def apply(left: Vector, right: Vector) -> Value:
        left, right = unify(left, right)
        return _intrinsic({"f": on_floats, "i": on_signed}.get(left.dtype.kind, on_unsigned), left, right.ir)

    return inline(apply)


def _unary(name: str, *flags: Any) -> Callable[..., Any]:
    return inline(lambda x: _intrinsic(name, x, *flags))


# Making vectors


@inline
def splat(value: Any, dtype: DTypeLike | None = None, lanes: int = LANES) -> Vector:
    if dtype is not None:
        value = value.astype(dtype) if isinstance(value, Value) else trace.constant(value, dtype)
    return trace.broadcast(as_value(value), lanes)


constant = inline(trace.constant)


@inline
def iota(dtype: DTypeLike = np.int32, lanes: int = LANES) -> Vector:
    return trace.constant(range(lanes), dtype)


@inline
def first_lanes(count: Vector, lanes: int = LANES) -> Vector:
    """A mask of the first `count` lanes; `count` may be below 0 or above `lanes`."""
    count = clamp(as_value(count).astype(INT64), 0, lanes)
    return iota(np.int16 if lanes > 2 * LANES else np.int32, lanes) < count


# Memory


@inline
def load(array: ArrayRef, at: Vector, lanes: int = LANES) -> Vector:
    """Load from a flat position. The load may run up to `SLACK` bytes past the array, where it finds rubbish."""
    array.check(at, builtins.max(lanes, 1), writing=False, slack=SLACK)
    return array.read(at, lanes)


@inline
def load_first(array: ArrayRef, at: Vector, count: Vector, fill: Any = 0, lanes: int = LANES) -> Vector:
    """Like `load`, with `fill` in the lanes from `count` on."""
    return where(first_lanes(count, lanes), load(array, at, lanes), fill)


@inline
def store(array: ArrayRef, at: Vector, value: Vector) -> None:
    array.check(at, builtins.max(value.lanes, 1), writing=True)
    array.write(at, value)


@inline
def store_first(array: ArrayRef, at: Vector, value: Vector, count: Vector) -> None:
    """Store the first `count` lanes; `count` may be below 0 or above the lane count."""
    with builder().if_else((as_value(count).astype(INT64) >= value.lanes).ir, likely=True) as (whole, partial):
        with whole:
            store(array, at, value)
        with partial:
            store_partial(array, at, value, count)


def store_partial(array: ArrayRef, at: Vector, value: Vector, count: Vector) -> None:
    """`store_first` for a count that is known to be below the lane count."""
    at, count = as_value(at).astype(INT64), as_value(count).astype(INT64)
    array.check(at, count, writing=True)
    if cpu.AVX512:
        stored = array.storable(value)
        name = f"llvm.masked.store.{mangled(stored.dtype, stored.lanes)}.p0"
        pointer, mask = array.pointer_at(at, stored.ir.type), first_lanes(count, value.lanes)
        call_function(name, ir.VoidType(), stored.ir, pointer, ir.IntType(32)(1), mask.ir)
        return
    # Without masked stores, write the count's binary digits: half a vector, then a quarter, and so on.
    count, width = maximum(count, 0), 1 << (value.lanes - 1).bit_length()
    value = shuffle(value, [lane % value.lanes for lane in range(width)])
    while width := width // 2:
        taken = (count & width) != 0
        with when(taken):
            array.write(at, value[:width])
        at, value = at + (count & width), where(taken, value[width:], value[:width])


@inline
def gather(array: ArrayRef, positions: Vector) -> Vector:
    """Load one element a lane. Every position must be inside the array."""
    result = ir.Constant(ir_type(array.dtype, positions.lanes), ir.Undefined)
    for lane in range(positions.lanes):
        result = builder().insert_element(result, array[positions[lane]].ir, ir.IntType(32)(lane))
    return Value(result, array.dtype, positions.lanes)


@inline
def prefetch(array: ArrayRef, at: Vector) -> None:
    address = address_at(array, 0) + as_value(at).astype(INT64) * array.dtype.itemsize
    pointer = builder().inttoptr(address.ir, ir.IntType(8).as_pointer())
    call_function("llvm.prefetch.p0", ir.VoidType(), pointer, *(ir.IntType(32)(flag) for flag in (0, 3, 1)))


@inline
def address_at(array: ArrayRef, at: Vector) -> Vector:
    return Value(builder().ptrtoint(array.pointer_at(at, ir.IntType(8)), ir.IntType(64)), INT64)


@inline
def retyped(array: ArrayRef, dtype: DTypeLike) -> Any:
    """The same bytes as a flat array of another type."""
    dtype = np.dtype(dtype)
    size = array.size * array.dtype.itemsize // dtype.itemsize
    return ArrayRef(array.pointer, dtype, (size,), size, array.writable)


@inline
def window(array: ArrayRef, start: Vector, count: Vector) -> Any:
    """`count` elements from a flat position, without the clamping of a slice."""
    array.check(start, count, writing=False)
    size = as_value(count).astype(INT64)
    return ArrayRef(array.pointer_at(start, ir_type(array.stored_dtype)), array.dtype, (size,), size, array.writable)


@inline
def either(condition: Vector, if_true: ArrayRef, if_false: ArrayRef) -> Any:
    """One of two flat arrays of a type, to read from."""
    pointers = (array.pointer_at(0, ir_type(array.stored_dtype)) for array in (if_true, if_false))
    size = where(condition, if_true.size, if_false.size)
    return ArrayRef(builder().select(condition.ir, *pointers), if_true.dtype, (size,), size, False)


# Conversions


@inline
def cast(value: Vector, dtype: DTypeLike) -> Vector:
    return as_value(value).astype(dtype)


@inline
def bitcast(value: Vector, dtype: DTypeLike) -> Vector:
    return value.view(dtype)


@inline
def saturate(value: Vector, dtype: DTypeLike) -> Vector:
    """Convert to an integer type, clamping to its range. Floats truncate, and NaN gives 0."""
    limits = np.iinfo(np.dtype(dtype).name)
    if value.dtype.kind != "f":
        own = np.iinfo(value.dtype)
        return clamp(value, builtins.max(limits.min, own.min), builtins.min(limits.max, own.max)).astype(dtype)
    # The upper limit may round up as a float, so it is patched in after the conversion.
    converted = maximum(where(value == value, value, 0), limits.min).astype(dtype)
    return where(value >= float(limits.max), limits.max, converted)


@inline
def round_to_int32(value: Vector) -> Vector:
    """Round float32 to the nearest integer, ties to even. Out of range, the result is unspecified."""
    if cpu.AVX512 and value.lanes == 16:
        rest = splat(0, np.int32).ir, ir.IntType(16)(-1), ir.IntType(32)(4)
        return Value(call_function("llvm.x86.avx512.mask.cvtps2dq.512", rest[0].type, value.ir, *rest), _INT32, 16)
    if cpu.AVX2 and value.lanes == 8:
        return Value(call_function("llvm.x86.avx.cvt.ps2dq.256", ir_type(_INT32, 8), value.ir), _INT32, 8)
    return rint(value).astype(np.int32)


_INT32 = np.dtype(np.int32)
_HAS_HALF = "f16c" in cpu.ENABLED or cpu.AVX512 or cpu.NEON


@inline
def from_float16(bits: Vector) -> Vector:
    """Widen float16, held as uint16 bits, to float32."""
    if _HAS_HALF:
        return bits.view(np.float16).astype(np.float32)
    word = bits.astype(np.uint32)
    shifted = (word & 0x7FFF) << 13
    scaled = (shifted.view(np.float32) * 2.0**112).view(np.uint32)
    return (where(shifted >= 0x7C00 << 13, shifted | 0x7F800000, scaled) | ((word & 0x8000) << 16)).view(np.float32)


@inline
def to_float16(value: Vector) -> Vector:
    """Round float32 to float16, as uint16 bits."""
    if _HAS_HALF:
        return value.astype(np.float16).view(np.uint16)
    word = value.view(np.uint32)
    size = word & 0x7FFFFFFF
    normal = (size - (112 << 23) + 0xFFF + ((size >> 13) & 1)) >> 13
    subnormal = (size.view(np.float32) + 0.5).view(np.uint32) - 0x3F000000  # the addition does the rounding
    bits = where(size < 113 << 23, subnormal, minimum(normal, 0x7C00))
    return (where(size > 0x7F800000, 0x7E00, bits) | ((word >> 16) & 0x8000)).astype(np.uint16)


@inline
def from_bfloat16(bits: Vector) -> Vector:
    return (bits.astype(np.uint32) << 16).view(np.float32)


@inline
def to_bfloat16(value: Vector) -> Vector:
    word = value.view(np.uint32)
    return where(value == value, (word + 0x7FFF + ((word >> 16) & 1)) >> 16, 0x7FC0).astype(np.uint16)


# Arithmetic

sqrt, floor, ceil, trunc = _unary("sqrt"), _unary("floor"), _unary("ceil"), _unary("trunc")
rint, round_away = _unary("rint"), _unary("round")
count_ones = _unary("ctpop")
leading_zeros, trailing_zeros = _unary("ctlz", ir.IntType(1)(0)), _unary("cttz", ir.IntType(1)(0))
copysign = _by_kind("copysign", "", "")
saturating_add, saturating_sub = _by_kind("", "sadd.sat", "uadd.sat"), _by_kind("", "ssub.sat", "usub.sat")


@inline
def where(mask: Vector, if_true: Vector, if_false: Vector) -> Vector:
    if not isinstance(mask, Value):
        return if_true if mask else if_false
    if_true, if_false = unify(if_true, if_false)
    lanes = mask.lanes or if_true.lanes
    if_true, if_false = trace.broadcast(if_true, lanes), trace.broadcast(if_false, lanes)
    return if_true.like(builder().select(mask.ir, if_true.ir, if_false.ir))


@inline
def minimum(left: Vector, right: Vector) -> Vector:
    """`left` if either is NaN."""
    left, right = unify(left, right)
    return where(right < left, right, left)


@inline
def maximum(left: Vector, right: Vector) -> Vector:
    """`left` if either is NaN."""
    left, right = unify(left, right)
    return where(right > left, right, left)


@inline
def clamp(value: Vector, low: Vector, high: Vector) -> Vector:
    """NaN stays NaN."""
    return minimum(maximum(value, low), high)


@inline
def abs(value: Vector) -> Vector:
    if value.dtype.kind == "f":
        return _intrinsic("fabs", value)
    return where(value < 0, -value, value)


@inline
def fma(left: Vector, right: Vector, addend: Vector) -> Vector:
    """`left * right + addend`, rounded once where the CPU can."""
    left, right, addend = unify(left, right, addend)
    if left.dtype.kind != "f":
        return left * right + addend
    return _intrinsic("fmuladd", left, right.ir, addend.ir)


@inline
def rotate_left(value: Vector, bits: Vector) -> Vector:
    value, bits = unify(value, bits)
    return _intrinsic("fshl", value, value.ir, bits.ir)


@inline
def libm(name: str, *args: Vector) -> Vector:
    """Call a C maths function, such as "tanh", on each lane. Slow, and rounded as the C library rounds."""
    values = unify(*args)
    first = values[0]
    if not first.lanes:
        symbol = name + "f" * (first.dtype == np.float32)
        return first.like(call_function(symbol, first.ir.type, *(value.ir for value in values)))
    return from_lanes([libm(name, *(value[lane] for value in values)) for lane in range(first.lanes)])


# Moving lanes


@inline
def from_lanes(scalars: Sequence[Vector]) -> Vector:
    values = unify(*scalars)
    result = ir.Constant(ir_type(values[0].dtype, len(values)), ir.Undefined)
    for lane, value in enumerate(values):
        result = builder().insert_element(result, value.ir, ir.IntType(32)(lane))
    return Value(result, values[0].dtype, len(values))


@inline
def lane(value: Vector, index: Vector) -> Vector:
    return value[index]


@inline
def shuffle(value: Vector, order: Sequence[int], second: Vector = None) -> Vector:
    """Pick lanes by compile-time index; the lanes of `second` follow those of `value`."""
    return trace.permute(value, value if second is None else second, order)


@inline
def concatenate(*parts: Vector) -> Vector:
    if len(parts) == 1:
        return parts[0]
    left, right = concatenate(*parts[: len(parts) // 2]), concatenate(*parts[len(parts) // 2 :])
    width = builtins.max(left.lanes, right.lanes)
    order = [*range(left.lanes), *range(width, width + right.lanes)]
    left, right = (v if v.lanes == width else shuffle(v, [i % v.lanes for i in range(width)]) for v in (left, right))
    return shuffle(left, order, right)


@inline
def interleave(*parts: Vector) -> Vector:
    """Lane 0 of every part, then lane 1 of every part, and so on."""
    lanes = parts[0].lanes
    return shuffle(concatenate(*parts), [part * lanes + lane for lane in range(lanes) for part in range(len(parts))])


def split(value: Vector, lanes: int = LANES) -> list[Vector]:
    return [value[start : start + lanes] for start in range(0, value.lanes, lanes)]


# Across lanes


def _across_lanes(combine: Callable[[Vector, Vector], Vector]) -> Callable[..., Any]:
    def apply(value: Vector) -> Vector:
        if value.lanes == 1:
            return value[0]
        half = value.lanes // 2
        result = apply(combine(value[:half], value[half : 2 * half]))
        return combine(result, value[value.lanes - 1]) if value.lanes % 2 else result

    return inline(apply)


reduce_sum = _across_lanes(lambda a, b: a + b)
reduce_min, reduce_max = _across_lanes(minimum), _across_lanes(maximum)


@inline
def bitmask(mask: Vector) -> Vector:
    """A mask of up to 64 lanes as the bits of an int64, lane 0 lowest."""
    return Value(builder().zext(builder().bitcast(mask.ir, ir.IntType(mask.lanes)), ir.IntType(64)), INT64)


@inline
def any(mask: Vector) -> Vector:
    return bitmask(mask) != 0


@inline
def all(mask: Vector) -> Vector:
    return bitmask(~mask) == 0


@inline
def compress(value: Vector, mask: Vector) -> Vector:
    """Move the lanes under the mask to the front; the rest hold rubbish. It takes up to `LANES` lanes."""
    # LLVM joins the registers of a wider vector with an aligned store to an unaligned address.
    if value.lanes > LANES:
        raise TypeError(f"cannot compress {value.lanes} lanes at once; the most is {LANES}")
    if value.dtype.itemsize == 8:
        halves = value.view(np.uint32)
        return interleave(compress(halves[::2], mask), compress(halves[1::2], mask)).view(value.dtype)
    return _intrinsic("experimental.vector.compress", value, mask.ir, ir.Constant(value.ir.type, ir.Undefined))


# Control flow inside an inline function


@contextlib.contextmanager
def when(condition: Vector) -> Iterator[None]:
    """Run the body's stores only if a run-time condition holds. Its values must not be used after it."""
    with builder().if_then(as_value(condition).ir):
        yield


@inline
def require(condition: Vector, message: str) -> None:
    """Fail the kernel with a ValueError unless the condition holds."""
    with builder().if_then((~as_value(condition)).ir, likely=False):
        trace.emitter().raise_error(ValueError, message)


def _leaves(nest: Any) -> list[Value]:
    if isinstance(nest, tuple | list):
        return [leaf for item in nest for leaf in _leaves(item)]
    return [] if nest is None else [as_value(nest)]


def _rebuilt(nest: Any, leaves: Iterator[Value]) -> Any:
    if isinstance(nest, tuple | list):
        items = [_rebuilt(item, leaves) for item in nest]
        return type(nest)(*items) if hasattr(nest, "_fields") else type(nest)(items)
    return None if nest is None else next(leaves)


def _phis(nest: Any, *incoming: tuple[list[Value], Any]) -> tuple[Any, list[Value]]:
    merged = [leaf.like(builder().phi(leaf.ir.type)) for leaf in incoming[0][0]]
    for leaves, block in incoming:
        _feed(merged, leaves, block)
    return _rebuilt(nest, iter(merged)), merged


def _feed(phis: list[Value], leaves: list[Value], block: Any) -> None:
    for phi, leaf in zip(phis, leaves, strict=True):
        if (phi.dtype, phi.lanes) != (leaf.dtype, leaf.lanes):
            raise TypeError(f"a carried value changes from {phi.dtype} x {phi.lanes} to {leaf.dtype} x {leaf.lanes}")
        phi.ir.add_incoming(leaf.ir, block)


def loop(
    start: Vector, stop: Vector, step: Vector, body: Callable[..., Any], carry: Any = None, at_least_once: bool = False
) -> Any:
    """A run-time `for` over a rising range: `body(i)`, or `carry = body(i, carry)` on nested lists of values.

    LLVM neither unrolls nor vectorises it.
    """
    emit = builder()
    state = as_value(start).astype(INT64), carry
    entry = _leaves(state), emit.block
    head, inside, done = (emit.append_basic_block(name) for name in ("loop", "loop.body", "loop.done"))
    emit.branch(head)
    emit.position_at_end(head)
    (index, current), phis = _phis(state, entry)
    emit.cbranch(as_value(at_least_once or index < stop).ir, inside, done)
    emit.position_at_end(inside)
    following = body(index) if carry is None else body(index, current)
    _feed(phis, _leaves((index + step, None if carry is None else following)), emit.block)
    if at_least_once:
        last = emit.append_basic_block("loop.last")
        emit.cbranch((index + step < stop).ir, head, last).set_metadata("llvm.loop", _as_written(emit.module))
        with emit.goto_block(done):
            emit.unreachable()
        emit.position_at_end(last)
        return following
    emit.branch(head).set_metadata("llvm.loop", _as_written(emit.module))
    emit.position_at_end(done)
    return current


def _as_written(module: ir.Module) -> Any:
    hints = [["llvm.loop.unroll.disable"], ["llvm.loop.isvectorized", ir.IntType(32)(1)]]
    operands = [module.add_metadata(hint) for hint in hints]
    node = ir.MDValue(module, [], name=str(len(module.metadata)))
    node.operands = (node, *operands)  # a loop's identity refers to itself
    return node


def branch(condition: Vector, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    """A run-time `if` whose arms return alike nests of values, or None."""
    emit, arms = builder(), []
    with emit.if_else(as_value(condition).ir) as blocks:
        for block, arm in zip(blocks, (if_true, if_false), strict=True):
            with block:
                result = arm()
                arms.append((_leaves(result), emit.block))
    return _phis(result, *arms)[0]
