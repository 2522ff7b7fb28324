"""A rotary embedding in either spelling becomes one instruction, with the same bits."""

import numpy as np
import pytest
from passes import ShortGraph, kinds_of

from oracle import run

RNG = np.random.default_rng(0)


def operands(g, half, table_width, second_start=None):
    """Heads come first after a transposition, and share their tables."""
    x, cos, sin = (RNG.standard_normal(s, np.float32) for s in [(2, 5, 3, 2 * half), *[(2, 1, 5, table_width)] * 2])
    turned = g("TRANSPOSE", g.given(x), [0, 2, 1, 3])
    starts = 0, half if second_start is None else second_start
    halves = [g("SLICE", turned, [0, 0, 0, start], [2, 3, 5, half]) for start in starts]
    arrays = [x.swapaxes(1, 2)[..., start : start + half] for start in starts]
    return (turned, *halves, g.given(cos), g.given(sin)), (*arrays, cos, sin)


def check(g, output, expected, is_fused=True):
    model = g.build(output)
    if is_fused:
        assert kinds_of(model, "rotary") == ["rotary"]
        np.testing.assert_array_equal(run(model, *g.arrays)[0], expected)
    else:
        assert "rotary" not in kinds_of(model, "rotary")


@pytest.mark.parametrize(("half", "second_start"), [(2, 2), (19, 19), (32, 32), (4, 3)])
def test_by_halves(half, second_start):
    g = ShortGraph()
    (_, a, b, cos, sin), arrays = operands(g, half, half, second_start)
    low, high = g("SUB", g("MUL", a, cos), g("MUL", sin, b)), g("ADD", g("MUL", a, sin), g("MUL", b, cos))
    a, b, cos, sin = arrays
    expected = np.concatenate([a * cos - b * sin, b * cos + a * sin], -1)
    check(g, g("CONCATENATION", low, high, axis=-1), expected, half == second_start)


@pytest.mark.parametrize("factor", [None, -1.0, -2.0])
def test_by_wholes(factor):
    g = ShortGraph()
    (x, a, b, cos, sin), arrays = operands(g, 19, 38)
    turned = g("CONCATENATION", g("MUL", b, factor) if factor else g("NEG", b), a, axis=-1)
    output = g("ADD", g("MUL", x, cos), g("MUL", turned, sin))
    a, b, cos, sin = arrays
    expected = np.concatenate([a, b], -1) * cos + np.concatenate([b * (factor or -1), a], -1) * sin
    check(g, output, expected, factor != -2)
