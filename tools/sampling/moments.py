"""Running statistics of one output. Joining them in a fixed order gives the same bits wherever each was made."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from ...jit import Array

_MOST_COUNTERS = 1 << 20


@dataclass(frozen=True)
class Moments:
    count: int
    mean: Array
    squares: Array  # the sum of squared distances from the mean
    tallies: Array | None  # of each class, along the last axis

    @classmethod
    def of(cls, values: Array) -> "Moments":
        """From real values, with samples along the first axis."""
        with np.errstate(all="ignore"):
            wide = values.astype(np.result_type(values.dtype, np.float64))
            mean = wide.mean(axis=0)
            wide -= mean
            squares = (wide * wide.conj()).real.sum(axis=0)
        return cls(len(values), np.asarray(mean), np.asarray(squares), _tallies(values))

    def joined(self, other: "Moments") -> "Moments":
        """By the rule of Chan, Golub and LeVeque, which loses nothing to a large mean."""
        count = self.count + other.count
        with np.errstate(all="ignore"):
            gap = other.mean - self.mean
            mean = np.where(np.isfinite(gap), self.mean + gap * (other.count / count), self.mean + other.mean)
            squares = self.squares + other.squares + (gap * np.conj(gap)).real * (self.count * other.count / count)
        return Moments(count, mean, np.asarray(squares), _sum(self.tallies, other.tallies))


def _tallies(values: Array) -> Array | None:
    """Integers are classes themselves. Floats are scores, of which the best along the last axis counts."""
    if not values.size or values.dtype.kind == "c":
        return None
    if values.dtype.kind == "f":
        return _counted(values.argmax(-1), values.shape[-1]) if values.ndim > 1 and values.shape[-1] > 1 else None
    classes = 2 if values.dtype.kind == "b" else int(values.max()) + 1
    return _counted(values, classes) if values.min() >= 0 and classes * values[0].size <= _MOST_COUNTERS else None


def _counted(chosen: Array, classes: int) -> Array:
    flat: Any = chosen.reshape(len(chosen), -1).astype(np.int64)
    flat += classes * np.arange(flat.shape[1])
    return np.bincount(flat.ravel(), minlength=classes * flat.shape[1]).reshape(*chosen.shape[1:], classes)


def _sum(first: Array | None, second: Array | None) -> Array | None:
    if first is None or second is None:
        return None
    narrow, wide = sorted((first, second), key=lambda tallies: tallies.shape[-1])
    total = wide.copy()
    total[..., : narrow.shape[-1]] += narrow
    return total
