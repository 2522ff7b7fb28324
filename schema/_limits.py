"""Bounds on what a model may ask for."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Limits:
    """The most that a model may ask for. The defaults are generous: lower them for files that you do not trust."""

    tensor_bytes: int = 1 << 34
    """The size of one tensor, dense and unpacked."""
    arena_bytes: int = 1 << 35
    """The arena, and all tensors and tables together, beyond what the file's own weights unpack to."""
    rank: int = 32
    """The dimensions of one tensor. NumPy 1 allows no more than this default."""
    nodes: int = 1_000_000
    """The operators of all subgraphs together. A subgraph counts once for each node that calls it."""
    subgraph_depth: int = 32
    """How deep subgraphs call one another. A model without control flow has depth 1."""
    option_depth: int = 32
    """How deep maps and vectors nest in a custom op's options. A flat map has depth 1."""


DEFAULT_LIMITS = Limits()
