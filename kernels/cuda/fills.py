"""Samplers whose outputs come in independent groups: a thread makes one group at a time, and stores it as a vector."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import cuda

from ...jit import Array, View, ceil_div
from ..random.close_calls import MARGIN
from ..random.fills import per_block
from ..random.floats import FORMATS
from ..random.runner import Stream
from ..random.truncated import LIMIT, STRETCH
from . import variates
from .elements import conversions
from .launch import DeviceBlock, FromHost, Launch, position_of
from .primitives import Function, device, kernel, like, store_vector
from .variates import block_at, joined, precise_normals, quick_normals

Maker = Callable[[str], Function]  # from a type's name to `group(position, number, parameters)`


@functools.cache
def _filler(maker: Maker, kind: str, size: int) -> Any:
    group_at = maker(kind)

    @kernel
    def fill(position: Any, parameters: Any, vectors: int, out: Any) -> None:
        """The first `vectors` groups are whole and aligned."""
        for group in range(cuda.grid(1), (out.size + size - 1) // size, cuda.gridsize(1)):
            values = group_at(position, group, parameters)
            if group < vectors:
                store_vector(out, group * size, values)
            else:
                for lane in range(size):
                    if group * size + lane < out.size:
                        out[group * size + lane] = values[lane]

    return fill


def _fill(maker: Maker, stream: Stream, out: View, parameters: Any = 0) -> list[Launch]:
    size = per_block(out.dtype)
    address = out.block.address if isinstance(out.block, DeviceBlock) else 0  # only a caller's array may be unaligned
    is_aligned = (address | out.offset) % (size * out.dtype.itemsize) == 0
    args = position_of(stream), parameters, out.size // size * is_aligned, out
    return [Launch(_filler(maker, out.dtype.name, size), ceil_div(out.size, size), args)]


def _narrowed(kind: str) -> Function:
    _, narrow = conversions(kind)
    if kind == "float64":
        return narrow
    return device(lambda x: (narrow(x[0]), narrow(x[1]), narrow(x[2]), narrow(x[3])))


def _uniforms(kind: str) -> Function:
    convert, narrowed = variates.uniforms(kind), _narrowed(kind)
    return device(lambda position, group, _: narrowed(convert(block_at(position, group))))


def _normals(kind: str) -> Function:
    convert, narrowed = variates.normals(kind, quick_normals), _narrowed(kind)
    return device(lambda position, group, _: narrowed(convert(block_at(position, group))))


@device
def _settled_normals(u: Any, v: Any) -> Any:
    """One different rejection would change the rest of the group, so a close call is worked out again."""
    first, second = quick_normals(u, v)
    limit, margin = like(u, LIMIT), like(u, LIMIT * MARGIN)
    if abs(abs(first) - limit) < margin or abs(abs(second) - limit) < margin:
        return precise_normals(u, v)
    return first, second


def _truncated_normals(kind: str) -> Function:
    convert, narrowed = variates.normals(kind, _settled_normals), _narrowed(kind)
    size, real = FORMATS[kind].per_block, FORMATS[kind].working.type
    nothing = (real(0),) * size

    @device
    def truncated(position: Any, group: int, _: Any) -> Any:
        kept, missing, offset = nothing, size, group * (STRETCH * size)
        while missing:
            normals = convert(block_at(position, offset))
            for normal in normals:
                if missing and abs(normal) < real(LIMIT):
                    kept, missing = kept[1:] + (normal,), missing - 1
            offset += 1
        return narrowed(kept)

    return truncated


@device
def _long_words(position: Any, group: int, _: Any) -> Any:
    a, b, c, d = block_at(position, group)
    return joined(b, a), joined(d, c)


def _bits(kind: str) -> Function:
    return _long_words if kind == "uint64" else device(lambda position, group, _: block_at(position, group))


@device
def _into_range(word: Any, bounds: Any) -> Any:
    return like(word, bounds[0] + word % bounds[1])


def _bounded(kind: str) -> Function:
    @device
    def short(position: Any, group: int, bounds: Any) -> Any:
        a, b, c, d = block_at(position, group)
        return _into_range(a, bounds), _into_range(b, bounds), _into_range(c, bounds), _into_range(d, bounds)

    @device
    def long(position: Any, group: int, bounds: Any) -> Any:
        a, b = _long_words(position, group, bounds)
        return _into_range(a, bounds), _into_range(b, bounds)

    return long if kind == "uint64" else short


def _start_and_span(low: Array, high: Array) -> tuple[Any, Any]:
    if low[0] >= high[0]:
        raise ValueError("minval must be less than maxval")
    unsigned = np.dtype(f"u{low.itemsize}")
    return low.view(unsigned)[0], unsigned.type(int(high[0]) - int(low[0]))


def _unsigned(out: View) -> View:
    return out.retyped(f"u{out.dtype.itemsize}")


uniform, normal = functools.partial(_fill, _uniforms), functools.partial(_fill, _normals)
truncated_normal = functools.partial(_fill, _truncated_normals)


def bits(stream: Stream, out: View) -> list[Launch]:
    return _fill(_bits, stream, _unsigned(out))


def integers(stream: Stream, out: View, low: View, high: View) -> list[Launch]:
    return _fill(_bounded, stream, _unsigned(out), FromHost(_start_and_span, (low.flat, high.flat)))
