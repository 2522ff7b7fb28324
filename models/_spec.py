"""The description of a tensor that the model builder takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..schema import Blockwise, Quantization, Sparsity, Tensor, pack, type_of

# Python numbers have no width, and models mostly use 32 bits.
_PYTHON_NUMBERS = {"i": np.int32, "f": np.float32, "c": np.complex64}


@dataclass(frozen=True, slots=True, eq=False)
class Spec:
    """A tensor. It is quantized if it has a `scale` (one, or one for each index along `axis`) or a `block`.

    `dtype` is a NumPy type or a name such as "INT4". `data` makes it a constant: the quantized values if it is
    quantized, and the flat stored values if it has `sparsity`. `signature` is the shape with -1 for unknown sizes.
    """

    shape: Sequence[int]
    dtype: Any = np.float32
    scale: ArrayLike | None = None
    zero_point: ArrayLike = 0
    axis: int = 0
    name: str = ""
    data: ArrayLike | None = None
    variable: bool = False
    signature: Sequence[int] | None = None
    block: Blockwise | None = None
    sparsity: Sparsity | None = None

    @classmethod
    def constant(cls, array: ArrayLike, dtype: Any = None, **keywords: Any) -> "Spec":
        """A constant with the array's shape and, by default, its type. Python numbers become int32 or float32."""
        values = np.asarray(array)
        if dtype is None:
            is_typed = isinstance(array, np.ndarray | np.generic)
            dtype = values.dtype if is_typed else _PYTHON_NUMBERS.get(values.dtype.kind, values.dtype)
        return cls(values.shape, dtype, data=array, **keywords)


def to_tensor(spec: Spec) -> Tensor:
    shape = tuple(map(int, spec.shape))
    type_name = type_of(spec.dtype)
    if spec.data is not None and spec.sparsity is None and np.size(spec.data) != np.prod(shape):
        raise ValueError(f"{np.size(spec.data)} values do not fill a shape of {list(shape)}")
    return Tensor(
        name=spec.name,
        type=type_name,
        shape=shape,
        shape_signature=None if spec.signature is None else tuple(map(int, spec.signature)),
        is_variable=spec.variable,
        quantization=_quantization(spec),
        sparsity=spec.sparsity,
        data=None if spec.data is None else pack(type_name, spec.data),
    )


def _quantization(spec: Spec) -> Quantization | None:
    if spec.block is not None:
        return Quantization(np.empty(0, np.float32), np.empty(0, np.int64), spec.axis, spec.block)
    if spec.scale is None:
        return None
    scales = np.array(spec.scale, np.float32).reshape(-1)
    zero_points = np.array(spec.zero_point, np.int64).reshape(-1)
    return Quantization(scales, zero_points.repeat(len(scales)) if len(zero_points) == 1 else zero_points, spec.axis)
