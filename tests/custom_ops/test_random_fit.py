"""Seeded goodness-of-fit tests of every distribution. Each must also reject its own sample once that is skewed."""

import numpy as np
import pytest
from sampling import FLOATS, SEEDS, draws, multinomial, stateful, stateless, stochastic_cast
from scipy import special, stats

from litejit.models import Spec, one_op

COUNT = 400_000
BINS = 32
LEVEL = 1e-4
SKEW = 0.05  # this share of the upper half of a sample is dropped


def assert_fits(categories, chances):
    """A chi-squared test that passes on the categories, and fails on those of a sampler that favours the low ones."""

    def p_value(sample):
        counts = np.bincount(sample, minlength=len(chances))
        return stats.chisquare(counts, chances / chances.sum() * len(sample)).pvalue

    categories = np.ravel(categories).astype(np.int64)
    assert p_value(categories) > LEVEL
    dropped = (categories >= len(chances) / 2) & (np.random.default_rng(0).random(categories.size) < SKEW)
    assert p_value(categories[~dropped]) < LEVEL**2
    # Neighbours must be unrelated, within a block and between blocks.
    for lag in (1, 2, 4):
        assert abs(np.corrcoef(categories[:-lag], categories[lag:])[0, 1]) < 4.5 / np.sqrt(categories.size)


def assert_follows(values, law, rounds_down=False):
    """Bins end where the sample's type rounds, so that 16-bit samples are held to the same test."""
    dtype, bits = values.dtype, f"u{values.dtype.itemsize}"
    edges = law.ppf(np.arange(1, BINS) / BINS).astype(dtype)
    edges = np.unique(edges[edges != 0].astype(np.float64))
    if not rounds_down:
        outward = (edges.astype(dtype).view(bits) + np.array(1, bits)).view(dtype).astype(np.float64)
        edges = (edges + outward) / 2
    values = values.astype(np.float64).ravel()
    assert law.support()[0] - 1e-6 <= values.min() and values.max() <= law.support()[1] + 1e-6
    assert_fits(np.searchsorted(edges, values, "right"), np.diff([0, *law.cdf(edges), 1]))


@pytest.mark.parametrize("dtype", FLOATS)
def test_uniform(dtype):
    for model in (
        stateful("RandomUniform", [COUNT], dtype),
        stateless("StatelessRandomUniformV2", [COUNT], dtype, alg=2),
    ):
        values = draws(model)
        assert_follows(values, stats.uniform(), rounds_down=True)
        assert values.astype(np.float64).max() < 1


@pytest.mark.parametrize("dtype", FLOATS)
def test_normal_and_truncated_normal(dtype):
    assert_follows(draws(stateful("RandomStandardNormal", [COUNT], dtype)), stats.norm())
    assert_follows(draws(stateful("TruncatedNormal", [COUNT], dtype)), stats.truncnorm(-2, 2))


@pytest.mark.parametrize("dtype", FLOATS[1:])  # XLA's float16 rule has only 1024 uniforms to work with
def test_threefry_normal_and_truncated_normal(dtype):
    assert_follows(draws(stateless("StatelessRandomNormalV2", [COUNT], dtype, alg=2)), stats.norm())
    assert_follows(draws(stateless("StatelessTruncatedNormalV2", [COUNT], dtype, alg=2)), stats.truncnorm(-2, 2))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_legacy_uniform_and_normal(dtype):
    assert_follows(draws(stateful("RandomUniform", [COUNT], dtype, options=None)), stats.uniform(), rounds_down=True)
    assert_follows(draws(stateful("RandomStandardNormal", [COUNT], dtype, options=None)), stats.norm())


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("low", "high"),
    [(-2, 2), (-100, 100), (0, np.inf), (-np.inf, 1), (-0.5, 1), (1, 1.4), (1, np.inf), (-4, -2), (40, np.inf)],
)
def test_parameterized_truncated_normal(low, high, dtype):
    model = stateful("ParameterizedTruncatedNormal", [COUNT], dtype, 3, 0.5, 3 + low / 2, 3 + high / 2)
    assert_follows(draws(model), stats.truncnorm(low, high, 3, 0.5))


