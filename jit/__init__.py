"""Private: compiling, caching and running kernels."""

from . import simd
from .arguments import Part
from .compiled import Kernel, KernelTypeError, kernel
from .cpu import LANES
from .memory import Array, Shape, View, padded_copy, padded_zeros
from .rounding import ceil_div, round_up
from .trace import Operand, Scalar, Vector, inline

__all__ = [
    "LANES",
    "Array",
    "Kernel",
    "KernelTypeError",
    "Operand",
    "Part",
    "Scalar",
    "Shape",
    "Vector",
    "View",
    "ceil_div",
    "inline",
    "kernel",
    "padded_copy",
    "padded_zeros",
    "round_up",
    "simd",
]
