"""A digest of everything that a kernel's machine code depends on, so that an edit never runs stale code."""

import enum
import functools
import importlib.machinery
import os
import pickle
import sys
import types
from _blake2 import blake2b  # hashlib's own; importing that would load OpenSSL on every start
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from . import cpu, loader, targets

# These are covered by `toolchain`, which holds their versions and this package's source.
_LIBRARIES = sys.stdlib_module_names | {"numpy", "numba", "llvmlite", "ml_dtypes"}
_VECTOR_LAYER = tuple(f"litejit.jit.{name}" for name in ("simd", "integer_simd", "neon", "trace", "atomics"))
# These shape no machine code.
_RUN_TIME_MODULES = """
    __init__ cache cache_size collector compiled elf forking interrupts lazy loader memory parallel steps system
    targets workers
""".split()  # noqa: SIM905
_PLAIN = (type(None), bool, int, float, complex, str, bytes, range, slice, np.dtype, enum.Enum, type(...))


def toolchain() -> str:
    """A digest of everything outside a kernel that shapes its code."""
    return targets.STAMP or _installed_toolchain()


@functools.cache
def _installed_toolchain() -> str:
    # Importing Numba to ask its version would cost more than the cache saves.
    numba = importlib.machinery.PathFinder.find_spec("numba")
    here, sources = os.path.dirname(__file__), []
    for folder in (here, os.path.join(here, "simd")):  # importing pathlib or glob would take longer than all of this
        names = sorted(name for name in os.listdir(folder) if name.endswith(".py"))
        sources += [os.path.join(folder, name) for name in names if name[:-3] not in _RUN_TIME_MODULES]
    if numba and numba.origin:
        sources.append(os.path.join(os.path.dirname(numba.origin), "_version.py"))
    versions = cpu.llvmlite_version(), np.__version__, sys.version_info[:2]
    facts = cpu.TRIPLE, cpu.NAME, cpu.FEATURES, loader.ENTRY, versions
    digest = blake2b(repr(facts).encode())
    for source in sources:
        with open(source, "rb") as file:
            digest.update(file.read())
    return digest.hexdigest()


def _is_library(module: str | None) -> bool:
    if module is None or not (module.partition(".")[0] in _LIBRARIES or module.startswith(_VECTOR_LAYER)):
        return False
    # A user's own `signal.py` or `code.py` shares a name with the standard library.
    path = getattr(sys.modules.get(module), "__file__", None)
    return module not in sys.stdlib_module_names or path is None or path.startswith(os.path.dirname(os.__file__))


@functools.lru_cache(4096)
def _facts(code: types.CodeType) -> tuple[str, tuple[str, ...]]:
    """The digest of a code object without its place in a file, and the names that it or its inner functions use."""
    names = set(code.co_names)
    handlers = getattr(code, "co_exceptiontable", b"")  # Python 3.10 has them in the code
    parts: list[Any] = [code.co_code, handlers, code.co_names, code.co_varnames, code.co_freevars]
    for item in code.co_consts:
        if isinstance(item, types.CodeType):
            digest, inner = _facts(item)
            names.update(inner)
            parts.append(digest)
        else:
            parts.append(sorted(map(repr, item)) if isinstance(item, frozenset) else item)
    parts += [code.co_argcount, code.co_kwonlyargcount]
    return blake2b(repr(parts).encode(), digest_size=16).hexdigest(), tuple(sorted(names))


