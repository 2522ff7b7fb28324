"""Running sums, segment reductions and sliding windows."""

import itertools

import numpy as np
import pytest

from litejit import OpError
from litejit.models import Spec, one_op
from oracle import assert_matches_peer, random_array, run


@pytest.mark.parametrize(
    ("dtype", "exclusive", "reverse"),
    [("float32", False, False), ("float32", True, True), ("int32", True, False), ("int64", False, True)],
)
def test_cumsum_adds_in_order(dtype, exclusive, reverse):
    rng = np.random.default_rng(1)
    for shape, axis in itertools.product([(1, 1, 9), (7, 41, 35), (3, 300, 2), (2, 0, 3)], [0, 1, -1]):
        options = {"exclusive": exclusive, "reverse": reverse}
        model = one_op("CUMSUM", [Spec(shape, dtype), Spec((), "int32")], Spec(shape, dtype), options)
        assert_matches_peer(model, random_array(rng, shape, dtype), np.int32(axis))


def test_cumsum_on_two_threads():
    x = random_array(np.random.default_rng(2), (301, 333), "float32")
    for axis in (0, 1):
        model = one_op("CUMSUM", [Spec(x.shape), np.int32(axis)], Spec(x.shape))
        np.testing.assert_array_equal(run(model, x, num_threads=2)[0], x.cumsum(axis))


def test_cumsum_checks_its_axis():
    x = np.zeros(3, np.float32)
    with pytest.raises(OpError, match="no axis 1"):
        run(one_op("CUMSUM", [Spec((3,)), np.int32(1)], Spec((3,))), x)
    with pytest.raises(OpError, match="outside the input's rank"):
        run(one_op("CUMSUM", [Spec((3,)), Spec((), "int32")], Spec((3,))), x, np.int32(-2))


def unsorted(name, x, ids, segments):
    inputs = [Spec(x.shape, x.dtype), Spec(ids.shape, "int32"), np.int32(segments)]
    return one_op(f"UNSORTED_SEGMENT_{name}", inputs, Spec((), x.dtype))


@pytest.mark.parametrize(
    ("name", "dtype"), [("SUM", "float32"), ("PROD", "int32"), ("MAX", "float32"), ("MIN", "int32")]
)
def test_unsorted_segments(name, dtype):
    rng = np.random.default_rng(3)
    for leading, rest in itertools.product([(), (9,), (3, 4), (0,)], [(), (3,), (5, 7)]):
        x, ids = random_array(rng, leading + rest, dtype), np.asarray(rng.integers(-1, 5, leading), np.int32)
        assert_matches_peer(unsorted(name, x, ids, 6), x, ids)


def test_segments_on_two_threads():
    rng = np.random.default_rng(4)
    x, ids = random_array(rng, (900, 100), "float32"), rng.integers(0, 30, 900, np.int32)
    expected = np.zeros((30, 100), np.float32)
    np.add.at(expected, ids, x)
    np.testing.assert_array_equal(run(unsorted("SUM", x, ids, 30), x, ids, num_threads=2)[0], expected)


def test_sorted_segments():
    x = random_array(np.random.default_rng(5), (5, 20), "float32")
    model = one_op("SEGMENT_SUM", [Spec(x.shape), Spec((5,), "int32")], Spec(()))
    assert_matches_peer(model, x, np.array([0, 0, 1, 2, 2], np.int32))
    for ids in ([1, 1, 2, 2, 2], [0, 1, 0, 1, 1], [0, 0, 2, 2, 2], [-1, 0, 0, 0, 0]):
        with pytest.raises(OpError, match="start at 0 and rise"):
            run(model, x, np.array(ids, np.int32))


@pytest.mark.parametrize(
    ("ids", "segments", "message"),
    [([0, 2], 2, "not below"), ([0, 0], 0, "not below"), ([0, 0], -1, "negative"), ([0], 1, "must begin with")],
)
def test_segment_refusals(ids, segments, message):
    x, ids = np.zeros(2, np.float32), np.array(ids, np.int32)
    with pytest.raises(OpError, match=message):
        run(unsorted("SUM", x, ids, segments), x, ids)


def reduce_window(function, x, geometry):
    inputs = [Spec(x.shape, x.dtype), Spec((), x.dtype), *np.array(geometry, np.int64)]
    return one_op("REDUCE_WINDOW", inputs, Spec((), x.dtype), {"reduce_function": function})


@pytest.mark.parametrize(
    ("function", "dtype"),
    [
        ("ADD", "float32"),
        ("MUL", "int64"),
        ("MAXIMUM", "int8"),
        ("MINIMUM", "float64"),
        ("ALL", "bool"),
        ("ANY", "bool"),
    ],
)
def test_reduce_window(function, dtype):
    rng = np.random.default_rng(6)
    for _ in range(20):
        shape = rng.choice([2, 5, 9, 20], rng.integers(1, 4))
        x, geometry = random_array(rng, shape, dtype), rng.choice([1, 1, 2, 3], (3, len(shape)))
        model = reduce_window(function, x, geometry)
        assert_matches_peer(model, x, random_array(rng, (), dtype), atol=1e-5 if function == "ADD" else 0)


@pytest.mark.parametrize(
    ("function", "geometry", "message"),
    [("UNSUPPORTED", [[1]] * 3, "one of ADD"), ("ADD", [[1], [0], [1]], "positive"), ("ADD", [[1, 1]] * 3, "shape")],
)
def test_window_refusals(function, geometry, message):
    x = np.zeros(4, np.float32)
    with pytest.raises(OpError, match=message):
        run(reduce_window(function, x, geometry), x, np.float32(0))
