"""The functions of `math` in a user's plain loop."""

import math
import re

import numpy as np
from scipy import special

from litejit import Part, kernel
from litejit.jit import LANES, compiler
from litejit.jit.arguments import PART, ArrayKind, TupleKind

# With the error that the manual states, in units of the last place.
EXACT = [
    (np.exp, 2),
    (np.log, 2),
    (np.tanh, 7),
    (special.erf, 8),
    (np.sin, 3),
    (np.cos, 3),
    (np.expm1, 4),
    (np.log1p, 4),
]


def waves(x):
    return np.sin(x), math.cos(x)


@kernel
def all_of_them(part, x, out):
    for i in range(part.start, part.stop):
        out[0, i], out[1, i], out[2, i], out[3, i] = math.exp(x[i]), np.log(x[i]), math.tanh(x[i]), math.erf(x[i])
        out[4, i], out[5, i] = waves(x[i])
        out[6, i], out[7, i] = math.expm1(x[i]), math.log1p(x[i])


def test_errors_are_as_stated_and_do_not_depend_on_the_part():
    rng = np.random.default_rng(0)
    edges = [0.0, -0.0, np.inf, -np.inf, np.nan, 1e-45, 3.4e38, 88.72, 88.73, -103.9, -104.1]
    any_bits = rng.integers(0, 1 << 32, 20_000, np.uint32).view(np.float32)
    x = np.concatenate([edges, any_bits, rng.uniform(-110, 110, 20_000), rng.normal(0, 2, 20_000)], dtype=np.float32)
    results = np.zeros((len(EXACT), x.size), np.float32)
    all_of_them(Part(0, x.size, 0), x, results)
    for got, (exact, units) in zip(results, EXACT):
        with np.errstate(all="ignore"):
            want = exact(x.astype(np.float64))
            rounded = want.astype(np.float32)
        finite = np.isfinite(rounded)
        np.testing.assert_array_equal(got[~finite], rounded[~finite])
        assert (np.abs(got[finite] - want[finite]) / np.spacing(np.abs(rounded[finite]))).max() <= units

    for start in (*range(0, 30, 3), *range(x.size - 30, x.size, 3)):  # too few for a vector
        few = np.zeros((len(EXACT), 3), np.float32)
        all_of_them(Part(0, 3, 0), x[start : start + 3], few)
        np.testing.assert_array_equal(few, results[:, start : start + 3])


def test_a_loop_over_a_part_runs_in_vectors_and_float64_keeps_the_c_library():
    @kernel
    def squash(part, x, out):
        for i in range(part.start, part.stop):
            out[i] = math.tanh(x[i])

    def code(dtype):
        signature = TupleKind(None, (PART, ArrayKind(dtype, 1, False), ArrayKind(dtype, 1, True)))
        return str(compiler.optimised_module(squash.function, signature, False, squash.rewrite))

    narrow = code("float32")
    assert f"load <{LANES} x float>" in narrow and f"fdiv <{LANES} x float>" in narrow
    assert not re.search(r"call .*tanh", narrow)
    assert re.search(r"call .*tanh", code("float64"))
