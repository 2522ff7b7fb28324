"""`@kernel`: a function that is compiled once for each kind of arguments, and then found in the code cache."""

import functools
import importlib
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from . import cache, cpu, interrupts, loader, system
from .arguments import TupleKind, describe, flatten
from .collector import without_collector
from .fingerprint import digest_of, toolchain
from .forking import fork_lock
from .lazy import cached_property
from .loader import ALWAYS_CHECKED
from .memory import View, address_of, is_padded, padded_copy

# `rewrite(module, optimise)` changes a kernel's LLVM module before it is optimised.
Rewrite: TypeAlias = Callable[[Any, Callable[[Any], None]], None] | None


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

    @cached_property
    def _digest(self) -> str:
        return digest_of(self.function)

    def key(self, signature: TupleKind, checked: bool) -> str:
        key = self._keys.get((signature, checked))
        if key is None:
            digest = self._digest if self._settled else digest_of(self.function)
            key = cache.key_for(f"{toolchain()} {digest} {describe(signature)} {checked}")
            if self._settled:
                self._keys[signature, checked] = key
        return key

    def compile(self, signature: TupleKind, checked: bool) -> bytes:
        """Its object code. The caller holds the fork lock."""
        system.require_executable_memory()
        with interrupts.deferred():
            # Importing Numba takes half a second, so only a miss pays for it.
            compiler = without_collector(lambda: cpu.compiler_module("litejit.jit.compiler"))
        with interrupts.deferred(unless_repeated=True), interrupts.garbage_collected():
            code: bytes = compiler.compile_kernel(self.function, signature, checked, self.rewrite)
        return code

    def address(self, signature: TupleKind, checked: bool = False) -> int:
        checked = checked or ALWAYS_CHECKED
        key = self.key(signature, checked)
        with fork_lock:
            return loader.find(key) or loader.add(key, self.compile(signature, checked))

    def bound(self, *args: Any) -> Callable[[], None]:
        """Compile now, and return a function that runs the kernel on these arguments."""
        loader.require_runnable()
        words, views, places = list[int](), list[View](), list[int]()
        signature = TupleKind(None, flatten(args, words, views, places))
        for place, view in zip(places, views):
            if view.block.bytes is None:
                raise ValueError(f"{self.name} is called on memory that has no place yet; bind it with node.run()")
            words[place] += address_of(view.block.bytes)
        block, entry = np.array(words, np.int64), loader.Entry(self.address(signature))

        def run(_keep_alive: object = views) -> None:
            if failure := entry(address_of(block), 0, 0, 0):
                raise loader.raised_at(failure)

        return run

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
