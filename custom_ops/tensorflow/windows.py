"""Reads a sliding window from TensorFlow's options, which list a size for the batch and the channels too."""

from ...builtin_ops.windows import window
from ...ir import Axis
from ...opkit import Node, Tensor
from ..attributes import choice, integers


def spatial(node: Node, name: str, axes: int = 2, optional: bool = False) -> tuple[int, ...]:
    choice(node.options, "data_format", "NHWC" if axes == 2 else "NDHWC")
    sizes = integers(node.options, name, 1, default=(1,) * (axes + 2) if optional else None)
    if len(sizes) != axes + 2 or sizes[0] != 1 or sizes[-1] != 1:
        raise ValueError(f"the option {name!r} is {list(sizes)}; it must be {axes} sizes between two 1s")
    return sizes[1:-1]


def image_windows(node: Node, x: Tensor, sizes: str, padding: str, rates: str = "", axes: int = 2) -> list[Axis]:
    """`sizes` and `rates` name options."""
    x.require_rank(axes + 2)
    options = spatial(node, sizes, axes), spatial(node, "strides", axes), spatial(node, rates, axes, optional=True)
    windows = []
    for size, extent, stride, rate in zip(x.shape[1:], *options):
        count, pad = window(size, extent, stride, rate, padding)
        windows.append(Axis(size, count, extent, stride, rate, pad))
    return windows
