"""AudioSpectrogram and Mfcc, against LiteRT."""

import numpy as np
import pytest
import recurrent

import oracle
from litejit.interpreter import Interpreter
from litejit.models import Spec, one_op

MFCC = {
    "lower_frequency_limit": 20.0,
    "upper_frequency_limit": 4000.0,
    "filterbank_channel_count": 40,
    "dct_coefficient_count": 13,
}


def spectrogram(shape, window_size, stride, squared=True):
    options = {"window_size": window_size, "stride": stride, "magnitude_squared": squared}
    return one_op("AudioSpectrogram", [Spec(shape)], Spec(()), options)


def mfcc(shape, **options):
    return one_op("Mfcc", [Spec(shape), Spec((1,), np.int32)], Spec(()), MFCC | options)


def test_drawn_spectrograms():
    rng = np.random.default_rng(1)
    for window_size in (2, 3, 7, 16, 17, 100, 256, 480, 1025):
        x = oracle.random_array(rng, rng.integers([window_size, 1], [4 * window_size + 50, 4]), np.float32)
        model = spectrogram(x.shape, window_size, int(rng.integers(1, window_size + 5)), rng.random() < 0.5)
        oracle.assert_matches_peer(model, x, rtol=2e-7, atol=1e-12)


def test_quiet_bins_beside_a_loud_tone():
    x = np.sin(np.arange(4000) * 0.1).astype(np.float32)[:, None]
    oracle.assert_matches_peer(spectrogram(x.shape, 512, 160), x, rtol=1e-4, atol=1e-20)


def test_a_signal_shorter_than_the_window_has_no_frames():
    (actual,) = oracle.run(spectrogram((5, 2), 8, 2), np.zeros((5, 2), np.float32))
    assert actual.shape == (2, 0, 5)


def test_drawn_cepstra_follow_the_sample_rate():
    rng = np.random.default_rng(2)
    for bins in (2, 9, 65, 100, 257, 513):
        shape, bands = (*rng.integers(1, [3, 30]), bins), int(rng.integers(1, 60))
        model = mfcc(
            shape,
            lower_frequency_limit=rng.uniform(0, 300),
            upper_frequency_limit=rng.uniform(2000, 4000),
            filterbank_channel_count=bands,
            dct_coefficient_count=int(rng.integers(bands)) + 1,
        )
        powers = np.exp(3 * oracle.random_array(rng, shape, np.float32))
        powers[0, 0] = 0
        feeds = [[powers, np.int32([rate])] for rate in (16000, 16000, 8000, 22050)]
        actual = recurrent.invokes(Interpreter(model_content=model), feeds)
        np.testing.assert_allclose(actual, recurrent.peer_results(model, feeds), rtol=1e-6, atol=5e-5, strict=True)


@pytest.mark.parametrize(("window_size", "stride", "message"), [(1, 1, "window_size"), (4, 0, "stride")])
def test_bad_spectrogram(window_size, stride, message):
    with pytest.raises(RuntimeError, match=message):
        oracle.run(spectrogram((8, 1), window_size, stride), np.zeros((8, 1), np.float32))


@pytest.mark.parametrize(
    ("options", "rate", "message"),
    [
        ({}, 0, "must be positive"),
        ({}, 6000, "half of the sample rate"),
        ({"dct_coefficient_count": 41}, 16000, "dct_coefficient_count"),
        ({"filterbank_channel_count": 0}, 16000, "filterbank_channel_count"),
        ({"lower_frequency_limit": 5000.0}, 16000, "frequency limits"),
    ],
)
def test_bad_mfcc(options, rate, message):
    with pytest.raises(RuntimeError, match=message):
        oracle.run(mfcc((1, 2, 33), **options), np.ones((1, 2, 33), np.float32), np.int32([rate]))
