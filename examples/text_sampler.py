"""Trains a character model in NumPy, saves it with its sampling loop inside the model, and samples text.

    python examples/text_sampler.py "the keeper " 0.7

The arguments are a prompt and a temperature. The network predicts a character from the few before it.
"""

import sys

import numpy as np
from adam import train

import litejit
from litejit.models import ModelBuilder, Spec

TEXT = """
the keeper climbs the stairs at dusk and lights the lamp. the lamp turns, and the light goes out over the water.
the boats come home in the evening and the gulls come home with the boats. the wind rises in the night and the sea
rises with the wind. the keeper winds the clock and writes the weather in the book. the fog comes in over the rocks
and the bell rings in the fog. the fisher mends the nets in the morning and waits for the tide. the tide goes out
over the sand and the children run out over the rocks. the rain falls on the harbour and the boats wait for the
morning. the keeper sleeps in the morning and the cat sleeps on the stairs. the cat watches the gulls and the gulls
watch the nets. the moon rises over the harbour and the tide comes in with the moon. the children count the boats
and the fisher counts the stars. the storm goes out to sea and the keeper puts out the lamp.
""".replace("\n", " ")
ALPHABET = sorted(set(TEXT))
CONTEXT, EMBEDDING, HIDDEN, STEPS, BATCH = 7, 12, 96, 2000, 96
LENGTH = 100


def encode(text):
    if unknown := set(text) - set(ALPHABET):
        sys.exit(f"the model has never seen {sorted(unknown)}")
    return np.array([ALPHABET.index(letter) for letter in text], np.int32)


def fit(rng):
    windows = np.lib.stride_tricks.sliding_window_view(encode(TEXT + TEXT[1 : CONTEXT + 1]), CONTEXT + 1)
    one_hot = np.eye(len(ALPHABET))

    def gradients(w):
        batch = one_hot[rng.choice(windows, BATCH)]
        before, following = batch[:, :-1].reshape(-1, len(ALPHABET)), batch[:, -1]
        embedded = (before @ w["embedding"]).reshape(BATCH, -1)
        hidden = np.tanh(embedded @ w["hidden"])
        weights = np.exp(hidden @ w["scores"])
        d_scores = weights / weights.sum(1, keepdims=True) - following
        d_hidden = d_scores @ w["scores"].T * (1 - hidden**2)
        d_embedded = (d_hidden @ w["hidden"].T).reshape(-1, EMBEDDING)
        return {"scores": hidden.T @ d_scores, "hidden": embedded.T @ d_hidden, "embedding": before.T @ d_embedded}

    sizes = {
        "embedding": (len(ALPHABET), EMBEDDING),
        "hidden": (CONTEXT * EMBEDDING, HIDDEN),
        "scores": (HIDDEN, len(ALPHABET)),
    }
    return train({name: rng.standard_normal(s) / s[0] ** 0.5 for name, s in sizes.items()}, gradients, STEPS, 1e-2)


def build(w):
    """A WHILE loop over (position, text, temperature) that draws one character on each pass."""
    state = [Spec([1], np.int32), Spec([CONTEXT + LENGTH], np.int32), Spec([])]
    main = ModelBuilder()
    test, body = main.subgraph(), main.subgraph()

    at, _, _ = map(test.input, state)
    test.output(test.op("LESS", [at, np.int32(LENGTH)], Spec([1], bool)))

    at, text, temperature = map(body.input, state)
    before = body.op("SLICE", [text, at, [CONTEXT]], Spec([CONTEXT], np.int32))
    embedded = body.op("GATHER", [w["embedding"], before], Spec([CONTEXT, EMBEDDING]))
    summed = body.op("FULLY_CONNECTED", [embedded, w["hidden"].T, None], Spec([1, HIDDEN]))
    hidden = body.op("TANH", [summed], Spec([1, HIDDEN]))
    scores = body.op("FULLY_CONNECTED", [hidden, w["scores"].T, None], Spec([1, len(ALPHABET)]))
    logits = body.op("DIV", [scores, temperature], Spec([1, len(ALPHABET)]))
    drawn = body.op("RESHAPE", [body.op("MULTINOMIAL", [logits, np.int32(1)], Spec([1, 1], np.int32)), [1]], state[0])
    longer = body.op("DYNAMIC_UPDATE_SLICE", [text, drawn, body.op("ADD", [at, [CONTEXT]], state[0])], state[1])
    body.output(body.op("ADD", [at, [1]], state[0]), longer, temperature)

    padded = main.op("PAD", [Spec([CONTEXT], np.int32, name="prompt"), [[0, LENGTH]]], state[1])
    loop = {"cond_subgraph_index": test.index, "body_subgraph_index": body.index}
    _, text, _ = main.op("WHILE", [[0], padded, Spec([], name="temperature")], state, loop)
    main.output(main.op("SLICE", [text, [CONTEXT], [LENGTH]], Spec([LENGTH], np.int32, name="text")))
    return main.build()


if __name__ == "__main__":
    prompt = sys.argv[1] if len(sys.argv) > 1 else "the keeper "
    temperature = float(sys.argv[2]) if len(sys.argv) > 2 else 0.7
    inputs = {"prompt": encode(TEXT + prompt)[-CONTEXT:], "temperature": temperature}
    for row in litejit.sample(build(fit(np.random.default_rng(0))), inputs, count=5, seed=1).arrays["text"]:
        print(prompt + "".join(ALPHABET[at] for at in row))
