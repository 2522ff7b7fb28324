"""Samples as histograms and as a grid of pictures."""

import math
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from ...jit import Array
from ..model_file.tensors import real_values
from ..running.picturing import as_frames, as_pixels, layout, tiled
from ..running.saving import Result
from .sample import OutputStatistics

_BARS = 12
_MOST_PICTURES = 100
_LEAST_WIDTH = 512


@dataclass(frozen=True)
class Histogram:
    title: str
    shares: dict[str, float]


def histograms(statistics: OutputStatistics, values: Array | None, element: int | None) -> list[Histogram]:
    """Of one flat position of an output: by default, the one that varies most. `values` has its real samples."""
    shape, frequencies, mean = statistics.shape, statistics.frequencies, statistics.mean
    size = math.prod(shape)
    if element is not None and element >= size:
        raise ValueError(f"an output of shape {list(shape)} has no element {element}")
    if not size:
        return []
    if element is None:
        element = 0 if statistics.variance is None else int(np.nan_to_num(statistics.variance).argmax())
    place = [int(at) for at in np.unravel_index(element, shape)]
    title, found = f"the value at {place}" if size > 1 else "the value", []
    if frequencies is not None and frequencies.shape != shape:
        return [_classes(title, frequencies[tuple(place)])]
    if values is not None and values.dtype.kind != "c":
        found.append(_values(title, values.reshape(len(values), -1)[:, element]))
    if frequencies is not None and mean is not None and mean.min() >= 0 and np.allclose(mean.sum(-1), 1, atol=0.05):
        title = "the best class" + f" at {place[:-1]}" * (size > shape[-1])
        found.append(_classes(title, frequencies[tuple(place[:-1])]))
    return found


def _classes(title: str, shares: Array) -> Histogram:
    commonest = sorted(at for at in np.argsort(-shares, kind="stable")[:_BARS] if shares[at])
    bars = {str(at): float(shares[at]) for at in commonest}
    return Histogram(title, bars | ({"others": 1 - sum(bars.values())} if np.count_nonzero(shares) > _BARS else {}))


def _values(title: str, column: Array) -> Histogram:
    counts: dict[str, int] = {}
    if column.dtype.hasobject:
        common = Counter(column.tolist()).most_common(_BARS)
        counts = {repr(text.decode(errors="backslashreplace")): count for text, count in common}
    elif (finite := column[np.isfinite(column)].astype(np.float64)).size:
        distinct, times = np.unique(finite, return_counts=True)
        if len(distinct) <= _BARS:
            counts = {f"{value:.9g}": count for value, count in zip(distinct, times)}
        else:
            times, edges = np.histogram(finite, _BARS)
            digits = 3 + max(0, round(math.log10(abs(edges).max() / np.ptp(edges))))
            counts = {f"{a:.{digits}g} to {b:.{digits}g}": count for a, b, count in zip(edges, edges[1:], times)}
    if rest := len(column) - sum(counts.values()):
        counts["others" if column.dtype.hasobject else "not finite"] = rest
    return Histogram(title, {label: float(count / len(column)) for label, count in counts.items()})


def picture_grid(path: Path, results: list[Result]) -> tuple[bytes, str]:
    """The first samples of the first output that is a picture, and a note. A sample that is a batch takes a row."""
    from ..files.pictures import picture_bytes

    for name, tensor, stack in results:
        if (first := as_frames(real_values(tensor, stack[0, ...]))) is None:
            continue
        shown = min(len(stack), max(_MOST_PICTURES // len(first), 1))
        pixels, how = as_pixels(np.stack([np.asarray(as_frames(each)) for each in real_values(tensor, stack[:shown])]))
        grid = tiled(np.concatenate(list(pixels)), len(first) if len(first) > 1 else math.ceil(math.sqrt(shown)))
        zoom = max(_LEAST_WIDTH // max(grid.shape[:2]), 1)
        content = picture_bytes(grid.repeat(zoom, 0).repeat(zoom, 1), path)
        each = (
            f"one on each row, {layout(stack.shape[1:], first)}" if len(first) > 1 else layout(stack.shape[1:], first)
        )
        return content, f"saved {path}: the first {shown} samples of {name}, {each}, {how}"
    shapes = ", ".join(f"{name} is {list(stack.shape[1:])}" for name, _, stack in results)
    raise ValueError(f"cannot write {path}: no output has the shape of a picture ({shapes})")
