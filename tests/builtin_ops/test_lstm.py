"""LSTM in all its forms, against LiteRT."""

import dataclasses
import os

import numpy as np
import pytest
import recurrent
from recurrent import assert_matches_peer, draw_feeds, floats, integers, state, weights

from litejit.interpreter import Interpreter
from litejit.jit import integer_simd
from litejit.models import Spec, one_op

SEQUENCE = "UNIDIRECTIONAL_SEQUENCE_LSTM"


def per_gate(cifg, make):
    return [None if cifg else make(), make(), make(), make()]


def layer(rng, kind, batches, depth, full):
    """Inputs 1 to 23. A full layer has a peephole, a projection and a layer norm."""
    cells, cifg, is_integer = int(rng.integers(3, 70)), rng.random() < 0.5, kind == "integer"
    outputs = int(rng.integers(1, cells + 1)) if full else cells

    def bias(size=cells):
        return integers(rng, size, np.int32, 5000, 1e-4) if is_integer else floats(rng, size)

    def peephole():
        return integers(rng, cells, np.int16, 32767, 2e-5) if is_integer else weights(rng, kind, cells)

    def norm():
        return integers(rng, cells, np.int16, 32767, 5e-5) if is_integer else floats(rng, cells)

    hidden = {"dtype": np.int8, "scale": 0.008, "zero_point": rng.integers(-20, 20)} if is_integer else {}
    memory = {"dtype": np.int16, "scale": 2.0**-11} if is_integer else {}
    return [
        *per_gate(cifg, lambda: weights(rng, kind, cells, depth)),
        *per_gate(cifg, lambda: weights(rng, kind, cells, outputs)),
        *(per_gate(cifg, peephole)[:3] if full else [None] * 3),
        *per_gate(cifg, bias),
        weights(rng, kind, outputs, cells) if full else None,
        bias(outputs) if full and rng.random() < 0.7 else None,
        state(batches, outputs, **hidden),
        state(batches, cells, **memory),
        *(per_gate(cifg, norm) if full else [None] * 4),
    ]


def draw_options(rng, kind):
    return {
        "fused_activation_function": rng.choice(["TANH", "TANH", "RELU", "RELU6", "RELU_N1_TO_1"]).item(),
        "cell_clip": rng.choice([0, 0.7, 10]).item(),
        "proj_clip": rng.choice([0, 0.4]).item(),
        "asymmetric_quantize_inputs": kind != "float" and rng.random() < 0.5,
    }


def draw(rng, name, kind, full):
    """The arguments of `one_op`."""
    batches, depth, options = int(rng.integers(1, 7)), int(rng.integers(1, 40)), draw_options(rng, kind)
    shape = (batches,)
    if name == SEQUENCE:
        options["time_major"] = rng.random() < 0.5
        shape = recurrent.sequence_shape(rng, options["time_major"], batches)
    tensors = layer(rng, kind, batches, depth, full)
    x, intermediates = Spec((*shape, depth)), []
    if kind == "integer":
        x = Spec(x.shape, np.int8, scale=0.02, zero_point=rng.integers(-128, 128))
        intermediates = [Spec((0,), np.int16, scale=rng.uniform(2e-4, 8e-4)) for _ in range(4)]
        intermediates.append(Spec((0,), np.int8, scale=0.007, zero_point=rng.integers(-20, 20)))
    output = dataclasses.replace(tensors[17], name="output", variable=False)
    return {
        "name": name,
        "inputs": [x, *tensors],
        "outputs": output,
        "options": options,
        "intermediates": intermediates,
    }


@pytest.mark.parametrize("full", [False, True])
@pytest.mark.parametrize("kind", recurrent.STORED)
@pytest.mark.parametrize("name", ["LSTM", SEQUENCE])
def test_drawn_layers(name, kind, full):
    rng = np.random.default_rng(1)
    for _ in range(12 if kind == "integer" else 5):
        case = draw(rng, name, kind, full)
        assert_matches_peer(one_op(**case), draw_feeds(rng, case["inputs"]))


@pytest.mark.parametrize("at", range(5))
def test_an_intermediate_with_the_scale_0_saturates_as_a_tiny_one_does(at):
    rng, results = np.random.default_rng(1), []
    case = draw(rng, SEQUENCE, "integer", full=True)
    feeds = draw_feeds(rng, case["inputs"])
    for scale in (0, 1e-30):
        case["intermediates"][at] = dataclasses.replace(case["intermediates"][at], scale=scale)
        results.append(recurrent.invokes(Interpreter(model_content=one_op(**case)), feeds))
    np.testing.assert_equal(*results)


@pytest.mark.parametrize("kind", ["hybrid", "integer"])
def test_the_integer_product_of_other_cpus(kind, monkeypatch):
    monkeypatch.setattr(integer_simd, "HAS_BYTE_DOT", not integer_simd.HAS_BYTE_DOT)
    monkeypatch.setattr("litejit.interpreter.shared_model.STAMP", os.urandom(8).hex())  # as another CPU has
    rng = np.random.default_rng(11)
    for _ in range(4):
        case = draw(rng, SEQUENCE, kind, full=True)
        assert_matches_peer(one_op(**case), draw_feeds(rng, case["inputs"]))


