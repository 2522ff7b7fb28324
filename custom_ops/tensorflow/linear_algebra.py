"""Factorizations, solvers and Fourier transforms, on NumPy's libraries."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ...builtin_ops.movement.operands import integers
from ...jit import Array
from ...opkit import Node, Tensor, define
from ..attributes import flag
from .in_numpy import in_numpy

_TYPES = (np.float32, np.float64, np.complex64, np.complex128)


def _square_matrices(node: Node, inputs: int = 1, outputs: int = 1) -> list[Tensor]:
    x, *others = tensors = node.require(inputs, outputs=outputs)
    x.require_dtype(*_TYPES)
    for tensor in (*others, *node.outputs):
        tensor.require_dtype(x.dtype)
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise ValueError(f"{x!r} must hold square matrices")
    return tensors


def _oriented(node: Node) -> Callable[[Array], Array]:
    is_adjoint = flag(node.options, "adjoint")
    return lambda matrices: matrices.conj().swapaxes(-1, -2) if is_adjoint else matrices


def _inverse(node: Node) -> None:
    (x,), oriented = _square_matrices(node), _oriented(node)
    in_numpy(node, x.shape, lambda matrices: np.linalg.inv(oriented(matrices)), x)


def _lower_factors(matrices: Array) -> Array:
    """A matrix that is not positive definite gives a triangle of NaN."""
    try:
        return np.linalg.cholesky(matrices)
    except np.linalg.LinAlgError:
        if matrices.ndim == 2:
            return np.tril(np.full_like(matrices, np.nan))
        return np.stack([_lower_factors(each) for each in matrices])


def _cholesky(node: Node) -> None:
    (x,) = _square_matrices(node)
    in_numpy(node, x.shape, _lower_factors, x)


def _determinant(node: Node) -> None:
    (x,) = _square_matrices(node)
    in_numpy(node, x.shape[:-2], np.linalg.det, x)


def _log_determinant(node: Node) -> None:
    (x,) = _square_matrices(node, outputs=2)
    for output in node.outputs:
        output.resize(x.shape[:-2])

    @np.errstate(all="ignore")
    def step() -> None:
        for output, values in zip(node.outputs, np.linalg.slogdet(x.data)):
            output.data[...] = values

    node.run_python(step)


def _solve(is_triangular: bool, node: Node) -> None:
    (x, sides), oriented = _square_matrices(node, 2), _oriented(node)
    batches = zip(x.shape[-3::-1], sides.shape[-3::-1])
    if sides.shape[-2:-1] != x.shape[-1:] or any(a != b and 1 not in (a, b) for a, b in batches):
        raise ValueError(f"{sides!r} must have as many rows as {x!r}, and a batch that broadcasts with it")
    batch = np.broadcast_shapes(x.shape[:-2], sides.shape[:-2])
    used: Callable[[Array], Array] = np.asarray
    if is_triangular:
        used = np.tril if flag(node.options, "lower", True) else np.triu
    shape = (*batch, *sides.shape[-2:])
    in_numpy(node, shape, lambda a, b: np.linalg.solve(oriented(used(a)), np.broadcast_to(b, shape)), x, sides)


def _transformed_axes(x: Tensor, rank: int) -> range:
    if x.ndim < rank:
        raise ValueError(f"{x!r} must have at least {rank} axes")
    return range(-rank, 0)


def _fft(rank: int, is_inverse: bool, node: Node) -> None:
    (x,) = node.require(1)
    x.require_dtype(np.complex64, np.complex128)
    node.output.require_dtype(x.dtype)
    in_numpy(node, x.shape, partial(np.fft.ifftn if is_inverse else np.fft.fftn, axes=_transformed_axes(x, rank)), x)


def _real_fft(rank: int, is_inverse: bool, node: Node) -> None:
    x, lengths = node.require(2)
    signal, spectrum = (node.output, x) if is_inverse else (x, node.output)
    signal.require_dtype(np.float32, np.float64)
    spectrum.require_dtype(np.result_type(signal.dtype, np.complex64))
    axes, sizes = _transformed_axes(x, rank), integers(lengths, rank)
    halved = [*sizes[:-1], sizes[-1] // 2 + 1]
    taken, given = (halved, sizes) if is_inverse else (sizes, halved)
    if min(sizes) < 1 or any(x.shape[axis] < size for axis, size in zip(axes, taken)):
        raise ValueError(f"cannot transform {x!r} with the lengths {sizes}")
    transform = partial(np.fft.irfftn if is_inverse else np.fft.rfftn, s=sizes, axes=axes)
    in_numpy(node, (*x.shape[:-rank], *given), transform, x)


_PREPARES: dict[str, Callable[[Node], None]] = {
    "Cholesky": _cholesky,
    "LogMatrixDeterminant": _log_determinant,
    "MatrixDeterminant": _determinant,
    "MatrixInverse": _inverse,
    "MatrixSolve": partial(_solve, False),
    "MatrixTriangularSolve": partial(_solve, True),
    **{
        name + suffix: partial(prepare, rank, name.startswith("I"))
        for name, prepare in (("FFT", _fft), ("IFFT", _fft), ("RFFT", _real_fft), ("IRFFT", _real_fft))
        for rank, suffix in enumerate(("", "2D", "3D"), 1)
    },
}
OPS = [define(name, prepare, types="float32, float64, complex", native=False) for name, prepare in _PREPARES.items()]
