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


def is_float(dtype: np.dtype[np.generic]) -> bool:
    """bfloat16 and the 8-bit floats too."""
    return "float" in dtype.name
