"""The sets of inputs that two models are compared on."""

import os
from pathlib import Path

from ..files.loading import READABLE
from ..inputs.source import GivenInputs, Named, entries
from ..units import counted


def cases_of(given: GivenInputs, input_count: int, notes: list[str]) -> list[list[Named]]:
    """A folder stands for each of its files in turn. So do several values for a model with one input."""
    listed = entries(given)
    choices = [[Named(key, value) for value in _expanded(source, notes)] for key, source in listed]
    if input_count == 1 and listed and all(key is None for key, _ in listed):
        return [[each] for group in choices for each in group]
    counts = {len(group) for group in choices} - {1}
    if len(counts) > 1:
        raise ValueError(f"the folders must hold as many files as each other, not {sorted(counts)}")
    return [[group[at % len(group)] for group in choices] for at in range(max(counts, default=1))]


def _expanded(source: object, notes: list[str]) -> list[object]:
    if not (isinstance(source, str | os.PathLike) and (folder := Path(source)).is_dir()):
        return [source]
    shown = (path for path in folder.rglob("*") if not any(p.startswith(".") for p in path.relative_to(folder).parts))
    files = sorted(path for path in shown if path.is_file())
    readable: list[object] = [path for path in files if path.suffix.lower() in READABLE]
    if not readable:
        raise ValueError(f"{folder} holds no file that can be an input, such as .npy, .csv, .bin, .png or .wav")
    if skipped := [path for path in files if path.suffix.lower() not in READABLE]:
        notes.append(
            f"{folder}: skipped {counted(len(skipped), 'file')} that cannot be read, such as {skipped[0].name}"
        )
    return readable
