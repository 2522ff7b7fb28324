"""The custom, Flex and legacy random ops against recorded outputs and their rules, and on bad input."""

import itertools
from pathlib import Path

import ml_dtypes
import numpy as np
import pytest
from sampling import (
    FLOATS,
    SEEDS,
    draws,
    invoke,
    loaded,
    multinomial,
    philox_words,
    stateful,
    stateless,
    stochastic_cast,
)

from litejit.custom_ops.random.stateful import OPS
from litejit.models import Spec, one_op
from litejit.opkit import Definition
from oracle import peer

DATA = Path(__file__).parents[1] / "data" / "random"
CONVERTED = dict(np.load(DATA / "converted.npz"))
THREEFRY = dict(np.load(DATA / "threefry.npz"))
PARAMETERIZED = "ParameterizedTruncatedNormal"


def recorded(prefix):
    names = (f"{prefix}{index}" for index in itertools.count())
    return [CONVERTED[name] for name in itertools.takewhile(CONVERTED.__contains__, names)]


@pytest.mark.parametrize("name", [key.removesuffix(".model") for key in CONVERTED if key.endswith(".model")])
def test_converted_models_give_the_recorded_outputs(name):
    interpreter, (atol, rtol) = loaded(CONVERTED[f"{name}.model"].tobytes()), CONVERTED[f"{name}.tolerance"]
    assert recorded(f"{name}.run0_out")
    for run in itertools.takewhile(lambda run: recorded(f"{name}.run{run}_out"), itertools.count()):
        outputs = invoke(interpreter, *recorded(f"{name}.run{run}_in"))
        for ours, theirs in zip(outputs, recorded(f"{name}.run{run}_out"), strict=True):
            if ours.dtype == ml_dtypes.bfloat16:
                ours, theirs = ours.astype(np.float32), theirs.view(ml_dtypes.bfloat16).astype(np.float32)
            assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
            if ours.dtype.kind == "f":
                np.testing.assert_allclose(ours.astype(np.float64), theirs, atol=atol, rtol=rtol)
            else:
                np.testing.assert_array_equal(ours, theirs)


@pytest.mark.parametrize(("op", "dtype"), sorted({tuple(key.split(".")[:2]) for key in THREEFRY}))
def test_threefry_follows_xla_for_every_type_and_layout(op, dtype):
    # XLA rounds float16 after each step, and we round once.
    tolerances = {"float16": 0.013, "bfloat16": 0.016, "float32": 1e-6, "float64": 2e-15}
    bounds = (3, 1000003) if op == "StatelessRandomUniformIntV2" else ()
    for expected in (values for key, values in THREEFRY.items() if key.startswith(f"{op}.{dtype}.")):
        model = stateless(
            op, expected.shape, np.dtype(dtype), *bounds, alg=2, key=0x1234567890ABCDEF, counter=[2**32 - 3]
        )
        ours = draws(model)[0].astype(expected.dtype)
        if "Normal" in op:
            np.testing.assert_allclose(ours, expected, rtol=0, atol=tolerances[dtype])
        else:
            np.testing.assert_array_equal(ours, expected)


