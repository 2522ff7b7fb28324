"""Stochastic casts to narrow floats, against the list of every value that the type has."""

import ml_dtypes
import numpy as np
import pytest
from random_cases import KEYED
from sampling import draws, philox_words
from scipy import stats

from litejit.models import Spec, one_op

TARGETS = [np.float16, ml_dtypes.bfloat16, ml_dtypes.float8_e5m2, ml_dtypes.float8_e4m3fn]
pytestmark = [pytest.mark.parametrize("dtype", TARGETS), pytest.mark.filterwarnings("ignore::RuntimeWarning")]


def cast(x, dtype):
    model = one_op("StochasticCastToFloat", [Spec(x.shape, x.dtype), *KEYED], Spec(x.shape, dtype), {})
    return draws(model, x)[0].astype(np.float64)


def every_value(dtype):
    size = np.dtype(dtype).itemsize
    return np.arange(256**size, dtype=f"u{size}").view(dtype)


def grid(dtype):
    values = every_value(dtype).astype(np.float64)
    return np.unique(np.abs(values[np.isfinite(values)]))


@pytest.mark.parametrize("source", [np.float16, ml_dtypes.bfloat16, np.float32, np.float64])
def test_a_value_rounds_outward_when_its_word_is_below_its_fraction(dtype, source):
    rng, steps = np.random.default_rng(0), grid(dtype)
    sizes = np.exp2(rng.uniform(np.log2(steps[1]) - 12, np.log2(steps[-1]), 6001))
    x = np.minimum(sizes, float(ml_dtypes.finfo(source).max)).astype(source) * rng.choice([-1, 1], 6001).astype(source)
    key, (low, high), _ = (each.tolist() for each in KEYED)
    words = philox_words(key[0], low + (high << 64), 3001).ravel()
    uniforms = (words.view(np.uint64) / 2.0**64 if source == np.float64 else words / 2.0**32)[: x.size]
    size = np.minimum(np.abs(x.astype(np.float64)), steps[-1])
    above = np.searchsorted(steps, size).clip(1)
    fractions = (size - steps[above - 1]) / (steps[above] - steps[above - 1])
    expected = np.copysign(steps[above - (uniforms >= fractions)], x.astype(np.float64))
    np.testing.assert_array_equal(cast(x, dtype), expected)


def test_the_mean_is_exact_from_below_the_subnormals_to_the_last_step(dtype):
    steps, first_normal, count = grid(dtype), 2 ** ml_dtypes.finfo(dtype).nmant, 200_000
    for below in (0, 1, first_normal - 1, first_normal, np.searchsorted(steps, 1) - 1, len(steps) - 2):
        low, high = steps[below : below + 2]
        for fraction in (2**-10, 0.3, -0.5, 0.97):
            x = np.float32(np.copysign(low + abs(fraction) * (high - low), fraction))
            rounded = cast(np.full(count, x), dtype) * np.sign(fraction)
            ups, chance = rounded == high, (abs(float(x)) - low) / (high - low)
            assert (ups | (rounded == low)).all()
            assert stats.binomtest(int(ups.sum()), count, chance).pvalue > 1e-5


def test_values_of_the_type_pass_unchanged(dtype):
    values = every_value(dtype).astype(np.float32)
    rounded = cast(values, dtype)
    np.testing.assert_array_equal(rounded, values)
    np.testing.assert_array_equal(np.signbit(rounded), np.signbit(values))


@pytest.mark.parametrize("source", [np.float32, np.float64])
def test_finite_values_saturate_and_infinity_does_not(dtype, source):
    before, largest = grid(dtype)[-2:]
    over = np.array([largest + (largest - before) * 0.9, np.finfo(source).max], source).repeat(200)
    np.testing.assert_array_equal(cast(np.stack([over, -over]), dtype), [[largest] * 400, [-largest] * 400])
    specials = np.array([np.inf, -np.inf, np.nan], source)
    np.testing.assert_array_equal(cast(specials, dtype), specials.astype(dtype).astype(np.float64))
