"""Links object code into this process with llvmlite alone."""

import ctypes
import functools
import importlib
import pickle
from typing import Any

import llvmlite.binding as llvm

from litejit.jit import cpu
from litejit.jit.cache import ObjectCode

ENTRY = "litejit_entry"

# (argument block, start, stop, worker) -> 0, or the address of the exception that the kernel raised
Entry = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64, ctypes.c_int64)

_addresses: dict[str, int] = {}


class _Raised(ctypes.Structure):
    """The head of the constant that Numba emits for a `raise`."""

    _fields_ = (("pickled", ctypes.c_void_p), ("size", ctypes.c_int32))


@functools.cache
def _linker() -> Any:
    linker = llvm.create_lljit_compiler(cpu.target_machine(), use_jit_link=True)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(linker))  # a worker may still run this code as Python exits
    return linker


def loaded(key: str) -> int | None:
    return _addresses.get(key)


def link(key: str, code: ObjectCode) -> int:
    """Return the address of the code's entry point. Code stays loaded for the life of the process."""
    library = llvm.JITLibraryBuilder().add_object_img(code.image).add_current_process().export_symbol(ENTRY)
    for name in code.imports:
        if not hasattr(ctypes.pythonapi, name):
            # Some maths functions live in Numba's own C helpers, which it registers as it sets up its compiler.
            importlib.import_module("numba.core.registry").cpu_target.target_context.refresh()
            if symbol := llvm.address_of_symbol(name):
                library.import_symbol(name, symbol)
    tracker = library.link(_linker(), key)
    tracker.detach()
    address: int = tracker[ENTRY]
    _addresses[key] = address
    return address


def raised_at(address: int) -> Exception:
    """Rebuild the exception that a kernel returned. Its bytes are part of the kernel's own machine code."""
    raised = _Raised.from_address(address)
    kind, args, _ = pickle.loads(ctypes.string_at(raised.pickled, raised.size))
    error: Exception = kind(*args or ())
    return error
