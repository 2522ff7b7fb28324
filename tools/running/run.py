"""A run, from the user's files to a summary of each output."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from ... import schema
from ...jit import Array
from ..engine import Engine
from ..files.writing import PathLike
from ..inputs.fitting import Reading, Values
from ..inputs.source import GivenInputs, Inputs
from ..model_file.metadata import Labels, label_lines, output_labels
from ..model_file.model import ModelFile, ModelSource, position_of
from ..model_file.tensors import is_float, real_values, scale_of
from ..peer.worker import invoke
from .saving import check_format, save

_MOST_SHOWN = 32


@dataclass(frozen=True)
class Class:
    """It has the `score` that the output gives it or, in a map of classes, the `share` of places that it takes."""

    index: int
    label: str
    score: float | None = None
    share: float | None = None


@dataclass(frozen=True)
class OutputSummary:
    """Its numbers are real values, dequantized where the tensor is quantized."""

    name: str
    type: str
    shape: tuple[int, ...]
    dequantized: bool
    min: float | None  # these three are of the finite values
    mean: float | None
    max: float | None
    not_finite: int
    values: list[Any] | None  # flat, if there are few
    labels: list[str] | None  # of those values, if they are class numbers
    top: list[Class]


@dataclass(frozen=True)
class Run:
    model: str
    outputs: list[OutputSummary]
    notes: list[str]
    _arrays: dict[str, Array] = field(repr=False)

    @property
    def arrays(self) -> dict[str, Array]:
        """The outputs by name, as the model stores them."""
        return self._arrays


def run(
    model: ModelSource,
    inputs: GivenInputs = None,
    *,
    out: PathLike | None = None,
    output: str | int | None = None,
    labels: PathLike | None = None,
    top: int = 5,
    pixels: tuple[float, float] | None = None,
    rate: int | None = None,
    custom_ops: Any = (),
    num_threads: int = 1,
    precision: str = "float32",
    seed: int | None = None,
    signature: str | None = None,
    time_limit: float | None = None,
    values: Values | None = None,
    columns: str | Sequence[str] | None = None,
    exact: bool = False,
    invokes: int = 1,
    advance_like_tensorflow: bool = False,
) -> Run:
    """Invoke a model on arrays or files, with seeded random values for the inputs that are not given.

    `output` keeps one output only. `out` saves the outputs as .npz, .npy, JSON, raw .bin, a C header or a picture.
    `pixels` is the range that a picture is scaled to, and `rate` the sample rate that sound is brought to. `values`
    says whether the numbers for a quantized input are "stored" or "real". `columns` names those to take from a table,
    in the model's order. `exact` uses the reference arithmetic. Of several `invokes`, which share their state and
    random streams, the last one is reported.
    """
    if invokes < 1:
        raise ValueError(f"invokes must be positive, not {invokes}")
    model_file = ModelFile(model, signature)
    kept = list(range(len(model_file.outputs)))
    if output is not None:
        kept = [position_of(output, "output", model_file.output_names, model_file.outputs)]
    if out:
        check_format(Path(out), len(kept))
    given_labels = label_lines(Path(labels).read_bytes()) if labels else None
    source = Inputs(model_file, inputs, seed, Reading(pixels, rate, values, columns))
    engine = Engine(custom_ops, num_threads, seed, exact, time_limit, False, advance_like_tensorflow, precision)
    with engine.open(model_file.content) as interpreter, source.blamed():
        for _ in range(invokes):
            arrays = invoke(interpreter, source.draw())
    results = [(model_file.output_names[at], model_file.outputs[at], arrays[at]) for at in kept]
    notes, summaries = source.notes, []
    for at, (name, tensor, array) in zip(kept, results):
        known = _embedded_labels(model_file, at, notes)
        if given_labels:
            known = _matched(given_labels, tensor, array, known)
        summaries.append(_summary(name, tensor, array, known, top))
    if given_labels and not any(each.labels or (each.top and each.top[0].label) for each in summaries):
        notes.append(f"no output has {len(given_labels)} classes, one for each line of {labels}")
    if out:
        notes.append(save(Path(out), results))
    return Run(model_file.name, summaries, notes, {name: array for name, _, array in results})


def _embedded_labels(model_file: ModelFile, position: int, notes: list[str]) -> Labels | None:
    try:
        return output_labels(model_file.metadata, model_file.content, position)
    except ValueError as error:
        notes.append(str(error))
        return None


def _matched(names: list[str], tensor: schema.Tensor, array: Array, embedded: Labels | None) -> Labels:
    is_plain_integer = array.dtype.kind in "iu" and not scale_of(tensor)
    return Labels(names, embedded.of_values if embedded else is_plain_integer and array.shape[-1:] != (len(names),))


def _summary(name: str, tensor: schema.Tensor, array: Array, labels: Labels | None, top: int) -> OutputSummary:
    values = real_values(tensor, array)
    is_real = values.dtype.kind in "biuf"
    finite = values[np.isfinite(values)].astype(np.float64) if is_real else np.empty(0)
    low, mean, high = (float(each(finite)) if finite.size else None for each in (np.min, np.mean, np.max))
    shown = values.ravel().tolist() if values.size <= _MOST_SHOWN else None
    has_classes = is_real and 0 < finite.size == values.size
    return OutputSummary(
        name=name,
        type=tensor.type.lower(),
        shape=array.shape,
        dequantized=scale_of(tensor) is not None,
        min=low,
        mean=mean,
        max=high,
        not_finite=values.size - finite.size if is_real else 0,
        values=shown,
        labels=[_label(labels, int(v)) for v in shown]
        if has_classes and shown and labels and labels.of_values
        else None,
        top=_top_classes(values, labels, top) if has_classes else [],
    )


def _top_classes(values: Array, labels: Labels | None, top: int) -> list[Class]:
    classes = values.shape[-1] if values.ndim else 1
    if labels and not labels.of_values and len(labels.names) != classes:
        labels = None
    is_one_row = values.size == classes
    if labels and labels.of_values:
        if values.size <= _MOST_SHOWN:
            return []
        indices, counts = np.unique(values.astype(np.int64), return_counts=True)
        scores = counts / values.size
    elif labels and classes > 1 and not is_one_row:
        indices, counts = np.unique(values.argmax(-1), return_counts=True)
        scores = counts / counts.sum()
    elif is_one_row and (labels or _are_probabilities(values)):
        indices, scores = np.arange(classes), values.ravel().astype(np.float64)
    else:
        return []
    best = np.argsort(-scores, kind="stable")[:top]
    kind = "score" if is_one_row and not (labels and labels.of_values) else "share"
    return [Class(int(indices[at]), _label(labels, int(indices[at])), **{kind: float(scores[at])}) for at in best]


def _are_probabilities(values: Array) -> bool:
    """A quantized softmax loses its small terms, so the sum may fall well short of 1."""
    return bool(is_float(values.dtype) and values.size > 1 and values.min() >= 0 and 0.5 < values.sum() < 1.05)


def _label(labels: Labels | None, index: int) -> str:
    return labels.names[index] if labels and 0 <= index < len(labels.names) else ""
