"""Graph rewrites: prepared nodes hand their work to a neighbour that can do it on the way."""

from collections.abc import Collection, Sequence

from ...opkit import Node
from ...opkit.slot import Slot
from .batches import split_batches
from .elementwise import fuse_elementwise
from .products import fuse_products


def rewrite(nodes: Sequence[Node], kept: Collection[Slot]) -> None:
    """`kept` holds the tensors that something beyond these nodes reads."""
    fuse_products(nodes, kept)
    split_batches(nodes, kept)  # it binds nodes again, so their steps must still be their own
    fuse_elementwise(nodes, kept)
