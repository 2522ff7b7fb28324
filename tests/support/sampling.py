"""Helpers for tests of random ops: Philox in plain NumPy, and short ways to draw from a model or a sampler."""

import ml_dtypes
import numpy as np

from litejit.interpreter import Interpreter
from litejit.jit import View, padded_copy, padded_zeros
from litejit.kernels.random.runner import Immediate, Stream
from litejit.models import Spec, one_op

FLOATS = [np.float16, ml_dtypes.bfloat16, np.float32, np.float64]
SEEDS = {"seed": 11, "seed2": 12}


def philox_words(key, counter, blocks):
    """[blocks, 4] words from a 64-bit key and a 128-bit counter."""
    counters = [(counter + step) % 2**128 for step in range(blocks)]
    a, b, c, d = (np.array([each >> shift & 0xFFFFFFFF for each in counters], np.uint64) for shift in (0, 32, 64, 96))
    low, shift = np.uint64(0xFFFFFFFF), np.uint64(32)
    for turn in range(10):
        first, second = a * np.uint64(0xD2511F53), c * np.uint64(0xCD9E8D57)
        k0, k1 = np.uint64((key + turn * 0x9E3779B9) % 2**32), np.uint64(((key >> 32) + turn * 0xBB67AE85) % 2**32)
        a, b, c, d = second >> shift ^ b ^ k0, second & low, first >> shift ^ d ^ k1, first & low
    return np.stack([a, b, c, d], axis=1).astype(np.uint32)


def view(values, dtype=None):
    return View.of(padded_copy(np.array(values, dtype))).readonly


def sample(sampler, shape, dtype, *args, key=1, counter=2):
    """Run a sampler with no model."""
    out = padded_zeros(shape, dtype)
    stream = Stream(view([key], np.uint64), view([counter % 2**64, counter >> 64], np.uint64))
    sampler(Immediate(), stream, View.of(out), *args)
    return out


def invoke(interpreter, *inputs):
    for details, value in zip(interpreter.get_input_details(), inputs, strict=True):
        if np.shape(value) != tuple(details["shape"]):
            interpreter.resize_tensor_input(details["index"], np.shape(value))
            interpreter.allocate_tensors()
    for details, value in zip(interpreter.get_input_details(), inputs):
        interpreter.set_tensor(details["index"], value)
    interpreter.invoke()
    return [np.asarray(interpreter.get_tensor(details["index"])) for details in interpreter.get_output_details()]


def loaded(model, runtime=Interpreter, **options):
    interpreter = runtime(model_content=model, **options)
    interpreter.allocate_tensors()
    return interpreter


def draws(model, *inputs, times=1, **options):
    """The first output of successive invokes, stacked."""
    interpreter = loaded(model, **options)
    return np.stack([invoke(interpreter, *inputs)[0] for _ in range(times)])


def stateful(name, shape, dtype, *parameters, options=SEEDS):
    """A model with constant parameters of the output's type. `options=None` makes a legacy node."""
    constants = [np.array(parameter, dtype) for parameter in parameters]
    return one_op(name, [np.array(shape, np.int32), *constants], Spec(shape, dtype), options)


def stateless(name, shape, dtype, *bounds, alg=1, key=21, counter=(22, 23)):
    inputs = [np.array(shape, np.int32), np.array([key], np.uint64), np.array(counter, np.uint64), np.int32(alg)]
    return one_op(name, [*inputs, *(np.array(bound, dtype) for bound in bounds)], Spec(shape, dtype), {})


def multinomial(logits, samples, name="Multinomial", dtype=np.int64, options=SEEDS):
    return one_op(name, [logits, np.int32(samples)], Spec([len(logits), samples], dtype), options)


def stochastic_cast(x, dtype, alg=1):
    inputs = [x, np.array([31], np.uint64), np.array([32, 33], np.uint64), np.int32(alg)]
    return one_op("StochasticCastToInt", inputs, Spec(x.shape, dtype), {})


def assert_recorded(ours, theirs):
    """Whole numbers must be equal, and other floats within a few units in the last place."""
    theirs = theirs.view(ml_dtypes.bfloat16) if theirs.dtype == "V2" else theirs
    ours = ours.astype("S") if ours.dtype == object else ours
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    if ours.dtype not in FLOATS or np.array_equal(theirs, np.round(theirs), equal_nan=True):
        return np.testing.assert_array_equal(ours, theirs)
    limits = ml_dtypes.finfo(ours.dtype)
    units = {2: 1, 4: 4, 8: 64}[ours.itemsize]  # a gamma cubes a sum that may cancel
    tolerance = {"rtol": units * float(limits.eps), "atol": float(limits.tiny)}
    return np.testing.assert_allclose(ours.astype(np.float64), theirs.astype(np.float64), **tolerance)
