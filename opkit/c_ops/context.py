"""The `TfLiteContext` of one node: its tensors, and the callbacks that an op may use."""

import collections
import ctypes
import dis
import functools
import math
import signal
from collections.abc import Callable, Sequence
from ctypes import CFUNCTYPE, c_char_p, c_int, c_size_t, c_void_p
from typing import Any, TypeVar

import numpy as np

from ... import schema
from ...jit import interrupts, padded_zeros, system
from ...jit.memory import SLACK, address_of
from ...kernels.foreign import FAILED, REPORTED
from ..errors import printable
from . import abi

F = TypeVar("F", bound=Callable[..., Any])

FIXED_TENSOR = "the C op resizes or moves a tensor that is fixed; its prepare must call SetTensorToDynamic on it"

_TENSOR_WORDS = ctypes.sizeof(abi.Tensor) // 8
_HEADROOM = 16  # LiteRT promises that an op can add this many tensors without moving the others
_MOST_ADDED = 1 << 16
_EXTERNAL_CONTEXT_BYTES = 256  # more than any of LiteRT's takes


def type_name(tensor: abi.Tensor) -> str:
    return abi.TYPES[tensor.type] if 0 <= tensor.type < len(abi.TYPES) else abi.TYPES[0]


def catches_signals(callback: F) -> F:
    """For a callback that begins with `try`: a signal that came while C was running is raised inside that.

    Python would raise it on entry, and ctypes would drop it. It skips that check where `RESUME` follows a `yield from`.
    """
    if "RESUME" not in dis.opmap:  # Python 3.10 never checks just before a `try`
        return callback
    code = bytearray(callback.__code__.co_code)
    code[2 * code[::2].index(dis.opmap["RESUME"]) + 1] = 2
    callback.__code__ = callback.__code__.replace(co_code=bytes(code))
    return callback


