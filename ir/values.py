"""The operands and results of instructions."""

import math
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from ..jit import Array, Shape, View, padded_zeros
from ..jit.memory import Block
from ..schema import Quantization

Nodes: TypeAlias = tuple[Any, ...]  # whose work an instruction does. The first answers for it in errors and profiles.

PACKED_RANGES = {"INT4": (-8, 7), "UINT4": (0, 15), "INT2": (-2, 1)}


class Typed:
    """What follows from a shape, a type and quantization."""

    __slots__ = ()

    if TYPE_CHECKING:

        @property
        def name(self) -> str: ...
        @property
        def type(self) -> str: ...
        @property
        def dtype(self) -> np.dtype[Any]: ...
        @property
        def shape(self) -> Shape: ...
        @property
        def quantization(self) -> Quantization | None: ...

    def __repr__(self) -> str:
        return f"{self.name!r} {list(self.shape)}"

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def scale(self) -> float:
        """The one scale of a quantized tensor."""
        if not (scale := scale_or_zero(self)):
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

    def require_dtype(self, *dtypes: DTypeLike) -> None:
        if self.dtype.type not in dtypes and self.dtype not in dtypes:  # the first test is much quicker
            allowed = ", ".join(np.dtype(dtype).name for dtype in dtypes)
            raise ValueError(f"{self!r} is {self.type.lower()}; it must be {'one of ' * (len(dtypes) > 1)}{allowed}")

    def require_rank(self, *ranks: int) -> None:
        if self.ndim not in ranks:
            raise ValueError(f"{self!r} must have rank {' or '.join(map(str, ranks))}")

    def require_shape(self, shape: Iterable[int]) -> None:
        if self.shape != tuple(shape):
            raise ValueError(f"{self!r} must have the shape {list(shape)}")


def level_range(tensor: Typed) -> tuple[int, int]:
    limits = np.iinfo(tensor.dtype)
    return PACKED_RANGES.get(tensor.type, (limits.min, limits.max))


def scale_or_zero(tensor: Typed) -> float:
    """The one scale, to multiply by. Converters give the scale 0 to a tensor that held only zeros in calibration."""
    quantization = tensor.quantization
    if quantization is None or quantization.scales.size != 1:
        raise ValueError(f"{tensor!r} needs one quantization scale")
    scale = float(quantization.scales[0])
    if not 0 <= scale < math.inf:
        raise ValueError(f"{tensor!r} has the scale {scale}, which is not positive and finite")
    return scale


def nonzero_scale(tensor: Typed) -> float:
    """The one scale, to divide by. A scale of 0 becomes so small that every quotient but 0 saturates."""
    return scale_or_zero(tensor) or 1e-120  # far below the square of any float32, and its own square is a float64


