"""Ops that pick elements by index."""

import math

import numpy as np

from ...ir import Layout
from ...jit import Array
from ...kernels.movement import gather as kernels
from ...kernels.movement.gather import OUT_OF_RANGE, Gathering
from ...opkit import Node, Tensor, define
from .copies import take
from .operands import ANY, BYTES_PER_CYCLE, positive_axis, require_integers, source_bytes, target_bytes


def _checked(indices: Array, sizes: int | Array) -> Array:
    if ((indices < 0) | (indices >= sizes)).any():
        raise ValueError(OUT_OF_RANGE)
    return indices.astype(np.int64)


def gather(node: Node, x: Tensor, indices: Tensor, axis: int = 0, batch_dims: int = 0) -> None:
    require_integers(indices)
    axis, output = positive_axis(axis, x.ndim), node.output
    shared = batch_dims + indices.ndim * (batch_dims < 0)
    if not 0 <= shared <= min(axis, indices.ndim) or x.shape[:shared] != indices.shape[:shared]:
        raise ValueError(f"{x!r} and {indices!r} cannot share {batch_dims} batch axes before axis {axis}")
    output.require_dtype(x.dtype)
    output.resize((*x.shape[:axis], *indices.shape[shared:], *x.shape[axis + 1 :]))
    if not output.size:
        return
    batches, tables, inner = (math.prod(s) for s in (x.shape[:shared], x.shape[shared:axis], x.shape[axis + 1 :]))
    size, picks = x.shape[axis], indices.size // batches
    if indices.is_constant and batches == 1 and (kept := _as_range(indices.value.ravel(), size)):
        return take(node, x, Layout.dense((tables, size, inner)).along(1, kept), output, output.shape)
    if x.dtype.hasobject:

        def pick_objects() -> None:
            rows = _checked(indices.data, size).reshape(batches, 1, picks, 1)
            picked = np.take_along_axis(x.data.reshape(batches, tables, size, inner), rows, 2)
            output.assign(picked.reshape(output.shape))

        return node.run_python(pick_objects)
    job, runs = Gathering(tables, size, picks, inner * x.dtype.itemsize), batches * tables * picks
    args = source_bytes(x), indices.flat, target_bytes(output), job
    node.run_parallel(kernels.gather, runs, *args, cycles=runs * (2 + job.width / BYTES_PER_CYCLE))


def _as_range(indices: Array, size: int) -> range | None:
    """Evenly spaced indices make a slice."""
    first, last = int(indices[0]), int(indices[-1])
    step = int(indices[1]) - first if indices.size > 1 else 1
    is_even = step and (np.diff(indices.astype(np.int64)) == step).all()
    return range(first, last + step, step) if is_even and 0 <= first < size and 0 <= last < size else None


def gather_nd(node: Node) -> None:
    x, indices = node.require(2)
    require_integers(indices)
    if not indices.ndim or indices.shape[-1] > x.ndim:
        raise ValueError(f"the last axis of {indices!r} must hold coordinates in {x!r}")
    depth, output = indices.shape[-1], node.output
    output.require_dtype(x.dtype)
    output.resize((*indices.shape[:-1], *x.shape[depth:]))
    if not output.size:
        return
    sizes, runs = np.array(x.shape[:depth], np.int64), math.prod(indices.shape[:-1])
    if x.dtype.hasobject:
        strides = np.array(Layout.dense(x.shape[:depth]).strides, np.int64)

        def pick_objects() -> None:
            rows = _checked(indices.data.reshape(runs, depth), sizes) @ strides
            output.assign(x.data.reshape(math.prod(sizes), -1)[rows].reshape(output.shape))

        return node.run_python(pick_objects)
    width = output.size // runs * x.dtype.itemsize
    args = source_bytes(x), indices.flat, sizes, target_bytes(output), width
    node.run_parallel(kernels.gather_nd, runs, *args, cycles=runs * (2 * depth + width / BYTES_PER_CYCLE))


def _gather(node: Node) -> None:
    x, indices = node.require(2)
    gather(node, x, indices, node.options["axis"], node.options["batch_dims"])


OPS = [
    define("GATHER", _gather, 8, ANY),
    define("GATHER_ND", gather_nd, 6, ANY),
]
