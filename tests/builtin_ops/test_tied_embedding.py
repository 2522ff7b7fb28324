"""A table that is a dense layer's weights too is held once, and gives the rows that it would alone."""

import dataclasses

import numpy as np
import pytest

from litejit import Interpreter
from litejit.models import ModelBuilder, Spec
from litejit.schema import Blockwise
from oracle import assert_matches_peer, run


def model(bits, shape, block=0, zero_points=False, scales=None, is_tied=True):
    """The first signature only looks up, as a prefill does. The second has the dense layer."""
    rng, (rows, depth), low = np.random.default_rng(0), shape, -(1 << bits - 1)
    levels = rng.integers(max(low, -127), -low, shape, np.int8)  # as the specification has int8 weights
    scales = rng.uniform(0.01, 0.1, scales or (rows, depth // (block or depth))).astype("f2" if block else "f4")
    zeros = rng.integers(-2, 2, scales.shape, np.int32) * zero_points
    main, tables = ModelBuilder(), []
    for graph in (main, main.subgraph()):
        how = {"scale": scales.ravel(), "zero_point": zeros.ravel()}
        if block:
            how = {"block": Blockwise(graph.tensor(scales), graph.tensor(zeros) if zero_points else -1, block)}
        table = graph.tensor(Spec(shape, f"INT{bits}", data=levels, **how))
        tables.append(graph._tensors[table])
        graph._tensors[table] = dataclasses.replace(tables[-1], data=tables[0].data)  # one buffer
        ids = graph.input(Spec([rows], np.int32))
        y = graph.op("EMBEDDING_LOOKUP", [ids, table], Spec(shape))
        if graph is not main and is_tied:
            y = graph.op("FULLY_CONNECTED", [y, table, None], Spec([rows, rows]), {"asymmetric_quantize_inputs": True})
        graph.output(y)
        graph.signature("prefill" if graph is main else "decode", {"ids": ids}, {"y": y})
    reals = (levels.reshape(rows, scales.shape[1], -1) - zeros[..., None]) * scales[..., None].astype(float)
    return main.build(), np.float32(reals.reshape(shape))


def held(interpreter, key):
    """The sizes of the arrays that a signature's plan reads, by address."""
    graph, runner = interpreter._runtime.graphs[key == "decode"], interpreter.get_signature_runner(key)
    runner(ids=np.zeros(runner.get_input_details()["ids"]["shape"], np.int32))
    plan = graph.frame.stages[0].compiled.program.plan
    return {array.ctypes.data: array.nbytes for array in plan.weights}


CASES = [
    (8, (200, 192)),
    (8, (131, 203)),
    (8, (3, 700), 0, False, (1, 1)),
    (4, (70, 256), 32),
    (4, (70, 256), 64, True),
    (4, (133, 170)),
    (2, (133, 256)),
]


@pytest.mark.parametrize("case", CASES, ids=str)
def test_rows_are_exact(case):
    content, reals = model(*case)
    ids = np.random.default_rng(1).permutation(len(reals)).astype(np.int32)
    interpreter = Interpreter(model_content=content)
    for each in (ids, ids[:1]):
        np.testing.assert_array_equal(interpreter.get_signature_runner("prefill")(ids=each)["y"], reals[each])
    store = interpreter._runtime.settings.weights
    assert store.is_tied(0, store._graphs[0].operators[0].inputs[1])
    if case[3:4] != (True,):  # NumPy alone is the oracle for zero points
        assert_matches_peer(content, ids, rtol=0, atol=0)


@pytest.mark.parametrize("case", [CASES[0], CASES[3], CASES[6]], ids=str)
def test_the_plans_hold_one_copy(case):
    interpreter, size = Interpreter(model_content=model(*case)[0]), np.prod(case[1]) * case[0] // 8
    prefill, decode = (held(interpreter, key) for key in ("prefill", "decode"))
    largest = max(prefill, key=prefill.get)
    assert largest in decode
    assert size <= sum((prefill | decode).values()) < 2 * size


@pytest.mark.parametrize("is_tied", [False, True])
def test_only_a_tied_table_leaves_the_file(is_tied):
    content, reals = model(*CASES[0], is_tied=is_tied)
    interpreter = Interpreter(model_content=content)
    arrays, store = held(interpreter, "prefill"), interpreter._runtime.settings.weights
    (table,) = (each for each in store._constants.values() if each.shape == reals.shape)
    assert (table.ctypes.data in arrays) != is_tied


@pytest.mark.parametrize("wrong", [-1, 200])
def test_an_index_out_of_range(wrong):
    with pytest.raises((ValueError, RuntimeError), match="an index is out of range"):
        run(model(*CASES[0])[0], np.full(200, wrong, np.int32))
