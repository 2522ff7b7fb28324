"""Reads a sliding window from TensorFlow's options, which list a size for the batch and the channels too."""

from collections.abc import Sequence

from ...builtin_ops.movement import operands
from ...builtin_ops.movement.copies import embed
from ...builtin_ops.windows import window
from ...ir import Axis, Layout
from ...jit import Shape, View
from ...opkit import Node, Tensor
from ..attributes import choice, integers

Padding = str | list[tuple[int, int]]


def spatial(node: Node, given: str | Tensor, axes: int = 2, optional: bool = False) -> tuple[int, ...]:
    """From the option of this name, or from an input."""
    choice(node.options, "data_format", "NHWC" if axes == 2 else "NDHWC")
    if isinstance(given, str):
        sizes = integers(node.options, given, 1, default=(1,) * (axes + 2) if optional else None)
    else:
        sizes = tuple(operands.integers(given))
    if len(sizes) != axes + 2 or sizes[0] != 1 or sizes[-1] != 1:
        kind = "option" if isinstance(given, str) else "input"
        raise ValueError(f"the {kind} {given!r} is {list(sizes)}; it must be {axes} sizes between two 1s")
    return sizes[1:-1]


def padding_of(node: Node, axes: int) -> Padding:
    """Either "SAME" or "VALID", or the amounts before and after each axis."""
    padding = choice(node.options, "padding", "VALID", "SAME", "EXPLICIT")
    if padding != "EXPLICIT":
        return padding
    amounts = integers(node.options, "explicit_paddings", 0, 1 << 16)
    if len(amounts) != 2 * (axes + 2) or any(amounts[:2] + amounts[-2:]):
        raise ValueError(f"the paddings {list(amounts)} must be a pair for each axis, and 0 for batch and channels")
    return list(zip(amounts[2:-2:2], amounts[3:-2:2]))


def sliding(
    node: Node, shape: Shape, extents: Sequence[int], rates: str = "", strides: str | Tensor = "strides"
) -> list[Axis]:
    """A window over images of some shape. `rates` names an option."""
    count, windows = len(extents), []
    if len(shape) != count + 2:
        raise ValueError(f"the images {list(shape)} must have rank {count + 2}")
    padding, options = padding_of(node, count), (spatial(node, strides, count), spatial(node, rates, count, True))
    for at, (size, extent, stride, rate) in enumerate(zip(shape[1:], extents, *options)):
        if isinstance(padding, str):
            outputs, pad = window(size, extent, stride, rate, padding)
        else:
            (outputs, _), pad = window(size + sum(padding[at]), extent, stride, rate, "VALID"), padding[at][0]
        windows.append(Axis(size, outputs, extent, stride, rate, pad))
    return windows


def pool_windows(node: Node, shape: Shape, axes: int, given: Sequence[Tensor] = ()) -> list[Axis]:
    """Every window meets the input. `given` has the sizes and the strides, if they are inputs."""
    sizes, strides = given or ("ksize", "strides")
    windows = sliding(node, shape, spatial(node, sizes, axes), strides=strides)
    for axis in windows:
        if axis.out_size and not (
            axis.size and axis.pad < axis.window and (axis.out_size - 1) * axis.stride - axis.pad < axis.size
        ):
            raise ValueError("a window holds nothing but padding")
    return windows


def windowed_shape(shape: Shape, windows: Sequence[Axis], channels: int | None = None) -> Shape:
    return shape[0], *(axis.out_size for axis in windows), shape[-1] if channels is None else channels


def padded_for(node: Node, x: Tensor, windows: Sequence[Axis]) -> Tensor | View:
    """The images, with zeros wherever a window reaches past them."""
    reaches = ((axis.out_size - 1) * axis.stride + (axis.window - 1) * axis.dilation + 1 for axis in windows)
    shape = (x.shape[0], *(max(reach, axis.pad + axis.size) for reach, axis in zip(reaches, windows)), x.shape[-1])
    if shape == x.shape:
        return x
    padded, inside = node.scratch(shape, x.dtype), (range(axis.pad, axis.pad + axis.size) for axis in windows)
    embed(node, x, padded, Layout.dense(shape).sliced([range(shape[0]), *inside, range(shape[-1])]))
    return padded
