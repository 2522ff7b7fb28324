"""Threads take a step's work items in any order, so no item may write where another does."""

import numpy as np
import pytest

from litejit.compiler.plan import TABLE
from litejit.interpreter import Interpreter
from litejit.jit import loader
from litejit.jit.step_table import STEP_WORDS
from litejit.models import Spec, one_op
from oracle import random_array, run


def run_backwards(program, deadline):
    table = program._words[TABLE:][: STEP_WORDS * len(program.steps)].reshape(-1, STEP_WORDS)
    for _, kernel, words, count, *_ in table.tolist():
        for item in reversed(range(max(count, 1))):
            loader.Entry(kernel)(words, item, item + 1, 0)


@pytest.mark.parametrize(("rows", "depth", "columns"), [(1, 1024, 300), (1, 64, 1000), (2, 96, 84), (40, 64, 100)])
def test_a_panel_stays_out_of_its_neighbour(rows, depth, columns):
    rng = np.random.default_rng(0)
    x, weights = (random_array(rng, (size, depth), np.float32) for size in (rows, columns))
    model = one_op("FULLY_CONNECTED", [Spec(x.shape, x.dtype), Spec.constant(weights), None], Spec([1], x.dtype))
    interpreter = Interpreter(model_content=model)
    interpreter.allocate_tensors()
    interpreter.set_tensor(interpreter.get_input_details()[0]["index"], x)
    interpreter._graph.invoke(run_backwards)
    backwards = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
    np.testing.assert_array_equal(backwards, run(model, x)[0])
