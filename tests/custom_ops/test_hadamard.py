"""The Hadamard rotation, against SciPy and LiteRT."""

import numpy as np
import pytest
import scipy.linalg

import oracle
from litejit.models import Spec, one_op


def model(shape, size):
    options = {"hadamard_size": size, "random_binary_vector": [1, -1]}
    return one_op("aeq.hadamard_rotation", [Spec(shape)], Spec(shape), options)


@pytest.mark.parametrize("size", [2**bits for bits in range(10)])
def test_sizes(size):
    x = oracle.random_array(np.random.default_rng(size), (3, 1, 3 * size), np.float32)
    (actual,) = oracle.run(model(x.shape, size), x)
    expected = x.reshape(-1, size) @ scipy.linalg.hadamard(size) / np.sqrt(size)
    np.testing.assert_allclose(actual, expected.reshape(x.shape), atol=2e-6)
    np.testing.assert_array_equal(actual, oracle.run_peer(model(x.shape, size), x, resolver="BUILTIN")[0])


@pytest.mark.parametrize("size", [0, 3, 8])
def test_bad_size(size):
    with pytest.raises(RuntimeError, match="hadamard_size"):
        oracle.run(model((2, 12), size), np.zeros((2, 12), np.float32))
