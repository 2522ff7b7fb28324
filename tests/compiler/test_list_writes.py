"""`TensorArray.write`, as the converter spells it, runs in one stage and gives LiteRT's values."""

import numpy as np
import pytest
from passes import assert_rewrites

from litejit import OpError
from litejit.interpreter import Interpreter
from litejit.models import ModelBuilder, Spec
from oracle import assert_matches_peer, run

INTS = Spec([1], np.int32)


def list_write(shape, skipped=1):
    builder, rest = ModelBuilder(), len(shape) - 1
    rows, item, position = (builder.input(each) for each in (Spec(shape), Spec((1, *shape[1:])), Spec((), np.int32)))

    def vector(first, filler):
        wrapped = builder.op("RESHAPE", [first, np.array([1], np.int32)], INTS)
        return builder.op("CONCATENATION", [wrapped, np.full(rest, filler, np.int32)], INTS) if rest else wrapped

    open_ended = Spec((1, *shape[1:]), signature=(-1, *shape[1:]))
    following = builder.op("ADD", [position, np.array(skipped, np.int32)], INTS)
    before = builder.op("SLICE", [rows, np.zeros(rest + 1, np.int32), vector(position, -1)], open_ended)
    after = builder.op("SLICE", [rows, vector(following, 0), np.full(rest + 1, -1, np.int32)], open_ended)
    builder.output(builder.op("CONCATENATION", [before, item, after], open_ended))
    return builder.build()


def arrays(shape, position):
    rng = np.random.default_rng(0)
    return rng.random(shape, np.float32), rng.random((1, *shape[1:]), np.float32), np.array(position, np.int32)


def test_two_slices_and_a_join_become_one_instruction():
    assert_rewrites(
        list_write((5,)),
        "list_writes",
        before="""
        given %0 int32[]
        %1 int32[] = elementwise add(%0, 1)
        return %1, %0 as int32[1]
        then, prepared during the invoke:
        t8 = slice t0, t7, t6
        t10 = reshape t4, t9
        t12 = slice t0, t10, t11
        t13 = join t8, t1, t12
        return t13""",
        after="""
        given %0 int32[], %2 float32[5], %3 float32[1]
        %1 int32[] = elementwise add(%0, 1)
        %4 float32[5] = replace_row %2, %3, %0
        return %4""",
    )


@pytest.mark.parametrize("position", [0, 2, 4])
@pytest.mark.parametrize("shape", [(5,), (5, 1), (5, 3, 7)])
def test_a_write_needs_no_second_stage(shape, position):
    assert_matches_peer(list_write(shape), *arrays(shape, position))
    interpreter = Interpreter(model_content=list_write(shape))
    interpreter.allocate_tensors()
    assert interpreter._graph.frame.whole


def test_a_near_miss_is_left_as_it_is():
    assert_matches_peer(list_write((5, 2), skipped=2), *arrays((5, 2), 1))


@pytest.mark.parametrize("position", [-2, 5])
def test_a_position_outside_the_list_is_an_error(position):
    with pytest.raises(OpError, match="outside the list"):
        run(list_write((5, 2)), *arrays((5, 2), position))
