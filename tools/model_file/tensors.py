"""A tensor as the reports describe it, and its values in real terms."""

from dataclasses import dataclass

import numpy as np

from ... import schema
from ...jit import Array


@dataclass(frozen=True)
class TensorInfo:
    """`shape` has -1 where the model leaves a size open. A per-axis or blockwise tensor has no one `scale`."""

    index: int
    name: str
    type: str
    shape: tuple[int, ...]
    scale: float | None
    zero_point: int | None
    quantization: str  # in words, or empty


def scale_of(tensor: schema.Tensor) -> tuple[float, int] | None:
    """The scale and zero point of a tensor that has one of each."""
    quantization = tensor.quantization
    if tensor.dtype.kind not in "iu" or quantization is None or quantization.scales.size != 1:
        return None
    scale = float(quantization.scales[0])
    return (scale, int(quantization.zero_points[:1].sum())) if 0 < scale < np.inf else None


def describe(tensor: schema.Tensor, index: int, name: str | None = None) -> TensorInfo:
    quantization, words = tensor.quantization, ""
    if single := scale_of(tensor):
        words = f"scale {single[0]:.6g}, zero point {single[1]}"
    elif quantization and quantization.block:
        words = f"blocks of {list(quantization.block.shape) or quantization.block.block_size}"
    elif quantization and quantization.scales.size > 1:
        words = f"{quantization.scales.size} scales along axis {quantization.axis}"
    scale, zero_point = single or (None, None)
    shape = tensor.shape_signature or tensor.shape
    return TensorInfo(index, name or tensor.name, tensor.type.lower(), shape, scale, zero_point, words)


def real_values(tensor: schema.Tensor, array: Array) -> Array:
    """Dequantized, and in a type that NumPy can do sums on."""
    if single := scale_of(tensor):
        return np.asarray((array.astype(np.float64) - single[1]) * single[0], np.float32)
    return array.astype(np.float32) if is_float(array.dtype) and array.dtype.itemsize < 4 else array


def levels(tensor: schema.Tensor, real: Array) -> Array:
    """The nearest levels of a quantized tensor, as floats, even beyond the range of its type."""
    scale, zero_point = scale_of(tensor) or (1, 0)
    ratio = real.astype(np.float64) / scale
    return np.asarray(np.trunc(ratio + np.copysign(0.5, ratio)) + zero_point)


def stored_values(tensor: schema.Tensor, real: Array) -> Array:
    """The inverse of `real_values`. It saturates."""
    if scale_of(tensor):
        limits = np.iinfo(tensor.dtype)
        real = np.clip(np.nan_to_num(levels(tensor, real)), limits.min, limits.max)
    with np.errstate(over="ignore"):
        return np.array(real, tensor.dtype, order="C")


def real_range(tensor: schema.Tensor) -> list[float]:
    """The least and greatest values of a quantized tensor."""
    limits = np.iinfo(tensor.dtype)
    return [float(each) for each in real_values(tensor, np.array([limits.min, limits.max]))]


def outside(real: Array, tensor: schema.Tensor) -> Array:
    """Which values a quantized tensor cannot hold. A range such as -1..1 commonly ends one step past the type's."""
    limits, steps = np.iinfo(tensor.dtype), levels(tensor, real)
    return np.asarray((steps < limits.min - 1) | (steps > limits.max + 1))


def is_float(dtype: np.dtype[np.generic]) -> bool:
    """bfloat16 and the 8-bit floats too."""
    return "float" in dtype.name
