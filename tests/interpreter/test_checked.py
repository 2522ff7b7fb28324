"""Checked mode finds an op's mistakes that would otherwise be silent."""

import ctypes

import numpy as np
import pytest
from toy_ops import allocated, call, chain, counting_loop, increment_kernel, ints

from litejit import Op, OpError, custom_op
from litejit.jit import View
from litejit.models import Spec

FOUR = Spec([4], np.int32)


def faulty(prepare=None, eval=None):
    methods = {name: staticmethod(method) for name, method in (("prepare", prepare), ("eval", eval)) if method}
    op = custom_op("Faulty")(type("Faulty", (Op,), methods))
    return allocated(chain("Increment", "Faulty", "Increment", spec=FOUR), op, debug=True)


def test_a_kernel_that_leaves_its_array_is_named():
    interpreter = faulty(lambda node: node.run_parallel(increment_kernel, 5, node.inputs[0], node.output))
    with pytest.raises(OpError, match=r"node 1 .* kernel increment_kernel: IndexError"):
        interpreter.invoke()


@pytest.mark.parametrize("offset", [-4, 4])
def test_a_view_that_leaves_its_tensor_hits_a_guard(offset):
    def prepare(node):
        out = node.output.flat
        node.run_parallel(increment_kernel, 4, node.inputs[0], View(out.block, offset, out.shape, out.dtype))

    with pytest.raises(OpError, match=r"node 1 .*guard bytes"):
        faulty(prepare).invoke()


def test_a_python_op_that_overruns_hits_a_guard():
    with pytest.raises(OpError, match=r"node 1 .*guard bytes"):
        faulty(eval=lambda node: ctypes.memset(node.output.data.ctypes.data, 0, 17) and None).invoke()


def test_scratch_and_outputs_are_poisoned_on_every_invoke():
    scratch, seen = [], []

    def look(node):
        seen.append((np.isnan(scratch[-1].array()).all(), node.output.data.tolist()))
        scratch[-1].array()[:] = node.output.data[:] = 0

    interpreter = faulty(lambda node: scratch.append(node.scratch(9, np.float32)), look)
    interpreter.invoke()
    interpreter.invoke()
    assert seen == [(True, [-1] * 4)] * 2


@pytest.mark.parametrize("wrap_op", ["NativeWrap", "Wrap"])
@pytest.mark.parametrize("preserve", [False, True])
def test_sound_loops_and_in_place_ops_pass(wrap_op, preserve):
    keywords = {"debug": True, "experimental_preserve_all_tensors": preserve}
    loop = allocated(counting_loop(wrap_op), **keywords)
    assert [call(loop, ints(count)) for count in (7, 0, 3)] == [7, 0, 3]
    assert call(allocated(chain(*["Increment"] * 4, wrap_op), **keywords), ints(1)) == [5]
