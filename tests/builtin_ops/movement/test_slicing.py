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

from oracle import random_array

X = Fed(np.arange(24, dtype=np.float32).reshape(4, 6))


def draw_index(rng, shape):
    """A NumPy index, and the operands and masks that say the same."""
    index = []
    for size in shape:
        start, stop = (pick(rng, (None, *rng.integers(-size - 2, size + 3, 2))) for _ in range(2))
        is_shrunk = size and rng.random() < 0.25
        index.append(rng.integers(-size, size) if is_shrunk else slice(start, stop, pick(rng, (1, 1, 2, 3, -1, -2))))
    first, last = sorted(rng.integers(0, len(index) + 1, 2))
    index = pick(rng, (index, index[: max(last, 1)], [*index[:first], ..., *index[last:]]))
    if rng.random() < 0.3:
        index.insert(rng.integers(len(index) + 1), None)
    rows, options = (
        [],
        dict.fromkeys(["begin_mask", "end_mask", "ellipsis_mask", "new_axis_mask", "shrink_axis_mask"], 0),
    )
    for entry, item in enumerate(index):
        if isinstance(item, slice):
            rows.append((item.start or 0, item.stop or 0, item.step))
            options["begin_mask"] |= (item.start is None) << entry
            options["end_mask"] |= (item.stop is None) << entry
        else:
            rows.append((0, 0, 1) if item in (None, ...) else (item, item + 1, 1))
            options[{None: "new_axis_mask", ...: "ellipsis_mask"}.get(item, "shrink_axis_mask")] |= 1 << entry
    return tuple(index), [either(rng, column) for column in ints(rows).T.copy()], options


def test_strided_slices_match_litert():
    for rng in draws(1, 120):
        x = random_array(rng, draw_shape(rng), pick(rng, PEER_TYPES))
        index, operands, options = draw_index(rng, x.shape)
        if ... in index and len(index) - index.count(None) > x.ndim:
            continue  # LiteRT miscounts the axes when an ellipsis stands for none
        like_peer("STRIDED_SLICE", [either(rng, x), *operands], x.dtype, options)


def test_strided_slices_of_any_type_match_numpy():
    for rng in draws(2, 150):
        x = random_array(rng, draw_shape(rng, sizes=(0, 1, 2, 3, 5, 6, 7)), pick(rng, OTHER_TYPES))
        index, operands, options = draw_index(rng, x.shape)
        gives(np.asarray(x[index], x.dtype), "STRIDED_SLICE", [either(rng, x), *operands], options)


@pytest.mark.parametrize(("begin", "end", "strides"), [([1, 2], [2, 3], [1, 2]), ([-3, -1], [2, -4], [1, -1])])
@pytest.mark.parametrize("given", [ints, lambda values: Fed(ints(values))])
def test_the_end_may_be_an_offset(begin, end, strides, given):
    like_peer("STRIDED_SLICE", [X, given(begin), end, strides], np.float32, {"offset": True})


def test_slices_and_updates_match_litert():
    for rng in draws(3, 60):
        x, index_type = random_array(rng, draw_shape(rng), pick(rng, PEER_TYPES)), pick(rng, (np.int32, np.int64))
        begin = rng.integers(0, x.shape).astype(index_type)
        sizes = rng.integers(rng.random() < 0.9, x.shape - begin + 1).astype(index_type)
        update, starts = random_array(rng, sizes, x.dtype), rng.integers(-2, 8, x.ndim).astype(index_type)
        if update.size:
            like_peer("DYNAMIC_UPDATE_SLICE", [either(rng, x), either(rng, update), either(rng, starts)], x.dtype)
        sizes[rng.random(x.ndim) < 0.15] = -1
        like_peer("SLICE", [either(rng, x), either(rng, begin), either(rng, sizes)], x.dtype)


def test_strings_follow_fed_positions():
    words = np.array([b"a", b"bc", b"", b"d"], object)
    gives(words[1:3], "SLICE", [Fed(words), Fed(ints([1])), [2]])
    gives(words[[0, 1, 2, 0]], "DYNAMIC_UPDATE_SLICE", [Fed(words), words[:1], Fed(ints([9]))])


def test_fed_positions_stay_native():
    at = Fed(ints([1, 2]))
    assert native_steps(*build("SLICE", [X, at, [2, 2]], np.float32)) == 2
    assert native_steps(*build("DYNAMIC_UPDATE_SLICE", [X, X.array[:2, :2], at], np.float32)) == 3
    masks = {"shrink_axis_mask": 1, "begin_mask": 2, "end_mask": 2}
    assert native_steps(*build("STRIDED_SLICE", [X, at, at, [1, 1]], np.float32, masks)) == 2


@pytest.mark.parametrize(
    ("message", "name", "operands", "options"),
    [
        ("a stride is 0", "STRIDED_SLICE", [[0], [1], [0]], None),
        ("slices 3 axes", "STRIDED_SLICE", [[0] * 3, [1] * 3, [1] * 3], None),
        ("must have the shape", "STRIDED_SLICE", [[0, 0], [1], [1, 1]], None),
        ("more than one ellipsis", "STRIDED_SLICE", [[0, 0], [1, 1], [1, 1]], {"ellipsis_mask": 3}),
        ("prepare: the slice reaches outside", "STRIDED_SLICE", [[4], [5], [1]], {"shrink_axis_mask": 1}),
        ("invoke: the slice reaches outside", "STRIDED_SLICE", [Fed(ints([-5])), [0], [1]], {"shrink_axis_mask": 1}),
        ("invoke: the slice reaches outside", "STRIDED_SLICE", [Fed(ints([3])), [2], [1]], {"offset": True}),
        ("invoke: the slice reaches outside", "STRIDED_SLICE", [Fed(ints([-1])), [2], [1]], {"offset": True}),
        ("cannot take the sizes", "SLICE", [[-1, 0], [2, 1]], None),
        ("cannot take the sizes", "SLICE", [[0, 0], [-2, 1]], None),
        ("invoke: the slice reaches outside", "SLICE", [Fed(ints([0, 5])), [1, 2]], None),
        ("invoke: the slice reaches outside", "SLICE", [Fed(ints([-1, 0])), [1, 2]], None),
        ("does not fit", "DYNAMIC_UPDATE_SLICE", [np.zeros((5, 1), np.float32), [0, 0]], None),
    ],
)
def test_bad_nodes_are_refused(message, name, operands, options):
    fails(message, name, [X, *operands], np.float32, options)
