"""Fused chains give the very results of their nodes run one by one."""

import numpy as np
import pytest
from passes import assert_rewrites, instruction_count

from litejit.models import ModelBuilder, Spec
from oracle import assert_matches_peer, random_array, run

SHAPE = (420, 40)
RNG = np.random.default_rng(0)
X, COLUMN, ROW = (random_array(RNG, shape, np.float32) for shape in (SHAPE, (SHAPE[0], 1), SHAPE[1:]))


def check(builder, *arrays):
    """Returns how many instructions are left."""
    model = builder.build()
    for got, want in zip(run(model, *arrays), run(model, *arrays, experimental_preserve_all_tensors=True), strict=True):
        np.testing.assert_array_equal(got, want)
    assert_matches_peer(model, *arrays, atol=1e-4, rtol=1e-4)
    return instruction_count(model)


def started():
    builder = ModelBuilder()
    return (
        builder,
        builder.input(Spec(SHAPE)),
        lambda name, *inputs, **rest: builder.op(name, inputs, Spec(SHAPE), rest),
    )


def test_a_chain_ends_where_a_value_escapes():
    builder, x, op = started()
    shifted = op("SUB", x, ROW)
    gated = op("MUL", shifted, op("LOGISTIC", shifted), fused_activation_function="RELU6")
    builder.output(gated, op("TANH", gated))
    assert_rewrites(
        builder.build(),
        "elementwise_chains",
        before="""
        given %0 float32[420x40]
        %1 float32[420x40] = elementwise subtract(%0, const float32[40])
        %2 float32[420x40] = elementwise sigmoid(%1)
        %3 float32[420x40] = elementwise clamp(multiply(%1, %2), 0, 6)
        %4 float32[420x40] = elementwise tanh(%3)
        return %3, %4""",
        after="""
        given %0 float32[420x40]
        %1 float32[420x40] = elementwise t0 = subtract(%0, const float32[40]); clamp(multiply(t0, sigmoid(t0)), 0, 6)
        %2 float32[420x40] = elementwise tanh(%1)
        return %1, %2""",
    )


@pytest.mark.parametrize(("gate_is_output", "steps"), [(False, 1), (True, 2)])
def test_swish(gate_is_output, steps):
    builder, x, op = started()
    gate = op("LOGISTIC", x)
    builder.output(op("MUL", x, gate), *[gate] * gate_is_output)
    assert check(builder, X) == steps


def test_the_tail_of_a_layer_norm():
    builder, x, op = started()
    mean = builder.input(Spec(COLUMN.shape))
    gain = op("MUL", mean, ROW)
    scaled, shift = op("MUL", x, gain), op("SUB", ROW, op("MUL", mean, gain))
    builder.output(op("ADD", scaled, shift, fused_activation_function="RELU6"))
    assert check(builder, X, COLUMN) == 1


def test_a_result_that_is_read_through_a_reshape_is_still_written():
    builder, x, op = started()
    squares = op("SQUARE", x)
    turned = builder.op("RESHAPE", [squares, [40, 420]], Spec((40, 420)))
    builder.output(op("NEG", squares), turned)
    assert check(builder, X) == 2


@pytest.mark.parametrize("seed", range(4))
def test_drawn_graphs(seed):
    rng = np.random.default_rng(seed)
    builder, x, op = started()
    values = [x]
    for _ in range(14):
        name = str(rng.choice(["ADD", "SUB", "MAXIMUM", "TANH", "RELU6"]))
        other = [*values[-4:], ROW, COLUMN][rng.integers(min(len(values), 4) + 2)]
        values.append(op(name, values[-1]) if name in ("TANH", "RELU6") else op(name, values[-1], other))
    builder.output(values[-1], values[rng.integers(1, 14)])
    assert check(builder, X) < 14
