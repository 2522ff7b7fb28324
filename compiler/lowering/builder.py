"""What an instruction is lowered with."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeAlias, TypeVar

from ...ir import Value
from ...jit import Array, Kernel
from ...jit.memory import Block
from ...jit.steps import Binder
from ...opkit.open_sizes import OpenSizes
from ...opkit.settings import Settings

T = TypeVar("T")
Derived: TypeAlias = dict[Block | None, dict[Hashable, Any]]  # what a region's steps have made of each block so far


class Builder(Binder):
    def __init__(self, owner: Any, settings: Settings, derived: Derived | None = None) -> None:
        super().__init__(owner, settings.threads, settings.limits.arena_bytes)
        self.open: OpenSizes | None = getattr(owner, "open_sizes", None)
        self.reference, self.precision, self._weights = settings.reference, settings.precision, settings.weights
        self.packings: list[tuple[Sequence[Array], Hashable, Any]] = []
        self._derived = derived

    def packed(self, constants: Sequence[Array], layout: Hashable, pack: Callable[[], T]) -> T:
        """From the weight store."""
        self.packings.append((constants, layout, result := self._weights.packed(constants, layout, pack)))
        return result

    def digest(self, table: Array | None) -> int | None:
        return self._weights.digest(table)

    def derived(self, source: Value, form: Hashable, bind: Callable[[], T]) -> T:
        """`bind()`, which binds steps that make scratch from a value, unless an earlier instruction has done so."""
        if self._derived is None or source.block is None or source.is_mutable:
            return bind()
        made, key = self._derived.setdefault(source.block, {}), (source.view.offset, source.size, source.dtype, form)
        if key not in made:
            made[key] = bind()
        result: T = made[key]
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
