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


def test_a_widened_float32_keeps_the_precision_of_float64():
    @kernel
    def widened(part, one, x, out):
        for i in range(part.start, part.stop):
            y = one * x[i]
            out[0, i], out[1, i], out[2, i], out[3, i] = math.exp(y), np.log(y), math.tanh(y), math.erf(y)
            out[4, i], out[5, i] = waves(y)
            out[6, i], out[7, i] = math.expm1(y), math.log1p(y)

    rng = np.random.default_rng(0)
    edges = [0.0, -0.0, np.inf, -np.inf, np.nan, 5e-324, 1.7e308, 1, -1, 709.78, 709.79, -745.1, -745.2]
    any_bits = rng.integers(0, 1 << 64, 9000, np.uint64).view(np.float64)
    turns = rng.integers(-41_000, 41_000, 9000) * (math.pi / 2)
    x = np.concatenate([edges, any_bits, turns, rng.uniform(-750, 750, 9000), rng.normal(0, 2, 20_000)])
    results, few = np.zeros((len(EXACT), x.size)), np.zeros((len(EXACT), 1))
    widened(Part(0, x.size, 0), np.float32(1), x, results)
    for got, (exact, _) in zip(results, EXACT):
        with np.errstate(all="ignore"):
            want = exact(x)
        finite = np.isfinite(want)
        np.testing.assert_array_equal(got[~finite], want[~finite])
        np.testing.assert_array_equal(np.signbit(got[finite]), np.signbit(want[finite]))
        np.testing.assert_array_max_ulp(got[finite], want[finite], 4)
    for at in (*range(len(edges)), *range(x.size - 20, x.size)):
        widened(Part(0, 1, 0), np.float32(1), x[at : at + 1], few)
        np.testing.assert_array_equal(few[:, 0], results[:, at])


def test_a_part_that_ends_before_zero_is_empty():
    x, out = np.ones(4, np.float32), np.zeros((len(EXACT), 4), np.float32)
    all_of_them(Part(0, -1, 0), x, out)
    assert not out.any()


def code_of(split, dtype):
    signature = TupleKind(None, (PART, ArrayKind(dtype, 1, False), ArrayKind(dtype, 1, True)))
    return str(compiler.optimised_module(split.function, signature, False, split.rewrite))


def test_python_numbers_beside_float32_keep_a_loop_in_vectors():
    @kernel
    def softplus(part, x, out):
        for i in range(part.start, part.stop):
            out[i] = math.log(1 + math.exp(x[i])) + math.cosh(out.size) * math.tanh(out.size)

    code = code_of(softplus, "float32")
    assert re.search(r"fdiv <\d+ x double>", code)
    assert not re.search(r"call .*(log|exp)", code)
    assert re.search(r"call .*tanh", code)  # no float32 reaches this one


def test_a_loop_over_a_part_runs_in_vectors_and_float64_keeps_the_c_library():
    @kernel
    def squash(part, x, out):
        for i in range(part.start, part.stop):
            out[i] = math.tanh(x[i])

    narrow = code_of(squash, "float32")
    assert f"load <{LANES} x float>" in narrow and f"fdiv <{LANES} x float>" in narrow
    assert not re.search(r"call .*tanh", narrow)
    assert re.search(r"call .*tanh", code_of(squash, "float64"))
