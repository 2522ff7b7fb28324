"""Ops from a shared library, which is built from tests/data/c_ops."""

import ctypes
import pickle
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import litejit
from litejit import Interpreter, OpError, custom_op, load_op
from litejit.compiled_model import CompiledModel
from litejit.interpreter.core import runtime_of
from litejit.models import ModelBuilder, Spec, one_op
from litejit.testing import check_op
from litejit.tools.cli.options import custom_ops
from litejit.tools.ops_file import load_ops

X = np.random.default_rng(0).standard_normal((3, 5), np.float32)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    if not shutil.which("cc"):
        pytest.skip("there is no C compiler")
    path, source = tmp_path_factory.mktemp("c") / "ops.so", Path(__file__).parents[1] / "data/c_ops/ops.c"
    subprocess.run(["cc", "-shared", "-fPIC", "-o", path, source, "-lm"], check=True)
    return path


def opened(library, symbol, x=None, y=None, options=None):
    x = x or Spec([1], name="x")
    model = one_op("Op", [x], y or Spec(x.shape, x.dtype), options)
    return Interpreter(model_content=model, custom_ops=[load_op(library, f"Register_{symbol}", name="Op")])


def run(interpreter, x):
    interpreter.resize_tensor_input(0, np.shape(x))
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, x)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def test_an_op_with_fixed_shapes_is_a_native_step(library):
    interpreter = opened(library, "ATAN")
    for x in (X, X[0], X[:0], X):
        np.testing.assert_allclose(run(interpreter, x), np.arctan(x), 1e-6)
        assert runtime_of(interpreter).graphs[0].frame.whole.is_native
    pickled = pickle.dumps(interpreter)
    assert b"c_ops" not in pickled.replace(bytes(library), b"")
    np.testing.assert_allclose(run(pickle.loads(pickled), -X), np.arctan(-X), 1e-6)


def test_it_follows_the_buffers_of_a_compiled_model(library):
    content = one_op("Atan", [Spec(X.shape)], Spec(X.shape))
    model = CompiledModel.from_buffer(content, custom_ops=[load_op(library, "Register_ATAN")])
    for x in (X, 2 * X):
        inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
        inputs[0].write(x)
        model.run_by_index(0, inputs, outputs)
        np.testing.assert_allclose(np.reshape(outputs[0].read(x.size, np.float32), x.shape), np.arctan(x), 1e-6)


def test_check_op_holds_it_against_its_twin(library):
    atan = load_op(library, "Register_ATAN", pure=True)
    check_op(atan, [X], [np.float32], twin=custom_op("Prototype")(np.arctan))
    with pytest.raises(AssertionError, match="its twin"):
        check_op(atan, [X], [np.float32], twin=custom_op("Atan")(np.tanh))


def test_a_slice_arrives_aligned(library):
    builder, rest = ModelBuilder(), Spec([X.size - 1])
    x = builder.op("NEG", [builder.input(Spec([X.size]))], Spec([X.size]))
    builder.output(builder.op("Atan", [builder.op("SLICE", [x, np.int32([1]), np.int32([-1])], rest)], rest))
    interpreter = Interpreter(model_content=builder.build(), custom_ops=[load_op(library, "Register_ATAN")])
    np.testing.assert_allclose(run(interpreter, X.ravel()), np.arctan(-X.ravel()[1:]), 1e-6)


@pytest.mark.parametrize("factor", [2, -2])
def test_options_user_data_and_temporaries(library, factor):
    live = ctypes.c_int.in_dll(ctypes.CDLL(library), "live_instances")
    with opened(library, "TOTAL", options=np.float32(factor).tobytes()) as interpreter:
        assert live.value == 1
        for x in (X.ravel(), X[0], X.ravel(), X[1, :2]):
            for times in (factor, 2 * factor):
                np.testing.assert_array_equal(run(interpreter, x), times * x[::-1])
        assert runtime_of(interpreter).graphs[0].frame.whole.is_native == (factor > 0)
    assert live.value == 0


def test_an_op_is_freed_quietly_at_exit(library):
    script = """if True:
        import sys, litejit.models
        def main(): pass  # it holds the globals, so the interpreter outlasts the import system
        op = litejit.load_op(sys.argv[1], "Register_TOTAL", name="Op")
        spec = litejit.models.Spec([1])
        interpreter = litejit.Interpreter(model_content=litejit.models.one_op("Op", [spec], spec), custom_ops=[op])
    """
    assert not subprocess.run([sys.executable, "-c", script, library], capture_output=True, check=True).stderr


@pytest.mark.parametrize("axis", [None, 0, 1])
def test_quantization_and_optional_inputs(library, axis):
    op, levels = load_op(library, "Register_DEQUANTIZE", name="Op"), (X * 20).astype(np.int8)
    shape = [size if at == axis else 1 for at, size in enumerate(X.shape)]
    zero_points = np.arange(1, 1 + np.prod(shape)).reshape(shape)
    x = Spec.constant(levels, scale=zero_points / 4, zero_point=zero_points, axis=axis or 0)
    for offset in (None, np.float32([3])):
        model = one_op("Op", [x, offset], Spec(X.shape))
        (result,) = litejit.run(model, custom_ops=[op]).arrays.values()
        np.testing.assert_array_equal(result, (levels - zero_points) * zero_points / 4 + (0 if offset is None else 3))
    with pytest.raises(OpError, match="prepare: offset must be a constant, and not negative"):
        litejit.run(one_op("Op", [x, Spec([1], name="offset")], Spec(X.shape)), custom_ops=[op])


