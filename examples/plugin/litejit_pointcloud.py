"""An example op plugin: the sampling ops of PointNet++. Install it with `pip install examples/plugin`."""

import numpy as np

from litejit import Node, Part, Tensor, custom_op, kernel


@kernel
def _sample(part: Part, points: np.ndarray, chosen: np.ndarray, scratch: np.ndarray) -> None:
    nearest = scratch[part.worker]
    for cloud in range(part.start, part.stop):
        nearest[:] = np.inf
        latest = 0
        for pick in range(chosen.shape[1]):
            chosen[cloud, pick] = latest
            origin, farthest = points[cloud, latest], np.float32(-1)
            for i in range(points.shape[1]):
                distance = np.float32(0)
                for axis in range(points.shape[2]):
                    distance += (points[cloud, i, axis] - origin[axis]) ** 2
                nearest[i] = min(nearest[i], distance)
                if nearest[i] > farthest:
                    latest, farthest = i, nearest[i]


def _prepare_sample(node: Node, *, npoint: int) -> None:
    (points,) = node.require(1)
    points.require_dtype(np.float32)
    points.require_rank(3)
    node.output.require_dtype(np.int32)
    clouds, count, _ = points.shape
    if not count:
        raise ValueError(f"{points!r} has no points to choose from")
    node.output.resize((clouds, npoint))
    node.run_parallel(_sample, clouds, points, node.output, node.scratch((node.threads, count), np.float32))


@custom_op("FarthestPointSample", prepare=_prepare_sample, pure=True)
def farthest_point_sample(points: np.ndarray, *, npoint: int) -> np.ndarray:
    """The indices of `npoint` points of each cloud: its first, and then always the farthest from those chosen."""
    chosen = np.zeros((len(points), npoint), np.int32)
    nearest = np.full(points.shape[:2], np.inf, np.float32)
    for pick in range(1, npoint):
        latest = points[np.arange(len(points)), chosen[:, pick - 1]]
        nearest = np.minimum(nearest, ((points - latest[:, None]) ** 2).sum(axis=2))
        chosen[:, pick] = nearest.argmax(axis=1)
    return chosen


def _gathered_shape(points: Tensor, indices: Tensor) -> tuple[int, ...]:
    return (*indices.shape, points.shape[-1])


@custom_op("GatherPoint", shape=_gathered_shape, pure=True)
def gather_point(points: np.ndarray, indices: np.ndarray) -> np.ndarray:
    return np.take_along_axis(points, indices[:, :, None], axis=1)
