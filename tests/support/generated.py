"""Reads and writes models with LiteRT's generated classes, as a check on litejit.schema."""

from pathlib import Path

import flatbuffers
from ai_edge_litert import schema_py_generated as fb

CONVERTED_MODELS = sorted((Path(__file__).parents[1] / "data" / "schema").glob("*.tflite"))


def load(model_bytes):
    return fb.ModelT.InitFromPackedBuf(model_bytes, 0)


def dump(model):
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def make(cls, **fields):
    table = cls()
    for name, value in fields.items():
        assert hasattr(table, name), name
        setattr(table, name, value)
    return table


def enum_names(enum):
    """The names of a generated enum, in the order of their values."""
    by_value = {value: name for name, value in vars(enum).items() if not name.startswith("_")}
    return tuple(by_value[value] for value in range(len(by_value)))