class Fingerprint:
    """Walks a function's code, defaults, closure and globals, and those of every function that it reaches."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.helpers: list[types.FunctionType] = []
        self._parts: list[str] = []
        self._seen: dict[int, tuple[int, Any]] = {}  # holding the object keeps its id from being reused
        self._function(function)  # type: ignore[arg-type]
        self.digest = blake2b("\0".join(self._parts).encode(), digest_size=20).hexdigest()

    def _function(self, function: types.FunctionType) -> None:
        self.helpers.append(function)
        digest, names = _facts(function.__code__)
        self._parts.append(digest)
        self._visit_all([function.__defaults__, function.__kwdefaults__], names)
        self._visit_all([cell.cell_contents for cell in function.__closure__ or ()], names)
        self._members(function.__globals__, names)

    def _members(self, namespace: dict[str, Any], names: tuple[str, ...]) -> None:
        for name in names:
            if name in namespace:
                self._parts.append(name)
                self._visit(namespace[name], names)

    def _visit_all(self, items: Iterable[Any], names: tuple[str, ...]) -> None:
        self._parts.append("(")
        for item in items:
            self._visit(item, names)
        self._parts.append(")")

    def _visit(self, item: Any, names: tuple[str, ...]) -> None:
        if isinstance(item, np.generic):  # its `repr` depends on NumPy's version and print options
            self._parts.append(f"{item.dtype} {item.tobytes().hex()}")
        elif isinstance(item, _PLAIN):
            self._parts.append(f"{type(item).__name__} {item!r}")
        elif isinstance(item, types.ModuleType):
            self._module(item, names)
        elif isinstance(item, tuple | list):
            self._parts.append(repr(getattr(item, "_fields", "")))
            self._visit_all(item, names)
        elif id(item) in self._seen:
            self._parts.append(f"#{self._seen[id(item)][0]}")
        else:
            self._seen[id(item)] = len(self._seen), item
            self._object(item, names)

    def _module(self, module: types.ModuleType, names: tuple[str, ...]) -> None:
        self._parts.append(module.__name__)
        visit = hash((id(module), names))
        if not _is_library(module.__name__) and visit not in self._seen:
            self._seen[visit] = 0, module
            self._members(vars(module), names)

    def _object(self, item: Any, names: tuple[str, ...]) -> None:
        if isinstance(item, np.ndarray):
            self._parts.append(f"{item.dtype} {item.shape} {blake2b(item.tobytes()).hexdigest()}")
        elif isinstance(item, dict):
            self._visit_all(item.items(), names)
        elif isinstance(item, set | frozenset):
            self._visit_all(sorted(item, key=repr), names)
        elif isinstance(item, functools.partial):
            self._visit_all([item.func, item.args, item.keywords], names)
        elif isinstance(item, types.MethodType):
            self._visit_all([item.__func__, item.__self__], names)
        elif isinstance(item, property):
            self._visit(item.fget, names)
        elif hasattr(item, "__wrapped__"):  # @inline, @kernel, @numba.njit, functools.cache, staticmethod
            self._parts.append(f"{type(item).__name__} {getattr(item, 'targetoptions', '')}")
            self._visit(item.__wrapped__, names)
            if not getattr(item, "_can_compile", True):  # `@numba.njit` with signatures
                self._parts.append(str(item.nopython_signatures))
        elif isinstance(item, types.FunctionType):
            if _is_library(item.__module__) and not item.__closure__:
                self._parts.append(f"{item.__module__}.{item.__qualname__} {item.__code__.co_firstlineno}")
            else:
                self._function(item)
        elif isinstance(item, type):
            self._class(item, names)
        elif hasattr(item, "__dict__") and not _is_library(type(item).__module__):
            self._visit_all([type(item), vars(item)], names)
        else:
            self._parts.append(_opaque(item))

    def _class(self, kind: type, names: tuple[str, ...]) -> None:
        self._parts.append(f"{kind.__qualname__} {getattr(kind, '_fields', '')}")
        for base in kind.__mro__:
            if not _is_library(base.__module__):
                members = {name: m for name, m in vars(base).items() if not name.startswith("__") or name == "__call__"}
                if hasattr(kind, "_fields"):
                    members = {name: m for name, m in members.items() if isinstance(m, types.FunctionType | property)}
                self._visit(members, names)


class _PortableFingerprint(Fingerprint):
    """For a target's cache, whose stamp covers our sources. It names our code by its place, as every Python does."""

    def _function(self, function: types.FunctionType) -> None:
        module, code = function.__globals__.get("__name__", ""), function.__code__
        if not _is_stamped(module):
            self._parts.append(_installed_toolchain())
            return super()._function(function)
        twin = _lambdas(module, code.co_firstlineno).index(code) if code.co_name == "<lambda>" else 0
        self._parts.append(f"{module} {code.co_name} {code.co_firstlineno} {twin}")
        given = [cell.cell_contents for cell in function.__closure__ or ()]
        self._visit_all([function.__defaults__, function.__kwdefaults__, *given], _facts(code)[1])

    def _class(self, kind: type, names: tuple[str, ...]) -> None:
        if _is_stamped(kind.__module__) and "<locals>" not in kind.__qualname__:
            self._parts.append(f"{kind.__module__}.{kind.__qualname__}")
        else:
            super()._class(kind, names)


def _is_stamped(module: str) -> bool:
    return module.startswith(tuple(f"litejit.{package}." for package in targets.PACKAGES))


@functools.cache
def _lambdas(module: str, line: int) -> list[types.CodeType]:
    """Several may share a line."""
    found = [sys.modules[module].__spec__.loader.get_code(module)]  # type: ignore[union-attr]
    for code in found:  # it grows
        found += [item for item in code.co_consts if isinstance(item, types.CodeType)]
    return [code for code in found if (code.co_name, code.co_firstlineno) == ("<lambda>", line)]


def digest_of(function: Callable[..., Any]) -> str:
    return (_PortableFingerprint if targets.STAMP else Fingerprint)(function).digest


def _opaque(item: Any) -> str:
    if type(item).__module__.startswith("llvmlite"):
        return str(item)
    try:
        return pickle.dumps(item, 4).hex()
    except (pickle.PicklingError, TypeError, AttributeError, ValueError):
        return os.urandom(16).hex()  # what cannot be described is never taken for unchanged
