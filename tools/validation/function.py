"""Validates against any function of the inputs, such as the model that was converted."""

import inspect
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ...jit import Array
from ..engine import Engine
from ..model_file.model import ModelFile, position_of
from ..model_file.tensors import is_float, real_values, scale_of
from .expected import difference, outputs_of, report_on, unchecked_outputs
from .measures import Tolerance
from .report import Validation
from .sides import Invokes, column

_LITERT_STEPS = ("RANDOM_UNIFORM", "RANDOM_STANDARD_NORMAL")  # their streams advance less than TensorFlow's
# Converters shuffle a model's inputs and outputs, but number them in the source's order.
_NUMBERED = re.compile(
    r"(?:serving_default_)?(?:args|inputs?|output|Identity|\w*PartitionedCall)(?:_(\d+))?(?::(\d+))?"
)


def against_function(
    model_file: ModelFile,
    function: Callable[..., Any],
    inputs: Invokes,
    engine: Engine,
    tolerance: Tolerance,
    notes: list[str],
) -> tuple[Validation, Invokes]:
    """The report, and litejit's outputs."""
    own_name = getattr(function, "__name__", "")
    name = f"the reference {own_name if own_name.isidentifier() else 'function'}"
    actual, call = outputs_of(model_file, engine, inputs), _caller(function, model_file.input_names, notes)
    if any(map(scale_of, model_file.inputs)):
        notes.append("the reference was given real values for the quantized inputs")
    results = []
    for arrays in inputs:
        try:
            result = call(
                [np.array(real_values(t, a) if scale_of(t) else a) for t, a in zip(model_file.inputs, arrays)]
            )
        except Exception as error:
            failure = f"{type(error).__name__}: {' '.join(str(error).split())}"
            report = report_on(model_file, name, len(inputs), [], {}, notes)
            return replace(report, status="peer failed", peer_failure=failure), actual
        results.append(_by_position(model_file, result, notes))
    held = [at for at in results[0] if all(at in each for each in results)]
    unchecked, checks = unchecked_outputs(model_file, engine, held, "the reference"), []
    for at in sorted(set(held) - set(unchecked)):
        ours = column(actual, at)
        theirs = [_shaped_like(each[at], array) for each, array in zip(results, ours)]
        is_real = is_float(theirs[0].dtype) and scale_of(model_file.outputs[at]) is not None
        try:
            checks.append(difference(model_file, at, ours, theirs, is_real, tolerance))
        except ValueError as error:
            raise ValueError(f"{name}, for the output {model_file.output_names[at]!r}: {error}") from None
    is_reduced = any(
        t.quantization or t.type == "FLOAT16" for graph in model_file.model.subgraphs for t in graph.tensors
    )
    if is_reduced and not all(check.passed for check in checks):
        notes.append(
            "the model is quantized, so it cannot equal a float source; set the error that you accept with --steps, "
            "--atol or --rtol, and find where it arises with `litejit compare`"
        )
    draws = any(node.name in _LITERT_STEPS for graph in model_file.model.subgraphs for node in graph.operators)
    if draws and not engine.advance_like_tensorflow and not all(check.passed for check in checks):
        notes.append("past its first run, a builtin random node follows TensorFlow only with --advance-like-tensorflow")
    return report_on(model_file, name, len(inputs), checks, unchecked, list(dict.fromkeys(notes))), actual


def _source_order(names: list[str]) -> list[int]:
    found = [match for name in names if (match := _NUMBERED.fullmatch(name))]
    if len(found) < len(names):
        return list(range(len(names)))
    return sorted(range(len(names)), key=lambda at: (int(found[at][1] or 0), int(found[at][2] or 0)))


def _takes_keywords(function: Callable[..., Any], names: list[str]) -> bool:
    if structure := getattr(function, "structured_input_signature", None):  # a SavedModel's signature
        return set(names) <= set(structure[1])
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # a function in C may not say
        return False
    named = {each.name for each in parameters if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)}
    return set(names) <= named or [each.kind for each in parameters] == [inspect.Parameter.VAR_KEYWORD]


def _caller(function: Callable[..., Any], names: list[str], notes: list[str]) -> Callable[[list[Array]], Any]:
    """By name where the function knows the model's names, and otherwise by position."""
    plain = [re.sub(r"^serving_default_|:0$", "", name) for name in names]
    if len(set(plain)) == len(plain) and _takes_keywords(function, plain):
        return lambda arrays: function(**dict(zip(plain, arrays)))
    order = _source_order(names)
    owner = getattr(function, "__self__", function)  # of a method such as `predict`
    is_keras = hasattr(owner, "layers") and hasattr(owner, "count_params") and len(names) > 1
    if is_keras:  # it takes one argument, in the structure that it was built with
        structure = getattr(owner, "input", None)
        if isinstance(structure, Mapping) and set(structure) == set(plain):
            return lambda arrays: function(dict(zip(plain, arrays)))
        if sorted(own := [each.name for each in getattr(owner, "inputs", None) or ()]) == sorted(plain):
            order = [plain.index(name) for name in own]
    if len(names) > 1:
        notes.append(f"the reference was given the inputs in this order: {', '.join(names[at] for at in order)}")
    if is_keras:
        return lambda arrays: function([arrays[at] for at in order])
    return lambda arrays: function(*(arrays[at] for at in order))


def _by_position(model_file: ModelFile, result: Any, notes: list[str]) -> dict[int, Array]:
    """An output that is left out of a dictionary, or is None, is not compared."""
    names = model_file.output_names
    if isinstance(result, Mapping) and len(result) == len(names) == 1:
        result = list(result.values())
    if isinstance(result, Mapping):
        found = {position_of(key, "output", names, model_file.outputs): value for key, value in result.items()}
    else:
        is_sequence = isinstance(result, list | tuple) and (len(names) > 1 or any(hasattr(v, "shape") for v in result))
        listed, order = result if is_sequence else [result], _source_order(names)
        if len(listed) != len(names):
            raise ValueError(f"the reference returned {len(listed)} arrays, and the model's outputs are {names}")
        if len(names) > 1:
            notes.append(f"the reference's results were taken in this order: {', '.join(names[at] for at in order)}")
        found = dict(zip(order, listed))
    # A copy, as the function may reuse its buffers. PyTorch's tensors must leave their graph first.
    detached = {at: value.detach().cpu() if hasattr(value, "detach") else value for at, value in found.items()}
    return {at: np.asarray(value).copy() for at, value in detached.items() if value is not None}


def _shaped_like(theirs: Array, ours: Array) -> Array:
    return theirs.reshape(ours.shape) if theirs.squeeze().shape == ours.squeeze().shape else theirs
