"""Random ops, `tf.random` calls and models. Run this file with TensorFlow installed to record their results."""

import math
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import ml_dtypes
import numpy as np

RECORDED = Path(__file__).parents[1] / "data" / "random" / "distributions.npz"
F16, BF16, F32, F64, I32, I64 = np.float16, ml_dtypes.bfloat16, np.float32, np.float64, np.int32, np.int64
INF, NAN = math.inf, math.nan
SEED = np.array([7, -3], I32)
KEYED = np.array([2**63 + 5], np.uint64), np.array([2**64 - 1000, 9], np.uint64), I32(1)  # the counter carries
SEEDS = {"seed": 5, "seed2": 6}
RUNS = 2  # of a stateful op or a model


class Case(NamedTuple):
    op: str
    inputs: list
    dtype: type
    options: dict


CASES = {}


def case(op, dtype, *inputs, **options):
    """A list is a shape."""
    arrays = [np.array(each, I32) if isinstance(each, list) else np.asarray(each) for each in inputs]
    CASES[f"{op}-{sum(each.op == op for each in CASES.values())}"] = Case(op, arrays, dtype, options)


ALPHAS = [0, 0.02, 0.3, 0.999, 1, 1.001, 2.5, 40, 6e4, INF, NAN]
RATES = [-1, 0, 1e-3, 0.7, 3, 9.99, 10, 14.5, 300, 6e4]
COUNTS, CHANCES = [[-1], [0], [1], [7.5], [20], [33.5], [100], [2000]], [-1, 0, 0.004, 0.1, 0.3, 0.5, 0.7, 0.9, 1, 2]
BOUNDS = [-2, -INF, 0.1, 3, -9, -0.5], [2, 0.3, 0.6, INF, -7, 0.5]

for dtype in (F16, F32, F64):
    case("RandomGamma", dtype, [9], np.array(ALPHAS, dtype), **SEEDS)
    case("StatelessRandomGammaV2", dtype, [12, 11], SEED, np.array(ALPHAS, dtype))
    case("StatelessRandomBinomial", dtype, [9, 8, 10], SEED, np.array(COUNTS, dtype), np.array(CHANCES, dtype))
    case("RandomPoisson", dtype, [3, 5], np.array([*RATES, INF], dtype), **SEEDS)
    parameters = np.array([[0], [0.25]], dtype), dtype(1.5), *np.array(BOUNDS, dtype)
    case("StatelessParameterizedTruncatedNormal", dtype, [7, 2, 6], SEED, *parameters)
case("StatelessRandomGammaV3", F32, [300], *KEYED, F32(1.2))
case("StatelessRandomGammaV3", F32, [40, 2, 2], *KEYED, F32([[0.5, 1], [1.1, 9]]))
case("StatelessRandomGammaV3", F32, [37], *KEYED, np.linspace(0.1, 3, 37, dtype=F32))
case("RandomPoissonV2", I64, [60], I32([0, 4, 25]), **SEEDS)
case("StatelessRandomPoisson", I32, [60, 10], SEED.astype(I64), F32(RATES))
case("StatelessRandomPoisson", F64, [150, 4], SEED, F64([1e6, 1e9, 1e13, 1e15]))
case("StatelessRandomPoisson", F16, [100], SEED, F32(65400))  # large candidates are drawn again
case("StatelessRandomBinomial", I32, [500], SEED, F32(25), F32(0.45))
case("StatelessRandomBinomial", F32, [4, 2], SEED, F32([0, 5]), F32(NAN))
case("StatelessRandomBinomial", F64, [90, 4], SEED, F64(1e12), F64([1e-20, 3e-12, 1e-6, 0.6]))
case("StatelessParameterizedTruncatedNormal", F32, [250], SEED, F32(11), F32(2), F32(10), F32(19))
case("StatelessParameterizedTruncatedNormal", F32, [6], SEED, F32(0), F32(1), *F32(BOUNDS))
for x in (np.arange(70, dtype=F32), np.arange(90, dtype=np.int8).reshape(30, 3), np.arange(9) % 2 == 0, I64([4])):
    case("StatelessShuffle", x.dtype, x, *KEYED)
    case("RandomShuffle", x.dtype, x, **SEEDS)
