"""A rotary embedding becomes one instruction, and changes no bit."""

import numpy as np
import pytest
from passes import instruction_count

from litejit.interpreter import Interpreter
from litejit.models import ModelBuilder, Spec
from oracle import run, run_peer

ANY = Spec([1])


def model_of(shape, interleaved, joins_last, cut="slice", flaw=None):
    """The input is [batch, tokens, heads, width], and is transposed first."""
    batch, tokens, heads, width = shape
    b, half = ModelBuilder(), width // 2
    table = Spec([tokens, half if joins_last else width])
    given, cos, sin = b.input(Spec(shape)), b.input(table), b.input(table)
    x = b.op("TRANSPOSE", [given, np.int32([0, 2, 1, 3])], ANY)

    def op(name, *inputs):
        return b.op(name, list(inputs), ANY)

    def sliced(start, stop, step):
        bounds = np.int32([[0, 0, 0, start], [0, 0, 0, stop], [1, 1, 1, step]])
        return b.op("STRIDED_SLICE", [x, *bounds], ANY, {"begin_mask": 7, "end_mask": 7})

    def joined(*parts):
        if interleaved != (flaw == "other join"):
            pairs = b.op("PACK", list(parts), ANY, {"values_count": 2, "axis": 4})
            return op("RESHAPE", pairs, np.int32([batch, heads, -1, width]))
        return b.op("CONCATENATION", list(parts), ANY, {"axis": 3})

    if cut == "slice":
        bounds = [(0, width, 2), (1, width, 2)] if interleaved else [(0, half, 1), (half, width, 1)]
        first, second = (sliced(*each) for each in bounds)
    elif interleaved:
        pairs = op("RESHAPE", x, np.int32([batch, heads, -1, half, 2]))
        first, second = b.op("UNPACK", [pairs], [ANY, ANY], {"num": 2, "axis": 4})
    else:
        first, second = b.op("SPLIT", [np.int32(3), x], [ANY, ANY], {"num_splits": 2})
    if flaw == "swapped":
        first, second = second, first
    if joins_last:
        low = op("SUB", op("MUL", first, cos), term := op("MUL", sin, second))
        high = op("ADD", op("MUL", first, cos if flaw == "other factor" else sin), op("MUL", second, cos))
        b.output(joined(low, high))
    else:
        factor = np.float32(-2 if flaw == "other factor" else -1)
        negated = op("NEG", second) if cut == "slice" and not flaw else op("MUL", second, factor)
        b.output(op("ADD", term := op("MUL", x, cos), op("MUL", sin, joined(negated, first))))
    if flaw == "read elsewhere":
        b.output(term)
    return b.build(), [shape, table.shape, table.shape]


def inputs_of(shapes):
    random = np.random.default_rng(0)
    return [random.normal(size=shape).astype(np.float32) for shape in shapes]


def check(model, shapes):
    inputs = inputs_of(shapes)
    for ours, theirs in zip(run(model, *inputs), run_peer(model, *inputs), strict=True):
        np.testing.assert_array_equal(ours, theirs)


spellings = pytest.mark.parametrize(("interleaved", "joins_last"), [(0, 0), (0, 1), (1, 0), (1, 1)])


@spellings
@pytest.mark.parametrize(
    ("shape", "cut"), [((2, 5, 3, 64), "slice"), ((1, 1, 3, 4), "slice"), ((1, 7, 1, 38), "split")]
)
def test_spellings(shape, interleaved, joins_last, cut):
    model, shapes = model_of(shape, interleaved, joins_last, cut)
    assert instruction_count(model) == 1
    check(model, shapes)


@spellings
@pytest.mark.parametrize("flaw", ["swapped", "other join", "other factor", "read elsewhere"])
def test_near_misses(interleaved, joins_last, flaw):
    check(*model_of((2, 5, 3, 64), interleaved, joins_last, flaw=flaw))


@pytest.mark.parametrize(("interleaved", "joins_last"), [(0, 0), (1, 1)])
def test_resizes(interleaved, joins_last):
    model, _ = model_of((1, 4, 3, 16), interleaved, joins_last)
    interpreter = Interpreter(model_content=model)
    for tokens in (4, 1, 9):
        model, shapes = model_of((1, tokens, 3, 16), interleaved, joins_last)
        inputs, indices = inputs_of(shapes), [each["index"] for each in interpreter.get_input_details()]
        for index, shape in zip(indices, shapes):
            interpreter.resize_tensor_input(index, shape)
        interpreter.allocate_tensors()
        for index, values in zip(indices, inputs):
            interpreter.set_tensor(index, values)
        interpreter.invoke()
        result = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
        np.testing.assert_array_equal(result, run_peer(model, *inputs)[0])
