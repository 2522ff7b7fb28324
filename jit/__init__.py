"""Private: compiling, caching and running kernels."""

import importlib
from typing import TYPE_CHECKING, Any

from .memory import Array, Shape, View, padded_copy, padded_zeros
from .rounding import ceil_div, round_up

if TYPE_CHECKING:
    from . import simd
    from .arguments import Part
    from .compiled import Kernel, KernelTypeError, kernel
    from .cpu import LANES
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

# Loaded on first use, as a stored plan runs without them.
_HOMES = {
    "LANES": ".cpu",
    "Part": ".arguments",
    **dict.fromkeys(("Kernel", "KernelTypeError", "kernel"), ".compiled"),
    **dict.fromkeys(("Operand", "Scalar", "Vector", "inline"), ".trace"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _HOMES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(_HOMES[name], __name__), name)
