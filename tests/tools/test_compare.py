from dataclasses import replace

import numpy as np
import pytest
from commands import HOSTILE, chain, echo, error_of, litejit

from litejit import compare, run, schema
from litejit.models import ModelBuilder, Spec

RNG = np.random.default_rng(0)
WEIGHTS = RNG.normal(0, 0.25, (4, 16, 16)).astype(np.float32)
INPUTS = list(RNG.normal(size=(6, 4, 16)).astype(np.float32))


def activations(x, weights):
    found = [x]
    for at, each in enumerate(weights):
        found.append(np.maximum(found[-1] @ each.T, 0) if at == 1 else found[-1] @ each.T)
    return found


def float_model(weights=WEIGHTS):
    """Layer 1 has its activation in a node of its own."""
    model = ModelBuilder()
    x = model.input(Spec((4, 16), name="x"))
    for at, each in enumerate(weights):
        x = model.op("FULLY_CONNECTED", [x, each], Spec((4, 16), name=f"dense{at}"))
        x = model.op("RELU", [x], Spec((4, 16))) if at == 1 else x
    model.output(x)
    return model.build()


def quantized_model(weights=WEIGHTS, stretches=(1, 1, 1, 1), name=""):
    """Node 0 quantizes, so layer k is node k + 1. Its range is the calibrated one times `stretches[k]`."""
    ranges = [np.abs(each).max() for each in activations(np.concatenate(INPUTS), weights)]
    specs = [Spec((4, 16), np.int8, top * by / 127, name=name) for top, by in zip(ranges, (1, *stretches))]
    model = ModelBuilder()
    x = model.op("QUANTIZE", [Spec((4, 16), name="input")], specs[0])
    for at, each in enumerate(weights):
        scales = np.abs(each).max(1) / 127
        stored = Spec.constant(np.rint(each / scales[:, None]), np.int8, scale=scales)
        options = {"fused_activation_function": "RELU" if at == 1 else "NONE"}
        x = model.op("FULLY_CONNECTED", [x, stored], specs[at + 1], options)
    model.output(model.op("DEQUANTIZE", [x], Spec((4, 16))))
    return model.build()


def test_layers_are_paired_and_measured():
    report = compare(float_model(), model := quantized_model(stretches=(1, 1, 0.3, 1)), INPUTS)
    pairs = [(layer.index, layer.float_index) for layer in report.layers]
    assert pairs == [(0, None), (1, 0), (2, 2), (3, 3), (4, 4), (5, 4)] and not report.unpaired
    *_, inner, right = activations(np.concatenate(INPUTS), WEIGHTS)
    got = np.concatenate([array for x in INPUTS for array in run(model, [x]).arrays.values()])
    assert report.layers[-1].snr == pytest.approx(10 * np.log10((right**2).sum() / ((got - right) ** 2).sum()), 1e-4)
    assert report.agreement == np.mean(got.argmax(-1) == right.argmax(-1))
    steps = np.rint(inner / (0.3 * np.abs(inner).max() / 127))
    assert report.layers[3].clipped == np.mean((steps < -129) | (steps > 128))  # one step past the end is rounding


@pytest.mark.parametrize("layer", range(4))
@pytest.mark.parametrize("fault", ["clipped", "coarse", "wrong weights"])
def test_the_worst_node_is_the_broken_one_and_not_one_that_inherits_its_error(layer, fault):
    stretches, weights = [1.0] * 4, WEIGHTS.copy()
    stretches[layer] = {"clipped": 0.2, "coarse": 20}.get(fault, 1)
    weights[layer] *= -1 if fault == "wrong weights" else 1
    report = compare(float_model(), quantized_model(weights, stretches), INPUTS)
    assert report.worst.index == layer + 1 and not report.unpaired


def test_a_huge_channel_is_blamed_for_the_steps_that_wipe_out_the_others():
    weights = WEIGHTS.copy()
    weights[2, 0] *= 300
    weights[3, :, 0] = 0
    worst = compare(float_model(weights), quantized_model(weights), INPUTS).worst
    assert (worst.index, worst.magnified_by) == (3, 4) and worst.own_snr > 25 and worst.magnified_snr < 5


def biased_model(quantized):
    """A dense layer, a reshape, two more dense layers and a reshape. Each dense layer has a bias."""
    model, real, scale = ModelBuilder(), np.concatenate(INPUTS), 1 / 32

    def spec(name):
        return Spec((4, 16), np.int8, scale, name=name) if quantized else Spec((4, 16))

    x = model.input(spec("x"))
    for at, weights in enumerate(WEIGHTS[:3]):
        bias, step = WEIGHTS[3, at] * 4, np.abs(weights).max() / 127
        real = real @ weights.T + bias
        if quantized:
            weights = Spec.constant(np.rint(weights / step), np.int8, scale=step)
            bias = Spec.constant(np.rint(bias / (scale * step)), np.int32, scale=scale * step)
        scale = np.abs(real).max() / 127
        x = model.op("FULLY_CONNECTED", [x, weights, bias], spec(f"dense{at}"))
        x = x if at == 1 else model.op("RESHAPE", [x, np.int32([4, 16])], spec(f"reshaped{at}"))
    model.output(x)
    return model.build()


