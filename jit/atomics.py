"""The few machine operations that the native loop and its workers need: atomics on int64 arrays, and raw calls."""

from typing import Any

import numpy as np

from . import cpu
from .llvm_ir import ir
from .trace import (
    INT64,
    AnyArray,
    Operand,
    Scalar,
    Vector,
    as_array_ref,
    as_value,
    builder,
    call_function,
    inline,
    ir_type,
)


def _word(words: AnyArray, at: Operand) -> Any:
    return as_array_ref(words).pointer_at(at, ir_type(INT64))


@inline
def load(words: AnyArray, at: Operand) -> Scalar:
    return Vector(builder().load_atomic(_word(words, at), "seq_cst", 8), INT64)


@inline
def publish(words: AnyArray, at: Operand, value: Operand) -> None:
    """Store a word, so that a thread that sees it also sees the stores before it."""
    builder().store_atomic(as_value(value).ir, _word(words, at), "release", 8)


@inline
def add(words: AnyArray, at: Operand, value: Operand) -> Scalar:
    return Vector(builder().atomic_rmw("add", _word(words, at), as_value(value).ir, "seq_cst"), INT64)


@inline
def replace(words: AnyArray, at: Operand, expected: Operand, value: Operand) -> Scalar:
    """Store `value` if the word holds `expected`, and say whether it did."""
    pointer = _word(words, at)
    outcome = builder().cmpxchg(pointer, as_value(expected).ir, as_value(value).ir, "seq_cst", "seq_cst")
    return Vector(builder().extract_value(outcome, 1), np.dtype(np.bool_))


@inline
def pause() -> None:
    if cpu.X86:
        call_function("llvm.x86.sse2.pause", ir.VoidType())
    elif cpu.NEON:
        call_function("llvm.aarch64.isb", ir.VoidType(), ir.IntType(32)(15))


@inline
def yield_core() -> None:
    call_function("sched_yield", ir.IntType(32))


@inline
def call(address: Operand, *args: Operand) -> Scalar:
    """Call a C function that takes and returns words."""
    target = builder().inttoptr(
        as_value(address).ir, ir.FunctionType(ir_type(INT64), [ir_type(INT64)] * len(args)).as_pointer()
    )
    return Vector(builder().call(target, [as_value(argument).ir for argument in args]), INT64)


@inline
def byte_at(address: Operand) -> Scalar:
    return Vector(
        builder().load(builder().inttoptr(as_value(address).ir, ir.IntType(8).as_pointer())), np.dtype(np.uint8)
    )
