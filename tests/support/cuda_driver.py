"""Stands in for libcuda, so that numba-cuda and our calls to it run unchanged on a machine with no GPU.

Each function follows the CUDA Driver API's reference, and refuses what that forbids. Device memory is host memory.
"""

import ctypes
import itertools
import subprocess
import tempfile
import threading
import traceback
from ctypes import POINTER, c_char_p, c_int, c_size_t, c_uint, c_void_p
from pathlib import Path
from typing import NamedTuple

import numpy as np

INVALID_VALUE, OUT_OF_MEMORY, INVALID_CONTEXT, NOT_SUPPORTED, UNKNOWN = 1, 2, 201, 801, 999
_DEVICE_POINTER, _RANGE_START, _RANGE_SIZE = 3, 11, 12
CAPACITY = 1 << 30

# NVIDIA's bindings find every other function through this one.
_LIBRARY = """
void *(*find)(const char *);
int cuGetProcAddress_v2(const char *name, void **function, int version, unsigned long long flags, int *status) {
    *function = find(name);
    if (status) *status = !*function;
    return 0;
}
"""


class Allocation(NamedTuple):
    memory: np.ndarray
    size: int
    device: int | None  # None for managed memory


class _Refusal(Exception):
    pass


class _Thread(threading.local):
    def __init__(self):
        self.contexts = []  # a stack; the primary context of device n has the handle n + 1


allocations: dict[int, Allocation] = {}  # by address
queued: set[int] = set()  # the devices with a launch that nothing has waited for
_thread, _functions, _objects, _handles = _Thread(), {}, {}, itertools.count(0x1000, 0x10)
_launch = None


def allocate(size, device):
    memory = np.full(size + 512, 0xAB, np.uint8)
    address = memory.ctypes.data + -memory.ctypes.data % 256
    allocations[address] = Allocation(memory, size, device)
    return address


def _require(condition, code=INVALID_VALUE):
    if not condition:
        raise _Refusal(code)


def _device():
    _require(_thread.contexts, INVALID_CONTEXT)
    return _thread.contexts[-1] - 1


def _start_of(address, size=1):
    """Of the allocation that holds all these bytes, or 0."""
    return next((at for at, each in allocations.items() if at <= (address or 0) <= at + each.size - size), 0)


def is_reachable(address):
    """By kernels of the current context. No device has access to its peer."""
    return bool(start := _start_of(address)) and allocations[start].device in (None, _device())


def _handle(item):
    _objects[handle := next(_handles)] = item
    return handle


def _api(name, *parameters):
    """A function returns the values of its parameters that are POINTERs, and takes the others."""

    def register(function):
        is_output = [hasattr(kind, "contents") for kind in parameters]

        def call(*arguments):
            try:
                results = function(*(each for each, out in zip(arguments, is_output) if not out))
            except _Refusal as refusal:
                return refusal.args[0]
            except Exception:
                traceback.print_exc()
                return UNKNOWN
            for pointer, value in zip(itertools.compress(arguments, is_output), np.atleast_1d(results).tolist()):
                if pointer:
                    pointer[0] = value
            return 0

        _functions[name] = ctypes.CFUNCTYPE(c_int, *parameters)(call)
        return function

    return register


_INT, _SIZE, _HANDLE = POINTER(c_int), POINTER(c_size_t), POINTER(c_void_p)
_ATTRIBUTES = {75: 9, 76: 0}  # compute capability 9.0

_api("cuInit", c_uint)(lambda flags: _require(flags == 0))
_api("cuDriverGetVersion", _INT)(lambda: 13050)
_api("cuDeviceGetCount", _INT)(lambda: 2)
_api("cuDeviceGet", _INT, c_int)(lambda ordinal: ordinal)
_api("cuDeviceGetName", c_void_p, c_int, c_int)(lambda name, size, device: ctypes.memmove(name, b"stand-in\0", 9))
_api("cuDeviceGetUuid", c_void_p, c_int)(lambda uuid, device: ctypes.memset(uuid, device, 16))
_api("cuDeviceGetAttribute", _INT, c_int, c_int)(lambda attribute, device: _ATTRIBUTES[attribute])
_api("cuDevicePrimaryCtxRetain", _HANDLE, c_int)(lambda device: device + 1)
_api("cuDevicePrimaryCtxRelease", c_int)(lambda device: None)
_api("cuCtxGetCurrent", _HANDLE)(lambda: _thread.contexts[-1] if _thread.contexts else 0)
_api("cuCtxGetDevice", _INT)(_device)
_api("cuCtxPushCurrent", c_void_p)(lambda context: _thread.contexts.append(context))
_api("cuCtxPopCurrent", _HANDLE)(lambda: _require(_thread.contexts, INVALID_CONTEXT) or _thread.contexts.pop())
_api("cuCtxSynchronize")(lambda: queued.discard(_device()))
_api("cuMemGetInfo", _SIZE, _SIZE)(lambda: (CAPACITY - sum(each.size for each in allocations.values()), CAPACITY))


