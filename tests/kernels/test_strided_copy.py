"""Every tile of the strided copy, against NumPy's strides."""

import itertools

import numpy as np
import pytest

from litejit.jit import Part
from litejit.kernels.movement import strided_copy
from litejit.kernels.movement.strided_copy import Axis


def assert_copies(shape, dtype, view):
    """Copy a view to a dense array in three uneven parts, and check that nothing beside it is written."""
    rng = np.random.default_rng(0)
    raw = rng.integers(0, 256, np.prod(shape) * np.dtype(dtype).itemsize, np.uint8)
    taken = view(raw.view(dtype).reshape(shape))
    expected = np.ascontiguousarray(taken)
    plan = strided_copy.plan(
        *strided_copy.folded(map(Axis, taken.shape, taken.strides, expected.strides), taken.itemsize)
    )
    target = np.full(expected.nbytes + 200, 0xAA, np.uint8)
    starts = np.array([taken.ctypes.data - raw.ctypes.data, 100])
    raw.flags.writeable = starts.flags.writeable = False
    cuts = [0, *sorted(rng.integers(0, plan.tiles + 1, 2).tolist()), plan.tiles]
    for start, stop in itertools.pairwise(cuts):
        plan.kernel(Part(start, stop, 0), raw, target, starts, *plan.args)
    assert target.tobytes() == b"\xaa" * 100 + expected.tobytes() + b"\xaa" * 100


def test_runs_of_every_width():
    for width in [*range(1, 140), 255, 256, 257, 1000, 70_001]:
        assert_copies((11, width + 5), "u1", lambda x: x[:, 2:-3])


@pytest.mark.parametrize("dtype", ["u1", "u2", "u4", "u8"])
@pytest.mark.parametrize("shape", [(2, 37, 70), (2, 3, 131), (2, 131, 3)])
def test_transposes(dtype, shape):
    assert_copies(shape, dtype, lambda x: x.transpose(0, 2, 1))


@pytest.mark.parametrize(
    ("shape", "dtype", "view"),
    [
        ((9, 5, 6, 7), "u4", lambda x: x.transpose(3, 1, 0, 2)),
        ((9, 11, 10), "u1", lambda x: x.transpose(2, 1, 0)),
        ((40, 30), "u4", lambda x: x[::-1].T),
        ((300, 4), "u1", lambda x: x[:, :3].T),
        ((300, 4), "u1", lambda x: x[:, 1:]),
        ((2, 301, 3), "u4", lambda x: x[::-1, :, ::-1]),
        ((300, 4), "u1", lambda x: x[:, 2::-1]),
        ((150, 140, 3), "u1", lambda x: x.transpose(1, 0, 2)),
        ((3, 2, 4, 2, 3, 5, 4), "u4", lambda x: x.transpose(5, 3, 1, 4, 2, 0, 6)),
        ((5, 201), "u1", lambda x: x[:, ::-1]),
        ((5, 201), "u4", lambda x: x[::-1, ::-1]),
        ((5, 201), "u2", lambda x: x[:, 1::2]),
        ((5, 601), "u4", lambda x: x[:, ::7]),
        ((7, 1), "u1", lambda x: np.broadcast_to(x, (7, 99))),
        ((7, 1), "u4", lambda x: np.broadcast_to(x, (2, 7, 99))),
        ((99, 1), "u4", lambda x: np.broadcast_to(x, (99, 3))),
        ((20, 30), "V16", lambda x: x.T),
    ],
)
def test_views(shape, dtype, view):
    assert_copies(shape, dtype, view)


def test_axes_that_are_dense_on_both_sides_fold():
    axes = [Axis(2, 999, 240), Axis(3, 160, 80), Axis(1, 7, 7), Axis(4, 40, 20), Axis(5, 4, 4)]
    assert strided_copy.folded(axes, 4) == (20, [Axis(12, 40, 20), Axis(2, 999, 240)])
