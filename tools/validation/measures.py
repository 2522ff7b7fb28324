"""The distance between two runtimes' tensors, each in its own terms."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import ml_dtypes
import numpy as np

from ... import schema
from ...jit import Array
from ..model_file.tensors import is_float, scale_of
from .report import Difference, Unit

# The peer's own kernels disagree with one another. We may be this many times as far from its reference as they are.
_SPREAD_FACTOR = 3
WIDENED = f"the peer's own kernels disagree on this model, so {_SPREAD_FACTOR} times their spread is allowed"
_FALSE_ALARM = 1e-6  # the chance that equal distributions are told apart
_SMALLEST_ATOL = 1e-6
_SMALLEST_MASK = 1e8


@dataclass(frozen=True)
class Tolerance:
    """None leaves a bound to the defaults, which the peer's own spread may widen."""

    steps: int | None = None
    atol: float | None = None
    rtol: float | None = None


@dataclass(frozen=True)
class Measure:
    name: str
    unit: Unit
    step: float = 1  # the size of a quantization step in the tensor's own numbers
    resolution: float = 0  # of the expected values, if they were printed with few decimals

    @classmethod
    def of(cls, name: str, graph: schema.Subgraph, index: int) -> "Measure":
        tensor = graph.tensors[index]
        if tensor.dtype.kind in "iu" and tensor.quantization:
            return cls(name, "steps")
        if not (is_float(tensor.dtype) or tensor.dtype.kind == "c"):
            return cls(name, "values")
        for node in graph.operators:
            is_dequantized = node.name == "DEQUANTIZE" and index in node.outputs and node.inputs
            if is_dequantized and (single := scale_of(graph.tensors[node.inputs[0]])):
                return cls(name, "steps", single[0])
        return cls(name, "absolute")

    def is_fixed(self, tolerance: Tolerance) -> bool:
        if self.unit == "absolute":
            return tolerance.atol is not None or tolerance.rtol is not None
        return tolerance.steps is not None

    def spread(self, others: Sequence[Array], expected: Sequence[Array]) -> float:
        """How far the results of the peer's other kernels are, where a distance can be put on that."""
        errors = [self._errors(other, wanted) for other, wanted in zip(others, expected) if other.shape == wanted.shape]
        sizes = [each.sum() if self.unit == "values" else each[np.isfinite(each)].max(initial=0) for each in errors]
        return float(max(sizes, default=0))

    def compare(
        self, actual: Sequence[Array], expected: Sequence[Array], tolerance: Tolerance, spread: float = 0
    ) -> Difference:
        """The worst of several invokes."""
        slack = 0 if self.is_fixed(tolerance) else max(_SPREAD_FACTOR * spread, self.resolution)
        found = [self._compare(*pair, tolerance, slack, number) for number, pair in enumerate(zip(actual, expected))]
        worst = max(found, key=lambda difference: (not difference.passed, difference.error))
        return replace(worst, compared=sum(each.compared for each in found))

    def _compare(self, actual: Array, expected: Array, tolerance: Tolerance, slack: float, invoke: int) -> Difference:
        if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
            got, wanted = (f"{array.dtype} {list(array.shape)}" for array in (actual, expected))
            return Difference(self.name, "shape", math.inf, 0, f"invoke {invoke} gives {got}, not {wanted}")
        if not expected.size:
            return Difference(self.name, self.unit, 0, 0, "it is empty")
        errors = self._errors(actual, expected)
        allowed = np.maximum(self._allowed(expected, tolerance), slack)
        failing = errors > allowed
        at = int(np.argmax(errors * 1.0 if not failing.any() else np.where(failing, errors, -1)))
        place = [int(each) for each in np.unravel_index(at, expected.shape)]
        where = f"invoke {invoke}, at {place}: {actual.flat[at]!s}, expected {expected.flat[at]!s}"
        if over := np.count_nonzero(failing):
            where += f"; {over} of {expected.size} values {'is' if over == 1 else 'are'} over the bound"
        error = errors.sum() if self.unit == "values" else errors[at]
        return Difference(
            self.name, self.unit, float(error), float(allowed[at]), where if error else "", compared=expected.size
        )

    def _errors(self, actual: Array, expected: Array) -> Array:
        """Flat. NaN matches NaN, and is infinitely far from all else."""
        actual, expected = actual.ravel(), expected.ravel()
        same = (actual == expected) | ((actual != actual) & (expected != expected))
        if self.unit == "values":
            return np.asarray(~same, np.float64)
        if is_float(expected.dtype):
            same |= _clamped(actual) == _clamped(expected)
        with np.errstate(all="ignore"):
            errors = np.abs(_wide(actual) - _wide(expected)) / self.step
        errors = np.where(same, 0, np.where(np.isnan(errors), np.inf, errors))
        return np.round(errors, 2) if self.unit == "steps" else errors

    def _allowed(self, expected: Array, tolerance: Tolerance) -> Array:
        if self.unit != "absolute":
            steps = 1 if tolerance.steps is None else tolerance.steps
            return np.full(expected.size, steps if self.unit == "steps" else 0, np.float64)
        sizes = np.nan_to_num(np.abs(_wide(expected.ravel())), nan=0, posinf=0)
        if self.is_fixed(tolerance):
            return np.asarray((tolerance.atol or 0) + (tolerance.rtol or 0) * sizes)
        # A sum that nearly cancels keeps the rounding of its terms, whose size the median stands for.
        typical = float(np.median(ordinary)) if (ordinary := ordinary_sizes(expected)).size else 0
        rtol = {"float16": 2e-3, "bfloat16": 2e-2}.get(expected.dtype.name, 1e-4)
        return np.asarray(np.maximum(rtol * sizes + rtol * typical, _SMALLEST_ATOL))


