"""How list ops check their tensors in Prepare and read them in Eval."""

import functools
from collections.abc import Callable, Iterable

import numpy as np

from ...jit import Array, Shape
from ...opkit import Node, Output, Tensor
from .value import PartialShape, TensorList, merged


def require_lists(*tensors: Tensor) -> None:
    for tensor in tensors:
        if tensor.type != "VARIANT" or tensor.ndim:
            raise ValueError(f"{tensor!r} ({tensor.type.lower()}) must be a list, which is a variant of rank 0")


def require_integers(tensor: Tensor, *ranks: int) -> None:
    tensor.require_dtype(np.int32, np.int64)
    tensor.require_rank(*ranks)


def require_integer(tensor: Tensor) -> None:
    tensor.require_dtype(np.int32, np.int64)
    if tensor.size != 1:
        raise ValueError(f"{tensor!r} must be one number")


def list_in(tensor: Tensor) -> TensorList:
    value = tensor.data[()]
    if not isinstance(value, TensorList):
        raise ValueError(f"{tensor!r} holds no list")
    return value


def partial_shape(sizes: Array) -> PartialShape:
    if (sizes < -1).any() or not (sizes.ndim or sizes == -1):
        raise ValueError(f"{sizes.tolist()} is not an element shape")
    return tuple(sizes.tolist()) if sizes.ndim else None


def shape_in(tensor: Tensor) -> Callable[[], PartialShape]:
    """Check an element shape input, and return what reads it."""
    require_integers(tensor, 0, 1)
    if tensor.is_constant:
        shape = partial_shape(tensor.value)
        return lambda: shape
    return lambda: partial_shape(tensor.data)


def shape_option(node: Node, name: str) -> PartialShape:
    sizes = node.options.get(name)
    return None if sizes is None else partial_shape(np.array(sizes, np.int64, ndmin=1))


def is_whole(shape: PartialShape) -> bool:
    return shape is not None and -1 not in shape


def whole_shape(*shapes: PartialShape) -> Shape:
    shape = functools.reduce(merged, shapes)
    if shape is None or -1 in shape:
        raise ValueError("the element shape is not fully known, and no item that is set can tell it")
    return shape


def give_list(node: Node, compute: Callable[[], TensorList]) -> None:
    """Make `compute()` the first output."""
    output = node.output
    output.resize(())
    require_lists(output)

    def step() -> None:
        output.data[()] = compute()

    node.run_python(step)


def size_items(output: Output, element_shape: Tensor, *leading: int) -> None:
    """Fix the shape of an output of items if it is known, so that a loop around the node can join the plan."""
    shape = partial_shape(element_shape.value) if element_shape.is_constant else None
    if shape is not None and -1 not in (*leading, *shape):
        output.resize((*leading, *shape))
    else:
        output.set_dynamic()


def write_items(output: Output, shape: Shape, items: Iterable[tuple[object, Array]]) -> None:
    """Put each item at its index in an output of zeros."""
    output.resize(shape)
    data = output.data
    data[...] = b"" if output.type == "STRING" else 0
    for index, item in items:
        if item.dtype != data.dtype:
            raise ValueError(f"the list holds {item.dtype}, and {output.name!r} is {data.dtype}")
        data[index, ...] = item  # type: ignore[index]