case("StatelessShuffle", object, np.array([b"a", b"bc", b"", b"def", b"g"], object), *KEYED)
case("StatelessRandomUniform", F32, [9], SEED)
case("StatelessRandomNormal", F64, [9], SEED)
case("StatelessTruncatedNormal", F32, [3, 3], SEED.astype(I64))
case("StatelessRandomUniformInt", I64, [9], SEED, I64(-5), I64(2**40))
case("StatelessRandomUniformFullInt", np.uint32, [9], SEED)
case("StatelessMultinomial", I32, F32([[0, 1, -INF, 2], [3, 3, 3, 3]]), I32(11), SEED)


def _generator_draws(random):
    generator = random.Generator.from_seed(2**130 + 2**64 - 700)
    draws = generator.normal([5], 1, 2), generator.uniform([2, 2]), generator.truncated_normal([3], dtype=F64)
    return [*draws, generator.uniform([4], -3, 9, I32), generator.uniform([3], None, None, I64), generator.state]


# Each takes `tf.random` or `litejit.random`.
CALLS = {
    "uniform": lambda r: [r.stateless_uniform([3, 5], [1, 2], -1, 7.3, dtype) for dtype in (F16, BF16, F32, F64)],
    "uniform_defaults": lambda r: [r.stateless_uniform([], [1, 2]), r.stateless_uniform([4], [-1, 2**40])],
    "uniform_bounds": lambda r: [r.stateless_uniform([3, 2], [1, 2], [0, 10], [[11], [20], [30]], alg="philox")],
    "integers": lambda r: [r.stateless_uniform([9], [1, 2], -4, 1000, dtype) for dtype in (I32, I64)],
    "full_range": lambda r: [r.stateless_uniform([9], [1, 2], None, None, dtype) for dtype in (I32, np.uint64)],
    "normal": lambda r: [r.stateless_normal([4, 2], [3, 4], [10, 20], 0.5, dtype) for dtype in (F16, F32, F64)],
    "truncated": lambda r: [r.stateless_truncated_normal([21], [3, 4], 10, 3)],
    "parameterized": lambda r: [
        r.stateless_parameterized_truncated_normal([9], [3, 4]),
        r.stateless_parameterized_truncated_normal([5, 2], [3, 4], [0.0, 1.0], 2.0, 1.0, [1.5, 9.0]),
    ],
    "gamma": lambda r: [
        r.stateless_gamma([30, 2], [5, 6], [0.01, 3]),
        r.stateless_gamma([4, 3, 2], [5, 6], [0.5, 3], [[1], [2], [30]], F64),
    ],
    "poisson": lambda r: [r.stateless_poisson([9, 2], [5, 6], [0.7, 33.3]), r.stateless_poisson([9], [5, 6], 4, F32)],
    "binomial": lambda r: [r.stateless_binomial([9, 2], [5, 6], [10, 200], 0.3)],
    "categorical": lambda r: [r.stateless_categorical([[0.0, 1.0, 2.0], [5.0, 5.0, -1.0]], 9, [7, 8])],
    "shuffle": lambda r: [r.stateless_shuffle(x, [7, 8]) for x in (list(range(20)), np.arange(12.0).reshape(6, 2))],
    "split": lambda r: [r.split([1, 2]), r.split(I64([1, 2]), 3), r.split([2**40, 2])],
    "fold_in": lambda r: [r.fold_in([1, 2], 3), r.fold_in([1, 2], I64(-3))],
    "generator": _generator_draws,
    "stochastic_cast": lambda r: [r.stochastic_cast(np.linspace(-9, 9, 50, dtype=F32), np.int16, [1, 2])],
    "threefry": lambda r: [
        r.stateless_uniform([3, 4], [-1, 2], alg="threefry"),
        r.stateless_uniform([5], [1, 2], None, None, I64, alg="threefry"),
        r.stateless_normal([5], [1, 2], 10, alg="threefry"),
        r.stateless_truncated_normal([5], [1, 2], 10, alg="threefry"),
    ],
}
MODELS = ("generator", "generator_binomial", "keras")
MODEL_INPUT = F32([0.2, 0.5, 0.9])


