"""Calls a C op's `invoke` from the native plan."""

import threading
from typing import Any, NamedTuple

import numpy as np

from ..jit import Array, Scalar, atomics, inline, kernel, simd

FAILED, REPORTED = range(2)  # the flags that the op's callbacks raise

latest = threading.local()  # its `error` is what the last failure on this thread stands for


class Callee(NamedTuple):
    """Addresses. `explain(status)` sets `latest.error`."""

    invoke: int
    context: int
    node: int
    explain: int


class ForeignError(Exception):
    """A kernel can raise only a constant. Python rebuilds it on the same thread, and so gets the op's own words."""

    def __new__(cls) -> Any:
        if isinstance(error := vars(latest).pop("error"), Exception):
            return error
        raise error  # Ctrl-C is no failure of the op


@inline
def _point(table: Array, fields: Array, tensors: tuple[Array, ...]) -> None:
    for at, tensor in enumerate(tensors):
        table[fields[at]] = simd.address_at(tensor, 0)


@inline
def _has_moved(table: Array, fields: Array, tensors: tuple[Array, ...]) -> Scalar:
    return sum((table[fields[at]] != simd.address_at(each, 0)).astype(np.int64) for at, each in enumerate(tensors)) != 0


@kernel
def invoke_c_op(callee: Callee, flags: Array, table: Array, fields: Array, tensors: tuple[Array, ...]) -> None:
    """The words at `fields` of `table` get the tensors' addresses, which may differ from one invoke to the next."""
    _point(table, fields, tensors)
    flags[FAILED] = flags[REPORTED] = 0
    status = atomics.call(callee.invoke, callee.context, callee.node) & 0xFFFFFFFF
    if status or flags[FAILED] or _has_moved(table, fields, tensors):
        atomics.call(callee.explain, status)
        raise ForeignError
