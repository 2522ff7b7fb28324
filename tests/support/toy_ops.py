"""Small ops and models for the tests of the interpreter itself."""

import numpy as np

from litejit import Interpreter, Op, custom_op, kernel
from litejit.models import ModelBuilder, Spec

INT = Spec([1], np.int32)


@kernel
def increment_kernel(part, x, out):
    for i in range(part.start, part.stop):
        out[i] = x[i] + 1


@kernel
def differs_kernel(x, y, out):
    out[0] = x[0] != y[0]


@custom_op("Increment")
class Increment(Op):
    def prepare(self, node):
        (x,) = node.require(1)
        node.output.resize(x.shape)
        node.output.may_overwrite(x)
        node.run_parallel(increment_kernel, x.size, x.flat, node.output.flat)


@custom_op("Differs")
class Differs(Op):
    def prepare(self, node):
        node.run(differs_kernel, *(tensor.flat for tensor in node.inputs), node.output.flat)


@custom_op("Wrap")
def wrap(x):
    return x % np.int32(1000)


@kernel
def wrap_kernel(x, out):
    out[0] = x[0] % 1000


@custom_op("NativeWrap")
class NativeWrap(Op):
    def prepare(self, node):
        node.run(wrap_kernel, node.inputs[0], node.output)


OPS = [Increment, Differs, wrap, NativeWrap]


def ints(*values):
    return np.array(values, np.int32)


def chain(*names, spec=INT):
    """Tensor 0 is the input, and tensor `n` the result of the first `n` ops."""
    builder = ModelBuilder()
    x = builder.input(spec)
    for name in names:
        x = builder.op(name, [x], spec)
    builder.output(x)
    return builder.build()


def counting_loop(wrap_op="NativeWrap"):
    """Counts modulo 1000 until it meets its input, tensor 0: for ever, if that is negative."""
    main = ModelBuilder()
    test, body = main.subgraph(), main.subgraph()
    test.output(test.op("Differs", [test.input(INT), test.input(INT)], Spec([1], np.bool_)))
    count, goal = body.input(INT), body.input(INT)
    body.output(body.op(wrap_op, [body.op("Increment", [count], INT)], INT), goal)
    options = {"cond_subgraph_index": test.index, "body_subgraph_index": body.index}
    goal = main.input(INT)
    main.output(main.op("WHILE", [ints(0), goal], [INT, INT], options)[0])
    return main.build()


def allocated(model, *ops, **keywords):
    interpreter = Interpreter(model_content=model, custom_ops=[*OPS, *ops], **keywords)
    interpreter.allocate_tensors()
    return interpreter


def call(interpreter, value):
    interpreter.set_tensor(0, value)
    interpreter.invoke()
    return interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
