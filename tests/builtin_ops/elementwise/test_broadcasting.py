"""The loops behind every elementwise op, against NumPy."""

import numpy as np
import pytest

from litejit import OpError
from litejit.models import ModelBuilder, Spec, one_op
from oracle import random_array, run

SIZES = [1, 2, 3, 5, 8, 15, 16, 17, 24, 70]


def drawn_shapes(rng, count):
    shape = rng.choice(SIZES, rng.integers(0, 6))
    while shape.prod() > 20_000:
        shape = shape[1:]
    shapes = [np.where(rng.random(shape.size) < 0.35, 1, shape) for _ in range(count)]
    return [tuple(each[rng.integers(0, 2) * rng.integers(0, each.size + 1) :].tolist()) for each in shapes]


@pytest.mark.parametrize(
    ("name", "exact", "dtype"),
    [("SUB", np.subtract, np.float32), ("BITWISE_XOR", np.bitwise_xor, np.int8)],
)
def test_drawn_shapes(name, exact, dtype):
    rng = np.random.default_rng(0)
    for _ in range(150):
        x, y = (random_array(rng, shape, dtype) for shape in drawn_shapes(rng, 2))
        is_constant = rng.random() < 0.5
        second = Spec.constant(y) if is_constant else Spec(y.shape, dtype)
        model = one_op(name, [Spec(x.shape, dtype), second], Spec((), dtype))
        (got,) = run(model, *[x, y][: 2 - is_constant])
        np.testing.assert_array_equal(got, exact(x, y), strict=True)


@pytest.mark.parametrize("dtype", [np.float16, np.int64, np.complex64])
@pytest.mark.parametrize("width", [1, 3, 21])
def test_three_operands_of_mixed_types(dtype, width):
    rng = np.random.default_rng(width)
    shapes = (2, 37, 1), (width,), (3, 1, 37, width)
    arrays = [random_array(rng, shape, kind) for shape, kind in zip(shapes, (bool, dtype, dtype))]
    model = one_op("SELECT_V2", [Spec(each.shape, each.dtype) for each in arrays], Spec((), dtype))
    np.testing.assert_array_equal(run(model, *arrays)[0], np.where(*arrays), strict=True)


@pytest.mark.parametrize("other", [(7, 9001, 3), (3,), (9001, 1), (7, 1, 3), (7, 1, 1), ()])
def test_threads_share_the_work_in_place(other):
    rng = np.random.default_rng(1)
    x, y = random_array(rng, (7, 9001, 3), np.float32), random_array(rng, other, np.float32)
    builder = ModelBuilder()
    value = builder.input(Spec(x.shape))
    for _ in range(9):
        value = builder.op("SUB", [value, y], Spec(x.shape))
    builder.output(value)
    (got,) = run(builder.build(), x, num_threads=2)
    for _ in range(9):
        x = x - y
    np.testing.assert_array_equal(got, x)


@pytest.mark.parametrize("shapes", [((0,), (1,)), ((2, 0, 3), (3,)), ((4, 1), (0,))])
def test_empty_tensors(shapes):
    x, y = (np.ones(shape, np.float32) for shape in shapes)
    assert run(one_op("SUB", [Spec(x.shape), Spec(y.shape)], Spec(())), x, y)[0].shape == (x - y).shape


@pytest.mark.parametrize(
    ("inputs", "output", "message"),
    [
        ([Spec((1, 8), name="x"), Spec((3,), name="b")], Spec(()), r"cannot broadcast 'x' \[1, 8\] with 'b' \[3\]"),
        ([Spec((2,)), Spec((2,), np.int32)], Spec(()), "must be float32"),
        ([Spec((2,), bool)] * 2, Spec((), bool), "is bool; it must be a float"),
        ([Spec((2,))], Spec(()), "has 1 inputs and needs 2"),
        ([Spec((2,), np.int8, 0.5)] * 2, Spec((), np.int8), "needs one quantization scale"),
    ],
)
def test_bad_nodes_are_refused(inputs, output, message):
    with pytest.raises(OpError, match=message):
        run(one_op("ADD", inputs, output), *(np.zeros(spec.shape, spec.dtype) for spec in inputs))
