"""A plan is data that any arena and buffers can be linked with, and weights are packed once."""

import numpy as np
import pytest

from litejit import Interpreter
from litejit.compiler.program import Program
from litejit.jit import padded_copy
from litejit.models import ModelBuilder, Spec
from oracle import random_array

RNG = np.random.default_rng(0)
WEIGHTS, ROWS = random_array(RNG, (40, 40), np.float32) / 6, Spec([6, 40])


def dense(builder, x, weights=WEIGHTS):
    return builder.op("FULLY_CONNECTED", [x, weights, None], ROWS)


def stage_for(interpreter, shape=ROWS.shape):
    interpreter.resize_tensor_input(0, shape)
    interpreter.allocate_tensors()
    return interpreter._graph.frame.stages[0].compiled


def packed(plan):
    return {id(array) for array in plan.weights if array.nbytes >= WEIGHTS.nbytes / 8}


def two_layers():
    builder = ModelBuilder()
    x, weights = builder.input(ROWS), builder.tensor(WEIGHTS)
    builder.output(dense(builder, dense(builder, x, weights), weights))
    return builder.build()


def test_a_plan_is_the_same_wherever_its_memory_lies():
    first, second = (stage_for(Interpreter(model_content=two_layers())).program.plan for _ in range(2))
    for field in ("words", "relocations"):
        np.testing.assert_array_equal(getattr(first, field), getattr(second, field))
        assert not getattr(first, field).flags.writeable


def test_one_plan_runs_on_other_arenas_and_buffers():
    interpreter = Interpreter(model_content=two_layers())
    compiled, inputs = stage_for(interpreter), random_array(RNG, (2, *ROWS.shape), np.float32)
    programs = [Program(compiled.program.plan, [padded_copy(x)], interpreter._runtime.settings.workers) for x in inputs]
    for program in programs:
        program.run()
    start = compiled.layout.starts[interpreter._graph.outputs[0].view.block]
    for program, x in zip(programs, inputs):
        result = np.ndarray(x.shape, np.float32, program.arena, start)
        np.testing.assert_allclose(result, x @ WEIGHTS.T @ WEIGHTS.T, atol=1e-4)


def test_nodes_share_packed_weights():
    builder = ModelBuilder()
    builder.output(dense(builder, builder.input(ROWS)))
    one, two = (stage_for(Interpreter(model_content=model)).program.plan for model in (builder.build(), two_layers()))
    assert len(packed(one)) == len(packed(two)) > 0


def convolution(window, dtype):
    builder, levels = ModelBuilder(), {} if dtype == np.float32 else {"scale": 0.1}
    image = Spec([1, 12, 12, 32], dtype, **levels)
    weights = Spec.constant(random_array(RNG, (32, window, window, 32), dtype), **levels)
    builder.output(builder.op("CONV_2D", [builder.input(image), weights, None], image))
    return builder.build()


@pytest.mark.parametrize(
    ("model", "row"),
    [(two_layers(), [40]), (convolution(3, np.float32), [12, 12, 32]), (convolution(1, np.int8), [12, 12, 32])],
    ids=["dense", "3 x 3", "int8"],
)
def test_no_number_of_rows_packs_weights_again(model, row):
    interpreter = Interpreter(model_content=model)
    interpreter._runtime.settings.plan_only = True  # the layouts are the same, and nothing is compiled
    store, layouts = interpreter._runtime.settings.weights, set()
    for rows in (1, 2, 3, 7, 50, 300):
        stage_for(interpreter, [rows, *row])
        layouts.add(frozenset(store._packed))
    assert len(layouts) == 1 and all(layouts)
