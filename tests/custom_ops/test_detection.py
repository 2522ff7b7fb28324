"""TFLite_Detection_PostProcess."""

import numpy as np
import pytest

from litejit import OpError
from litejit.models import Spec, one_op
from oracle import random_array, run, run_peer

OPTIONS = {
    "max_detections": 10,
    "max_classes_per_detection": 1,
    "num_classes": 3,
    "nms_score_threshold": 0.3,
    "nms_iou_threshold": 0.4,
    "y_scale": 10.0,
    "x_scale": 8.0,
    "h_scale": 5.0,
    "w_scale": 4.0,
}


def detector(arrays, **options):
    quantizations = [(0.02, 128), (1 / 256, 0), (1 / 256, 0)] if arrays[0].dtype == np.uint8 else [()] * 3
    inputs = [Spec(array.shape, array.dtype, *quantization) for array, quantization in zip(arrays, quantizations)]
    return one_op("TFLite_Detection_PostProcess", inputs, [Spec(())] * 4, OPTIONS | options)


def draw(rng, boxes, columns, dtype="float32", encoding=4):
    shapes = [(1, boxes, encoding), (1, boxes, columns), (boxes, 4)]
    return [random_array(rng, shape, dtype) if dtype == "uint8" else rng.random(shape, np.float32) for shape in shapes]


@pytest.mark.parametrize("dtype", ["float32", "uint8"])
@pytest.mark.parametrize("is_regular", [False, True])
def test_detections(dtype, is_regular):
    rng = np.random.default_rng(1)
    for _ in range(15):
        labels, most = int(rng.choice([1, 2, 7, 90])), int(rng.choice([1, 10, 40]))
        # LiteRT leaves the order of a box's tied labels to its sort, and bytes tie often.
        slots = 1 if dtype == "uint8" or is_regular else int(rng.integers(1, 4))
        arrays = draw(rng, rng.choice([1, 20, 500]), labels + rng.integers(2), dtype, rng.choice([4, 6]))
        options = {"use_regular_nms": is_regular, "detections_per_class": int(rng.integers(1, 9))}
        model = detector(arrays, num_classes=labels, max_detections=most, max_classes_per_detection=slots, **options)
        *ours, total = run(model, *arrays, num_threads=2)
        *theirs, expected_total = run_peer(model, *arrays, resolver="BUILTIN")
        assert total == expected_total
        detection, slot = np.divmod(np.arange(most * slots), slots)
        is_used = (detection < total) & (slot < labels)  # LiteRT does not write the others
        for actual, expected in zip(ours, theirs):
            assert actual.shape == expected.shape
            np.testing.assert_allclose(actual[0, is_used], expected[0, is_used], atol=1e-6)
            assert not actual[0, ~is_used].any()


@pytest.mark.parametrize("is_regular", [False, True])
def test_no_boxes(is_regular):
    arrays = draw(np.random.default_rng(2), 0, 3)
    assert not any(output.any() for output in run(detector(arrays, use_regular_nms=is_regular), *arrays))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"num_classes": 5}, "one more column"),
        ({"max_detections": -1}, "max_detections"),
        ({"max_classes_per_detection": "two"}, "must be an integer"),
        ({"nms_iou_threshold": 0.0}, "above 0"),
        ({"h_scale": 0.0}, "not 0"),
    ],
)
def test_bad_options(options, message):
    arrays = draw(np.random.default_rng(3), 5, 3)
    with pytest.raises(OpError, match=message):
        run(detector(arrays, **options), *arrays)


def test_bad_anchors():
    encodings, scores, anchors = draw(np.random.default_rng(4), 5, 3)
    for bad, message in [(anchors[:4], r"shape \[5, 4\]"), (-anchors, "negative size")]:
        with pytest.raises(OpError, match=message):
            run(detector([encodings, scores, bad]), encodings, scores, bad)