@pytest.mark.parametrize("length", [1, 7])
def test_parameterized_truncated_normal_with_a_law_for_each_batch(length):
    rng, batches = np.random.default_rng(length), COUNT // 4 // length
    mean, stddev = rng.standard_normal(batches), rng.random(batches) + 0.5
    low = 2 * rng.standard_normal(batches)
    high = low + 0.1 + rng.exponential(2, batches)
    parameters = mean, stddev, mean + low * stddev, mean + high * stddev
    values = draws(stateful("ParameterizedTruncatedNormal", [batches, length], np.float64, *parameters), times=4)
    sign = np.where(low > 0, -1, 1)[:, None]  # keeps the digits of an upper tail
    start, stop, at = (
        special.ndtr(sign * z) for z in (low[:, None], high[:, None], ((values.T - mean[:, None]) / stddev[:, None]).T)
    )
    assert_follows((at - start) / (stop - start), stats.uniform())


@pytest.mark.parametrize("dtype", [np.int32, np.int64])
def test_bounded_integers(dtype):
    for model in (
        stateful("RandomUniformInt", [COUNT], dtype, -7, 13),
        stateless("StatelessRandomUniformIntV2", [COUNT], dtype, -7, 13, alg=2),
        stateful("RandomUniformInt", [COUNT], dtype, -7, 12, options=None),
    ):
        assert_fits(draws(model) + 7, np.ones(20))


@pytest.mark.parametrize("alg", [1, 2])
@pytest.mark.parametrize("dtype", [np.uint32, np.uint64])
def test_every_byte_of_full_integers(dtype, alg):
    values = draws(stateless("StatelessRandomUniformFullIntV2", [COUNT], dtype, alg=alg))
    for column in values.view(np.uint8).reshape(COUNT, -1).T:
        assert_fits(column // 8 ^ column % 8, np.ones(32))


@pytest.mark.parametrize("options", [SEEDS, None])
@pytest.mark.parametrize("rows", [1, COUNT // 2])
def test_multinomial(rows, options):
    logits = np.random.default_rng(0).standard_normal(20).astype(np.float32) + 1000
    drawn = draws(multinomial(np.tile(logits, (rows, 1)), COUNT // rows, options=options))
    assert_fits(drawn, special.softmax(logits.astype(np.float64)))


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("sign", [1, -1])
def test_stochastic_cast_is_unbiased_even_for_the_last_fractions_of_a_type(dtype, sign):
    whole = {2: 32 if dtype != np.float16 else 256, 4: 2**21, 8: 2**30}[np.dtype(dtype).itemsize]
    for below, fraction in ((0, 0.375), (whole, 0.25)):
        rounded = draws(stochastic_cast(np.full(COUNT, sign * (below + fraction), dtype), np.int32))
        assert_fits(rounded * sign - below, np.array([1 - fraction, fraction]))


def seeded(op, dtype, *parameters):
    inputs = [np.int32([COUNT]), np.int32([1, 2]), *map(np.float32, parameters)]
    return draws(one_op(op, inputs, Spec([COUNT], dtype), {}))


def assert_counts_follow(values, law):
    edges = np.setdiff1d(law.ppf(np.arange(1, BINS) / BINS), law.support()[1])
    assert_fits(np.searchsorted(edges, values), np.diff([0, *law.cdf(edges), 1]))


@pytest.mark.parametrize("alpha", [0.1, 0.75, 1, 1.05, 4, 3000])
def test_gamma(alpha):
    assert_follows(seeded("StatelessRandomGammaV2", np.float32, alpha), stats.gamma(alpha))


@pytest.mark.parametrize("rate", [0.6, 9.9, 10, 55, 1e7])
def test_poisson(rate):
    assert_counts_follow(seeded("StatelessRandomPoisson", np.int32, rate), stats.poisson(rate))


@pytest.mark.parametrize(("count", "chance"), [(1, 0.4), (19, 0.5), (20, 0.5), (30, 0.9), (400, 0.8), (1e6, 3e-6)])
def test_binomial(count, chance):
    assert_counts_follow(seeded("StatelessRandomBinomial", np.int32, count, chance), stats.binom(int(count), chance))


def test_each_law_of_a_stateless_truncated_normal():
    lows, highs = np.float32([-3, 0.2, 4]), np.float32([2, 0.9, np.inf])
    inputs = [np.int32([COUNT, 3]), np.int32([1, 2]), np.float32(0), np.float32(1), lows, highs]
    values = draws(one_op("StatelessParameterizedTruncatedNormal", inputs, Spec([COUNT, 3]), {}))[0]
    for column, low, high in zip(values.T, lows, highs, strict=True):
        assert_follows(column, stats.truncnorm(float(low), float(high)))


def test_every_order_of_a_shuffle_is_as_likely():
    orders = draws(one_op("RandomShuffle", [np.arange(4)], Spec([4], np.int64), SEEDS), times=12_000)
    _, counts = np.unique(orders, axis=0, return_counts=True)
    assert len(counts) == 24 and stats.chisquare(counts).pvalue > LEVEL
