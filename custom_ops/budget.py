"""Bounds memory that no tensor's shape accounts for."""

from collections.abc import Sequence

from ..opkit import Node
from ..opkit.node import site_of


class Budget:
    """As many bytes as one tensor may have. Without it, a few nodes that each double a string would fill any memory."""

    def __init__(self, node: Node, what: str = "strings") -> None:
        self._limit = self._left = site_of(node).settings.limits.tensor_bytes
        self._what = what

    def spend(self, nbytes: int) -> None:
        self._left -= nbytes
        if self._left < 0:
            raise ValueError(f"its {self._what} are over the limit `tensor_bytes` of {self._limit}")

    def join(self, parts: Sequence[bytes], separator: bytes = b"") -> bytes:
        self.spend(sum(map(len, parts)) + len(separator) * max(len(parts) - 1, 0))
        return separator.join(parts)
