"""Draws recurrent layers, and compares several invokes of them with the peer's."""

import dataclasses

import numpy as np

import oracle
from litejit.interpreter import Interpreter
from litejit.models import Spec

STORED = {"float": np.float32, "hybrid": np.int8, "hybrid_uint8": np.uint8, "integer": np.int8}


def floats(rng, *shape, spread=0.5):
    return Spec.constant((spread * rng.standard_normal(shape)).astype(np.float32))


def integers(rng, shape, dtype, most, scale):
    values = rng.integers(-most, most, shape, endpoint=True).astype(dtype)
    return Spec.constant(values, scale=scale * rng.uniform(0.5, 1.5))


def weights(rng, kind, *shape):
    spread = max(shape[-1], 1) ** -0.5
    return (
        floats(rng, *shape, spread=spread) if kind == "float" else integers(rng, shape, STORED[kind], 127, spread / 64)
    )


def state(*shape, **keywords):
    return Spec(shape, name="state", variable=True, **keywords)


def sequence_shape(rng, time_major, batches):
    steps = int(rng.integers(1, 6))
    return (steps, batches) if time_major else (batches, steps)


def fed(inputs):
    """The inputs with every constant made an input of the model, and the arrays to feed to those."""
    is_constant = [spec is not None and spec.data is not None for spec in inputs]
    specs = [dataclasses.replace(spec, data=None) if constant else spec for spec, constant in zip(inputs, is_constant)]
    return specs, [spec.data for spec, constant in zip(inputs, is_constant) if constant]


def invokes(interpreter, feeds):
    """The outputs after each invoke, followed by the variables. A feed may leave the last inputs as they are."""
    interpreter.allocate_tensors()
    outputs = [details["index"] for details in interpreter.get_output_details()]
    variables = [details["index"] for details in interpreter.get_tensor_details() if details["name"] == "state"]
    results = []
    for arrays in feeds:
        for details, array in zip(interpreter.get_input_details(), arrays):
            interpreter.set_tensor(details["index"], array)
        interpreter.invoke()
        results += [interpreter.get_tensor(index) for index in outputs + variables]
    return results


def draw_feeds(rng, inputs, count=3):
    specs = [spec for spec in inputs if spec is not None and spec.data is None and not spec.variable]
    return [[oracle.random_array(rng, spec.shape, spec.dtype) for spec in specs] for _ in range(count)]


def peer_results(model, feeds):
    resolver = oracle.peer.OpResolverType.BUILTIN_REF
    return invokes(oracle.peer.Interpreter(model_content=model, experimental_op_resolver_type=resolver), feeds)


def assert_same(actual, expected):
    """Integers must be equal."""
    assert len(actual) == len(expected) > 0
    for ours, theirs in zip(actual, expected):
        tolerance = 2e-5 * (theirs.dtype.kind == "f")
        np.testing.assert_allclose(ours, theirs, rtol=tolerance, atol=tolerance, strict=True)


def assert_matches_peer(model, feeds, threads=1):
    actual = invokes(interpreter := Interpreter(model_content=model, num_threads=threads), feeds)
    is_lstm = any("LSTM" in op["op_name"] for op in interpreter._get_ops_details())
    oracle.skip_on_arm(is_lstm and actual[0].dtype.kind != "f")
    assert_same(actual, peer_results(model, feeds))
