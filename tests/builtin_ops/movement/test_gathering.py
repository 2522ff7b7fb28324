import numpy as np
import pytest
from movement import OTHER_TYPES, PEER_TYPES, Fed, draw_shape, draws, either, fails, gives, ints, like_peer, pick

from oracle import random_array

X = Fed(np.zeros((3, 4), np.float32))


def test_gathers_match_litert():
    for rng in draws(1, 80):
        x, index_type = random_array(rng, draw_shape(rng), pick(rng, PEER_TYPES)), pick(rng, ("i2", "i4", "i8"))
        axis, picks = rng.integers(x.ndim), draw_shape(rng, (0, 1, 2), (1, 2, 3))
        shared = rng.integers(axis + 1)
        indices = np.asarray(rng.integers(0, x.shape[axis], x.shape[:shared] + picks), index_type)
        options = {"axis": axis - x.ndim * rng.integers(2), "batch_dims": shared}
        like_peer("GATHER", [either(rng, x), either(rng, indices)], x.dtype, options)
        coordinates = rng.integers(0, x.shape[: axis + 1], (*picks, axis + 1)).astype(index_type)
        like_peer("GATHER_ND", [either(rng, x), either(rng, coordinates)], x.dtype)


@pytest.mark.parametrize("dtype", OTHER_TYPES)
def test_gathers_of_any_type_match_numpy(dtype):
    rng = np.random.default_rng(2)
    x, indices = random_array(rng, (7, 30, 9), dtype), ints(rng.integers(0, 30, (7, 101)))
    expected = np.take_along_axis(x, indices[..., None], 1)
    gives(expected, "GATHER", [Fed(x), Fed(indices)], {"axis": 1, "batch_dims": -1}, num_threads=2)
    gives(x[:, 9:0:-4], "GATHER", [Fed(x), [9, 5, 1]], {"axis": 1})
    gives(x[:0], "GATHER", [Fed(x), Fed(ints([]))])
    gives(x[[1, 6], [2, 29]], "GATHER_ND", [Fed(x), Fed(ints([[1, 2], [6, 29]]))])
    gives(np.stack([x, x]), "GATHER_ND", [Fed(x), Fed(ints([[], []]))])


@pytest.mark.parametrize("dtype", [np.float32, object])
@pytest.mark.parametrize(("name", "indices"), [("GATHER", [3]), ("GATHER", [0, -1]), ("GATHER_ND", [[0, 4]])])
def test_an_index_out_of_range_is_an_error(dtype, name, indices):
    x = random_array(np.random.default_rng(3), (3, 4), dtype)
    for given in (ints(indices), Fed(ints(indices))):
        fails("invoke: an index is out of range", name, [Fed(x), given], dtype)


def test_bad_nodes_are_refused():
    fails("must hold integers", "GATHER", [X, [1.0]], np.float32)
    fails("cannot share 1 batch axes", "GATHER", [X, [[0], [0]]], np.float32, {"axis": 1, "batch_dims": 1})
    fails("must hold coordinates", "GATHER_ND", [X, [0, 0, 0]], np.float32)


def test_searches_match_litert():
    for rng in draws(4, 20):
        x = rng.integers(0, pick(rng, (1, 2, 5)), draw_shape(rng))
        like_peer("WHERE", [either(rng, x.astype(pick(rng, ("?", "f4", "i1", "i8"))))], np.int64)
        dtype = pick(rng, PEER_TYPES)
        like_peer("UNIQUE", [either(rng, x.ravel().astype(dtype))], [dtype, pick(rng, (np.int32, np.int64))])


def test_unique_takes_strings_and_nothing():
    words = np.array([b"b", b"a", b"b"], object)
    gives([words[:2], ints([0, 1, 0])], "UNIQUE", [Fed(words)])
    gives([ints([]), ints([])], "UNIQUE", [Fed(ints([]))])
