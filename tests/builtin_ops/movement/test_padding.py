import numpy as np
import pytest
from movement import (
    OTHER_TYPES,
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

from litejit.models import Spec, one_op
from oracle import assert_matches_peer, random_array

X = Fed(np.zeros((2, 3), np.float32))


def test_pads_match_litert():
    for rng in draws(1, 60):
        x = random_array(rng, draw_shape(rng), pick(rng, PEER_TYPES))
        amounts = (rng.integers(0, 4, (x.ndim, 2)) * rng.integers(0, 2, (x.ndim, 1))).astype(pick(rng, ("i4", "i8")))
        value = either(rng, random_array(rng, (), x.dtype))
        like_peer("PAD", [Fed(x), either(rng, amounts)], x.dtype)
        like_peer("PADV2", [Fed(x), either(rng, amounts), value], x.dtype)
        like_peer("DILATE", [Fed(x), either(rng, ints(rng.integers(1, 4, x.ndim))), value], x.dtype)
        mode = pick(rng, ("REFLECT", "SYMMETRIC"))
        fitting = np.minimum(amounts, np.array(x.shape)[:, None] - (mode == "REFLECT"))
        like_peer("MIRROR_PAD", [Fed(x), either(rng, fitting)], x.dtype, {"mode": mode})


@pytest.mark.parametrize(("dtype", "zero_point"), [(np.int8, -7), (np.uint8, 200)])
def test_a_quantized_border_is_the_zero_point(dtype, zero_point):
    spec = Spec([2, 3], dtype, 0.5, zero_point)
    assert_matches_peer(one_op("PAD", [spec, [[1, 0], [2, 1]]], spec), np.ones((2, 3), dtype))


def test_pads_of_any_type_and_size_match_numpy():
    for rng in draws(2, 60):
        dtype = pick(rng, OTHER_TYPES)
        shape = pick(rng, [(0, 3), (3, 0), (2, 3, 1, 2, 2, 3), (3, 700), (900, 3), (2, 19, 130, 5)])
        x, value = random_array(rng, shape, dtype), random_array(rng, (), dtype)
        amounts = rng.choice([0, 0, 1, 2, 70 if len(shape) == 2 else 3], (x.ndim, 2))
        expected = np.pad(x, amounts, constant_values=value)
        gives(expected, "PADV2", [Fed(x), amounts, Fed(value)], num_threads=2)
        fitting = np.minimum(amounts, np.array(x.shape)[:, None])
        gives(np.pad(x, fitting, "symmetric"), "MIRROR_PAD", [Fed(x), fitting], {"mode": "SYMMETRIC"})


def test_a_pad_with_a_fed_value_is_one_native_step():
    assert native_steps(*build("PADV2", [X, [[1, 1], [1, 1]], Fed(np.float32(1))], np.float32)) == 1


@pytest.mark.parametrize(
    ("message", "name", "operands"),
    [
        ("no amount may be negative", "PAD", [[[0, 0], [-1, 1]]]),
        (r"must have the shape \[2, 2\]", "PAD", [[[1, 1]]]),
        ("over the limit", "PAD", [np.full((2, 2), 1 << 40)]),
        ("must hold one value", "PADV2", [[[1, 1], [1, 1]], [1.0, 2.0]]),
        ("must be float32", "PADV2", [[[1, 1], [1, 1]], [1]]),
        ("too small to mirror", "MIRROR_PAD", [[[2, 0], [0, 0]]]),
        ("must be positive", "DILATE", [[1, 0], 0.0]),
    ],
)
def test_bad_nodes_are_refused(message, name, operands):
    fails(message, name, [X, *operands], np.float32)
