"""`@kernel`: a function that is compiled once for each kind of arguments, and then found in the code cache."""

import functools
import importlib
import os
import threading
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from . import cache, executable, interrupts, loader
from .arguments import TupleKind, describe, flatten
from .fingerprint import Fingerprint, toolchain
from .memory import View, address_of, is_padded, padded_copy

# Checked code tests every array access. It is for tests and for debugging a kernel.
ALWAYS_CHECKED = os.environ.get("LITEJIT_CHECKED", "0") != "0"

# `rewrite(module, optimise)` changes a kernel's LLVM module before it is optimised.
Rewrite: TypeAlias = Callable[[Any, Callable[[Any], None]], None] | None

# A fork waits for whoever holds this, so that the child inherits no compile or import that is half done.
fork_lock = threading.RLock()
os.register_at_fork(before=fork_lock.acquire, after_in_parent=fork_lock.release, after_in_child=fork_lock.release)


class KernelTypeError(TypeError):
    """Numba cannot compile a kernel for the arguments that it was given."""


class Kernel:
    rewrite: Rewrite = None  # a subclass that has one must cover it in `key`

    def __init__(self, function: Callable[..., None]) -> None:
        self.function = function
        self.name = function.__name__
        functools.update_wrapper(self, function)
        # A user may redefine a helper while the process runs; our own code does not change.
        self._settled = function.__module__.startswith("litejit.")
        self._keys: dict[tuple[TupleKind, bool], str] = {}

    def key(self, signature: TupleKind, checked: bool) -> str:
        key = self._keys.get((signature, checked))
        if key is None:
            key = cache.key_for(f"{toolchain()} {Fingerprint(self.function).digest} {describe(signature)} {checked}")
            if self._settled:
                self._keys[signature, checked] = key
        return key

    def cached_address(self, signature: TupleKind, checked: bool = False) -> int | None:
        key = self.key(signature, checked or ALWAYS_CHECKED)
        if address := loader.loaded(key):
            return address
        code = cache.load(key)
        with fork_lock:
            return loader.loaded(key) or (loader.link(key, code) if code else None)

    def address(self, signature: TupleKind, checked: bool = False) -> int:
        checked = checked or ALWAYS_CHECKED
        with fork_lock:
            if address := self.cached_address(signature, checked):
                return address
            key = self.key(signature, checked)
            executable.require()
            with interrupts.deferred():
                # Importing Numba takes half a second, so only a miss pays for it.
                compiler = importlib.import_module("litejit.jit.compiler")
            with interrupts.deferred(unless_repeated=True), interrupts.garbage_collected():
                code = compiler.compile_kernel(self.function, signature, checked, self.rewrite)
                cache.store(key, code)
            return loader.link(key, code)

    def bound(self, *args: Any) -> Callable[[], None]:
        """Compile now, and return a function that runs the kernel on these arguments."""
        words: list[int | View] = []
        signature = flatten(args, words)
        assert isinstance(signature, TupleKind)
        block = np.array([self._address_of(word) if isinstance(word, View) else word for word in words], np.int64)
        entry = loader.Entry(self.cached_address(signature) or self.address(signature))

        def run(_keep_alive: object = words) -> None:
            if failure := entry(address_of(block), 0, 0, 0):
                raise loader.raised_at(failure)

        return run

    def _address_of(self, view: View) -> int:
        if view.block.bytes is None:
            raise ValueError(f"{self.name} is called on memory that has no place yet; bind it with node.run()")
        return address_of(view.block.bytes) + view.offset

    def __call__(self, *args: Any) -> None:
        """Run on NumPy arrays and numbers. A split kernel takes a `Part` first."""
        padded = [_padded(argument) for argument in args]
        self.bound(*padded)()
        for argument, copy in zip(args, padded):
            if copy is not argument and argument.flags.writeable:
                argument[...] = copy


def _padded(argument: Any) -> Any:
    if not isinstance(argument, np.ndarray) or is_padded(argument):
        return argument
    copy = padded_copy(argument, argument.dtype.newbyteorder("="))
    copy.flags.writeable = argument.flags.writeable
    return copy


def kernel(function: Callable[..., None]) -> Kernel:
    """Compile a function with Numba, to be bound in an op's `prepare` and run inside the native plan.

    It writes its results into arrays that it is given, allocates nothing and returns None. It may call plain Python
    functions, which are compiled with it, and `raise` an exception with a constant message.
    """
    if function.__module__.startswith("litejit."):  # ours keep the C library's `math`, whose rounding some must match
        return Kernel(function)
    with fork_lock:  # the vector forms of `math` are built on this package
        kind: type[Kernel] = importlib.import_module("litejit.kernels.user_kernel").UserKernel
    return kind(getattr(function, "py_func", function))  # `@numba.njit` underneath adds nothing
