"""The generators against published answers, and the steps from their words to values against NumPy."""

import numpy as np
import pytest
from sampling import philox_words, sample, view

from litejit.jit import LANES, inline, kernel, simd
from litejit.kernels.random import elementary, fills, minstd, philox, threefry_fills
from litejit.kernels.random.multinomial import multinomial

# From kat_vectors of Random123 (D. E. Shaw Research): counter, key and result, each least significant word first.
PHILOX_ANSWERS = [
    ([0] * 4, [0] * 2, [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
    ([0xFFFFFFFF] * 4, [0xFFFFFFFF] * 2, [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
    (
        [0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344],
        [0xA4093822, 0x299F31D0],
        [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
    ),
]
THREEFRY_ANSWERS = [
    ([0] * 2, [0] * 2, [0x6B200159, 0x99BA4EFE]),
    ([0xFFFFFFFF] * 2, [0xFFFFFFFF] * 2, [0x1CB996FC, 0xBB002BE7]),
    ([0x243F6A88, 0x85A308D3], [0x13198A2E, 0x03707344], [0xC4923A9C, 0x483DF7A0]),
]


def number(words):
    return sum(word << 32 * place for place, word in enumerate(words))


@pytest.mark.parametrize(("counter", "key", "answer"), PHILOX_ANSWERS)
def test_philox_gives_the_known_answers(counter, key, answer):
    assert sample(fills.bits, 4, np.uint32, key=number(key), counter=number(counter)).tolist() == answer
    assert philox_words(number(key), number(counter), 1)[0].tolist() == answer


@pytest.mark.parametrize(("counter", "key", "answer"), THREEFRY_ANSWERS)
def test_threefry_gives_the_known_answers(counter, key, answer):
    assert sample(threefry_fills.bits, 2, np.uint32, key=number(key), counter=number(counter)).tolist() == answer


def test_minstd_gives_the_answer_that_the_cpp_standard_requires():
    @kernel
    def advance(engine):
        for _ in range(10_000):
            minstd.next_word(engine)

    engine = np.zeros(1, np.uint64)
    advance(engine)
    assert engine[0] + 1 == 1043618065


@pytest.mark.parametrize("boundary", [32, 64, 96, 128])
def test_the_counter_carries_wherever_a_fill_crosses_a_word(boundary):
    rng = np.random.default_rng(boundary)
    for size in (1, 15, 64, 65, 333, 1000):
        counter = 2**boundary - 1 - int(rng.integers(size // 4 + 1))
        expected = philox_words(2**63 + 5, counter, -(-size // 4)).ravel()[:size]
        np.testing.assert_array_equal(sample(fills.bits, size, np.uint32, key=2**63 + 5, counter=counter), expected)


def test_skipping_carries_into_the_high_word():
    counter = np.array([2**64 - 2, 7], np.uint64)
    philox.skip(counter, np.uint64(5))
    assert counter.tolist() == [3, 8]


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_bounded_integers_are_the_remainders_of_the_words(dtype):
    rng, limits = np.random.default_rng(0), np.iinfo(dtype)
    words = philox_words(1, 2, 100).view(f"u{limits.bits // 8}").ravel().tolist()
    spans = [1, 2, 2**limits.bits - 1, *(2**bits + step for bits in range(2, limits.bits, 3) for step in (-1, 0, 1))]
    for span in spans + [int(rng.integers(1, 2**limits.bits, dtype=np.uint64)) for _ in range(20)]:
        low = limits.min + (2**limits.bits - 1 - span) // 3
        drawn = sample(fills.integers, len(words), dtype, view([low], dtype), view([low + span], dtype))
        assert drawn.tolist() == [low + word % span for word in words]


def mapped(function, x):
    apply = inline(function)

    @kernel
    def each(x, out):
        for at in range(0, x.size, LANES):
            simd.store_first(out, at, apply(simd.load(x, at)), x.size - at)

    out = np.empty_like(x)
    each(x, out)
    return out


def test_every_float32_angle_has_tensorflows_rounding_and_an_accurate_sine_and_cosine():
    turns = np.arange(2**23, dtype=np.float32) / np.float32(2**23)
    angles = (turns.astype(np.float64) * (2 * np.pi)).astype(np.float32)
    assert np.array_equal(mapped(elementary.angle_of, turns), angles)
    for wave, ours in ((np.sin, lambda x: elementary.sin_cos(x)[0]), (np.cos, lambda x: elementary.sin_cos(x)[1])):
        exact = wave(angles, dtype=np.float64)
        assert (np.abs(mapped(ours, angles) - exact) <= 2e-7 * np.abs(exact)).all()


@pytest.mark.parametrize(("dtype", "log_error", "exp_error"), [(np.float32, 2e-7, 2e-7), (np.float64, 5e-16, 2e-14)])
def test_log_and_exp_are_accurate(dtype, log_error, exp_error):
    x = np.concatenate([np.geomspace(1e-19, 1, 50_000), np.linspace(0.5, 1, 50_000)]).astype(dtype)
    np.testing.assert_allclose(mapped(elementary.log, x), np.log(x, dtype=np.float64), rtol=log_error)
    x = np.linspace(-80, 1, 100_000).astype(dtype)
    np.testing.assert_allclose(mapped(elementary.exp, x), np.exp(x, dtype=np.float64), rtol=exp_error)
    assert mapped(elementary.exp, np.array([-np.inf, np.nan, -1e30], dtype)).tolist() == [0, 0, 0]


def first_classes(logits, uniforms):
    weights = np.exp(logits.astype(np.float64) - logits.max(axis=1, keepdims=True))
    sums = weights.cumsum(axis=1)
    return np.stack([np.searchsorted(row, each * row[-1], "right") for row, each in zip(sums, uniforms)])


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64, np.int8, np.uint64])
def test_multinomial_searches_a_float64_running_sum(dtype):
    rng = np.random.default_rng(1)
    for classes, samples in [(1, 3), (2, 1), (15, 40), (63, 2), (64, 1), (65, 9), (129, 1500), (5000, 20), (70_000, 3)]:
        logits = np.abs(rng.standard_normal((6, classes)) * rng.random((6, 1)) * 8).astype(dtype)
        uniforms = sample(fills.uniform, (6, samples), np.float64)
        drawn = sample(multinomial, (6, samples), np.int64, view(logits))
        np.testing.assert_array_equal(drawn, first_classes(logits, uniforms))


def test_multinomial_is_exact_when_the_target_is_closer_to_a_sum_than_float32_can_tell():
    uniforms = sample(fills.uniform, (4000, 1), np.float64)
    logits = np.full((4000, 200), -np.inf, np.float32)
    logits[:, 10] = np.log(uniforms[:, 0])
    logits[np.arange(4000), np.tile([20, 150], 2000)] = np.log(1 - uniforms[:, 0])
    drawn = sample(multinomial, (4000, 1), np.int64, view(logits))
    np.testing.assert_array_equal(drawn, first_classes(logits, uniforms))
    assert set(drawn.ravel()) == {10, 20, 150}