def _wide(array: Array) -> Array:
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def _clamped(array: Array) -> Array:
    """LiteRT's reference kernels clamp infinities to the largest float, even with no activation. XNNPACK does not."""
    largest = float(ml_dtypes.finfo(array.dtype).max)  # type: ignore[no-untyped-call]
    return np.clip(_wide(array), -largest, largest)


def ordinary_sizes(array: Array) -> Array:
    """The sizes of the values, without zeros and without the huge number that an attention mask repeats."""
    sizes = np.abs(_wide(array.ravel()))
    huge, counts = np.unique(sizes[np.isfinite(sizes) & (sizes >= _SMALLEST_MASK)], return_counts=True)
    return np.concatenate([sizes[(sizes > 0) & (sizes < _SMALLEST_MASK)], huge[counts == 1]])


def with_overflows_of(other: Array, actual: Array, expected: Array) -> Array:
    """`expected`, but with each infinity or NaN that `actual` shares with the result of the peer's other kernels."""
    if not (is_float(expected.dtype) and other.shape == actual.shape == expected.shape):
        return expected
    shared = (np.isinf(actual) & (actual == other)) | (np.isnan(actual) & np.isnan(other))
    return np.where(shared, other, expected)


def compare_distributions(name: str, ours: Array, theirs: Array) -> Difference:
    """The two-sample Kolmogorov-Smirnov test."""
    ours, theirs = (np.sort(each.astype(np.float64), axis=None) for each in (ours, theirs))
    points = np.concatenate([ours, theirs])
    below = [np.searchsorted(each, points, side="right") / each.size for each in (ours, theirs)]
    allowed = math.sqrt(math.log(2 / _FALSE_ALARM) / 2 * (1 / ours.size + 1 / theirs.size))
    where = f"{ours.size} samples, mean {ours.mean():.3g}, expected {theirs.mean():.3g}"
    return Difference(
        name, "distribution", float(np.abs(below[0] - below[1]).max()), allowed, where, compared=ours.size
    )
