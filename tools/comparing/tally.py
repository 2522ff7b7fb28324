"""Sums up how one layer differs from its twin, over many inputs."""

import math
from dataclasses import dataclass

import numpy as np

from ... import schema
from ...jit import Array
from ..model_file.tensors import outside, real_values, scale_of, stored_values

_SMALLEST_MASK = 1e8  # an attention mask's huge number would drown the signal


@dataclass
class Tally:
    tensor: schema.Tensor
    signal: float = 0
    noise: float = 0
    own_noise: float = 0
    input_noise: float = 0  # what the rounding of the node's inputs alone causes
    rounding_noise: float = 0  # what storing the twin's values in this tensor alone causes
    values: int = 0
    clipped: int = 0
    rows: int = 0
    agreeing: int = 0

    def add(self, right: Array, got: Array) -> None:
        right = right.reshape(got.shape)
        counts = np.abs(right) < _SMALLEST_MASK
        self.signal += float(np.square(right[counts], dtype=np.float64).sum())
        self.noise += _noise(right, got)
        self.values += got.size
        if scale_of(self.tensor):
            self.clipped += int(np.count_nonzero(outside(right[counts], self.tensor)))
            self.rounding_noise += _noise(right, real_values(self.tensor, stored_values(self.tensor, right)))
        if got.size and got.ndim and got.shape[-1] > 1:
            self.rows += got.size // got.shape[-1]
            self.agreeing += int(np.count_nonzero(right.argmax(-1) == got.argmax(-1)))

    def add_own(self, unrounded: Array, right: Array, got: Array) -> None:
        """The twin's values from its true inputs and from rounded ones, and this node's from the latter."""
        self.input_noise += _noise(unrounded.reshape(right.shape), right)
        self.own_noise += _noise(right.reshape(got.shape), got)

    @property
    def power(self) -> float:
        return self.signal / (self.values or 1)

    def ratio(self, noise: float) -> float:
        """In decibels."""
        if not noise:
            return math.inf
        return 10 * math.log10(self.signal / noise) if self.signal and noise < math.inf else -math.inf


def _noise(right: Array, got: Array) -> float:
    counts = np.abs(right) < _SMALLEST_MASK
    total = float(np.square(got[counts].astype(np.float64) - right[counts]).sum())
    return math.inf if math.isnan(total) else total
