"""Bands of diagonals. Packed, a band has a row for each diagonal from the highest down, or is its only diagonal."""

from functools import partial
from typing import NamedTuple

import numpy as np

from ...builtin_ops.movement.operands import integer, integers, require_scalar
from ...jit import Array, Shape
from ...opkit import Node, Tensor, define
from ..attributes import choice


class _Band(NamedTuple):
    low: int
    high: int
    height: int
    width: int
    align: str  # of the short diagonals above the main one, and of those below

    @property
    def longest(self) -> int:
        return min(self.height + min(self.high, 0), self.width - max(self.low, 0))

    @property
    def packed_shape(self) -> Shape:
        return (self.longest,) if self.low == self.high else (self.high - self.low + 1, self.longest)

    def places(self) -> tuple[Array, Array]:
        """The flat position of each element in the packed band, and in the matrix."""
        offset = np.arange(self.high, self.low - 1, -1)[:, None]
        top, left = np.maximum(-offset, 0), np.maximum(offset, 0)
        length = np.minimum(self.height - top, self.width - left)
        is_right = np.where(offset >= 0, self.align.startswith("RIGHT"), self.align.endswith("RIGHT"))
        step = np.arange(self.longest) - is_right * (self.longest - length)
        is_inside = (step >= 0) & (step < length)
        return np.flatnonzero(is_inside), ((top + step) * self.width + left + step)[is_inside]


def _limits(k: Tensor | None) -> tuple[int, int]:
    limits = [0] if k is None else integers(k)
    if len(limits) not in (1, 2) or limits[0] > limits[-1]:
        raise ValueError(f"the diagonals {limits} must be one, or the lowest and the highest")
    return limits[0], limits[-1]


def _band(node: Node, version: int, k: Tensor | None, shape: Shape, may_overhang: bool = False) -> _Band:
    if len(shape) < 2:
        raise ValueError(f"the matrices {list(shape)} must have at least two axes")
    (low, high), (height, width) = _limits(k), shape[-2:]
    if not (may_overhang or all(-height < offset < width or offset == 0 for offset in (low, high))):
        raise ValueError(f"the diagonals {low} to {high} are not all inside a matrix of {[height, width]}")
    align = choice(node.options, "align", "RIGHT_LEFT", "LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT")
    return _Band(low, high, height, width, align if version == 3 else "LEFT_LEFT")


def _bind(node: Node, band: _Band, source: Tensor, background: Tensor | None, packs: bool) -> None:
    """The output is `background`, or zeros, apart from the band."""
    output = node.output
    for tensor in filter(None, (source, background)):
        tensor.require_dtype(output.dtype)

    def step() -> None:
        if output.size:
            output.data[...] = (b"" if output.dtype.hasobject else 0) if background is None else background.data
            count = (source if packs else output).size // (band.height * band.width)
            written, read = band.places()[:: 1 if packs else -1]
            output.data.reshape(count, -1)[:, written] = source.data.reshape(count, -1)[:, read]

    node.run_python(step)


def _part(version: int, node: Node) -> None:
    x, *given = node.require(1 if version == 1 else 3)
    k, padding = given or (None, None)
    band = _band(node, version, k, x.shape)
    if padding is not None:
        require_scalar(padding, x.dtype)
    node.output.resize(x.shape[:-2] + band.packed_shape)
    _bind(node, band, x, padding, packs=True)


def _set(version: int, node: Node) -> None:
    x, packed, k = node.require(3)
    band = _band(node, version, k, x.shape)
    packed.require_shape(x.shape[:-2] + band.packed_shape)
    node.output.resize(x.shape)
    _bind(node, band, packed, x, packs=False)


def _matrix(version: int, node: Node) -> None:
    """A size of -1 is the least that fits. If both are, the matrix is square."""
    packed, k, rows, columns, padding = node.require(5)
    require_scalar(padding, packed.dtype)
    (low, high), sizes = _limits(k), (integer(rows), integer(columns))
    if packed.ndim < (rank := 1 + (low < high)):
        raise ValueError(f"{packed!r} must have at least {'one axis' if rank == 1 else 'two axes'}")
    least = packed.shape[-1] - min(high, 0), packed.shape[-1] + max(low, 0)
    shape = [max(least) if sizes == (-1, -1) else need if size == -1 else size for size, need in zip(sizes, least)]
    node.output.resize((*packed.shape[:-rank], *shape))
    band = _band(node, version, k, node.output.shape, may_overhang=True)
    packed.require_shape(packed.shape[:-rank] + band.packed_shape)
    _bind(node, band, packed, padding, packs=False)


_PREPARES = {"MatrixDiag": _matrix, "MatrixDiagPart": _part, "MatrixSetDiag": _set}
OPS = [
    define("MatrixDiagPart", partial(_part, 1), types="any", native=False),
    *(
        define(f"{name}V{version}", partial(prepare, version), types="any", native=False)
        for name, prepare in _PREPARES.items()
        for version in (2, 3)
    ),
]
