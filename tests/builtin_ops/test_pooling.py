"""Pools, and the geometry of their windows."""

import numpy as np
import pytest

from litejit import OpError
from litejit.builtin_ops.windows import window
from litejit.models import Spec, one_op
from oracle import assert_matches_peer, random_array, run


def pool(name, x, filter, strides, padding, activation="NONE"):
    options = dict(zip(["filter_height", "filter_width", "stride_h", "stride_w"], map(int, [*filter, *strides])))
    return one_op(name, [x], x, options | {"padding": padding, "fused_activation_function": activation})


@pytest.mark.parametrize(
    ("name", "dtype"),
    [
        ("MAX_POOL_2D", "float32"),
        ("MAX_POOL_2D", "int8"),
        ("AVERAGE_POOL_2D", "float32"),
        ("AVERAGE_POOL_2D", "int8"),
        ("AVERAGE_POOL_2D", "uint8"),
        ("AVERAGE_POOL_2D", "int16"),
        ("L2_POOL_2D", "float32"),
    ],
)
def test_any_window(name, dtype):
    rng = np.random.default_rng(1)
    for case in range(32):
        shape = (rng.integers(1, 3), *rng.integers(1, 14, 2), rng.choice([1, 3, 24, 70]))
        filter = [(2, 2), (3, 3), shape[1:3], rng.integers(1, 16, 2)][case % 4]
        padding = "VALID" if rng.integers(2) and np.less_equal(filter, shape[1:3]).all() else "SAME"
        x = Spec(shape) if dtype == "float32" else Spec(shape, dtype, 0.06, 9 * (dtype != "int16"))
        model = pool(name, x, filter, rng.integers(1, 4, 2), padding, str(rng.choice(["NONE", "NONE", "RELU6"])))
        assert_matches_peer(model, random_array(rng, shape, dtype), atol=1e-6 if dtype == "float32" else 0)


@pytest.mark.parametrize("side", [2, 10, 90, 150])
def test_averages_at_and_beside_a_half(side):
    x = np.zeros((side * side, 6), np.int8) + np.array([126] * 3 + [-127] * 3, np.int8)
    for channel in range(6):
        x[: side * side // 2 + channel % 3 - 1, channel] += 1
    x = x.reshape(1, side, side, 6)
    assert_matches_peer(pool("AVERAGE_POOL_2D", Spec(x.shape, "int8", 1.0), (side, side), (1, 1), "VALID"), x)


def test_two_threads():
    x = random_array(np.random.default_rng(2), (2, 64, 64, 24), "float32")
    (result,) = run(pool("MAX_POOL_2D", Spec(x.shape), (2, 2), (2, 2), "VALID"), x, num_threads=2)
    np.testing.assert_array_equal(result, x.reshape(2, 32, 2, 32, 2, 24).max((2, 4)))


def test_a_vast_filter_costs_no_more_than_the_input():
    x = random_array(np.random.default_rng(3), (1, 3, 4, 2), "float32")
    (result,) = run(pool("MAX_POOL_2D", Spec(x.shape), (2**30, 2**30), (1, 1), "SAME"), x)
    np.testing.assert_array_equal(result, np.broadcast_to(x.max((1, 2)), x.shape))


def test_window():
    assert window(7, 3, 2, 2, "SAME") == (4, 2)
    assert window(7, 3, 2, 2, "VALID") == (2, 0)
    assert window(2, 3, 1, 1, "VALID") == (0, 0)
    assert window(0, 3, 1, 1, "SAME")[0] == 0


@pytest.mark.parametrize(
    ("shape", "filter", "strides", "message"),
    [
        ((1, 4, 4, 1), (0, 2), (1, 1), "filter size is 0"),
        ((1, 4, 4, 1), (2, 2), (1, -1), "stride is -1"),
        ((1, 4, 4, 1), (9, 2), (1, 1), "does not fit"),
        ((4, 4, 1), (2, 2), (1, 1), "rank 4"),
    ],
)
def test_refusals(shape, filter, strides, message):
    with pytest.raises(OpError, match=message):
        run(pool("MAX_POOL_2D", Spec(shape), filter, strides, "VALID"), np.zeros(shape, np.float32))
