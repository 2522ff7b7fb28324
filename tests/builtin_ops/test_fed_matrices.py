"""Products of two fed matrices, in each way that the second is read: where it lies, or packed in pieces."""

import numpy as np
import pytest

from litejit.models import Spec, one_op
from oracle import assert_matches_peer, random_array, run

# Rows, depth and columns: whole tiles, a short last panel, a short last step, and one row or column.
SHAPES = [(1, 64, 256), (1, 48, 203), (3, 32, 37), (30, 33, 197), (20, 197, 32), (5, 1030, 1), (2, 1, 1030)]


def operands(rng, rows, depth, columns, adjoint, dtype):
    y_shape = (columns, depth) if adjoint else (depth, columns)
    return random_array(rng, (2, 1, rows, depth), dtype), random_array(rng, (3, *y_shape), dtype)


@pytest.mark.parametrize("adjoint", [False, True])
@pytest.mark.parametrize("shape", SHAPES)
def test_floats(shape, adjoint):
    x, y = operands(np.random.default_rng(0), *shape, adjoint, np.float32)
    y[1] = np.nan  # it lies just beyond the first matrix, and must not reach its results
    model = one_op("BATCH_MATMUL", [Spec(x.shape), Spec(y.shape)], Spec([1]), {"adj_y": adjoint})
    expected = x.astype(np.float64) @ (y.swapaxes(1, 2) if adjoint else y)
    (actual,) = run(model, x, y)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=2e-4)
    np.testing.assert_array_equal(run(model, x, y, num_threads=2)[0], actual)


@pytest.mark.parametrize("adjoint", [False, True])
@pytest.mark.parametrize(("shape", "zero_point"), [(SHAPES[0], 0), (SHAPES[3], -7), (SHAPES[4], 100)])
def test_int8(shape, zero_point, adjoint):
    x, y = operands(np.random.default_rng(1), *shape, adjoint, np.int8)
    specs = [Spec(x.shape, np.int8, scale=0.1, zero_point=3), Spec(y.shape, np.int8, scale=0.1, zero_point=zero_point)]
    model = one_op("BATCH_MATMUL", specs, Spec([1], np.int8, scale=20, zero_point=-5), {"adj_y": adjoint})
    assert_matches_peer(model, x, y, reference=True)


@pytest.mark.parametrize("rows", [1, 9])
def test_a_dense_layer_with_a_bias_and_an_activation(rows):
    rng = np.random.default_rng(2)
    x, weights, bias = (random_array(rng, shape, np.float32) for shape in ((rows, 32), (45, 32), 45))
    options = {"fused_activation_function": "RELU"}
    model = one_op("FULLY_CONNECTED", [Spec(x.shape), Spec(weights.shape), bias], Spec([1]), options)
    assert_matches_peer(model, x, weights, atol=1e-5)
