"""A large batch, taken in slices, gives the bits of the whole and LiteRT's values in a smaller arena."""

import numpy as np
import pytest
from passes import assert_rewrites

from litejit.interpreter import Interpreter
from litejit.models import ModelBuilder, Spec
from oracle import random_array, run, run_peer

RNG = np.random.default_rng(0)
ANY = Spec([1])


def bottleneck(batch):
    builder = ModelBuilder()

    def layer(name, x, shape, columns, **options):
        weights = random_array(RNG, shape, np.float32) / 8
        return builder.op(name, [x, weights, random_array(RNG, columns, np.float32)], ANY, options)

    stem = layer("CONV_2D", builder.input(Spec((batch, 64, 64, 3))), (16, 3, 3, 3), 16, stride_h=2, stride_w=2)
    wide = layer("DEPTHWISE_CONV_2D", layer("CONV_2D", stem, (64, 1, 1, 16), 64), (1, 3, 3, 64), 64)
    total = builder.op("ADD", [layer("CONV_2D", wide, (16, 3, 3, 64), 16), stem], ANY)
    gate = builder.op("SOFTMAX", [builder.op("MUL", [total, random_array(RNG, 16, np.float32)], ANY)], ANY)
    gated = builder.op("MUL", [builder.op("LEAKY_RELU", [total], ANY, {"alpha": 0.1}), gate], ANY)
    pooled = builder.op("MAX_POOL_2D", [gated], ANY, {"filter_width": 2, "filter_height": 2, "stride_h": 2})
    builder.output(layer("CONV_2D", pooled, (4, 5, 5, 16), 4), total)
    return builder.build()


def test_a_run_of_image_ops_takes_slices():
    builder = ModelBuilder()
    x = builder.op("CONV_2D", [builder.input(Spec((8, 64, 64, 3))), np.ones((16, 1, 1, 3), np.float32), None], ANY)
    x = builder.op("MAX_POOL_2D", [builder.op("TANH", [x], ANY)], ANY, {"filter_width": 2, "stride_w": 2})
    builder.output(builder.op("MEAN", [x, np.int32([0])], ANY))
    assert_rewrites(
        builder.build(),
        "batch_slices",
        before="""
        given %0 float32[8x64x64x3]
        %1 float32[8x64x64x16] = product %0, const float32[16x1x1x3]
        %2 float32[8x64x64x16] = elementwise tanh(%1)
        %3 float32[8x64x32x16] = pool max(%2) window=1x2
        %4 float32[64x32x16] = reduce sum(%3) axes=[0]
        return %4""",
        after="""
        given %0 float32[8x64x64x3]
        %1 float32[8x64x32x16] = slices %0 size=2
          body %2 float32[2x64x64x3]:
            %3 float32[2x64x64x16] = product %2, const float32[16x1x1x3]
            %4 float32[2x64x64x16] = elementwise tanh(%3)
            %5 float32[2x64x32x16] = pool max(%4) window=1x2
            return %5
        %6 float32[64x32x16] = reduce sum(%1) axes=[0]
        return %6""",
    )


@pytest.mark.parametrize(("batch", "threads"), [(4, 1), (7, 1), (12, 2)])
def test_slices_equal_the_whole(batch, threads):
    model, x = bottleneck(batch), random_array(RNG, (batch, 64, 64, 3), np.float32)
    whole = run(model, x, experimental_preserve_all_tensors=True)
    for sliced, ours, theirs in zip(run(model, x, num_threads=threads), whole, run_peer(model, x), strict=True):
        np.testing.assert_array_equal(sliced, ours)
        np.testing.assert_allclose(sliced, theirs, atol=1e-5 * np.abs(theirs).max())


def test_the_arena_holds_one_slice_of_what_is_between():
    interpreter = Interpreter(model_content=bottleneck(40))
    interpreter.allocate_tensors()
    assert interpreter._graph.frame.stages[0].compiled.layout.size < 40 * 32 * 32 * 64 * 4
