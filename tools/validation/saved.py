"""Validates against a recording of a peer.

A recording is an .npz file. `run{k}_in{i}` and `run{k}_out{j}` are the inputs and outputs of invoke k, by position,
and `spread` says how far the peer's own kernels disagreed on each output.
"""

import itertools
from collections.abc import Sequence

import numpy as np

from ...jit import Array
from ..engine import Engine
from ..files.writing import PathLike, npz_bytes, write_whole
from ..model_file.model import ModelFile
from .expected import outputs_of, report_on, restored, unchecked_outputs
from .measures import WIDENED, Measure, Tolerance
from .report import Validation
from .sides import Invokes, column


def record(path: PathLike, inputs: Invokes, outputs: Invokes, spreads: Sequence[float]) -> None:
    arrays = {
        f"run{number}_{side}{at}": array
        for side, invokes in (("in", inputs), ("out", outputs))
        for number, each in enumerate(invokes)
        for at, array in enumerate(each)
    }
    write_whole(path, npz_bytes({**arrays, "spread": np.array(spreads)}))


def _invokes(model_file: ModelFile, arrays: dict[str, Array]) -> tuple[Invokes, Invokes]:
    """The inputs and the outputs."""
    numbers = list(itertools.takewhile(lambda number: f"run{number}_out0" in arrays, itertools.count()))
    inputs: Invokes = []
    outputs: Invokes = []
    for number in numbers:
        for side, tensors, invokes in (("in", model_file.inputs, inputs), ("out", model_file.outputs, outputs)):
            prefix = f"run{number}_{side}"
            held = {name for name in arrays if name.startswith(prefix)}
            if held != {f"{prefix}{at}" for at in range(len(tensors))}:
                raise ValueError(f"invoke {number} has {len(held)} {side}puts, and the model has {len(tensors)}")
            invokes.append([restored(arrays[f"{prefix}{at}"], each.dtype) for at, each in enumerate(tensors)])
    return inputs, outputs


def against_recording(
    model_file: ModelFile, name: str, arrays: dict[str, Array], engine: Engine, tolerance: Tolerance
) -> tuple[Validation, Invokes]:
    """The report, and litejit's outputs."""
    try:
        inputs, expected = _invokes(model_file, arrays)
    except ValueError as error:
        raise ValueError(f"{name}: {error}") from None
    actual = outputs_of(model_file, engine, inputs)
    spreads = dict(enumerate(arrays["spread"].ravel())) if "spread" in arrays and not engine.exact else {}
    everything = range(len(model_file.outputs))
    unchecked, checks, notes = unchecked_outputs(model_file, engine, everything, "the file"), [], []
    for at in everything:
        if at not in unchecked:
            measure = Measure.of(model_file.output_names[at], model_file.graph, model_file.graph.outputs[at])
            sides = column(actual, at), column(expected, at)
            checks.append(measure.compare(*sides, tolerance, spreads.get(at, 0)))
            if checks[-1].passed and not measure.compare(*sides, tolerance).passed:
                notes = [f"{WIDENED}; --exact is the sharper test"]
    if not all(check.passed for check in checks):
        notes.append(
            "only a live peer can show which node diverges, or that it is just rounding (which --exact avoids)"
        )
    return report_on(model_file, name, len(inputs), checks, unchecked, notes), actual
