"""Native steps, Python steps, stages and control flow in one plan, on ops written for the test."""

import numpy as np
import pytest

from litejit import Op, OpError, custom_op, kernel
from litejit.models import ModelBuilder, Spec, one_op
from oracle import run


@kernel
def add_kernel(part, x, y, out):
    for i in range(part.start, part.stop):
        if x[i] < 0:
            raise ValueError("a value is negative")
        out[i] = x[i] + y[0]


@kernel
def below_kernel(x, y, out):
    out[0] = x[0] < y[0]


@custom_op("Add")
class Add(Op):
    pure = True

    def prepare(self, node):
        x, y = node.require(2)
        node.output.resize(x.shape)
        node.output.may_overwrite(x)
        node.run_parallel(add_kernel, x.size, x.flat, y.flat, node.output.flat)


@custom_op("Below")
class Below(Op):
    def prepare(self, node):
        node.run(below_kernel, *(tensor.flat for tensor in node.inputs), node.output.flat)


@custom_op("Zeros")
class Zeros(Op):
    def prepare(self, node):
        node.output.resize(node.inputs[0].value)

    def eval(self, node):
        node.output.data[...] = 0


@custom_op("Doubled")
def doubled(x):
    return np.concatenate([x, x])


OPS = [Add, Below, Zeros, doubled]
INT, BOOL = Spec([1], np.int32), Spec([1], np.bool_)


def ints(*values):
    return np.array(values, np.int32)


def loop_model(step):
    """Runs `a, b = step(body, a, b)` as many times as the first input says."""
    main = ModelBuilder()
    test, body = main.subgraph(), main.subgraph()
    count, limit, _, _ = (test.input(INT) for _ in range(4))
    test.output(test.op("Below", [count, limit], BOOL))
    count, limit, a, b = (body.input(INT) for _ in range(4))
    body.output(body.op("Add", [count, ints(1)], INT), limit, *step(body, a, b))
    options = {"cond_subgraph_index": test.index, "body_subgraph_index": body.index}
    main.output(*main.op("WHILE", [ints(0), *(main.input(INT) for _ in range(3))], [INT] * 4, options)[2:])
    return main.build()


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_a_split_kernel_covers_its_range_once(threads):
    builder = ModelBuilder()
    x = builder.input(INT)
    for step in range(20):
        x = builder.op("Add", [x, builder.op("Add", [ints(step), ints(1)], INT)], INT)
    builder.output(x)
    values = np.arange(100_003, dtype=np.int32)
    np.testing.assert_array_equal(run(builder.build(), values, custom_ops=OPS, num_threads=threads)[0], values + 210)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_kernels_exception_names_the_node(threads):
    with pytest.raises(OpError, match=r"node 0 \(Add\), invoke: a value is negative"):
        run(one_op("Add", [INT, ints(1)], INT), ints(1, 2, 3, -4), custom_ops=OPS, num_threads=threads)


def test_shapes_follow_data_through_later_nodes():
    builder = ModelBuilder()
    zeros = builder.op("Zeros", [builder.op("Add", [builder.input(INT), ints(1)], INT)], INT)
    builder.output(builder.op("Add", [builder.op("Doubled", [zeros], INT), ints(7)], INT))
    np.testing.assert_array_equal(run(builder.build(), ints(2), custom_ops=OPS)[0], [7] * 6)


@pytest.mark.parametrize("passes", [0, 1, 20])
def test_a_loop_may_swap_its_values(passes):
    model = loop_model(lambda body, a, b: (body.op("Add", [a, b], INT), a))
    a, b = 1, 1
    for _ in range(passes):
        a, b = a + b, a
    assert np.ravel(run(model, ints(passes), ints(1), ints(1), custom_ops=OPS)).tolist() == [a, b]


def test_a_loop_may_grow_a_tensor():
    model = loop_model(lambda body, a, b: (body.op("Doubled", [a], INT), b))
    assert run(model, ints(3), ints(4), ints(1), custom_ops=OPS)[0].tolist() == [4] * 8


@pytest.mark.parametrize("other", ["Add", "Doubled"])
@pytest.mark.parametrize("condition", [True, False])
def test_if_runs_one_branch(other, condition):
    main = ModelBuilder()
    then, otherwise = main.subgraph(), main.subgraph()
    then.output(then.input(INT))
    otherwise.output(otherwise.op(other, [otherwise.input(INT), ints(1)][: 1 + (other == "Add")], INT))
    options = {"then_subgraph_index": then.index, "else_subgraph_index": otherwise.index}
    main.output(main.op("IF", [main.input(BOOL), main.input(INT)], INT, options))
    expected = [5] if condition else {"Add": [6], "Doubled": [5, 5]}[other]
    assert run(main.build(), np.array([condition]), ints(5), custom_ops=OPS)[0].tolist() == expected
