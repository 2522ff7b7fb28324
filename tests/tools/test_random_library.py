"""`litejit.random` against recorded results of `tf.random`."""

import pickle

import ml_dtypes
import numpy as np
import pytest
from random_cases import CALLS, RECORDED
from sampling import assert_recorded

from litejit import random

RESULTS = dict(np.load(RECORDED))
SEED = [1, 2]
ROWS = np.linspace(-3, 3, 35, dtype=np.float32).reshape(7, 5)
FILLS = {
    "uniform": lambda **out: random.stateless_uniform([7, 5], SEED, 2, 3, ml_dtypes.bfloat16, **out),
    "integers": lambda **out: random.stateless_uniform([7, 5], SEED, 2, 30, np.int64, **out),
    "normal": lambda **out: random.stateless_normal([7, 5], SEED, 1, 2, **out),
    "threefry": lambda **out: random.stateless_normal([7, 5], SEED, alg="threefry", **out),
    "truncated": lambda **out: random.stateless_truncated_normal([], SEED, 1, **out),
    "parameterized": lambda **out: random.stateless_parameterized_truncated_normal([77, 5], SEED, ROWS[3], **out),
    "gamma": lambda **out: random.stateless_gamma([7, 5], SEED, 2, 3, **out),
    "poisson": lambda **out: random.stateless_poisson(35, SEED, 4, **out),
    "binomial": lambda **out: random.stateless_binomial([7, 5], SEED, 9, 0.5, **out),
    "categorical": lambda **out: random.stateless_categorical(ROWS, 3, SEED, **out),
    "shuffle": lambda **out: random.stateless_shuffle(ROWS, SEED, **out),
    "cast": lambda **out: random.stochastic_cast(ROWS, "float8_e4m3fn", SEED, **out),
    "generator": lambda **out: random.Generator.from_seed(1).uniform([7, 5], **out),
    "empty": lambda **out: random.stateless_gamma([0, 5], SEED, 2, **out),
}


@pytest.mark.parametrize("key", CALLS)
def test_calls_give_tensorflows_numbers(key):
    outputs = CALLS[key](random)
    assert len(outputs) == sum(name.startswith(f"{key}/") for name in RESULTS)
    for at, ours in enumerate(outputs):
        assert_recorded(ours, RESULTS[f"{key}/{at}"])


@pytest.mark.parametrize("key", FILLS)
def test_out_is_filled_and_its_neighbours_are_left_alone(key):
    expected = FILLS[key]()
    memory = np.full(expected.size + 130, 7, expected.dtype)
    out = memory[65:-65].reshape(expected.shape)
    assert FILLS[key](out=out) is out
    assert out.tobytes() == expected.tobytes()
    assert (memory[:65] == 7).all() and (memory[-65:] == 7).all()


def test_out_may_be_an_argument():
    for call in (
        lambda x, **out: random.stateless_shuffle(x, SEED, **out),
        lambda x, **out: random.stateless_normal(x.shape, SEED, x, **out),
        lambda x, **out: random.stateless_gamma(x.shape, SEED, x, x, **out),
    ):
        x = ROWS + 4
        np.testing.assert_array_equal(call(ROWS + 4), call(x, out=x))


def test_arrays_of_any_layout_and_type_shuffle_alike():
    order = random.stateless_shuffle(np.arange(7), SEED)
    swapped, records = ROWS.astype(">f4"), np.rec.fromarrays(ROWS.T)
    for x in (np.asfortranarray(ROWS), ROWS[::-1, ::2], swapped, records, ROWS.astype(str), ROWS[:, 0].astype(object)):
        np.testing.assert_array_equal(random.stateless_shuffle(x, SEED), x[order])
    np.testing.assert_array_equal(*(random.stochastic_cast(x, np.float16, SEED) for x in (ROWS, swapped)))


def test_a_generator_resumes_from_its_state_and_a_failed_draw_leaves_it_alone():
    generator = random.Generator.from_seed(-1)
    first = generator.normal([4])
    copies = random.Generator(state=generator.state), pickle.loads(pickle.dumps(generator))
    with pytest.raises(ValueError, match="minval must be less"):
        generator.uniform([4], 3, 3, np.int32)
    second = generator.normal([4])
    assert (first != second).all()
    for copy in copies:
        np.testing.assert_array_equal(copy.normal([4]), second)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: random.stateless_normal([2], 5), "seed must be two integers"),
        (lambda: random.stateless_normal([2], [0.5, 1]), "seed must be two integers"),
        (lambda: random.stateless_normal([2], [2**64, 1]), "seed must be two integers"),
        (lambda: random.stateless_normal([-2], SEED), "negative"),
        (lambda: random.stateless_normal([2], SEED, alg="pcg"), "alg is 'pcg'"),
        (lambda: random.stateless_normal([2], SEED, dtype=np.int32), "dtype is int32"),
        (lambda: random.stateless_normal([2], SEED, [1, 2, 3]), r"mean has the shape \[3\]"),
        (lambda: random.stateless_normal([2], SEED, out=np.empty(2)), r"out is float64 \[2\]"),
        (lambda: random.stateless_normal([2], SEED, out=np.empty(3, np.float32)), r"out is float32 \[3\]"),
        (lambda: random.stateless_normal([2], SEED, out=np.empty(4, np.float32)[::2]), "C-contiguous"),
        (lambda: random.stateless_normal([2], SEED, out=np.frombuffer(bytes(8), np.float32)), "writable"),
        (lambda: random.stateless_uniform([2], SEED, None), "minval is None"),
        (lambda: random.stateless_uniform([2], SEED, dtype=np.int32), "needs both"),
        (lambda: random.stateless_uniform([2], SEED, 0, 2**31, np.int32), "maxval is 2147483648"),
        (lambda: random.stateless_uniform([2], SEED, 0.5, 9, np.int32), "minval is 0.5"),
        (lambda: random.stateless_gamma([2], SEED, 1, 0), "beta is not positive"),
        (lambda: random.stateless_gamma([2], SEED, -1), "alpha is negative"),
        (lambda: random.stateless_poisson([2], SEED, [1, 2, 3]), "must end with"),
        (lambda: random.stateless_poisson([2], SEED, "1"), "lam is"),
        (lambda: random.stateless_categorical([1.0, 2.0], 3, SEED), r"\[rows, classes\]"),
        (lambda: random.stateless_categorical([[-np.inf]], 3, SEED), "no finite value"),
        (lambda: random.stochastic_cast([1], np.float16, SEED), "x is int32"),
        (lambda: random.stochastic_cast([1.0], np.float32, SEED), "dtype is float32"),
        (lambda: random.fold_in(SEED, [1, 2]), "data must be one"),
        (lambda: random.Generator(state=[1, 2]), "three integers"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_bad_arguments_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
