"""A dynamic-range node rounds its float inputs to 8 bits, and runtimes round differently.

How much that may change the result is measured, by moving the inputs as far as the rounding does.
"""

from collections.abc import Iterator

import numpy as np

from ... import schema
from ...jit import Array
from ..model_file.graphs import with_callees
from ..model_file.tensors import is_float
from .measures import ordinary_sizes
from .sides import Invokes

_STEPS = 127  # from zero to the largest value
_DRAWS = 2


def is_dynamic_range(model: schema.Model, node: schema.Operator) -> bool:
    """Whether it, or a node that it calls, takes float activations with quantized weights."""
    for graph, inner in with_callees(model, node):
        tensors = [graph.tensors[at] for at in inner.inputs if at >= 0]
        has_weights = any(each.quantization and each.dtype.kind in "iu" for each in tensors[1:])
        if has_weights and is_float(tensors[0].dtype):
            return True
    return False


def jittered(inputs: Invokes, exact: bool) -> Iterator[Invokes]:
    """Moved by up to half a step, as on another grid. `exact` runs share the grid, so only their ties may differ."""
    reach = 1e-3 if exact else 0.5
    for seed in range(_DRAWS):
        for sign in (1, -1):  # one of the two crosses each tie
            rng = np.random.default_rng(seed)
            yield [[_moved(array, sign * reach, rng) for array in arrays] for arrays in inputs]


def _moved(array: Array, steps: float, rng: np.random.Generator) -> Array:
    if not is_float(array.dtype):
        return array
    step = ordinary_sizes(array).max(initial=0) / _STEPS
    return np.asarray(array + steps * step * rng.uniform(-1, 1, array.shape), array.dtype)
