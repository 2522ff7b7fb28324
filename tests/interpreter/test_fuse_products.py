"""Fused graphs give the bits of unfused ones, and LiteRT's values."""

import numpy as np
import pytest

from litejit import custom_op
from litejit.interpreter import Interpreter
from litejit.models import ModelBuilder, Spec
from oracle import random_array, run, run_peer

RNG = np.random.default_rng(0)
SHAPE, ANY = (1, 9, 11, 20), Spec([1])


def floats(*shape):
    return random_array(RNG, shape, np.float32)


def conv(builder, x, columns=20, **options):
    return builder.op("CONV_2D", [x, floats(columns, 3, 3, 20) / 9, floats(columns)], ANY, options)


def depthwise(builder, x, **options):
    return builder.op("DEPTHWISE_CONV_2D", [x, floats(1, 3, 3, 20), floats(20)], ANY, options)


def pad(builder, x, *amounts):
    return builder.op("PAD", [x, np.array(amounts, np.int32)], ANY)


def swish(builder, x):
    return builder.op("MUL", [x, builder.op("LOGISTIC", [x], ANY)], ANY)


SPATIAL, CHANNELS = ([0, 0], [2, 1], [0, 3], [0, 0]), ([0, 0], [0, 0], [0, 0], [0, 17])
# Each graph, and how many of its nodes still have work to do.
GRAPHS = {
    "pad": (lambda b, x: conv(b, pad(b, x, *SPATIAL), padding="VALID", stride_w=2), 1),
    "pad before depthwise": (lambda b, x: depthwise(b, pad(b, x, *SPATIAL), stride_h=2), 1),
    "residual": (lambda b, x: b.op("RELU", [b.op("ADD", [x, conv(b, x)], ANY)], ANY), 1),
    "padded residual": (lambda b, x: b.op("ADD", [conv(b, x, 37), pad(b, x, *CHANNELS)], ANY), 1),
    "two products": (lambda b, x: b.op("ADD", [conv(b, x), depthwise(b, x)], ANY), 2),
    "late residual": (lambda b, x: b.op("ADD", [conv(b, x), b.op("NEG", [x], ANY)], ANY), 3),
    "own activation first": (lambda b, x: b.op("ADD", [conv(b, x, fused_activation_function="RELU"), x], ANY), 2),
    "row": (lambda b, x: b.op("ADD", [conv(b, x), floats(20)], ANY, {"fused_activation_function": "RELU6"}), 1),
    "column": (lambda b, x: b.op("ADD", [conv(b, x, 11), floats(11, 1)], ANY), 2),
    "prelu": (lambda b, x: b.op("PRELU", [depthwise(b, x), floats(1, 1, 20)], ANY), 1),
    "hard swish": (lambda b, x: b.op("HARD_SWISH", [conv(b, x, 3)], ANY), 1),
    "swish of a reshape": (lambda b, x: swish(b, b.op("RESHAPE", [conv(b, x), np.array([-1], np.int32)], ANY)), 1),
    "read twice": (lambda b, x: b.op("CONCATENATION", [y := conv(b, x), b.op("RELU", [y], ANY)], ANY), 3),
}


def build(graph):
    builder = ModelBuilder()
    builder.output(graph(builder, builder.input(Spec(SHAPE))))
    return builder.build()


@pytest.mark.parametrize("name", GRAPHS)
def test_fusing_changes_nothing(name):
    graph, working = GRAPHS[name]
    model, x = build(graph), floats(*SHAPE)
    (fused,) = run(model, x)
    np.testing.assert_array_equal(fused, run(model, x, experimental_preserve_all_tensors=True)[0])
    np.testing.assert_allclose(fused, run_peer(model, x)[0], atol=2e-5)
    interpreter = Interpreter(model_content=model)
    interpreter.allocate_tensors()
    assert sum(bool(node._steps) for node in interpreter._graph.nodes) <= working


def test_quantized_padding_is_the_zero_point():
    builder, levels = ModelBuilder(), {"dtype": np.int8, "scale": 0.1, "zero_point": -20}
    padded = builder.op("PAD", [builder.input(Spec(SHAPE, **levels)), np.array(SPATIAL, np.int32)], Spec([1], **levels))
    weights = Spec.constant(RNG.integers(-9, 9, (1, 3, 3, 20), np.int8), scale=0.02)
    bias = Spec.constant(np.zeros(20, np.int32), scale=0.002)
    builder.output(builder.op("DEPTHWISE_CONV_2D", [padded, weights, bias], Spec([1], **levels), {"padding": "VALID"}))
    x = random_array(RNG, SHAPE, np.int8)
    np.testing.assert_array_equal(run(builder.build(), x, reference=True)[0], run_peer(builder.build(), x)[0])


def test_a_users_override_is_not_fused_away():
    model, x = build(lambda b, x: b.op("RELU", [conv(b, x)], ANY)), floats(*SHAPE)
    (out,) = run(model, x, custom_ops=[custom_op("RELU")(lambda x: np.full_like(x, 7))])
    assert (out == 7).all()


def test_an_image_narrower_than_the_window_keeps_its_bits():
    model = build(lambda b, x: conv(b, pad(b, x, [0, 0], [1, 1], [1, 1], [0, 0]), 8, padding="VALID"))
    for x in (floats(2, 5, 1, 20), floats(2, 1, 5, 20)):
        np.testing.assert_array_equal(run(model, x)[0], run(model, x, experimental_preserve_all_tensors=True)[0])