class Value(Typed):
    """An array that is assigned once, unless it `is_mutable` or an opaque op both reads and writes it.

    A reshape is another value over the same `block`. `array` holds a constant, or the objects of a string, resource or
    list tensor, in any shape of the right size.
    """

    __slots__ = (
        "_view",
        "array",
        "block",
        "dtype",
        "is_constant",
        "is_mutable",
        "name",
        "nbytes",
        "quantization",
        "shape",
        "size",
        "type",
    )

    name: str
    type: str
    dtype: np.dtype[Any]
    shape: Shape
    size: int
    quantization: Quantization | None
    block: Block | None  # where the numbers are, unless they are constant. Data flow goes by this.

    def __init__(
        self,
        shape: Shape,
        dtype: np.dtype[Any],
        memory: View | Array | None,
        name: str = "",
        type: str = "",
        quantization: Quantization | None = None,
        is_constant: bool = False,
        is_mutable: bool = False,
    ) -> None:
        self.shape, self.dtype, self.name, self.type, self.quantization = shape, dtype, name, type, quantization
        self.is_constant, self.is_mutable = is_constant, is_mutable
        self.size = size = math.prod(shape)
        self.nbytes = size * dtype.itemsize
        self._view: View | None
        self.array: Array | None
        if isinstance(memory, View):
            self._view, self.array, self.block = memory, None, None if is_constant else memory.block
        else:
            self._view, self.array, self.block = None, memory, None

    @classmethod
    def of(cls, memory: View | Array) -> "Value":
        """Of an array, it is a constant."""
        return cls(memory.shape, memory.dtype, memory, is_constant=not isinstance(memory, View))

    def over(self, memory: View | Array, shape: Shape | None = None) -> "Value":
        """The same kind of numbers in other memory."""
        is_constant = self.is_constant or not (isinstance(memory, View) or memory.dtype.hasobject)
        described = self.name, self.type, self.quantization, is_constant, self.is_mutable
        return Value(memory.shape if shape is None else shape, memory.dtype, memory, *described)

    def reshaped(self, shape: Shape) -> "Value":
        return self.over(self.view.reshape(shape)) if self.array is None else self.over(self.array, shape)

    @property
    def known_block(self) -> Block | None:
        """A constant has one too, once a kernel has been given it."""
        return None if self._view is None else self._view.block

    @property
    def is_temporary(self) -> bool:
        """Whether it has a block of the arena to itself."""
        block = self.block
        return block is not None and block.bytes is None and self.nbytes == block.nbytes

    @property
    def stored(self) -> Array | None:
        """What the weight store knows a constant by."""
        return self.array

    @property
    def data(self) -> Array:
        """A constant's contents; for a Python step, those of any value."""
        if self.array is None:
            return self.view.array()
        return self.array if self.array.shape == self.shape else self.array.reshape(self.shape)

    @property
    def view(self) -> View:
        if self._view is None:
            if self.array is None or self.dtype.hasobject:
                raise ValueError(f"{self.name!r} is {self.type}, and this op takes numbers")
            self._view = View.of(self.data)  # it may take a copy, which weights that get packed never need
        return self._view

    @property
    def flat(self) -> View:
        """For a kernel to read."""
        view = self._view or self.view
        return View(view.block, view.offset, (self.size,), view.dtype, False)

    @property
    def target(self) -> View:
        """For a kernel to write."""
        view = self._view or self.view
        return View(view.block, view.offset, (self.size,), view.dtype, view.writable)


class Blocks(NamedTuple):
    """Quantization by blocks of `size` consecutive values. The arrays live as long as the model."""

    size: int
    scales: Array
    zero_points: Array | None

    def decode(self, levels: Array) -> Array:
        reals = padded_zeros((self.scales.size, self.size), np.float32)
        reals[...] = levels.reshape(reals.shape)
        if self.zero_points is not None:
            reals -= self.zero_points.astype(np.float32).reshape(-1, 1)
        with np.errstate(all="ignore"):
            reals *= self.scales.astype(np.float32).reshape(-1, 1)
        return reals.reshape(levels.shape)


class Codes(NamedTuple):
    """Numbers as a file has them: float16, or bytes that hold signed levels of `bits` each from the low bits up."""

    stored: Array
    bits: int
    blocks: Blocks | None = None  # if the value is the real numbers that the levels stand for


class Encoded(Value):
    """A constant that is decoded only if something asks for its numbers. Products and lookups read its `codes`."""

    __slots__ = ("_decode", "_decoded", "codes")

    def __init__(self, like: Typed, codes: Codes, decode: Callable[[], Array]) -> None:
        super().__init__(like.shape, like.dtype, None, like.name, like.type, like.quantization, is_constant=True)
        self.codes, self._decode = codes, decode

    @property
    def array(self) -> Array | None:
        if self._decoded is None:
            self._decoded: Array | None = self._decode()
        return self._decoded

    @array.setter
    def array(self, values: Array | None) -> None:
        self._decoded = values

    @property
    def stored(self) -> Array:
        return self.codes.stored
