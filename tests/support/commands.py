"""Runs the command line in this process, and builds the small models that its tests share."""

import contextlib
import io
import json
import zipfile
from dataclasses import replace
from typing import NamedTuple

import flatbuffers
import numpy as np

from litejit import schema
from litejit.models import ModelBuilder, Spec, one_op
from litejit.tools.cli import main

HOSTILE = "<script>[bold]\x1b[2J\u202e:smile:"


class Outcome(NamedTuple):
    code: int
    out: str
    err: str

    @property
    def json(self):
        def refuse(constant):
            raise AssertionError(f"{constant} is not JSON")

        return json.loads(self.out, parse_constant=refuse)


def litejit(*arguments):
    with contextlib.redirect_stdout(io.StringIO()) as out, contextlib.redirect_stderr(io.StringIO()) as err:
        code = main([str(argument) for argument in arguments])
    return Outcome(code, out.getvalue(), err.getvalue())


def error_of(*arguments):
    """The one line that a failing command prints."""
    outcome = litejit(*arguments)
    assert (outcome.code, outcome.out) == (2, "")
    (line,) = outcome.err.splitlines()
    return line


def echo(shape, dtype=np.float32, **spec):
    """A model that hands its input "x" back as "y", and needs no kernel but a copy."""
    return one_op("SQUEEZE", [Spec(shape, dtype, name="x", **spec)], Spec((), dtype, name="y", **spec))


def chain(middle="TANH", name="y"):
    """Three nodes: ADD, then `middle`, then MUL."""
    model = ModelBuilder()
    x = model.input(Spec((4, 8), name="x"))
    shifted = model.op("ADD", [x, np.float32(0.5)], Spec((4, 8), name="shifted"))
    bent = model.op(middle, [shifted], Spec((4, 8), name="bent"))
    model.output(model.op("MUL", [bent, x], Spec((4, 8), name=name)))
    return model.build()


def counting_loop(step="ADD"):
    """While the count is below 5, x becomes tanh(x) combined with itself by `step`."""
    model = ModelBuilder()
    test, body = model.subgraph(), model.subgraph()
    count, _ = test.input(Spec((), np.int32)), test.input(Spec((4,)))
    test.output(test.op("LESS", [count, np.int32(5)], Spec((), bool)))
    count, x = body.input(Spec((), np.int32)), body.input(Spec((4,)))
    bent = body.op("TANH", [x], Spec((4,)))
    body.output(body.op("ADD", [count, np.int32(1)], Spec((), np.int32)), body.op(step, [bent, bent], Spec((4,))))
    options = {"cond_subgraph_index": test.index, "body_subgraph_index": body.index}
    model.output(model.op("WHILE", [np.int32(0), Spec((4,), name="x")], [Spec((), np.int32), Spec((4,))], options)[1])
    return model.build()


def with_metadata(content, *, mean=None, std=None, rate=None, labels=None, of_values=False):
    """Adds TFLITE_METADATA for the first input and output, and zips the labels onto the end."""
    builder = flatbuffers.Builder()

    def table(offsets, numbers=()):
        builder.StartObject(8)
        for slot, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        for slot, number in numbers:
            builder.PrependUint32Slot(slot, number, 0)
        return builder.EndObject()

    def vector(item):
        builder.StartVector(4, 1, 4)
        builder.PrependUOffsetTRelative(item)
        return builder.EndVector()

    source, result = {}, {}
    if mean is not None:
        floats = [builder.CreateNumpyVector(np.float32(values)) for values in (mean, std)]
        source[4] = vector(table({1: table(dict(enumerate(floats)))}, [(0, 1)]))
    if rate:
        source[3] = table({1: table({}, [(0, rate)])}, [(0, 4)])
    if labels:
        result[6] = vector(table({0: builder.CreateString("labels.txt")}, [(2, 2 + of_values)]))
    builder.Finish(table({3: vector(table({2: vector(table(source)), 3: vector(table(result))}))}), b"M001")
    file = io.BytesIO(
        schema.write(replace(schema.read(content), metadata={"TFLITE_METADATA": bytes(builder.Output())}))
    )
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr("labels.txt", "\r\n".join(labels or ()))
    return file.getvalue()
