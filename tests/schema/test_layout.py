"""Holds our table of the format against LiteRT's generated classes."""

import inspect
import re

import numpy as np
import pytest
from generated import dump, enum_names, fb, load

from litejit.models import ModelBuilder, Spec
from litejit.schema import BUILTIN_NAMES, TENSOR_TYPES, builtin_options, read
from litejit.schema._layout import (
    BLOCKWISE_DETAILS,
    ENUMS,
    INDEX_VECTORS,
    MULTI_AXIS_DETAILS,
    NUMBERS,
    OPTION_SLOTS,
    TABLES,
    fields,
)

GENERATED_ENUMS = {
    "TensorType": fb.TensorType,
    "Activation": fb.ActivationFunctionType,
    "Padding": fb.Padding,
    "Projection": fb.LSHProjectionType,
    "WeightsFormat": fb.FullyConnectedOptionsWeightsFormat,
    "LstmKernel": fb.LSTMKernelType,
    "Combiner": fb.CombinerType,
    "MirrorMode": fb.MirrorPadMode,
    "RngAlgorithm": fb.RngAlgorithm,
    "WindowFunction": fb.ReduceWindowFunction,
    "ComparisonDirection": fb.StablehloComparisonDirection,
    "ComparisonType": fb.StablehloComparisonType,
    "OptionsFormat": fb.CustomOptionsFormat,
}
UNIONS = {"builtin_options": enum_names(fb.BuiltinOptions), "builtin_options_2": enum_names(fb.BuiltinOptions2)}

# Builtins whose options table is not named after them.
OTHER_NAMES = {
    "Pool2D": "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D",
    "L2Norm": "L2_NORMALIZATION",
    "Reducer": "MEAN SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL",
    "SequenceRNN": "UNIDIRECTIONAL_SEQUENCE_RNN",
    "Conv3D": "CONV_3D CONV_3D_TRANSPOSE",
    "Random": "RANDOM_UNIFORM RANDOM_STANDARD_NORMAL MULTINOMIAL",
}


def class_name(table):
    if table not in OPTION_SLOTS:
        return table
    union, tag = OPTION_SLOTS[table]
    return UNIONS[union][tag]


def camel(name):
    return "".join(word.capitalize() for word in name.split("_"))


def attribute(name):
    return name[0] + camel(name)[1:]


def test_builtin_and_type_names():
    assert enum_names(fb.BuiltinOperator)[: len(BUILTIN_NAMES)] == BUILTIN_NAMES
    assert enum_names(fb.TensorType)[: len(TENSOR_TYPES)] == TENSOR_TYPES


@pytest.mark.parametrize("enum", ENUMS)
def test_enum_values(enum):
    names = ENUMS[enum][1]
    theirs = tuple(re.sub("^STABLEHLO_COMPARISON_[A-Z]+_", "", name) for name in enum_names(GENERATED_ENUMS[enum]))
    assert theirs[: len(names)] == names


def test_union_tags():
    assert fb.QuantizationDetails.BlockwiseQuantization == BLOCKWISE_DETAILS
    assert fb.QuantizationDetails.MultiAxisQuantization == MULTI_AXIS_DETAILS
    assert enum_names(fb.SparseIndexVector)[1:] == tuple(INDEX_VECTORS[tag] for tag in (1, 2, 3))


@pytest.mark.parametrize("table", [name for name in TABLES if not name.startswith("Bundle")])
def test_slots_types_and_defaults(table):
    name = class_name(table)
    for field in fields(table):
        adder = inspect.getsource(getattr(fb, f"{name}Add{camel(field.name)}"))
        stored, slot = re.search(r"Prepend(\w+)Slot\((\d+),", adder).groups()
        assert int(slot) == field.slot, field
        default = getattr(getattr(fb, name + "T")(), attribute(field.name))
        if field.kind == "number":
            assert (np.dtype(stored.lower()), default) == (NUMBERS[field.of], field.default), field
        elif field.kind == "enum":
            number, names = ENUMS[field.of]
            assert (np.dtype(stored.lower()), names[default]) == (NUMBERS[number], field.default), field
        else:
            assert stored == "UOffsetTRelative", field
        if field.kind in ("numbers", "array", "bytes", "view"):
            getter = inspect.getsource(getattr(getattr(fb, name), camel(field.name) + "AsNumpy"))
            assert np.dtype(re.search(r"(\w+)Flags, o\)", getter)[1].lower()) == NUMBERS[field.of], field


def test_every_builtin_has_its_own_options_table():
    expected = {}
    for table in (name for names in UNIONS.values() for name in names[1:]):
        stem = table.removesuffix("Options")
        is_left_out = stem in ("StablehloConvolution", "StablehloCustomCall", "StablehloDotGeneral")
        if vars(getattr(fb, table + "T")()) and not is_left_out:
            namesakes = [name for name in BUILTIN_NAMES if name.replace("_", "") == stem.upper()]
            expected |= dict.fromkeys(OTHER_NAMES.get(stem, "").split() or namesakes, table)
    assert {name: class_name(name) for name in OPTION_SLOTS} == expected


@pytest.mark.parametrize("name", OPTION_SLOTS)
def test_options_cross_with_the_generated_classes(name):
    samples = {"str": "text", "bytes": b"\x01\xff", "numbers": (3, -2)}
    values = {}
    for field in fields(name):
        if field.kind == "enum":
            values[field.name] = ENUMS[field.of][1][-1]
        elif field.kind == "number":
            is_flag = field.of == "bool"
            values[field.name] = not field.default if is_flag else 1 if "subgraph" in field.name else field.slot + 2
        else:
            values[field.name] = (1, 1) if "subgraph" in field.name else samples[field.kind]
    builder = ModelBuilder()
    builder.subgraph()
    builder.op(name, [], Spec(()), values)
    model = load(builder.build())

    operator = model.subgraphs[0].operators[0]
    table = operator.builtinOptions or operator.builtinOptions2
    assert set(vars(table)) == set(map(attribute, builtin_options(name)))
    assert read(dump(model)).subgraphs[0].operators[0].options == values
