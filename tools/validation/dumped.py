"""Validates against the outputs of one invoke, as a board or another program saved them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...jit import Array
from ..engine import Engine
from ..files.arrays import as_array, is_numpy_file, read_numpy
from ..files.dumps import Dump, decimals_of
from ..files.loading import Loaded, load
from ..files.table import Table
from ..inputs.fitting import Values, are_real, folds, signed, typed
from ..inputs.picking import Wanted, candidates, likeness, pick
from ..inputs.source import Named, explained
from ..model_file.model import ModelFile, position_of
from .expected import difference, outputs_of, report_on, restored, unchecked_outputs
from .measures import Tolerance
from .report import Difference, Validation
from .sides import Invokes

_DECIMALS = range(2, 7)  # with fewer, a number says too little; with more, the default bound covers it


class Saved(NamedTuple):
    name: str
    key: str | int | None
    content: Array | Table | Dump | dict[str, Array]
    notes: list[str]


class _Expected(NamedTuple):
    array: Array
    is_real: bool
    decimals: int  # that were printed


@contextmanager
def _blaming(name: str, notes: list[str]) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        raise ValueError(f"{name}: {explained(error, notes)}") from None


def load_dumps(entries: list[Named]) -> list[Saved]:
    found = []
    for key, source in entries:
        is_file, notes = isinstance(source, str | os.PathLike), list[str]()
        with _blaming(name := os.fspath(source) if is_file else "the given values", notes):
            content = _loaded(Path(source), notes) if is_file else as_array(source)
            if isinstance(content, Path):
                raise ValueError("a picture or a sound is not exact enough to compare with; save the numbers")
        found.append(Saved(name, key, content, notes))
    return found


def _loaded(path: Path, notes: list[str]) -> Loaded | dict[str, Array]:
    """`--save` writes a recording under any name."""
    return read_numpy(path) if is_numpy_file(path) else load(path, notes)


def against_dumps(
    model_file: ModelFile,
    dumps: list[Saved],
    values: Values | None,
    inputs: Invokes,
    engine: Engine,
    tolerance: Tolerance,
    notes: list[str],
) -> tuple[Validation, Invokes]:
    """The report, and litejit's outputs."""
    (actual,) = outputs_of(model_file, engine, inputs)
    wanted = [
        Wanted("output", name, tensor, array.size, values, at)
        for at, (name, tensor, array) in enumerate(zip(model_file.output_names, model_file.outputs, actual))
    ]
    expected: dict[int, _Expected] = {}
    for saved in dumps:
        with _blaming(saved.name, saved.notes):
            for at, content in _placed(model_file, saved, wanted, set(expected)):
                if at in expected:
                    raise ValueError(f"output {wanted[at].name!r} is given twice")
                expected[at] = _fitted(content, wanted[at], actual[at].shape, saved)
                notes += [f"{wanted[at].name}: {note}" for note in (f"expected values from {saved.name}", *saved.notes)]
                saved.notes.clear()
    unchecked = unchecked_outputs(model_file, engine, expected, "the file")
    checks, exact = [], actual
    for at in sorted(expected.keys() - unchecked.keys()):
        check = _compared(model_file, at, actual[at], expected[at], tolerance, notes)
        if not check.passed and check.unit == "steps" and tolerance.steps is None:
            # A board has the reference arithmetic, from which the default kernels drift in a deep model.
            exact = outputs_of(model_file, replace(engine, exact=True), inputs)[0] if exact is actual else exact
            check = _closer(check, _compared(model_file, at, exact[at], expected[at], tolerance, []), notes)
        checks.append(check)
    names = " and ".join(dict.fromkeys(saved.name for saved in dumps))
    return report_on(model_file, names, 1, checks, unchecked, notes), [actual]


def _placed(
    model_file: ModelFile, saved: Saved, wanted: list[Wanted], taken: set[int]
) -> list[tuple[int, Array | Table | Dump]]:
    """The outputs that it holds, by position."""

    def position(key: str | int) -> int:
        return position_of(key, "output", model_file.output_names, model_file.outputs)

    content = saved.content
    if isinstance(content, dict):
        if len(content) != 1 and saved.key is not None:
            raise ValueError(f"it holds {len(content)} arrays, where one is needed")
        if len(content) != 1 or (saved.key is None and len(wanted) > 1):
            return [(position(name), array) for name, array in content.items()]
        (content,) = content.values()
    if saved.key is not None:
        return [(position(saved.key), content)]
    free = [at for at in range(len(wanted)) if at not in taken]
    if not free:
        raise ValueError(f"it is one too many, as the model's outputs are {model_file.output_names}")
    if not isinstance(content, Dump):
        count = (content.values if isinstance(content, Table) else content).size
        return [(next((at for at in free if wanted[at].count == count), free[0]), content)]
    # Each part of a dump serves one output: the one that its label names best, or else the first.
    parts = {at: found for at in reversed(free) if (found := candidates(content, wanted[at]))}
    holders = {tuple(map(id, parts[at])): at for at in sorted(parts, key=lambda at: likeness(parts[at][0], wanted[at]))}
    return [(at, content) for at in sorted(holders.values()) or free[:1]]


def _fitted(content: Array | Table | Dump, wanted: Wanted, shape: tuple[int, ...], saved: Saved) -> _Expected:
    tensor, notes = wanted.tensor, saved.notes
    if isinstance(content, np.ndarray):
        is_printed = saved.name.lower().endswith(".json")
        array, decimals = content, decimals_of(map(str, content.flat)) if is_printed else 0
    else:
        printed = pick(content, wanted, notes) if isinstance(content, Dump) else content
        array, decimals = printed.values, printed.decimals
    if isinstance(content, Table) and content.assumption:
        notes.append(content.assumption)
    array = restored(array, tensor.dtype) if array.dtype.kind in "SVu" else array
    is_open = -1 in (tensor.shape_signature or ())[1:] and array.ndim == len(shape) > 1
    if array.size != wanted.count and not is_open:
        raise ValueError(f"it holds {array.size} values, where the output {wanted.name!r} has {wanted.count}")
    array = array.reshape(shape) if folds(array.shape, shape) else array
    array = signed(array, tensor, wanted.values, notes)
    is_real = are_real(array, tensor, wanted.values, notes, "--against-values")
    if not is_real:
        typed(array, tensor, "output", [])  # so that a refusal names the file
    return _Expected(array, is_real, decimals)


def _compared(
    model_file: ModelFile, at: int, actual: Array, expected: _Expected, tolerance: Tolerance, notes: list[str]
) -> Difference:
    array, is_real, decimals = expected
    check = difference(model_file, at, [actual], [array], is_real, tolerance)
    if check.passed or decimals not in _DECIMALS:
        return check
    rounded = difference(model_file, at, [actual], [array], is_real, tolerance, 10.0**-decimals)
    if rounded != check:
        notes.append(f"{check.name}: the expected values have {decimals} decimals, so the last one may be off by 1")
    return rounded


def _closer(default: Difference, exact: Difference, notes: list[str]) -> Difference:
    if exact.passed:
        notes.append(f"{exact.name}: it matches the reference arithmetic (--exact), so the difference is rounding")
        return replace(default, is_rounding=True)
    notes.append(f"{exact.name}: compared with the reference arithmetic (--exact), as the default kernels differ too")
    return exact
