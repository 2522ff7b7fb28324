"""Elementwise ops on unquantized types, against LiteRT, and NumPy where LiteRT lacks the type."""

import ml_dtypes
import numpy as np
import pytest

from litejit import OpError
from litejit.models import Spec, one_op
from oracle import assert_matches_peer, random_array, run

EDGES = np.array([0.0, -0.0, 1, -1, 0.5, -0.5, 2, -2, 2.5, 3, -3, 1e-40, 1e30, -1e30, np.inf, -np.inf, np.nan], "f")


def model_of(name, arrays, result=None, **options):
    inputs = [Spec(each.shape, each.dtype) for each in arrays]
    return one_op(name, inputs, Spec((), result or arrays[-1].dtype), options)


def drawn(dtype, count=2):
    rng = np.random.default_rng(0)
    return [random_array(rng, (5, 27), dtype) for _ in range(count)]


UNARY = "ABS NEG SIGN SQUARE CEIL FLOOR ROUND SIN COS SQRT RSQRT EXP LOG TANH LOGISTIC ELU HARD_SWISH GELU RELU RELU6"


@pytest.mark.parametrize(
    ("name", "options"),
    [
        *((name, {}) for name in (*UNARY.split(), "RELU_N1_TO_1", "RELU_0_TO_1")),
        ("GELU", {"approximate": True}),
        ("LEAKY_RELU", {"alpha": 1.5}),
        ("FAKE_QUANT", {"min": -1.3, "max": 4.1, "num_bits": 5}),
        ("FAKE_QUANT", {"min": 0.2, "max": 6.0, "num_bits": 8}),
    ],
)
def test_float_functions(name, options):
    x = np.append(4 * drawn(np.float32)[0], EDGES[:11])
    assert_matches_peer(model_of(name, [x], **options), x, rtol=2e-6, atol=2e-6 if name == "GELU" else 2e-7)


@pytest.mark.parametrize(
    ("name", "dtypes"),
    [
        ("ADD", "float32 float16 int16 int32 int64"),
        ("SUB", "float32 int32"),
        ("MUL", "float32 int64 uint32 complex64"),
        ("DIV", "float32 int32"),
        ("FLOOR_DIV", "float32 int8 int16 int32"),
        ("FLOOR_MOD", "float32 int8 int32 int64"),
        ("MAXIMUM", "float32 uint8 int64"),
        ("MINIMUM", "float32 int16"),
        ("SQUARED_DIFFERENCE", "float32 int32"),
        ("PRELU", "float32"),
        ("RIGHT_SHIFT", "int8 uint16 int32"),
    ],
)
def test_arithmetic(name, dtypes):
    for dtype in dtypes.split():
        x, y = drawn(dtype)
        y[y == 0] = 3
        assert_matches_peer(model_of(name, [x, y]), x, y, atol=1e-6 * (dtype == "complex64"))


@pytest.mark.parametrize("activation", ["RELU", "RELU6", "RELU_N1_TO_1"])
@pytest.mark.parametrize("dtype", [np.float32, np.int32])
def test_fused_activations(activation, dtype):
    x, y = drawn(dtype)
    assert_matches_peer(model_of("ADD", [x, y], fused_activation_function=activation), 5 * x, y)


@pytest.mark.parametrize(("name", "exact"), [("POW", np.power), ("ATAN2", np.arctan2), ("FLOOR_MOD", np.mod)])
def test_floats_at_their_edges(name, exact):
    values = np.append(EDGES, 9 * drawn(np.float32)[0])
    x, y = np.meshgrid(values, values)
    with np.errstate(all="ignore"):
        want = exact(x.astype(float), y.astype(float)).astype(np.float32)
    (got,) = run(model_of(name, [x, y]), x, y)
    np.testing.assert_allclose(got, want, rtol=4e-7, atol=2e-45)


@pytest.mark.parametrize("exponent", [0, 1, 2, 3, 0.5, -2])
def test_constant_exponents(exponent):
    x = drawn(np.float32)[0]
    assert_matches_peer(one_op("POW", [Spec(x.shape), np.float32(exponent)], Spec(())), x, rtol=4e-7)


def test_integer_powers_wrap():
    x, y = drawn(np.int32)
    np.testing.assert_array_equal(run(model_of("POW", [x, y]), x, abs(y))[0], x ** abs(y))


