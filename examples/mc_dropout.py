"""Monte Carlo dropout: trains a small regressor in NumPy, and plots how unsure it is away from its data.

    pip install matplotlib
    python examples/mc_dropout.py uncertainty.png

Dropout stays on in the saved model, so each sample is another thinned network (Gal and Ghahramani, 2016).
"""

import sys

import numpy as np
from adam import train

import litejit
from litejit.models import ModelBuilder, Spec

FEATURES, HIDDEN, KEEP, STEPS = 128, 64, 0.85, 1500
GRID = np.linspace(-6, 6, 241, dtype=np.float32)[:, None]


def truth(x):
    return np.sin(1.5 * x) + 0.2 * x


def measurements(rng):
    """Two clusters, with a gap between them."""
    x = np.concatenate([rng.uniform(-4, -1, (40, 1)), rng.uniform(1.5, 4, (40, 1))])
    return x, truth(x) + 0.08 * rng.standard_normal(x.shape)


def fit(x, y, rng):
    """Fixed random cosines, then two dense layers with dropout before each.

    Training makes the network robust to dropout only where there is data, so its spread grows everywhere else.
    """
    frequencies, phases = 1.5 * rng.standard_normal((1, FEATURES)), rng.uniform(0, 2 * np.pi, FEATURES)
    features = np.cos(x @ frequencies + phases)

    def gradients(w):
        thinned = features * (rng.random(features.shape) < KEEP) / KEEP
        gate = (thinned @ w["hidden"] > 0) * (rng.random((len(x), HIDDEN)) < KEEP) / KEEP
        hidden = thinned @ w["hidden"] * gate
        error = hidden @ w["out"] - y
        return {"out": hidden.T @ error, "hidden": thinned.T @ (error @ w["out"].T * gate)}

    weights = {"hidden": 0.3 * rng.standard_normal((FEATURES, HIDDEN)), "out": 0.2 * rng.standard_normal((HIDDEN, 1))}
    fixed = {"frequencies": frequencies.astype(np.float32), "phases": phases.astype(np.float32)}
    return fixed | train(weights, gradients, STEPS, 5e-3)


def build(w):
    """It maps all of GRID at once. One mask serves every point, so a sample is one smooth curve."""
    model = ModelBuilder()

    def rows(width, name=""):
        return Spec((len(GRID), width), name=name)

    def dropout(x, width):
        noise = model.op("RANDOM_UNIFORM", [[width]], Spec([width]))
        mask = model.op(
            "SELECT_V2", [model.op("LESS", [noise, KEEP], Spec([width], bool)), 1 / KEEP, 0.0], Spec([width])
        )
        return model.op("MUL", [x, mask], rows(width))

    angles = model.op("FULLY_CONNECTED", [rows(1, "x"), w["frequencies"].T, w["phases"]], rows(FEATURES))
    thinned = dropout(model.op("COS", [angles], rows(FEATURES)), FEATURES)
    relu = {"fused_activation_function": "RELU"}
    hidden = model.op("FULLY_CONNECTED", [thinned, w["hidden"].T, None], rows(HIDDEN), relu)
    model.output(model.op("FULLY_CONNECTED", [dropout(hidden, HIDDEN), w["out"].T, None], rows(1, "y")))
    return model.build()


def plot(path, x, y, mean, deviation):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 4.2), layout="constrained")
    axes, grid = figure.subplots(), GRID.ravel()
    axes.fill_between(grid, mean - 2 * deviation, mean + 2 * deviation, alpha=0.25, label="± 2 standard deviations")
    axes.plot(grid, mean, label="mean of the samples")
    axes.plot(grid, truth(grid), "--", color="grey", label="true function")
    axes.scatter(x, y, s=10, color="black", zorder=3, label="training data")
    axes.set(
        xlabel="x", ylabel="y", xlim=grid[[0, -1]], title="Monte Carlo dropout: the spread grows away from the data"
    )
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(path, dpi=130)


if __name__ == "__main__":
    rng = np.random.default_rng(0)
    x, y = measurements(rng)
    # The cosines are computed once, as no random node feeds them.
    result = litejit.sample(build(fit(x, y, rng)), {"x": GRID}, count=5000, seed=1, stack=False).outputs["y"]
    mean, deviation = result.mean.ravel(), np.sqrt(result.variance).ravel()
    near = np.abs(GRID - x.T).min(axis=1) < 0.3
    print(f"standard deviation: {deviation[near].mean():.2f} near the data, {deviation[~near].mean():.2f} away from it")
    plot(target := sys.argv[1] if len(sys.argv) > 1 else "uncertainty.png", x, y, mean, deviation)
    print(f"wrote {target}")
