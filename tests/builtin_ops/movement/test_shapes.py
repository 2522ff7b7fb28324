import numpy as np
import pytest
from movement import (
    PEER_TYPES,
    Fed,
    build,
    draw_shape,
    draws,
    either,
    fails,
    gives,
    ints,
    like_peer,
    native_steps,
    pick,
)

from litejit.models import ModelBuilder, Spec
from oracle import assert_matches_peer, random_array

X = Fed(np.zeros((2, 1, 3), np.float32))


def test_reshapes_match_litert():
    for rng in draws(1):
        x = random_array(rng, draw_shape(rng, sizes=(0, 1, 1, 2, 3, 4)), pick(rng, PEER_TYPES))
        shape = rng.permutation(x.shape)
        shape[rng.integers(x.ndim)] = -1
        if x.size or 0 not in shape:
            like_peer("RESHAPE", [Fed(x), either(rng, ints(shape))], x.dtype)
            like_peer("RESHAPE", [Fed(x)], x.dtype, {"new_shape": shape.tolist()})
        ones = [axis - x.ndim * rng.integers(2) for axis in np.flatnonzero(np.equal(x.shape, 1)) if rng.random() < 0.5]
        like_peer("SQUEEZE", [Fed(x)], x.dtype, {"squeeze_dims": ones})
        like_peer("EXPAND_DIMS", [Fed(x), either(rng, ints(rng.integers(-x.ndim - 1, x.ndim + 1)))], x.dtype)
        like_peer("SHAPE", [Fed(x)], pick(rng, (np.int32, np.int64)))
        like_peer("RANK", [Fed(x)], np.int32)


def test_odd_reshapes_match_litert():
    like_peer("RESHAPE", [Fed(ints([7]))], np.int32, {"new_shape": [0]})
    like_peer("RESHAPE", [Fed(np.zeros((0, 6), np.int32)), ints([0, -1, 2])], np.int32)
    like_peer("RESHAPE", [X, ints([[6]])], np.float32, {"new_shape": [3, 2]})
    like_peer("RESHAPE", [Fed(np.array([b"a", b"bc"], object)), ints([2, 1])], object)


@pytest.mark.parametrize(("old", "new"), [("i4", "f4"), ("f4", "u1"), ("i2", "i4"), ("u4", "i2")])
def test_bitcast_matches_litert(old, new):
    for rng in draws(2, 4):
        like_peer("BITCAST", [either(rng, random_array(rng, (3, 2), old))], np.dtype(new))


def test_broadcast_args_matches_litert():
    for rng in draws(3, 15):
        shape, dtype = np.array(draw_shape(rng)), pick(rng, (np.int32, np.int64))
        sides = [np.where(rng.random(shape.size) < 0.4, 1, shape)[rng.integers(shape.size) :] for _ in range(2)]
        like_peer("BROADCAST_ARGS", [either(rng, side.astype(dtype)) for side in sides], dtype)


def test_shape_arithmetic_leaves_only_the_copy_to_the_output():
    builder = ModelBuilder()
    x = builder.input(Spec([2, 1, 3]))
    shape = builder.op("SHAPE", [x], Spec([3], np.int32))
    last = builder.op("STRIDED_SLICE", [shape, [-1], [0], [1]], Spec([], np.int32), {"shrink_axis_mask": 1})
    sizes = builder.op("PACK", [last, ints(-1)], Spec([2], np.int32))
    builder.output(builder.op("RESHAPE", [x, sizes], Spec([3, 2])))
    assert native_steps(builder.build()) == 1
    assert_matches_peer(builder.build(), random_array(np.random.default_rng(0), (4, 1, 5), np.float32))


def test_the_shape_of_a_scalar_is_empty():
    gives(ints([]), "SHAPE", [Fed(ints(3))])
    assert native_steps(*build("SHAPE", [X], np.int32)) == 0


@pytest.mark.parametrize(
    ("message", "name", "inputs", "dtype", "options"),
    [
        (r"cannot reshape .* to \[4, -1\]", "RESHAPE", [X, [4, -1]], np.float32, None),
        ("cannot reshape", "RESHAPE", [X, [-1, -1, 6]], np.float32, None),
        ("cannot reshape", "RESHAPE", [X, [0, -1]], np.float32, None),
        ("must be float32", "RESHAPE", [X, [6]], np.int32, None),
        ("each must have size 1", "SQUEEZE", [X], np.float32, {"squeeze_dims": [0]}),
        ("axis 4 is outside", "EXPAND_DIMS", [X, [4]], np.float32, None),
        ("must hold integers", "EXPAND_DIMS", [X, [1.0]], np.float32, None),
        ("must have size 2", "BITCAST", [X], np.int64, None),
        ("cannot broadcast", "BROADCAST_ARGS", [[2], [3]], np.int32, None),
    ],
)
def test_bad_nodes_are_refused(message, name, inputs, dtype, options):
    fails(message, name, inputs, dtype, options)
