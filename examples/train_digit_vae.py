"""Trains the digit sampler that `litejit demo` runs, in plain NumPy, and writes it as a .tflite file.

    pip install scikit-learn
    python examples/train_digit_vae.py models/digit_vae.tflite

It is a variational autoencoder, conditioned on the digit. Only the decoder is saved, behind TensorFlow's
TruncatedNormal as a custom op. The data is scikit-learn's copy of "Optical Recognition of Handwritten Digits"
(E. Alpaydin and C. Kaynak, 1998; UCI Machine Learning Repository).
"""

import sys
from pathlib import Path

import numpy as np

from litejit.models import ModelBuilder, Spec

SIDE, CLASSES, LATENT, HIDDEN = 8, 10, 6, 96
STEPS, BATCH, LEARNING_RATE = 8000, 128, 4e-3
KL_WEIGHT = 0.3  # below 1, the latent code carries more of a writer's style


def initial_weights(rng):
    sizes = {
        "encode": (SIDE * SIDE, HIDDEN),
        "encode_digit": (CLASSES, HIDDEN),
        "posterior": (HIDDEN, 2 * LATENT),
        "decode": (LATENT, HIDDEN),
        "decode_digit": (CLASSES, HIDDEN),
        "draw": (HIDDEN, SIDE * SIDE),
    }
    weights = {name: rng.standard_normal(size) / np.sqrt(size[0]) for name, size in sizes.items()}
    return weights | {"draw_bias": np.zeros(SIDE * SIDE)}


def gradients(w, pixels, digits, rng):
    """Of the pixels' cross-entropy plus the weighted KL divergence. A digit's row of weights is its layer's bias."""
    one_hot = np.eye(CLASSES)[digits]
    encoded = np.maximum(pixels @ w["encode"] + one_hot @ w["encode_digit"], 0)
    mean, log_deviation = np.split(encoded @ w["posterior"], 2, axis=1)
    noise = rng.standard_normal(mean.shape) * np.exp(log_deviation)
    latent = mean + noise
    decoded = np.maximum(latent @ w["decode"] + one_hot @ w["decode_digit"], 0)
    drawn = 1 / (1 + np.exp(-(decoded @ w["draw"] + w["draw_bias"])))

    d_logits = drawn - pixels
    d_decoded = d_logits @ w["draw"].T * (decoded > 0)
    d_latent = d_decoded @ w["decode"].T
    d_posterior = np.hstack([d_latent + KL_WEIGHT * mean, d_latent * noise + KL_WEIGHT * np.expm1(2 * log_deviation)])
    d_encoded = d_posterior @ w["posterior"].T * (encoded > 0)
    return {
        "encode": pixels.T @ d_encoded,
        "encode_digit": one_hot.T @ d_encoded,
        "posterior": encoded.T @ d_posterior,
        "decode": latent.T @ d_decoded,
        "decode_digit": one_hot.T @ d_decoded,
        "draw": decoded.T @ d_logits,
        "draw_bias": d_logits.sum(0),
    }


def train(pixels, digits, steps=STEPS):
    """Adam, with a learning rate that falls to zero."""
    rng = np.random.default_rng(0)
    weights = initial_weights(rng)
    momentum, variance = dict.fromkeys(weights, 0.0), dict.fromkeys(weights, 0.0)
    for step in range(1, steps + 1):
        batch = rng.integers(len(pixels), size=BATCH)
        rate = LEARNING_RATE * (1 - step / steps) * np.sqrt(1 - 0.999**step) / (1 - 0.9**step)
        for name, gradient in gradients(weights, pixels[batch], digits[batch], rng).items():
            momentum[name] = 0.9 * momentum[name] + 0.1 * gradient
            variance[name] = 0.999 * variance[name] + 0.001 * gradient**2
            weights[name] -= rate * momentum[name] / (np.sqrt(variance[name]) + 1e-8)
    return {name: values.astype(np.float32) for name, values in weights.items()}


def build_sampler(w):
    """From a list of digits to a picture of each, with ink from 0 to 1. The list can be resized."""

    def batch(name, *shape, dtype=np.float32):
        return Spec((CLASSES, *shape), dtype, name=name, signature=(-1, *shape))

    model = ModelBuilder()
    digits = model.input(batch("digits", dtype=np.int32))
    count = model.op("SHAPE", [digits], Spec((1,), np.int32, name="count"))
    shape = model.op("CONCATENATION", [count, [LATENT]], Spec((2,), np.int32, name="latent_shape"))
    latent = model.op("TruncatedNormal", [shape], batch("latent", LATENT), {"seed": 0, "seed2": 0})
    style = model.op("FULLY_CONNECTED", [latent, w["decode"].T, None], batch("style", HIDDEN))
    meaning = model.op("GATHER", [w["decode_digit"], digits], batch("meaning", HIDDEN))
    hidden = model.op("ADD", [style, meaning], batch("hidden", HIDDEN), {"fused_activation_function": "RELU"})
    logits = model.op("FULLY_CONNECTED", [hidden, w["draw"].T, w["draw_bias"]], batch("logits", SIDE * SIDE))
    ink = model.op("LOGISTIC", [logits], batch("ink", SIDE * SIDE))
    pictures = model.op("RESHAPE", [ink, [-1, SIDE, SIDE]], batch("pictures", SIDE, SIDE))
    model.output(pictures)
    model.signature("sample", {"digits": digits}, {"pictures": pictures})
    return model.build()


if __name__ == "__main__":
    from sklearn.datasets import load_digits

    data = load_digits()
    target = Path(sys.argv[1] if len(sys.argv) > 1 else "digit_vae.tflite")
    target.write_bytes(build_sampler(train(data.data / 16, data.target)))
    print(f"wrote {target} ({target.stat().st_size} bytes)")
