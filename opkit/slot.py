"""One tensor of a graph under one set of shapes. Ops see it through `Tensor` and `Output`."""

import functools
import math
import operator
from collections.abc import Callable, Iterable
from typing import cast

import numpy as np

from .. import schema
from ..ir import Codes, Encoded, Value
from ..jit import Array, Shape, View, padded_zeros
from ..jit.memory import Block
from .settings import Settings

_new = tuple.__new__


class Scope:
    """The slots that a graph's nodes see now. Each Prepare makes new ones, and each Python step brings its own back."""

    __slots__ = ("given_strings", "has_float16", "read_value", "settings", "slots")

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.slots: list[Slot] = []
        self.has_float16 = True  # unless it is known that no tensor does
        self.read_value: Callable[[Slot], Array] | None = None  # set only while a Prepare runs
        # The lone strings that the user set as inputs of this graph's entry, kept where no node can change them.
        self.given_strings: dict[int, bytes] = {}


class Slot:
    __slots__ = (
        "_scope",
        "_value",
        "_view",
        "dtype",
        "index",
        "is_constant",
        "is_dynamic",
        "is_exposed",
        "is_mutable",
        "memory",
        "shape",
        "spec",
    )

    def __init__(self, index: int, spec: schema.Tensor, scope: Scope, is_exposed: bool = False) -> None:
        self.index, self.spec, self._scope = index, spec, scope
        self.dtype, self.shape = spec.dtype, spec.shape
        self.is_exposed = is_exposed  # whoever runs the graph reads or writes it between invokes
        self.is_constant, self.is_mutable, self.is_dynamic = spec.data is not None, spec.is_variable, False
        self.memory: Array | None = None  # its array, once that has been asked for
        self._value: Value | None = None
        self._view: View | None = None

    def renewed(self, is_exposed: bool) -> "Slot":
        """A slot for the same tensor, with the file's shape and no memory."""
        slot, spec = object.__new__(Slot), self.spec  # every new shape makes one for each tensor
        slot.index, slot.spec, slot._scope, slot.dtype, slot.shape = (
            self.index,
            spec,
            self._scope,
            self.dtype,
            spec.shape,
        )
        slot.is_exposed, slot.is_mutable = is_exposed, spec.is_variable
        slot.is_constant = slot.is_dynamic = False
        slot.memory = slot._value = slot._view = None
        return slot

    def standing_for(self, constant: Value) -> "Slot":
        slot = Slot(self.index, self.spec, self._scope)
        slot.shape, slot.is_constant, slot._value = constant.shape, True, constant
        return slot

    def checked_shape(self, shape: Iterable[int]) -> Shape:
        settings = self._scope.settings
        shape, limits, name = tuple(map(operator.index, shape)), settings.limits, self.spec.name
        if len(shape) > limits.rank:
            raise ValueError(f"{name!r} would have rank {len(shape)}, over the limit `rank` of {limits.rank}")
        if shape and min(shape) < 0:
            raise ValueError(f"{name!r} cannot have the shape {list(shape)}: a size is negative")
        # Empty tensors count too, as a kernel may loop over their other axes.
        nbytes = math.prod(filter(None, shape)) * self.dtype.itemsize
        if nbytes > limits.tensor_bytes:
            raise ValueError(f"{name!r} {list(shape)} is over the limit `tensor_bytes` of {limits.tensor_bytes}")
        # Waiting for the arena's plan would let later nodes build tables of this size.
        if nbytes > limits.arena_bytes and nbytes > limits.arena_bytes + settings.ledger.allowance:
            raise ValueError(f"{name!r} {list(shape)} is over the limit `arena_bytes` of {limits.arena_bytes}")
        return shape

    @property
    def is_plain(self) -> bool:
        """Whether it holds any numbers of its dtype, in the bytes that a file would."""
        return not (self.dtype.hasobject or self.spec.type in schema.PACKED_BITS)

    @property
    def has_memory(self) -> bool:
        return self._view is not None or self.memory is not None

    @property
    def is_placed(self) -> bool:
        if self.is_constant or self.memory is not None:
            return True
        return self._view is not None and self._view.block.bytes is not None

    def release(self, shape: Shape | None = None) -> None:
        """Drop the memory, and take any new shape."""
        self.memory = self._view = None
        self._value = self._value if self.is_constant else None
        self.shape = self.shape if shape is None else shape

    def reserve(self) -> None:
        """Count memory that the tensor is about to take outside any arena."""
        settings = self._scope.settings
        nbytes = math.prod(self.shape) * self.dtype.itemsize
        settings.ledger.hold((id(self._scope), "tensor", self.index), nbytes, settings.limits)

    def allocate(self, fill: int = 0) -> None:
        """Give the tensor memory of its own, outside any arena."""
        self.reserve()
        if self.dtype.hasobject:
            memory = np.full(self.shape, b"" if self.spec.type == "STRING" else None, object)
        else:
            memory = padded_zeros(self.shape, self.dtype)
            if fill:
                memory[...] = fill
        self._view, self._value, self.memory = None, None, memory

    def set_constant(self, values: Array) -> None:
        if self.spec.is_variable:
            raise ValueError(f"{self.spec.name!r} is a variable, so it cannot stand for a constant")
        self.release(values.shape)
        self.is_constant, self.is_dynamic = True, False
        self._value = self._described(values)

    def set_encoded(self, codes: Codes, decode: Callable[[], Array]) -> None:
        """Become a constant of its present shape, which `decode` makes if it is ever needed."""
        self.release()
        self.is_constant, self.is_dynamic = True, False
        self._value = Encoded(self._described(None), codes, decode)

    @property
    def stored(self) -> Array:
        """A constant's array, or its codes if it has those."""
        return cast(Array, self.value.stored)

    def set_value(self, value: Value) -> None:
        """Become another name for a value."""
        if value.is_constant:
            return self.set_constant(value.data)
        self.shape, self.is_mutable, self._value = value.shape, value.is_mutable, None
        self._view, self.memory = (None, value.data) if value.dtype.hasobject else (value.view, None)

    def set_view(self, view: View) -> None:
        """For a slot that is new."""
        self._view = view

    def new_value(self) -> Value:
        """What `value` gives for a slot of numbers that is new, in half the time."""
        spec, shape, dtype = self.spec, self.shape, self.dtype
        self._view = view = _new(View, (Block(math.prod(shape) * dtype.itemsize), 0, shape, dtype, True))
        self._value = value = Value(shape, dtype, view, spec.name, spec.type, spec.quantization)
        return value

    def _described(self, memory: View | Array | None) -> Value:
        spec = self.spec
        return Value(
            self.shape, self.dtype, memory, spec.name, spec.type, spec.quantization, self.is_constant, self.is_mutable
        )

    def _file_constant(self) -> Value:
        spec, weights = self.spec, self._scope.settings.weights
        if spec.sparsity:
            self.reserve()
        elif spec.type in ("INT4", "INT2"):
            codes = Codes(weights.stored_bytes(spec), schema.PACKED_BITS[spec.type])
            return Encoded(self._described(None), codes, functools.partial(weights.constant, spec))
        return self._described(weights.constant(spec))

    @property
    def value(self) -> Value:
        """The tensor in the IR. From here on its shape is settled."""
        if self._value is not None:
            return self._value
        if self.is_constant:
            value = self._file_constant()
        elif self.is_dynamic and self.memory is None:
            return self._described(None)
        else:
            value = self._described(self.array if self.dtype.hasobject else self.view)
        self._value = value
        return value

    @property
    def view(self) -> View:
        if self.is_constant:
            return self.value.view
        if self._view is None:
            if self.dtype.hasobject:
                raise ValueError(f"{self.spec.name!r} is {self.spec.type}, and this op takes numbers")
            self._view = View.unplaced(self.shape, self.dtype) if self.memory is None else View.of(self.memory)
        return self._view

    @property
    def array(self) -> Array:
        if self.is_constant:
            return cast(Array, self.value.array)
        if self.memory is None:
            if self.dtype.hasobject:
                self.allocate()
                return self.array
            self.memory = self.view.array()
        return self.memory
