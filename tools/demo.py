"""Samples handwritten digits from the bundled model."""

from importlib import resources

import numpy as np

from ..jit import Array
from .engine import Engine
from .peer.worker import invoke

MODEL = resources.files("litejit.models") / "digit_vae.tflite"


def sample_digits(digits: Array, seed: int | None = None) -> Array:
    """An 8x8 picture for each digit of an array, with ink from 0 to 1."""
    with Engine(seed=seed).open(MODEL.read_bytes()) as interpreter:
        pictures: Array = invoke(interpreter, [digits.astype(np.int32).ravel()])[0]
    return pictures.reshape(*digits.shape, *pictures.shape[1:])


def sheet(pictures: Array) -> Array:
    """Rows of pictures as one, with a blank line above and below each."""
    padded = np.pad(pictures, ((0, 0), (0, 0), (1, 1), (0, 0)))
    rows, columns, height, width = padded.shape
    return padded.transpose(0, 2, 1, 3).reshape(rows * height, columns * width)