def _model(name, tf, keras):
    """A function, and the variable that holds its stream."""
    generator, seeds, draw = tf.random.Generator.from_seed(5), keras.random.SeedGenerator(3), keras.random

    def from_generator(p):
        noise = generator.normal(tf.cast(p[1:] * 4, I32))
        return [noise, tf.random.stateless_gamma([3], generator.make_seeds(1)[:, 0], p)]

    def from_keras(p):
        reals = [draw.gamma([3], p, seed=seeds), draw.beta([3], p, p, seed=seeds), draw.shuffle(p, seed=seeds)]
        return [*reals, draw.binomial([3], 30.0, p, seed=seeds), draw.categorical(p[None], 5, seed=seeds)]

    return {
        "generator": (from_generator, generator.state),
        "generator_binomial": (lambda p: [generator.binomial([6, 3], 40.0, p), generator.normal([3])], generator.state),
        "keras": (from_keras, seeds.state.value),
    }[name]


def stored(values):
    """As a type that NumPy saves by itself."""
    array = np.asarray(values)
    return array.astype("S") if array.dtype == object else array.view("V2") if array.dtype == BF16 else array


def record():
    import tensorflow as tf

    tf.config.threading.set_intra_op_parallelism_threads(1)
    import keras
    from tensorflow.python.framework import op_def_library, op_def_registry
    from tensorflow.python.ops import stateless_random_ops

    def graph_op(op, inputs, dtype, options):
        op = "RandomPoissonV2" if op == "RandomPoisson" else op  # new graphs refuse the old name of this kernel
        definition = op_def_registry.get(op)
        keywords = {parameter.name: value for parameter, value in zip(definition.input_arg, inputs, strict=True)}
        inferred = {parameter.type_attr for parameter in definition.input_arg}
        keywords |= {each.name: dtype for each in definition.attr if each.type == "type" and each.name not in inferred}
        return op_def_library.apply_op(op, **keywords, **options)

    def stochastic_cast(x, dtype, seed):
        key, counter = tf.raw_ops.StatelessRandomGetKeyCounter(seed=seed)
        return graph_op("StochasticCastToInt", [x, key, counter, 1], dtype, {})

    results = {}
    for key, (op, inputs, dtype, options) in CASES.items():
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            output = graph_op(op, inputs, dtype, options)
            results[key] = stored(np.stack([session.run(output) for _ in range(RUNS if options else 1)]))
    random = SimpleNamespace(**vars(tf.random), stateless_shuffle=stateless_random_ops.stateless_shuffle)
    random.stochastic_cast = tf.function(stochastic_cast)
    for key, call in CALLS.items():
        # Only XLA has ThreeFry.
        outputs = tf.function(lambda call=call: call(random), jit_compile=True)() if key == "threefry" else call(random)
        results |= {f"{key}/{at}": stored(output.numpy()) for at, output in enumerate(outputs)}
    for name in MODELS:
        holder = tf.Module()
        draw, holder.state = _model(name, tf, keras)
        function = tf.function(lambda p, draw=draw: {str(at): each for at, each in enumerate(draw(p))})
        concrete = function.get_concrete_function(tf.TensorSpec([3]))
        converter = tf.lite.TFLiteConverter.from_concrete_functions([concrete], holder)
        converter.allow_custom_ops = True
        results[f"{name}.model"] = np.frombuffer(converter.convert(), np.uint8)
        for run in range(RUNS):
            results |= {f"{name}.{run}.{at}": each.numpy() for at, each in concrete(tf.constant(MODEL_INPUT)).items()}
    np.savez_compressed(RECORDED, **results)


if __name__ == "__main__":
    record()
