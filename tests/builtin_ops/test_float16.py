"""Ops that take float16 by computing in float32."""

import numpy as np
import pytest

import litejit
from litejit.interpreter import Interpreter
from litejit.models import ModelBuilder, Spec, one_op
from oracle import random_array, run, run_peer

HALF, SINGLE = np.float16, np.float32
IMAGE = (1, 4, 4, 8)
POOL = {"filter_width": 2, "filter_height": 2}


def assert_rounded_once(actual, exact):
    """Within a step of the float32 result, since sums may be in another order."""
    assert actual.shape == exact.shape
    np.testing.assert_allclose(actual, exact, rtol=2**-10, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "operands", "shape", "options"),
    [
        *((name, [[3]], IMAGE[:3], {}) for name in ("SUM", "MEAN", "REDUCE_MAX", "REDUCE_MIN")),
        ("SUM", [[0]], IMAGE[1:], {}),  # of one value, so the float32 op is a view
        ("MAX_POOL_2D", [], IMAGE, POOL),
        ("AVERAGE_POOL_2D", [], IMAGE, POOL),
        ("CONV_2D", [(8, 1, 1, 8), (8,)], IMAGE, {}),
        ("DEPTHWISE_CONV_2D", [(1, 3, 3, 8), (8,)], IMAGE, {}),
        ("FULLY_CONNECTED", [(8, 8), (8,)], (16, 8), {}),
        ("BATCH_MATMUL", [(8, 8)], IMAGE, {}),
    ],
)
def test_it_is_the_float32_result_rounded(name, operands, shape, options):
    rng = np.random.default_rng(0)
    x = random_array(rng, IMAGE, HALF)
    operands = [random_array(rng, each, HALF) if isinstance(each, tuple) else each for each in operands]

    def model(dtype):
        constants = [each.astype(dtype) if isinstance(each, np.ndarray) else each for each in operands]
        return one_op(name, [Spec(IMAGE, dtype), *constants], Spec(shape, dtype), options)

    (actual,) = run(model(HALF), x)
    assert actual.dtype == HALF
    assert_rounded_once(actual, run_peer(model(SINGLE), x.astype(SINGLE))[0])
    if name != "MAX_POOL_2D":  # LiteRT has no float16 for it
        np.testing.assert_allclose(actual, run_peer(model(HALF), x, resolver="AUTO")[0], atol=0.02)


@pytest.mark.parametrize("types", ["sssh", "shhs", "shss", "hhsh", "hssh", "hhhs"])
@pytest.mark.parametrize("is_fed", [False, True])
def test_operands_may_differ_in_width(types, is_fed):
    rng, dtypes = np.random.default_rng(1), [HALF if letter == "h" else SINGLE for letter in types]
    x, weights, bias = (random_array(rng, *each) for each in zip([(16, 8), (8, 8), (8,)], dtypes))
    fed, constants = ([x, weights], [bias]) if is_fed else ([x], [weights, bias])
    model = one_op("FULLY_CONNECTED", [*(Spec(a.shape, a.dtype) for a in fed), *constants], Spec((16, 8), dtypes[3]))
    (actual,) = run(model, *fed)
    assert actual.dtype == dtypes[3]
    assert_rounded_once(actual, x.astype(float) @ weights.astype(float).T + bias)


def test_weights_may_be_quantized():
    rng = np.random.default_rng(2)
    x, levels = random_array(rng, (16, 8), HALF), rng.integers(-127, 128, (8, 8)).astype(np.int8)
    weights = Spec.constant(levels, scale=np.linspace(0.005, 0.01, 8))
    options = {"asymmetric_quantize_inputs": True}
    narrow, wide = (
        one_op("FULLY_CONNECTED", [Spec(x.shape, dtype), weights, None], Spec((16, 8), dtype), options)
        for dtype in (HALF, SINGLE)
    )
    (actual,) = run(narrow, x)
    assert_rounded_once(actual, run_peer(wide, x.astype(SINGLE))[0])
    np.testing.assert_allclose(actual, run_peer(narrow, x, resolver="AUTO")[0], atol=0.05)


def test_a_sum_is_not_rounded_on_the_way_and_overflows_at_the_end():
    x = np.array([[2048, *[1] * 6, 0], [60000, 60000, -60000, -59008, 0, 0, 0, 0], [60000] * 8], HALF)
    (actual,) = run(one_op("SUM", [Spec(x.shape, HALF), [1]], Spec((3,), HALF)), x)
    assert actual.tolist() == [2054, 992, np.inf]


def test_constant_inputs_fold():
    x = random_array(np.random.default_rng(3), (16, 8), HALF)
    model = one_op("SUM", [x, [1]], Spec((16,), HALF))
    assert "reduce" not in litejit.inspect(model, ir=True).ir
    assert_rounded_once(run(model)[0], x.astype(float).sum(1))


def test_one_interpreter_takes_many_shapes_and_stays_native():
    rng, builder = np.random.default_rng(4), ModelBuilder()
    weights, bias = random_array(rng, (8, 8), HALF), random_array(rng, (8,), HALF)
    hidden = builder.op("FULLY_CONNECTED", [Spec((16, 8), HALF), weights, bias], Spec((16, 8), HALF))
    builder.output(hidden, builder.op("SUM", [hidden, [1]], Spec((16,), HALF)))
    assert "python" not in litejit.inspect(builder.build(), ir=True).ir.lower()
    interpreter = Interpreter(model_content=builder.build())
    for rows in (16, 0, 32, 16):
        x = random_array(rng, (rows, 8), HALF)
        interpreter.resize_tensor_input(0, x.shape)
        interpreter.allocate_tensors()
        interpreter.set_tensor(0, x)
        interpreter.invoke()
        layer, sums = (interpreter.get_tensor(each["index"]) for each in interpreter.get_output_details())
        assert_rounded_once(layer, x.astype(float) @ weights.astype(float).T + bias)
        assert_rounded_once(sums, layer.astype(float).sum(1))
