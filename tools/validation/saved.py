"""Validates against outputs that were saved earlier.

A recording is an .npz file. `run{k}_in{i}` and `run{k}_out{j}` are the inputs and outputs of invoke k, by position,
and `spread` says how far the peer's own kernels disagreed on each output. Any other .npz or .npy file holds the
outputs of one invoke, by name or position.
"""

import itertools
import os
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...jit import Array
from ..engine import Engine
from ..files.arrays import read_numpy
from ..files.writing import PathLike, npz_bytes, write_whole
from ..inputs.source import GivenInputs, Inputs
from ..model_file.graphs import randomness, with_callees
from ..model_file.model import ModelFile, position_of
from ..model_file.tensors import is_float
from ..peer.worker import invoke
from .measures import WIDENED, Measure, Tolerance
from .report import Validation, status_of
from .sides import Invokes, column


def record(path: PathLike, inputs: Invokes, outputs: Invokes, spreads: Sequence[float]) -> None:
    arrays = {
        f"run{number}_{side}{at}": array
        for side, invokes in (("in", inputs), ("out", outputs))
        for number, each in enumerate(invokes)
        for at, array in enumerate(each)
    }
    write_whole(path, npz_bytes({**arrays, "spread": np.array(spreads)}))


def against_saved(
    model_file: ModelFile, path: PathLike, given: GivenInputs, engine: Engine, tolerance: Tolerance, seed: int | None
) -> Validation:
    try:
        stored = read_numpy(Path(path))
        arrays = stored if isinstance(stored, dict) else {"0": stored}
        if is_recording := "run0_out0" in arrays:
            notes, (inputs, expected) = list[str](), _recording(model_file, arrays, given)
        else:
            names, tensors = model_file.output_names, model_file.outputs
            expected = {position_of(name, "output", names, tensors): [array] for name, array in arrays.items()}
    except ValueError as error:
        raise ValueError(f"{os.fspath(path)}: {error}") from None
    if not is_recording:
        source = Inputs(model_file, given, seed)
        notes, inputs = source.notes, [source.draw()]
    with engine.open(model_file.content) as interpreter:
        actual = [invoke(interpreter, each) for each in inputs]
    spreads = (
        dict(enumerate(arrays["spread"].ravel())) if is_recording and "spread" in arrays and not engine.exact else {}
    )
    checks, unchecked, unseeded = [], [], _unseeded_tensors(model_file) if seed is None else set()
    for at, (name, index) in enumerate(zip(model_file.output_names, model_file.graph.outputs)):
        if at not in expected:
            unchecked.append(f"{name}, which the file does not hold")
        elif index in unseeded:
            unchecked.append(f"{name}, which depends on an unseeded random node")
        else:
            wanted = [_restored(array, model_file.outputs[at].dtype) for array in expected[at]]
            measure = Measure.of(name, model_file.graph, index)
            checks.append(measure.compare(column(actual, at), wanted, tolerance, spreads.get(at, 0)))
            if checks[-1].passed and not measure.compare(column(actual, at), wanted, tolerance).passed:
                notes = [f"{WIDENED}; --exact is the sharper test"]
    status = status_of(checks, bool(checks))
    if status == "mismatch":
        notes.append(
            "only a live peer can show which node diverges, or that it is just rounding (which --exact avoids)"
        )
    return Validation(model_file.name, os.fspath(path), len(inputs), status, checks, None, unchecked, None, notes)


def _recording(
    model_file: ModelFile, arrays: dict[str, Array], given: GivenInputs
) -> tuple[Invokes, dict[int, list[Array]]]:
    if given is not None and (not isinstance(given, list) or given):
        raise ValueError("it holds its own inputs, so no others can be given")
    numbers = list(itertools.takewhile(lambda number: f"run{number}_out0" in arrays, itertools.count()))
    for number in numbers:
        for side, tensors in (("in", model_file.inputs), ("out", model_file.outputs)):
            prefix = f"run{number}_{side}"
            held = {name for name in arrays if name.startswith(prefix)}
            if held != {f"{prefix}{at}" for at in range(len(tensors))}:
                raise ValueError(f"invoke {number} has {len(held)} {side}puts, and the model has {len(tensors)}")
    inputs = [[_restored(arrays[f"run{n}_in{at}"], t.dtype) for at, t in enumerate(model_file.inputs)] for n in numbers]
    return inputs, {at: [arrays[f"run{n}_out{at}"] for n in numbers] for at in range(len(model_file.outputs))}


def _restored(array: Array, dtype: np.dtype[np.generic]) -> Array:
    """Back from the type that stands in for it in a file."""
    if dtype.hasobject and array.dtype.kind == "S":
        return array.astype(object)
    if is_float(dtype) and dtype.type.__module__ != "numpy":
        return array.view(dtype) if array.itemsize == dtype.itemsize else array.astype(dtype)
    return array


def _unseeded_tensors(model_file: ModelFile) -> set[int]:
    found: set[int] = set()
    for node in model_file.graph.operators:
        family = with_callees(model_file.model, node)
        if found.intersection(node.inputs) or any(randomness(inner) == "unseeded" for _, inner in family):
            found.update(node.outputs)
    return found
