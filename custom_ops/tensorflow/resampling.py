"""Images that are cropped, warped, or resized through a filter."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from ...builtin_ops.elementwise.common import REALS, require_family
from ...builtin_ops.movement.operands import integers, require_scalar
from ...builtin_ops.resize import Grid
from ...jit import LANES, Array, padded_copy
from ...kernels.images import warping
from ...kernels.images.filtering import Filter, filter_images
from ...opkit import Node, Tensor, define
from ...opkit.widening import widening
from ..attributes import choice, flag, number
from ..budget import Budget

_LONGEST = 1 << 24  # float32 counts pixels exactly up to here


def _size_output(node: Node, images: Tensor, size: Tensor, count: int | None = None) -> int:
    """The output has `count` images, or as many as the input. Returns how many rows there are to compute."""
    require_family(images, REALS)
    if images.type == "BFLOAT16":
        raise ValueError(f"{images!r} is bfloat16, which this op does not take")
    images.require_rank(4)
    sizes, output = integers(size, 2), node.output
    if not all(0 < each <= _LONGEST for each in (*sizes, *images.shape[1:3])):
        raise ValueError(f"cannot take {sizes} pixels from {images!r}: each side must be from 1 to {_LONGEST}")
    output.resize((images.shape[0] if count is None else count, *sizes, images.shape[3]))
    return output.shape[0] * sizes[0] if output.size else 0


def _warping_cycles(node: Node) -> float:
    return node.output.size * (0.5 + 20 / max(node.output.shape[3], 1))


def _crop_and_resize(node: Node) -> None:
    images, boxes, owners, size = node.require(4)
    for tensor, dtype in ((boxes, np.float32), (owners, np.int32), (node.output, np.float32)):
        tensor.require_dtype(dtype)
    owners.require_rank(1)
    if boxes.size or owners.size:
        boxes.require_shape((owners.size, 4))
    kernel = warping.crop(choice(node.options, "method", "bilinear", "nearest") == "bilinear")
    fill, rows = (
        np.float32(number(node.options, "extrapolation_value", 0)),
        _size_output(node, images, size, owners.size),
    )
    node.run_parallel(kernel, rows, images, boxes.flat, owners, fill, node.output, cycles=_warping_cycles(node))


def _project(inputs: int, node: Node) -> None:
    images, transforms, size, *fills = node.require(inputs)
    rows = _size_output(node, images, size)
    node.output.require_dtype(images.dtype)
    transforms.require_dtype(np.float32)
    if transforms.shape not in ((1, 8), (images.shape[0], 8)):
        raise ValueError(f"{transforms!r} must have one row of 8 values, or one for each image")
    for fill in fills:
        require_scalar(fill, np.float32)
    kernel = warping.project(choice(node.options, "interpolation", "NEAREST", "BILINEAR") == "BILINEAR")
    mode = warping.FILL_MODES.index(choice(node.options, "fill_mode", *warping.FILL_MODES))
    arguments = images, transforms.flat, mode, fills[0].flat if fills else np.zeros(1, np.float32), node.output
    node.run_parallel(kernel, rows, *arguments, cycles=_warping_cycles(node))


# From an axis's input and output sizes: the position of each output's first tap, how many taps there are, and a
# function from the taps' positions to their weights. A tap outside the image reads the nearest pixel.
_Design = Callable[[int, int], tuple[Array, int, Callable[[Array], Array]]]


@np.errstate(all="ignore")
def _filter(node: Node, images: Tensor, size: Tensor, designs: Sequence[_Design]) -> None:
    node.output.require_dtype(np.float32)
    rows, filters, budget = _size_output(node, images, size), [], Budget(node, "filters")
    for design, old, new in zip(designs, images.shape[1:3], node.output.shape[1:3]):
        firsts, span, weigh = design(old, new)
        budget.spend(4 * new * span)
        positions = firsts[:, None] + np.arange(span)
        filters.append(Filter(padded_copy(positions.clip(0, old - 1), np.int32), padded_copy(weigh(positions), "f4")))
    (down, along), length = filters, images.shape[2] * images.shape[3]
    lines = node.scratch((node.threads, length + LANES), np.float32)
    cycles = rows * (length * down.weights.shape[1] / LANES + along.weights.size * (2 + images.shape[3] / LANES))
    node.run_parallel(filter_images, rows, images, down, along, lines, node.output, cycles=cycles)


def _cubic(slope: float, x: Array) -> Array:
    """Keys' family, by its slope at 1."""
    return np.where(x < 1, ((slope + 2) * x - slope - 3) * x * x + 1, (x < 2) * slope * (x - 1) * (x - 2) ** 2)


def _mitchell(x: Array) -> Array:
    return np.where(x < 1, (7 / 6 * x - 2) * x * x + 8 / 9, (x < 2) * (x - 2) ** 2 * (8 - 7 * x) / 18)


def _lanczos(radius: int, x: Array) -> Array:
    return np.asarray((x <= radius) * np.sinc(x) * np.sinc(x / radius))