@pytest.mark.parametrize("dtype", [np.int8, np.int32, np.uint32, np.int64, np.uint64])
def test_integer_division_at_the_limits(dtype):
    limits = np.iinfo(dtype)
    values = np.array([limits.min, limits.max, limits.max - 1, 1, 7, *([-1, -7] if limits.min else [])], dtype)
    x, y = np.meshgrid(values, values[values != 0])
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(run(model_of("FLOOR_DIV", [x, y]), x, y)[0], x // y)


@pytest.mark.parametrize(
    ("name", "exact", "dtype", "count"),
    [
        ("DIV", np.divide, np.complex128, 2),
        ("TANH", np.tanh, np.float64, 1),
        ("LOGISTIC", lambda x: 1 / (1 + np.exp(-x)), np.float64, 1),
        ("ATAN2", np.arctan2, np.float64, 2),
        ("MUL", np.multiply, ml_dtypes.bfloat16, 2),
        ("SUB", np.subtract, np.uint8, 2),
        ("ADD_N", lambda *terms: sum(terms), np.float32, 3),
        ("ADD_N", lambda *terms: sum(terms), np.int32, 22),
        ("LOGICAL_AND", np.logical_and, bool, 2),
        ("LOGICAL_OR", np.logical_or, bool, 2),
        ("LOGICAL_NOT", np.logical_not, bool, 1),
        ("REAL", np.real, np.complex64, 1),
        ("IMAG", np.imag, np.complex128, 1),
        ("COMPLEX_ABS", lambda x: abs(x.astype(complex)).astype(np.float32), np.complex64, 1),
    ],
)
def test_against_numpy(name, exact, dtype, count):
    arrays = drawn(dtype, count)
    want = exact(*arrays)
    (got,) = run(model_of(name, arrays, want.dtype), *arrays)
    np.testing.assert_allclose(got.astype(complex), want.astype(complex), rtol=1e-14)


@pytest.mark.parametrize("name", ["EQUAL", "NOT_EQUAL", "LESS", "LESS_EQUAL", "GREATER", "GREATER_EQUAL"])
def test_comparisons(name):
    x, y = np.meshgrid(EDGES, EDGES)
    assert_matches_peer(model_of(name, [x, y], bool), x, y)


@pytest.mark.parametrize("name", ["EQUAL", "NOT_EQUAL"])
def test_strings_compare(name):
    x, y = np.array([[b"a"], [b""], [b"ab"]], object), np.array([b"ab", b"a"], object)
    assert_matches_peer(model_of(name, [x, y], bool), x, y)


@pytest.mark.parametrize("shape", [(), (5,), (5, 27)])
def test_select_picks_along_the_first_axis(shape):
    arrays = [random_array(np.random.default_rng(2), shape, bool), *drawn(np.float32)]
    assert_matches_peer(model_of("SELECT", arrays), *arrays)


@pytest.mark.parametrize(
    "pair",
    [
        *(f"float32 {to}" for to in ("int8", "uint8", "int32", "uint32", "int64", "bool", "float16", "complex64")),
        *("int64 float32", "int32 uint8", "uint8 float32", "bool float32", "complex64 int16", "float64 int32"),
        "int32 int32",
    ],
)
def test_casts(pair):
    source, to = pair.split()
    x = drawn(source)[0]
    if source.startswith("float"):
        x = np.append(100 * x, EDGES)
    assert_matches_peer(model_of("CAST", [x], to), x)


def test_casts_to_narrow_types():
    x = 5 * drawn(np.float32)[0]
    np.testing.assert_array_equal(run(model_of("CAST", [x], "INT4"), x)[0], np.trunc(x).clip(-8, 7))
    small = np.append(x, [np.inf, -np.inf, np.nan]).astype(ml_dtypes.float8_e5m2)
    want = np.nan_to_num(np.trunc(small.astype(float)), nan=127).clip(-128, 127)
    np.testing.assert_array_equal(run(model_of("CAST", [small], np.int8), small)[0], want)


@pytest.mark.parametrize("count", [1, 5, 65, 300])
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_buckets(count, dtype):
    x = 9 * drawn(dtype)[0]
    boundaries = np.sort(np.random.default_rng(count).choice(x.ravel(), count)).astype(float).tolist()
    assert_matches_peer(model_of("BUCKETIZE", [x], np.int32, boundaries=boundaries), x)


@pytest.mark.parametrize(
    ("name", "bad", "message"),
    [("DIV", 0, "division by zero"), ("FLOOR_MOD", 0, "division by zero"), ("POW", -1, "negative power")],
)
def test_bad_data_fails_the_invoke(name, bad, message):
    x = np.array([1] * 40 + [bad], np.int32)
    with pytest.raises(OpError, match=message):
        run(model_of(name, [x, x]), x, x)
    with pytest.raises(OpError, match=message):
        run(one_op(name, [x, x], Spec((), np.int32)))


@pytest.mark.parametrize(
    ("name", "arrays", "result", "options", "message"),
    [
        ("BUCKETIZE", [EDGES], np.int32, {"boundaries": [2.0, 1.0]}, "sorted"),
        ("FAKE_QUANT", [EDGES], None, {"min": 1.0, "max": 1.0, "num_bits": 8}, "not empty"),
        ("SELECT", [np.ones(27, bool), *drawn("f")], None, {}, "first axis"),
        ("PRELU", [EDGES, EDGES[:, None]], None, {}, "must broadcast to"),
        ("ADD_N", [EDGES, EDGES[:1]], None, {}, "must have the shape"),
    ],
)
def test_bad_nodes_are_refused(name, arrays, result, options, message):
    with pytest.raises(OpError, match=message):
        run(model_of(name, arrays, result, **options), *arrays)
