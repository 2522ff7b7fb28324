"""Nodes that are the same for every sample move to the front, unless that would change what another node reads."""

import inspect

import numpy as np
from passes import skipping

import litejit
from litejit.compiler.passes.hoisting import hoist
from litejit.ir import Effects, Outline, Pending
from litejit.ir.printer import outline_text
from litejit.models import ModelBuilder, Spec
from litejit.opkit.settings import Settings

PURE = Effects(varies=False)


def test_what_no_draw_reaches_runs_once():
    nodes = [
        Pending("noise", (), (1,), effects=Effects(varies=True)),
        Pending("encode", (0,), (2,), effects=PURE),
        Pending("add", (1, 2), (3,), effects=PURE),
        Pending("scale by the variable", (3,), (4,), effects=Effects(False, reads={"gain"})),
        Pending("assign the variable", (2,), (), effects=Effects(False, writes={"gain"})),
        Pending("square", (2,), (5,), effects=PURE),
    ]
    before = Outline((), nodes, (4, 5))
    assert outline_text(before) == inspect.cleandoc("""
        t1 = pending  # noise
        t2 = pending t0  # encode
        t3 = pending t1, t2  # add
        t4 = pending t3  # scale by the variable
        pending t2  # assign the variable
        t5 = pending t2  # square
        return t4, t5""")
    assert outline_text(hoist(before, Settings())) == inspect.cleandoc("""
        t2 = pending t0  # encode
        t5 = pending t2  # square
        each sample:
        t1 = pending  # noise
        t3 = pending t1, t2  # add
        t4 = pending t3  # scale by the variable
        pending t2  # assign the variable
        return t4, t5""")


def test_the_samples_are_the_same_without_it():
    builder, row = ModelBuilder(), Spec([5])
    noise = builder.op("RANDOM_UNIFORM", [np.int32([5])], row)
    builder.output(builder.op("ADD", [noise, builder.op("NEG", [builder.input(row)], row)], row))
    arguments = builder.build(), [np.arange(5, dtype=np.float32)]
    (hoisted,) = litejit.sample(*arguments, count=9, seed=3, stack=True).arrays.values()
    with skipping("hoisting"):
        (plain,) = litejit.sample(*arguments, count=9, seed=3, stack=True).arrays.values()
    np.testing.assert_array_equal(hoisted, plain)
    assert ((hoisted + np.arange(5) >= 0) & (hoisted + np.arange(5) <= 1)).all() and hoisted.std(0).all()
