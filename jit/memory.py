"""Memory that kernels may be pointed at: aligned, and followed by slack that a vector load may run into."""

import ctypes
import math
import mmap
from collections.abc import Iterable
from io import FileIO
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from . import system

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

Array: TypeAlias = np.ndarray[tuple[Any, ...], np.dtype[Any]]
Shape: TypeAlias = tuple[int, ...]

ALIGNMENT = 64
SLACK = 256  # readable bytes past the end of every array that a kernel sees

BYTE = np.dtype(np.uint8)
_PADDED = np.dtype(np.uint8, metadata={"padded": True})  # this very object marks the array that owns such memory
_pointer_at, _DATA_FIELD = ctypes.c_size_t.from_address, object.__basicsize__


def padded_zeros(shape: int | Shape, dtype: "DTypeLike") -> Array:
    """Return zeros that kernels use in place. Any other array is copied when it is bound."""
    dtype = np.dtype(dtype)
    nbytes = dtype.itemsize * (math.prod(shape) if isinstance(shape, tuple) else shape)
    raw = np.zeros(nbytes + ALIGNMENT + SLACK, _PADDED)
    return np.ndarray(shape, dtype, raw, -address_of(raw) % ALIGNMENT)


def padded_copy(values: Any, dtype: "DTypeLike | None" = None) -> Array:
    values = np.asarray(values)
    copy = padded_zeros(values.shape, values.dtype if dtype is None else dtype)
    copy[...] = values
    return copy


def padded_read(file: FileIO, size: int) -> Array:
    """A read-only copy of a file's bytes."""
    content, done = padded_zeros(size, BYTE), 0
    while count := file.readinto(content.data[done:]):  # one call reads 2 GiB at most
        done += count
    content = content[:done]
    content.flags.writeable = False
    return content


def padded_map(file: FileIO, size: int) -> Array:
    """A file's bytes, read-only. They lie over a larger mapping of zeros, which gives the slack and holds no file."""
    if not system.MAPS_FILES:
        return padded_read(file, size)
    raw = np.frombuffer(mmap.mmap(-1, size + SLACK, mmap.MAP_PRIVATE, mmap.PROT_READ), _PADDED)
    system.map_over(address_of(raw), size, file.fileno())
    return np.ndarray(size, BYTE, raw)


def is_padded(array: Array) -> bool:
    owner: Any = array.base
    while owner is not None and getattr(owner, "dtype", None) is not _PADDED:
        owner = owner.obj if isinstance(owner, memoryview) else getattr(owner, "base", None)
    return owner is not None and array.flags.c_contiguous and array.flags.aligned


def address_of(array: Array) -> int:
    """The first field of NumPy's C struct. Its Python attributes take ten times as long to give it."""
    return _pointer_at(id(array) + _DATA_FIELD).value


class Block:
    """A run of bytes that may get its place later, from a planner."""

    __slots__ = ("bytes", "nbytes", "overwrites")

    def __init__(self, nbytes: int, memory: Array | None = None) -> None:
        self.nbytes = nbytes
        self.bytes = memory
        self.overwrites: tuple[Block, ...] = ()  # blocks whose place this one may take as they die

    @property
    def is_constant(self) -> bool:
        return self.bytes is not None and not self.bytes.flags.writeable


class View(NamedTuple):
    """A C-ordered array inside a block."""

    block: Block
    offset: int
    shape: Shape
    dtype: np.dtype[Any]
    writable: bool = True

    @classmethod
    def unplaced(cls, shape: Shape, dtype: np.dtype[Any]) -> "View":
        return cls(Block(math.prod(shape) * dtype.itemsize), 0, shape, dtype)

    @classmethod
    def of(cls, array: Array) -> "View":
        """View a padded array in place, or a read-only copy of any other."""
        if not is_padded(array):
            array = padded_copy(array, array.dtype.newbyteorder("="))
            array.flags.writeable = False
        block = Block(array.nbytes, array.ravel().view(BYTE))
        return cls(block, 0, array.shape, array.dtype, array.flags.writeable)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def flat(self) -> "View":
        return View(self.block, self.offset, (self.size,), self.dtype, self.writable)

    @property
    def readonly(self) -> "View":
        return View(self.block, self.offset, self.shape, self.dtype, False)

    def reshape(self, shape: Shape) -> "View":
        if math.prod(shape) != self.size:
            raise ValueError(f"cannot view {list(self.shape)} as {list(shape)}")
        return View(self.block, self.offset, shape, self.dtype, self.writable)

    def retyped(self, dtype: "DTypeLike") -> "View":
        """The same bytes as a flat array of another type."""
        dtype = np.dtype(dtype)
        return View(self.block, self.offset, (self.nbytes // dtype.itemsize,), dtype, self.writable)

    def window(self, start: int, count: int) -> "View":
        """`count` elements from flat position `start`."""
        if not 0 <= start <= start + count <= self.size:
            raise ValueError(f"elements {start} to {start + count} are outside an array of {self.size}")
        return View(self.block, self.offset + start * self.dtype.itemsize, (count,), self.dtype, self.writable)

    def may_overwrite(self, views: Iterable["View"]) -> None:
        """Let this take the place of a view of its size that is read, element by element, for the last time."""
        sizes = self.size, self.nbytes, self.nbytes
        if self.nbytes == self.block.nbytes:
            self.block.overwrites = tuple(
                each.block for each in views if (each.size, each.nbytes, each.block.nbytes) == sizes
            )

    def array(self) -> Array:
        if self.block.bytes is None:
            raise RuntimeError("this memory has no place yet; it can be read in eval, not in prepare")
        array: Array = np.ndarray(self.shape, self.dtype, self.block.bytes, self.offset)
        if not self.writable:
            array.flags.writeable = False
        return array
