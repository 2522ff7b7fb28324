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

X = Fed(np.zeros((2, 6), np.float32))


def test_joins_and_cuts_match_litert():
    for rng in draws(1):
        shape, dtype = draw_shape(rng, sizes=(1, 2, 3, 5, 7)), pick(rng, PEER_TYPES)
        axis, sizes = rng.integers(-len(shape), len(shape)), rng.integers(0, 12, rng.integers(1, 7))
        parts = [random_array(rng, shape, dtype).take(range(size), axis, mode="wrap") for size in sizes]
        like_peer(
            "CONCATENATION", [either(rng, part) if part.size else Fed(part) for part in parts], dtype, {"axis": axis}
        )
        whole, outputs = Fed(np.concatenate(parts, axis)), [dtype] * len(sizes)
        sizes[rng.integers(len(sizes))] = -1
        like_peer("SPLIT_V", [whole, either(rng, ints(sizes)), ints(axis)], outputs)
        alike = [random_array(rng, shape, dtype) for _ in sizes]
        like_peer("SPLIT", [either(rng, ints(axis)), either(rng, np.concatenate(alike, axis))], outputs)
        like_peer("PACK", [either(rng, part) for part in alike], dtype, {"axis": axis})
        if dtype != np.int64:
            like_peer("UNPACK", [either(rng, np.stack(alike, axis))], outputs, {"axis": axis})


@pytest.mark.parametrize("dtype", OTHER_TYPES)
def test_any_type_joins_and_cuts(dtype):
    rng = np.random.default_rng(2)
    parts = [random_array(rng, (3, size, 2), dtype) for size in (1, 0, 4)]
    whole = np.concatenate(parts, 1)
    gives(whole, "CONCATENATION", [*map(Fed, parts)], {"axis": 1})
    gives(parts, "SPLIT_V", [Fed(whole), [1, 0, 4], [1]])
    gives(list(whole), "UNPACK", [Fed(whole)])


@pytest.mark.parametrize(
    ("dtype", "height", "widths"),
    [
        ("u1", 999, [1] * 3),
        ("f4", 5001, [1] * 2),
        ("i2", 300, [4] * 5),
        ("f4", 3000, [3, 1, 40]),
        ("f4", 2, [30001, 9]),
    ],
)
def test_large_joins_and_cuts_on_two_threads(dtype, height, widths):
    rng = np.random.default_rng(3)
    parts = [random_array(rng, (height, width), dtype) for width in widths]
    gives(np.hstack(parts), "CONCATENATION", [*map(Fed, parts)], {"axis": 1}, num_threads=2)
    gives(parts, "SPLIT_V", [Fed(np.hstack(parts)), widths, [1]], num_threads=2)


def test_uint8_is_rescaled_as_in_litert():
    for rng in draws(4, 20):
        quantizations = [(pick(rng, (0.5, 1.0, rng.uniform(0.1, 2))), pick(rng, (0, 128, 3))) for _ in range(4)]
        *inputs, output = (Spec([3, 37], np.uint8, *each) for each in quantizations)
        model = one_op("CONCATENATION", inputs, output, {"axis": rng.integers(2)})
        assert_matches_peer(model, *(random_array(rng, (3, 37), np.uint8) for _ in inputs))


def test_constant_scalars_concatenate():
    like_peer("CONCATENATION", [ints(4), ints(5)], np.int32)


def test_a_few_tensors_take_one_step():
    assert native_steps(*build("CONCATENATION", [X, X, X], np.float32, {"axis": 1})) == 1
    assert native_steps(*build("SPLIT", [[1], X], [np.float32] * 3)) == 1


@pytest.mark.parametrize(
    ("message", "name", "inputs", "dtypes", "options"),
    [
        ("cannot join", "CONCATENATION", [X, np.zeros((2, 5), np.float32)], np.float32, None),
        ("cannot join", "CONCATENATION", [X, np.zeros(2, np.float32)], np.float32, {"axis": 1}),
        ("axis 2 is outside", "CONCATENATION", [X, X], np.float32, {"axis": 2}),
        ("needs an input", "CONCATENATION", [], np.float32, None),
        ("must be int32", "CONCATENATION", [X, X], np.int32, None),
        ("cannot fuse", "CONCATENATION", [X, X], np.float32, {"fused_activation_function": "RELU"}),
        ("only uint8", "CONCATENATION", [Spec.constant([1], np.int8, scale=1)], Spec([1], np.int8, 2), None),
        ("must have the shape", "PACK", [X, np.zeros(12, np.float32)], np.float32, None),
        ("cannot unpack", "UNPACK", [X], [np.float32] * 3, None),
        ("4 equal parts", "SPLIT", [[1], X], [np.float32] * 4, None),
        ("into the sizes", "SPLIT_V", [X, [7, -1], [1]], [np.float32] * 2, None),
        ("into the sizes", "SPLIT_V", [X, [-1, -1], [1]], [np.float32] * 2, None),
    ],
)
def test_bad_nodes_are_refused(message, name, inputs, dtypes, options):
    fails(message, name, inputs, dtypes, options)
