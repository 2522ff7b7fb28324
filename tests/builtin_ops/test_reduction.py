"""Reductions over axes, and the positions of extremes."""

import numpy as np
import pytest

from litejit import OpError
from litejit.models import Spec, one_op
from oracle import assert_matches_peer, random_array, run, run_peer, skip_on_arm

SIZES = [1, 2, 3, 5, 17, 70]


def reduction(name, x, axes, keep_dims=False, output=None):
    output = output or Spec((), x.dtype, x.scale, x.zero_point)
    return one_op(name, [x, np.array(axes, np.int32)], output, {"keep_dims": keep_dims})


def draw_case(rng, sizes=SIZES):
    shape = tuple(rng.choice(sizes, rng.integers(1, 5)))
    while np.prod(shape) > 30_000:
        shape = shape[1:]
    return shape, rng.integers(-len(shape), len(shape), rng.integers(0, 4)), bool(rng.integers(2))


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("SUM", "float32"),
        ("MEAN", "float32"),
        ("MEAN", "int32"),
        ("REDUCE_PROD", "int64"),
        ("REDUCE_MAX", "float32"),
        ("REDUCE_MIN", "int16"),
        ("REDUCE_ANY", "bool"),
        ("REDUCE_ALL", "bool"),
    ],
)
def test_any_axes(name, dtype):
    rng = np.random.default_rng(1)
    for _ in range(25):
        shape, axes, keep_dims = draw_case(rng, [0, *SIZES, *SIZES])
        x = random_array(rng, shape, dtype)
        if dtype == "bool":
            x = (rng.random(shape) < 0.1) ^ (name == "REDUCE_ALL")
        tolerance = 1e-4 if dtype == "float32" and name != "REDUCE_MAX" else 0
        assert_matches_peer(reduction(name, Spec(shape, dtype), axes, keep_dims), x, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize(
    ("name", "dtype"), [("MEAN", "int8"), ("MEAN", "uint8"), ("MEAN", "int16"), ("SUM", "uint8"), ("SUM", "int8")]
)
def test_quantized_results_are_exact(name, dtype):
    rng = np.random.default_rng(2)
    for _ in range(25):
        shape, axes, keep_dims = draw_case(rng)
        zero_points = random_array(rng, 2, dtype) * (dtype != "int16")
        x, output = (Spec(shape, dtype, rng.uniform(0.01, 0.2), zero_point) for zero_point in zero_points)
        assert_matches_peer(reduction(name, x, axes, keep_dims, output), random_array(rng, shape, dtype))


@pytest.mark.parametrize(("dtype", "length"), [("int8", 37), ("int16", 37), ("int16", 100_003)])
def test_signed_sums_are_the_real_sums(dtype, length):
    x = np.maximum(random_array(np.random.default_rng(3), (3, length), dtype), 0) | np.iinfo(dtype).max // 2 + 1
    x[1] = -x[1]
    model = reduction("SUM", Spec(x.shape, dtype, 0.5), [1], output=Spec((), dtype, 0.5 * length))
    np.testing.assert_allclose(run(model, x)[0], x.mean(1), atol=1)


@pytest.mark.parametrize("dtype", ["int8", "int16"])
def test_quantized_product(dtype):
    rng = np.random.default_rng(4)
    step = 1 / np.iinfo(dtype).max
    for axes in ([0], [1], [0, 1], []):
        x = Spec((2, 3, 19), dtype, 1.5 * step, 5 * (dtype == "int8"))
        model = reduction("REDUCE_PROD", x, axes, output=Spec((), dtype, 2 * step))
        assert_matches_peer(model, random_array(rng, x.shape, dtype))


@pytest.mark.parametrize(("shape", "axes"), [((2, 300_000), (1,)), ((2, 4096, 3), (1,)), ((300, 5, 400), (0, 2))])
def test_long_float64_sums_on_two_threads(shape, axes):
    x = np.random.default_rng(5).standard_normal(shape)
    model = reduction("SUM", Spec(shape, "float64"), axes)
    np.testing.assert_allclose(run(model, x, num_threads=2)[0], x.sum(axes), atol=1e-9)
    np.testing.assert_array_equal(run(model, x, num_threads=2)[0], run(model, x)[0])


@pytest.mark.parametrize("length", [7, 21])
def test_many_short_rows(length):
    x = random_array(np.random.default_rng(8), (531, length), "uint8")
    assert_matches_peer(one_op("ARG_MAX", [Spec(x.shape, "uint8"), np.int32(1)], Spec((), "int32")), x)
    assert_matches_peer(reduction("MEAN", Spec(x.shape, "uint8", 0.1, 7), [1]), x)


@pytest.mark.parametrize(("dtype", "value"), [("uint8", 255), ("int8", -128)])
def test_long_columns_of_extreme_bytes(dtype, value):
    x = np.full((1021, 70), value, dtype)
    assert_matches_peer(reduction("MEAN", Spec(x.shape, dtype, 0.1), [0]), x)


def test_max_passes_over_nan():
    x = np.array([[np.nan, 1, 2], [3, np.nan, -1]], np.float32)
    for axis in (0, 1):
        assert_matches_peer(reduction("REDUCE_MAX", Spec(x.shape), [axis]), x)


@pytest.mark.parametrize(
    ("name", "dtype"), [("ARG_MAX", "float32"), ("ARG_MIN", "float32"), ("ARG_MAX", "uint8"), ("ARG_MIN", "int8")]
)
def test_first_extreme_wins(name, dtype):
    skip_on_arm(dtype == "float32")
    rng = np.random.default_rng(6)
    for _ in range(25):
        shape, _, _ = draw_case(rng)
        choices = [np.nan, -np.inf, -1.5, -0.0, 0.0, 2, np.inf] if dtype == "float32" else [-128, -1, 0, 1, 127]
        x = rng.choice(rng.choice(choices, 3), shape).astype(dtype)
        axis = np.int32(rng.integers(-len(shape), len(shape)))
        assert_matches_peer(one_op(name, [Spec(shape, dtype), axis], Spec((), "int64")), x)


@pytest.mark.parametrize("dtype", ["int32", "bool"])
def test_fed_axis(dtype):
    x = random_array(np.random.default_rng(7), (4, 9), dtype)
    model = one_op("ARG_MIN", [Spec(x.shape, dtype), Spec((), "int64")], Spec((), "int32"))
    np.testing.assert_array_equal(run(model, x, np.int64(1))[0], run_peer(model, x, np.int64(1))[0])


@pytest.mark.parametrize(
    ("name", "x", "axis", "output", "message"),
    [
        ("SUM", Spec((2, 3)), 2, Spec(()), "has no axis 2"),
        ("MEAN", Spec((2, 3)), 0, Spec((), "int8"), "must be float32"),
        ("REDUCE_ANY", Spec((2, 3)), 0, Spec(()), "must be bool"),
        ("ARG_MAX", Spec((2, 0)), 1, Spec((), "int32"), "at least 1 value"),
    ],
)
def test_refusals(name, x, axis, output, message):
    with pytest.raises(OpError, match=message):
        run(one_op(name, [x, np.int32(axis)], output), np.zeros(x.shape, x.dtype))
