"""Each kind of fault that the fuzzer has found."""

import numpy as np
import pytest

from litejit import OpError
from litejit.models import Spec, one_op
from oracle import run

VARIABLE = Spec([2], np.int32, variable=True)


def test_a_result_known_in_prepare_cannot_go_to_a_variable():
    with pytest.raises(OpError, match="is a variable, so it cannot stand for a constant"):
        run(one_op("SHAPE", [Spec([2, 3])], VARIABLE), np.zeros((2, 3), np.float32))


def test_a_reshape_into_a_variable_is_a_copy():
    values, shape = np.int32([[4, 5]]), np.int32([2])
    assert run(one_op("RESHAPE", [values, shape], VARIABLE))[0].tolist() == [4, 5]
    assert run(one_op("RESHAPE", [Spec([1, 2], np.int32), shape], VARIABLE), values)[0].tolist() == [4, 5]


def test_einsum_names_inputs_that_do_not_broadcast():
    inputs = [np.ones((2, 4), np.float32), np.ones((3, 4), np.float32)]
    with pytest.raises(OpError, match=r"cannot broadcast .* \[2, 4\] and .* \[3, 4\]"):
        run(one_op("Einsum", inputs, Spec([1]), {"equation": "...a,...a->..."}, form="flex"))
