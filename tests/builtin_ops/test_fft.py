"""RFFT2D, against NumPy and LiteRT."""

import numpy as np
import pytest

import oracle
from litejit.models import Spec, one_op


def model(shape, lengths):
    return one_op("RFFT2D", [Spec(shape), lengths], Spec((), np.complex64))


@pytest.mark.parametrize("reference", [False, True])
def test_drawn_shapes(reference):
    rng = np.random.default_rng(1)
    for width in 2 ** np.arange(12):
        for height in (1, 2 ** rng.integers(1, 7)):
            shape = (*rng.integers(1, 6, rng.integers(3)), *rng.integers(1, [2 * height + 1, 2 * width + 1]))
            x = oracle.random_array(rng, shape, np.float32)
            (actual,) = oracle.run(model(shape, np.int32([height, width])), x, reference=reference)
            expected = np.fft.rfft2(x.astype(np.float64), (height, width)).astype(np.complex64)
            np.testing.assert_allclose(actual, expected, rtol=0, atol=5e-7 * abs(expected).max(), strict=True)


def test_fed_lengths_match_the_peer():
    x = oracle.random_array(np.random.default_rng(2), (3, 5, 20), np.float32)
    oracle.assert_matches_peer(model(x.shape, Spec((2,), np.int32)), x, np.int32([8, 16]), atol=1e-5)


def test_reference_rows_are_rounded_once():
    x = oracle.random_array(np.random.default_rng(3), (9, 1, 400), np.float32)
    oracle.assert_matches_peer(model(x.shape, np.int32([1, 512])), x, atol=1e-12, reference=True)


def test_a_nan_stays_in_its_frame_on_two_threads():
    x = oracle.random_array(np.random.default_rng(4), (300, 1, 250), np.float32)
    x[17, 0, 0] = np.nan
    (actual,) = oracle.run(model(x.shape, np.int32([1, 256])), x, num_threads=2)
    np.testing.assert_allclose(actual, np.fft.rfft(x.astype(np.float64), 256), atol=2e-5)


@pytest.mark.parametrize("shape", [(0, 2, 4), (2, 0, 4), (2, 2, 0)])
def test_empty_input(shape):
    (actual,) = oracle.run(model(shape, np.int32([2, 4])), np.zeros(shape, np.float32))
    np.testing.assert_array_equal(actual, np.zeros((shape[0], 2, 3), np.complex64), strict=True)


@pytest.mark.parametrize(
    ("shape", "lengths", "message"),
    [
        ((4, 4), [4, 6], "powers of two"),
        ((4, 4), [0, 4], "powers of two"),
        ((4, 4), [4], "shape"),
        ((4,), [4, 4], "rank 2"),
        ((4, 4), [2**30, 2**30], "limit"),
    ],
)
def test_errors(shape, lengths, message):
    with pytest.raises(RuntimeError, match=message):
        oracle.run(model(shape, np.int32(lengths)), np.zeros(shape, np.float32))
