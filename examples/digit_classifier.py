"""Writes a small classifier to try the commands on: python examples/digit_classifier.py

The folder `classifier` gets float.tflite, its quantized form int8.tflite, and a picture of each digit in pictures/.
`predict` is the source model. It learns from digits that the bundled generative model draws.
"""

import functools
from importlib.resources import files
from pathlib import Path

import numpy as np
from PIL import Image

import litejit
from litejit.models import ModelBuilder, Spec

HIDDEN, SHARPNESS = 128, 8


def draw(digits, seed):
    generator = files("litejit.models") / "digit_vae.tflite"
    return litejit.run(generator, [digits], seed=seed).arrays["pictures"]


@functools.cache
def train():
    """A random first layer, and a second one that is fitted by least squares. Returns the data and both weights."""
    digits = np.arange(2000) % 10
    pictures = draw(digits, seed=0).reshape(-1, 64)
    first = np.random.default_rng(0).normal(0, 1 / 8, (HIDDEN, 64)).astype(np.float32)
    hidden = np.maximum(pictures @ first.T, 0).astype(np.float64)
    second = np.linalg.solve(hidden.T @ hidden + np.eye(HIDDEN), hidden.T @ np.eye(10)[digits])
    return pictures, first, (SHARPNESS * second.T).astype(np.float32)


def layers(pictures):
    _, first, second = train()
    hidden = np.maximum(pictures.reshape(-1, 64) @ first.T, 0)
    return hidden, hidden @ second.T


def predict(picture):
    powers = np.exp(layers(picture)[1])
    return powers / powers.sum(-1, keepdims=True)


def build(quantized):
    pictures, first, second = train()

    def tensor(name, shape, low, high):
        if not quantized:
            return Spec(shape, name=name)
        scale = (high - low) / 255
        return Spec(shape, np.int8, scale, round(-128 - low / scale), name=name)

    def weights(values):
        scale = np.abs(values).max() / 127
        return Spec.constant(np.rint(values / scale), np.int8, scale=scale) if quantized else values

    model, (hidden, logits) = ModelBuilder(), layers(pictures)
    x = model.input(tensor("picture", (1, 8, 8, 1), 0, 1))
    relu = {"fused_activation_function": "RELU"}
    x = model.op("FULLY_CONNECTED", [x, weights(first)], tensor("hidden", (1, HIDDEN), 0, hidden.max()), relu)
    x = model.op("FULLY_CONNECTED", [x, weights(second)], tensor("logits", (1, 10), logits.min(), logits.max()))
    model.output(model.op("SOFTMAX", [x], tensor("scores", (1, 10), 0, 255 / 256), {"beta": 1.0}))
    return model.build()


def main():
    folder = Path("classifier")
    (folder / "pictures").mkdir(parents=True, exist_ok=True)
    (folder / "float.tflite").write_bytes(build(quantized=False))
    (folder / "int8.tflite").write_bytes(build(quantized=True))
    for digit, picture in enumerate(draw(np.arange(10), seed=1)):
        Image.fromarray(np.rint(255 * picture).astype(np.uint8)).save(folder / f"pictures/{digit}.png")
    print(f"wrote {folder}/float.tflite, {folder}/int8.tflite and {folder}/pictures")


if __name__ == "__main__":
    main()
