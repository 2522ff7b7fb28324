"""Fused graphs give the bits of unfused ones, and LiteRT's values."""

import numpy as np
import pytest
from passes import assert_rewrites, instruction_count

from litejit import Op, custom_op
from litejit.models import ModelBuilder, Spec
from oracle import random_array, run, run_peer

RNG = np.random.default_rng(0)
SHAPE, ANY = (1, 9, 11, 20), Spec([1])
ROWS, IDENTITY = Spec([2, 8]), np.eye(8, dtype=np.float32)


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


def dense(builder, x):
    return builder.op("FULLY_CONNECTED", [x, floats(20, 20) / 5, floats(20)], ANY)


SPATIAL, CHANNELS = ([0, 0], [2, 1], [0, 3], [0, 0]), ([0, 0], [0, 0], [0, 0], [0, 17])
# Each graph, and how many instructions are left of it.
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
    "gate first": (lambda b, x: b.op("MUL", [b.op("GELU", [dense(b, x)], ANY), dense(b, x)], ANY), 2),
    "gate last": (lambda b, x: b.op("MUL", [dense(b, x), swish(b, dense(b, x))], ANY), 2),
    "read twice": (lambda b, x: b.op("CONCATENATION", [y := conv(b, x), b.op("RELU", [y], ANY)], ANY), 3),
}


def build(graph):
    builder = ModelBuilder()
    builder.output(graph(builder, builder.input(Spec(SHAPE))))
    return builder.build()


def test_padding_residual_and_activation_join_the_product():
    def graph(builder, x):
        padded = pad(builder, x, [0, 0], [1, 1], [1, 1], [0, 0])
        return swish(builder, builder.op("ADD", [conv(builder, padded, padding="VALID"), x], ANY))

    assert_rewrites(
        build(graph),
        "products",
        before="""
        given %0 float32[1x9x11x20]
        %1 float32[1x11x13x20] = copy %0 to [1x9x11x20] by [2860, 260, 20, 1] from 280 fill=0
        %2 float32[1x9x11x20] = product %1, const float32[20x3x3x20], const float32[20] window=3x3
        %3 float32[1x9x11x20] = elementwise add(%2, %0)
        %4 float32[1x9x11x20] = elementwise sigmoid(%3)
        %5 float32[1x9x11x20] = elementwise multiply(%3, %4)
        return %5""",
        after="""
        given %0 float32[1x9x11x20]
        %1 float32[1x9x11x20] = product %0, const float32[20x3x3x20], const float32[20] window=3x3 pad=1x1 \
residual=%0 then=swish
        return %1""",
    )


@pytest.mark.parametrize("name", GRAPHS)
def test_fusing_changes_nothing(name):
    graph, working = GRAPHS[name]
    model, x = build(graph), floats(*SHAPE)
    (fused,) = run(model, x)
    np.testing.assert_array_equal(fused, run(model, x, experimental_preserve_all_tensors=True)[0])
    np.testing.assert_allclose(fused, run_peer(model, x)[0], atol=2e-5)
    assert instruction_count(model) == working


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


def test_a_product_may_go_straight_into_a_variable():
    builder, weights, x = ModelBuilder(), floats(3, 4), floats(1, 4)
    product = builder.op("FULLY_CONNECTED", [builder.input(Spec([1, 4])), weights, None], Spec([1, 3]))
    handle = builder.op("VAR_HANDLE", [], Spec([], "RESOURCE"), {"container": "", "shared_name": "state"})
    builder.op("ASSIGN_VARIABLE", [handle, product], [])
    builder.output(builder.op("READ_VARIABLE", [handle], Spec([1, 3])))
    np.testing.assert_allclose(run(builder.build(), x)[0], x @ weights.T, atol=1e-5)


def test_a_padding_is_not_read_after_its_source_is_overwritten():
    @custom_op("Clear", prepare=lambda node: None)
    def clear(x):
        return np.zeros_like(x)

    def graph(builder, x):
        source = builder.op("NEG", [x], Spec(SHAPE))
        padded = pad(builder, source, *SPATIAL)
        builder.op("Clear", [source], source)
        return conv(builder, padded, padding="VALID")

    model, x = build(graph), floats(*SHAPE)
    (fused,), (plain,) = (
        run(model, x, custom_ops=[clear], experimental_preserve_all_tensors=on) for on in (False, True)
    )
    assert fused.std() > 0.1
    np.testing.assert_array_equal(fused, plain)


def test_an_activation_stays_after_a_copy_in_place():
    @custom_op("Assign")
    class Assign(Op):
        def prepare(self, node):
            node.copy(node.inputs[1], node.output)

    builder, x, y = ModelBuilder(), floats(2, 8), floats(2, 8)
    product = builder.op("FULLY_CONNECTED", [builder.input(ROWS), IDENTITY, None], ROWS)
    builder.op("Assign", [product, builder.input(ROWS)], product)
    builder.output(builder.op("RELU", [product], ROWS))
    np.testing.assert_array_equal(run(builder.build(), x, y, custom_ops=[Assign])[0], np.maximum(y, 0))


def test_a_residual_is_not_read_before_a_branch_overwrites_it():
    @custom_op("Bump")
    class Bump(Op):
        def eval(self, node):
            node.output.data[...] += 100

    builder, x = ModelBuilder(), floats(2, 8)
    given, flag, branch = builder.input(ROWS), builder.input(Spec([1], np.bool_)), builder.subgraph()
    branch.op("Bump", [inner := branch.input(ROWS)], inner)
    branch.output(branch.op("RELU", [inner], ROWS))
    residual = builder.op("NEG", [given], ROWS)
    product = builder.op("FULLY_CONNECTED", [given, IDENTITY, None], ROWS)
    builder.op("IF", [flag, residual], ROWS, {"then_subgraph_index": 1, "else_subgraph_index": 1})
    builder.output(builder.op("ADD", [product, residual], ROWS))
    np.testing.assert_allclose(run(builder.build(), x, np.array([True]), custom_ops=[Bump])[0], 100, rtol=1e-6)


def test_a_padding_of_another_type_stays_apart():
    builder, x, half = ModelBuilder(), floats(2, 8), floats(2, 4)
    product = builder.op("FULLY_CONNECTED", [builder.input(ROWS), IDENTITY, None], ROWS)
    bits = builder.op("PAD", [builder.input(Spec([2, 4], np.int32)), [[0, 0], [0, 4]]], Spec([2, 8], np.int32))
    builder.output(builder.op("ADD", [builder.op("BITCAST", [bits], ROWS), product], ROWS))
    np.testing.assert_array_equal(run(builder.build(), x, half.view(np.int32))[0], x + np.pad(half, [(0, 0), (0, 4)]))
