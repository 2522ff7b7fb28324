"""Once a model with open sizes is allocated, no resize compiles a kernel or packs a weight."""

import os
from dataclasses import replace

import numpy as np
import pytest

from litejit import Interpreter, schema
from litejit.compiler import kernels
from litejit.compiler.lowering import regions
from litejit.interpreter.operation import Operation
from litejit.jit import loader
from litejit.models import ModelBuilder, Spec
from litejit.opkit.weight_store import WeightStore
from oracle import random_array, run, run_peer

RNG = np.random.default_rng(0)


def spec(*signature):
    return Spec([abs(size) for size in signature], signature=signature)


def weights(*shape):
    return random_array(RNG, shape, np.float32) / np.float32(np.prod(shape[1:]) ** 0.5)


def encoder(layers=2):
    builder, tokens, heads = ModelBuilder(), spec(1, -1, 32), spec(1, 2, -1, 16)
    x = builder.input(tokens)
    for _ in range(layers):
        mean = builder.op("MEAN", [x, np.int32([2])], spec(1, -1, 1), {"keep_dims": True})
        normed = builder.op("MUL", [builder.op("SUB", [x, mean], tokens), weights(32)], tokens)
        parts = []
        for _ in range(3):
            part = builder.op("FULLY_CONNECTED", [normed, weights(32, 32), weights(32)], spec(-1, 32))
            part = builder.op("RESHAPE", [part, np.int32([1, -1, 2, 16])], spec(1, -1, 2, 16))
            parts.append(builder.op("TRANSPOSE", [part, np.int32([0, 2, 1, 3])], heads))
        scores = builder.op("BATCH_MATMUL", parts[:2], spec(1, 2, -1, -1), {"adj_y": True})
        mixed = builder.op(
            "BATCH_MATMUL", [builder.op("SOFTMAX", [scores], spec(1, 2, -1, -1), {"beta": 0.2}), parts[2]], heads
        )
        mixed = builder.op("TRANSPOSE", [mixed, np.int32([0, 2, 1, 3])], spec(1, -1, 2, 16))
        x = builder.op("ADD", [builder.op("RESHAPE", [mixed, np.int32([1, -1, 32])], tokens), x], tokens)
    builder.output(x)
    return builder.build()


def convolutions():
    builder, image = ModelBuilder(), spec(1, -1, -1, 8)
    x = builder.op("CONV_2D", [builder.input(image), weights(8, 3, 3, 8), weights(8)], image, {"dilation_w_factor": 3})
    builder.output(builder.op("DEPTHWISE_CONV_2D", [x, weights(1, 3, 3, 8), weights(8)], image))
    return builder.build()


def pooling():
    builder = ModelBuilder()
    x = builder.op("SOFTMAX", [builder.input(spec(1, -1, 6))], spec(1, -1, 6), {"beta": 1})
    builder.output(builder.op("MEAN", [x, np.int32([1])], spec(1, 6)))
    return builder.build()


def fed_columns():
    builder = ModelBuilder()
    x = builder.input(spec(1, 3, -1))
    builder.output(builder.op("BATCH_MATMUL", [weights(1, 5, 3), x], spec(1, 5, -1)))
    return builder.build()


def classifier():
    builder, image, rows = ModelBuilder(), spec(-1, 5, 4, 8), spec(-1, 8)
    x = builder.op("CONV_2D", [builder.input(image), weights(8, 1, 1, 8), weights(8)], image)
    x = builder.op("FULLY_CONNECTED", [builder.op("MEAN", [x, np.int32([1, 2])], rows), weights(8, 8), None], rows)
    builder.output(builder.op("SOFTMAX", [x], rows, {"beta": 1}))
    return builder.build()


