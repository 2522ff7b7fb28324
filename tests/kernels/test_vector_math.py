"""Vector transcendentals against float64 NumPy and SciPy."""

import numpy as np
import pytest
from scipy import special

from litejit.jit import LANES, kernel, simd
from litejit.kernels.maths import vector_math

CASES = {
    "exp": (np.exp, 2),
    "log": (np.log, 2),
    "tanh": (np.tanh, 6),
    "sigmoid": (special.expit, 8),
    "erf": (special.erf, 8),
    "reciprocal_sqrt": (lambda x: 1 / np.sqrt(x), 2),
    "sin": (np.sin, 3),
    "cos": (np.cos, 3),
}


@pytest.mark.parametrize("name", CASES)
def test_within_a_few_units_in_the_last_place(name):
    function, (exact, units) = getattr(vector_math, name), CASES[name]

    @kernel
    def run(x, out):
        for at in range(0, x.size, LANES):
            simd.store_first(out, at, function(simd.load(x, at)), x.size - at)

    rng = np.random.default_rng(0)
    edges = [0.0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 1e-45, -1e-40, 3.4e38, -3.4e38, 88.72, 88.73, -103.9, -104.1]
    any_bits = rng.integers(0, 1 << 32, 100_000, np.uint32).view(np.float32)
    drawn = rng.uniform(-110, 110, 100_000), rng.normal(0, 2, 100_000), np.arange(9999) * np.pi / 2
    x = np.concatenate([edges, any_bits, *drawn], dtype=np.float32)
    got = np.zeros_like(x)
    run(x, got)
    with np.errstate(all="ignore"):
        want = exact(x.astype(np.float64))
        rounded = want.astype(np.float32)
    finite = np.isfinite(rounded)
    np.testing.assert_array_equal(got[~finite], rounded[~finite])
    np.testing.assert_array_equal(np.signbit(got[finite]), np.signbit(rounded[finite]))
    assert (np.abs(got[finite] - want[finite]) / np.spacing(np.abs(rounded[finite]))).max() <= units
