"""Top-k and non-max suppression."""

import numpy as np
import pytest

from litejit import OpError
from litejit.models import Spec, one_op
from oracle import assert_matches_peer, random_array, run


def top_k(x, k, index="int32"):
    return one_op("TOPK_V2", [Spec(x.shape, x.dtype), np.int32(k)], [Spec((), x.dtype), Spec((), index)])


@pytest.mark.parametrize(
    ("dtype", "index"), [("float32", "int32"), ("uint8", "int16"), ("int32", "int32"), ("int64", "int32")]
)
def test_top_k(dtype, index):
    rng = np.random.default_rng(1)
    odd = [np.nan, np.inf, -np.inf, -0.0, 0.0] if dtype == "float32" else [np.iinfo(dtype).min, np.iinfo(dtype).max]
    for rows, length in [(2, 1), (2, 16), (2, 17), (2, 300), (2, 1001), (9, 40), (300, 7)]:
        for k in (0, 1, length // 3, length):
            x = random_array(rng, (2, rows, length), dtype)
            x = np.where(rng.random(x.shape) < 0.3, rng.choice(np.array(odd, dtype), x.shape), x)
            assert_matches_peer(top_k(x, k, index), x)


def test_top_k_on_two_threads():
    x = random_array(np.random.default_rng(2), (9, 30_000), "float32")
    values, positions = run(top_k(x, 40), x, num_threads=2)
    np.testing.assert_array_equal(positions, np.argsort(-x, kind="stable")[:, :40])
    np.testing.assert_array_equal(values, -np.sort(-x)[:, :40])


@pytest.mark.parametrize(
    ("shape", "k", "message"), [((3,), 4, "cannot take 4"), ((), 1, "cannot take 1"), ((40_000,), 1, "cannot index")]
)
def test_top_k_refusals(shape, k, message):
    x = np.zeros(shape, np.float32)
    with pytest.raises(OpError, match=message):
        run(top_k(x, k, "int16"), x)


def suppression(count, most, *limits):
    is_soft = len(limits) == 3
    inputs = [Spec((count, 4)), Spec((count,)), np.int32(most), *map(np.float32, limits)]
    outputs = [Spec((), "int32"), *[Spec(())] * is_soft, Spec((), "int32")]
    return one_op(f"NON_MAX_SUPPRESSION_V{4 + is_soft}", inputs, outputs)


@pytest.mark.parametrize("sigma", [(), (0,), (0.3,)])
def test_suppression(sigma):
    rng = np.random.default_rng(3)
    for count in (0, 1, 7, 40, 400):
        for most in (0, 5, 60):
            boxes, scores = rng.random((count, 4), np.float32), rng.random(count, np.float32)
            model = suppression(count, most, rng.uniform(0.1, 0.9), rng.uniform(0, 0.4), *sigma)
            assert_matches_peer(model, boxes, scores, atol=1e-6)


def test_equal_scores_go_in_order_and_an_empty_box_is_taken_once():
    boxes = np.array([[0, 0, 0, 0], [0, 0, 1, 1], [0, 0, 1, 1], [2, 2, 3, 3]], np.float32)
    chosen, total = run(suppression(4, 4, 0.5, 0), boxes, np.ones(4, np.float32))
    assert (chosen.tolist(), total) == ([0, 1, 3, 0], 3)


@pytest.mark.parametrize(("most", "sigma", "message"), [(-1, 0, "must not be negative"), (2, -1, "sigma is negative")])
def test_suppression_refusals(most, sigma, message):
    with pytest.raises(OpError, match=message):
        run(suppression(1, most, 0.5, 0, sigma), np.zeros((1, 4), np.float32), np.ones(1, np.float32))
