"""Layer norm and RMS norm. A block of rows is read from memory once, and stays in the first-level cache."""

import functools
from typing import Any, NamedTuple

import numpy as np

from ...jit import Array, Kernel, Part, Scalar, Vector, inline, kernel, simd
from .rows import Layout, add, open_block


class Terms(NamedTuple):
    length: np.float32  # sums are divided by it, so that the mean of equal numbers can be exact
    epsilon: np.float32
    gain: np.float32
    scales: Any  # by column, or None
    offsets: Any


@functools.cache
def norm_kernel(centres: bool) -> Kernel:
    """`plain` is None, or gets the rows before their scales and offsets. The work range counts blocks."""

    @inline
    def normalize_block(source: Any, target: Any, plain: Any, layout: Layout, index: Scalar, terms: Terms) -> None:
        def square(x: Vector, _: Vector, mean: Vector) -> Vector:
            deviation = x - mean
            return deviation * deviation

        def normalized(x: Vector, _: Vector, mean: Vector, factor: Vector) -> Vector:
            return (x - mean) * factor

        def result(x: Vector, columns: Vector, mean: Vector, factor: Vector) -> Vector:
            x = normalized(x, columns, mean, factor)
            x = x if terms.scales is None else x * simd.load(terms.scales, columns[0])
            return x if terms.offsets is None else x + simd.load(terms.offsets, columns[0])

        block, zero = open_block(source, layout, index, 0), simd.constant(0, np.float32)
        means = block.fold(add, zero, lambda x, _: x) / terms.length if centres else simd.splat(zero)
        factors = terms.gain / simd.sqrt(block.fold(add, zero, square, means) / terms.length + terms.epsilon)
        if plain is not None:
            block.store(plain, normalized, means, factors)
        block.store(target, result, means, factors)

    @kernel
    def normalize(part: Part, source: Array, target: Array, plain: Any, layout: Layout, terms: Terms) -> None:
        for index in range(part.start, part.stop):
            normalize_block(source, target, plain, layout, index, terms)

    return normalize
