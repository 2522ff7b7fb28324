"""A node's tensors, as its op sees them."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..jit import Array, Shape, View
from ..schema import Quantization
from .slot import Slot


def as_strings(values: ArrayLike) -> Array:
    """What a string tensor holds: an object array of `bytes`, with `str` as UTF-8."""
    strings = np.array(values, object)
    for at, item in enumerate(strings.flat):
        if not isinstance(item, str | bytes):
            raise ValueError(f"a string tensor holds bytes or str, not {type(item).__name__}")
        strings.flat[at] = item.encode() if isinstance(item, str) else bytes(item)
    return strings


class Tensor:
    """An input. Passed to a kernel, it arrives as a read-only array of its rank; `flat` has rank 1."""

    __slots__ = ("_readonly", "_slot")

    def __init__(self, slot: Slot) -> None:
        self._slot = slot
        self._readonly: tuple[Array, Array] | None = None

    def __repr__(self) -> str:
        return f"{self.name!r} {list(self.shape)}"

    @property
    def name(self) -> str:
        return self._slot.spec.name

    @property
    def type(self) -> str:
        """The file's name for the type. It tells "INT4" from "INT8", and "STRING" from "RESOURCE" and "VARIANT"."""
        return self._slot.spec.type

    @property
    def dtype(self) -> np.dtype[Any]:
        return self._slot.dtype

    @property
    def shape(self) -> Shape:
        return self._slot.shape

    @property
    def ndim(self) -> int:
        return len(self._slot.shape)

    @property
    def size(self) -> int:
        return math.prod(self._slot.shape)

    @property
    def quantization(self) -> Quantization | None:
        """Its `scales` and `zero_points` hold one entry, or one for each index along its `axis`."""
        return self._slot.spec.quantization

    @property
    def scale(self) -> float:
        """The one scale of a quantized tensor."""
        quantization = self.quantization
        if quantization is None or quantization.scales.size != 1:
            raise ValueError(f"{self!r} needs one quantization scale")
        scale = float(quantization.scales[0])
        if not 0 < scale < math.inf:
            raise ValueError(f"{self!r} has the scale {scale}, which is not positive and finite")
        return scale

    @property
    def zero_point(self) -> int:
        """The zero point of a tensor with one scale, or 0 if it has none."""
        quantization = self.quantization
        if quantization is None or not quantization.zero_points.size:
            return 0
        zero_point = int(quantization.zero_points[0])
        if self.dtype.kind in "iu" and not np.iinfo(self.dtype).min <= zero_point <= np.iinfo(self.dtype).max:
            raise ValueError(f"{self!r} has the zero point {zero_point}, which is outside {self.dtype}")
        return zero_point

    @property
    def is_constant(self) -> bool:
        return self._slot.is_constant

    @property
    def is_variable(self) -> bool:
        """Whether it keeps state between invokes. Such an input can be written."""
        return self._slot.spec.is_variable

    @property
    def value(self) -> Array:
        """The data, for a `prepare` whose shapes depend on it.

        Unless it is constant, the node is prepared during the invoke, and again whenever the data changes.
        """
        slot = self._slot
        return self.data if slot.is_constant or slot.watcher.preparing is None else slot.watcher.value_for_prepare(slot)

    @property
    def data(self) -> Array:
        """The data, for `eval`. The array is valid until `eval` returns."""
        slot = self._slot
        if slot.is_constant or slot.spec.is_variable:
            return slot.array
        if slot.watcher.preparing is not None:
            raise ValueError(f"{self!r} has no `data` until eval; if a shape depends on it, read its `value`")
        array = slot.array
        if self._readonly is None or self._readonly[0] is not array:
            view = array.view()
            view.flags.writeable = False
            self._readonly = array, view
        return self._readonly[1]

    def kernel_view(self) -> View:
        return self._slot.view if self.is_variable else self._slot.view.readonly

    @property
    def flat(self) -> View:
        return self.kernel_view().flat

    def require_dtype(self, *dtypes: DTypeLike) -> None:
        if self.dtype not in dtypes:
            allowed = ", ".join(np.dtype(dtype).name for dtype in dtypes)
            raise ValueError(f"{self!r} is {self.type.lower()}; it must be {'one of ' * (len(dtypes) > 1)}{allowed}")

    def require_rank(self, *ranks: int) -> None:
        if self.ndim not in ranks:
            raise ValueError(f"{self!r} must have rank {' or '.join(map(str, ranks))}")

    def require_shape(self, shape: Iterable[int]) -> None:
        if self.shape != tuple(shape):
            raise ValueError(f"{self!r} must have the shape {list(shape)}")


class Output(Tensor):
    """An output. It has the file's shape until `prepare` says otherwise."""

    __slots__ = ()

    def resize(self, shape: Iterable[int]) -> None:
        slot = self._slot
        shape = slot.checked_shape(shape)
        if slot.is_dynamic and (shape != slot.shape or not slot.has_memory):
            slot.watcher.dynamic_shape_changed()
            slot.release()
            slot.shape = shape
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
        view = self._slot.view
        views = [tensor._slot.view for tensor in inputs if not tensor.is_constant and tensor.size == view.size]
        view.block.overwrites = tuple(each.block for each in views if each.nbytes == each.block.nbytes == view.nbytes)

    def assign(self, values: ArrayLike) -> None:
        """Store a result in `eval`. Its type must be right, and so must its shape unless the output is dynamic."""
        slot, array = self._slot, np.asarray(values, object if self._slot.dtype.hasobject else None)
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
