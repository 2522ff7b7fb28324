"""RNN in its three forms, and SVDF, against LiteRT."""

import numpy as np
import pytest
import recurrent
from recurrent import assert_matches_peer, draw_feeds, floats, integers, state, weights

from litejit.interpreter import Interpreter
from litejit.models import Spec, one_op

ACTIVATIONS = ["NONE", "TANH", "RELU", "RELU6", "RELU_N1_TO_1"]


def layer(rng, kind, batches, depth):
    units = int(rng.integers(1, 80))
    return [
        weights(rng, kind, units, depth),
        weights(rng, kind, units, units),
        floats(rng, units),
        state(batches, units),
    ]


def draw_options(rng, activation):
    return {"fused_activation_function": activation, "asymmetric_quantize_inputs": rng.random() < 0.5}


@pytest.mark.parametrize("kind", ["float", "hybrid", "hybrid_uint8"])
@pytest.mark.parametrize("time_major", [None, False, True])
def test_rnn(kind, time_major):
    rng = np.random.default_rng(1)
    for activation in ACTIVATIONS:
        batches, depth, options = int(rng.integers(1, 7)), int(rng.integers(1, 40)), draw_options(rng, activation)
        name, shape = "RNN", (batches,)
        if time_major is not None:
            name, shape = "UNIDIRECTIONAL_SEQUENCE_RNN", recurrent.sequence_shape(rng, time_major, batches)
            options["time_major"] = time_major
        inputs = [Spec((*shape, depth)), *layer(rng, kind, batches, depth)]
        feeds = draw_feeds(rng, inputs)
        feeds[1][0][0] = 0  # a row with no range to quantize by
        assert_matches_peer(one_op(name, inputs, Spec(()), options), feeds)


@pytest.mark.parametrize("fed", [False, True])
@pytest.mark.parametrize("kind", ["float", "hybrid"])
def test_an_input_with_no_features_adds_nothing(kind, fed):
    rng = np.random.default_rng(9)
    inputs = [Spec((3, 1)), *layer(rng, kind, 3, 1)]
    expected = recurrent.peer_results(one_op("RNN", inputs, Spec(())), [[np.zeros((3, 1), np.float32)]] * 2)
    empty = weights(rng, kind, inputs[1].shape[0], 0)
    inputs[:2] = Spec((3, 0)), *(recurrent.fed([empty])[0] if fed else [empty])
    interpreter = Interpreter(model_content=one_op("RNN", inputs, Spec(())))
    recurrent.assert_same(recurrent.invokes(interpreter, [[]] * 2), expected)


def bidirectional(rng, kind, auxiliary, time_major):
    shape = (*recurrent.sequence_shape(rng, time_major, 3), 7)
    layers = [layer(rng, kind, 3, 7) for _ in range(2)]
    inputs = [Spec(shape), *layers[0], *layers[1], Spec(shape) if auxiliary else None]
    inputs += [weights(rng, kind, *each[0].shape) if auxiliary == "weighted" else None for each in layers]
    return inputs, draw_options(rng, "TANH") | {"time_major": time_major}


@pytest.mark.parametrize("merge", [False, True])
@pytest.mark.parametrize(
    ("kind", "auxiliary", "time_major"),
    [
        *(("float", auxiliary, True) for auxiliary in (None, "stacked", "weighted")),
        *((kind, auxiliary, False) for kind in ("float", "hybrid") for auxiliary in (None, "weighted")),
    ],
)
def test_bidirectional_rnn(kind, auxiliary, merge, time_major):
    rng = np.random.default_rng([2, merge, time_major])
    inputs, options = bidirectional(rng, kind, auxiliary, time_major)
    model = one_op("BIDIRECTIONAL_SEQUENCE_RNN", inputs, [Spec(())] * (2 - merge), options | {"merge_outputs": merge})
    assert_matches_peer(model, draw_feeds(rng, inputs))


