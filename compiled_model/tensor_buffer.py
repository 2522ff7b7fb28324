"""`TensorBuffer`: memory that the caller owns and a model reads or writes."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from ..interpreter.buffers import Buffer
from ..jit import Array, Shape, padded_copy
from ..jit.memory import ALIGNMENT, address_of
from ..schema import type_of

if TYPE_CHECKING:
    from typing_extensions import Self

# What LiteRT reads and writes, and what else it has a name for.
_MOVED = ("FLOAT32", "FLOAT16", "BFLOAT16", "FLOAT8_E4M3FN", "FLOAT8_E5M2", "INT64", "INT32", "INT8", "UINT8", "BOOL")
_NAMED = (*_MOVED, "FLOAT64", "INT16", "UINT16", "UINT32")


def type_name(tensor_type: str) -> str:
    return tensor_type.lower() if tensor_type in _NAMED else "unknown"


def _require_supported(dtype: np.dtype[Any], own_type: str = "") -> None:
    if dtype.hasobject or not dtype.isnative or dtype.name.upper() not in (*_MOVED, own_type):
        raise ValueError(f"Unsupported dtype: {dtype}; convert the array to the tensor's type with astype()")


def _require_array(value: object) -> None:
    if not isinstance(value, np.ndarray):
        raise ValueError(f"data_array must be a NumPy array, not a {type(value).__name__}")


class TensorBuffer:
    """Get one from a `CompiledModel`, or from `create_from_host_memory`. Reads and writes never cast."""

    __module__ = "litejit.compiled_model"

    def __init__(self, memory: Array, tensor_type: str, shape: Shape) -> None:
        self._buffer: Buffer | None = Buffer.of(memory, shape)
        self._type = tensor_type
        self._checked: object = None  # the last dtype that passed, since NumPy is slow to name one

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a TensorBuffer cannot be pickled or copied; read() it into an array")

    @classmethod
    def create_from_host_memory(cls, data_array: Array) -> "Self":
        """A buffer of rank 1 over the array's memory if that is aligned to 64 bytes, and otherwise over a copy."""
        _require_array(data_array)
        _require_supported(data_array.dtype)
        if not data_array.flags.c_contiguous:
            raise ValueError("data_array must be C-contiguous for zero-copy host-memory binding")
        memory = padded_copy(data_array) if address_of(data_array) % ALIGNMENT else np.asarray(data_array)
        return cls(memory, type_of(memory.dtype), (memory.size,))

    def write(self, data_array: Array) -> None:
        """Copy an array of any shape to the start of the buffer."""
        _require_array(data_array)
        self._start(data_array.size, data_array.dtype, "source")[...] = data_array.ravel()

    def read(self, num_elements: int, output_dtype: DTypeLike) -> Array:
        """A copy of the start of the buffer."""
        try:
            dtype = np.dtype(output_dtype)
        except TypeError:
            raise ValueError(f"Unsupported dtype: {output_dtype!r}") from None
        result = np.empty(num_elements, dtype)
        result.ravel()[...] = self._start(result.size, dtype, "destination")
        return result

    def get_tensor_details(self) -> dict[str, Any]:
        return {"dtype": type_name(self._type), "shape": list(self._open().span.shape)}

    def destroy(self) -> None:
        """Free the memory now. It may be called twice."""
        self._buffer = None

    def _open(self) -> Buffer:
        if self._buffer is None:
            raise RuntimeError("TensorBuffer has been destroyed")
        return self._buffer

    def _start(self, count: int, dtype: np.dtype[Any], side: str) -> Array:
        if dtype is not self._checked:
            _require_supported(dtype, self._type)
            self._checked = dtype
        memory, nbytes = self._open().bytes, count * dtype.itemsize
        if nbytes > memory.size:
            raise RuntimeError(
                f"{side} buffer is larger than the tensor buffer: {count} of {dtype} take {nbytes} bytes, "
                f"and it has {memory.size}"
            )
        return memory[:nbytes].view(dtype)


def buffer_of(tensor_buffer: TensorBuffer) -> Buffer:
    if not isinstance(tensor_buffer, TensorBuffer):
        raise TypeError(f"a model runs on litejit's TensorBuffers, not on a {type(tensor_buffer).__name__}")
    if (buffer := tensor_buffer._buffer) is None:  # noqa: SLF001
        raise ValueError("TensorBuffer has been destroyed")
    return buffer
