"""Reading and writing sound files."""

import subprocess
import sys

import numpy as np
import pytest
from generated import CONVERTED_MODELS, dump, enum_names, fb, load, make

from litejit.models import Spec, one_op
from litejit.schema import Blockwise, read, write
from oracle import peer

WEIGHTS = np.arange(4, dtype=np.float32)


def add_model():
    return load(one_op("ADD", [Spec((4,)), WEIGHTS], Spec((4,)), {"fused_activation_function": "RELU"}))


def ints(vector):
    return () if vector is None else tuple(map(int, vector))


def assert_same(ours, theirs):
    assert ours.description == (theirs.description or b"").decode()
    assert ours.metadata == {item.name.decode(): bytes(theirs.buffers[item.buffer].data) for item in theirs.metadata}
    for signature, other in zip(ours.signatures, theirs.signatureDefs or (), strict=True):
        assert (signature.key, signature.subgraph) == (other.signatureKey.decode(), other.subgraphIndex)
        assert signature.inputs == {item.name.decode(): item.tensorIndex for item in other.inputs}
        assert signature.outputs == {item.name.decode(): item.tensorIndex for item in other.outputs}
    for subgraph, graph in zip(ours.subgraphs, theirs.subgraphs, strict=True):
        assert (subgraph.inputs, subgraph.outputs) == (ints(graph.inputs), ints(graph.outputs))
        for tensor, other in zip(subgraph.tensors, graph.tensors, strict=True):
            assert (tensor.name, tensor.shape) == (other.name.decode(), ints(other.shape))
            assert (tensor.type, tensor.has_rank) == (enum_names(fb.TensorType)[other.type], other.hasRank)
            assert (tensor.shape_signature or ()) == ints(other.shapeSignature)
            assert ints(tensor.data) == ints(theirs.buffers[other.buffer].data)
        for operator, other in zip(subgraph.operators, graph.operators, strict=True):
            code = theirs.operatorCodes[other.opcodeIndex]
            name = code.customCode.decode() if code.customCode else enum_names(fb.BuiltinOperator)[code.builtinCode]
            assert (operator.name, operator.version) == (name, code.version)
            assert (operator.inputs, operator.outputs) == (ints(other.inputs), ints(other.outputs))
            assert tuple(operator.options.raw) == ints(other.customOptions)


@pytest.mark.parametrize("path", CONVERTED_MODELS, ids=lambda path: path.stem)
def test_converted_models_read_and_write_back(path):
    original = path.read_bytes()
    model = read(original)
    assert_same(model, load(original))
    written = write(model)
    assert_same(model, load(written))
    assert_same(read(written), load(original))
    assert peer.Interpreter(model_content=written).get_signature_list().keys() == {s.key for s in model.signatures}


def test_constants_are_aligned_read_only_views():
    constants = [np.ones(size, np.int8) for size in (1, 3, 17)] + [WEIGHTS]
    file = np.frombuffer(one_op("Sink", constants, Spec(())), np.uint8).copy()
    for tensor in read(file).subgraphs[0].tensors[:4]:
        assert (tensor.data.ctypes.data - file.ctypes.data) % 16 == 0
        assert np.shares_memory(tensor.array(), file)
        assert not tensor.array().flags.writeable
    assert file.flags.writeable


def test_a_misaligned_file_gives_aligned_arrays():
    file = np.frombuffer(b"\0" + dump(add_model()), np.uint8)[1:]
    array = read(file).subgraphs[0].tensors[1].array()
    assert array.flags.aligned
    np.testing.assert_array_equal(array, WEIGHTS)


def test_a_shared_buffer_stays_shared():
    model = add_model()
    model.subgraphs[0].tensors.append(model.subgraphs[0].tensors[1])
    tensors = load(write(read(dump(model)))).subgraphs[0].tensors
    assert tensors[1].buffer == tensors[3].buffer != 0


def test_buffers_and_options_after_the_flatbuffer():
    model = load(one_op("Tail", [WEIGHTS], Spec(())))
    model.buffers[1] = make(fb.BufferT, offset=1024, size=16)
    operator = model.subgraphs[0].operators[0]
    operator.largeCustomOptionsOffset, operator.largeCustomOptionsSize = 1040, 3
    file = dump(model).ljust(1024, b"\0") + WEIGHTS.tobytes() + b"abc"
    (subgraph,) = read(file).subgraphs
    np.testing.assert_array_equal(subgraph.tensors[0].array(), WEIGHTS)
    assert subgraph.operators[0].options.raw == b"abc"
    with pytest.raises(ValueError, match="truncated"):
        read(file[:-1])


def test_a_zip_may_follow_the_model():
    assert read(dump(add_model()) + b"PK\x03\x04labels").subgraphs[0].operators[0].name == "ADD"


@pytest.mark.parametrize(("short", "long", "name"), [(18, 0, "MUL"), (0, 18, "MUL"), (127, 150, "GELU")])
def test_either_code_field_names_the_op(short, long, name):
    model = add_model()
    model.operatorCodes[0] = make(fb.OperatorCodeT, deprecatedBuiltinCode=short, builtinCode=long)
    assert read(dump(model)).subgraphs[0].operators[0].name == name


@pytest.mark.parametrize("table", [None, make(fb.MulOptionsT, fusedActivationFunction=1)])
def test_an_absent_or_foreign_options_table_gives_defaults(table):
    model = add_model()
    operator = model.subgraphs[0].operators[0]
    operator.builtinOptions, operator.builtinOptionsType = table, fb.BuiltinOptions.MulOptions if table else 0
    options = read(dump(model)).subgraphs[0].operators[0].options
    assert options == {"fused_activation_function": "NONE", "pot_scale_int16": True}


def read_quantization(**fields):
    model = add_model()
    model.subgraphs[0].tensors[0].quantization = make(fb.QuantizationParametersT, **fields)
    return read(write(read(dump(model)))).subgraphs[0].tensors[0].quantization


def test_a_vector_is_quantized_along_its_only_axis():
    quantization = read_quantization(scale=[1, 2, 3, 4], zeroPoint=[0, 0, 0, -5], quantizedDimension=3)
    assert (quantization.scales.dtype, quantization.scales.tolist()) == (np.float32, [1, 2, 3, 4])
    assert (quantization.zero_points.dtype, quantization.zero_points.tolist()) == (np.int64, [0, 0, 0, -5])
    assert quantization.axis == 0


def test_a_range_without_a_scale_is_not_quantization():
    assert read_quantization(min=[0.0], max=[6.0], scale=[]) is None


def test_blockwise_quantization():
    details = make(fb.BlockwiseQuantizationT, scales=1, zeroPoints=-1, blockSize=32)
    assert read_quantization(detailsType=2, details=details).block == Blockwise(1, -1, 32)
    details.blockShape = [2]
    assert read_quantization(detailsType=2, details=details).block.shape == (2,)


def test_multi_axis_quantization_loads_with_no_scale_to_compute_with():
    model = add_model()
    model.subgraphs[0].tensors[0].quantization = make(fb.QuantizationParametersT, detailsType=3)
    assert read(dump(model)).subgraphs[0].tensors[0].quantization.scales.size == 0


def test_reading_imports_only_numpy():
    script = (
        "import sys, litejit.schema as schema; schema.read(open(sys.argv[1], 'rb').read());"
        "print({'flatbuffers', 'ml_dtypes', 'numba'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", script, CONVERTED_MODELS[0]], text=True).strip() == "set()"
