"""Softmax and the other normalisations of rows."""

import numpy as np
import pytest

from litejit import OpError
from litejit.models import ModelBuilder, Spec, one_op
from oracle import assert_matches_peer, random_array, run, run_peer

SHAPES = [(1, 1), (1, 2), (37, 3), (2, 19, 12), (5, 16), (20, 21), (9, 335), (1, 500), (0, 5)]


@pytest.mark.parametrize(
    ("name", "options"), [("SOFTMAX", {"beta": 0.7}), ("LOG_SOFTMAX", {}), ("L2_NORMALIZATION", {})]
)
def test_floats(name, options):
    rng = np.random.default_rng(1)
    for shape in [*SHAPES, (2, 5000)]:
        x = random_array(rng, shape, "float32") * rng.choice([1e-9, 1, 100]).astype(np.float32)
        assert_matches_peer(one_op(name, [Spec(shape)], Spec(shape), options), x, atol=2e-6, rtol=2e-5)


def test_float16():
    x = random_array(np.random.default_rng(2), (3, 21), "float16")
    powers = np.exp(x.astype(np.float64))
    (result,) = run(one_op("SOFTMAX", [Spec(x.shape, "float16")], Spec(x.shape, "float16")), x)
    np.testing.assert_allclose(result, powers / powers.sum(1, keepdims=True), rtol=1e-3)


def test_masked_and_broken_rows_leave_their_neighbours_alone():
    x = np.array([[0, -np.inf, 1], [np.nan, 0, 0], [1, 2, 3], [np.inf, 0, 0], [-1e30, 0, 0]], np.float32)
    assert_matches_peer(one_op("SOFTMAX", [Spec(x.shape)], Spec(x.shape)), x, atol=1e-6)


def test_long_rows_with_masked_pieces_and_rising_peaks():
    x = random_array(np.random.default_rng(4), (7, 4999), "float32")
    x[0, :4500], x[1, 100:], x[2], x[3, -1], x[4, 3000] = -np.inf, -np.inf, -np.inf, np.nan, np.inf
    x[5] += np.linspace(-200, 0, 4999)
    with np.errstate(invalid="ignore"):
        powers = np.exp(x.astype(np.float64) - x.max(1, keepdims=True))
    (result,) = run(one_op("SOFTMAX", [Spec(x.shape)], Spec(x.shape), {"beta": 1.0}), x)
    np.testing.assert_allclose(result, powers / powers.sum(1, keepdims=True), rtol=2e-5, atol=1e-37)


def test_in_place_on_two_threads():
    x, builder = random_array(np.random.default_rng(3), (3001, 7), "float32"), ModelBuilder()
    tensor = builder.input(Spec(x.shape))
    for name in ("SOFTMAX", "LOG_SOFTMAX", "SOFTMAX", "L2_NORMALIZATION"):
        tensor = builder.op(name, [tensor], Spec(x.shape))
    builder.output(tensor)
    np.testing.assert_allclose(run(builder.build(), x, num_threads=2), run_peer(builder.build(), x), atol=1e-6)


@pytest.mark.parametrize(
    ("name", "dtype", "output"),
    [
        ("SOFTMAX", "int8", ("int8", 1 / 256, -128)),
        ("SOFTMAX", "uint8", ("uint8", 1 / 256, 0)),
        ("SOFTMAX", "int8", ("int16", 1 / 65536, -32768)),
        ("SOFTMAX", "int16", ("int16", 1 / 32768, 0)),
        ("LOG_SOFTMAX", "int8", ("int8", 1 / 16, 127)),
        ("LOG_SOFTMAX", "uint8", ("uint8", 1 / 16, 255)),
        ("L2_NORMALIZATION", "int8", ("int8", 1 / 128, 0)),
        ("L2_NORMALIZATION", "uint8", ("uint8", 1 / 128, 128)),
    ],
)
def test_quantized(name, dtype, output):
    rng = np.random.default_rng(4)
    for shape in SHAPES * 3:
        if shape == (37, 3) and output[0] != "int8":
            continue  # one type is enough for the kernels of very short rows
        scale = 2 ** rng.uniform(-2, 8) / np.iinfo(dtype).max
        zero_point = random_array(rng, (), dtype) * (dtype != "int16")
        options = {"beta": rng.uniform(0.5, 2)} if name == "SOFTMAX" else {}
        model = one_op(name, [Spec(shape, dtype, scale, zero_point)], Spec(shape, *output), options)
        x = random_array(rng, shape, dtype)
        assert_matches_peer(model, x, reference=True)
        np.testing.assert_allclose(run(model, x)[0].astype(int), run_peer(model, x)[0], atol=1)


@pytest.mark.parametrize(
    ("name", "output", "expected"), [("SOFTMAX", (1 / 256, -128), 0), ("LOG_SOFTMAX", (1 / 16, 127), -9.21)]
)
def test_sums_beyond_the_reference_kernels_range(name, output, expected):
    x = np.zeros((1, 10_000), np.int8)
    (result,) = run(one_op(name, [Spec(x.shape, "int8", 0.1)], Spec(x.shape, "int8", *output)), x, reference=True)
    np.testing.assert_array_equal(result, round(expected / output[0]) + output[1])


def test_local_response_includes_both_ends_of_its_window():
    rng = np.random.default_rng(5)
    for depth, radius, bias, beta in [(1, 0, 1, 0.5), (7, 2, 2, 0.75), (40, 5, 1, 1), (20, 50, 1, 0.5), (9, 1, -50, 2)]:
        x = random_array(rng, (2, 3, 2, depth), "float32")
        options = {"radius": radius, "bias": bias, "alpha": 0.3, "beta": beta}
        model = one_op("LOCAL_RESPONSE_NORMALIZATION", [Spec(x.shape)], Spec(x.shape), options)
        np.testing.assert_allclose(run(model, x), run_peer(model, x, resolver="BUILTIN"), rtol=1e-5)


@pytest.mark.parametrize(
    ("name", "x", "output", "options", "message"),
    [
        ("SOFTMAX", Spec(()), Spec(()), {}, "at least one axis"),
        ("SOFTMAX", Spec((2,), "int8", 0.1), Spec((2,), "int8", 0.1), {}, "scale 1/256"),
        ("SOFTMAX", Spec((2,), "uint8", 0.1), Spec((2,), "uint8", 1 / 256), {"beta": -1}, "beta is -1"),
        ("LOG_SOFTMAX", Spec((2,)), Spec((2,), "int8"), {}, "must be float32"),
        ("L2_NORMALIZATION", Spec((2,)), Spec((2,)), {"fused_activation_function": "RELU"}, "cannot fuse"),
        ("LOCAL_RESPONSE_NORMALIZATION", Spec((1, 1, 1, 2)), Spec(()), {"radius": -1}, "radius is -1"),
    ],
)
def test_refusals(name, x, output, options, message):
    with pytest.raises(OpError, match=message):
        run(one_op(name, [x], output, options), np.zeros(x.shape, x.dtype))
