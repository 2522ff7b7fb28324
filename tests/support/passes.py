"""A model's IR as text, with a chosen few passes on."""

import inspect
import os
import re
from unittest import mock

import numpy as np

import litejit
from litejit.compiler.passes.pipeline import PASSES
from litejit.models import ModelBuilder, Spec


def skipping(*names):
    return mock.patch.dict(os.environ, LITEJIT_SKIP_PASSES=",".join(names))


def ir_of(model, *passes):
    """Without the heading, and the notes that say which nodes each line came from."""
    with skipping(*(each.name for each in PASSES if each.name not in passes)):
        report = litejit.inspect(model, ir=True)
    assert report.ir, report.problem
    return re.sub(r"  # .*", "", report.ir).removeprefix("subgraph 0:\n")


def assert_rewrites(model, name, before, after):
    assert ir_of(model) == inspect.cleandoc(before)
    assert ir_of(model, name) == inspect.cleandoc(after)


def instruction_count(model):
    return sum(line.startswith("%") for line in litejit.inspect(model, ir=True).ir.splitlines())


def kinds_of(model, *passes):
    return [line.split(" = ")[1].split()[0] for line in ir_of(model, *passes).splitlines() if line.startswith("%")]


class ShortGraph:
    """Builds a model by calls such as `graph("MUL", x, 0.5)`, and keeps the arrays for its inputs."""

    def __init__(self):
        self.builder, self.arrays = ModelBuilder(), []

    def given(self, array):
        self.arrays.append(array)
        return self.builder.input(Spec(array.shape, array.dtype))

    def __call__(self, name, *inputs, rank=1, **options):
        kinds = {list: np.int32, float: lambda number: np.float32([number])}
        inputs = [kinds[type(x)](x) if type(x) in kinds else x for x in inputs]
        return self.builder.op(name, inputs, Spec([1] * rank), options)

    def build(self, *outputs):
        for output in outputs:
            self.builder.output(output)
        return self.builder.build()