# Each filter's radius, and its weight at a distance.
_FILTERS: dict[str, tuple[float, Callable[[Array], Array]]] = {
    "lanczos3": (3, partial(_lanczos, 3)),
    "lanczos1": (1, partial(_lanczos, 1)),
    "lanczos5": (5, partial(_lanczos, 5)),
    "gaussian": (1.5, lambda x: (x < 1.5) * np.exp(-2 * x * x)),
    "box": (1, lambda x: (1 - np.sign(x - 0.5)) / 2),
    "triangle": (1, lambda x: np.maximum(1 - x, 0)),
    "keyscubic": (2, partial(_cubic, -0.5)),
    "mitchellcubic": (2, _mitchell),
}


def _normalized(weights: Array, positions: Array, size: int) -> Array:
    """The taps inside the image share the whole weight."""
    weights = np.where((positions >= 0) & (positions < size), weights, 0)
    totals = weights.sum(1, keepdims=True)
    return np.where(np.abs(totals) < 1e-35, 0, weights / totals)


def resize_grid(node: Node) -> Grid:
    grid = Grid(flag(node.options, "align_corners"), flag(node.options, "half_pixel_centers"))
    if all(grid):
        raise ValueError("align_corners and half_pixel_centers cannot both be set")
    return grid


def bicubic_design(grid: Grid, old: int, new: int) -> tuple[Array, int, Callable[[Array], Array]]:
    centres = grid.centres(old, new) - np.float32(0.5 * grid.half_pixel_centers)
    rounded = np.rint(centres[:, None].astype(np.float64) * 1024) / 1024  # as TensorFlow's table of weights is

    def weigh(positions: Array) -> Array:
        if grid.half_pixel_centers:
            return _normalized(_cubic(-0.5, np.abs(positions - rounded)), positions, old)
        return _cubic(-0.75, np.abs(positions - rounded))

    return np.floor(centres) - 1, 4, weigh


def _resize_bicubic(node: Node) -> None:
    images, size = node.require(2)
    _filter(node, images, size, [partial(bicubic_design, resize_grid(node))] * 2)


def _resize_area(node: Node) -> None:
    (images, size), grid = node.require(2), Grid(flag(node.options, "align_corners"))

    def design(old: int, new: int) -> tuple[Array, int, Callable[[Array], Array]]:
        step = np.divide(*(grid.spans(old, new) if old > 1 else (1, new)), dtype=np.float32)
        edges = np.arange(new + 1, dtype=np.float32)[:, None] * step
        firsts = np.floor(edges[:-1, 0])
        span = max(int((np.ceil(edges[1:, 0]) - firsts).max()), 1)
        return firsts, span, lambda at: np.maximum(np.minimum(at + 1, edges[1:]) - np.maximum(at, edges[:-1]), 0) / step

    _filter(node, images, size, [design] * 2)


def _scale_and_translate(node: Node) -> None:
    images, size, scales, shifts = node.require(4)
    for tensor in (scales, shifts):
        tensor.require_dtype(np.float32)
        tensor.require_shape((2,))
    if not (np.isfinite([scales.value, shifts.value]).all() and scales.value.min() >= np.finfo(np.float32).tiny):
        raise ValueError(f"{scales!r} must be positive, and it and {shifts!r} must be finite")
    radius, weight = _FILTERS[choice(node.options, "kernel_type", *_FILTERS)]
    antialias = flag(node.options, "antialias", True)

    def design(axis: int, old: int, new: int) -> tuple[Array, int, Callable[[Array], Array]]:
        step, half = np.float32(1) / scales.value[axis], np.float32(0.5)
        centres = (np.arange(new, dtype=np.float32)[:, None] + half) * step - step * shifts.value[axis]
        stretch = max(step, np.float32(1)) if antialias else np.float32(1)
        is_inside, reach = (centres >= 0) & (centres <= old), radius * float(stretch)

        def weigh(positions: Array) -> Array:
            distances = np.abs((positions.astype(np.float32) + half - centres) * (np.float32(1) / stretch))
            return _normalized(np.where(is_inside, weight(distances.astype(np.float64)), 0), positions, old)

        firsts = np.ceil(np.where(is_inside, centres, 0)[:, 0].astype(np.float64) - reach - 0.5).clip(0, old - 1)
        return firsts, min(int(2 * reach) + 1, old), weigh

    _filter(node, images, size, [partial(design, 0), partial(design, 1)])


_TYPES = "float32, float16, float64, integers"
OPS = [
    define("CropAndResize", widening(_crop_and_resize), types=_TYPES),
    define("ImageProjectiveTransformV2", widening(partial(_project, 3)), types=_TYPES),
    define("ImageProjectiveTransformV3", widening(partial(_project, 4)), types=_TYPES),
    define("ResizeArea", widening(_resize_area), types=_TYPES),
    define("ResizeBicubic", widening(_resize_bicubic), types=_TYPES),
    define("ScaleAndTranslate", widening(_scale_and_translate), types=_TYPES),
]
