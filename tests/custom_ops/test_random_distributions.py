"""Gamma, Poisson, binomial, shuffles and the seeded ops: TensorFlow's numbers, threads and bad input."""

import numpy as np
import pytest
from random_cases import BF16, CASES, INF, KEYED, MODEL_INPUT, MODELS, NAN, RECORDED, RUNS, SEED, SEEDS
from sampling import assert_recorded, draws, loaded

from litejit.interpreter import Interpreter
from litejit.models import ModelBuilder, Spec, one_op

RESULTS = dict(np.load(RECORDED))
F32 = np.float32
GAMMA, POISSON, BINOMIAL = "StatelessRandomGammaV2", "StatelessRandomPoisson", "StatelessRandomBinomial"
BOUNDED = "StatelessParameterizedTruncatedNormal"


def seeded(op, shape, *parameters, dtype=F32, seed=SEED):
    arrays = [each if isinstance(each, np.ndarray | np.generic) else F32(each) for each in parameters]
    return one_op(op, [np.array(shape, np.int32), seed, *arrays], Spec(shape, dtype), {})


@pytest.mark.parametrize("key", CASES)
def test_ops_give_tensorflows_numbers(key):
    (op, inputs, dtype, options), expected = CASES[key], RESULTS[key]
    output = Spec(expected.shape[1:], dtype)
    for form in ("custom", "flex"):
        assert_recorded(draws(one_op(op, inputs, output, options, form=form), times=len(expected)), expected)
    fed = one_op(op, [Spec(each.shape, each.dtype) for each in inputs], output, options)
    assert_recorded(draws(fed, *inputs, times=len(expected)), expected)


@pytest.mark.parametrize("name", MODELS)
def test_converted_generators_and_keras_draws_give_tensorflows_numbers(name):
    runner = Interpreter(model_content=RESULTS[f"{name}.model"].tobytes()).get_signature_runner()
    for run in range(RUNS):
        outputs = runner(p=MODEL_INPUT)
        assert len(outputs) == sum(key.startswith(f"{name}.{run}.") for key in RESULTS) > 1
        for key, ours in outputs.items():
            assert_recorded(ours, RESULTS[f"{name}.{run}.{key}"])


