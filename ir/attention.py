"""Scaled dot-product attention, and the rotary embedding of its queries and keys."""

from typing import NamedTuple

from .movement import Layout
from .values import Nodes, Value


class Strided(NamedTuple):
    value: Value
    layout: Layout


class Attention(NamedTuple):
    """`softmax(scale * query @ key.T + mask) @ value` in float32. With a `cap`, the scores are `cap * tanh` of those.

    Keys and values are [*heads, slots, columns], with a stride of 1 along one of the last two. The others are
    [*rows, columns], with that stride along the last, and each head takes an equal run of their rows.
    """

    query: Strided
    key: Strided
    value: Strided
    mask: Strided | None  # its value is whole rows, of a number for each slot
    output: Strided
    scale: float
    cap: float | None
    nodes: Nodes = ()

    @property
    def inputs(self) -> tuple[Value, ...]:
        return tuple([each.value for each in (self.query, self.key, self.value, self.mask) if each])

    @property
    def outputs(self) -> tuple[Value, ...]:
        return (self.output.value,)


class Rotary(NamedTuple):
    """Each float32 row `join(a, b)` becomes `join(a * cos - b * sin, b * cos + a * sin)`.

    `a` and `b` are its halves, or its even and odd elements if it is `interleaved`. All are [*rows, columns], with the
    stride 1 along the last. The tables have a column for each element, or for each pair.
    """

    x: Strided
    cos: Strided
    sin: Strided
    output: Value
    interleaved: bool
    nodes: Nodes = ()

    @property
    def inputs(self) -> tuple[Value, ...]:
        return self.x.value, self.cos.value, self.sin.value

    @property
    def outputs(self) -> tuple[Value, ...]:
        return (self.output,)
