"""What a sampler is given: a place in a stream of bits, and something that runs its kernels."""

from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import DTypeLike

from ...jit import Kernel, Part, View, padded_zeros


class Stream(NamedTuple):
    """Read-only uint64 arrays, which kernels read as they run. The counter's low word is first."""

    key: Any
    counter: Any


class Runner(Protocol):
    """A node is one: it binds the kernels into its plan."""

    @property
    def threads(self) -> int: ...

    def scratch(self, shape: int, dtype: DTypeLike) -> View: ...

    def run(self, kernel: Kernel, *args: Any) -> None: ...

    def run_parallel(self, kernel: Kernel, count: int, *args: Any, cycles: float = ...) -> None: ...


class Immediate:
    """Runs each kernel at once, on views of padded arrays."""

    threads = 1

    def scratch(self, shape: int, dtype: DTypeLike) -> View:
        return View.of(padded_zeros(shape, dtype))

    def run(self, kernel: Kernel, *args: Any) -> None:
        kernel.bound(*args)()

    def run_parallel(self, kernel: Kernel, count: int, *args: Any, cycles: float = np.inf) -> None:
        if count:
            self.run(kernel, Part(0, count, 0), *args)
