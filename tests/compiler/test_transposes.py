"""Neighbouring copies become one, or none."""

import numpy as np
import pytest
from passes import instruction_count

from litejit.models import ModelBuilder, Spec
from oracle import run, run_peer

ANY, THERE, BACK = Spec([1]), np.int32([2, 0, 1]), np.int32([1, 2, 0])


def turn(b, x, order):
    return b.op("TRANSPOSE", [x, order], ANY)


GRAPHS = {
    "twice": (lambda b, x: [turn(b, turn(b, x, THERE), THERE)], 1),
    "slice": (lambda b, x: [b.op("SLICE", [turn(b, x, THERE), *np.int32([[1, 0, 2], [3, 2, 2]])], Spec([3, 2, 2]))], 1),
    "back around a function": (lambda b, x: [turn(b, b.op("NEG", [turn(b, x, THERE)], ANY), BACK)], 1),
    "on around a function": (lambda b, x: [turn(b, b.op("NEG", [turn(b, x, THERE)], ANY), THERE)], 3),
    "read elsewhere": (lambda b, x: [y := turn(b, x, THERE), turn(b, y, BACK)], 2),
    "no strides": (lambda b, x: [turn(b, b.op("RESHAPE", [turn(b, x, THERE), np.int32([2, 5, 6])], ANY), THERE)], 2),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_graphs(name):
    (graph, count), builder = GRAPHS[name], ModelBuilder()
    x = np.arange(60, dtype=np.float32).reshape(3, 4, 5)
    for output in graph(builder, builder.input(Spec(x.shape))):
        builder.output(output)
    model = builder.build()
    assert instruction_count(model) == count
    for ours, theirs in zip(run(model, x), run_peer(model, x), strict=True):
        np.testing.assert_array_equal(ours, theirs)