@_api("cuCtxSetCurrent", c_void_p)
def _set_current(context):
    _thread.contexts[-1:] = [context] if context else []


@_api("cuMemAlloc", _HANDLE, c_size_t)
def _allocate(size):
    _require(size)
    _require(size + sum(each.size for each in allocations.values()) <= CAPACITY, OUT_OF_MEMORY)
    return allocate(size, _device())


@_api("cuMemFree", c_void_p)
def _free(address):
    _require(_device() not in queued)
    _require(allocations.pop(address, None))


@_api("cuMemcpyHtoD", c_void_p, c_void_p, c_size_t)
def _upload(target, source, size):
    _device()
    _require(_start_of(target, size))
    ctypes.memmove(target, source, size)


@_api("cuMemcpyDtoH", c_void_p, c_void_p, c_size_t)
def _download(target, source, size):
    queued.discard(_device())
    _require(_start_of(source, size))
    ctypes.memmove(target, source, size)


@_api("cuPointerGetAttribute", c_void_p, c_int, c_void_p)
def _pointer_attribute(result, attribute, address):
    _require(start := _start_of(address))
    _require(attribute != _DEVICE_POINTER or is_reachable(address))
    values = {_DEVICE_POINTER: address, _RANGE_START: start, _RANGE_SIZE: allocations[start].size}
    c_size_t.from_address(result).value = values[attribute]


@_api("cuLibraryLoadData", _HANDLE, c_void_p, c_void_p, c_void_p, c_uint, c_void_p, c_void_p, c_uint)
def _load(code, *options):
    _require(ctypes.string_at(code, 4) == b"\x7fELF")
    return _handle(None)


_api("cuLibraryGetKernel", _HANDLE, c_void_p, c_char_p)(lambda library, name: _handle(name.decode()))
_api("cuKernelGetAttribute", _INT, c_int, c_void_p, c_int)(lambda attribute, kernel, device: 0)
_api("cuLibraryUnload", c_void_p)(lambda library: None)


class _LaunchConfig(ctypes.Structure):
    _fields_ = (("grid", c_uint * 3), ("block", c_uint * 3), ("shared_bytes", c_uint), ("stream", c_void_p))


@_api("cuLaunchKernelEx", c_void_p, c_void_p, c_void_p, c_void_p)
def _launch_kernel(address, kernel, parameters, extra):
    queued.add(_device())
    config = _LaunchConfig.from_address(address)
    _require(min(*config.grid, *config.block) > 0 and config.grid[0] < 2**31 and np.prod(config.block) <= 1024)
    _require(config.stream in (None, 1))  # the legacy default stream, which the copies wait for
    _launch(_objects[kernel], ctypes.cast(parameters, _HANDLE))


def _find(name):
    name = name.decode()
    if name not in _functions:
        _functions[name] = ctypes.CFUNCTYPE(c_int)(lambda: print(f"the stand-in lacks {name}") or NOT_SUPPORTED)
    return ctypes.cast(_functions[name], c_void_p).value


_FIND = ctypes.CFUNCTYPE(c_void_p, c_char_p)(_find)


def is_installed():
    return _launch is not None


def install(launch):
    """Call it before numba-cuda is imported. `launch` takes a kernel's name and the addresses of its arguments."""
    global _launch
    _launch = launch
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "libcuda.so.1")
        command = ["cc", "-shared", "-fPIC", f"-Wl,-soname,{path.name}", "-o", path, "-x", "c", "-"]
        subprocess.run(command, input=_LIBRARY, text=True, check=True)
        library = ctypes.CDLL(path, ctypes.RTLD_GLOBAL)  # whoever asks for that name now gets this one
    c_void_p.in_dll(library, "find").value = ctypes.cast(_FIND, c_void_p).value