@pytest.mark.parametrize("stop", [3, None])
@pytest.mark.parametrize("kind", recurrent.STORED)
def test_fed_weights_give_what_constants_give(kind, stop):
    """With `stop`, only some gates of one matrix are fed."""
    rng = np.random.default_rng(2)
    case = draw(rng, SEQUENCE, kind, full=True)
    feeds = draw_feeds(rng, case["inputs"])
    inputs, arrays = recurrent.fed(case["inputs"][:stop])
    interpreter = Interpreter(model_content=one_op(**case | {"inputs": inputs + case["inputs"][len(inputs) :]}))
    actual = recurrent.invokes(interpreter, [feed + arrays for feed in feeds])
    recurrent.assert_same(actual, recurrent.peer_results(one_op(**case), feeds))


@pytest.mark.parametrize("bits", [0, 4, 6])
def test_integer_squashing_of_every_value(bits):
    """With no weights and a scale of one, the biases are the gates, and the cell state shows their squashed values."""
    rng = np.random.default_rng(3)
    cells, every = 2048, rng.permuted(np.tile(np.arange(-(2**15), 2**15, dtype=np.int32), (4, 1)), axis=1)
    zeros = [Spec.constant(np.zeros((cells, 1), np.int8), scale=2.0**-6)] * 8
    projection = integers(rng, (1, cells), np.int8, 1, 0.05)
    byte = {"dtype": np.int8, "scale": 2.0**-6}
    memory = state(1, cells, dtype=np.int16, scale=2.0 ** (bits - 15))
    for biases in np.split(every, 2**16 // cells, axis=1):
        inputs = [Spec((1, 1), **byte), *zeros, *[None] * 3, *biases, projection, None, state(1, 1, **byte), memory]
        model = one_op("LSTM", inputs, Spec((1, 1), **byte), intermediates=[Spec((0,), np.int8, scale=2.0**-7)] * 5)
        assert_matches_peer(model, [[np.zeros((1, 1), np.int8)]] * 3)


@pytest.mark.parametrize(("kind", "gates"), [("float", [5, 6, 7, 8]), ("hybrid", [6, 8])])
def test_diagonal_recurrent_weights(kind, gates):
    rng = np.random.default_rng(4)
    for _ in range(3):
        case = draw(rng, SEQUENCE, kind, full=False)
        inputs = case["inputs"]
        for at in gates:
            inputs[at] = inputs[at] and floats(rng, inputs[at].shape[0])
        assert_matches_peer(one_op(**case), draw_feeds(rng, inputs))


def test_8x8_to_8_bits():
    rng = np.random.default_rng(5)
    for _ in range(8):
        case = draw(rng, "LSTM", "integer", full=True)
        inputs = case["inputs"]
        for at in (1, 5, 9, 10, 11, 12, 20):
            inputs[at] = None
        inputs[17] = inputs[17] or integers(rng, inputs[16].shape[0], np.int32, 5000, 1)
        inputs[19] = dataclasses.replace(inputs[19], scale=2.0**-15)
        case["intermediates"] = [
            Spec((0,), np.int8, scale=scale * rng.uniform(0.5, 1.5), zero_point=rng.integers(-20, 20))
            for scale in (0.002, 0.05, 0.02) * 4
        ]
        assert_matches_peer(one_op(**case), draw_feeds(rng, inputs))


def bidirectional(rng, kind, auxiliary, merge, time_major, batches):
    shape, depth, extra = recurrent.sequence_shape(rng, time_major, batches), 9, 9 if auxiliary == "stacked" else 5
    forward = layer(rng, kind, batches, depth, full=True)
    # LiteRT needs both directions to have the same sizes.
    backward = [
        Spec.constant(rng.permuted(each.data), scale=each.scale) if each and not each.variable else each
        for each in forward
    ]
    extra_weights = [
        each and weights(rng, kind, each.shape[0], extra) if auxiliary == "weighted" else None
        for each in forward[:4] + backward[:4]
    ]
    inputs = [Spec((*shape, depth)), *forward[:17], *backward[:17], *forward[17:19], *backward[17:19]]
    inputs += [Spec((*shape, extra)) if auxiliary else None, *extra_weights]
    return inputs, draw_options(rng, kind) | {"merge_outputs": merge, "time_major": time_major}


@pytest.mark.parametrize("auxiliary", [None, "stacked", "weighted"])
@pytest.mark.parametrize("kind", ["float", "hybrid"])
@pytest.mark.parametrize(("merge", "time_major"), [(False, False), (False, True), (True, True)])
def test_bidirectional(kind, auxiliary, merge, time_major):
    rng = np.random.default_rng([6, merge, time_major])
    inputs, options = bidirectional(rng, kind, auxiliary, merge, time_major, batches=3)
    model = one_op("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, [Spec(())] * (2 - merge), options)
    assert_matches_peer(model, draw_feeds(rng, inputs))


def test_merged_batch_major_outputs_are_the_separate_ones_side_by_side():
    """LiteRT cannot be asked: it runs past the end of its state here."""
    rng = np.random.default_rng(7)
    inputs, options = bidirectional(rng, "float", None, False, False, batches=3)
    feeds = draw_feeds(rng, inputs, 1)
    separate = recurrent.peer_results(one_op("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, [Spec(())] * 2, options), feeds)
    model = one_op("BIDIRECTIONAL_SEQUENCE_LSTM", inputs, Spec(()), options | {"merge_outputs": True})
    merged = recurrent.invokes(Interpreter(model_content=model), feeds)
    recurrent.assert_same(merged, [np.concatenate(separate[:2], axis=2), *separate[2:]])


@pytest.mark.parametrize(("variable", "fed"), [(False, False), (True, False), (True, True)])
@pytest.mark.parametrize("quantized", [False, True])
def test_basic_kernel(quantized, variable, fed):
    rng = np.random.default_rng(8)
    for _ in range(4):
        batches, depth, cells = (int(size) for size in rng.integers(1, [6, 40, 50]))
        kernel, bias = weights(rng, "float", 4 * cells, depth + cells), floats(rng, 4 * cells)
        byte, short = {}, {}
        if quantized:
            byte, short = {"dtype": np.uint8, "scale": 2.0**-7, "zero_point": 128}, {"dtype": np.int16, "scale": 2**-11}
            kernel = Spec.constant(rng.integers(0, 256, kernel.shape, np.uint8), scale=0.01, zero_point=119)
            bias = integers(rng, 4 * cells, np.int32, 5000, 0.01 / 128)
        previous, memory = (Spec((batches, cells), variable=variable, **form) for form in (byte, short))
        inputs = [Spec((batches, depth), **byte), previous, kernel, bias, memory]
        inputs = recurrent.fed(inputs)[0] if fed else inputs
        options = {"kernel_type": "BASIC", "fused_activation_function": "TANH"}
        model = one_op("LSTM", inputs, [Spec((), **form) for form in (byte, short) * 2], options, version=2)
        first, *later = draw_feeds(rng, inputs)
        first[1:] = [kernel.data, bias.data] if fed else first[1:]
        assert_matches_peer(model, [first, *(feed[:1] for feed in later)])


@pytest.mark.parametrize("shape", [(9, 40, 200), (2, 1, 3000)])
def test_two_threads(shape):
    rng = np.random.default_rng(9)
    inputs = [Spec(shape), *layer(rng, "float", shape[0], shape[2], full=False)]
    model = one_op(SEQUENCE, inputs, Spec(()), {"fused_activation_function": "TANH"})
    assert_matches_peer(model, draw_feeds(rng, inputs, 2), threads=2)


@pytest.mark.parametrize("shape", [(0, 3, 4), (2, 0, 4)])
def test_empty_input(shape):
    inputs = [Spec(shape), *layer(np.random.default_rng(10), "float", shape[0], 4, full=False)]
    model = one_op(SEQUENCE, inputs, Spec(()))
    output, *states = recurrent.invokes(Interpreter(model_content=model), [[np.zeros(shape, np.float32)]])
    assert output.shape == (*shape[:2], inputs[4].shape[0])
    assert not any(each.any() for each in states)


@pytest.mark.parametrize(
    ("at", "change", "message"),
    [
        (0, {"shape": (2, 3)}, "rank 3"),
        (2, None, "forget gate's weights"),
        (3, {"shape": (1, 1), "data": [[1]]}, "must have the shape"),
        (7, {"dtype": np.int16}, "must be int8"),
        (10, None, "peephole"),
        (14, {"dtype": np.int16}, "must be int32"),
        (16, None, "projection weights"),
        (18, {"variable": False}, "must be a variable"),
        (18, {"shape": (1000, 1)}, "output state"),
        (19, {"scale": 0.001}, "power of two"),
        (22, None, "cell gate's layer norm"),
    ],
)
def test_bad_inputs(at, change, message):
    case = draw(np.random.default_rng(11), SEQUENCE, "integer", full=True)
    case["inputs"][at] = change and dataclasses.replace(case["inputs"][at], **change)
    with pytest.raises(RuntimeError, match=message):
        Interpreter(model_content=one_op(**case)).allocate_tensors()


@pytest.mark.parametrize(
    ("change", "message"),
    [({"intermediates": []}, "0 intermediates"), ({"options": {"cell_clip": -1.0}}, "must not be negative")],
)
def test_bad_nodes(change, message):
    case = draw(np.random.default_rng(12), "LSTM", "integer", full=False)
    with pytest.raises(RuntimeError, match=message):
        Interpreter(model_content=one_op(**case | change)).allocate_tensors()