def test_a_dynamic_output_feeds_later_nodes(library):
    builder, row = ModelBuilder(), Spec([1], signature=[-1])
    builder.output(builder.op("Atan", [builder.op("Positives", [builder.input(row)], row)], row))
    ops = [load_op(library, "Register_POSITIVES", name="Positives"), load_op(library, "Register_ATAN")]
    interpreter = Interpreter(model_content=builder.build(), custom_ops=ops)
    for x in (X[0], -X[0], -abs(X[0]), X.ravel()):
        np.testing.assert_allclose(run(interpreter, x), np.arctan(x[x > 0]), 1e-6)


@pytest.fixture
def ctrl_c():
    """A shell's background job ignores it."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def test_ctrl_c_before_a_callback_waits_for_the_op(library, ctrl_c):
    interpreter = opened(library, "POSITIVES", y=Spec([1], signature=[-1]))
    with pytest.raises(KeyboardInterrupt):
        run(interpreter, np.float32([np.nan, 1, 2]))
    assert run(interpreter, np.float32([-1, 3])) == 3


@pytest.mark.parametrize("how", [10, 12])
def test_ctrl_c_outlasts_a_callback_from_a_native_step(library, ctrl_c, how):
    interpreter = opened(library, "FAULTY")
    for _ in range(2):
        with pytest.raises(KeyboardInterrupt):
            run(interpreter, np.float32([how]))
    assert run(interpreter, np.float32([9])) == 9


def test_an_output_keeps_its_shape_from_one_prepare_to_the_next(library):
    interpreter = opened(library, "LAZY")
    for x in (X, X.T, X[0], X[:1]):
        np.testing.assert_array_equal(run(interpreter, x), x.ravel(), strict=True)


def test_a_persistent_output_lasts_and_a_shape_is_no_constant_of_the_model(library):
    builder, row, size = ModelBuilder(), Spec([5]), Spec([1], np.int32)
    builder.output(builder.op("Once", [builder.op("SHAPE", [builder.input(row)], size)], size))
    builder.output(builder.op("NEG", [builder.op("NEG", [builder.op("Once", [X[0]], row)], row)], row))
    ops = [load_op(library, "Register_ONCE", name="Once")]
    interpreter = Interpreter(model_content=builder.build(), custom_ops=ops)
    for x in (X[1], X[1], X.ravel()):
        assert run(interpreter, x) == x.size
        np.testing.assert_array_equal(interpreter.get_tensor(interpreter.get_output_details()[1]["index"]), X[0])


@pytest.mark.parametrize(
    ("dtype", "values"),
    [
        ("STRING", np.array([b"a", b"", b"long\0er"], object)),
        ("INT4", np.int8([-8, 7, 1])),
        ("FLOAT16", np.float16([1])),
    ],
)
def test_types_have_the_bytes_that_litert_gives_them(library, dtype, values):
    check = load_op(library, "Register_COPY", name="Op")
    (result,) = check_op(check, [Spec.constant(values, dtype)], [Spec([], dtype)])
    np.testing.assert_array_equal(result, values)


def test_a_failure_has_the_ops_words_and_leaves_the_interpreter_usable(library):
    interpreter = opened(library, "FAULTY")
    messages = {
        1: r"node 0 \(Op\), invoke: x: 1 2 3 4 5 0.5 1099511627776 2$",
        2: "returned the status 1, and reported no error",
        3: "calls TfLiteContext.GetExecutionPlan, which litejit does not provide",
        4: "moves a tensor that is fixed",
        5: r"the shape \[-1\] is negative",
        6: "calls TfLiteContext.GetExternalContext",
        7: "calls AddTensors in its invoke",
        8: "moves a tensor that is fixed",
    }
    for how, message in messages.items():
        for _ in range(2):
            with pytest.raises(OpError, match=message):
                run(interpreter, np.float32([how]))
        assert run(interpreter, np.float32([11])) == 11  # what it reports here explains no later failure


@pytest.mark.parametrize(
    ("symbol", "output", "message"),
    [
        ("NEVER_DYNAMIC", np.float32, "must call SetTensorToDynamic"),
        ("IDLE", np.float32, "without data"),
        ("ATAN", np.int32, "float32, but the model says int32"),
    ],
)
def test_an_op_that_breaks_the_contract(library, symbol, output, message):
    with pytest.raises(OpError, match=message):
        run(opened(library, symbol, y=Spec([1], output)), X[0])


def test_what_cannot_be_loaded(library):
    with pytest.raises(OSError, match="cannot load"):
        load_op(library.with_name("none.so"), "Register_ATAN")
    for symbol, name, message in [
        ("Register_NONE", "Op", "does not export"),
        ("Register_EMPTY", "Op", "no `invoke`"),
        ("Register_COPY", None, "no `custom_name`"),
        ("Register_COPY", "ADD", "cannot replace the builtin"),
    ]:
        with pytest.raises(ValueError, match=message):
            load_op(library, symbol, name=name)


def test_the_command_line_names_a_library_and_a_model_cannot(library):
    spelled = f"Op={library}:Register_ATAN"
    model = one_op("Op", [Spec(X.shape)], Spec(X.shape))
    (result,) = litejit.run(model, [X], custom_ops=custom_ops([Path(spelled)])).arrays.values()
    np.testing.assert_allclose(result, np.arctan(X), 1e-6)
    for partial in (library, f"{library}:Register_ATAN", f"Op={library}"):
        with pytest.raises(ValueError, match="NAME=LIBRARY:SYMBOL"):
            load_ops(partial)
    with pytest.raises(RuntimeError, match="unresolved custom op"):
        Interpreter(model_content=one_op(spelled, [Spec([1])], Spec([1]))).allocate_tensors()
