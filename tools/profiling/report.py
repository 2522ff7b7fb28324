"""What a profile holds."""

from dataclasses import dataclass
from typing import NamedTuple


@dataclass(frozen=True)
class NodeTime:
    """Times are for one invoke: the median over all invokes, and the least."""

    subgraph: int
    index: int
    op: str
    output: str
    shapes: str
    kernels: tuple[str, ...]  # empty if the node was folded, fused into a neighbour or never reached
    seconds: float
    fastest_seconds: float
    operations: int  # multiplications and additions, for convolutions and matrix products

    @property
    def label(self) -> str:
        return f"{self.subgraph}:{self.index}" if self.subgraph else str(self.index)


@dataclass(frozen=True)
class OpTime:
    op: str
    nodes: int
    seconds: float


@dataclass(frozen=True)
class ArenaBlock:
    """Bytes that are alive from one step to another, both included."""

    name: str
    offset: int
    size: int
    first_step: int
    last_step: int


@dataclass(frozen=True)
class Arena:
    """A model has one, and one more wherever a shape depends on data."""

    size: int
    lower_bound: int
    blocks: list[ArenaBlock]


class Span(NamedTuple):
    """One step of the traced invoke, in nanoseconds from its start."""

    node: NodeTime
    kernel: str
    start: float
    end: float


@dataclass(frozen=True)
class Measurements:
    model: str
    threads: int
    invokes: int
    load_seconds: float
    compile_seconds: float  # compiling kernels, or fetching them from the code cache
    prepare_seconds: float
    invoke_seconds: float  # the median of whole invokes, which are not stopped at each step
    fastest_invoke_seconds: float
    nodes: list[NodeTime]
    ops: list[OpTime]
    arenas: list[Arena]
    notes: list[str]

    def share(self, seconds: float) -> float:
        """Of the time of all nodes."""
        return seconds / (sum(op.seconds for op in self.ops) or 1)