@pytest.mark.parametrize(("kind", "time_major"), [("float", False), ("hybrid", False), ("hybrid", True)])
def test_bidirectional_rnn_is_two_plain_ones(kind, time_major):
    """LiteRT's own op is wrong here. Batch-major, it feeds both layers the first input; hybrid, it repeats itself."""
    rng = np.random.default_rng(8)
    inputs, options = bidirectional(rng, kind, "stacked", time_major)
    ((x, y),), time = draw_feeds(rng, inputs, 1), int(not time_major)
    forward, backward = (
        recurrent.peer_results(one_op("UNIDIRECTIONAL_SEQUENCE_RNN", [inputs[0], *each], Spec(()), options), [[feed]])
        for each, feed in ((inputs[1:5], x), (inputs[5:9], np.flip(y, time).copy()))
    )
    model = one_op("BIDIRECTIONAL_SEQUENCE_RNN", inputs, [Spec(())] * 2, options)
    actual = recurrent.invokes(Interpreter(model_content=model), [[x, y]])
    recurrent.assert_same(actual, [forward[0], np.flip(backward[0], time), forward[1], backward[1]])


def svdf(rng, kind, activation):
    batches, depth, units, rank, length = (int(size) for size in rng.integers(1, [6, 40, 40, 4, 40]))
    options, filters = draw_options(rng, activation) | {"rank": rank}, units * rank
    x, output, memory = Spec((batches, depth)), Spec(()), state(batches, filters * length)
    by_time, bias = weights(rng, kind, filters, length), floats(rng, units)
    if kind == "integer":
        x = Spec(x.shape, np.int8, scale=0.02, zero_point=rng.integers(-128, 128))
        output = Spec((), np.int8, scale=0.05, zero_point=rng.integers(-128, 0))
        memory = state(*memory.shape, dtype=np.int16, scale=2e-4)
        by_time, bias = integers(rng, by_time.shape, np.int16, 1000, 5e-4), integers(rng, units, np.int32, 10**7, 1)
    inputs = [x, weights(rng, kind, filters, depth), by_time, bias if rng.random() < 0.7 else None, memory]
    return {"name": "SVDF", "inputs": inputs, "outputs": output, "options": options}


@pytest.mark.parametrize("kind", recurrent.STORED)
def test_svdf(kind):
    rng = np.random.default_rng(3)
    for activation in ["RELU"] * 10 if kind == "integer" else [*ACTIVATIONS, "SIGN_BIT"]:
        case = svdf(rng, kind, activation)
        assert_matches_peer(one_op(**case), draw_feeds(rng, case["inputs"], 42))


def test_svdf_follows_weights_that_change():
    rng = np.random.default_rng(4)
    case = svdf(rng, "float", "NONE")
    case["inputs"], _ = recurrent.fed(case["inputs"])
    feeds = [[array / 4 for array in feed] for feed in draw_feeds(rng, case["inputs"])]
    assert_matches_peer(one_op(**case), feeds)


def test_reset_forgets_the_state():
    rng = np.random.default_rng(5)
    case = svdf(rng, "integer", "RELU")
    interpreter, feeds = Interpreter(model_content=one_op(**case)), draw_feeds(rng, case["inputs"])
    first = recurrent.invokes(interpreter, feeds)
    interpreter.reset_all_variables()
    recurrent.assert_same(recurrent.invokes(interpreter, feeds), first)


@pytest.mark.parametrize(
    ("options", "message"),
    [({"rank": 0}, "rank 0"), ({"rank": 1000}, "rank 1000"), ({"fused_activation_function": "TANH"}, "must be RELU")],
)
def test_bad_svdf(options, message):
    case = svdf(np.random.default_rng(6), "integer", "RELU")
    case["options"] |= options
    with pytest.raises(RuntimeError, match=message):
        Interpreter(model_content=one_op(**case)).allocate_tensors()


@pytest.mark.parametrize("at", range(1, 5))
def test_rnn_with_a_tensor_of_the_wrong_size(at):
    inputs = [Spec((2, 3)), *layer(np.random.default_rng(7), "float", 2, 3)]
    inputs[at] = state(100, 100)
    with pytest.raises(RuntimeError, match=r"\[100, 100\]"):
        Interpreter(model_content=one_op("RNN", inputs, Spec(()))).allocate_tensors()
