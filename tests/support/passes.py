"""A model's IR as text, with a chosen few passes on."""

import inspect
import os
import re
from unittest import mock

import litejit
from litejit.compiler.passes.pipeline import PASSES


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
