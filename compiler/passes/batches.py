"""A run of convolutions takes a large batch a few images at a time, so that what passes between them stays in cache.

The steps are bound once, on stand-in tensors for one slice of the batch, and then repeated with their memory moved.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Collection, Sequence

from ...builtin_ops.products.ops import Product
from ...jit import View, ceil_div
from ...jit.memory import Block
from ...jit.steps import Call, Step
from ...opkit import Node, Output, Tensor
from ...opkit.slot import Slot
from .products import builtin_name

_CACHED_BYTES = 384 << 10  # for one tensor and one thread
_FEWEST_PIXELS = 128  # smaller images gain more from sharing a pass over the weights
_MOST_SLICES = 256


# These treat each image on its own. SOFTMAX sums in another order below 512 rows, so it needs that many in an image.
_PIXELS_NEEDED = {"SOFTMAX": 512} | dict.fromkeys(
    ("ADD", "SUB", "MUL", "RELU", "RELU6", "PRELU", "LEAKY_RELU", "LOGISTIC", "TANH", "HARD_SWISH", "MAX_POOL_2D"),
    _FEWEST_PIXELS,
)


def _batched(node: Node) -> list[Tensor]:
    """The node's tensors that have a part for each image, its output first."""
    if not isinstance(node._op, Product):
        return [node.output, *(tensor for tensor in node.inputs if tensor and not tensor.is_constant)]
    layer = node._op.layer
    return [layer.output, layer.x, *([layer.residual] if layer.residual and not layer.residual_repeats else [])]


def _splittable_batch(node: Node) -> int:
    if isinstance(node._op, Product):
        layer = node._op.layer
        shared = layer.weights, layer.bias, layer.residual if layer.residual_repeats else None
        is_plain = layer.axes and not layer.transposed and all(each is None or each.is_constant for each in shared)
        return layer.batch if is_plain and layer.x.size and layer.rows >= _FEWEST_PIXELS * layer.batch else 0
    if (name := builtin_name(node)) not in _PIXELS_NEEDED or node.output.ndim != 4:
        return 0
    batch, height, width, _ = node.output.shape
    constants = [tensor for tensor in node.inputs if tensor and tensor.is_constant]
    is_plain = all(tensor.ndim == 4 and tensor.shape[0] == batch and tensor.size for tensor in _batched(node))
    is_plain &= all(tensor.ndim < 4 or tensor.shape[0] == 1 for tensor in constants)
    is_plain &= all(isinstance(step, Call) for step in node._steps)
    return batch if is_plain and height * width >= _PIXELS_NEEDED[name] else 0


def _bind_slice(node: Node, size: int, stand_in: Callable[[Tensor], Slot]) -> None:
    node._unbind()
    if isinstance(op := node._op, Product):
        whole = op.layer
        residual = Tensor(stand_in(whole.residual)) if whole.residual and not whole.residual_repeats else whole.residual
        tensors = whole._replace(x=Tensor(stand_in(whole.x)), output=Output(stand_in(whole.output)), residual=residual)
        op.bind(node, tensors._replace(batch=size))
        op.layer = whole
        return
    inputs, outputs = node.inputs, node.outputs
    node.inputs = [each if each is None or each.is_constant else Tensor(stand_in(each)) for each in inputs]
    node.outputs = (Output(stand_in(outputs[0])),)
    try:
        op.prepare(node)
    finally:
        node.inputs, node.outputs = inputs, outputs


def _repeated(step: Step, places: dict[Block, tuple[Block, int]]) -> Step:
    """The step with each stand-in block moved to its place. Scratch gets a new block, which may share memory."""

    def moved(view: View) -> View:
        if view.block.bytes is not None:
            return view
        block, offset = places.setdefault(view.block, (Block(view.block.nbytes), 0))
        return view._replace(block=block, offset=view.offset + offset)

    assert isinstance(step, Call)
    again = Call(step.owner, step.kernel, (), step.count, step.cycles)
    again.signature = step.signature
    again.words = [moved(word) if isinstance(word, View) else word for word in step.words]
    again.views = [word for word in again.words if isinstance(word, View)]
    return again


def _split(run: list[Node], batch: int, uses: Counter[Block]) -> None:
    views = [tensor.flat for node in run for tensor in _batched(node)]
    largest = max(view.nbytes for view in views)
    slices = min(largest // (_CACHED_BYTES * run[0].threads), _MOST_SLICES, batch)
    if slices < 2:
        return
    size = ceil_div(batch, slices)
    size = next((smaller for smaller in range(size, size // 2, -1) if batch % smaller == 0), size)
    partial = {view.block for view in views if view.nbytes != view.block.nbytes}
    inside = Counter(view.block for node in run for step in node._steps for view in step.views)
    private = {_batched(node)[0].flat.block for node in run}
    if private & partial:
        return
    private = {block for block in private if inside[block] == uses[block]}

    stand_ins: dict[tuple[Block, int, int], Block] = {}

    def stand_in(tensor: Tensor) -> Slot:
        view, slot = tensor.flat, Slot(tensor._slot.index, tensor._slot.spec, tensor._slot.watcher)
        block = stand_ins.setdefault((view.block, view.offset, view.nbytes), Block(view.nbytes // batch * size))
        # A product's tensor may be a reshape that has no batch axis.
        shape = (size, *tensor.shape[1:]) if tensor.shape[:1] == (batch,) else (view.size // batch * size,)
        slot.clear()
        slot.set_view(View(block, 0, shape, view.dtype))
        return slot

    for node in run:
        _bind_slice(node, size, stand_in)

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
        if len(run) > 1 and any(isinstance(node._op, Product) for node in run):
            _split(run, batch, uses)
