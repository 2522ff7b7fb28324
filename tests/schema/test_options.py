"""Custom and Flex options."""

import struct

import numpy as np
import pytest
from flatbuffers import flexbuffers
from generated import CONVERTED_MODELS

from litejit.models import Spec, one_op
from litejit.schema import Limits, Options, custom_options, flex_options, read
from litejit.schema._flexbuffer import encode_strings

VALUES = {
    "ints": (0, -1, 300, -(2**40), 2**63 - 1),
    "floats": (0.5, 0.1),
    "flag": True,
    "nothing": None,
    "text": "é" * 300,
    "blob": b"\0\xff",
    "nested": {"text": "", "inner": ((), {})},
}
ATTRIBUTES = {
    "seed": -(2**63),
    "rate": 0.25,
    "flag": False,
    "name": "a\udcff",
    "T": "BFLOAT16",
    "sizes": (1, -1),
    "rates": (0.5, 2.0),
    "types": ("INT64", "STRING"),
    "shapes": ((2, -1), (), None),
    "none": (),
    "shape": None,
}


def node_def_value(value):
    """The attribute whose AttrValue is these hex bytes."""
    value = bytes.fromhex(value)
    entry = b"\x0a\x01k\x12" + bytes([len(value)]) + value
    return Options(raw=encode_strings(b"Op", b"\x2a" + bytes([len(entry)]) + entry), flex=True)["k"]


def test_reads_what_the_library_writes():
    options = Options(raw=bytes(flexbuffers.Dumps(VALUES)))
    assert options == VALUES
    assert options["flag"] is True


def test_reads_typed_fixed_and_indirect_values():
    builder = flexbuffers.Builder(share_strings=True)
    with builder.Map():
        builder.TypedVectorFromElements("typed", [-1, 70000])
        builder.TypedVectorFromElements("flags", [True, False])
        builder.FixedTypedVectorFromElements("fixed", [1.5, 2.5, 3.5])
        builder.IndirectInt("int", -7)
        builder.IndirectUInt("uint", 2**64 - 1)
        builder.IndirectFloat("float", 0.1)
        builder.VectorFromElements("shared", ["x" * 100] * 100)
    raw = bytes(builder.Finish())
    expected = {
        key: tuple(value) if isinstance(value, list) else value for key, value in flexbuffers.Loads(raw).items()
    }
    assert Options(raw=raw) == expected


def test_numpy_values_and_types_are_written_plainly():
    raw = custom_options({"n": np.int64(3), "v": np.arange(2), "dtype": np.int32}).raw
    assert flexbuffers.Loads(raw) == {"n": 3, "v": [0, 1], "dtype": 2}


def test_bytes_outside_utf8_come_back():
    values = {"model": "a\udcff", "list": ("\udc80",)}
    assert Options(raw=custom_options(values).raw) == values


def test_is_a_read_only_mapping():
    options = Options({"a": 1})
    assert (options.raw, options.get("b", 2), Options(), repr(options)) == (b"", 2, {}, "Options({'a': 1})")
    with pytest.raises(KeyError):
        options["b"]
    with pytest.raises(TypeError):
        options["b"] = 2


@pytest.mark.parametrize("raw", [struct.pack("<3i", 1, 2, 2), bytes(flexbuffers.Dumps(["a", "b"])), b"\x01"])
def test_other_bytes_fail_only_as_a_mapping(raw):
    options = read(one_op("Raw", [], Spec(()), raw)).subgraphs[0].operators[0].options
    assert options.raw == raw
    assert repr(raw) in repr(options)
    with pytest.raises(ValueError, match="not a FlexBuffer map"):
        options.get("a")


def test_option_depth_limit():
    model = one_op("Deep", [], Spec(()), {"a": {"b": [1]}})
    assert read(model, Limits(option_depth=3)).subgraphs[0].operators[0].options == {"a": {"b": (1,)}}
    with pytest.raises(ValueError, match="option_depth limit of 2"):
        dict(read(model, Limits(option_depth=2)).subgraphs[0].operators[0].options)


def test_shared_vectors_cannot_multiply_the_work():
    # Thirty vectors, each holding the one before it twice, spell a billion values.
    vector = flexbuffers.Type.VECTOR << 2
    raw = bytes([2, 0, 0, 0, 0] + [2, 5, 6, vector, vector] * 30 + [4, vector, 1])
    with pytest.raises(ValueError, match="more values than the bytes can hold"):
        dict(Options(raw=raw))


def test_flex_attributes_round_trip():
    options = flex_options("Op", ATTRIBUTES)
    assert options == ATTRIBUTES
    assert flexbuffers.GetRoot(options.raw).AsVector[0].AsString == "Op"


@pytest.mark.parametrize("array", [np.float16(2), np.arange(6).reshape(2, 3), np.array([b"a", b""], object)])
def test_flex_tensors_round_trip(array):
    np.testing.assert_array_equal(flex_options("Op", {"value": np.asarray(array)})["value"], array, strict=True)


def test_flex_attributes_as_the_converter_writes_them():
    (path,) = (path for path in CONVERTED_MODELS if path.stem == "truncated_in_while_flex")
    operators = [operator for subgraph in read(path.read_bytes()).subgraphs for operator in subgraph.operators]
    options = next(operator.options for operator in operators if operator.name == "FlexTruncatedNormal")
    assert (options["dtype"], options["T"]) == ("FLOAT32", "INT32")
    assert type(options["seed"]) is type(options["seed2"]) is int


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("0a05 1a03 01ac02", (1, 300)),  # a packed list
        ("3a06 1202 0803 1200", (3, 0)),  # a shape
        ("5203 0a01 66", "f"),  # a function
        ("300b", "DT_11"),  # a type that models cannot have
        ("420b 0803 1204 1202 0803 3a01 07", [7, 7, 7]),  # a tensor of one repeated value
        ("420c 0803 1204 1202 0803 3a02 0102", [1, 2, 2]),  # a tensor without its equal tail
        ("4208 0801 1204 1202 0802", [0.0, 0.0]),  # a tensor without values
        ("4206 0813 6a02 8078", 1.0),  # the bits of a float16
    ],
)
def test_other_encodings_of_attributes(value, expected):
    actual = node_def_value(value)
    assert (actual.tolist() if isinstance(actual, np.ndarray) else actual) == expected


def test_a_flex_node_may_hold_a_map():
    assert read(one_op("FlexOp", [], Spec(()), {"seed": 1})).subgraphs[0].operators[0].options == {"seed": 1}


@pytest.mark.parametrize("raw", [custom_options(VALUES).raw, flex_options("Op", {**ATTRIBUTES, "t": np.eye(2)}).raw])
def test_mutated_options_parse_or_raise_value_error(raw):
    rng = np.random.default_rng(0)
    refused = 0
    for _ in range(2000):
        mutant = np.frombuffer(raw, np.uint8).copy()
        mutant[rng.integers(len(raw), size=2)] = rng.integers(256, size=2)
        try:
            dict(Options(raw=mutant.tobytes(), flex=True))
        except ValueError:
            refused += 1
    assert 0 < refused < 2000
