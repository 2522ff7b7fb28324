"""Ops whose output has as many rows as they find."""

import numpy as np

from ...opkit import Node, define
from .operands import ANY


def where(node: Node) -> None:
    (condition,), output = node.require(1), node.output
    if condition.dtype.hasobject:
        raise ValueError(f"{condition!r} is {condition.type.lower()}, and this op takes numbers")
    output.require_dtype(np.int64)
    output.set_dynamic()
    node.run_python(lambda: output.assign(np.argwhere(condition.data).astype(np.int64, copy=False)))


def unique(node: Node) -> None:
    """Values come in the order in which they first appear."""
    (x,), (values, positions) = node.require(1, outputs=2), node.outputs
    x.require_rank(1)
    values.require_dtype(x.dtype)
    positions.require_dtype(np.int32, np.int64)
    positions.resize(x.shape)
    values.set_dynamic()

    def find() -> None:
        _, firsts, groups = np.unique(x.data, return_index=True, return_inverse=True, equal_nan=False)
        values.assign(x.data[np.sort(firsts)])
        positions.assign(firsts.argsort().argsort()[groups].astype(positions.dtype))

    node.run_python(find)


OPS = [
    define("WHERE", where, 2, "any number", native=False),
    define("UNIQUE", unique, 1, ANY, native=False),
]
