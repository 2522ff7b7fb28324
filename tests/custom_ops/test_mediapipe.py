import struct

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

import oracle
from litejit.models import Spec, one_op

SAME, VALID = 1, 2
CROP = {
    "left_rotation_idx": 1,
    "right_rotation_idx": 4,
    "target_rotation_radians": 0.3,
    "scale_x": 1.5,
    "scale_y": 1.25,
    "output_width": 16,
    "output_height": 10,
    "subset_idxs": [0, 2, 3],
}


def run(name, arrays, options=None, outputs=1, version=2):
    model = one_op(name, [Spec(array.shape) for array in arrays], [Spec([1])] * outputs, options, version=version)
    return oracle.run(model, *(array.astype("f4") for array in arrays), num_threads=2)


def pool_options(size, strides, padding=SAME, activation=0):
    return struct.pack("<10i", padding, *strides[::-1], *size[::-1], activation, 0, 0, 0, 0)


@pytest.mark.parametrize("seed", range(20))
def test_pooling_finds_the_first_maximum(seed):
    rng = np.random.default_rng(seed)
    images = rng.integers(-9, 9, (rng.integers(1, 3), *rng.integers(4, 9, 2), rng.integers(1, 40))).astype("f4")
    size, strides, padding, relu6 = rng.integers(1, 5, 2), rng.integers(1, 4, 2), rng.choice([SAME, VALID]), seed % 2
    highest, taps = run("MaxPoolingWithArgmax2D", [images], pool_options(size, strides, padding, 3 * relu6), 2)
    extent = np.array(images.shape[1:3])
    pads = np.maximum((extent - 1) // strides * strides + size - extent, 0) * (padding == SAME)
    padded = np.pad(images, [(0, 0), *zip(pads // 2, pads - pads // 2), (0, 0)], constant_values=-np.inf)
    windows = sliding_window_view(padded, size, (1, 2))[:, :: strides[0], :: strides[1]]
    windows = windows.reshape(*windows.shape[:4], -1)
    np.testing.assert_array_equal(highest, windows.max(-1).clip(0, 6) if relu6 else windows.max(-1), strict=True)
    np.testing.assert_array_equal(taps, windows.argmax(-1).astype("f4") + np.float32(0.1))


@pytest.mark.parametrize("seed", range(12))
def test_unpooling_puts_values_back(seed):
    rng = np.random.default_rng(seed)
    size = rng.integers(1, 4, 2)
    strides = size if seed % 2 else rng.integers(1, size + 1)
    values = rng.standard_normal((2, *rng.integers(1, 5, 2), rng.integers(1, 40))).astype("f4")
    taps = rng.integers(0, size.prod(), values.shape)
    expected = np.zeros(values.shape * np.array([1, *size, 1]), "f4")
    for (item, y, x, channel), tap in np.ndenumerate(taps):
        down, right = divmod(tap, size[1])
        expected[item, y * strides[0] + down, x * strides[1] + right, channel] = values[item, y, x, channel]
    (result,) = run("MaxUnpooling2D", [values, taps + 0.1], pool_options(size, strides))
    np.testing.assert_array_equal(result, expected, strict=True)


@pytest.mark.parametrize("count", [2, 16, 37])
def test_the_crop_matrix_maps_corners_to_the_turned_box(count):
    rng = np.random.default_rng(count)
    landmarks, subset = rng.uniform(0, 48, (2, 50, 3)), rng.choice(50, count, replace=False).tolist()
    (matrices,) = run("Landmarks2TransformMatrix", [landmarks], {**CROP, "subset_idxs": subset})
    corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]])
    for points, matrix in zip(landmarks[..., 0] + 1j * landmarks[..., 1], matrices, strict=True):
        turn = np.exp(1j * (0.3 - np.angle(points[4] - points[1])))
        turned = (points[subset] * turn).view("f8").reshape(-1, 2)
        box = (turned.min(0) + turned.max(0)) / 2 + (corners - 0.5) * np.ptp(turned, axis=0) * [1.5, 1.25]
        mapped = (corners * [16, 10]) @ matrix[:2, :2].T + matrix[:2, 3]
        np.testing.assert_allclose(mapped @ [1, 1j], box @ [1, 1j] / turn, atol=1e-4)
        np.testing.assert_array_equal([matrix[2], matrix[3], matrix[:, 2]], np.eye(4)[[2, 3, 2]])


@pytest.mark.parametrize("shape", [(1, 5, 2), (2, 71, 2), (2, 33, 3), (1, 0, 3)])
def test_landmarks_move_in_the_plane(shape):
    rng = np.random.default_rng(0)
    points, matrices = rng.standard_normal(shape), rng.standard_normal((shape[0], 4, 4))
    expected = points.copy()
    expected[..., :2] = points[..., :2] @ matrices[:, :2, :2].swapaxes(1, 2) + matrices[:, None, :2, 3]
    np.testing.assert_allclose(run("TransformLandmarks", [points, matrices])[0], expected, atol=1e-5)


@pytest.mark.parametrize("depth", [1, 16, 35])
def test_sampling_equals_scipy(depth):
    rng = np.random.default_rng(depth)
    images, matrices = rng.standard_normal((3, 9, 11, depth)), np.tile(np.eye(4), (3, 1, 1))
    matrices[1:] += 0.3 * rng.standard_normal((2, 4, 4))
    (result,) = run("TransformTensorBilinear", [images, matrices], {"output_height": 10, "output_width": 13})
    y, x = np.mgrid[:10, :13] + 0.5
    for image, matrix, sampled in zip(images, matrices, result, strict=True):
        places = [row[0] * x + row[1] * y + row[3] - 0.5 for row in matrix[1::-1]]
        expected = [ndimage.map_coordinates(image[..., channel], places, order=1) for channel in range(depth)]
        np.testing.assert_allclose(sampled, np.stack(expected, -1), atol=2e-5)


def test_sampling_at_nan_gives_zeros():
    arrays = [np.ones((1, 2, 2, 3)), np.full((1, 4, 4), np.nan)]
    assert not run("TransformTensorBilinear", arrays, {"output_height": 2, "output_width": 2})[0].any()


IMAGE, POINTS = np.ones((1, 2, 2, 3)), np.ones((1, 5, 3))


@pytest.mark.parametrize(
    ("name", "arrays", "options", "message"),
    [
        ("MaxUnpooling2D", [IMAGE, 4 * IMAGE], pool_options((2, 2), (2, 2)), "outside the pooling window"),
        ("MaxUnpooling2D", [IMAGE, IMAGE], pool_options((2, 2), (3, 2)), "stride is longer"),
        ("MaxUnpooling2D", [IMAGE, IMAGE], pool_options((2, 0), (2, 2)), "cannot pool windows of 2 by 0"),
        ("MaxUnpooling2D", [IMAGE, IMAGE], b"abc", "3 bytes"),
        ("Landmarks2TransformMatrix", [POINTS], {**CROP, "subset_idxs": [5]}, "from 0 to 4"),
        ("Landmarks2TransformMatrix", [POINTS], {**CROP, "scale_x": 0.0}, "positive and finite"),
        ("TransformLandmarks", [POINTS, np.ones((1, 3, 3))], None, r"shape \[1, 4, 4\]"),
    ],
)
def test_bad_nodes_are_refused(name, arrays, options, message):
    with pytest.raises(RuntimeError, match=message):
        run(name, arrays, options)


def test_the_first_version_of_a_transform_is_unresolved():
    with pytest.raises(RuntimeError, match="unresolved custom op"):
        run("TransformLandmarks", [POINTS, np.ones((1, 4, 4))], version=1)
