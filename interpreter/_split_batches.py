"""A run of convolutions takes a large batch a few images at a time, so that what passes between them stays in cache.

The steps are bound once, on stand-in tensors for one slice of the batch, and then repeated with their memory moved.
"""

import copy
import itertools
from collections import Counter
from collections.abc import Collection, Sequence

from litejit.builtin_ops.products.layer import Layer
from litejit.builtin_ops.products.ops import Product
from litejit.jit import View
from litejit.jit.memory import Block
from litejit.jit.steps import Call, Step
from litejit.opkit import Node, Output, Tensor
from litejit.opkit.slot import Slot

_CACHED_BYTES = 384 << 10  # for one tensor and one thread
_FEWEST_PIXELS = 128  # smaller images gain more from sharing a pass over the weights
_MOST_SLICES = 256


def _batched(layer: Layer) -> dict[str, Tensor]:
    tensors = {"x": layer.x, "output": layer.output, "residual": None if layer.residual_repeats else layer.residual}
    return {role: tensor for role, tensor in tensors.items() if tensor is not None}


def _splittable_batch(node: Node) -> int:
    if not isinstance(node._op, Product):
        return 0
    layer = node._op.layer
    is_constant = all(tensor is None or tensor.is_constant for tensor in (layer.weights, layer.bias))
    is_constant &= not layer.residual_repeats or bool(layer.residual and layer.residual.is_constant)
    is_plain = layer.axes and not layer.transposed and is_constant and layer.x.size
    return layer.batch if is_plain and layer.rows >= _FEWEST_PIXELS * layer.batch else 0


def _repeated(step: Step, places: dict[Block, tuple[Block, int]]) -> Step:
    """The step with each stand-in block moved to its place. Scratch gets a new block, which may share memory."""

    def moved(view: View) -> View:
        if view.block.bytes is not None:
            return view
        block, offset = places.setdefault(view.block, (Block(view.block.nbytes), 0))
        return view._replace(block=block, offset=view.offset + offset)

    assert isinstance(step, Call)
    again = copy.copy(step)
    again.words = [moved(word) if isinstance(word, View) else word for word in step.words]
    again.views = [word for word in again.words if isinstance(word, View)]
    return again


def _split(run: list[Node], batch: int, uses: Counter[Block]) -> None:
    products = [(node, node._op) for node in run if isinstance(node._op, Product)]
    largest = max(tensor.flat.nbytes for _, op in products for tensor in _batched(op.layer).values())
    slices = min(largest // (_CACHED_BYTES * run[0].threads), _MOST_SLICES, batch)
    if slices < 2:
        return
    size = -(-batch // slices)
    size = next((smaller for smaller in range(size, size // 2, -1) if batch % smaller == 0), size)
    views = [tensor.flat for _, op in products for tensor in _batched(op.layer).values()]
    partial = {view.block for view in views if view.nbytes != view.block.nbytes}
    inside = Counter(view.block for node in run for step in node._steps for view in step.views)
    private = {op.layer.output.flat.block for _, op in products}
    if private & partial:
        return
    private = {block for block in private if inside[block] == uses[block]}

    stand_ins: dict[tuple[Block, int, int], Block] = {}
    for node, op in products:
        whole, smaller = op.layer, {}
        for role, tensor in _batched(whole).items():
            view, slot = tensor.flat, Slot(tensor._slot.index, tensor._slot.spec, tensor._slot.watcher)
            block = stand_ins.setdefault((view.block, view.offset, view.nbytes), Block(view.nbytes // batch * size))
            slot.clear()
            slot.set_view(View(block, 0, (view.size // batch * size,), view.dtype))
            smaller[role] = Output(slot) if role == "output" else Tensor(slot)
        node._unbind()
        op.bind(node, whole._replace(batch=size, slices=batch / size, **smaller))  # type: ignore[arg-type]
        op.layer = whole

    steps, run[0]._steps = [step for node in run for step in node._steps], []
    for node in run[1:]:
        node._steps = []
    for start in range(0, batch, size):
        first = min(start, batch - size)  # the last slice steps back rather than run short
        places = {
            stand_in: (block, offset + nbytes // batch * first)
            for (block, offset, nbytes), stand_in in stand_ins.items()
            if block not in private
        }
        run[0]._steps += [_repeated(step, places) for step in steps]


def split_batches(nodes: Sequence[Node], kept: Collection[Slot]) -> None:
    working = [node for node in nodes if node._steps]
    runs = [(batch, list(run)) for batch, run in itertools.groupby(working, _splittable_batch) if batch > 1]
    if not runs:
        return
    uses = Counter(view.block for node in working for step in node._steps for view in step.views)
    uses.update(slot._view.block for slot in kept if slot._view is not None)
    for batch, run in runs:
        if len(run) > 1:
            _split(run, batch, uses)
