"""Joins rows side by side and takes them apart, several tensors in one pass. Everything is in bytes."""

from typing import NamedTuple

import numpy as np

from ...jit import LANES, Array, Part, Scalar, Vector, inline, kernel, simd
from .copy import CHUNK
from .runs import Rows, move_rows
from .tiles import deinterleaved, interleaved

PIECES = 4  # in every call, so that one kernel serves any number of tensors


class Piece(NamedTuple):
    source: Array
    target: Array
    width: int
    source_step: int
    target_step: int


@kernel
def move_pieces(part: Part, pieces: tuple[Piece, ...], used: int, height: int, block: int) -> None:
    """The work range counts blocks of rows, which stay in the cache while every piece visits them."""
    for index in range(part.start, part.stop):
        row = index * block
        for each in range(used):
            source, target, width, source_step, target_step = pieces[each]
            rows = Rows(width, min(block, height - row), source_step, target_step)
            move_rows(source, row * source_step, target, row * target_step, rows)


@inline
def _interleave_at(sources: tuple[Array, ...], target: Array, index: Scalar) -> None:
    parts = [simd.retyped(source, np.uint8) for source in sources]
    at = simd.minimum(index * CHUNK, parts[0].size - CHUNK)
    value = interleaved([simd.load(part, at, CHUNK) for part in parts], target.dtype.itemsize)
    simd.store(simd.retyped(target, np.uint8), at * len(parts), value)


@kernel
def interleave(part: Part, sources: tuple[Array, ...], target: Array) -> None:
    """The dtype gives the element size. The work range counts vectors of a source, which fills at least one."""
    for index in range(part.start, part.stop):
        _interleave_at(sources, target, index)


@inline
def _deinterleave_at(source: Array, targets: tuple[Array, ...], index: Scalar) -> None:
    parts = [simd.retyped(target, np.uint8) for target in targets]
    at = simd.minimum(index * CHUNK, parts[0].size - CHUNK)
    value = simd.load(simd.retyped(source, np.uint8), at * len(parts), CHUNK * len(parts))
    for part, dealt in zip(parts, deinterleaved(value, source.dtype.itemsize, len(parts))):
        simd.store(part, at, dealt)


@kernel
def deinterleave(part: Part, source: Array, targets: tuple[Array, ...]) -> None:
    for index in range(part.start, part.stop):
        _deinterleave_at(source, targets, index)


@inline
def _rescaled(values: Vector, scale: Scalar, bias: Scalar, zero_point: Scalar) -> Vector:
    steps = simd.round_away(values.astype(np.float32) * scale + bias)
    return simd.clamp(steps + zero_point, 0, 255).astype(np.int32).astype(np.uint8)


@kernel
def rescale_bytes(part: Part, source: Array, target: Array, scale: float, bias: float, zero_point: float) -> None:
    """Requantize uint8 in float32, as concatenation does. The work range counts vectors."""
    for at in range(part.start * LANES, part.stop * LANES, LANES):
        simd.store_first(target, at, _rescaled(simd.load(source, at), scale, bias, zero_point), target.size - at)
