import numpy as np
import pytest
from movement import Fed, draws, either, fails, like_peer, pick

from oracle import random_array


def text(value):
    return Fed(np.array([value], object))


def test_skip_grams_match_litert():
    for rng in draws(1, 80):
        sentence = b"".join(
            pick(rng, (b" ", b" ", b"\t\n", b"a", b"bc ", b"d", b"\xc3\xa9 ")) for _ in range(rng.integers(14))
        )
        options = {
            "ngram_size": rng.integers(1, 4),
            "max_skip_size": rng.integers(3),
            "include_all_ngrams": rng.random() < 0.5,
        }
        like_peer("SKIP_GRAM", [text(sentence)], object, options)


@pytest.mark.parametrize("kind", ["SPARSE", "DENSE"])
@pytest.mark.parametrize("row_bytes", [1, 3, 4, 12, 13, 28, 29, 60, 61, 124, 125, 300])
def test_lsh_projection_matches_litert_for_every_length_of_key(kind, row_bytes):
    rng = np.random.default_rng(row_bytes)
    inputs = [either(rng, random_array(rng, (5, 9), np.float32)), Fed(random_array(rng, (6, row_bytes), np.uint8))]
    like_peer("LSH_PROJECTION", inputs, np.int32, {"type": kind})
    like_peer("LSH_PROJECTION", [*inputs, Fed(random_array(rng, 6, np.float32))], np.int32, {"type": kind})


def test_lsh_projection_of_strings_matches_litert():
    rng = np.random.default_rng(2)
    inputs = [random_array(rng, (4, 8), np.float32), Fed(random_array(rng, 3, object))]
    like_peer("LSH_PROJECTION", inputs, np.int32, {"type": "DENSE"})


def test_bad_nodes_are_refused():
    fails("must be positive", "SKIP_GRAM", [text(b"a")], object)
    fails("must hold a string", "SKIP_GRAM", [[1]], object, {"ngram_size": 1})
    fails("would hold over", "SKIP_GRAM", [text(b"a " * 99)], object, {"ngram_size": 40, "max_skip_size": 99})
    fails("SPARSE or DENSE", "LSH_PROJECTION", [[[1.0]], [1]], np.int32)
    fails("32 is the most", "LSH_PROJECTION", [[[1.0] * 33], [1]], np.int32, {"type": "DENSE"})
