"""The checks and sizes that all forms of a random op share."""

from collections.abc import Iterable

import numpy as np

from ...jit import View
from ...opkit import Node, Tensor

FLOATS = ("float16", "bfloat16", "float32", "float64")
LOGITS = (*FLOATS, "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64")
INDICES = ("int32", "int64")
BLOCKS_PER_VALUE = 256  # what TensorFlow sets aside, however few it uses


def require_type(tensor: Tensor, names: Iterable[str]) -> None:
    """By name, since NumPy knows no bfloat16 until ml_dtypes is imported."""
    if tensor.type.lower() not in names:
        raise ValueError(f"{tensor!r} is {tensor.type.lower()}; it must be {' or '.join(names)}")


def sized_output(node: Node, shape: Tensor, types: Iterable[str]) -> View:
    """Give the output the shape that a tensor holds."""
    require_type(node.output, types)
    require_type(shape, INDICES)
    shape.require_rank(1)
    node.output.resize(shape.value.tolist())
    return node.output.kernel_view()


def integer_bounds(node: Node, *bounds: Tensor) -> list[View]:
    for bound in bounds:
        require_type(bound, [node.output.type.lower()])
        bound.require_rank(0)
    return [bound.flat.readonly for bound in bounds]


def sized_classes(node: Node, logits: Tensor, count: Tensor, types: Iterable[str] = LOGITS) -> tuple[View, View]:
    """The output and the logits of a Multinomial."""
    require_type(logits, types)
    if logits.quantization is not None and logits.dtype.kind in "iu":
        raise ValueError(f"{logits!r} is quantized, and must be dequantized first")
    require_type(node.output, INDICES)
    count.require_dtype(np.int32)
    logits.require_rank(2)
    count.require_rank(0)
    if not 0 < logits.shape[1] <= np.iinfo(node.output.dtype).max:
        raise ValueError(f"{logits!r} must have at least one class, and no more than {node.output.dtype} can number")
    node.output.resize((logits.shape[0], int(count.value)))
    return node.output.kernel_view(), logits.kernel_view().readonly
