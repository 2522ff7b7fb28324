"""The optimizer that the examples train with."""

import numpy as np


def train(weights, gradients, steps, learning_rate):
    """Adam, with a learning rate that falls to zero. `gradients(weights)` gives those of one batch."""
    momentum, variance = dict.fromkeys(weights, 0.0), dict.fromkeys(weights, 0.0)
    for step in range(1, steps + 1):
        rate = learning_rate * (1 - step / steps) * (1 - 0.999**step) ** 0.5 / (1 - 0.9**step)
        for name, gradient in gradients(weights).items():
            momentum[name] = 0.9 * momentum[name] + 0.1 * gradient
            variance[name] = 0.999 * variance[name] + 0.001 * gradient**2
            weights[name] -= rate * momentum[name] / (np.sqrt(variance[name]) + 1e-8)
    return {name: values.astype(np.float32) for name, values in weights.items()}
