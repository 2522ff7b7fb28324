"""A window of each image, with noise where it lies outside."""

from functools import partial

import numpy as np

from ...builtin_ops.movement.operands import integers
from ...builtin_ops.random.stream import StatefulRandom
from ...jit import Array, Shape
from ...opkit import Node, Options, Trait, define
from ..attributes import choice, flag
from .ragged_values import operands


class _Glimpse(StatefulRandom):
    def __init__(self, version: int) -> None:
        self.version = version

    def init(self, options: Options) -> None:
        super().init(options)
        self.is_centred, self.is_normalized = flag(options, "centered", True), flag(options, "normalized", True)
        kind, is_uniform = choice(options, "noise", "uniform", "gaussian", "zero", ""), flag(options, "uniform_noise")
        if is_uniform and kind not in ("uniform", ""):
            raise ValueError(f"the option 'uniform_noise' is set, and the option 'noise' is {kind!r}")
        self.noise = kind or ("uniform" if is_uniform else "gaussian")

    def prepare(self, node: Node) -> None:
        images, size, offsets = operands(node, ["FLOAT32", "INT32", "FLOAT32"], ["FLOAT32"])
        images.require_rank(4)
        offsets.require_shape((images.shape[0], 2))
        if not all(images.shape[1:3]):
            raise ValueError(f"{images!r} has no pixels")
        node.output.resize((images.shape[0], *integers(size, 2), images.shape[3]))

    def _corners(self, offsets: Array, sides: Array, window: Array) -> Array:
        """Only for some options does the second version take an offset as the window's middle."""
        places = offsets * sides if self.is_normalized else offsets
        is_middle = self.version == 1 or (self.is_normalized and self.is_centred)
        if self.is_centred:
            places = (places / 2 if is_middle else places) + sides / 2
        return np.asarray(np.trunc(places - window / 2 if is_middle else places))

    def _noise(self, image: Array, shape: Shape) -> Array:
        """Uniform noise spans the image's values. Gaussian noise is like each channel's, and stays in their range."""
        if self.noise == "zero":
            return np.zeros((), np.float32)
        self.state[1:2] += np.uint64(1)
        rng = np.random.Generator(np.random.Philox(self.state.tolist()))
        if self.noise == "uniform":
            return np.asarray(image.min() + np.ptp(image) * rng.random(shape, np.float32))
        values = image.mean((0, 1)) + image.std((0, 1)) * rng.standard_normal(shape, np.float32)
        return np.asarray(values.clip(image.min((0, 1)), image.max((0, 1))))

    @np.errstate(all="ignore")
    def eval(self, node: Node) -> None:
        (images, _, offsets), output = node.require(3), node.output
        if np.isnan(offsets.data).any():
            raise ValueError(f"{offsets!r} holds a NaN")
        sides, window = np.array(images.shape[1:3]), np.array(output.shape[1:3])
        corners = self._corners(offsets.data, sides.astype(np.float32), window.astype(np.float32))
        for image, glimpse, corner in zip(images.data, output.data, corners.clip(-window, sides).astype(np.int64)):
            first, stop = np.maximum(corner, 0), np.minimum(corner + window, sides)
            if glimpse.size and (stop - first < window).any():
                glimpse[...] = self._noise(image, glimpse.shape)
            glimpse[tuple(map(slice, first - corner, stop - corner))] = image[tuple(map(slice, first, stop))]


OPS = [
    define(name, partial(_Glimpse, version), types="float32", native=False, traits=Trait.RANDOM)
    for name, version in (("ExtractGlimpse", 1), ("ExtractGlimpseV2", 2))
]
