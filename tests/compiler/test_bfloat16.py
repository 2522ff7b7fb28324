"""`precision="bfloat16"`. A CPU with AVX512_BF16 runs the instruction, and any other runs its portable form."""

import os
import pickle
import re
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
from commands import error_of, litejit
from numpy.lib.stride_tricks import sliding_window_view

from litejit.compiled_model import CompiledModel
from litejit.compiler.lowering.products import numerics
from litejit.interpreter import Interpreter, OpResolverType
from litejit.models import ModelBuilder, Spec, one_op


@pytest.fixture(autouse=True)
def _has_the_instruction(monkeypatch):
    monkeypatch.setattr(numerics, "HAS_BFLOAT16_DOT", True)


def rounded(values):
    return values.astype(ml_dtypes.bfloat16).astype(np.float64)


def normal(seed, *shapes):
    rng = np.random.default_rng(seed)
    return [rng.standard_normal(shape, np.float32) for shape in shapes]


def dense(x, weights, bias=None):
    return one_op("FULLY_CONNECTED", [Spec(x.shape), weights, bias], Spec((len(x), len(weights))))


def invoked(interpreter, *inputs):
    for detail, x in zip(interpreter.get_input_details(), inputs):
        interpreter.resize_tensor_input(detail["index"], x.shape)
    interpreter.allocate_tensors()
    for detail, x in zip(interpreter.get_input_details(), inputs):
        interpreter.set_tensor(detail["index"], x)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def run(model, *inputs, precision="bfloat16", **options):
    return invoked(Interpreter(model_content=model, precision=precision, **options), *inputs)


def assert_close(actual, expected):
    """To the rounding of float32 sums, which is a hundredth of the effect of rounding their operands."""
    np.testing.assert_allclose(actual, expected, rtol=0, atol=3e-6 * np.nanmax(np.abs(expected)))


@pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 64, 96), (13, 38, 53), (9, 64, 3), (9, 6, 2)])
def test_dense_layers_round_their_operands_and_keep_rows_apart(rows, depth, columns):
    x, weights, bias = normal(depth, (rows, depth), (columns, depth), columns)
    x[1::4, 0] = np.nan
    assert_close(run(dense(x, weights, bias), x, num_threads=2), rounded(x) @ rounded(weights).T + bias)


def test_ties_go_to_even_and_subnormal_numbers_are_zero():
    x = np.zeros((6, 2), np.float32)
    x[:, 0] = 1 + 2**-8, 1 + 3 * 2**-8, -1 - 2**-8 - 2**-20, 2**-127, 3.4e38, 2**-100
    weights = np.float32([[1 + 2**-8, 0], [2**-30, 0], [2**20, 0]])
    kept = np.float64([1, 1 + 2**-6, -1 - 2**-7, 0, np.inf, 2**-100])
    expected = np.outer(kept, [1, 2**-30, 2**20])
    expected[5, 1] = 0
    np.testing.assert_array_equal(run(dense(x, weights), x), expected)


def test_a_padded_convolution():
    x, weights = normal(1, (2, 7, 9, 6), (10, 3, 3, 6))
    model = one_op("CONV_2D", [Spec(x.shape), weights, None], Spec((2, 4, 5, 10)), {"stride_h": 2, "stride_w": 2})
    windows = sliding_window_view(np.pad(rounded(x), [(0, 0), (1, 1), (1, 1), (0, 0)]), (3, 3), (1, 2))[:, ::2, ::2]
    assert_close(run(model, x), np.einsum("bhwcij,oijc->bhwo", windows, rounded(weights)))


def test_twins_keep_their_residuals_in_float32_at_every_size():
    weights = [np.round(each * 4) / 16 + 2**-14 * each for each in normal(2, *[(16, 16)] * 2)]
    builder, spec = ModelBuilder(), Spec((4, 16))
    x = y = builder.input(spec)
    for each in weights:
        y = builder.op("ADD", [builder.op("FULLY_CONNECTED", [x, each, None], spec), y], spec)
    builder.output(y)
    interpreter = Interpreter(model_content=builder.build(), precision="bfloat16")
    for x in normal(3, (4, 16), (19, 16), (1, 16)):
        assert_close(invoked(interpreter, x), x + rounded(x) @ sum(map(rounded, weights)).T)


def test_other_products_stay_in_float32():
    x, weights = normal(4, (1, 8), (8, 8))
    odd = x[:, :7].copy(), weights[:, :7].copy()
    assert_close(run(dense(*odd), odd[0]), odd[0] @ odd[1].T)
    assert_close(run(one_op("BATCH_MATMUL", [Spec((1, 8)), Spec((8, 8))], Spec((1, 8))), x, weights), x @ weights)
    assert_close(run(dense(x, weights), x, experimental_op_resolver_type=OpResolverType.BUILTIN_REF), x @ weights.T)


