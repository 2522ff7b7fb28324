"""A graph before Prepare, for the passes that must act while no shape is known. Tensors go by their indices."""

from collections.abc import Callable, Hashable, Sequence, Set
from typing import Any, Literal, NamedTuple, TypeAlias

from .. import schema
from .regions import Instruction
from .values import Value

# What a node is sure to do, whatever its shapes: take the box at a corner with a size, join along the first axis,
# change a shape, add, or what `ReplaceRow` does.
Role: TypeAlias = Literal["slice", "join", "reshape", "add"] | None


class Effects(NamedTuple):
    """Of a node in a graph that runs once for each sample."""

    varies: bool  # with the same inputs, from one sample to the next
    reads: Set[Hashable] = frozenset()  # of the things that change in place
    writes: Set[Hashable] = frozenset()


class Pending(NamedTuple):
    """A node that is still to be prepared."""

    node: Any
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    role: Role = None
    effects: Effects | None = None
    # Stands in for the op's Prepare. It takes the inputs and the declared output, and makes the output's value.
    describe: Callable[[Sequence[Value], schema.Tensor], Instruction] | None = None


class Outline(NamedTuple):
    tensors: Sequence[schema.Tensor]
    nodes: Sequence[Pending]
    results: tuple[int, ...]
    hoisted: int = 0  # how many nodes at the start give the same results for every sample
