"""The quantizing of inputs at run time, on the rows that have no usable range, against LiteRT."""

import numpy as np
import pytest
from recurrent import assert_same, floats, invokes, peer_results, state, weights

from litejit.interpreter import Interpreter, OpResolverType
from litejit.models import Spec, one_op

ROWS, DEPTH, UNITS = 7, 19, 5

pytestmark = [
    pytest.mark.parametrize("asymmetric", [False, True]),
    pytest.mark.parametrize("name", ["FULLY_CONNECTED", "RNN", "LSTM"]),
]


def results(name, asymmetric, x):
    """Ours and LiteRT's, over two invokes, so that a state is quantized too."""
    rng, options = np.random.default_rng(1), {"asymmetric_quantize_inputs": asymmetric}
    gates = 4 if name == "LSTM" else 1
    forward, back = ([weights(rng, "hybrid", UNITS, depth) for _ in range(gates)] for depth in (DEPTH, UNITS))
    biases, hidden = [floats(rng, UNITS) for _ in range(gates)], state(ROWS, UNITS)
    inputs = {
        "FULLY_CONNECTED": [*forward, *biases],
        "RNN": [*forward, *back, *biases, hidden],
        "LSTM": [*forward, *back, None, None, None, *biases, None, None, hidden, state(ROWS, UNITS)],
    }[name]
    if name == "LSTM":
        options["fused_activation_function"] = "TANH"
    model = one_op(name, [Spec(x.shape), *inputs], Spec(()), options)
    ours = Interpreter(model_content=model, experimental_op_resolver_type=OpResolverType.BUILTIN_REF)
    return invokes(ours, [[x]] * 2), peer_results(model, [[x]] * 2)


def draw_rows():
    return np.random.default_rng(2).standard_normal((ROWS, DEPTH)).astype(np.float32)


def test_rows_with_little_or_no_range(name, asymmetric):
    x = draw_rows()
    x[0], x[1], x[2], x[3] = 0, -0.0, 0.75, -0.75
    x[4] *= 1e-38
    x[5] *= 1e-44
    assert_same(*results(name, asymmetric, x))


def test_a_value_that_is_not_finite_makes_only_its_own_row_nan(name, asymmetric):
    """LiteRT has no one answer for such a row: it depends on the kernel, and on where in the row the value is."""
    x = draw_rows()
    x[1], x[2] = np.nan, 0
    x[2, 3], x[3, -1], x[4, 0], x[5, 9] = np.nan, np.nan, np.inf, -np.inf
    ours, theirs = results(name, asymmetric, x)
    assert_same([each[[0, 6]] for each in ours], [each[[0, 6]] for each in theirs])
    assert np.isnan(np.array(ours)[:, 1:6]).all()
