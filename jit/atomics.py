"""The few machine operations that the native loop and its workers need: atomics on int64 arrays, and raw calls."""

from typing import Any

import numpy as np
from llvmlite import ir

from . import cpu
from .trace import INT64, ArrayRef, Value, as_value, builder, call_function, inline

_WORD = ir.IntType(64)


@inline
def load(words: ArrayRef, at: Any) -> Value:
    return Value(builder().load_atomic(words.pointer_at(at, _WORD), "seq_cst", 8), INT64)


@inline
def publish(words: ArrayRef, at: Any, value: Any) -> None:
    """Store a word, so that a thread that sees it also sees the stores before it."""
    builder().store_atomic(as_value(value).ir, words.pointer_at(at, _WORD), "release", 8)


@inline
def add(words: ArrayRef, at: Any, value: Any) -> Value:
    return Value(builder().atomic_rmw("add", words.pointer_at(at, _WORD), as_value(value).ir, "seq_cst"), INT64)


@inline
def replace(words: ArrayRef, at: Any, expected: Any, value: Any) -> Value:
    """Store `value` if the word holds `expected`, and say whether it did."""
    pointer = words.pointer_at(at, _WORD)
    outcome = builder().cmpxchg(pointer, as_value(expected).ir, as_value(value).ir, "seq_cst", "seq_cst")
    return Value(builder().extract_value(outcome, 1), np.dtype(np.bool_))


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
def call(address: Any, *args: Any) -> Value:
    """Call a C function that takes and returns words."""
    target = builder().inttoptr(address.ir, ir.FunctionType(_WORD, [_WORD] * len(args)).as_pointer())
    return Value(builder().call(target, [as_value(argument).ir for argument in args]), INT64)


@inline
def byte_at(address: Any) -> Value:
    return Value(builder().load(builder().inttoptr(address.ir, ir.IntType(8).as_pointer())), np.dtype(np.uint8))
