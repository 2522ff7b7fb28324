"""The float types that samplers give. Kernels see the 16-bit ones as bits, and compute with them in float32."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from ...jit import Vector, simd


def _unchanged(value: Vector) -> Vector:
    return value


class Format(NamedTuple):
    fraction_bits: int
    working: Any  # the dtype of arithmetic
    widen: Callable[[Vector], Vector] = _unchanged  # from the stored type
    narrow: Callable[[Vector], Vector] = _unchanged

    def rounded(self, value: Vector) -> Vector:
        return self.widen(self.narrow(value))

    @property
    def per_block(self) -> int:
        """How many uniforms a Philox block makes."""
        return 2 if self.fraction_bits > 32 else 4


FORMATS = {
    "float16": Format(10, np.dtype(np.float32), simd.from_float16, simd.to_float16),
    "bfloat16": Format(7, np.dtype(np.float32), simd.from_bfloat16, simd.to_bfloat16),
    "float32": Format(23, np.dtype(np.float32)),
    "float64": Format(52, np.dtype(np.float64)),
}
FLOAT32, FLOAT64 = FORMATS["float32"], FORMATS["float64"]
