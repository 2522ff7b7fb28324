"""Quantization by blocks with a shape, and FULLY_CONNECTED's quant_spec, against LiteRT."""

import numpy as np
import pytest

from litejit import OpError
from litejit.models import ModelBuilder, Spec, one_op
from litejit.schema import Blockwise, custom_options
from oracle import assert_matches_peer, random_array, run, run_peer

SHAPE = 6, 40
# The type, the blocks' shape, the scales' shape and the zero points' shape. Some blocks are cut short.
CASES = pytest.mark.parametrize(
    "case",
    [
        ("INT4", (1, 8), (6, 5), None),
        ("INT2", (1, 40), (6, 1), (1, 1)),
        ("UINT8", (4, 16), (2, 3), (2, 3)),
        ("INT16", (2, 7), (1, 6), (3, 1)),
    ],
    ids=lambda case: case[0],
)


def blockwise(builder, case, fed=False):
    """The tensor, and its levels."""
    (dtype, block_shape, scales, zero_points), rng = case, np.random.default_rng(0)
    levels = rng.integers(-2, 2, SHAPE) + 130 * (dtype == "UINT8")
    scales = builder.tensor(rng.uniform(0.1, 1, scales).astype(np.float16 if dtype == "INT4" else np.float32))
    if zero_points:
        zero_points = builder.tensor(np.float32(rng.integers(-2, 2, zero_points) + 0.5 + 130 * (dtype == "UINT8")))
    spec = Spec(SHAPE, dtype, data=None if fed else levels, block=Blockwise(scales, zero_points or -1, 0, block_shape))
    return builder.input(spec) if fed else builder.tensor(spec), levels


def single(builder, *arguments):
    builder.output(builder.op(*arguments))
    return builder.build()


@CASES
def test_dequantize_and_embedding_lookup(case):
    builder = ModelBuilder()
    table, _ = blockwise(builder, case)
    builder.output(builder.op("DEQUANTIZE", [table], Spec(())))
    model = single(builder, "EMBEDDING_LOOKUP", [Spec([3], np.int32), table], Spec(()))
    assert_matches_peer(model, np.array([5, 0, 3], np.int32))


@CASES
@pytest.mark.parametrize("asymmetric", [False, True])
def test_dynamic_range_fully_connected(case, asymmetric):
    builder, rng = ModelBuilder(), np.random.default_rng(1)
    inputs = [builder.input(Spec((3, 40))), blockwise(builder, case)[0], random_array(rng, 6, np.float32)]
    model = single(builder, "FULLY_CONNECTED", inputs, Spec(()), {"asymmetric_quantize_inputs": asymmetric})
    assert_matches_peer(model, random_array(rng, (3, 40), np.float32), atol=2e-5, reference=True)


@CASES
@pytest.mark.parametrize("bias_scales", [None, 0.1, np.linspace(0.1, 0.2, 6)])
def test_int8_fully_connected(case, bias_scales):
    builder, rng = ModelBuilder(), np.random.default_rng(2)
    bias = None if bias_scales is None else Spec.constant(random_array(rng, 6, np.int32), scale=bias_scales)
    inputs = [builder.input(Spec((3, 40), np.int8, 0.03, 5)), blockwise(builder, case)[0], bias]
    output, options = Spec((), np.int8, 0.3, -9), {"fused_activation_function": "RELU"}
    model = single(builder, "FULLY_CONNECTED", inputs, output, options)
    for rows in (3, 1):
        assert_matches_peer(model, random_array(rng, (rows, 40), np.int8), atol=1)


def test_levels_that_are_fed():
    builder, x = ModelBuilder(), random_array(np.random.default_rng(5), (3, 40), np.float32)
    weights, levels = blockwise(builder, ("UINT8", (4, 16), (2, 3), (2, 1)), fed=True)
    builder.output(builder.op("DEQUANTIZE", [weights], Spec(())))
    model = single(builder, "FULLY_CONNECTED", [Spec(x.shape), weights], Spec(()))
    reals, _ = run_peer(model, levels.astype(np.uint8), x)
    ours = run(model, levels.astype(np.uint8), x)
    np.testing.assert_array_equal(ours[0], reals)
    np.testing.assert_allclose(ours[1], x @ reals.T, atol=2e-5)


def test_scales_that_do_not_fit_the_blocks_are_refused():
    builder = ModelBuilder()
    model = single(builder, "DEQUANTIZE", [blockwise(builder, ("INT4", (1, 8), (6, 4), None))[0]], Spec(()))
    with pytest.raises(OpError, match=r"\[6, 5\] blocks"):
        run(model)


def with_quant_spec(spec, dtype="INT2", **options):
    rng = np.random.default_rng(3)
    weights = Spec.constant(rng.integers(-2, 2, (6, 64)), dtype, scale=rng.uniform(0.1, 1, 6))
    options |= {"quant_spec": spec if isinstance(spec, bytes) else custom_options(spec).raw}
    return one_op("FULLY_CONNECTED", [Spec((3, 64)), weights, random_array(rng, 6, np.float32)], Spec(()), options)


@pytest.mark.parametrize("name", ["int2_fp32_int4_e8m0_drq", "cint2_fp32_int4_e8m0_drq"])
@pytest.mark.parametrize("dilation", [0, 1.5])
def test_quant_spec(name, dilation):
    x = random_array(np.random.default_rng(4), (3, 64), np.float32)
    x[1], x[2, :32] = np.arange(-32, 32) / 4, 0  # ties, and a block with no range
    assert_matches_peer(with_quant_spec({"spec": name, "act_dilation": dilation}), x, atol=2e-5)


@pytest.mark.parametrize("activation", ["TANH", "SIGN_BIT"])
def test_a_dense_layer_applies_an_activation_that_is_no_clamp(activation):
    rng, options = np.random.default_rng(6), {"fused_activation_function": activation}
    x = random_array(rng, (3, 64), np.float32)
    weights = Spec.constant(rng.integers(-127, 128, (6, 64)), np.int8, scale=0.002)
    dynamic_range = one_op("FULLY_CONNECTED", [Spec(x.shape), weights, None], Spec(()), options)
    for model in dynamic_range, with_quant_spec({"spec": "int2_fp32_int4_e8m0_drq", "act_dilation": 0}, **options):
        assert_matches_peer(model, x, atol=2e-5, reference=True)


def test_blockwise_int8_refuses_an_activation_that_is_no_clamp():
    builder, levels = ModelBuilder(), Spec((3, 40), np.int8, 0.03)
    inputs = [builder.input(levels), blockwise(builder, ("INT4", (1, 8), (6, 5), None))[0]]
    model = single(builder, "FULLY_CONNECTED", inputs, levels, {"fused_activation_function": "TANH"})
    with pytest.raises(OpError, match="cannot fuse the activation TANH"):
        run(model, np.zeros((3, 40), np.int8))


@pytest.mark.parametrize(
    ("spec", "dtype", "message"),
    [
        (b"\xff", "INT2", "not a FlexBuffer map"),
        ({"spec": "other", "act_dilation": 0}, "INT2", "names 'other'"),
        ({"spec": "int2_fp32_int4_e8m0_drq"}, "INT2", "act_dilation"),
        ({"spec": "int2_fp32_int4_e8m0_drq", "act_dilation": 0}, "INT4", "int2 weights"),
    ],
)
def test_a_bad_quant_spec_is_refused(spec, dtype, message):
    with pytest.raises(OpError, match=message):
        run(with_quant_spec(spec, dtype), np.ones((3, 64), np.float32))
