"""The lifecycle of an op, and the record that gives it a name."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from ..jit import Array
from ..schema import Options

if TYPE_CHECKING:
    from .node import Node


class Op:
    """One instance serves one node. Every method is optional."""

    pure = False
    """Whether the outputs depend on the inputs alone. A pure node with constant inputs runs once, ahead of time."""

    def init(self, options: Options) -> None:
        """Runs once, as the interpreter is built."""

    def _share(self, shared: dict[Hashable, Any]) -> None:
        """Runs after `init`, so that state which several nodes reach can be restored before any is prepared."""

    def prepare(self, node: "Node") -> None:
        """Check the inputs, size the outputs and bind any kernels. Runs again whenever a shape changes."""

    def eval(self, node: "Node") -> None:
        """Runs on every invoke, unless `prepare` bound the node's work."""

    def reset(self) -> None:
        """Forget what earlier invokes left behind. Runs on `reset_all_variables`."""

    def free(self) -> None:
        """Runs exactly once if `init` succeeded, even after a failure."""

    def get_state(self) -> Mapping[str, Array]:
        """What the op carries from one invoke to the next."""
        return {}

    def set_state(self, state: Mapping[str, Array]) -> None:
        """Take back what `get_state` gave."""

    def reseed(self, key: int, counter: int) -> None:
        """Start the op's random numbers afresh from a 64-bit key and a 128-bit counter. It may precede `prepare`."""


@dataclass(frozen=True)
class Definition:
    """An op that a resolver can find."""

    name: str
    create: Callable[[], Op]
    versions: Sequence[int] | None = None  # None accepts any
    types: str = ""  # for the op table
    native: bool = True  # for the op table: whether numeric data stays out of Python
    authored: Any = field(default=None, repr=False, compare=False)  # a user's function or class, which pickles by name

    def accepts(self, version: int) -> bool:
        return self.versions is None or version in self.versions


class _Stateless(Op):
    pure = True

    def __init__(self, prepare: Callable[["Node"], None]) -> None:
        self._prepare = prepare

    def prepare(self, node: "Node") -> None:
        self._prepare(node)


def define(
    name: str, op: Callable[..., Any], newest: int | None = None, types: str = "", native: bool = True
) -> Definition:
    """Define one of our own ops, up to version `newest`.

    `op` is an `Op` class, a `functools.partial` of one, or the prepare function of a pure op.
    """
    is_class = isinstance(getattr(op, "func", op), type)
    create = op if is_class else lambda: _Stateless(op)
    return Definition(name, create, None if newest is None else range(1, newest + 1), types, native)
