"""The models of the examples that convert an op, against the results that their frameworks gave."""

from pathlib import Path

import numpy as np
import pytest

import litejit
from litejit import custom_op

DATA = Path(__file__).parents[1] / "data" / "converted"


def snake(x, *, alpha):
    return x + np.sin(alpha * x) ** 2 / alpha


@pytest.mark.parametrize(("framework", "name"), [("tensorflow", "Snake"), ("pytorch", "example.snake")])
def test_the_op_serves_the_converted_node(framework, name):
    model, recorded = DATA / f"{framework}.tflite", np.load(DATA / f"{framework}.npz")
    ops = [custom_op(name, elementwise=True)(snake)]
    assert name in [op.name for op in litejit.inspect(model, custom_ops=ops).ops]
    (result,) = litejit.run(model, [recorded["x"]], custom_ops=ops).arrays.values()
    np.testing.assert_allclose(result, recorded["expected"], 1e-5, 1e-5)


def test_without_the_op_a_composite_runs_as_its_decomposition():
    recorded = np.load(DATA / "pytorch.npz")
    (result,) = litejit.run(DATA / "pytorch.tflite", [recorded["x"]]).arrays.values()
    np.testing.assert_allclose(result, recorded["expected"], 1e-5, 1e-5)
