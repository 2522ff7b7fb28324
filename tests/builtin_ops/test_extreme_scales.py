"""Quantized ops whose scales are zero, tiny or huge, against the real-number result, saturated."""

import itertools

import numpy as np
import pytest
from scipy import special

from litejit import OpError
from litejit.models import Spec, one_op
from oracle import random_array, run

SCALES = [0, 1e-44, 1e-20, 0.02, 3e38]
MODES = pytest.mark.parametrize("reference", [False, True])


def quantized(shape, dtype, scale, zero_point=3):
    return Spec(shape, dtype, scale, 0 if np.dtype(dtype).itemsize > 1 else zero_point)


def reals(levels, spec):
    return (levels.astype(float) - spec.zero_point) * float(np.float32(spec.scale))


def levels_of(shape, dtype, seed=0):
    """The first few lie around the zero point."""
    levels = random_array(np.random.default_rng(seed), shape, dtype)
    levels.flat[:9] = np.random.default_rng(seed).permutation(9) // 2
    return levels


@np.errstate(all="ignore")
def check(model, arrays, expected, output, reference, scales):
    steps = np.where(expected == 0, 0, expected / float(np.float32(output.scale)))
    limits = np.iinfo(output.dtype)
    wanted = np.clip(np.rint(steps) + output.zero_point, limits.min, limits.max)
    (got,) = run(model, *arrays, reference=reference)
    tells = (expected == 0) | (np.abs(expected) > 1e-110)  # far below float32, a function's tail may count as 0
    np.testing.assert_allclose(got[tells], wanted[tells], rtol=0, atol=1, err_msg=f"scales {scales}")


BINARY = {
    "ADD": np.add,
    "SUB": np.subtract,
    "MUL": np.multiply,
    "DIV": lambda x, y: np.where(x == 0, 0, x / y),
    "SQUARED_DIFFERENCE": lambda x, y: (x - y) ** 2,
    "PRELU": lambda x, y: np.where(x < 0, x * y, x),
}


@MODES
@pytest.mark.parametrize(("name", "dtype"), [*((name, "int8") for name in BINARY), ("DIV", "int16")])
@np.errstate(all="ignore")
def test_arithmetic(name, dtype, reference):
    x, y = levels_of(200, dtype), levels_of(200, dtype, 1)
    if name == "DIV":
        y[y == quantized((), dtype, 1).zero_point] = 9
    for scales in itertools.product(SCALES, repeat=3):
        first, second, output = (quantized(x.shape, dtype, scale) for scale in scales)
        expected = BINARY[name](reals(x, first), reals(y, second))
        check(one_op(name, [first, second], output), [x, y], expected, output, reference, scales)


@pytest.mark.parametrize(("name", "compare"), [("LESS", np.less), ("EQUAL", np.equal)])
def test_comparisons(name, compare):
    x, y = levels_of(200, "int8"), levels_of(200, "int8", 1)
    for scales in itertools.product([0, 1e-44, 1e-20, 2, 4, 3e38], repeat=2):
        first, second = (quantized(x.shape, "int8", scale) for scale in scales)
        (got,) = run(one_op(name, [first, second], Spec((), bool)), x, y)
        np.testing.assert_array_equal(got, compare(reals(x, first), reals(y, second)))


UNARY = {
    "ABS": np.abs,
    "QUANTIZE": lambda x: x,
    "RELU6": lambda x: np.clip(x, 0, 6),
    "RELU_N1_TO_1": lambda x: np.clip(x, -1, 1),
    "LEAKY_RELU": lambda x: np.where(x < 0, x / 4, x),
    "EXP": np.exp,
    "LOG": lambda x: np.log(np.maximum(x, 0)),
    "SQRT": np.sqrt,
    "RSQRT": lambda x: 1 / np.sqrt(x),
    "TANH": np.tanh,
    "LOGISTIC": special.expit,
    "ELU": lambda x: np.where(x < 0, np.expm1(x), x),
    "GELU": lambda x: x * special.ndtr(x),
    "HARD_SWISH": lambda x: x * np.clip(x + 3, 0, 6) / 6,
}