class Context:
    def __init__(self) -> None:
        self.struct = abi.Context(recommended_num_threads=1)
        self.address = ctypes.addressof(self.struct)
        self.limits = schema.Limits()
        self.table = padded_zeros(0, np.int64)  # the tensors, as words
        self.flags = padded_zeros(2, np.int64)  # `FAILED` and `REPORTED`, for this call
        self.planned: set[int] = set()  # the tensors whose memory is ours, and cannot change until the next Prepare
        self.is_pinned = False  # a native step holds the address of `table`
        self._cause: BaseException | None = None
        self._report = ""
        self._kept: list[object] = []  # what the op may hold the address of
        self._blanks = collections.defaultdict[int, int](lambda: abi.on_the_heap(bytes(_EXTERNAL_CONTEXT_BYTES)))
        served: dict[str, tuple[Any, ...]] = {
            "ResizeTensor": (self._resize_tensor, c_void_p, c_void_p),
            "AddTensors": (self._add_tensors, c_int, ctypes.POINTER(c_int)),
            "GetTensor": (lambda index: ctypes.addressof(self.tensor(index)), c_int),
            "AllocatePersistentBuffer": (self._allocate_persistent_buffer, c_size_t),
            "GetExternalContext": (self._refuse_external_context, c_int),
            "ReportError": (self._report_error, c_char_p, *system.VARIADIC),
        }
        for name, *_ in abi.Context._fields_:
            if name[0].isupper():
                self._serve(name, *served.get(name, [functools.partial(_refuse, name)]))

    def _serve(self, name: str, function: Callable[..., int | None], *parameters: Any) -> None:
        gives_pointer = name in abi.RETURN_POINTERS

        @catches_signals
        def callback(_: int, *arguments: Any) -> int:
            try:
                return function(*arguments) or abi.OK
            except BaseException as error:
                self._fail(error)
                return 0 if gives_pointer else abi.ERROR

        prototype = CFUNCTYPE(c_void_p if gives_pointer else c_int, c_void_p, *parameters)
        setattr(self.struct, name, self.keep(prototype(callback)))

    def _fail(self, error: BaseException) -> None:
        """An exception cannot pass through C, and the op may ignore our answer, so the call fails when it returns."""
        if not (self.flags[FAILED] and isinstance(error, Exception)):  # the first one counts, unless this is Ctrl-C
            self._cause, self.flags[FAILED] = error, 1

    def keep(self, callback: Any) -> int:
        """The address of a callback that now lives as long as the context."""
        self._kept.append(callback)
        return ctypes.cast(callback, c_void_p).value or 0

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        self._make_room(0)
        self.flags[:] = 0
        with interrupts.deferred(only=[signal.SIGINT]):  # so that no callback stops with a tensor half resized
            return function(self.address, *arguments)

    def failure(self, status: int) -> BaseException | None:
        """What went wrong in the last call."""
        if self.flags[FAILED]:
            cause, self._cause = self._cause, None
            return cause
        if not status:
            return None
        report = self._report if self.flags[REPORTED] else ""
        return ValueError(report or f"the C op returned the status {status}, and reported no error")

    def close(self) -> None:
        for index in range(self.struct.tensors_size):
            self.clear(index)
        self._kept.clear()

    # Tensors

    def tensor(self, index: int) -> abi.Tensor:
        if not 0 <= index < self.struct.tensors_size:
            raise ValueError(f"the C op uses tensor {index}, which does not exist")
        return abi.Tensor.from_address(self.struct.tensors + 8 * _TENSOR_WORDS * index)

    def data_field(self, index: int) -> int:
        """Where `table` has the address of a tensor's data."""
        return _TENSOR_WORDS * index + abi.Tensor.data.offset // 8

    def add(self, count: int) -> int:
        """The index of the first new tensor."""
        first: int = self.struct.tensors_size
        self._make_room(count)
        self.struct.tensors_size += count
        for index in range(first, first + count):
            self.tensor(index).buffer_handle = -1
        return first

    def _make_room(self, count: int) -> None:
        needed, old = (self.struct.tensors_size + (count or _HEADROOM)) * _TENSOR_WORDS, self.table
        if needed > old.size:
            self.table = padded_zeros(2 * needed, np.int64)
            self.table[: old.size] = old
            self.struct.tensors = address_of(self.table)
            self._kept.append(old)

    def clear(self, index: int) -> None:
        """Free all that a tensor owns, as `TfLiteTensorFree` does."""
        tensor = self.tensor(index)
        owned = [tensor.dims, tensor.dims_signature]
        if tensor.allocation_type in abi.ON_THE_HEAP and index not in self.planned:
            owned.append(tensor.data)
        if tensor.quantization_type == abi.AFFINE and tensor.quantization:
            affine = abi.AffineQuantization.from_address(tensor.quantization)
            owned += [affine.scale, affine.zero_point, tensor.quantization]
        ctypes.memset(ctypes.addressof(tensor), 0, ctypes.sizeof(tensor))
        tensor.buffer_handle = -1
        for address in owned:
            abi.free(address)

    def unplan(self) -> None:
        """Take our memory back from the tensors, so that the op can neither use nor free it."""
        for index in self.planned:
            self.tensor(index).data = None
        self.planned, self.is_pinned = set(), False

    def bytes_for(self, tensor: abi.Tensor, shape: Sequence[int]) -> int:
        kind, limit = type_name(tensor), self.limits.tensor_bytes
        if kind in ("NOTYPE", "RESOURCE", "VARIANT"):
            raise ValueError(f"the C op resizes a tensor whose type is {kind.lower()}")
        if min(shape, default=0) < 0 or schema.stored_bytes(kind, math.prod(shape)) > limit:
            raise ValueError(f"the shape {list(shape)} is negative or over the limit `tensor_bytes` of {limit}")
        return tensor.bytes if kind == "STRING" else schema.stored_bytes(kind, math.prod(shape))

    # Callbacks

    def _resize_tensor(self, address: int | None, dims: int | None) -> None:
        """It owns `dims`, whatever happens."""
        index = ((address or 0) - self.struct.tensors) // (8 * _TENSOR_WORDS)
        if not (dims and 0 <= index < self.struct.tensors_size):
            raise ValueError("the C op passes ResizeTensor a null shape, or a tensor from before its AddTensors")
        tensor, shape = self.tensor(index), abi.read_array(dims)
        unused = None if dims == tensor.dims else dims
        try:
            size = self.bytes_for(tensor, shape)
            if index in self.planned:
                is_same = (shape, size) == (abi.read_array(tensor.dims), tensor.bytes)
                if not is_same or tensor.allocation_type in abi.ON_THE_HEAP:
                    raise ValueError(FIXED_TENSOR)
            elif tensor.allocation_type in (abi.NO_MEMORY, abi.CONSTANT):
                raise ValueError("the C op resizes a constant, or a temporary that has no `allocation_type`")
            elif tensor.allocation_type in abi.ON_THE_HEAP:
                tensor.data = abi.realloc(tensor.data, size + SLACK)
            unused, tensor.dims, tensor.bytes = unused and tensor.dims, dims, size
        finally:
            abi.free(unused)

    def _add_tensors(self, count: int, first: Any) -> None:
        if not 0 <= count <= _MOST_ADDED:
            raise ValueError(f"the C op adds {count} tensors, and may add from 0 to {_MOST_ADDED} at once")
        if self.is_pinned:
            raise ValueError("the C op calls AddTensors in its invoke; it must do so in init or prepare")
        index = self.add(count)
        if first:
            first[0] = index

    def _allocate_persistent_buffer(self, size: int) -> int:
        self._kept.append(memory := padded_zeros(size, np.uint8))
        return address_of(memory)

    def _refuse_external_context(self, kind: int) -> int:
        """LiteRT's helpers abort the process on a null. They take zeros for a new context, and may free it."""
        self._fail(_lack("GetExternalContext"))
        return self._blanks[kind]

    def _report_error(self, text: bytes, *arguments: Any) -> None:
        if text.count(b"%") + text.count(b"*") <= system.MOST_VARIADIC_ARGUMENTS:
            text = system.formatted(text, arguments)
        earlier, self.flags[REPORTED] = self._report if self.flags[REPORTED] else "", 1
        # An op may report many times and go on. The end is what explains a failure.
        self._report = f"{earlier} {printable(text.decode(errors='replace').strip())}".strip()[-1000:]


def _lack(name: str) -> ValueError:
    return ValueError(f"the C op calls TfLiteContext.{name}, which litejit does not provide")


def _refuse(name: str) -> None:
    raise _lack(name)
