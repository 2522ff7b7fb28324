import numpy as np
import pytest
from tensorflow_cases import RECORDED

import litejit
import oracle
from litejit.models import ModelBuilder, Spec

FLOATS, HANDLE = Spec(()), Spec([2], "RESOURCE")
ROWS = np.arange(12, dtype="f4").reshape(4, 3)


class Array:
    """Adds the nodes of one TensorArray to a model."""

    def __init__(self, size, **options):
        self.model = ModelBuilder()
        self.handle, self.flow = self.model.op(
            "TensorArrayV3", [np.int32(size)], [HANDLE, FLOATS], options, form="flex"
        )

    def __call__(self, name, *inputs, gives=FLOATS, **options):
        return self.model.op(f"TensorArray{name}V3", [self.handle, *inputs, self.flow], gives, options, form="flex")

    def write(self, index, item):
        self.flow = self("Write", np.int32(index), item)
        return self

    def read(self, index):
        return self("Read", np.int32(index))

    def concat(self, **options):
        return self("Concat", gives=[FLOATS, Spec((), "i8")], **options)

    def run(self, *outputs):
        self.model.output(*outputs)
        return oracle.run(self.model.build())


def test_a_dynamic_array_grows_and_what_is_not_set_reads_as_zeros():
    array = Array(1, dynamic_size=True, identical_element_shapes=True)
    array.flow = array("Scatter", np.int32([3, 0]), ROWS[:2])
    results = array.run(array("Size", gives=Spec((), "i4")), array("Gather", np.int32([0, 1, 3])), array.read(2))
    np.testing.assert_equal(results, [4, [ROWS[1], [0, 0, 0], ROWS[0]], [0, 0, 0]])


def test_split_and_concat_undo_each_other():
    array = Array(3, clear_after_read=False)
    array.flow = array("Split", ROWS, np.int64([1, 0, 3]))
    np.testing.assert_equal(array.run(array.read(2), *array.concat()), [ROWS[1:], ROWS, [1, 0, 3]])


def test_an_empty_array_takes_its_shape_from_the_options():
    array = Array(0)
    results = array.run(array("Gather", np.int32([]), element_shape=[3]), *array.concat(element_shape_except0=[5]))
    assert [each.shape for each in results] == [(0, 3), (0, 5), (0,)]


def test_gradients_add_up_and_have_the_forward_shapes():
    array = Array(2).write(0, ROWS[:1]).write(1, ROWS[1:])
    forward = array.handle
    for _ in range(2):
        array.handle = forward
        array.handle, array.flow = array("Grad", gives=[HANDLE, FLOATS], source="gradients")
        array.write(0, ROWS[:1])
    np.testing.assert_equal(array.run(*array.concat()), [[ROWS[0] * 2, *ROWS[1:] * 0], [1, 3]])


def test_each_sample_has_a_new_array():
    array = Array(1)
    array.write(0, draw := array.model.op("RANDOM_UNIFORM", [np.int32([2])], Spec([2])))
    array.model.output(draw, array.read(0))
    drawn, read = litejit.sample(array.model.build(), count=3, seed=1).arrays.values()
    np.testing.assert_array_equal(read, drawn)
    assert np.unique(drawn).size == 6


def test_a_converted_loop_follows_tensorflow_at_each_length():
    model = RECORDED.with_name("tensor_array_loop.tflite")
    arrays, runner = np.load(model.with_suffix(".npz")), litejit.Interpreter(model).get_signature_runner()
    (name,) = runner.get_input_details()
    for run in range(3):
        (result,) = runner(**{name: arrays[f"run{run}_in0"]}).values()
        np.testing.assert_allclose(result, arrays[f"run{run}_out0"], 1e-5, 1e-5)


def closed(array):
    array.model.op("TensorArrayCloseV3", [array.handle], [], form="flex")
    return array


@pytest.mark.parametrize(
    ("misuse", "message"),
    [
        (lambda array: array.write(0, ROWS[0]).flow, "cannot be written once"),
        (lambda array: array.write(2, ROWS[0]).flow, "index 2 is outside"),
        (lambda array: array.write(1, ROWS).flow, "do not agree"),
        (lambda array: array.read(-1), "index -1 is outside"),
        (lambda array: array.read(1), "not fully known"),
        (lambda array: array("Gather", np.int32([0, 0])), "cleared by an earlier read"),
        (lambda array: array("Read", np.int32(0), gives=Spec((), "i4")), "float32"),
        (lambda array: array("Split", ROWS[0], np.int64([3])), "a length for each of the 2 items"),
        (lambda array: closed(array).read(0), "not the handle of an open TensorArray"),
    ],
)
def test_misuse_is_an_error(misuse, message):
    array = Array(2, element_shape=[-1]).write(0, ROWS[0])
    with pytest.raises(RuntimeError, match=message):
        array.run(misuse(array))
