"""Runs a model on litejit and on its peer: LiteRT, or tflite-runtime if LITEJIT_TEST_PEER=tflite_runtime."""

import importlib
import os
import platform

import numpy as np
import pytest

peer = importlib.import_module(os.environ.get("LITEJIT_TEST_PEER", "ai_edge_litert") + ".interpreter")


def run(model_bytes, *arrays, reference=False, **interpreter_kwargs):
    """The outputs of one invoke on litejit, under BUILTIN_REF if `reference` is set."""
    from litejit.interpreter import Interpreter, OpResolverType

    if reference:
        interpreter_kwargs["experimental_op_resolver_type"] = OpResolverType.BUILTIN_REF
    return _invoke(Interpreter(model_content=model_bytes, **interpreter_kwargs), arrays)


def run_peer(model_bytes, *arrays, resolver="BUILTIN_REF"):
    """The outputs of one invoke on the peer."""
    resolver_type = peer.OpResolverType[resolver]
    return _invoke(peer.Interpreter(model_content=model_bytes, experimental_op_resolver_type=resolver_type), arrays)


def assert_matches_peer(model_bytes, *arrays, atol=0, rtol=0, reference=False):
    """Checks shapes, dtypes and values against the peer's reference kernels. NaN matches NaN."""
    expected = run_peer(model_bytes, *arrays)
    actual = run(model_bytes, *arrays, reference=reference)
    assert len(actual) == len(expected), f"{len(actual)} outputs, but the peer has {len(expected)}"
    for number, (ours, theirs) in enumerate(zip(actual, expected)):
        label = f"output {number}"
        assert ours.shape == theirs.shape, f"{label} has shape {ours.shape}, but the peer's has {theirs.shape}"
        assert ours.dtype == theirs.dtype, f"{label} is {ours.dtype}, but the peer's is {theirs.dtype}"
        if (atol or rtol) and ours.dtype.kind not in "bO":
            np.testing.assert_allclose(ours, theirs, atol=atol, rtol=rtol, err_msg=label)
        else:
            np.testing.assert_array_equal(ours, theirs, err_msg=label)


def skip_on_arm(condition=True):
    if condition and platform.machine() in ("aarch64", "arm64"):
        pytest.skip("LiteRT's own result differs on Arm, and ours is the same as on x86")


def random_array(rng, shape, dtype):
    """Standard normal floats, fair bools, or short strings.

    8- and 16-bit integers cover their whole range. Wider ones stay within 100 of zero, so arithmetic does not overflow.
    """
    dtype = np.dtype(dtype)
    if dtype.kind == "b":
        values = rng.random(shape) < 0.5
    elif dtype.kind in "iu":
        info = np.iinfo(dtype)
        low, high = (info.min, info.max) if dtype.itemsize <= 2 else (max(info.min, -100), 100)
        values = rng.integers(low, high, shape, endpoint=True)
    elif dtype.kind in "SUO":
        return np.asarray(rng.integers(0, 1000, shape)).astype(bytes).astype(object)
    elif dtype.kind == "c":
        values = rng.standard_normal(shape) + 1j * rng.standard_normal(shape)
    else:
        values = rng.standard_normal(shape)
    return np.asarray(values).astype(dtype)


def _output(interpreter, details):
    if 0 in details["shape"] and isinstance(interpreter, peer.Interpreter):  # it cannot read a dynamic empty tensor
        return np.empty(details["shape"], object if details["dtype"] is np.bytes_ else details["dtype"])
    return interpreter.get_tensor(details["index"])


def _invoke(interpreter, arrays):
    inputs = interpreter.get_input_details()
    assert len(arrays) == len(inputs), f"{len(arrays)} arrays for a model with {len(inputs)} inputs"
    for details, array in zip(inputs, arrays):
        if np.shape(array) != tuple(details["shape"]):
            interpreter.resize_tensor_input(details["index"], np.array(np.shape(array), np.int32))
    interpreter.allocate_tensors()
    for details, array in zip(inputs, arrays):
        interpreter.set_tensor(details["index"], np.asarray(array))
    interpreter.invoke()
    outputs = [_output(interpreter, details) for details in interpreter.get_output_details()]
    # A scalar comes back as a NumPy scalar, or as plain bytes if it is a string.
    return [np.asarray(output, object if isinstance(output, bytes) else None) for output in outputs]
