"""What an instruction is lowered with."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from ...jit import Array, Kernel
from ...jit.steps import Binder
from ...opkit.open_sizes import OpenSizes
from ...opkit.settings import Settings

T = TypeVar("T")


class Builder(Binder):
    def __init__(self, owner: Any, settings: Settings) -> None:
        super().__init__(owner, settings.threads, settings.limits.arena_bytes)
        self.open: OpenSizes | None = getattr(owner, "open_sizes", None)
        self.reference, self._weights = settings.reference, settings.weights
        self.packings: list[tuple[Sequence[Array], Hashable, Any]] = []

    def packed(self, constants: Sequence[Array], layout: Hashable, pack: Callable[[], T]) -> T:
        """From the weight store."""
        self.packings.append((constants, layout, result := self._weights.packed(constants, layout, pack)))
        return result

    @property
    def has_open_images(self) -> bool:
        """Whether more than the batch will change."""
        return self.open is not None and self.open.inner

    def run_any(self, kernels: Sequence[Kernel], count: int, *args: Any, cycles: float) -> None:
        """Run the first kernel in parallel. The others take its place at other sizes, and are compiled with it."""
        if count > 0:
            self.run_parallel(kernels[0], count, *args, cycles=cycles)
            self.steps[-1].relatives = kernels[1:]
