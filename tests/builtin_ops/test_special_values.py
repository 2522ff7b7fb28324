"""What docs/migration.md says of NaN and of subnormal numbers."""

import numpy as np
import pytest

from litejit.models import Spec, one_op
from oracle import assert_matches_peer, run

NAN = np.nan
ROWS = np.array([[NAN, 1, 2, 0], [1, NAN, 2, 0], [1, 2, 0, NAN], [NAN] * 4], np.float32)
MATRIX, VECTOR = Spec((4, 4)), Spec((4,))
TINY = np.array([1e-40, 1e-20, -1e-40, 1], np.float32)


@pytest.mark.parametrize(
    ("name", "dtype", "expected"),
    [
        ("REDUCE_MAX", np.float32, [2, 2, 2, -np.inf]),
        ("REDUCE_MIN", np.float32, [0, 0, 0, np.inf]),
        ("ARG_MAX", np.int32, [2, 2, 1, 0]),
        ("ARG_MIN", np.int32, [3, 3, 2, 0]),
    ],
)
def test_an_extreme_passes_over_nan(name, dtype, expected):
    assert run(one_op(name, [MATRIX, [1]], Spec((4,), dtype)), ROWS)[0].tolist() == expected


def test_a_window_passes_over_nan():
    pool = one_op("MAX_POOL_2D", [Spec((1, 4, 4, 1))], Spec((1, 4, 1, 1)), {"filter_width": 4, "padding": "VALID"})
    assert run(pool, ROWS.reshape(1, 4, 4, 1))[0].ravel().tolist() == [2, 2, 2, -np.inf]
    operands = [MATRIX, np.float32(-9), *np.array([[1, 4], [1, 1], [1, 1]], np.int64)]
    window = one_op("REDUCE_WINDOW", operands, Spec((4, 1)), {"reduce_function": "MAXIMUM"})
    assert run(window, ROWS)[0].ravel().tolist() == [2, 2, 2, -9]


def test_the_others_treat_nan_as_litert_does():
    assert_matches_peer(one_op("TOPK_V2", [MATRIX, np.int32(4)], [MATRIX, Spec((4, 4), np.int32)]), ROWS)
    for name in ("MAXIMUM", "MINIMUM"):
        assert_matches_peer(one_op(name, [MATRIX, MATRIX], MATRIX), ROWS, ROWS[::-1].copy())
    for name in ("UNSORTED_SEGMENT_MAX", "UNSORTED_SEGMENT_MIN"):
        assert_matches_peer(one_op(name, [MATRIX, [0] * 4, np.int32(1)], Spec((1, 4))), ROWS.T.copy())


@pytest.mark.parametrize(("name", "function"), [("ADD", np.add), ("MUL", np.multiply)])
def test_subnormal_numbers_are_kept(name, function):
    model, expected = one_op(name, [VECTOR, VECTOR], VECTOR), function(TINY, TINY)
    assert ((expected > 0) & (expected < np.finfo(np.float32).tiny)).any()
    np.testing.assert_array_equal(run(model, TINY, TINY)[0], expected)
    assert_matches_peer(model, TINY, TINY)


def test_softmax_may_give_zero_for_a_subnormal_share():
    (shares,) = run(one_op("SOFTMAX", [VECTOR], VECTOR), np.array([-90, 0, -87, -200], np.float32))
    np.testing.assert_allclose(shares, [0, 1, np.exp(-87), 0], rtol=1e-5)
