"""Loads and stores."""

from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from .. import cpu
from ..cpu import LANES
from ..llvm_ir import ir
from ..memory import SLACK
from ..trace import (
    INT64,
    AnyArray,
    ArrayRef,
    Operand,
    Scalar,
    Vector,
    as_array_ref,
    as_value,
    builder,
    call_function,
    inline,
    ir_type,
    mangled,
)
from .arithmetic import maximum, where
from .control import when
from .horizontal import first_lanes
from .lanes import shuffle


@inline
def load(array: AnyArray, at: Operand, lanes: int = LANES) -> Vector:
    """Load from a flat position. The load may run up to `SLACK` bytes past the array, where it finds rubbish."""
    array = as_array_ref(array)
    array.check(at, max(lanes, 1), writing=False, slack=SLACK)
    return array.read(at, lanes)


def load_at_byte(array: AnyArray, offset: Operand, lanes: int) -> Vector:
    """NEON cannot scale the index of a vector load, so one that counts bytes saves an instruction."""
    array = as_array_ref(array)
    return load(retyped(array, np.uint8), offset, lanes * array.dtype.itemsize).view(array.dtype)


@inline
def load_first(array: AnyArray, at: Operand, count: Operand, fill: Operand = 0, lanes: int = LANES) -> Vector:
    """Like `load`, with `fill` in the lanes from `count` on."""
    return where(first_lanes(count, lanes), load(array, at, lanes), fill)


@inline
def store(array: AnyArray, at: Operand, value: Vector) -> None:
    array = as_array_ref(array)
    array.check(at, max(value.lanes, 1), writing=True)
    array.write(at, value)


@inline
def store_first(array: AnyArray, at: Operand, value: Vector, count: Operand) -> None:
    """Store the first `count` lanes; `count` may be below 0 or above the lane count."""
    with builder().if_else((as_value(count).astype(INT64) >= value.lanes).ir, likely=True) as (whole, partial):
        with whole:
            store(array, at, value)
        with partial:
            store_partial(array, at, value, count)


def store_partial(array: AnyArray, at: Operand, value: Vector, count: Operand) -> None:
    """`store_first` for a count that is known to be below the lane count."""
    array = as_array_ref(array)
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
def gather(array: AnyArray, positions: Vector) -> Vector:
    """Load one element a lane. Every position must be inside the array."""
    array = as_array_ref(array)
    result = ir.Constant(ir_type(array.dtype, positions.lanes), ir.Undefined)
    for lane in range(positions.lanes):
        result = builder().insert_element(result, array[positions[lane]].ir, ir.IntType(32)(lane))
    return Vector(result, array.dtype, positions.lanes)


@inline
def prefetch(array: AnyArray, at: Operand) -> None:
    address = address_at(array, 0) + as_value(at).astype(INT64) * array.dtype.itemsize
    pointer = builder().inttoptr(address.ir, ir.IntType(8).as_pointer())
    call_function("llvm.prefetch.p0", ir.VoidType(), pointer, *(ir.IntType(32)(flag) for flag in (0, 3, 1)))


@inline
def address_at(array: AnyArray, at: Operand) -> Scalar:
    array = as_array_ref(array)
    return Vector(builder().ptrtoint(array.pointer_at(at, ir.IntType(8)), ir.IntType(64)), INT64)


@inline
def retyped(array: AnyArray, dtype: DTypeLike) -> Any:
    """The same bytes as a flat array of another type."""
    array = as_array_ref(array)
    dtype = np.dtype(dtype)
    size = array.size * array.dtype.itemsize // dtype.itemsize
    return ArrayRef(array.pointer, dtype, (size,), size, array.writable)


@inline
def window(array: AnyArray, start: Operand, count: Operand) -> Any:
    """`count` elements from a flat position, without the clamping of a slice."""
    array = as_array_ref(array)
    array.check(start, count, writing=False)
    size = as_value(count).astype(INT64)
    return ArrayRef(array.pointer_at(start, ir_type(array.stored_dtype)), array.dtype, (size,), size, array.writable)


@inline
def either(condition: Operand, if_true: AnyArray, if_false: AnyArray) -> Any:
    """One of two flat arrays of a type, to read from."""
    if_true, if_false = as_array_ref(if_true), as_array_ref(if_false)
    pointers = (array.pointer_at(0, ir_type(array.stored_dtype)) for array in (if_true, if_false))
    size = where(condition, if_true.size, if_false.size)
    return ArrayRef(builder().select(as_value(condition).ir, *pointers), if_true.dtype, (size,), size, False)
