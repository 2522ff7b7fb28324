"""Ops that move blocks of pixels into the depth or the batch, and back."""

import itertools
import math
from collections.abc import Iterator, Sequence

from ...ir import Layout
from ...jit import Shape
from ...opkit import Node, Tensor, define
from .copies import fill, move, take
from .operands import ANY, integers, pairs, zero_of

_MOST_SPATIAL_AXES = 6  # each may triple the number of copies


def _image(node: Node, block: int) -> Tensor:
    (x,) = node.require(1)
    x.require_rank(4)
    if block < 1:
        raise ValueError(f"the block size {block} must be positive")
    return x


def space_to_depth(node: Node, block: int) -> None:
    x = _image(node, block)
    batch, height, width, depth = x.shape
    if height % block or width % block:
        raise ValueError(f"the block size {block} must divide the height and the width of {x!r}")
    taken = Layout.dense((batch, height // block, block, width // block, block * depth)).transposed((0, 1, 3, 2, 4))
    take(node, x, taken, node.output, (batch, height // block, width // block, block * block * depth))


def depth_to_space(node: Node, block: int) -> None:
    x = _image(node, block)
    batch, height, width, depth = x.shape
    if depth % block**2:
        raise ValueError(f"the square of the block size {block} must divide the depth of {x!r}")
    taken = Layout.dense((batch, height, width, block, depth // block)).transposed((0, 1, 3, 2, 4))
    take(node, x, taken, node.output, (batch, height * block, width * block, depth // block**2))


def _operands(node: Node) -> tuple[Tensor, list[int], list[tuple[int, int]]]:
    x, block_shape, borders = node.require(3)
    node.output.require_dtype(x.dtype)
    blocks = integers(block_shape)
    if len(blocks) >= min(x.ndim, _MOST_SPATIAL_AXES + 1) or min(blocks, default=1) < 1:
        raise ValueError(f"the blocks {blocks} must be positive, at most {_MOST_SPATIAL_AXES}, and fit {x!r}")
    return x, blocks, pairs(borders, len(blocks))


def _spans(start: int, stop: int, block: int) -> Iterator[tuple[range, range]]:
    """Cover positions with a part of a block, whole blocks and another part. Each is the blocks and places in them."""
    while start < stop:
        first, place = divmod(start, block)
        places = range(place, min(block, place + stop - start))
        count = (stop - start) // block if len(places) == block else 1
        yield range(first, first + count), places
        start += count * len(places)


def _boxes(spatial: Shape, batched: Shape, blocks: Sequence[int], starts: Sequence[int]) -> list[tuple[Layout, Layout]]:
    """Matching layouts in the spatial tensor and the batched one. The first begins `starts` into its grid of blocks."""
    rank, rest = len(blocks), math.prod(spatial[len(blocks) + 1 :])
    # Batched, the axes are: a place in the block for each spatial axis, the batch, a block for each, and the rest.
    whole = Layout.dense((*blocks, spatial[0], *batched[1 : rank + 1], rest))
    batch_stride, *steps = Layout.dense(spatial).strides[: rank + 1]
    strides = (*steps, batch_stride, *(step * block for step, block in zip(steps, blocks)), 1)
    grid = Layout(whole.shape, strides, -sum(start * step for start, step in zip(starts, steps)))
    spans = [_spans(start, start + size, block) for start, size, block in zip(starts, spatial[1:], blocks)]
    boxes = (
        [*(places for _, places in box), range(spatial[0]), *(kept for kept, _ in box), range(rest)]
        for box in itertools.product(*spans)
    )
    return [(grid.sliced(box), whole.sliced(box)) for box in boxes]


def space_to_batch(node: Node) -> None:
    x, blocks, paddings = _operands(node)
    padded, output = [size + sum(pair) for size, pair in zip(x.shape[1:], paddings)], node.output
    if any(size % block for size, block in zip(padded, blocks)):
        raise ValueError(f"the blocks {blocks} must divide the padded sizes {padded}")
    sizes = [size // block for size, block in zip(padded, blocks)]
    output.resize((x.shape[0] * math.prod(blocks), *sizes, *x.shape[len(blocks) + 1 :]))
    if output.size != x.size:
        fill(node, output, zero_of(output))
    for spatial, batched in _boxes(x.shape, output.shape, blocks, [before for before, _ in paddings]):
        move(node, x, spatial, output, batched)


def batch_to_space(node: Node) -> None:
    x, blocks, crops = _operands(node)
    batch, uneven = divmod(x.shape[0], math.prod(blocks))
    if uneven:
        raise ValueError(f"the product of the blocks {blocks} must divide the batch of {x!r}")
    sizes, output = [size * block - sum(pair) for size, block, pair in zip(x.shape[1:], blocks, crops)], node.output
    output.resize((batch, *sizes, *x.shape[len(blocks) + 1 :]))
    if output.size:
        for spatial, batched in _boxes(output.shape, x.shape, blocks, [before for before, _ in crops]):
            move(node, x, batched, output, spatial)


OPS = [
    define("SPACE_TO_DEPTH", lambda node: space_to_depth(node, node.options["block_size"]), 2, ANY),
    define("DEPTH_TO_SPACE", lambda node: depth_to_space(node, node.options["block_size"]), 2, ANY),
    define("SPACE_TO_BATCH_ND", space_to_batch, 4, ANY),
    define("BATCH_TO_SPACE_ND", batch_to_space, 4, ANY),
]
