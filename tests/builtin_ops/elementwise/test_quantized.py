"""Quantized elementwise ops against LiteRT: equal under BUILTIN_REF, and within one step by default."""

import numpy as np
import pytest

from litejit import OpError
from litejit.models import ModelBuilder, Spec, one_op
from litejit.schema import Blockwise
from oracle import assert_matches_peer, random_array, run, run_peer, skip_on_arm

DRAWS = 6
BYTES, LEVELS = ["int8", "uint8"], ["int8", "uint8", "int16"]


def spec(rng, shape, dtype, reach=None):
    """With a drawn zero point, and a range of about `reach` either way."""
    limits = np.iinfo(dtype)
    scale = (reach or 4) * 2 ** rng.uniform(-2, 2) / 2 ** (limits.bits - 1)
    return Spec(shape, dtype, scale, rng.integers(limits.min, limits.max + 1) if limits.bits == 8 else 0)


def check(model, *arrays):
    assert_matches_peer(model, *arrays, reference=True)
    assert_matches_peer(model, *arrays, atol=1)


def all_levels(dtype):
    return np.arange(np.iinfo(dtype).min, np.iinfo(dtype).max + 1).astype(dtype)


def cases(dtypes_of):
    return [(name, dtype) for names, dtypes in dtypes_of.items() for name in names.split() for dtype in dtypes]


@pytest.mark.parametrize(("name", "dtype"), cases({"ADD SUB MUL PRELU": LEVELS, "SQUARED_DIFFERENCE": ["int8"]}))
def test_arithmetic(name, dtype):
    rng = np.random.default_rng(0)
    for _ in range(DRAWS):
        second = "int8" if (name, dtype) == ("PRELU", "int16") else dtype
        specs = [spec(rng, (37, 71), dtype), spec(rng, (37, 71), second)]
        x, y = (random_array(rng, each.shape, each.dtype) for each in specs)
        reach = 1 if name == "SQUARED_DIFFERENCE" and rng.random() < 0.5 else 16
        activation = {"fused_activation_function": str(rng.choice(["NONE", "NONE", "RELU", "RELU6", "RELU_N1_TO_1"]))}
        check(one_op(name, specs, spec(rng, (), dtype, reach), activation if len(name) == 3 else {}), x, y)


@pytest.mark.parametrize("dtype", LEVELS)
def test_division(dtype):
    rng = np.random.default_rng(0)
    for _ in range(DRAWS):
        top, bottom, output = (spec(rng, (4000,), dtype) for _ in range(3))
        x, y = random_array(rng, (2, 4000), dtype)
        y[y == bottom.zero_point] ^= 1
        steps = (x - float(top.zero_point)) / (y - float(bottom.zero_point)) * top.scale / bottom.scale / output.scale
        model, limits = one_op("DIV", [top, bottom], output), np.iinfo(dtype)
        (exact,), (fast,) = run(model, x, y, reference=True), run(model, x, y)
        for got in (exact, fast):
            np.testing.assert_allclose(got, np.clip(steps + output.zero_point, limits.min, limits.max), atol=1)
        # Outside this range LiteRT shifts by a count that C leaves undefined, and its results are rubbish.
        defined = (abs(steps) > 1) & (abs(steps) < 2**28)
        np.testing.assert_array_equal(exact[defined], run_peer(model, x, y)[0][defined])


@pytest.mark.parametrize("shape", [(), (3,), (50, 1), (2, 1, 3)])
def test_broadcast_sums(shape):
    rng = np.random.default_rng(1)
    specs = [spec(rng, (2, 50, 3), "int8"), spec(rng, shape, "int8")]
    check(one_op("ADD", specs, spec(rng, (), "int8")), *(random_array(rng, each.shape, "int8") for each in specs))


@pytest.mark.parametrize("name", ["ADD", "SUB"])
@pytest.mark.parametrize("powers", [(-12, -15, -12), (-14, -11, -11), (-9, -9, -9)])
def test_int16_scales_that_are_powers_of_two(name, powers):
    *inputs, output = (Spec((999,), np.int16, 2.0**power) for power in powers)
    arrays = random_array(np.random.default_rng(2), (2, 999), np.int16)
    check(one_op(name, inputs, output, {"pot_scale_int16": True}), *arrays)


def test_int16_fractions_multiply_to_bytes():
    model = one_op("MUL", [Spec((999,), np.int16, 2.0**-15)] * 2, Spec((), np.uint8, 2.0**-7, 128))
    check(model, *random_array(np.random.default_rng(3), (2, 999), np.int16))


@pytest.mark.parametrize(("name", "dtype"), cases({"EQUAL": LEVELS, "LESS": LEVELS, "GREATER_EQUAL": ["int8"]}))
def test_comparisons(name, dtype):
    rng = np.random.default_rng(4)
    for reach in (0.1, 4, 25):
        specs = [spec(rng, (4000,), dtype, reach) for _ in range(2)]
        assert_matches_peer(one_op(name, specs, Spec((), bool)), *random_array(rng, (2, 4000), dtype))


