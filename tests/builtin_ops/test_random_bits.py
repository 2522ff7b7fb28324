"""STABLEHLO_RNG_BIT_GENERATOR against LiteRT."""

import numpy as np
import pytest
from sampling import invoke, loaded

from litejit.models import Spec, one_op
from oracle import peer


def generator(algorithm, words, shape, dtype, state_type=np.uint64):
    outputs = [Spec([words], np.uint64), Spec(shape, dtype)]
    return one_op("STABLEHLO_RNG_BIT_GENERATOR", [Spec([words], state_type)], outputs, {"algorithm": algorithm})


@pytest.mark.parametrize(("algorithm", "words"), [("DEFAULT", 2), ("PHILOX", 2), ("PHILOX", 3), ("THREEFRY", 2)])
@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_bits_and_the_next_state_equal_litert(algorithm, words, dtype):
    rng = np.random.default_rng(words)
    for shape, counter in (([], 0), ([3, 7], 2**32 - 2), ([131], 2**64 - 5), ([30_001], 77)):
        state, model = rng.integers(0, 2**64, words, np.uint64), generator(algorithm, words, shape, dtype)
        state[1] = counter
        ours, theirs = invoke(loaded(model, num_threads=2), state), invoke(loaded(model, peer.Interpreter), state)
        for our, their in zip(ours, theirs, strict=True):
            np.testing.assert_array_equal(our, their, strict=True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("THREEFRY", 3, [4], np.uint32), "two words"),
        (("PHILOX", 1, [4], np.uint32), "two words"),
        (("PHILOX", 2, [4], np.uint8), "is uint8"),
        (("PHILOX", 2, [4], np.uint32, np.int64), "must be uint64"),
    ],
)
def test_bad_nodes_are_refused(arguments, message):
    with pytest.raises(RuntimeError, match=message):
        loaded(generator(*arguments))
