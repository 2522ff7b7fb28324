import numpy as np
import pytest
from movement import Fed, build, draws, either, fails, ints, like_peer, pick

from litejit.models import ModelBuilder, Spec
from litejit.schema import Blockwise
from oracle import assert_matches_peer, random_array

TABLE = np.ones((3, 2), np.float32)


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.int64])
def test_plain_lookups_match_litert(dtype):
    rng = np.random.default_rng(1)
    like_peer("EMBEDDING_LOOKUP", [Fed(ints([4, 0, 4])), random_array(rng, (5, 2, 7), dtype)], dtype)


@pytest.mark.parametrize(
    ("stored", "low", "high"), [("INT8", -128, 128), ("UINT8", 0, 256), ("INT4", -8, 8), ("INT2", -2, 2)]
)
@pytest.mark.parametrize("result", [np.float32, np.float16])
def test_hybrid_lookups_match_litert(stored, low, high, result):
    for rng in draws(2, 6):
        values = rng.integers(low, high, (6, *pick(rng, [(4,), (36,), (3, 8)])))
        table = Spec.constant(values, stored, scale=rng.uniform(0.01, 1, pick(rng, (1, 6))))
        like_peer("EMBEDDING_LOOKUP", [Fed(ints(rng.integers(0, 6, 5))), table], result)


def blockwise_model(scales_shape, block):
    rng, builder = np.random.default_rng(3), ModelBuilder()
    scales = builder.tensor(rng.uniform(0.1, 1, scales_shape).astype(np.float16))
    table = Spec.constant(rng.integers(-8, 8, (4, 64)), "INT4", block=Blockwise(scales, -1, block))
    builder.output(builder.op("EMBEDDING_LOOKUP", [Spec([3], np.int32), table], Spec([3, 64]), version=5))
    return builder.build()


def test_blockwise_lookups_match_litert():
    assert_matches_peer(blockwise_model((4, 2), 32), ints([3, 0, 2]))


@pytest.mark.parametrize("combiner", ["SUM", "MEAN", "SQRTN"])
def test_sparse_lookups_match_litert(combiner):
    for rng in draws(4, 10):
        shape, count = pick(rng, [(4,), (3, 4), (2, 3, 4)]), rng.integers(1, 9)
        coordinates = ints(sorted(rng.integers(0, shape, (count, len(shape))).tolist()))
        ids, weights = ints(rng.integers(0, 5, count)), rng.uniform(0.5, 2, count).astype(np.float32)
        table = random_array(rng, (5, *pick(rng, [(3,), (2, 19)])), np.float32)
        inputs = [Fed(ids), Fed(coordinates), either(rng, ints(shape)), Fed(weights), table]
        assert_matches_peer(*build("EMBEDDING_LOOKUP_SPARSE", inputs, np.float32, {"combiner": combiner}), atol=2e-6)


@pytest.mark.parametrize(("dtype", "row"), [(np.float32, (2, 3)), (np.int8, ()), (object, ())])
def test_hashtable_lookup_matches_litert(dtype, row):
    for rng in draws(5, 10):
        keys = ints(np.unique(rng.integers(-9, 9, rng.integers(1, 12))))
        inputs = [Fed(ints(range(-10, 11))), either(rng, keys), Fed(random_array(rng, (keys.size, *row), dtype))]
        like_peer("HASHTABLE_LOOKUP", inputs, [dtype, np.uint8])


@pytest.mark.parametrize(
    ("message", "name", "inputs"),
    [
        ("an index is out of range", "EMBEDDING_LOOKUP", [Fed(ints([3])), TABLE]),
        ("an index is out of range", "EMBEDDING_LOOKUP", [Fed(ints([-1])), Spec.constant(TABLE, np.int8, scale=1)]),
        ("must have rank 2 or more", "EMBEDDING_LOOKUP", [[0], TABLE[0]]),
        ("no quantization scales", "EMBEDDING_LOOKUP", [[0], TABLE.astype(np.int8)]),
        ("zero point 0", "EMBEDDING_LOOKUP", [[0], Spec.constant(TABLE, np.int8, scale=1, zero_point=1)]),
        ("one for each row", "EMBEDDING_LOOKUP", [[0], Spec.constant(TABLE, np.int8, scale=[1, 2], axis=1)]),
        ("an index is out of range", "EMBEDDING_LOOKUP_SPARSE", [[3], [[0, 0]], [1, 1], [1.0], TABLE]),
        ("an index is out of range", "EMBEDDING_LOOKUP_SPARSE", [[0], [[1, 0]], [1, 1], [1.0], TABLE]),
        ("must have the shape", "EMBEDDING_LOOKUP_SPARSE", [[0], [[0]], [1, 1], [1.0], TABLE]),
    ],
)
def test_bad_nodes_are_refused(message, name, inputs):
    fails(message, name, inputs, np.float32)
