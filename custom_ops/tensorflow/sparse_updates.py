"""Changes to some rows of a variable, which is how an optimizer trains an embedding."""

from functools import partial

import numpy as np

from ...builtin_ops.resources import variable_of
from ...opkit import Node, Trait, define
from ..budget import Budget
from .ragged_values import INDEX, operands, require_within

_FLOATS = "FLOAT16 FLOAT32 FLOAT64"


def _scatter(combine: np.ufunc | None, node: Node) -> None:
    types = _FLOATS if combine is np.divide else f"{_FLOATS} {INDEX}"
    handle, indices, updates = operands(node, ["RESOURCE", INDEX, types], [])
    variable = variable_of(handle)

    @np.errstate(all="ignore")
    def step() -> None:
        rows = variable.read()
        if not rows.ndim or updates.dtype != rows.dtype or updates.shape not in ((), indices.shape + rows.shape[1:]):
            raise ValueError(f"{updates!r} does not fit {indices!r} in a variable of {rows.dtype} {list(rows.shape)}")
        require_within(indices, indices.data, len(rows))
        # NumPy is many times faster with one axis of indices and of values.
        width = rows[:1].size
        Budget(node, "places").spend(indices.size * width * rows.itemsize)
        places = (indices.data.reshape(-1, 1).astype(np.int64) * width + np.arange(width)).ravel()
        values = updates.data.ravel() if updates.ndim else updates.data
        if combine is None:
            rows.reshape(-1)[places] = values
        else:
            combine.at(rows.reshape(-1), places, values)

    node.run_python(step)


_COMBINERS: dict[str, np.ufunc | None] = {
    "Add": np.add,
    "Div": np.divide,
    "Max": np.maximum,
    "Min": np.minimum,
    "Mul": np.multiply,
    "Sub": np.subtract,
    "Update": None,
}
OPS = [
    define(
        f"ResourceScatter{name}",
        partial(_scatter, combine),
        types="float16, float32, float64" + ", int32, int64" * (combine is not np.divide),
        native=False,
        traits=Trait.STATEFUL,
    )
    for name, combine in _COMBINERS.items()
]
