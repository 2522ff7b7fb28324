"""Arithmetic, lane by lane."""

from collections.abc import Callable
from typing import Any, cast

import numpy as np

from .. import cpu, trace
from ..llvm_ir import ir
from ..trace import Operand, Vector, builder, call_function, inline, mangled, unify
from .lanes import from_lanes


def intrinsic(name: str, first: Vector, *rest: Any) -> Vector:
    return first.like(call_function(f"llvm.{name}.{mangled(first.dtype, first.lanes)}", first.ir.type, first.ir, *rest))


def _by_kind(on_floats: str, on_signed: str, on_unsigned: str) -> Callable[[Operand, Operand], Vector]:
    def apply(left: Operand, right: Operand) -> Vector:
        left, right = unify(left, right)
        return intrinsic({"f": on_floats, "i": on_signed}.get(left.dtype.kind, on_unsigned), left, right.ir)

    return inline(apply)


def _unary(name: str, *flags: int) -> Callable[[Operand], Vector]:
    return inline(lambda x: intrinsic(name, trace.as_value(x), *map(ir.IntType(1), flags)))


sqrt, floor, ceil, trunc = _unary("sqrt"), _unary("floor"), _unary("ceil"), _unary("trunc")


rint, round_away = _unary("rint"), _unary("round")


count_ones = _unary("ctpop")


leading_zeros, trailing_zeros = _unary("ctlz", 0), _unary("cttz", 0)


copysign = _by_kind("copysign", "", "")


saturating_add, saturating_sub = _by_kind("", "sadd.sat", "uadd.sat"), _by_kind("", "ssub.sat", "usub.sat")


@inline
def where(mask: Operand, if_true: Operand, if_false: Operand) -> Vector:
    if not isinstance(mask, Vector):
        return cast(Vector, if_true if mask else if_false)  # a number stays one, to take its type later
    if_true, if_false = unify(if_true, if_false)
    lanes = mask.lanes or if_true.lanes
    if_true, if_false = trace.broadcast(if_true, lanes), trace.broadcast(if_false, lanes)
    return if_true.like(builder().select(mask.ir, if_true.ir, if_false.ir))


@inline
def minimum(left: Operand, right: Operand) -> Vector:
    """`left` if either is NaN."""
    left, right = unify(left, right)
    return where(right < left, right, left)


@inline
def maximum(left: Operand, right: Operand) -> Vector:
    """`left` if either is NaN."""
    left, right = unify(left, right)
    return where(right > left, right, left)


@inline
def clamp(value: Operand, low: Operand, high: Operand) -> Vector:
    """NaN stays NaN. What a NaN bound gives, and the sign of a zero that meets a zero bound, depend on the CPU."""
    if cpu.NEON and (alike := unify(value, low, high))[0].dtype.kind == "f":
        return intrinsic("minimum", intrinsic("maximum", alike[0], alike[1].ir), alike[2].ir)
    return minimum(maximum(value, low), high)


@inline
def abs(value: Vector) -> Vector:
    if value.dtype.kind == "f":
        return intrinsic("fabs", value)
    return where(value < 0, -value, value)


@inline
def fma(left: Operand, right: Operand, addend: Operand) -> Vector:
    """`left * right + addend`, rounded once where the CPU can."""
    left, right, addend = unify(left, right, addend)
    if left.dtype.kind != "f":
        return left * right + addend
    return intrinsic("fmuladd", left, right.ir, addend.ir)


@inline
def rotate_left(value: Vector, bits: Operand) -> Vector:
    value, bits = unify(value, bits)
    return intrinsic("fshl", value, value.ir, bits.ir)


@inline
def libm(name: str, *args: Operand) -> Vector:
    """Call a C maths function, such as "tanh", on each lane. Slow, and rounded as the C library rounds."""
    values = unify(*args)
    first = values[0]
    if not first.lanes:
        symbol = name + "f" * (first.dtype == np.float32)
        return first.like(call_function(symbol, first.ir.type, *(value.ir for value in values)))
    return from_lanes([libm(name, *(value[lane] for value in values)) for lane in range(first.lanes)])
