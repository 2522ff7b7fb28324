"""RFFT2D: the Fourier transform of real values over the last two axes, which are cropped or padded with zeros."""

import math

import numpy as np

from litejit.kernels import fft
from litejit.opkit import Node, define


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

    precision = np.dtype(np.float64 if node.reference else np.float32)
    lanes, cycles = fft.lanes_of(precision), node.output.size * 2
    work = node.scratch((node.threads, fft.work_size(max(points, height))), precision)
    spectra = node.output.flat.retyped(np.float32).reshape((images * height, 2 * bins))
    frames = fft.Frames(images * height, min(columns, width), height, rows, rows * columns, columns)
    blocks, plan = -(-frames.count // lanes), fft.plan(points, precision)
    node.run_parallel(fft.transform_rows, blocks, plan, frames, x.flat, work, spectra, cycles=cycles)
    if height > 1:
        blocks, plan = images * -(-bins // lanes), fft.plan(height, precision)
        node.run_parallel(fft.transform_columns, blocks, plan, work, spectra, cycles=cycles)


OPS = [define("RFFT2D", _prepare, 1, "float32")]
