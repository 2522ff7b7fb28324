"""Every call that reaches the GPU: memory, copies and launches."""

import contextlib
import ctypes
import functools
import os
import weakref
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numba import cuda
from numba.cuda.cudadrv import driver as _cuda

from ...jit import Array, View, ceil_div
from ...jit.memory import Block
from .launch import Faults, FromHost, Launch
from .primitives import MOST_BLOCKS, MOST_THREADS, SIMULATED

_FEWEST_BLOCKS = 128  # Numba warns of a smaller grid, and idle blocks cost next to nothing
_SIMULATED_GRID = 2, 4  # each thread is a Python thread


def require_device() -> None:
    if not cuda.is_available():
        raise RuntimeError(
            "no usable GPU: numba-cuda finds no NVIDIA driver or no device. `python -m numba -s` shows what it sees"
        )


class _Allocation:
    """Freed with its last reference. Numba's own memory waits until there is much to free."""

    def __init__(self, nbytes: int) -> None:
        context = cuda.current_context()
        try:
            self.address = int(_cuda.driver.cuMemAlloc(nbytes))
        except _cuda.CudaAPIError as error:
            if error.code == _cuda.binding.CUresult.CUDA_ERROR_OUT_OF_MEMORY:
                raise MemoryError(f"the GPU has no room for {nbytes} bytes") from None
            raise
        weakref.finalize(self, _free, self.address, context, os.getpid()).atexit = False


def _free(address: int, context: Any, process: int) -> None:
    if process == os.getpid():  # a forked child cannot use the driver
        with _entered(context):
            context.synchronize()  # launches do not wait, and cuMemFree need not
            _cuda.driver.cuMemFree(address)


@contextlib.contextmanager
def _entered(context: Any) -> Iterator[None]:
    """Each thread has a current device of its own, or none."""
    context.push()
    try:
        yield
    finally:
        context.pop()


def _at(address: int, nbytes: int, owner: object) -> Any:
    description = {"shape": (nbytes,), "typestr": "|u1", "data": (address, False), "version": 3}
    return cuda.from_cuda_array_interface(description, owner)


def allocate(nbytes: int) -> Any:
    """Bytes on the current device. They are freed as soon as nothing refers to them or to a slice of them."""
    if SIMULATED or not nbytes:
        return cuda.device_array(nbytes, np.uint8)
    allocation = _Allocation(nbytes)
    return _at(allocation.address, nbytes, allocation)


def borrow(address: int, nbytes: int, owner: object) -> Any:
    """A caller's device memory as bytes. The simulator's device memory is the host's."""
    if SIMULATED:
        return cuda.devicearray.FakeCUDAArray(np.ctypeslib.as_array((ctypes.c_uint8 * nbytes).from_address(address)))
    # A kernel that strays spoils the context for the rest of the process.
    device = cuda.current_context().device.id
    if _pointer_attribute("DEVICE_POINTER", address) != address:
        raise ValueError(f"out is at {address:#x}, which is not memory that GPU {device}, the current one, can write")
    start, size = (_pointer_attribute(name, address) or 0 for name in ("RANGE_START_ADDR", "RANGE_SIZE"))
    last = address + nbytes - 1
    if last >= start + size or _pointer_attribute("DEVICE_POINTER", last) != last:  # a range may be partly mapped
        raise ValueError(f"out needs {nbytes} bytes from {address:#x}, and its allocation on the GPU ends before that")
    return _at(address, nbytes, owner)


def _pointer_attribute(name: str, address: int) -> int | None:
    """None if the driver knows no such pointer."""
    attribute = getattr(_cuda.binding.CUpointer_attribute, f"CU_POINTER_ATTRIBUTE_{name}")
    try:
        return int(_cuda.driver.cuPointerGetAttribute(attribute, address))
    except _cuda.CudaAPIError as error:
        if error.code == _cuda.binding.CUresult.CUDA_ERROR_INVALID_VALUE:
            return None
        raise


def _beside(memory: Any) -> contextlib.AbstractContextManager[None]:
    return contextlib.nullcontext() if SIMULATED else _entered(memory.gpu_data.context)


def upload(source: Array, target: Any) -> None:
    with _beside(target):
        target.copy_to_device(source)


def download(source: Any, target: Array) -> None:
    """It waits for the kernels before it."""
    with _beside(source):
        source.copy_to_host(target)


def synchronize() -> None:
    cuda.synchronize()


def start(kernel: Any, threads: int, args: tuple[Any, ...]) -> None:
    """Queue a kernel on the default stream."""
    blocks = min(max(ceil_div(threads, MOST_THREADS), _FEWEST_BLOCKS), MOST_BLOCKS)
    kernel[_SIMULATED_GRID if SIMULATED else (blocks, MOST_THREADS)](*args)


def bind(launch: Launch, memory: Callable[[Block], Any]) -> Callable[[], None]:
    """A function that starts the kernel. `memory` gives the bytes of a block on the device."""
    checks: list[Callable[[], None]] = []
    args = _placed(launch.args, memory, checks)
    first = memory(next(launch.leaves(View)).block)

    def run() -> None:
        with _beside(first):
            start(launch.kernel, launch.threads, tuple(map(_current, args)))
        for check in checks:
            check()

    return run


def _placed(arg: Any, memory: Callable[[Block], Any], checks: list[Callable[[], None]]) -> Any:
    """As a closure that calls itself, it would be a cycle that holds the memory until the next garbage collection."""
    if type(arg) is tuple:
        return tuple(_placed(item, memory, checks) for item in arg)
    if isinstance(arg, View):
        as_bits = arg.dtype.kind == "b" or arg.dtype.name.endswith("float16")
        dtype = f"u{arg.dtype.itemsize}" if as_bits else arg.dtype
        return memory(arg.block)[arg.offset : arg.offset + arg.nbytes].view(np.dtype(dtype))
    if isinstance(arg, Faults):
        upload(np.zeros(4, np.uint8), fault := allocate(4))
        checks.append(functools.partial(_raise_any, fault, arg.messages))
        return fault.view(np.dtype(np.int32))
    return arg


def _current(arg: Any) -> Any:
    return arg.function(*(view.array() for view in arg.views)) if isinstance(arg, FromHost) else arg


def _raise_any(fault: Any, messages: tuple[str, ...]) -> None:
    download(fault, found := np.empty(4, np.uint8))
    if number := int(found.view(np.int32)[0]):
        upload(np.zeros(4, np.uint8), fault)
        raise ValueError(messages[number - 1])
