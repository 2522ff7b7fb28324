"""Bilinear and nearest-neighbour resizing."""

import numpy as np
import pytest

from litejit import OpError
from litejit.models import Spec, one_op
from oracle import assert_matches_peer, random_array, run, run_peer, skip_on_arm

GRIDS = [{}, {"align_corners": True}, {"half_pixel_centers": True}]
BOTH = GRIDS[1] | GRIDS[2]


def resize(name, x, size, grid):
    spec = Spec(x.shape, x.dtype, 0.1 if x.dtype.kind in "iu" else None)
    return one_op(name, [spec, np.array(size, np.int32)], spec, grid, version=3)


def draw_cases(dtype, grids):
    rng = np.random.default_rng(1)
    for grid in grids * 10:
        shape = (rng.integers(1, 3), *rng.integers(1, 12, 2), rng.choice([1, 3, 21, 70]))
        size = rng.integers(1, 25, 2) if rng.integers(4) else np.multiply(shape[1:3], rng.integers(1, 3))
        yield random_array(rng, shape, dtype), size, grid


@pytest.mark.parametrize("dtype", ["float32", "int8", "uint8", "int16"])
def test_bilinear(dtype):
    skip_on_arm(dtype in ("float32", "uint8"))
    for x, size, grid in draw_cases(dtype, GRIDS):
        model = resize("RESIZE_BILINEAR", x, size, grid)
        assert_matches_peer(model, x, reference=True, atol=1e-6 if dtype == "float32" else 0)
        np.testing.assert_allclose(
            run(model, x)[0].astype(float), run_peer(model, x)[0], atol=1e-6 + (dtype == "uint8")
        )


@pytest.mark.parametrize("dtype", ["float32", "int8", "int16"])
def test_nearest(dtype):
    for x, size, grid in draw_cases(dtype, [*GRIDS, BOTH]):
        assert_matches_peer(resize("RESIZE_NEAREST_NEIGHBOR", x, size, grid), x)


@pytest.mark.parametrize("name", ["RESIZE_BILINEAR", "RESIZE_NEAREST_NEIGHBOR"])
def test_two_threads(name):
    x = random_array(np.random.default_rng(2), (2, 9, 9, 21), "float32")
    model = resize(name, x, (65, 65), GRIDS[1])
    np.testing.assert_allclose(run(model, x, num_threads=2), run_peer(model, x), atol=1e-6)


def test_a_fixed_point_grid_that_drifts_stays_inside_the_input():
    x = np.array([10, 20], np.int8).reshape(1, 1, 2, 1)
    (result,) = run(resize("RESIZE_BILINEAR", x, (1, 4000), {}), x)
    assert (np.diff(result.ravel()) >= 0).all()
    assert (result.min(), result.max()) == (10, 20)


@pytest.mark.parametrize(
    ("shape", "size", "grid", "message"),
    [
        ((1, 2, 2, 1), (-1, 2), {}, "is negative"),
        ((1, 2, 2, 1), (2,), {}, r"shape \[2\]"),
        ((1, 0, 2, 1), (3, 3), {}, "no pixels"),
    ],
)
def test_refusals(shape, size, grid, message):
    x = np.zeros(shape, np.float32)
    with pytest.raises(OpError, match=message):
        run(resize("RESIZE_BILINEAR", x, size, grid), x)
