"""The lifecycle of an op, and the record that gives it a name."""

import enum
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from ..ir import Role
from ..jit import Array
from ..schema import Options
from .node import Node


class Op:
    """One instance serves one node. Every method is optional."""

    pure = False
    """Whether the outputs depend on the inputs alone. A pure node with constant inputs runs once, ahead of time."""

    def init(self, options: Options) -> None:
        """Runs once, as the interpreter is built."""

    def prepare(self, node: Node) -> None:
        """Check the inputs, size the outputs and bind any kernels. Runs again whenever a shape changes."""

    def eval(self, node: Node) -> None:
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


class SharingOp(Op):
    resource: str | None = None  # names state that all nodes with this name read and write, with no handle

    def share(self, shared: dict[Hashable, Any]) -> None:
        """Runs after `init`, so that state which several nodes reach can be restored before any is prepared."""


class Trait(enum.Flag):
    """What the interpreter may assume of an op."""

    NONE = 0
    SHIPPED = enum.auto()  # it is ours, so it has no traits but those that it declares
    PURE = enum.auto()  # its outputs depend on its inputs alone, and may be worked out ahead of time
    RANDOM = enum.auto()  # it has a stream of its own, which `reseed` sets
    STATEFUL = enum.auto()  # it keeps or changes something else that outlasts an invoke
    FRESH = enum.auto()  # later nodes change the object that it makes, so each run needs a new one


@dataclass(frozen=True)
class Definition:
    """An op that a resolver can find."""

    name: str
    create: Callable[[], Op]
    versions: Sequence[int] | None = None  # None accepts any
    types: str = ""  # for the op table
    native: bool = True  # for the op table: whether numeric data stays out of Python
    authored: Any = field(default=None, repr=False, compare=False)  # a user's function or class, which pickles by name
    traits: Trait = Trait.NONE
    role: Callable[[Options], Role] | None = None

    def accepts(self, version: int) -> bool:
        return self.versions is None or version in self.versions


class _Function(Op):
    def __init__(self, prepare: Callable[[Node], object]) -> None:
        self._prepare = prepare

    def prepare(self, node: Node) -> None:
        self._prepare(node)


def define(
    name: str,
    op: Callable[..., Any],
    newest: int | None = None,
    types: str = "",
    native: bool = True,
    traits: Trait | None = None,
    role: Callable[[Options], Role] | None = None,
) -> Definition:
    """Define one of our own ops, up to version `newest`.

    `op` is a prepare function, which is pure unless `traits` says otherwise. Or it is an `Op` class or a
    `functools.partial` of one, which must give its traits.
    """
    is_class = isinstance(getattr(op, "func", op), type)
    if is_class and traits is None:
        raise TypeError(f"the op {name} is a class, so it must declare its traits")
    create = op if is_class else lambda: _Function(op)
    versions, traits = None if newest is None else range(1, newest + 1), Trait.PURE if traits is None else traits
    return Definition(name, create, versions, types, native, traits=traits | Trait.SHIPPED, role=role)