CASES = {
    "batch": (classifier(), [(batch, 5, 4, 8) for batch in (*range(1, 18), 100, 600)]),
    "fed columns": (fed_columns(), [(1, 3, length) for length in (4, 8, 16, 32, 33)]),  # some fill one panel exactly
    "pooling": (pooling(), [(1, length, 6) for length in range(1, 9)]),  # one length equals the channels
    "encoder": (encoder(), [(1, length, 32) for length in (*range(1, 36), 64, 130, 257)]),
    "convolutions": (convolutions(), [(1, *RNG.choice([1, 2, 3, 4, 5, 7, 8, 9, 31, 90], 2), 8) for _ in range(40)]),
}


def answer(interpreter, x):
    interpreter.resize_tensor_input(0, x.shape)
    interpreter.allocate_tensors()
    interpreter.set_tensor(0, x)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


@pytest.mark.parametrize("name", CASES)
def test_a_resize_compiles_and_packs_nothing(name, monkeypatch):
    (model, shapes), asked = CASES[name], set()
    monkeypatch.setattr("litejit.interpreter.shared_model.STAMP", os.urandom(8).hex())
    monkeypatch.setattr(kernels.loader, "find", lambda key, find=loader.find: asked.add(key) or find(key))
    interpreter = Interpreter(model_content=model)
    interpreter.allocate_tensors()
    known = asked.copy()
    monkeypatch.delattr(WeightStore, "_adopt")
    for shape in [*shapes, *shapes[::-3]]:
        x = random_array(RNG, shape, np.float32)
        np.testing.assert_allclose(answer(interpreter, x), run_peer(model, x)[0], atol=2e-5, rtol=1e-4)
        assert asked == known, shape


def test_twins_are_prepared_and_lowered_once_with_the_same_result(monkeypatch):
    x, counts = random_array(RNG, (1, 7, 32), np.float32), []

    def counting(kind, name):
        method = getattr(kind, name)
        monkeypatch.setattr(kind, name, lambda *arguments: counts[-1].append(name) or method(*arguments))

    counting(Operation, "prepare"), counting(regions._Lowering, "_leaf")
    for layers in (3, 6):
        counts.append([])
        model = encoder(layers)
        interpreter = Interpreter(model_content=model)
        answer(interpreter, x[:, :3])
        counts[-1].clear()
        result = answer(interpreter, x)
    assert counts[0].count("prepare") == counts[1].count("prepare") > 0
    assert counts[0] == counts[1] or loader.ALWAYS_CHECKED
    monkeypatch.setattr("litejit.interpreter.stages.kinds_of", lambda outline: [None] * len(outline.nodes))
    np.testing.assert_array_equal(run(model, x, time_limit=600)[0], result)


def test_nodes_that_read_their_large_constants_are_no_twins():
    builder, line = ModelBuilder(), Spec([40])
    x = builder.input(line)
    for _ in range(4):
        x = builder.op("GATHER", [x, RNG.permutation(40).astype(np.int32)], line)
        x = builder.op("POW", [x, np.full(40, RNG.integers(1, 4), np.float32)], line)
        x = builder.op("PRELU", [builder.op("SUB", [x, weights(40)], line), weights(40)], line)
    builder.output(x)
    x = RNG.random(40, np.float32) / 2
    np.testing.assert_allclose(run(builder.build(), x)[0], run_peer(builder.build(), x)[0], rtol=1e-4, atol=1e-5)


