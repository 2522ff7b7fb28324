"""Files that must be refused, and the unusual ones that must not."""

import functools
import io
import zipfile

import flatbuffers
import numpy as np
import pytest
from generated import CONVERTED_MODELS, dump, fb, load, make

from litejit.models import ModelBuilder, Spec, one_op
from litejit.schema import Blockwise, Limits, SparseDimension, Sparsity, read, write


def two_nodes():
    """Tensor 2 = input 0 + constant 1, and output 3 = -(tensor 2)."""
    builder = ModelBuilder()
    total = builder.op("ADD", [Spec((2, 3), name="x"), np.ones((2, 3), np.float32)], Spec((2, 3)))
    builder.output(builder.op("NEG", [total], Spec((2, 3))))
    builder.signature("f", {"x": 0}, {"y": 3})
    return builder.build()


def changed(path, value):
    """The two-node model with one field set. A path that starts with a dot starts in the subgraph."""
    model = load(two_nodes())
    *steps, name = ("subgraphs.0" + path if path.startswith(".") else path).split(".")
    table = functools.reduce(lambda at, step: at[int(step)] if step.isdigit() else getattr(at, step), steps, model)
    assert hasattr(table, name)
    setattr(table, name, value)
    return dump(model)


def zipped(name):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        archive.writestr(name, "{}")
    return file.getvalue()


def calls(*callees):
    """A model whose subgraph n calls subgraph callees[n]."""
    main = ModelBuilder()
    for builder, callee in zip([main, *(main.subgraph() for _ in callees)], callees):
        builder.op("CALL_ONCE", [], [], {"init_subgraph_index": callee})
    return main.build()


@pytest.mark.parametrize(
    ("file", "message"),
    [
        (b"", "empty"),
        (b"\x1c\0\0", "truncated"),
        (b"\n<!DOCTYPE html><html>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS pointer"),
        (zipped("model.tflite"), "zip archive"),
        (zipped("metadata.json"), "Keras"),
        (b"\x89HDF\r\n\x1a\n\0\0", "HDF5"),
        (b"\x08\x07\x12\x07pytorch", "ONNX"),
        (b"something else", "identifier"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_named(file, message):
    with pytest.raises(ValueError, match=message):
        read(file)


@pytest.mark.parametrize(
    ("path", "value", "message"),
    [
        ("version", 2, "schema version 2"),
        ("subgraphs", [], "no subgraph"),
        ("operatorCodes.0.builtinCode", 9999, "unknown builtin operator code 9999"),
        ("operatorCodes.0.builtinCode", 32, "custom operator without a name"),
        ("metadata", [make(fb.MetadataT, name="m", buffer=9)], "metadata buffer 9"),
        ("buffers.1.data", [0] * 23, "tensor 1 .* 23 bytes where 6 FLOAT32 values need 24"),
        ("signatureDefs.0.subgraphIndex", 1, "signature 'f': subgraph 1"),
        ("signatureDefs.0.inputs.0.tensorIndex", 4, "signature 'f': tensor index 4"),
        (".inputs", [-1], "inputs: tensor index -1"),
        (".outputs", [4], "outputs: tensor index 4"),
        (".inputs", [], r"node 0 \(ADD\): it reads tensor 0 \('x'\), which nothing produces"),
        (".operators", [], "outputs: nothing produces tensor 3"),
        (".tensors.0.shape", [2, -1], r"tensor 0 \('x'\): .* negative"),
        (".tensors.0.type", 99, "unknown TensorType code 99"),
        (".tensors.0.buffer", 2, "buffer 2 is out of range"),
        (".tensors.0.externalBuffer", 1, "external buffer"),
        (".tensors.0.quantization", make(fb.QuantizationParametersT, detailsType=2), "no details"),
        (".tensors.1.isVariable", True, "variable cannot have constant data"),
        (".operators.0.opcodeIndex", 2, "node 0: operator code 2"),
        (".operators.0.builtinOptions.fusedActivationFunction", 6, "node 0: .* Activation code 6"),
        (".operators.0.inputs", [0, -2], "tensor index -2"),
        (".operators.0.inputs", [0, 3], "nothing produces before it"),
        (".operators.0.outputs", [-1], "tensor index -1"),
        (".operators.0.outputs", [2, 2], "two of its outputs"),
        (".operators.0.intermediates", [4], "tensor index 4"),
        (".operators.1.outputs", [0], "an input of the subgraph"),
        (".operators.1.outputs", [1], "is a constant"),
        (".operators.1.outputs", [2], "both its input and its output"),
    ],
)
def test_inconsistent_models(path, value, message):
    with pytest.raises(ValueError, match=message):
        read(changed(path, value))


def test_two_writers():
    builder = ModelBuilder()
    builder.op("ABS", [0], builder.op("NEG", [Spec(())], Spec(())))
    with pytest.raises(ValueError, match=r"node 1 \(ABS\): .* also written by node 0"):
        read(builder.build())


def sparse(segments=(0, 1, 2), indices=(0, 2), order=(0, 1), block_map=(), rows=2, data=(1, 2)):
    levels = (SparseDimension(0, rows), SparseDimension(1, 0, segments, indices))
    return Spec((2, 3), data=data, sparsity=Sparsity(order, block_map, levels))


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        (Spec((2, 3), scale=[1, 1], zero_point=[0, 0, 0]), "2 scales but 3 zero points"),
        (Spec((2, 3), scale=[1, 1], axis=1), "2 scales for dimension 1"),
        (Spec((2, 3), scale=1, axis=2), "quantized dimension 2"),
        (Spec((2,), scale=1, axis=-1), "quantized dimension -1"),
        (Spec((2, 4), block=Blockwise(2, -1, 2)), "tensor index 2"),
        (Spec((2, 4), block=Blockwise(1, -1, 0)), "block size of 0"),
        (Spec((2, 4), block=Blockwise(1, -1, 0, (1, 0))), "positive size for each axis"),
        (Spec((2, 4), block=Blockwise(1, -1, 0, (2,))), "positive size for each axis"),
        (Spec((0, 2**30, 2**30)), "tensor_bytes limit"),
        (sparse(segments=(0, 2)), "segments"),
        (sparse(segments=(0, 3, 2)), "segments"),
        (sparse(segments=None), "neither dense"),
        (sparse(indices=(0, 3)), "index outside"),
        (sparse(indices=(-1, 0)), "index outside"),
        (sparse(order=(0, 0)), "traversal order"),
        (sparse(block_map=(2,)), "block map"),
        (sparse(rows=3), "size 3 where the shape needs 2"),
        (sparse(data=(1,)), "too short"),
    ],
)
def test_inconsistent_tensors(spec, message):
    with pytest.raises(ValueError, match=message):
        read(one_op("Sink", [spec], Spec(())))


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([-1], "too short"),
        ([2, 16, 20, 18, 0], "out of order"),
        ([2, 16, 17, 21, 0], "outside"),
        ([2, 0, 16, 16], "outside"),
        ([1, 12, 12], "1 strings where its shape needs 2"),
    ],
)
def test_bad_string_buffers(words, message):
    model = load(one_op("Sink", [[b"a", b"b"]], Spec(())))
    model.buffers[1].data = np.array(words, np.int32).view(np.uint8)
    with pytest.raises(ValueError, match=message):
        read(dump(model))


