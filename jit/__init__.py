"""Private: compiling, caching and running kernels."""

from litejit.jit import simd
from litejit.jit.arguments import Part
from litejit.jit.compiled import Kernel, KernelTypeError, kernel
from litejit.jit.memory import Array, Shape, View, padded_copy, padded_zeros
from litejit.jit.simd import LANES, Vector
from litejit.jit.trace import inline

__all__ = [
    "LANES",
    "Array",
    "Kernel",
    "KernelTypeError",
    "Part",
    "Shape",
    "Vector",
    "View",
    "inline",
    "kernel",
    "padded_copy",
    "padded_zeros",
    "simd",
]