def test_nothing_changes_without_the_instruction(monkeypatch):
    monkeypatch.setattr(numerics, "HAS_BFLOAT16_DOT", False)
    x, weights = normal(5, (1, 8), (8, 8))
    np.testing.assert_array_equal(run(dense(x, weights), x), run(dense(x, weights), x, precision="float32"))


@pytest.mark.parametrize("is_folded", [False, True])
def test_the_precisions_share_no_plan_or_constant(is_folded):
    x, weights = normal(6, (1, 8), (8, 8))
    builder, spec = ModelBuilder(), Spec((1, 8))
    given = builder.input(spec)
    product = builder.op("FULLY_CONNECTED", [x if is_folded else given, weights, None], spec)
    builder.output(builder.op("ADD", [product, given], spec))
    coarse = Interpreter(model_content=builder.build(), precision="bfloat16")
    plain = Interpreter(model_content=builder.build())
    for reopened in (lambda same: same, lambda other: pickle.loads(pickle.dumps(other))):
        assert_close(invoked(reopened(coarse), x), rounded(x) @ rounded(weights).T + x)
        assert_close(invoked(reopened(plain), x), x @ weights.T + x)


def test_compiled_models_and_commands_take_it(tmp_path):
    x, weights = normal(7, (1, 8), (8, 8))
    path, expected = tmp_path / "dense.tflite", rounded(x) @ rounded(weights).T
    path.write_bytes(dense(x, weights))
    for load, source in ((CompiledModel.from_file, path), (CompiledModel.from_buffer, path.read_bytes())):
        model = load(source, precision="bfloat16")
        inputs, outputs = model.create_input_buffers(0), model.create_output_buffers(0)
        inputs[0].write(x)
        model.run_by_index(0, inputs, outputs)
        assert_close(outputs[0].read(8, np.float32), expected[0])
    np.save(tmp_path / "x.npy", x)
    litejit("run", path, tmp_path / "x.npy", "--precision", "bfloat16", "--out", tmp_path / "y.npy")
    assert_close(np.load(tmp_path / "y.npy"), expected)
    sampled = litejit("sample", path, tmp_path / "x.npy", "--precision", "bfloat16", "--count", 1, "--json")
    (statistics,) = sampled.json["outputs"].values()
    assert_close(statistics["mean"], expected)
    assert "bfloat16" in error_of("run", path, "--precision", "half")


@pytest.mark.parametrize("precision", ["float16", "BFLOAT16", None, 16, np.dtype(np.float32), ["bfloat16"]])
def test_a_bad_precision_is_refused(precision):
    with pytest.raises(ValueError, match="must be 'float32' or 'bfloat16'"):
        Interpreter(model_content=b"", precision=precision)


SCRIPT = """
import os
import numpy as np
from litejit.interpreter import Interpreter
del os.environ["NUMBA_CPU_NAME"], os.environ["NUMBA_CPU_FEATURES"]  # we have read them; Numba itself stays on the host
from litejit.compiler import assembly
from litejit.jit import compiler
from litejit.models import Spec, one_op

def show(needs, checked):
    print(*(compiler.assembly(kernel.function, signature) for kernel, signature in needs if "multiply" in kernel.name))
    return dict.fromkeys(needs, "unloaded")

assembly.load_kernels = show
model = one_op("FULLY_CONNECTED", [Spec((120, 384)), np.ones((384, 384), np.float32), None], Spec((120, 384)))
Interpreter(model_content=model, precision="bfloat16").allocate_tensors()
"""


def test_the_inner_loop_is_the_instruction_with_no_spills():
    """The code is read, not run, so any machine can check it."""
    target = {
        "LITEJIT_CROSS_TRIPLE": "x86_64-unknown-linux-gnu",
        "NUMBA_CPU_NAME": "znver4",
        "NUMBA_CPU_FEATURES": "+avx2,+fma,+avx512f,+avx512bw,+avx512dq,+avx512vl,+avx512bf16",
    }
    text = subprocess.check_output([sys.executable, "-c", SCRIPT], env={**os.environ, **target}, text=True)
    loops = [block for block in re.split(r"^\.LBB\w+:|^\s+j\w+\s.*", text, flags=re.M) if "vdpbf16ps" in block]
    assert loops
    for loop in loops:
        assert loop.count("vdpbf16ps") >= 20
        assert "(%rsp" not in loop
        assert all(re.match("vdpbf16ps|vp?broadcast|vmov", name) for name in re.findall(r"^\s+(v\w+)", loop, re.M))