def batched(name):
    builder, rows = ModelBuilder(), spec(-1, 32)
    x = builder.op("FULLY_CONNECTED", [builder.input(rows), weights(32, 32), weights(32)], rows)
    size = builder.op("SHAPE", [x], pair := Spec([2], np.int32))
    if name == "rows apart":
        x = builder.op("RESHAPE", [builder.op("SOFTMAX", [x], rows, {"beta": 1}), size], rows)
    elif "norm" in name:
        axes, shape = ([1], spec(-1, 1)) if name == "norm" else ([0, 1], Spec([1, 1]))
        squares = builder.op("MEAN", [builder.op("SQUARE", [x], rows), np.int32(axes)], shape, {"keep_dims": True})
        x = builder.op("MUL", [x, builder.op("RSQRT", [squares], shape)], rows)
    elif name == "mean of the batch":
        x = builder.op("SUB", [x, builder.op("MEAN", [x, np.int32([0])], Spec([1, 32]), {"keep_dims": True})], rows)
    elif name == "times the batch's size":
        count = builder.op("GATHER", [size, np.int32([0])], Spec([1], np.int32))
        x = builder.op("MUL", [x, builder.op("CAST", [count], Spec([1]))], rows)
    elif name == "cut to an even size":
        even = builder.op("SUB", [size, builder.op("FLOOR_MOD", [size, np.int32(2)], pair)], pair)
        x = builder.op("SLICE", [x, np.int32([0, 0]), even], rows)
    else:
        x = builder.op("REVERSE_V2", [x, np.int32([0])], rows)
    builder.output(builder.op("ADD", [x, weights(32)], rows))
    return builder.build()


@pytest.mark.parametrize(
    "name",
    [
        "rows apart",
        "norm",
        "batch's norm",
        "mean of the batch",
        "times the batch's size",
        "cut to an even size",
        "reversed",
    ],
)
def test_a_batch_borrows_a_larger_plan_only_if_its_rows_are_apart(name):
    model, borrowed = batched(name), []
    interpreter = Interpreter(model_content=model)
    for rows in (64, 32, 60, 29, 28, 57, 60, 64, 31):
        x = random_array(RNG, (rows, 32), np.float32)
        result = answer(interpreter, x)
        np.testing.assert_allclose(result, run_peer(model, x)[0], atol=1e-3)
        np.testing.assert_array_equal(result, run(model, x, time_limit=600)[0])
        borrowed += [rows] * interpreter._core.main.frame.is_borrowed
    assert borrowed == ([60, 29, 57, 60, 31] if name in ("rows apart", "norm") else [])
    interpreter.get_state()  # which prepares the nodes after all
    for _ in range(2):
        np.testing.assert_array_equal(interpreter.get_tensor(interpreter.get_output_details()[0]["index"]), result)
        interpreter.invoke()


def test_constants_that_share_a_buffer_in_one_twin_stay_apart_in_the_next():
    builder, rows = ModelBuilder(), Spec([50, 20], signature=[-1, 20])
    x, constants = builder.input(rows), [builder.tensor(weights(20)) for _ in range(6)]
    for scale, shift in zip(constants[::2], constants[1::2]):
        x = builder.op("ADD", [builder.op("MUL", [x, scale], rows), shift], rows)
        x = builder.op("SOFTMAX", [x], rows, {"beta": 1.0})
    builder.output(x)
    (graph,) = schema.read(builder.build()).subgraphs
    tensors = list(graph.tensors)
    tensors[constants[3]] = replace(tensors[constants[3]], data=tensors[constants[2]].data)
    model = schema.write(schema.Model((replace(graph, tensors=tuple(tensors)),)))
    interpreter = Interpreter(model_content=model)
    for count in (40, 30):  # the second plan finds every constant packed
        x = random_array(RNG, (count, 20), np.float32)
        np.testing.assert_allclose(answer(interpreter, x), run_peer(model, x)[0], atol=1e-6)


def test_a_borrowed_plan_shows_its_intermediates():
    builder, rows, matrix = ModelBuilder(), spec(-1, 32), weights(32, 32)
    hidden = builder.op("FULLY_CONNECTED", [builder.input(rows), matrix, weights(32) * 0], rows)
    builder.output(builder.op("FULLY_CONNECTED", [hidden, matrix, None], rows))
    interpreter = Interpreter(model_content=builder.build())
    for count in (64, 32, 60):
        answer(interpreter, x := random_array(RNG, (count, 32), np.float32))
    assert interpreter._core.main.frame.is_borrowed
    np.testing.assert_allclose(interpreter.get_tensor(hidden), x @ matrix.T, atol=1e-4)
