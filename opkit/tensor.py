"""A node's tensors, as its op sees them."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from ..ir import Value
from ..ir.values import Typed
from ..jit import Array, Shape, View
from ..schema import Quantization
from .slot import Scope, Slot


def as_strings(values: ArrayLike) -> Array:
    """What a string tensor holds: an object array of `bytes`, with `str` as UTF-8."""
    strings = np.array(values, object)
    for at, item in enumerate(strings.flat):
        if not isinstance(item, str | bytes):
            raise ValueError(f"a string tensor holds bytes or str, not {type(item).__name__}")
        strings.flat[at] = item.encode() if isinstance(item, str) else bytes(item)
    return strings


class Tensor(Typed):
    """An input. Passed to a kernel, it arrives as a read-only array of its rank; `flat` has rank 1."""

    __slots__ = ("_index", "_readonly", "_scope")

    def __init__(self, scope: Scope, index: int) -> None:
        self._scope, self._index = scope, index
        self._readonly: tuple[Array, Array] | None = None

    @property
    def _slot(self) -> Slot:
        return self._scope.slots[self._index]

    @property
    def name(self) -> str:
        return self._slot.spec.name

    @property
    def type(self) -> str:
        """The file's name for the type. It tells "INT4" from "INT8", and "STRING" from "RESOURCE" and "VARIANT"."""
        return self._scope.slots[self._index].spec.type

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._scope.slots[self._index].dtype

    @property
    def shape(self) -> Shape:
        return self._scope.slots[self._index].shape

    @property
    def quantization(self) -> Quantization | None:
        """Its `scales` and `zero_points` hold one entry, or one for each index along its `axis`."""
        return self._scope.slots[self._index].spec.quantization

    @property
    def is_constant(self) -> bool:
        return self._scope.slots[self._index].is_constant

    @property
    def is_variable(self) -> bool:
        """Whether it keeps state between invokes. Such an input can be written."""
        return self._slot.spec.is_variable

    @property
    def value(self) -> Array:
        """The data, for a `prepare` whose shapes depend on it.

        Unless it is constant, the node is prepared during the invoke, and again whenever the data changes.
        """
        slot, read_value = self._slot, self._scope.read_value
        return self.data if slot.is_constant or read_value is None else read_value(slot)

    @property
    def data(self) -> Array:
        """The data, for `eval`. The array is valid until `eval` returns."""
        slot = self._slot
        if slot.is_constant or slot.spec.is_variable:
            return slot.array
        if self._scope.read_value is not None:
            raise ValueError(f"{self!r} has no `data` until eval; if a shape depends on it, read its `value`")
        array = slot.array
        if self._readonly is None or self._readonly[0] is not array:
            view = array.view()
            view.flags.writeable = False
            self._readonly = array, view
        return self._readonly[1]

    def kernel_view(self) -> View:
        slot = self._slot
        return slot.view if slot.spec.is_variable else slot.view.readonly

    @property
    def flat(self) -> View:
        return self.kernel_view().flat


class Output(Tensor):
    """An output. It has the file's shape until `prepare` says otherwise."""

    __slots__ = ()

    def resize(self, shape: Iterable[int]) -> None:
        slot = self._slot
        shape = slot.checked_shape(shape)
        if slot.is_dynamic and (shape != slot.shape or not slot.has_memory):
            slot.release(shape)
            slot.allocate()
        elif shape != slot.shape:
            if slot.has_memory:
                raise ValueError(
                    f"{self!r} cannot become {list(shape)} once it is in use: "
                    "resize it first thing in prepare, or call set_dynamic() there to resize it in eval"
                )
            slot.shape = shape

    def set_dynamic(self) -> None:
        """Say in `prepare` that only `eval` can tell the shape. Later nodes are prepared after it has."""
        self._slot.release()
        self._slot.is_dynamic = True

    def set_constant(self, values: ArrayLike) -> None:
        """Give the result in `prepare`. Later nodes see a constant."""
        array = np.asarray(values, self.dtype).view()
        self._slot.checked_shape(array.shape)
        array.flags.writeable = False
        self._slot.set_constant(array)

    def may_overwrite(self, *inputs: Tensor) -> None:
        """Allow this to share memory with an input that no later node needs.

        Only for one kernel that reads each element of those inputs before it writes the same position.
        """
        self._slot.view.may_overwrite(tensor.kernel_view() for tensor in inputs if not tensor.is_constant)

    def assign(self, values: ArrayLike) -> None:
        """Store a result in `eval`. Its type must be right, and so must its shape unless the output is dynamic."""
        slot = self._slot
        array = np.asarray(values, object if slot.dtype.hasobject else None)
        if array.dtype != slot.dtype:
            if array.dtype.hasobject and not array.ndim:
                raise ValueError(f"the result for {self.name!r} is a {type(values).__name__}; it must be an array")
            raise ValueError(
                f"the result for {self.name!r} is {array.dtype}, but the model says {slot.dtype}; "
                "convert it with astype()"
            )
        if slot.is_dynamic:
            if array.shape != slot.shape or not slot.has_memory:
                self.resize(array.shape)
        elif array.shape != slot.shape:
            raise ValueError(
                f"the result for {self.name!r} has the shape {list(array.shape)}, but Prepare said {list(slot.shape)}"
            )
        slot.array[...] = array

    @property
    def data(self) -> Array:
        slot = self._slot
        if slot.is_dynamic and not slot.has_memory:
            self.resize(slot.shape)
        return slot.array

    def kernel_view(self) -> View:
        if self._slot.is_dynamic:
            raise ValueError(f"{self.name!r} is dynamic, so a kernel cannot write it; let the kernel write scratch")
        return self._slot.view


def slot_of(tensor: Tensor) -> Slot:
    return tensor._slot  # noqa: SLF001


def sibling(tensor: Tensor, index: int) -> Tensor | None:
    """Another tensor of the same graph."""
    scope = tensor._scope  # noqa: SLF001
    return Tensor(scope, index) if 0 <= index < len(scope.slots) else None


def value_of(operand: Tensor | Value | View | Array) -> Value:
    """An operand or a result for an instruction. An array is a constant, and an output must have its shape."""
    if not isinstance(operand, Tensor):
        return operand if isinstance(operand, Value) else Value.of(operand)
    slot = operand._scope.slots[operand._index]  # noqa: SLF001
    if slot.is_dynamic and isinstance(operand, Output):
        operand.kernel_view()  # refuses
    return slot.value
