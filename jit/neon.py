"""NEON instructions that LLVM would not choose from portable code. Only for `cpu.NEON`."""

from typing import Any

import numpy as np

from . import cpu
from .simd.arithmetic import intrinsic
from .trace import Vector, call_function, ir_type, mangled, unify

HAS_MATRIX_PRODUCT = cpu.NEON and {"dotprod", "i8mm"} <= cpu.ENABLED


def _call(name: str, dtype: Any, lanes: int, *args: Vector, also_names: str = "") -> Vector:
    dtype = np.dtype(dtype)
    name = f"llvm.aarch64.neon.{name}.{mangled(dtype, lanes)}{also_names}"
    return Vector(call_function(name, ir_type(dtype, lanes), *(arg.ir for arg in args)), dtype, lanes)


def wide_product(left: Vector, right: Vector) -> Vector:
    """Of two half registers of signed integers, in a type of twice the width."""
    return _call("smull", f"i{2 * left.dtype.itemsize}", left.lanes, left, right)


def pair_sums(values: Vector) -> Vector:
    """Of neighbouring int16 lanes, as int32."""
    return _call("saddlp", np.int32, 4, values, also_names=".v8i16")


def matrix_product(total: Vector, rows: Vector, columns: Vector) -> Vector:
    """Add the product of two rows of eight int8 with two columns to a 2 x 2 matrix, which is held row by row."""
    return _call("smmla", np.int32, 4, total, rows, columns, also_names=".v16i8")


def times_fraction(values: Vector, fractions: Vector) -> Vector:
    """`values * fractions / 2^31` on int32, halves rounded up."""
    return _call("sqrdmulh", np.int32, values.lanes, values, fractions)


def maximum_number(values: Vector, least: Vector) -> Vector:
    """`least` for NaN."""
    values, least = unify(values, least)
    return intrinsic("maxnum", values, least.ir)


def narrowed(values: Vector, dtype: Any) -> Vector:
    """A register of signed integers, saturated to a type of half the width."""
    return _call("sqxtn" if np.dtype(dtype).kind == "i" else "sqxtun", dtype, values.lanes, values)
