"""What the validations without a peer share: they have expected outputs, and nothing of the nodes."""

from collections.abc import Container
from dataclasses import replace

import numpy as np

from ...jit import Array
from ..engine import Engine
from ..inputs.fitting import typed
from ..model_file.graphs import randomness, with_callees
from ..model_file.model import ModelFile
from ..model_file.tensors import is_float, levels, outside, real_values, stored_values
from ..peer.worker import invoke
from .measures import Measure, Tolerance
from .report import Difference, Validation, status_of
from .sides import Invokes

_FAR = 1 << 40  # steps


def outputs_of(model_file: ModelFile, engine: Engine, inputs: Invokes) -> Invokes:
    with engine.open(model_file.content) as interpreter:
        return [invoke(interpreter, each) for each in inputs]


def unchecked_outputs(model_file: ModelFile, engine: Engine, held: Container[int], holder: str) -> dict[int, str]:
    """By position, with the reason."""
    unseeded: set[int] = set()
    for node in model_file.graph.operators if engine.seed is None else ():
        family = with_callees(model_file.model, node)
        if unseeded.intersection(node.inputs) or any(randomness(inner) == "unseeded" for _, inner in family):
            unseeded.update(node.outputs)
    found = {}
    for at, (name, index) in enumerate(zip(model_file.output_names, model_file.graph.outputs)):
        if at not in held:
            found[at] = f"{name}, which {holder} does not give"
        elif index in unseeded:
            found[at] = f"{name}, which depends on an unseeded random node"
    return found


def difference(
    model_file: ModelFile,
    at: int,
    actual: list[Array],
    expected: list[Array],
    is_real: bool,
    tolerance: Tolerance,
    resolution: float = 0,
) -> Difference:
    """Of one output from values of any type. `is_real` says that they are real values for a quantized tensor."""
    tensor = model_file.outputs[at]
    measure = Measure.of(model_file.output_names[at], model_file.graph, model_file.graph.outputs[at])
    in_real_terms = tolerance.atol is not None or tolerance.rtol is not None
    if in_real_terms and measure.unit == "steps" and (is_real or is_float(tensor.dtype)):
        measure = Measure(measure.name, "absolute")
        actual, expected = [real_values(tensor, each) for each in actual], [each.astype("f4") for each in expected]
    elif is_real:
        # A value that the tensor cannot hold must not match one that has saturated.
        beyond = [np.nan_to_num(levels(tensor, each), nan=_FAR).clip(-_FAR, _FAR) for each in expected]
        expected = [
            np.where(outside(each, tensor) | np.isnan(each), far, stored_values(tensor, each)).astype(np.int64)
            for each, far in zip(expected, beyond)
        ]
        actual = [each.astype(np.int64) for each in actual]
        resolution = float(np.ptp(levels(tensor, np.array([0, resolution]))))
    else:
        expected = [typed(each, tensor, "output", []) for each in expected]
        resolution = resolution / measure.step if is_float(tensor.dtype) else 0
    return replace(measure, resolution=resolution).compare(actual, expected, tolerance)


def restored(array: Array, dtype: np.dtype[np.generic]) -> Array:
    """Back from the type that stands in for it in a NumPy file."""
    if dtype.hasobject and array.dtype.kind == "S":
        return array.astype(object)
    if is_float(dtype) and dtype.type.__module__ != "numpy":
        return array.view(dtype) if array.itemsize == dtype.itemsize else array.astype(dtype)
    return array


def report_on(
    model_file: ModelFile,
    reference: str,
    invokes: int,
    checks: list[Difference],
    unchecked: dict[int, str],
    notes: list[str],
) -> Validation:
    status, compared = status_of(checks, bool(checks)), sum(check.compared for check in checks)
    return Validation(
        model_file.name, reference, invokes, status, checks, None, [*unchecked.values()], None, notes, compared
    )
