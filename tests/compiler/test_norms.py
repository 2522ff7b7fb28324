"""Norms in each converter's spelling become one instruction, and give LiteRT's values."""

import numpy as np
import pytest
from passes import ShortGraph, kinds_of

from oracle import run, run_peer

RNG = np.random.default_rng(0)


class Graph(ShortGraph):
    def __init__(self, shape):
        super().__init__()
        self.x, self.length = self.given(RNG.standard_normal(shape, np.float32) * 3 + 1), float(shape[-1])
        self.scales, self.offsets = RNG.standard_normal((2, shape[-1]), np.float32)

    def mean(self, x, axis=-1):
        return self("MEAN", x, [axis], keep_dims=True)

    def moments(self):
        mean = self.mean(self.x)
        return mean, self("RSQRT", self("ADD", self.mean(self("SQUARED_DIFFERENCE", self.x, mean)), 1e-3))


def pytorch(g):
    mean, factor = g.moments()
    plain = g("ADD", g("MUL", g.x, factor), g("SUB", 0.0, g("MUL", factor, mean)))
    return plain, g("ADD", g("MUL", plain, g.scales), g.offsets)


def keras(g):
    mean, factor = g.moments()
    factor = g("MUL", factor, g.scales)
    return [g("ADD", g("MUL", g.x, factor), g("SUB", g.offsets, g("MUL", mean, factor)))]


def flax(g):
    squares, mean = (g("MUL", g("SUM", each, [-1], keep_dims=True), 1 / g.length) for each in (g("SQUARE", g.x), g.x))
    variance = g("MAXIMUM", 0.0, g("SUB", squares, g("MUL", mean, mean)))
    factor = g("MUL", g("RSQRT", g("ADD", variance, 1e-3)), g.scales)
    return [g("ADD", g("MUL", g("SUB", g.x, mean), factor), g.offsets)]


def unbiased(g):
    centred = g("SUB", g.x, g.mean(g.x))
    variance = g("DIV", g("SUM", g("POW", centred, 2.0), [-1], keep_dims=True), g.length - 1)
    return [g("ADD", g.offsets, g("MUL", g.scales, g("DIV", centred, g("SQRT", g("ADD", variance, 0.1)))))]


def rms(g):
    return [g("MUL", g("MUL", g.x, g("RSQRT", g("ADD", g.mean(g("MUL", g.x, g.x)), 1e-3))), g.scales)]


def fused(spelling, shape):
    """The kinds of the instructions that are left."""
    g = Graph(shape)
    model, (x,) = g.build(*spelling(g)), g.arrays
    for ours, theirs in zip(run(model, x), run_peer(model, x), strict=True):
        np.testing.assert_allclose(ours, theirs, atol=2e-5, rtol=2e-5)
    return kinds_of(model, "norms")


@pytest.mark.parametrize("shape", [(1, 5), (2, 19, 19), (3, 300)])
@pytest.mark.parametrize("spelling", [pytorch, keras, flax, unbiased, rms])
def test_spellings(spelling, shape):
    assert fused(spelling, shape) == ["rms_norm" if spelling is rms else "layer_norm"]


def test_a_mean_that_is_read_elsewhere_stays():
    def with_mean(g):
        mean, factor = g.moments()
        return mean, g("ADD", g("MUL", g("MUL", g("SUB", g.x, mean), factor), g.scales), g.offsets)

    assert fused(with_mean, (7, 7)) == ["reduce", "layer_norm"]


@pytest.mark.parametrize("length", [41, 768])
def test_rows_far_from_zero(length):
    g = Graph((3, length))
    x = np.float32([np.ones(length), 1000 + RNG.standard_normal(length), -1e15 * (3 + RNG.standard_normal(length))])
    centred = g("SUB", g.x, g.mean(g.x))
    model = g.build(g("MUL", centred, g("RSQRT", g("ADD", g.mean(g("SQUARE", centred)), 1e-12))))
    exact = x - x.mean(1, np.float64, keepdims=True)
    assert kinds_of(model, "norms") == ["layer_norm"]
    np.testing.assert_allclose(run(model, x)[0], exact / np.sqrt(exact.var(1, keepdims=True) + 1e-12), atol=3e-4)


def not_centred(g):
    return [g("MUL", g.x, g.moments()[1])]


def across_rows(g):
    return [g("MUL", g.x, g("RSQRT", g.mean(g("MUL", g.x, g.x), 0)))]


def factors_by_column(g):
    return [g("MUL", g.x, g("RSQRT", g("MEAN", g("MUL", g.x, g.x), [1])))]


@pytest.mark.parametrize("spelling", [not_centred, across_rows, factors_by_column])
def test_what_only_looks_like_a_norm_stays(spelling):
    g = Graph((7, 7))
    assert set(kinds_of(g.build(*spelling(g)), "norms")) == {"reduce", "elementwise"}