def rescaled(content, tensor_of, by):
    model = schema.read(content)
    (graph,) = model.subgraphs
    tensors, at = list(graph.tensors), tensor_of(graph.operators)
    quantization = tensors[at].quantization
    tensors[at] = replace(tensors[at], quantization=replace(quantization, scales=quantization.scales * np.float32(by)))
    return schema.write(replace(model, subgraphs=(replace(graph, tensors=tuple(tensors)),)))


@pytest.mark.parametrize("by", [0.25, 8])
@pytest.mark.parametrize("node", range(5))
def test_an_edited_scale_counts_against_the_node_that_writes_the_tensor(node, by):
    edited = rescaled(biased_model(True), lambda nodes: nodes[node].outputs[0], by)
    report = compare(biased_model(False), edited, INPUTS)
    assert report.worst.index == node
    assert [each.caused_by for each in report.layers] == [node if at == node + 1 else None for at in range(5)]
    assert node == 4 or f"node {node + 1} " in report.warnings[0]


@pytest.mark.parametrize("by", [0.25, 8])
def test_an_edited_scale_of_weights_counts_against_their_node(by):
    report = compare(biased_model(False), rescaled(biased_model(True), lambda nodes: nodes[3].inputs[1], by), INPUTS)
    assert report.worst.index == 3 and not report.warnings


def test_a_mean_that_cancels_to_0_is_not_the_worst():
    def centred(quantized):
        def spec(shape, top):
            return Spec(shape, np.int8, top / 127) if quantized else Spec(shape)

        model, keep = ModelBuilder(), {"keep_dims": True}
        x = model.input(spec((4, 16), 4))
        x = model.op("SUB", [x, model.op("MEAN", [x, np.int32([1])], spec((4, 1), 1), keep)], spec((4, 16), 4))
        x = model.op("SUB", [x, model.op("MEAN", [x, np.int32([1])], spec((4, 1), 1e-3), keep)], spec((4, 16), 40))
        model.output(x)
        return model.build()

    report = compare(centred(False), centred(True), INPUTS)
    assert report.worst.index == 3 and any(note.endswith("to their inputs: 2") for note in report.notes)


def test_a_wrong_value_that_resembles_a_later_layer_is_not_paired_with_it():
    def scaled(by):
        model = ModelBuilder()
        x = model.op("FULLY_CONNECTED", [Spec((4, 16)), WEIGHTS[0] * np.float32(by)], Spec((4, 16)))
        model.output(model.op("TANH", [model.op("MUL", [x, np.float32(0.25)], Spec((4, 16)))], Spec((4, 16))))
        return model.build()

    assert [layer.float_index for layer in compare(scaled(1), scaled(0.25), INPUTS).layers] == [0, 1, 2]


def test_models_in_the_wrong_order_get_a_warning():
    assert "give the float model first" in compare(quantized_model(), float_model(), INPUTS).warnings[0]


def test_a_model_has_no_error_beside_itself():
    report = compare(chain(), chain(), [np.ones((4, 8))])
    assert report.worst is None and "None of 3 paired layers" in report.html()


def test_the_command_takes_a_folder_and_draws_a_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "float.tflite").write_bytes(float_model())
    (tmp_path / "int8.tflite").write_bytes(quantized_model(stretches=(1, 20, 1, 1), name=HOSTILE))
    (tmp_path / "other.tflite").write_bytes(echo((3,)))
    (tmp_path / "inputs").mkdir()
    assert "holds no file" in error_of("compare", "float.tflite", "int8.tflite", "inputs")
    for at, x in enumerate(INPUTS):
        np.save(f"inputs/{at}.npy", x)
    (tmp_path / "inputs/README.md").touch()
    outcome = litejit("compare", "float.tflite", "int8.tflite", "inputs", "--html", "page.html", "--progress")
    assert "Node 2 (FULLY_CONNECTED) of int8.tflite adds the most" in outcome.out and "skipped 1 file" in outcome.out
    assert "6 of 6 inputs" in outcome.err and "\x1b" not in outcome.out
    page = (tmp_path / "page.html").read_text()
    assert "<script" not in page and all(f">{axis}</text>" in page for axis in ("Own SNR (dB)", "Values clipped (%)"))
    assert litejit("compare", "float.tflite", "int8.tflite", "inputs/0.npy", "--json").json["worst"]["index"] == 2
    assert "Warning: the inputs were random" in litejit("compare", "float.tflite", "int8.tflite").out
    assert "different inputs" in error_of("compare", "float.tflite", "other.tflite")