@pytest.mark.parametrize("laws", [1, 4, 7, 5001])
def test_threads_change_no_bit(laws):
    shape, values = [30_006 // laws, laws], np.linspace(0.1, 30, laws, dtype=F32)
    rows = np.arange(90_000, dtype=F32).reshape(-1, 3)
    for model in (
        seeded(GAMMA, shape, values),
        seeded(POISSON, shape, values, dtype=np.int32),
        seeded(BINOMIAL, shape, values * 3, 0.4),
        seeded(BOUNDED, shape, values, 9, 0, 20),
        one_op("StatelessShuffle", [rows, *KEYED], Spec(rows.shape), {}),
        one_op("StochasticCastToFloat", [rows, *KEYED], Spec(rows.shape, BF16), {}),
    ):
        assert draws(model, num_threads=1).tobytes() == draws(model, num_threads=3).tobytes()


@pytest.mark.parametrize("seed", range(12))
def test_broadcast_parameters_equal_the_same_written_out(seed):
    rng = np.random.default_rng(seed)
    batch = rng.integers(1, 6, rng.integers(1, 4))
    shapes = [np.where(rng.random(len(batch)) < 0.5, 1, batch)[rng.integers(len(batch)) :] for _ in range(3)]
    chances, means, stddevs = (rng.uniform(0.1, 0.9, shape).astype(F32) for shape in shapes)
    counts, shape = rng.integers(1, 90, batch).astype(F32), [int(rng.integers(1, 5)), *batch.tolist()]
    for op, parameters in ((BINOMIAL, (counts, chances)), (BOUNDED, (means, stddevs, -chances, counts))):
        in_full = [np.broadcast_to(each, batch).copy() for each in parameters]
        np.testing.assert_array_equal(draws(seeded(op, shape, *parameters)), draws(seeded(op, shape, *in_full)))


@pytest.mark.parametrize("shape", [(0, 2), (3, 0)])
def test_empty_outputs(shape):
    values, x = np.ones(shape[1], F32), np.zeros(shape, F32)
    for model in (
        *(seeded(op, shape, values) for op in (GAMMA, POISSON)),
        seeded(BINOMIAL, shape, values, 0.5),
        seeded(BOUNDED, shape, values, 1, 0, 2),
        one_op("RandomShuffle", [x], Spec(shape), SEEDS),
        one_op("StochasticCastToFloat", [x, *KEYED], Spec(shape, np.float16), {}),
    ):
        assert draws(model).shape == (1, *shape)


def test_extreme_parameters_end():
    tiny, huge = 1e-45, np.finfo(F32).max
    assert draws(seeded(GAMMA, [99, 2], [tiny, huge])).tolist() == [[[0, huge]] * 99]
    np.testing.assert_allclose(draws(seeded(POISSON, [99, 3], [-INF, tiny, huge]))[0], [[0, 0, huge]] * 99)
    counts = draws(seeded(BINOMIAL, [99, 4], [-INF, tiny, huge, huge], [0.5, 0.5, tiny, 0.5]))[0]
    np.testing.assert_allclose(counts, [[0, 0, 0, huge / 2]] * 99)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (seeded(GAMMA, [2], [1, -0.5]), "alpha is negative"),
        (seeded(GAMMA, [2, 3], [1, 2]), r"\[2, 3\] must end with the shape of the parameters, \[2\]"),
        (seeded(GAMMA, [], [1]), "must end with"),
        (seeded(GAMMA, [2], 1, dtype=np.float64), "it must be float32"),
        (seeded(GAMMA, [2], np.int32(1), dtype=np.int32), "is int32"),
        (seeded(GAMMA, [2], 1, seed=SEED[:1]), r"shape \[2\]"),
        (seeded(GAMMA, [2], 1, seed=F32(SEED)), "int32 or int64"),
        (seeded(GAMMA, [2]), "has 2 inputs and needs 3"),
        (seeded(POISSON, [2], NAN), "rate is NaN"),
        (seeded(POISSON, [2], INF, dtype=np.int32), "above the largest value"),
        (seeded(POISSON, [2], 3e9, dtype=np.int32), "above the largest value"),
        (seeded(POISSON, [2], 7e4, dtype=np.float16), "above the largest value"),
        (seeded(BINOMIAL, [2], NAN, 0.5), "count is NaN or infinite"),
        (seeded(BINOMIAL, [2], INF, 0.5), "count is NaN or infinite"),
        (seeded(BINOMIAL, [2], 5, NAN, dtype=np.int32), "probability is NaN"),
        (seeded(BINOMIAL, [2], 1e10, 0.5, dtype=np.int32), "above the largest value"),
        (seeded(BINOMIAL, [3], [1, 2], [0.1, 0.2, 0.3]), r"cannot broadcast parameters of the shapes \[2\], \[3\]"),
        (seeded(BINOMIAL, [2], 5, np.float64(0.5)), "it must be float32"),
        (seeded(BOUNDED, [2, 2], 0, [1, 0], -1, 1), "stddev is not positive"),
        (seeded(BOUNDED, [2], 0, 1, NAN, 1), "minval must be less"),
        (one_op("StatelessShuffle", [F32([1, 2]), *KEYED[:2], np.int32(2)], Spec([2]), {}), "ThreeFry"),
        (one_op("RandomShuffle", [F32([1, 2])], Spec([2], np.float64), SEEDS), "must be float32"),
        (one_op("StochasticCastToFloat", [F32([1, 2]), *KEYED], Spec([2]), {}), "float8_e5m2"),
    ],
    ids=lambda each: each if isinstance(each, str) else "",
)
def test_bad_input_is_named(model, message):
    with pytest.raises((RuntimeError, ValueError), match=message):
        draws(model)


@pytest.mark.parametrize(
    ("state", "alg", "message"),
    [(None, 1, "three int64 words"), ([1, 2], 1, "three int64 words"), ([1, 2, 3], 2, "Philox")],
)
def test_a_generators_binomial_needs_a_philox_state(state, alg, message):
    builder = ModelBuilder()
    handle = builder.op("VarHandleOp", [], Spec([], "RESOURCE"), {"shared_name": "state"})
    if state:
        builder.op("AssignVariableOp", [handle, np.int64(state)], [], {})
    inputs = [handle, np.int64(alg), np.int32([2]), F32(5), F32(0.5)]
    builder.output(builder.op("StatefulRandomBinomial", inputs, Spec([2]), {}))
    with pytest.raises((RuntimeError, ValueError), match=message):
        loaded(builder.build()).invoke()
