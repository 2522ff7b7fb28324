"""int4, int2 and weight-only products and lookups against NumPy, and what they must not expand or repeat."""

import tracemalloc
from unittest import mock

import numpy as np
import pytest

from litejit import Interpreter
from litejit.jit.steps import Binder
from litejit.models import ModelBuilder, Spec
from litejit.schema import Blockwise
from oracle import assert_matches_peer, run


def weights_of(builder, rng, bits, shape, block=0, zero_points=False, levels=None):
    """The tensor and its real values. With no block it has a scale for each row."""
    low, (columns, depth) = -(1 << bits - 1), shape
    levels = rng.integers(low, -low, shape, np.int8) if levels is None else levels
    scales = rng.uniform(0.01, 0.1, (columns, depth // (block or depth))).astype(np.float16 if block else np.float32)
    zeros = rng.integers(-2, 2, scales.shape, np.int32) * zero_points
    if block:
        how = {"block": Blockwise(builder.tensor(scales), builder.tensor(zeros) if zero_points else -1, block)}
    else:
        how = {"scale": scales.ravel(), "zero_point": zeros.ravel()}
    reals = (levels.reshape(*scales.shape, -1) - zeros[..., None]) * scales[..., None].astype(float)
    return builder.tensor(Spec(shape, f"INT{bits}", data=levels, **how)), reals.reshape(shape)


def dense(builder, x, weights, bias=None):
    return builder.op("FULLY_CONNECTED", [x, weights, bias], Spec(()), {"asymmetric_quantize_inputs": True})


def on_the_grid(rng, rows, depth):
    """Rows that quantizing leaves as they are, each with its own scale and zero point."""
    levels = rng.integers(0, 256, (rows, depth))
    levels[:, :2] = 0, 255
    return np.float32((levels - rng.integers(0, 256, (rows, 1))) * rng.uniform(0.001, 0.1, (rows, 1)))


def assert_close(actual, x, reals, bias=0):
    error = np.abs(actual - (x @ reals.T + bias))
    assert (error <= 2e-6 * (np.abs(x) @ np.abs(reals.T) + np.abs(bias))).all()


def check_sizes(builder, rng, reals, bias):
    """One interpreter through several numbers of rows, and the same bits on two threads."""
    model = builder.build()
    interpreter = Interpreter(model_content=model)
    (source,), (result,) = interpreter.get_input_details(), interpreter.get_output_details()
    for rows in (1, 3, 8, 45):
        x = on_the_grid(rng, rows, reals.shape[1])
        interpreter.resize_tensor_input(source["index"], x.shape)
        interpreter.allocate_tensors()
        interpreter.set_tensor(source["index"], x)
        interpreter.invoke()
        assert_close(actual := interpreter.get_tensor(result["index"]), x, reals, bias)
    np.testing.assert_array_equal(run(model, x, num_threads=2)[0], actual)


@pytest.mark.parametrize(
    ("bits", "shape", "block", "zero_points"),
    [
        (4, (70, 96), 32, False),
        (4, (1, 32), 32, False),
        (4, (133, 202), 0, False),
        (4, (9, 1026), 0, False),
        (2, (37, 144), 48, True),
    ],
)
def test_dynamic_range(bits, shape, block, zero_points):
    builder, rng = ModelBuilder(), np.random.default_rng(0)
    weights, reals = weights_of(builder, rng, bits, shape, block, zero_points)
    bias = rng.normal(size=shape[0]).astype(np.float32)
    builder.output(dense(builder, builder.input(Spec((1, shape[1]))), weights, bias))
    check_sizes(builder, rng, reals, bias)


@pytest.mark.parametrize(
    ("bits", "shape", "block", "zero_points"), [(8, (533, 124), 0, True), (4, (345, 192), 64, False)]
)
def test_weight_only(bits, shape, block, zero_points):
    builder, rng = ModelBuilder(), np.random.default_rng(1)
    weights, reals = weights_of(builder, rng, bits, shape, block, zero_points)
    bias = rng.normal(size=shape[0]).astype(np.float32)
    x = builder.input(Spec((1, shape[1])))
    builder.output(dense(builder, x, builder.op("DEQUANTIZE", [weights], Spec(shape)), bias))
    check_sizes(builder, rng, reals, bias)


def test_float16_weights_in_equal_layers():
    builder, rng = ModelBuilder(), np.random.default_rng(7)
    x, matrices = builder.input(Spec((1, 256))), rng.normal(size=(3, 256, 256)).astype(np.float16)
    layers = [dense(builder, x, builder.op("DEQUANTIZE", [each], Spec(each.shape))) for each in matrices]
    builder.output(builder.op("CONCATENATION", layers, Spec(()), {"axis": 1}))
    check_sizes(builder, rng, matrices.reshape(-1, 256).astype(float), 0)


def test_extreme_levels_and_special_rows():
    builder, rng = ModelBuilder(), np.random.default_rng(2)
    weights, reals = weights_of(builder, rng, 4, (2, 128), 32, levels=np.int8([[7], [-8]]).repeat(128, 1))
    builder.output(dense(builder, builder.input(Spec((9, 128))), weights))
    x = np.float32([[1], [-1], [0], [1], [1], [-1], [1], [0], [-1]]).repeat(128, 1)
    x[3, 77], x[4, 2] = np.nan, np.inf
    (actual,), finite = run(builder.build(), x), np.isfinite(x).all(1)
    assert_close(actual[finite], x[finite], reals)
    assert np.isnan(actual[~finite]).all()


def test_dequantized_weights_still_serve_other_ops():
    builder, rng = ModelBuilder(), np.random.default_rng(3)
    weights, _ = weights_of(builder, rng, 4, (256, 256))
    reals = builder.op("DEQUANTIZE", [weights], Spec((256, 256)))
    builder.output(reals, builder.op("NEG", [reals], Spec(())))
    assert_matches_peer(builder.build())


@pytest.mark.parametrize(
    ("bits", "width", "block", "is_dequantized"),
    [(4, 96, 32, False), (4, 70, 0, False), (4, 33, 0, False), (2, 36, 12, False), (4, 96, 32, True)],
)
def test_embedding_lookup(bits, width, block, is_dequantized):
    builder, rng = ModelBuilder(), np.random.default_rng(4)
    table, reals = weights_of(builder, rng, bits, (700, width), block)
    table = builder.op("DEQUANTIZE", [table], Spec(reals.shape)) if is_dequantized else table
    builder.output(builder.op("EMBEDDING_LOOKUP", [Spec([4], np.int32), table], Spec(())))
    ids = np.int32([699, 0, 7, 7])
    np.testing.assert_array_equal(run(builder.build(), ids)[0], np.float32(reals[ids]))


@pytest.mark.parametrize("is_dequantized", [False, True])
def test_loading_expands_nothing(is_dequantized):
    def model(rows):
        builder = ModelBuilder()
        table, _ = weights_of(builder, np.random.default_rng(5), 4, (rows, 1024), 32)
        table = builder.op("DEQUANTIZE", [table], Spec((rows, 1024))) if is_dequantized else table
        builder.output(dense(builder, builder.op("EMBEDDING_LOOKUP", [Spec([1], np.int32), table], Spec(())), table))
        return builder.build()

    run(model(64), np.int32([0]))  # compiles
    content = model(8192)
    tracemalloc.start()
    try:
        run(content, np.int32([0]))
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 2.6 * len(content)  # the model and its packed form; levels in bytes would add twice as much again


def kernel_names(model):
    with mock.patch.object(Binder, "run_parallel", autospec=True, side_effect=Binder.run_parallel) as bound:
        Interpreter(model_content=model, experimental_preserve_all_tensors=True).allocate_tensors()
    return [call.args[1].name for call in bound.call_args_list]


def test_a_row_is_quantized_once_for_its_readers():
    builder, rng = ModelBuilder(), np.random.default_rng(6)
    x, values = builder.input(Spec((5, 64))), on_the_grid(rng, 5, 64)
    # The int8 layers are alike, since on a Raspberry Pi 4 the form of a row depends on the weights' values.
    draws = [(4, rng), (8, np.random.default_rng(8)), (4, rng), (8, np.random.default_rng(8)), (4, rng)]
    layers = [weights_of(builder, each, bits, (24, 64), 32 * (bits == 4)) for bits, each in draws]
    builder.output(*(dense(builder, x, weights) for weights, _ in layers))
    assert kernel_names(builder.build()).count("quantize_rows") == 2
    for actual, (_, reals) in zip(run(builder.build(), values), layers, strict=True):
        assert_close(actual, values, reals)


def test_a_row_has_the_same_bits_anywhere_in_a_batch():
    """A batch may run on the plan of a larger one, where its last rows fill a tile."""
    builder, rng = ModelBuilder(), np.random.default_rng(8)
    weights, reals = weights_of(builder, rng, 4, (345, 192), 64)
    builder.output(
        dense(builder, builder.input(Spec((13, 192))), builder.op("DEQUANTIZE", [weights], Spec(reals.shape)))
    )
    x = on_the_grid(rng, 1, 192).repeat(13, 0)
    (actual,) = run(builder.build(), x)
    assert_close(actual, x, reals)
    assert (actual == actual[0]).all()
