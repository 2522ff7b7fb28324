"""Links object code into this process, without Numba."""

import ctypes
import functools
import importlib
import os
import pickle
from typing import Any

from . import cache, cpu, elf, interrupts, system, targets
from .forking import fork_lock

# Checked code tests every array access. It is for tests and for debugging a kernel.
ALWAYS_CHECKED = os.environ.get("LITEJIT_CHECKED", "0") != "0"

ENTRY = "litejit_entry"

# (argument block, start, stop, worker) -> 0, or the address of the exception that the kernel raised
Entry = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)

_addresses: dict[str, int] = {}
_NOWHERE = 1  # the address of code for another CPU


class _Raised(ctypes.Structure):
    """The head of the constant that Numba emits for a `raise`."""

    _fields_ = (("pickled", ctypes.c_void_p), ("size", ctypes.c_int32))


@functools.cache
def _linker() -> Any:
    linker = cpu.llvm().create_lljit_compiler(cpu.target_machine(), use_jit_link=not system.WINDOWS)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(linker))  # a worker may still run this code as Python exits
    return linker


def find(key: str) -> int | None:
    """The address of a kernel that is in this process or in the cache."""
    if address := _addresses.get(key):
        return address
    code = cache.load(key)
    with fork_lock:
        return _addresses.get(key) or (_link(key, code) if code else None)


def add(key: str, package: bytes) -> int:
    """The address of a kernel that was just compiled."""
    cache.store(key, package)
    return _link(key, package)


def loaded_keys() -> list[str]:
    return list(_addresses)


def require_runnable() -> None:
    if targets.IS_CROSS:
        raise RuntimeError("a kernel for another CPU cannot run here")


def packaged(image: bytes, imports: list[str]) -> bytes:
    """What the cache holds: a line with the symbols that the code needs from the process, then the object file."""
    return " ".join(imports).encode() + b"\n" + image


def _numbas_symbol(name: str) -> int | None:
    """Some maths functions live in Numba's own C helpers, which it registers as it sets up its compiler."""
    importlib.import_module("numba.core.registry").cpu_target.target_context.refresh()
    address: int | None = cpu.llvm().address_of_symbol(name)
    return address


def _link_with_llvm(key: str, image: bytes, imports: list[str]) -> int:
    system.require_executable_memory()
    # LLVM's only linker for Windows may put an object's sections too far apart, so it is the last resort.
    if system.WINDOWS and (mapped := elf.map_object(image, ENTRY, lambda at: system.symbol(at) or _numbas_symbol(at))):
        return mapped
    library = cpu.llvm().JITLibraryBuilder().add_object_img(image).add_current_process().export_symbol(ENTRY)
    for name in imports:
        if not hasattr(ctypes.pythonapi, name) and (symbol := system.symbol(name) or _numbas_symbol(name)):
            library.import_symbol(name, symbol)
    tracker = library.link(_linker(), key)
    tracker.detach()
    address: int = tracker[ENTRY]
    return address


def _link(key: str, package: bytes) -> int:
    """Return the address of the code's entry point. Code stays loaded for the life of the process."""
    imports, _, image = package.partition(b"\n")
    if address := _NOWHERE if targets.IS_CROSS else elf.map_object(image, ENTRY):
        _addresses[key] = address
    else:
        with interrupts.deferred():  # LLVM would refuse a second try under the same key
            _addresses[key] = _link_with_llvm(key, image, imports.decode().split())
    return _addresses[key]


def raised_at(address: int) -> Exception:
    """Rebuild the exception that a kernel returned. Its bytes are part of the kernel's own machine code."""
    raised = _Raised.from_address(address)
    kind, args, _ = pickle.loads(ctypes.string_at(raised.pickled, raised.size))
    error: Exception = kind(*args or ())
    return error