@pytest.mark.parametrize("name", UNARY)
@np.errstate(all="ignore")
def test_functions(name):
    for scales in itertools.product([*SCALES, 1], repeat=2):
        source, output = (quantized((200,), "int8", scale) for scale in scales)
        x = levels_of(200, "int8")
        x = np.maximum(x, source.zero_point) if "SQRT" in name else x
        model = one_op(name, [source], output, {"alpha": 0.25} if name == "LEAKY_RELU" else None)
        check(model, [x], UNARY[name](reals(x, source)), output, False, scales)


def test_a_steep_function_of_int16_saturates():
    x, spec = levels_of(200, "int16"), quantized((200,), "int16", 0.02)
    check(one_op("EXP", [spec], spec), [x], np.exp(reals(x, spec)), spec, False, 0.02)


@MODES
@pytest.mark.parametrize("pair", ["float32 int8", "int16 int8", "int16 int32"])
def test_quantize(pair, reference):
    source_type, dtype = pair.split()
    x = levels_of(200, source_type)
    for scales in itertools.product(SCALES, repeat=2):
        source, output = quantized(x.shape, source_type, scales[0]), quantized((), dtype, scales[1])
        source, expected = (Spec(x.shape), x.astype(float)) if x.dtype.kind == "f" else (source, reals(x, source))
        check(one_op("QUANTIZE", [source], output), [x], expected, output, reference, scales)


def test_dequantize_by_zero():
    x = levels_of(20, "int8")
    assert not run(one_op("DEQUANTIZE", [quantized(x.shape, "int8", 0)], Spec(())), x)[0].any()


@pytest.mark.parametrize(("name", "dtype"), [("CONV_2D", "int8"), ("CONV_2D", "int16"), ("FULLY_CONNECTED", "int8")])
def test_products(name, dtype):
    """The default mode takes the reference's arithmetic for all but small multipliers."""
    x, w = levels_of((1, 4, 4, 8), dtype), levels_of((8, 8), "int8", 1)
    for scales in itertools.product(SCALES, [0, 0.02, 3e38], [*SCALES, 1e-8]):
        source, output = quantized(x.shape, dtype, scales[0]), quantized((), dtype, scales[2])
        weights = Spec.constant(w[:, None, None] if name == "CONV_2D" else w, scale=scales[1])
        sums = (x.astype(float) - source.zero_point) @ w.T * np.float32(scales[:2]).astype(float).prod()
        model = one_op(name, [source, weights, None], output, None if name == "CONV_2D" else {"keep_num_dims": True})
        check(model, [x], sums, output, False, scales)


@pytest.mark.parametrize(("name", "fold"), [("SUM", np.sum), ("MEAN", np.mean), ("REDUCE_PROD", np.prod)])
def test_reductions(name, fold):
    x = levels_of((40, 2), "int8")
    for scales in itertools.product([*SCALES, 1e-10], repeat=2):
        source, output = (quantized(x.shape, "int8", scale) for scale in scales)
        expected = fold(x.astype(float) - source.zero_point, 1) * float(np.float32(scales[0])) ** (
            1 + (fold is np.prod)
        )
        check(one_op(name, [source, [1]], output), [x], expected, output, False, scales)


def test_concatenation_and_pools():
    x = levels_of((1, 5, 5, 8), "uint8")
    for scales in itertools.product(SCALES, repeat=2):
        source, output = quantized(x.shape, "uint8", scales[0], 2), quantized((), "uint8", scales[1])
        check(one_op("CONCATENATION", [source], output), [x], reals(x, source), output, False, scales)
        model = one_op("MAX_POOL_2D", [source], source, {"fused_activation_function": "RELU"})
        np.testing.assert_array_equal(run(model, x)[0], np.maximum(x, 2))


@MODES
@pytest.mark.parametrize("name", ["SOFTMAX", "LOG_SOFTMAX"])
def test_softmax(name, reference):
    x = levels_of((8, 5), "int8")
    output = Spec((), "int8", 1 / 256, -128) if name == "SOFTMAX" else Spec((), "int8", 1 / 16, 127)
    for scale in SCALES:
        source = quantized(x.shape, "int8", scale)
        expected = getattr(special, name.lower())(reals(x, source), -1)
        check(one_op(name, [source], output), [x], expected, output, reference, scale)


@pytest.mark.parametrize("scale", [-1, np.inf, np.nan])
def test_a_scale_that_is_no_size_is_refused(scale):
    spec = quantized((9,), "int8", scale)
    with pytest.raises(OpError, match="has the scale"):
        run(one_op("ABS", [spec], spec), levels_of(9, "int8"))
