"""TensorFlow 1's TensorArray: a list behind a handle, changed in place. Its `flow` operands only order the nodes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np

from ...jit import Array, Shape
from ...opkit import Node, Output, Tensor, Trait, define
from ..attributes import flag
from .operands import is_whole, require_integer, require_integers, shape_option, whole_shape, write_items
from .reading import prepare_joining, write_joined, write_rows
from .value import PartialShape, TensorList, merged
from .writing import pieces_of, require_rows, rows_of


@dataclass(eq=False)
class TensorArray:
    """An item is written once. In an array of gradients, writes add up."""

    items: TensorList
    element_shape: PartialShape
    grows: bool = False
    clears: bool = True  # an item can be read only once
    is_uniform: bool = False  # the first item settles the element shape
    adds: bool = False
    is_closed: bool = False
    shapes: dict[int, Shape] = field(default_factory=dict)  # of all that was written
    was_read: set[int] = field(default_factory=set)
    gradients: dict[str, "TensorArray"] = field(default_factory=dict)

    def write(self, items: Iterable[tuple[int, Array]]) -> None:
        for index, item in items:
            if self.grows and index >= self.items.length:
                self.items = self.items.resized(index + 1)
            known = self.items.get(index)
            if index in self.was_read or (known is not None and not self.adds):
                raise ValueError(f"item {index} cannot be written once it has been read or written")
            merged(merged(self.element_shape, self.shapes.get(index)), item.shape)
            if self.is_uniform:
                self.element_shape = item.shape
            self.shapes[index] = item.shape
            self.items = self.items.with_item(index, item if known is None else np.asarray(known + item))

    def read(self, index: int) -> Array | None:
        """None stands for zeros."""
        item = self.items.get(index)
        if self.clears and index in self.was_read:
            raise ValueError(f"item {index} was cleared by an earlier read, as `clear_after_read` is set")
        self.was_read.add(index)
        if self.clears and item is not None:
            self.items = self.items.with_item(index, None)
        return item

    def shape_of(self, index: int) -> PartialShape:
        return self.shapes.get(index, self.element_shape)


def _require_handle(tensor: Tensor) -> None:
    if tensor.type != "RESOURCE" or not tensor.size:
        raise ValueError(f"{tensor!r} must be the handle of a TensorArray")


def _operands(node: Node, count: int, outputs: int = 1) -> tuple[Callable[[], TensorArray], list[Tensor]]:
    """What finds the array, and the inputs between the handle and the flow."""
    handle, *others = node.require(count, outputs=outputs)
    _require_handle(handle)

    def find() -> TensorArray:
        array = handle.data.flat[0]
        if not isinstance(array, TensorArray) or array.is_closed:
            raise ValueError(f"{handle!r} is not the handle of an open TensorArray")
        return array

    return find, others[:-1]


def _run_with_flow(node: Node, flow: Output, step: Callable[[], object]) -> None:
    flow.require_dtype(np.float32)
    flow.resize(())

    def run() -> None:
        step()
        flow.data.fill(0)

    node.run_python(run)


def _give_array(node: Node, make: Callable[[], TensorArray]) -> None:
    handle, flow = node.outputs
    handle.resize((2,))
    _require_handle(handle)
    _run_with_flow(node, flow, lambda: handle.data.fill(make()))


def _create(node: Node) -> None:
    (size,), options = node.require(1, outputs=2), node.options
    require_integer(size)
    shape = shape_option(node, "element_shape")
    rules = flag(options, "dynamic_size"), flag(options, "clear_after_read", True)
    is_uniform = flag(options, "identical_element_shapes")
    _give_array(node, lambda: TensorArray(TensorList(None, size.data.item()), shape, *rules, is_uniform))


def _gradient(node: Node) -> None:
    find, _ = _operands(node, 2, outputs=2)
    source = str(node.options.get("source", ""))  # nodes with the same source share an array

    def make() -> TensorArray:
        array = find()
        array.grows = False
        if source not in array.gradients:
            items, shapes = TensorList(None, array.items.length), array.shapes.copy()
            array.gradients[source] = TensorArray(items, array.element_shape, adds=True, shapes=shapes)
        return array.gradients[source]

    _give_array(node, make)


def _write(node: Node) -> None:
    find, (index, item) = _operands(node, 4)
    require_integer(index)
    _run_with_flow(node, node.output, lambda: find().write([(index.data.item(), item.data.copy())]))


def _scatter(node: Node) -> None:
    find, (indices, rows) = _operands(node, 4)
    require_rows(rows, indices)
    _run_with_flow(node, node.output, lambda: find().write(zip(indices.data.tolist(), rows_of(rows))))


def _split(node: Node) -> None:
    find, (tensor, lengths) = _operands(node, 4)
    require_rows(tensor)
    require_integers(lengths, 1)

    def step() -> None:
        array = find()
        if array.items.length > lengths.size:
            raise ValueError(f"{lengths!r} must have a length for each of the {array.items.length} items")
        array.write(enumerate(pieces_of(tensor, lengths)))

    _run_with_flow(node, node.output, step)


def _read(node: Node) -> None:
    find, (index,) = _operands(node, 3)
    require_integer(index)
    node.output.set_dynamic()

    def step() -> None:
        array, at = find(), index.data.item()
        if (item := array.read(at)) is None:
            write_items(node.output, whole_shape(array.shape_of(at)), ())
        else:
            node.output.assign(item)

    node.run_python(step)


def _gather(node: Node) -> None:
    find, (indices,) = _operands(node, 3)
    require_integers(indices, 1)
    shape = shape_option(node, "element_shape")
    node.output.set_dynamic()

    def step() -> None:
        array, positions = find(), indices.data.tolist()
        rows = [(at, row) for at, row in enumerate(map(array.read, positions)) if row is not None]
        write_rows(node.output, indices.size, rows, shape, array.element_shape, *set(map(array.shape_of, positions)))

    node.run_python(step)


def _concat(node: Node) -> None:
    find, _ = _operands(node, 2, outputs=2)
    prepare_joining(node)
    trailing = shape_option(node, "element_shape_except0")

    def step() -> None:
        array, zero = find(), np.zeros((), node.output.dtype)
        items = TensorList(array.element_shape, array.items.length)
        if len(array.shapes) < items.length and not is_whole(array.element_shape):
            raise ValueError("an item is not set, and the element shape is not fully known")
        for index, shape in array.shapes.items():
            item = array.read(index)
            items = items.with_item(index, np.broadcast_to(zero, shape) if item is None else item)
        write_joined(node, items, None if trailing is None else (-1, *trailing), np.zeros(0, np.int64))

    node.run_python(step)


def _size(node: Node) -> None:
    find, _ = _operands(node, 2)
    node.output.require_dtype(np.int32)
    node.output.resize(())
    node.run_python(lambda: node.output.data.fill(find().items.length))


def _close(node: Node) -> None:
    find, _ = _operands(node, 1, outputs=0)

    def step() -> None:
        array = find()
        array.items, array.is_closed = TensorList(None, 0), True

    node.run_python(step)


_USES = {
    "TensorArrayCloseV3": _close,
    "TensorArrayConcatV3": _concat,
    "TensorArrayGatherV3": _gather,
    "TensorArrayGradV3": _gradient,
    "TensorArrayReadV3": _read,
    "TensorArrayScatterV3": _scatter,
    "TensorArraySizeV3": _size,
    "TensorArraySplitV3": _split,
    "TensorArrayWriteV3": _write,
}
OPS = [
    define("TensorArrayV3", _create, types="any", native=False, traits=Trait.FRESH),
    *(define(name, prepare, types="any", native=False, traits=Trait.NONE) for name, prepare in _USES.items()),
]
