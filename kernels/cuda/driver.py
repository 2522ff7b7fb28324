"""Every call that reaches the GPU: memory, copies and launches."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numba import cuda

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


def allocate(nbytes: int) -> Any:
    return cuda.device_array(nbytes, np.uint8)


def borrow(address: int, nbytes: int, owner: object) -> Any:
    """A caller's device memory as bytes. The simulator's device memory is the host's."""
    if SIMULATED:
        return cuda.devicearray.FakeCUDAArray(np.ctypeslib.as_array((ctypes.c_uint8 * nbytes).from_address(address)))
    description = {"shape": (nbytes,), "typestr": "|u1", "data": (address, False), "version": 3}
    return cuda.from_cuda_array_interface(description, owner)


def upload(source: Array, target: Any) -> None:
    target.copy_to_device(source)


def download(source: Any, target: Array) -> None:
    """It waits for the kernels before it."""
    source.copy_to_host(target)


def synchronize() -> None:
    cuda.synchronize()


def start(kernel: Any, threads: int, args: tuple[Any, ...]) -> None:
    """Queue a kernel on the default stream."""
    blocks = min(max(ceil_div(threads, MOST_THREADS), _FEWEST_BLOCKS), MOST_BLOCKS)
    kernel[_SIMULATED_GRID if SIMULATED else (blocks, MOST_THREADS)](*args)


def bind(launch: Launch, memory: Callable[[Block], Any]) -> Callable[[], None]:
    """A function that starts the kernel. `memory` gives the bytes of a block on the device."""
    checks = []

    def placed(arg: Any) -> Any:
        if type(arg) is tuple:
            return tuple(map(placed, arg))
        if isinstance(arg, View):
            as_bits = arg.dtype.kind == "b" or arg.dtype.name.endswith("float16")
            dtype = f"u{arg.dtype.itemsize}" if as_bits else arg.dtype
            return memory(arg.block)[arg.offset : arg.offset + arg.nbytes].view(np.dtype(dtype))
        if isinstance(arg, Faults):
            upload(np.zeros(4, np.uint8), fault := allocate(4))
            checks.append(functools.partial(_raise_any, fault, arg.messages))
            return fault.view(np.dtype(np.int32))
        return arg

    args = placed(launch.args)

    def run() -> None:
        start(launch.kernel, launch.threads, tuple(map(_current, args)))
        for check in checks:
            check()

    return run


def _current(arg: Any) -> Any:
    return arg.function(*(view.array() for view in arg.views)) if isinstance(arg, FromHost) else arg


def _raise_any(fault: Any, messages: tuple[str, ...]) -> None:
    download(fault, found := np.empty(4, np.uint8))
    if number := int(found.view(np.int32)[0]):
        upload(np.zeros(4, np.uint8), fault)
        raise ValueError(messages[number - 1])
