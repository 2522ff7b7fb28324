"""RFFT2D: the Fourier transform of real values over the last two axes, which are cropped or padded with zeros."""

import math

import numpy as np

from ..jit import View, ceil_div
from ..kernels.audio import fft
from ..opkit import Node, define


def transform_frames(
    node: Node,
    source: View,
    frames: fft.Frames,
    points: int,
    precision: np.dtype,
    target: View,
    magnitudes: fft.Magnitudes | None = None,
) -> None:
    """Bind the transforms of frames that are padded to `2 * points` samples."""
    method = fft.method(points, precision)
    work = node.scratch((node.threads, method.work_size), precision)
    arguments = method.tables(points, precision), frames, source.readonly, magnitudes, work, target
    cycles = frames.count * points * precision.itemsize / 2
    node.run_parallel(method.kernel, ceil_div(frames.count, method.frames_per_job), *arguments, cycles=cycles)


def _prepare(node: Node) -> None:
    x, lengths = node.require(2)
    x.require_dtype(np.float32)
    lengths.require_dtype(np.int32)
    lengths.require_shape((2,))
    node.output.require_dtype(np.complex64)
    if x.ndim < 2:
        raise ValueError(f"{x!r} must have rank 2 or more")
    height, width = lengths.value.tolist()
    if any(length < 1 or length & (length - 1) for length in (height, width)):
        raise ValueError(f"the FFT lengths are {height} and {width}; both must be powers of two")
    *outer, rows, columns = x.shape
    images, bins, points = math.prod(outer), width // 2 + 1, max(width // 2, 1)
    node.output.resize((*outer, height, bins))
    if not images:
        return node.output.set_constant(np.empty(node.output.shape))

    precision = np.dtype(np.float64 if node.reference else np.float32)
    spectra = node.output.flat.retyped(np.float32).reshape((images * height, 2 * bins))
    frames = fft.Frames(images * height, min(columns, width), height, rows, rows * columns, columns)
    transform_frames(node, x.flat, frames, points, precision, spectra)
    if height > 1:
        work = node.scratch((node.threads, fft.work_size(height, precision)), precision)
        jobs, plan = images * ceil_div(bins, fft.lanes_of(precision)), fft.plan(height, precision)
        node.run_parallel(fft.transform_columns, jobs, plan, work, spectra, cycles=spectra.size)


OPS = [define("RFFT2D", _prepare, 1, "float32")]