@pytest.mark.parametrize(
    ("callees", "message"),
    [((2,), "init_subgraph_index 2"), ((1, -1), "subgraph 1, node 0"), ((0,), "recursive"), ((1, 2, 1), "recursive")],
)
def test_bad_calls(callees, message):
    with pytest.raises(ValueError, match=message):
        read(calls(*callees))


@pytest.mark.parametrize(
    ("file", "limit", "needed"),
    [
        (two_nodes(), "tensor_bytes", 24),
        (two_nodes(), "rank", 2),
        (two_nodes(), "nodes", 2),
        (calls(1, 2), "subgraph_depth", 3),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_limits(file, limit, needed):
    read(file, Limits(**{limit: needed}))
    with pytest.raises(ValueError, match=f"{limit} limit of {needed - 1}"):
        read(file, Limits(**{limit: needed - 1}))


def test_tensors_that_need_no_producer():
    builder = ModelBuilder()
    x = builder.input(Spec((2,)))
    variable, empty, unused = map(builder.tensor, [Spec((2,), variable=True), Spec((0,)), Spec((), np.int32)])
    builder.op("CONCATENATION", [variable, empty, None], Spec((2,)))
    builder.op("RESHAPE", [x, unused], Spec((2,)), {"new_shape": [2]})
    builder.op("InPlace", [x], x)
    assert [node.inputs for node in read(builder.build()).subgraphs[0].operators] == [(1, 2, -1), (0, 3), (0,)]

    builder.op("RESHAPE", [x, builder.tensor(Spec((1,), np.int32))], Spec((2,)))
    with pytest.raises(ValueError, match=r"node 3 \(RESHAPE\): .* nothing produces"):
        read(builder.build())


def test_shared_tables_cannot_multiply_the_work():
    builder = flatbuffers.Builder()

    def repeated(table):
        builder.StartVector(4, 3000, 4)
        for _ in range(3000):
            builder.PrependUOffsetTRelative(table)
        return builder.EndVector()

    fb.TensorStart(builder)
    tensors = repeated(fb.TensorEnd(builder))
    fb.SubGraphStart(builder)
    fb.SubGraphAddTensors(builder, tensors)
    subgraphs = repeated(fb.SubGraphEnd(builder))
    fb.ModelStart(builder)
    fb.ModelAddVersion(builder, 3)
    fb.ModelAddSubgraphs(builder, subgraphs)
    builder.Finish(fb.ModelEnd(builder), b"TFL3")
    with pytest.raises(ValueError, match="far more data"):
        read(bytes(builder.Output()))


@pytest.mark.parametrize("path", CONVERTED_MODELS, ids=lambda path: path.stem)
def test_truncation_is_refused_unless_only_padding_is_lost(path):
    file = path.read_bytes()
    whole = write(read(file))
    for size in [*np.random.default_rng(0).integers(8, len(file), 100), *range(len(file) - 16, len(file))]:
        try:
            model = read(file[:size])
        except ValueError as error:
            assert "truncated" in str(error)
        else:
            assert write(model) == whole


@pytest.mark.parametrize("path", CONVERTED_MODELS, ids=lambda path: path.stem)
def test_a_mutated_file_is_refused_or_usable(path):
    rng = np.random.default_rng(0)
    file = np.fromfile(path, np.uint8)
    refused = 0
    for _ in range(400):
        mutant = file.copy()
        mutant[rng.integers(len(file), size=2)] = rng.choice([0, 1, 4, 127, 128, 255, rng.integers(256)], 2)
        try:
            model = read(mutant, Limits(tensor_bytes=1 << 20))
        except ValueError:
            refused += 1
            continue
        for subgraph in model.subgraphs:
            for tensor in subgraph.tensors:
                if tensor.data is not None and tensor.type not in ("RESOURCE", "VARIANT"):
                    assert tensor.array().shape == tensor.shape
            for operator in subgraph.operators:
                assert all(-1 <= index < len(subgraph.tensors) for index in operator.inputs + operator.outputs)
    assert 0 < refused < 400
