"""One-node models of ops that move data, and checks on them."""

import numpy as np
import pytest

from litejit import OpError
from litejit.interpreter import Interpreter
from litejit.kernels.guards import check_guards, fill_spans
from litejit.models import Spec, one_op
from oracle import assert_matches_peer, run

PEER_TYPES = (np.float32, np.int8, np.int16, np.int64)
OTHER_TYPES = (np.bool_, np.float16, np.uint32, np.float64, np.complex64, np.complex128, object)


class Fed:
    """An input that is set before the invoke. Any other array is a constant."""

    def __init__(self, array):
        self.array = np.asarray(array)


def ints(values):
    return np.array(values, np.int32)


def either(rng, array):
    return Fed(array) if rng.random() < 0.5 else array


def draws(seed, count=40):
    """The same generator, `count` times."""
    return [np.random.default_rng(seed)] * count


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def draw_shape(rng, ranks=(1, 2, 3, 4), sizes=(1, 1, 2, 3, 4, 5, 9, 20)):
    return tuple(pick(rng, sizes) for _ in range(pick(rng, ranks)))


def build(name, inputs, dtypes, options=None, version=1):
    """The model and its feeds. `dtypes` is one output's type or Spec, or a list of them."""
    specs = [Spec(each.array.shape, each.array.dtype) if isinstance(each, Fed) else each for each in inputs]
    outputs = [
        each if isinstance(each, Spec) else Spec([], each) for each in (dtypes if type(dtypes) is list else [dtypes])
    ]
    return one_op(name, specs, outputs, options, version=version), *(
        each.array for each in inputs if isinstance(each, Fed)
    )


def like_peer(*args, **keywords):
    assert_matches_peer(*build(*args, **keywords))


def gives(expected, name, inputs, options=None, **keywords):
    expected = [np.asarray(each) for each in (expected if type(expected) is list else [expected])]
    actual = run(*build(name, inputs, [each.dtype for each in expected], options), **keywords)
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


def fails(message, *args, **keywords):
    with pytest.raises(OpError, match=message):
        run(*build(*args, **keywords))


def native_steps(model, *_):
    """How many steps an invoke takes. It must need no Python, and no Prepare on the way."""
    interpreter = Interpreter(model_content=model)
    interpreter.allocate_tensors()
    graph = interpreter._graph
    (stage,) = graph.frame.stages
    steps = stage.compiled.program.steps
    assert stage.end == len(graph.nodes)
    assert not any(step.function for step in steps)
    return sum(step.kernel not in (fill_spans, check_guards) for step in steps)
