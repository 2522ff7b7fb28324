"""`check_op` passes sound ops, and finds each kind of fault."""

import itertools

import numpy as np
import pytest

from litejit import Op, OpError, custom_op, kernel
from litejit.models import Spec
from litejit.testing import check_op

X = np.arange(1, 41, dtype=np.float32)


@kernel
def reverse(part, x, out, stop):
    for i in range(part.start, min(part.stop, stop)):
        out[i] = x[x.size - 1 - i]


@kernel
def number_within_part(part, x, out, stop):
    for i in range(part.start, part.stop):
        out[i] = i - part.start


@kernel
def overrun(part, x, out, stop):
    out[stop] = 0


@kernel
def add_to_scratch(x, scratch, out):
    for i in range(x.size):
        out[i] = x[i] + scratch[i]
        scratch[i] = 0


def native(function, chosen=reverse, short=0, in_place=False):
    def prepare(node):
        (x,) = node.require(1)
        node.output.resize(x.shape)
        node.output.may_overwrite(*[x] * in_place)
        node.run_parallel(chosen, x.size, x, node.output, x.size - short)

    return custom_op("Native", prepare=prepare, pure=True)(function)


class Counter(Op):
    def init(self, options):
        self.count = 0

    def prepare(self, node):
        node.output.resize([1])

    def eval(self, node):
        self.count += 1
        node.output.data[:] = self.count

    def reset(self):
        self.count = 0

    def get_state(self):
        return {"count": np.array(self.count)}

    def set_state(self, state):
        self.count = int(state["count"])


def counter(**changes):
    return custom_op("Counter")(type("Changed", (Counter,), changes))


def shared_counter():
    numbers = itertools.count()

    def init(self, options):
        self.count = self.start = next(numbers)

    return counter(init=init, reset=lambda self: setattr(self, "count", self.start))


def prepare_and_drift(self, node):
    self.size = getattr(self, "size", 0) + 1
    node.output.resize([self.size])


def prepare_with_scratch(node):
    node.output.resize(X.shape)
    node.run(add_to_scratch, node.inputs[0], node.scratch(X.shape, np.float32), node.output)


def test_sound_ops_pass_and_give_their_results():
    np.testing.assert_array_equal(check_op(native(lambda x: x[::-1]), [X], [np.float32]), [X[::-1]])
    assert check_op(counter(), [], [np.int32]) == [1]
    assert check_op(custom_op("ADD", versions=2)(np.add), [[1], [2]], [np.int32]) == [3]

    @custom_op("Label", pure=True)
    def label(x, unused=None, prefix=None, *, node, end):
        return prefix.item() + f"{x * node.inputs[0].scale}{end}".encode(), x.astype(np.float16)

    inputs = [Spec.constant(np.int8(3), scale=0.5), None, np.array("x=")]
    text, half = check_op(label, inputs, ["STRING", Spec([], np.float16)], {"end": "!"})
    assert (text.item(), half.item()) == (b"x=1.5!", 3)


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (native(lambda x: x), "NumPy form .* differs from its kernel"),
        (native(lambda x: x[::-1], short=1), "leaves part of an output unwritten"),
        (custom_op("Scratch", prepare=prepare_with_scratch)(lambda x: x), "scratch before writing it"),
        (native(lambda x: x - 1, number_within_part), "number of threads"),
        (native(lambda x: x[::-1], in_place=True), "may_overwrite"),
        (counter(pure=True), "declared pure"),
        (counter(reset=Op.reset), r"reset\(\) does not"),
        (counter(set_state=Op.set_state), r"set_state\(\) do not restore"),
        (counter(prepare=prepare_and_drift), "second prepare"),
        (shared_counter(), "nodes share state"),
        (custom_op("Peek")(lambda x, *, node: x * node.inputs[0].is_constant), "inputs are constants"),
    ],
)
def test_each_fault_is_found(op, message):
    with pytest.raises(AssertionError, match=message):
        check_op(op, [X], [np.float32])


def test_bounds_and_an_early_free_are_checked():
    with pytest.raises(OpError, match="kernel overrun: IndexError"):
        check_op(native(lambda x: x, overrun), [X], [np.float32])
    with pytest.raises(OpError, match="free: AttributeError"):
        check_op(counter(prepare=prepare_and_drift, free=lambda self: self.size), [X], [np.float32])


def test_tolerances():
    close = native(lambda x: x[::-1] * np.float32(1.001))
    with pytest.raises(AssertionError, match="NumPy form"):
        check_op(close, [X], [np.float32])
    np.testing.assert_array_equal(check_op(close, [X], [np.float32], rtol=0.01), [X[::-1]])