def test_threefry_pairs_are_neighbours_along_the_first_even_axis_or_else_the_longest():
    rng = np.random.default_rng(0)
    words = draws(stateless("StatelessRandomUniformFullIntV2", [60_000], np.uint32, alg=2))[0].reshape(-1, 2)
    for _ in range(60):
        shape = rng.choice([1, 2, 3, 4, 5, 18, 37], rng.integers(1, 4)).tolist()
        axis = next((axis for axis, size in enumerate(shape) if size % 2 == 0), np.argmax(shape))
        halved = [*shape[:axis], -(-shape[axis] // 2), *shape[axis + 1 :]]
        pairs = np.moveaxis(words[: np.prod(halved)].reshape(*halved, 2), -1, axis + 1)
        expected = pairs.reshape(*shape[:axis], -1, *shape[axis + 1 :]).take(range(shape[axis]), axis)
        drawn = draws(stateless("StatelessRandomUniformFullIntV2", shape, np.uint32, alg=2))[0]
        np.testing.assert_array_equal(drawn, expected)

        u, v = np.moveaxis(draws(stateless("StatelessRandomUniformV2", pairs.shape, np.float32, alg=2))[0], axis + 1, 0)
        normals = np.sqrt(-2 * np.log(u)) * [np.sin(2 * np.pi * v), np.cos(2 * np.pi * v)]
        normals = np.moveaxis(normals, 0, axis + 1).reshape(*shape[:axis], -1, *shape[axis + 1 :])
        drawn = draws(stateless("StatelessRandomNormalV2", shape, np.float32, alg=2))[0]
        np.testing.assert_allclose(drawn, normals.take(range(shape[axis]), axis), atol=2e-6)


def large_models():
    rng, carrying = np.random.default_rng(0), (2**64 - 20_000, 5)
    for alg, shape in ((1, [200_003]), (2, [200_003]), (2, [3, 301, 211])):
        for name in ("StatelessRandomUniformV2", "StatelessRandomNormalV2", "StatelessTruncatedNormalV2"):
            yield stateless(name, shape, np.float32, alg=alg, counter=carrying)
        yield stateless("StatelessRandomUniformIntV2", shape, np.int64, -3, 10**12, alg=alg, counter=carrying)
    yield stateful(PARAMETERIZED, [100_000], np.float32, 0, 1, -1, 3)
    yield multinomial(rng.standard_normal((1, 300), np.float32), 50_000)
    yield multinomial(rng.standard_normal((7, 30_000), np.float32), 2)
    yield stochastic_cast((rng.integers(-600, 600, 200_003) / 4).astype(np.float32), np.int8)


def test_the_thread_count_changes_no_bit():
    for model in large_models():
        alone = draws(model, times=2)
        for threads in (2, 3):
            np.testing.assert_array_equal(draws(model, times=2, num_threads=threads), alone)


def test_a_fed_algorithm_key_counter_and_bounds_are_read_on_every_invoke():
    specs = [Spec([1], np.uint64), Spec([2], np.uint64), *(Spec([], np.int32) for _ in range(3))]
    interpreter = loaded(one_op("StatelessRandomUniformIntV2", [np.int32([5, 9]), *specs], Spec([5, 9], np.int32), {}))

    def fed(alg, key, low, high):
        return invoke(interpreter, np.uint64([key]), np.uint64([key + 1, 0]), *map(np.int32, (alg, low, high)))[0]

    for alg, key, low, high in [(1, 4, 0, 99), (2, 4, 0, 99), (3, 7, -50, 50), (2, 8, 5, 6)]:
        model = stateless(
            "StatelessRandomUniformIntV2", [5, 9], np.int32, low, high, alg=alg, key=key, counter=[key + 1, 0]
        )
        np.testing.assert_array_equal(fed(alg, key, low, high), draws(model)[0])
    with pytest.raises(RuntimeError, match="alg must be 1"):
        fed(0, 1, 0, 9)
    with pytest.raises(RuntimeError, match="minval must be less than maxval"):
        fed(2, 1, 9, 9)


def test_every_op_takes_an_empty_output():
    models = [stochastic_cast(np.zeros((0, 2), np.float32), np.int8), stateful("TruncatedNormal", [0], np.float32)]
    for name in ("StatelessRandomUniformV2", "StatelessRandomNormalV2", "StatelessTruncatedNormalV2"):
        models += [stateless(name, [3, 0], dtype, alg=2) for dtype in (np.float32, np.float64)]
    for options in (SEEDS, None):
        models += [
            stateful(name, [0], np.float32, options=options) for name in ("RandomUniform", "RandomStandardNormal")
        ]
        models += [multinomial(np.zeros((rows, 3), np.float32), 2 - rows, options=options) for rows in (0, 2)]
    assert [draws(model).size for model in models] == [0] * len(models)


def test_bounds_do_not_matter_for_an_empty_output():
    assert draws(stateful("RandomUniformInt", [0, 3], np.int32, 5, 5)).shape == (1, 0, 3)
    assert draws(stateless("StatelessRandomUniformIntV2", [3, 0], np.int32, 5, 5, alg=2)).shape == (1, 3, 0)
    assert draws(stateful(PARAMETERIZED, [2, 0], np.float32, [0, 0], 0, 1, 1)).shape == (1, 2, 0)


def test_a_normal_that_equals_a_bound_is_judged_by_the_c_librarys_digits():
    model = stateful("RANDOM_STANDARD_NORMAL", [400], np.float32)
    exact, ours = draws(model, runtime=peer.Interpreter)[0], draws(model)[0]
    disputed = exact[(exact > 0) & (ours != exact)]
    assert disputed.size > 10
    for bound in (*disputed[:20], *np.nextafter(disputed[:20], np.float32(0))):
        kept = exact[exact <= bound]
        drawn = draws(stateful(PARAMETERIZED, [1, kept.size], np.float32, 0, 1, [-9], [bound]))
        np.testing.assert_allclose(drawn.ravel(), kept, rtol=6e-7)


@pytest.mark.parametrize("dtype", FLOATS)
def test_any_parameters_give_values_in_bounds_or_an_error(dtype):
    largest = float(ml_dtypes.finfo(dtype).max)
    numbers = [0, 1, -1, 0.5, 3, 300, -300, 1 / largest, largest / 4, largest, -largest, np.inf, -np.inf, np.nan]
    interpreter = loaded(
        one_op(PARAMETERIZED, [np.int32([150]), *(Spec([], dtype) for _ in range(4))], Spec([150], dtype), SEEDS)
    )
    rng, succeeded = np.random.default_rng(0), 0
    for mean, stddev, low, high in rng.choice(numbers, (1500, 4)):
        is_valid = np.isfinite(mean) and 0 < stddev < np.inf and low < high and (low > -np.inf or high < np.inf)
        try:
            values = invoke(interpreter, *(np.array(each, dtype) for each in (mean, stddev, low, high)))[0]
        except RuntimeError as error:
            assert is_valid == ("too many deviations" in str(error))
            if is_valid:  # only when the distance to the bounds overflows the type
                gap = max(float(low) - float(mean), float(mean) - float(high))
                assert max(gap, gap / float(stddev)) > largest * 0.9
        else:
            assert is_valid
            assert ((values >= np.array(low, dtype)) & (values <= np.array(high, dtype))).all()
            succeeded += 1
    assert succeeded > 150


@pytest.mark.parametrize("source", FLOATS)
@pytest.mark.parametrize("target", [np.int8, np.int16, np.int32])
def test_stochastic_cast_saturates_and_only_fractions_draw(source, target):
    rng, limits = np.random.default_rng(0), np.iinfo(target)
    special = [
        np.nan,
        np.inf,
        -np.inf,
        -0.0,
        *(edge + step for edge in (limits.min, limits.max) for step in (-1, -0.5, 0, 0.5, 1)),
    ]
    with np.errstate(over="ignore"):
        x = rng.permutation([*special, *rng.integers(-1600, 1600, 3000) / 8]).astype(source)
    wide = np.clip(np.nan_to_num(x.astype(np.float64)), limits.min, limits.max)
    fractions, whole = np.modf(wide)
    words = philox_words(32, 31 << 64, np.count_nonzero(fractions))
    uniforms = np.ones(x.size)
    uniforms[fractions != 0] = (
        (words[:, 0] % 2**20 + words[:, 1] / 2**32) / 2**20 if source == np.float64 else words[:, 0] % 2**23 / 2**23
    )
    expected = whole + np.sign(wide) * (uniforms < np.abs(fractions))
    np.testing.assert_array_equal(draws(stochastic_cast(x, target))[0], expected)


def legacy_integers(span):
    """libstdc++'s integers from 0 to `span`, one at a time."""
    state, size = 1, 2**31 - 2

    def word():
        nonlocal state
        state = state * 16807 % (size + 1)
        return state - 1

    def draw(span):
        value = span + 1
        while value > span:
            value = draw(span // size) * size + word() if span >= size else word() // max((size - 1) // (span + 1), 1)
        return value

    return iter(lambda: draw(span), None)


@pytest.mark.parametrize("span", [1, 6, 255, 2**30 + 5, 2**31 - 4, 2**31 - 3, 2**31 - 2, 2**32 - 1, 2**62, 2**64 - 1])
def test_legacy_integers_of_any_span(span):
    dtype = np.int8 if span < 2**8 else np.int32 if span < 2**32 else np.int64
    low = int(np.iinfo(dtype).min)
    drawn = draws(stateful("RandomUniformInt", [37], dtype, low, low + span, options=None), times=3)
    assert drawn.ravel().tolist() == [low + value for value in itertools.islice(legacy_integers(span), 3 * 37)]


def test_a_reseeded_legacy_node_takes_a_new_stream():
    op = OPS[0].create()
    model = stateful("RandomUniform", [4], np.float32, options=None)
    interpreter, seen = loaded(model, custom_ops=[Definition("RandomUniform", lambda: op)]), []
    for key, counter in [(1, 0), (2, 0), (1, 1 << 64), (1, 0)]:
        op.reseed(key, counter)
        seen.append(tuple(invoke(interpreter)[0]))
    assert len(set(seen)) == 3 and seen[0] == seen[3]


SHAPE, KEY, COUNTER, ALG = np.int32([2]), np.uint64([1]), np.uint64([2, 3]), np.int32(1)
ZERO, ONE, PAIR = np.float32(0), np.float32(1), np.float32([0.5, 1.5])
UNIFORM, INTEGERS, CAST = "StatelessRandomUniformV2", "StatelessRandomUniformIntV2", "StochasticCastToInt"
NO_CLASS = [np.float32([[0, 1], [-np.inf, np.nan]]), np.int32(1)]


@pytest.mark.parametrize(
    ("name", "inputs", "dtype", "options", "message"),
    [
        (UNIFORM, [SHAPE, COUNTER, COUNTER, ALG], np.float32, {}, r"must have the shape \[1\]"),
        (UNIFORM, [SHAPE, np.int64([1]), COUNTER, ALG], np.float32, {}, "must be uint64"),
        (UNIFORM, [SHAPE, KEY, KEY, ALG], np.float32, {}, "counter of two words"),
        (UNIFORM, [SHAPE, KEY, COUNTER[:0], np.int32(2)], np.float32, {}, "vector of two words"),
        (UNIFORM, [SHAPE, KEY, COUNTER[None], ALG], np.float32, {}, "vector of two words"),
        (UNIFORM, [SHAPE, KEY, COUNTER, np.int32([1])], np.float32, {}, "rank 0"),
        (UNIFORM, [SHAPE, KEY, COUNTER, np.int32(4)], np.float32, {}, "alg must be 1"),
        (UNIFORM, [SHAPE, KEY, COUNTER, ALG], np.int32, {}, "must be float16"),
        (INTEGERS, [SHAPE, KEY, COUNTER, ALG, SHAPE, ALG], np.int32, {}, "rank 0"),
        (INTEGERS, [SHAPE, KEY, COUNTER, ALG, ALG, ALG], np.int64, {}, "must be int64"),
        (INTEGERS, [SHAPE, KEY, COUNTER, ALG, ALG, ALG], np.int32, {}, "less than maxval"),
        (CAST, [PAIR, KEY, COUNTER, np.int32(2)], np.int8, {}, "only 1"),
        (CAST, [PAIR, KEY, COUNTER, ALG], np.int64, {}, "must be int8"),
        (CAST, [SHAPE, KEY, COUNTER, ALG], np.int8, {}, "must be float16"),
        ("StatelessRandomGetKeyCounter", [np.int32([1, 2])], np.uint64, {}, "1 outputs and needs 2"),
        ("StatelessRandomGetAlg", [], np.int64, {}, "must be int32"),
        ("RandomUniform", [SHAPE], np.float32, {"seed": "x"}, "seeds must be integers"),
        ("RandomUniform", [SHAPE], np.float16, None, "must be float32 or float64"),
        ("RandomUniformInt", [SHAPE, np.int8(1), np.int8(2)], np.int8, SEEDS, "must be int32 or int64"),
        ("RandomUniformInt", [SHAPE, ALG, ALG], np.int32, None, "less than maxval"),
        ("Multinomial", NO_CLASS, np.int64, SEEDS, "no finite value"),
        ("Multinomial", NO_CLASS, np.int64, None, "no finite value"),
        (PARAMETERIZED, [SHAPE[:0], ZERO, ONE, ZERO, ONE], np.float32, SEEDS, "at least one axis"),
        (PARAMETERIZED, [np.int32([3]), PAIR, ONE, ZERO, ONE], np.float32, SEEDS, "vector of 1 or 3"),
        (PARAMETERIZED, [SHAPE, ZERO, ONE, ZERO, ONE], np.float64, SEEDS, "must be float64"),
        (PARAMETERIZED, [SHAPE, ZERO, ONE, PAIR, ONE], np.float32, SEEDS, "less than maxval"),
    ],
)
def test_bad_nodes_are_refused(name, inputs, dtype, options, message):
    with pytest.raises((RuntimeError, ValueError), match=message):
        draws(one_op(name, inputs, Spec([2], dtype), options))
