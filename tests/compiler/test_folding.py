"""What depends on constants alone is worked out once."""

import numpy as np
from passes import assert_rewrites, skipping

from litejit.models import ModelBuilder, Spec
from oracle import assert_matches_peer

ANY, INTS = Spec([1]), Spec([2], np.int32)


def model():
    builder = ModelBuilder()
    x = builder.input(Spec([2, 6]))
    gain = builder.op("EXP", [np.float32([0, 1, 2, 3])], ANY)
    shape = builder.op("ADD", [builder.op("SHAPE", [x], INTS), np.int32([1, -2])], INTS)
    builder.output(builder.op("MUL", [builder.op("RESHAPE", [x, shape], ANY), gain], ANY))
    return builder.build()


def test_a_chain_of_constants_becomes_one():
    builder = ModelBuilder()
    gain = builder.op("EXP", [builder.op("NEG", [np.float32([0, 1, 2])], ANY)], ANY)
    builder.output(builder.op("MUL", [builder.input(Spec([2, 3])), gain], ANY))
    assert_rewrites(
        builder.build(),
        "folding",
        before="""
        given %2 float32[2x3]
        %0 float32[3] = elementwise negate(const float32[3])
        %1 float32[3] = elementwise exp(%0)
        %3 float32[2x3] = elementwise multiply(%2, %1)
        return %3""",
        after="""
        given %0 float32[2x3]
        %1 float32[2x3] = elementwise multiply(%0, const float32[3])
        return %1""",
    )


def test_the_results_are_the_same_without_it():
    x = np.arange(12, dtype=np.float32).reshape(2, 6)
    assert_matches_peer(model(), x, rtol=1e-6)
    with skipping("folding"):
        assert_matches_peer(model(), x, rtol=1e-6)
