"""The peer must run what the builder builds."""

import numpy as np
import pytest
from flatbuffers import flexbuffers
from generated import load

from litejit.models import ModelBuilder, Spec, one_op
from litejit.schema import read
from oracle import peer, run_peer

X = np.arange(-2, 2, dtype=np.float32).reshape(1, 2, 2, 1)
IMAGE = Spec(X.shape)


@pytest.mark.parametrize(
    ("name", "more_inputs", "outputs", "options", "expected"),
    [
        ("ADD", [1.0], IMAGE, {"fused_activation_function": "RELU"}, [np.maximum(X + 1, 0)]),
        ("CONV_2D", [[[[[2.0]]]], [1.0]], IMAGE, None, [2 * X + 1]),
        ("DEPTHWISE_CONV_2D", [[[[[2.0]]]], [1.0]], IMAGE, None, [2 * X + 1]),
        ("FULLY_CONNECTED", [[[3.0]], None], Spec((4, 1)), None, [3 * X.reshape(4, 1)]),
        ("MAX_POOL_2D", [], IMAGE, None, [X]),
        ("ARG_MAX", [np.int32(1)], Spec((1, 2, 1), np.int64), None, [X.argmax(1)]),
        ("SHAPE", [], Spec((4,), np.int32), None, [np.int32(X.shape)]),
        ("PACK", [X], Spec((2, *X.shape)), None, [np.stack([X, X])]),
        ("UNPACK", [], [Spec((1, 2, 1))] * 2, {"axis": 1}, [X[:, 0], X[:, 1]]),
        ("RESHAPE", [], Spec((4,)), {"new_shape": [-1]}, [X.ravel()]),
    ],
)
def test_one_op_runs_with_default_options(name, more_inputs, outputs, options, expected):
    for actual, array in zip(run_peer(one_op(name, [IMAGE, *more_inputs], outputs, options), X), expected, strict=True):
        np.testing.assert_array_equal(actual, array, strict=True)


def test_per_channel_quantization():
    weights = Spec.constant([[1, 2], [3, -4]], np.int8, scale=[0.5, 2], axis=1)
    (values,) = run_peer(one_op("DEQUANTIZE", [weights], Spec((2, 2)), version=5))
    assert values.tolist() == [[0.5, 4], [1.5, -8]]


def test_tensor_details():
    spec = Spec((1, 3), np.uint8, scale=0.5, zero_point=7, name="x", signature=(-1, 3))
    (details,) = peer.Interpreter(model_content=one_op("DEQUANTIZE", [spec], Spec((1, 3)))).get_input_details()
    assert (details["name"], details["dtype"], details["quantization"]) == ("x", np.uint8, (0.5, 7))
    assert details["shape_signature"].tolist() == [-1, 3]


def test_variables_and_intermediates_are_not_inputs():
    inputs = [Spec((2,), variable=True), Spec((2,)), Spec.constant([-8, 7], "INT4")]
    (graph,) = load(one_op("Op", inputs, Spec(()), version=3, intermediates=[Spec((0,))])).subgraphs
    assert (graph.inputs.tolist(), graph.operators[0].intermediates.tolist()) == ([1], [4])
    assert [tensor.isVariable for tensor in graph.tensors[:2]] == [True, False]


def test_subgraphs_and_signatures():
    scalar = Spec((), np.int32)
    main = ModelBuilder()
    condition, body = main.subgraph(), main.subgraph()
    condition.output(condition.op("LESS", [scalar, np.int32(100)], Spec((), bool)))
    before = body.input(scalar)
    after = body.op("ADD", [before, before], scalar)
    body.output(after)
    body.signature("double", {"x": before}, {"y": after})
    options = {"cond_subgraph_index": condition.index, "body_subgraph_index": body.index}
    main.output(main.op("WHILE", [scalar], scalar, options))
    model = main.build()

    assert run_peer(model, np.int32(3)) == [192]
    assert peer.Interpreter(model_content=model).get_signature_runner("double")(x=np.array(4, np.int32)) == {"y": 8}


@pytest.mark.parametrize(
    ("options", "raw"),
    [(None, b""), (b"abc", b"abc"), ({}, flexbuffers.Dumps({})), ({"a": 1}, flexbuffers.Dumps({"a": 1}))],
)
def test_custom_option_bytes(options, raw):
    model = load(one_op("ADD", [], Spec(()), options, form="custom"))
    stored = model.subgraphs[0].operators[0].customOptions
    assert (model.operatorCodes[0].customCode, b"" if stored is None else bytes(stored)) == (b"ADD", raw)


@pytest.mark.parametrize("name", ["RandomUniform", "FlexRandomUniform"])
def test_flex_form(name):
    (node,) = read(one_op(name, [], Spec(()), {"seed": 3, "dtype": np.float16}, form="flex")).subgraphs[0].operators
    assert (node.name, node.is_custom, node.options) == ("FlexRandomUniform", True, {"seed": 3, "dtype": "FLOAT16"})


@pytest.mark.parametrize(
    ("name", "keywords", "message"),
    [
        ("CONV_2D", {"options": {"stride": 2}}, "no option 'stride'; it has padding, stride_w"),
        ("CONV_2D", {"options": {"padding": "same"}}, "padding must be one of SAME, VALID"),
        ("CONV_2D", {"options": {"stride_w": 1.5}}, "stride_w must be an integer"),
        ("CONV_2D", {"options": {"stride_w": 2**31}}, "stride_w cannot hold"),
        ("NEG", {"options": {"axis": 0}}, "it has none"),
        ("Conv", {"form": "builtin"}, "not a builtin"),
        ("Conv", {"form": "other"}, "form must be"),
        ("NEG", {"intermediates": [Spec((3,), data=[1, 2])]}, "2 values do not fill"),
    ],
)
def test_mistakes(name, keywords, message):
    with pytest.raises(ValueError, match=message):
        one_op(name, [IMAGE], IMAGE, **keywords)
