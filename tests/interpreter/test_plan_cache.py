"""Shapes that come back get their old plan, with the results of a fresh one."""

import numpy as np
import pytest

from litejit import Limits, Op, custom_op
from litejit.interpreter import Interpreter
from litejit.models import ModelBuilder, Spec, one_op
from oracle import random_array, run, run_peer

COUNT, FLAG, ROWS = Spec([], np.int32), Spec([], np.bool_), Spec([1, 8])
WEIGHTS = random_array(np.random.default_rng(0), (8, 8), np.float32) / 4
LENGTHS = [1, 5, 1, 5, 1, 3, 5, 3, 1, 3, 5]


def dense(builder, x):
    return builder.op("TANH", [builder.op("FULLY_CONNECTED", [x, WEIGHTS, None], ROWS)], ROWS)


def loop(builder, x, step):
    test, body = builder.subgraph(), builder.subgraph()
    count, _ = test.input(COUNT), test.input(ROWS)
    test.output(test.op("LESS", [count, np.array(3, np.int32)], FLAG))
    count, inner = body.input(COUNT), body.input(ROWS)
    body.output(body.op("ADD", [count, np.array(1, np.int32)], COUNT), step(body, inner))
    options = {"cond_subgraph_index": test.index, "body_subgraph_index": body.index}
    return builder.op("WHILE", [np.array(0, np.int32), x], [COUNT, ROWS], options)[1]


def grow(builder, x):
    return builder.op("CONCATENATION", [x, dense(builder, x)], ROWS)


def positives(builder, x):
    places = builder.op("WHERE", [builder.op("GREATER", [x, np.float32([0])], Spec([1, 8], bool))], Spec([1, 2], "i8"))
    return builder.op("GATHER_ND", [dense(builder, x), places], Spec([1]))


GRAPHS = {
    "plain": dense,
    "shapes from data": positives,
    "native loop": lambda builder, x: loop(builder, x, dense),
    "growing loop": lambda builder, x: dense(builder, loop(builder, x, grow)),
    "loop in a growing loop": lambda builder, x: loop(builder, x, lambda body, y: grow(body, loop(body, y, dense))),
}


def model_of(graph):
    main = ModelBuilder()
    main.output(graph(main, main.input(ROWS)))
    return main.build()


def call(interpreter, x):
    index = interpreter.get_input_details()[0]["index"]
    interpreter.resize_tensor_input(index, x.shape)
    interpreter.allocate_tensors()
    interpreter.set_tensor(index, x)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])


def programs_used(interpreter, lengths):
    programs = []
    for length in lengths:
        call(interpreter, np.ones((length, 8), np.float32))
        frame = interpreter._core.main.frame
        programs.append(frame.whole or frame.stages[0].compiled.program)
    return len(set(programs))


@pytest.mark.parametrize("name", GRAPHS)
def test_results_after_a_return_to_earlier_shapes(name):
    model, rng = model_of(GRAPHS[name]), np.random.default_rng(1)
    interpreter = Interpreter(model_content=model)
    for length in LENGTHS:
        x = random_array(rng, (length, 8), np.float32)
        actual = call(interpreter, x)
        np.testing.assert_array_equal(actual, run(model, x)[0])
        np.testing.assert_allclose(actual, run_peer(model, x)[0], atol=1e-5)
    assert programs_used(interpreter, LENGTHS) == len(set(LENGTHS))


def test_a_growing_loop_stops_preparing(monkeypatch):
    interpreter, x = Interpreter(model_content=model_of(GRAPHS["growing loop"])), np.ones((1, 8), np.float32)
    expected = [call(interpreter, x) for _ in range(3)][-1]
    monkeypatch.delattr("litejit.interpreter.graph.Preparation")
    np.testing.assert_array_equal(call(interpreter, x), expected)


def test_other_inputs_keep_their_values_and_a_resized_one_is_zero():
    interpreter = Interpreter(model_content=one_op("ADD", [ROWS, ROWS], ROWS))
    left, right = (details["index"] for details in interpreter.get_input_details())
    interpreter.allocate_tensors()
    for turn, length in enumerate(LENGTHS[1:]):
        interpreter.set_tensor(left, np.ones_like(interpreter.get_tensor(left)))
        interpreter.set_tensor(right, np.full((1, 8), turn, np.float32))
        interpreter.resize_tensor_input(left, [length, 8])
        interpreter.allocate_tensors()
        interpreter.invoke()
        actual = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
        np.testing.assert_array_equal(actual, np.full((length, 8), turn, np.float32), strict=True)


def test_a_random_stream_runs_on():
    def noisy(builder, x):
        return builder.op("RANDOM_UNIFORM", [builder.op("SHAPE", [x], Spec([2], np.int32))], ROWS, {"seed": 1})

    model = model_of(noisy)
    interpreter = Interpreter(model_content=model)
    for length in LENGTHS:
        fresh, x = Interpreter(model_content=model), np.ones((length, 8), np.float32)
        fresh.set_state(interpreter.get_state())
        np.testing.assert_array_equal(call(interpreter, x), call(fresh, x))


def test_plans_are_not_kept_beyond_a_share_of_the_limit():
    interpreter = Interpreter(model_content=model_of(dense), limits=Limits(arena_bytes=1 << 20), time_limit=60)
    assert programs_used(interpreter, [4000, 5000] * 4) == 8


def test_a_custom_op_is_prepared_for_every_change():
    lengths = []

    @custom_op("Watch")
    class Watch(Op):
        pure = True

        def prepare(self, node):
            lengths.append(node.inputs[0].shape[0])
            node.alias(node.inputs[0], node.output)

    programs_used(Interpreter(model_content=one_op("Watch", [ROWS], ROWS), custom_ops=[Watch]), LENGTHS)
    assert lengths == LENGTHS


def test_a_subgraph_shows_the_shapes_of_the_plan_that_came_back():
    builder = ModelBuilder()
    builder.output(loop(builder, x := builder.input(ROWS), dense))
    interpreter = Interpreter(model_content=builder.build())
    for rows in LENGTHS:
        interpreter.resize_tensor_input(x, [rows, 8])
        interpreter.allocate_tensors()
        assert interpreter.get_tensor_details(2)[1]["shape"].tolist() == [rows, 8]
