"""Reasons why outputs that match may prove little."""

import numpy as np

from ... import schema
from ...jit import Array
from ..model_file.model import ModelFile
from ..model_file.tensors import is_float, scale_of
from .sides import Invokes, column

_SATURATED = 0.9  # the share of values
_NEAR = 1e-6  # the least error that is allowed in a float
_MOST_NAMED = 3


def caveats(model_file: ModelFile, outputs: Invokes, random_names: list[str]) -> tuple[str, ...]:
    """`random_names` are the inputs that the user did not give."""
    flaws = [
        f"{name} {flaw}"
        for at, (name, tensor) in enumerate(zip(model_file.output_names, model_file.outputs))
        if outputs and (flaw := _flaw(tensor, column(outputs, at), bool(random_names)))
    ]
    found = [f"the output {_listed(flaws, '; ')}, so a match proves little"] if flaws else []
    tensors = dict(zip(model_file.input_names, model_file.inputs))
    indices = [name for name in random_names if _holds_indices(tensors[name])]
    if indices and _looks_up(model_file.model):
        found.append(f"{_listed(indices, ', ')} held only 0 and 1, so most rows of the model's tables were never read")
    if found and random_names:
        example = " ".join(f"{name}=FILE" for name in random_names[:_MOST_NAMED])
        kinds = "token ids, positions and masks of a real prompt" if indices else "a picture, a sound or saved features"
        found.append(f"in place of random inputs, give real ones, such as {kinds}: {example}")
    return tuple(found)


def _listed(items: list[str], separator: str) -> str:
    rest = len(items) - _MOST_NAMED
    return separator.join(items[:_MOST_NAMED]) + f" (and {rest} more)" * (rest > 0)


def _holds_indices(tensor: schema.Tensor) -> bool:
    return tensor.dtype.kind in "iu" and tensor.dtype.itemsize > 2 and bool(tensor.shape)


def _looks_up(model: schema.Model) -> bool:
    return any("GATHER" in n.name or "EMBEDDING" in n.name for graph in model.subgraphs for n in graph.operators)


def _flaw(tensor: schema.Tensor, arrays: list[Array], is_random: bool) -> str:
    values = np.concatenate([array.ravel() for array in arrays])
    if not values.size:
        return "is empty"
    if is_float(values.dtype):
        values = values.astype(np.float64)
        if share := np.mean(~np.isfinite(values)):
            return f"is not finite: {100 * share:.3g}% of it is NaN or infinite"
    if not is_random:
        return ""
    if values.size > 1 and (values == values[0]).all():
        return f"is constant: every value is {values[0]}"
    if scale_of(tensor):
        limits = np.iinfo(values.dtype)
        if (share := np.isin(values, [limits.min, limits.max]).mean()) >= _SATURATED:
            return f"is saturated: {share:.0%} of it is {limits.min} or {limits.max}"
    elif is_float(values.dtype):
        sizes = np.abs(values)
        if (share := np.mean((sizes <= _NEAR) | (np.abs(sizes - 1) <= _NEAR))) >= _SATURATED:
            return f"is saturated: {share:.0%} of it is 0, 1 or -1"
    if len(arrays) > 1 and all(np.array_equal(array, arrays[0]) for array in arrays):
        return "is constant: it is the same for every input"
    return ""
