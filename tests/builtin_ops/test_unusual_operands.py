"""Types, shapes and options that converters rarely write, and that LiteRT's default path runs."""

import numpy as np
import pytest

from litejit import OpError
from litejit.models import Spec, one_op
from oracle import random_array, run, run_peer

MATRIX, IMAGE = Spec((2, 4)), Spec((1, 4, 4, 2))
LEVELS = Spec((2, 4), np.int8, 0.5, 3)
BOTH_FLAGS = {"align_corners": True, "half_pixel_centers": True}
CASES = {
    "dequantize to float16": ("DEQUANTIZE", [LEVELS], Spec((2, 4), np.float16)),
    "quantize to float32": ("QUANTIZE", [MATRIX], MATRIX),
    "fake quant of 1 bit": ("FAKE_QUANT", [MATRIX], MATRIX, {"min": 0, "max": 1, "num_bits": 1}),
    "fake quant of 20 bits": ("FAKE_QUANT", [MATRIX], MATRIX, {"min": 0, "max": 1, "num_bits": 20}),
    "max with another scale": ("REDUCE_MAX", [LEVELS, [1]], Spec((2,), np.int8, 0.501, 3)),
    "bool paddings": ("PAD", [MATRIX, np.array([[True, False], [True, True]])], Spec((3, 6))),
    "a matrix for a shape": ("RESHAPE", [MATRIX, [[4, 2]]], Spec((4, 2))),
    "a scalar for a shape": ("RESHAPE", [MATRIX, np.int32(8)], Spec((8,))),
    "a slice past the end": ("SLICE", [MATRIX, [1, 1], [1, 9]], Spec((1, 3))),
    "bilinear to float16": ("RESIZE_BILINEAR", [IMAGE, [8, 8]], Spec((1, 8, 8, 2), np.float16)),
    "bilinear with both flags": ("RESIZE_BILINEAR", [IMAGE, [7, 3]], Spec((1, 7, 3, 2)), BOTH_FLAGS),
    "nearest to nothing": ("RESIZE_NEAREST_NEIGHBOR", [IMAGE, [0, 2]], Spec((1, 0, 2, 2))),
    **{
        f"nearest of {kind}": ("RESIZE_NEAREST_NEIGHBOR", [Spec(IMAGE.shape, kind), [8, 3]], Spec((1, 8, 3, 2), kind))
        for kind in ("uint16", "uint32")
    },
}


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_it_runs_as_in_litert(case):
    model, spec = one_op(*case), case[1][0]
    x = random_array(np.random.default_rng(0), spec.shape, spec.dtype)
    (ours,), (theirs,) = run(model, x), run_peer(model, x, resolver="AUTO")
    step = 2 * np.finfo(ours.dtype).eps if ours.dtype.kind == "f" else 0
    np.testing.assert_allclose(ours, theirs, rtol=step, atol=step, strict=True)


def test_a_slice_past_the_end_is_refused_beside_the_reference_kernels():
    model, x = one_op(*CASES["a slice past the end"]), np.zeros(MATRIX.shape, np.float32)
    with pytest.raises(RuntimeError):
        run_peer(model, x)
    with pytest.raises(RuntimeError, match="cannot take the sizes"):
        run(model, x, reference=True)


@pytest.mark.parametrize(
    ("op", "others", "options"),
    [
        ("ADD", [np.float32(2)], {}),
        ("LESS", [np.float32(0)], {}),
        ("GATHER", [[1]], {}),
        ("WHERE", [], {}),
        ("SHAPE", [], {"out_type": "INT64"}),
        ("ARG_MAX", [[1]], {"output_type": "INT32"}),
    ],
)
def test_a_wrong_output_type_is_overridden_as_in_litert(op, others, options):
    model, x = one_op(op, [MATRIX, *others], Spec((), np.int16), options), np.float32([[0, 1, -2, 3], [4, -5, 0, 7]])
    with pytest.warns(UserWarning, match="the model declares int16"):
        (ours,) = run(model, x)
    np.testing.assert_array_equal(ours, run_peer(model, x)[0], strict=True)


def test_a_wrong_output_type_that_litert_would_fill_with_other_bytes_is_refused():
    with pytest.raises(RuntimeError, match="must be float32"):
        run(one_op("MUL", [MATRIX, np.float32(2)], Spec((2, 4), np.int32)), np.ones((2, 4), np.float32))


def test_a_negative_size_is_refused_beyond_the_end_of_an_axis_too():
    with pytest.raises(OpError, match="cannot take the sizes"):
        run(one_op("SLICE", [Spec([3]), np.int32([10]), np.int32([-2])], Spec([1])), np.zeros(3, np.float32))
