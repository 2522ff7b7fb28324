"""The inputs of a run: what the user gave, and seeded random values for the rest."""

import math
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from ... import schema
from ...jit import Array
from ...opkit.errors import add_note
from ..files.arrays import as_array
from ..files.dumps import Dump
from ..files.loading import SOUNDS, Loaded, load
from ..files.table import Table
from ..model_file.metadata import input_hints
from ..model_file.model import ModelFile, position_of
from ..units import WARNING, counted
from .fitting import Reading, fit_array, fit_picture, fit_sound
from .picking import Wanted, pick

# Arrays or paths: a list by position, a mapping by name or position, or one on its own.
GivenInputs: TypeAlias = Mapping[Any, Any] | Sequence[Any] | Array | os.PathLike[str] | None

_RECORDED = "run0_in"  # the first inputs of a file from `validate --save`


class Named(NamedTuple):
    """A named input in a list of positional ones."""

    key: str | int | None
    value: Any


class Inputs:
    """Each `draw()` gives one invoke's arrays. `notes` says where they came from and what was done to them."""

    def __init__(
        self, model_file: ModelFile, given: GivenInputs, seed: int | None, reading: Reading | None = None
    ) -> None:
        self._model_file, self._reading = model_file, reading or Reading()
        self._rng = np.random.default_rng(seed or 0)
        self._given: dict[int, Array] = {}
        self.notes: list[str] = []
        for key, source in entries(given):
            self._add(key, source)
        self.random_names = [name for at, name in enumerate(model_file.input_names) if at not in self._given]
        named = zip(model_file.input_names, model_file.inputs)
        self.missing_paths = [name for name, each in named if name in self.random_names and model_file.takes_path(each)]
        if self.random_names:
            self.notes.append(f"{', '.join(self.random_names)}: random values from seed {seed or 0}")

    def draw(self) -> list[Array]:
        tensors = self._model_file.inputs
        if self.missing_paths:  # a random one might name a file of the user's
            raise ValueError(f"the model saves or restores a checkpoint, so give {self.missing_paths[0]!r} a value")
        return [self._given[at] if at in self._given else _random(each, self._rng) for at, each in enumerate(tensors)]

    @contextmanager
    def blamed(self) -> Iterator[None]:
        """Random values may be no valid index or rate, so a failure says that they were used."""
        try:
            yield
        except RuntimeError as error:
            if self.random_names and ", invoke: " in str(error):
                add_note(error, f"(the values of {', '.join(self.random_names)} were random; try real ones)")
            raise

    def _add(self, key: str | int | None, source: Any) -> None:
        is_file = isinstance(source, str | os.PathLike)
        notes: list[str] = []
        try:
            loaded = load(Path(source), notes, self._reading.column_names) if is_file else as_array(source)
            if isinstance(loaded, Table) and key is None:
                loaded = self._by_column(loaded, notes) or loaded
            if isinstance(loaded, dict) and f"{_RECORDED}0" in loaded:
                loaded = {name.removeprefix(_RECORDED): loaded[name] for name in loaded if name.startswith(_RECORDED)}
            if isinstance(loaded, dict) and len(loaded) == 1 and (key is not None or len(self._model_file.inputs) == 1):
                (loaded,) = loaded.values()
            if isinstance(loaded, dict) and (key is not None or not loaded):
                raise ValueError(f"it holds {len(loaded)} arrays, where one is needed")
            for name, value in loaded.items() if isinstance(loaded, dict) else [(key, loaded)]:
                at = self._position(name)
                self._given[at] = self._fit(value, at, notes)
                origin = [f"from {os.fspath(source)}"] if is_file else []
                self.notes += [f"{self._model_file.input_names[at]}: {note}" for note in origin + notes]
                notes = []
                if isinstance(value, Table) and value.assumption:
                    self.notes.append(
                        f"{WARNING}{self._model_file.input_names[at]}: {value.assumption}, as the model has no names "
                        "for them. If its order is another, the results are wrong; state it with --columns"
                    )
        except ValueError as error:
            what = os.fspath(source) if is_file else "an input" if key is None else f"input {key!r}"
            raise ValueError(f"{what}: {explained(error, notes)}") from None

    def _by_column(self, table: Table, notes: list[str]) -> dict[str, Array]:
        """A model of tabular data may have an input for each column."""
        inputs = {name.casefold(): name for name in self._model_file.input_names}
        named = {inputs[name.casefold()]: at for at, name in enumerate(table.names) if name.casefold() in inputs}
        if len(named) < 2:
            return {}
        if others := [repr(name[:40]) for at, name in enumerate(table.names) if at not in named.values()]:
            notes.append(f"skipped {counted(len(others), 'column')} that no input is named after, such as {others[0]}")
        return {name: table.values[:, at] for name, at in named.items()}

    def _position(self, key: str | int | None) -> int:
        names = self._model_file.input_names
        if key is None:
            free = next((at for at in range(len(names)) if at not in self._given), None)
            if free is None:
                raise ValueError(f"it is one too many, as the model's inputs are {names}")
            return free
        at = position_of(key, "input", names, self._model_file.inputs)
        if at in self._given:
            raise ValueError(f"input {names[at]!r} is given twice")
        return at

    def _fit(self, value: Loaded, at: int, notes: list[str]) -> Array:
        tensor, name, reading = self._model_file.inputs[at], self._model_file.input_names[at], self._reading
        if isinstance(value, Dump):
            wanted = Wanted("input", name, tensor, math.prod(tensor.shape), reading.values, at)
            value = pick(value, wanted, notes).values
        if isinstance(value, Table):
            try:
                return fit_array(value.values, tensor, reading, notes)
            except ValueError:
                notes += [f"{value.assumption}; choose them with --columns"] * bool(value.assumption)
                raise
        if isinstance(value, np.ndarray):
            return fit_array(value, tensor, reading, notes)
        fit = fit_sound if value.suffix.lower() in SOUNDS else fit_picture
        return fit(value, tensor, input_hints(self._model_file.metadata, at), reading, notes)


def entries(given: GivenInputs) -> list[Named]:
    """Named ones go first, so that the others fill the places that are left."""
    if isinstance(given, Mapping):
        return [Named(*item) for item in given.items()]
    listed = [given] if isinstance(given, str | os.PathLike | np.ndarray) else given or ()
    found = [each if isinstance(each, Named) else Named(None, each) for each in listed]
    return sorted(found, key=lambda entry: entry.key is None)


def explained(error: ValueError, notes: list[str]) -> str:
    """How a file was read may be why it does not fit."""
    return f"{error} ({'; '.join(notes)})" if notes else str(error)


def _random(tensor: schema.Tensor, rng: np.random.Generator) -> Array:
    dtype, shape = tensor.dtype, tensor.shape
    values: Any
    if dtype.hasobject:
        values = np.asarray(rng.integers(1000, size=shape)).astype(bytes)
    elif dtype.kind == "b":
        values = rng.random(shape) < 0.5
    elif dtype.kind in "iu" and dtype.itemsize <= 2:
        values = rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, endpoint=True)
    elif dtype.kind in "iu":  # likely indices, or a count
        values = rng.integers(2, size=shape) if shape else 1
    elif dtype.kind == "c":
        values = rng.standard_normal(shape) + 1j * rng.standard_normal(shape)
    else:  # a lone number is likely a temperature or a rate
        values = rng.standard_normal(shape) if shape else rng.uniform(0.5, 1)
    return np.asarray(values).astype(dtype)