@pytest.mark.parametrize(
    ("name", "dtype"),
    cases(
        {
            "RELU RELU6 LEAKY_RELU GELU TANH LOGISTIC": LEVELS,
            "RELU_N1_TO_1 RELU_0_TO_1 HARD_SWISH": BYTES,
            "ABS EXP LOG SQRT RSQRT": ["int8", "int16"],
            "ELU": ["int8"],
        }
    ),
)
def test_functions_on_every_level(name, dtype):
    skip_on_arm(dtype == "int16" and name in ("GELU", "EXP", "RSQRT"))
    rng = np.random.default_rng(5)
    for draw in range(DRAWS):
        x = all_levels(dtype)
        source, target = spec(rng, x.shape, dtype, 2 if name == "EXP" else 4), spec(rng, (), dtype)
        if name in ("TANH", "LOGISTIC") and dtype == "int16":
            target = Spec((), dtype, 2.0**-15)
            source = Spec(x.shape, dtype, 2.0 ** (draw - 13)) if draw < 3 else source
        elif name == "LOGISTIC":
            target = Spec((), dtype, 1 / 256, np.iinfo(dtype).min)
        if "SQRT" in name:
            x = np.maximum(x, source.zero_point).astype(dtype)
        options = {"LEAKY_RELU": {"alpha": rng.uniform(-1, 2)}, "GELU": {"approximate": draw % 2 == 1}}.get(name)
        assert_matches_peer(one_op(name, [source], target, options), x)


@pytest.mark.parametrize("dtype", LEVELS)
@pytest.mark.parametrize("axis", [None, 0, 2])
def test_quantize_and_dequantize(dtype, axis):
    rng = np.random.default_rng(6)
    shape = (4, 50, 3)
    levels = spec(rng, shape, dtype)
    if axis is not None:
        zero_points = [spec(rng, (), dtype).zero_point for _ in range(shape[axis])]
        levels = Spec(shape, dtype, levels.scale * rng.uniform(1, 2, shape[axis]), zero_points, axis)
    ties = (rng.integers(-200, 200, shape) / 2 * np.min(levels.scale)).astype(np.float32)
    for x in (5 * random_array(rng, shape, np.float32), ties):
        check(one_op("QUANTIZE", [Spec(shape)], levels), x)
    if dtype != "int16" or axis is None:
        x = random_array(rng, shape, dtype)
        assert_matches_peer(one_op("DEQUANTIZE", [levels], Spec(())), x)
        constant = Spec.constant(x, scale=levels.scale, zero_point=levels.zero_point, axis=levels.axis)
        assert_matches_peer(one_op("DEQUANTIZE", [constant], Spec(())))


def test_scales_by_channel_on_a_tensor_of_unknown_rank():
    builder = ModelBuilder()
    levels = builder.op("QUANTIZE", [Spec((2, 3))], Spec((), np.int8, [0.1, 0.2, 0.3], axis=1))
    builder.output(builder.op("DEQUANTIZE", [levels], Spec(())))
    assert_matches_peer(builder.build(), np.ones((2, 3), np.float32))
    with pytest.raises(OpError, match="3 scales"):
        run(builder.build(), np.ones((2, 4), np.float32))


@pytest.mark.parametrize("reference", [False, True])
@pytest.mark.parametrize(("dtype", "low", "high"), [("int8", -128, 127), ("uint8", 0, 255), ("INT4", -8, 7)])
def test_quantize_saturates(reference, dtype, low, high):
    x = np.array([np.inf, 1e20, 3e9, -np.inf, -1e20, np.nan], np.float32)
    (got,) = run(one_op("QUANTIZE", [Spec(x.shape)], Spec((), dtype, 0.5, 3)), x, reference=reference)
    assert got.tolist() == [high] * 3 + [low] * 3


@pytest.mark.parametrize("pair", ["int8 int8", "uint8 int8", "int8 int16", "int16 int8", "int16 int32", "int32 int16"])
def test_requantize(pair):
    rng = np.random.default_rng(7)
    source, target = pair.split()
    for _ in range(DRAWS):
        x = random_array(rng, (999,), source) * (1 << 20 if source == "int32" else 1)
        check(
            one_op("QUANTIZE", [spec(rng, x.shape, source)], spec(rng, (), target, 64 if target == "int32" else 16)), x
        )


@pytest.mark.parametrize("target", [Spec((), np.int8, 0.1, -28), Spec((), np.uint8, 0.1, 100)])
def test_requantize_on_the_same_scale(target):
    check(one_op("QUANTIZE", [Spec((256,), np.uint8, 0.1, 100)], target), all_levels("uint8"))


def test_dequantize_narrow_constants():
    rng = np.random.default_rng(8)
    halves, nibbles = random_array(rng, (3, 8), np.float16), rng.integers(-8, 8, (3, 8))
    assert_matches_peer(one_op("DEQUANTIZE", [halves], Spec(())))
    assert_matches_peer(one_op("DEQUANTIZE", [Spec((3, 8), np.float16)], Spec(())), halves)
    assert_matches_peer(one_op("DEQUANTIZE", [Spec.constant(nibbles, "INT4", scale=[0.1, 0.2, 0.3])], Spec(())))
    builder = ModelBuilder()
    block = Blockwise(builder.tensor(halves[:, :2]), -1, 4)
    builder.output(builder.op("DEQUANTIZE", [Spec.constant(nibbles, "INT4", block=block)], Spec(())))
    np.testing.assert_array_equal(run(builder.build())[0], nibbles * halves[:, :2].repeat(4, 1))


def test_values_outside_a_domain_fail_the_invoke():
    levels, x = Spec((3,), np.int8, 0.1, 5), np.array([9, 5, 4], np.int8)
    with pytest.raises(OpError, match="no square root"):
        run(one_op("RSQRT", [levels], levels), x)
    with pytest.raises(OpError, match="division by zero"):
        run(one_op("DIV", [levels, levels], levels), x, x)
