"""Elementwise ops and reductions on the GPU, against the CPU's. A sampler's output links each one to the GPU."""

import ml_dtypes
import numpy as np
import pytest
from sampling import SEEDS, draws

from litejit.models import ModelBuilder, Spec

EDGES = np.array([0, -0.0, 1, -1, 0.5, 2.5, -3.5, 0.1, 7, -30, 3e9, -3e9, np.inf, -np.inf, np.nan], np.float32)
WHOLE = np.array([0, 1, -1, 7, -100, 2**31 - 1, -(2**31)], np.int32)


def linked(builder, values):
    """A tensor on the GPU with these values: it selects them wherever a uniform is below 2, which is everywhere."""
    uniform = builder.op("RANDOM_UNIFORM", [np.array([1], np.int32)], Spec([1]), SEEDS)
    always = builder.op("LESS", [uniform, np.float32(2)], Spec([1], np.bool_))
    return builder.op("SELECT_V2", [always, values, values], Spec(values.shape, values.dtype))


def check(launched, name, x, *others, result=None, options=None, kernel="elementwise", rtol=2e-6):
    builder = ModelBuilder()
    builder.output(builder.op(name, [linked(builder, x), *others], Spec([], result or x.dtype), options))
    launched.clear()
    got, want = draws(builder.build(), device="cuda"), draws(builder.build())
    assert launched[:3] == ["fill", "elementwise", "elementwise"] and set(launched[3:]) == {kernel}
    assert (got.dtype, got.shape) == (want.dtype, want.shape)
    if got.dtype.kind == "f":
        np.testing.assert_allclose(got, want, rtol=rtol, atol=1e-6 * bool(rtol))
    else:
        np.testing.assert_array_equal(got, want)


@pytest.mark.parametrize(
    "name",
    "ABS NEG SIGN SQUARE CEIL FLOOR ROUND SIN COS SQRT RSQRT EXP LOG TANH LOGISTIC ELU HARD_SWISH GELU RELU6".split(),  # noqa: SIM905
)
def test_functions(name, launched):
    check(launched, name, EDGES)


@pytest.mark.parametrize(("name", "options"), [("GELU", {"approximate": True}), ("LEAKY_RELU", {"alpha": 0.3})])
def test_functions_with_options(name, options, launched):
    check(launched, name, EDGES, options=options)


@pytest.mark.parametrize("name", ["ADD", "SUB", "MUL", "DIV", "MAXIMUM", "MINIMUM", "SQUARED_DIFFERENCE", "POW"])
def test_arithmetic(name, launched):
    check(launched, name, EDGES, EDGES[:, None], rtol=2e-6 * (name == "POW"))


@pytest.mark.parametrize("name", ["LESS_EQUAL", "GREATER", "GREATER_EQUAL", "EQUAL", "NOT_EQUAL"])
def test_comparisons(name, launched):
    check(launched, name, EDGES, EDGES[:, None], result=np.bool_)


def test_integers_wrap(launched):
    check(launched, "MUL", WHOLE, WHOLE[:, None], options={"fused_activation_function": "RELU"})
    check(launched, "ADD_N", WHOLE, WHOLE, WHOLE)
    check(launched, "BITWISE_XOR", WHOLE, WHOLE[::-1])
    check(launched, "ABS", WHOLE)


def test_logic(launched):
    check(launched, "LOGICAL_NOT", WHOLE > 0)
    check(launched, "LOGICAL_AND", WHOLE > 0, WHOLE < 7)
    check(launched, "LOGICAL_OR", WHOLE > 0, WHOLE < -7)


@pytest.mark.parametrize("result", [np.int32, np.uint8, np.bool_, np.float64, np.float16, ml_dtypes.bfloat16])
def test_casts(result, launched):
    check(launched, "CAST", EDGES[:-1] if result is ml_dtypes.bfloat16 else EDGES, result=result, rtol=0)


def test_broadcasts(launched):
    rng = np.random.default_rng(0)
    for shapes in (((2, 1, 3, 4), (5, 3, 1)), ((2, 3, 1, 4), (3, 2, 4)), ((1, 3, 1, 2), (2, 1, 1, 1))):
        check(launched, "SUB", *(rng.standard_normal(shape) for shape in shapes), rtol=0)


@pytest.mark.parametrize("name", ["SUM", "MEAN", "REDUCE_MAX", "REDUCE_MIN", "REDUCE_PROD"])
def test_reductions(name, launched):
    x = np.random.default_rng(1).uniform(0.9, 1.1, (3, 70, 5)).astype(np.float32)
    for axes in ([1], [0, 2], [0, 1, 2]):
        check(launched, name, x, np.array(axes, np.int32), kernel="fold_axis", rtol=1e-5)


def test_reductions_of_integers_and_bools(launched):
    x, axes = np.resize(WHOLE, (5, 4)), np.array([1], np.int32)
    for name, values in (("MEAN", x), ("SUM", x), ("REDUCE_ALL", x != 0)):
        check(launched, name, values, axes, kernel="fold_axis")


@pytest.mark.parametrize("name", ["ARG_MAX", "ARG_MIN"])
def test_the_first_extreme_wins(name, launched):
    rng = np.random.default_rng(2)
    check(launched, name, rng.choice(EDGES, (6, 45)), np.int32(1), result=np.int64, kernel="fold_axis")
    check(launched, name, rng.choice(EDGES[[0, 1, -1]], (4, 9)), np.int32(0), result=np.int64, kernel="fold_axis")
    check(launched, name, rng.choice(WHOLE, (6, 5)), np.int32(1), result=np.int64, kernel="fold_axis")
