import numpy as np
import pytest
from movement import OTHER_TYPES, PEER_TYPES, Fed, draw_shape, draws, either, fails, gives, ints, like_peer, pick

from oracle import random_array

X = Fed(np.zeros((1, 4, 6, 2), np.float32))
SMALL = (1, 1, 2, 3, 4)


def test_reorderings_match_litert():
    for rng in draws(1):
        x = random_array(rng, draw_shape(rng, sizes=SMALL), pick(rng, PEER_TYPES))
        order = rng.permutation(x.ndim) - x.ndim * rng.integers(2, size=x.ndim)
        like_peer("TRANSPOSE", [either(rng, x), either(rng, ints(order))], x.dtype)
        first = rng.integers(x.ndim)
        like_peer("REVERSE_V2", [either(rng, x), either(rng, ints(range(first, x.ndim)[:2]))], x.dtype)
        if x.dtype != np.int16:
            like_peer("TILE", [Fed(x), either(rng, rng.integers(1, 3, x.ndim))], x.dtype)
        shape = [*draw_shape(rng, (0, 1), SMALL), *(pick(rng, SMALL) if size == 1 else size for size in x.shape)]
        like_peer("BROADCAST_TO", [either(rng, x), either(rng, ints(shape))], x.dtype, version=2)


def test_reorderings_of_any_type_match_numpy():
    for rng in draws(2, 60):
        x = random_array(rng, draw_shape(rng, (0, 1, 2, 3, 6), (0, 1, 1, 2, 2, 2, 3, 3)), pick(rng, OTHER_TYPES))
        order, counts = ints(rng.permutation(x.ndim)), ints(rng.choice([0, 1, 1, 1, 2], x.ndim))
        gives(x.transpose(order), "TRANSPOSE", [Fed(x), order])
        gives(np.asarray(np.flip(x, order[:2]), x.dtype), "REVERSE_V2", [Fed(x), order[:2]])
        gives(np.tile(x, counts), "TILE", [Fed(x), counts])


def test_reverse_sequence_matches_litert():
    for rng in draws(3):
        x = random_array(rng, draw_shape(rng, (2, 3, 4)), pick(rng, (np.float32, np.uint8, np.int16, np.int64)))
        time, batch = rng.permutation(x.ndim)[:2]
        lengths = rng.integers(0, x.shape[time] + 1, x.shape[batch]).astype(pick(rng, ("i4", "i8")))
        like_peer("REVERSE_SEQUENCE", [Fed(x), either(rng, lengths)], x.dtype, {"seq_dim": time, "batch_dim": batch})


def test_block_moves_match_litert():
    for rng in draws(4, 50):
        dtype, block = pick(rng, (np.float32, np.int8, np.int64)), rng.integers(1, 4)
        shape = np.array(draw_shape(rng, (4,), SMALL))
        for name, factors in (("SPACE_TO_DEPTH", [1, block, block, 1]), ("DEPTH_TO_SPACE", [1, 1, 1, block**2])):
            like_peer(name, [Fed(random_array(rng, shape * factors, dtype))], dtype, {"block_size": block})
        x = random_array(rng, draw_shape(rng, (3, 4), (1, 2, 3, 5, 7)), dtype)
        blocks, borders = ints(rng.integers(1, 5, x.ndim - 2)), ints(rng.integers(0, 5, (x.ndim - 2, 2)))
        borders[:, 1] += -(x.shape[1:-1] + borders.sum(1)) % blocks
        operands = [either(rng, blocks), either(rng, borders)]
        like_peer("SPACE_TO_BATCH_ND", [Fed(x), *operands], dtype)
        batched = (len(x) * blocks.prod(), *(x.shape[1:-1] + borders.sum(1)) // blocks, x.shape[-1])
        like_peer("BATCH_TO_SPACE_ND", [Fed(random_array(rng, batched, dtype)), *operands], dtype)


@pytest.mark.parametrize(
    ("message", "name", "operands", "options"),
    [
        ("not an order", "TRANSPOSE", [[0, 1, 1, 2]], None),
        ("must hold 4 values", "TRANSPOSE", [[0, 1]], None),
        ("name one twice", "REVERSE_V2", [[3, -1]], None),
        ("must not be negative", "TILE", [[1, -1, -1, 1]], None),
        ("over the limit", "TILE", [[1 << 30] * 4], None),
        ("cannot broadcast", "BROADCAST_TO", [[1, 4, 6, 4]], None),
        ("a size is negative", "BROADCAST_TO", [[-1, 4, 6, 2]], None),
        ("must be two axes", "REVERSE_SEQUENCE", [[1]], None),
        ("longer than its sequence", "REVERSE_SEQUENCE", [Fed(ints([5]))], {"seq_dim": 1}),
        ("must divide", "SPACE_TO_DEPTH", [], {"block_size": 4}),
        ("must be positive", "SPACE_TO_DEPTH", [], {"block_size": 0}),
        ("must divide", "DEPTH_TO_SPACE", [], {"block_size": 2}),
        ("must divide the padded", "SPACE_TO_BATCH_ND", [[3, 3], [[0, 0], [0, 0]]], None),
        ("must be positive", "SPACE_TO_BATCH_ND", [[0, 3], [[0, 0], [0, 0]]], None),
        ("must divide the batch", "BATCH_TO_SPACE_ND", [[2, 1], [[0, 0], [0, 0]]], None),
        ("a size is negative", "BATCH_TO_SPACE_ND", [[1, 1], [[5, 0], [0, 0]]], None),
    ],
)
def test_bad_nodes_are_refused(message, name, operands, options):
    fails(message, name, [X, *operands], np.float32, options)
