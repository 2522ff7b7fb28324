import runpy
from pathlib import Path

import numpy as np
import pytest
from commands import error_of, litejit
from PIL import Image

import oracle
from litejit.tools.demo import MODEL, sample_digits

ROOT = Path(__file__).parents[2]
WRITTEN = np.load(ROOT / "tests/data/digits/digits.npz")
DIGITS = np.arange(500) % 10


def nearest_written(pictures):
    """The digit of each picture's nearest real one, and the distance to it."""
    distances = np.linalg.norm(pictures[:, None] - WRITTEN["pictures"] / 16, axis=(2, 3))
    return WRITTEN["digits"][distances.argmin(1)], distances.min(1)


def test_the_peer_refuses_the_model():
    with pytest.raises(RuntimeError, match="unresolved custom op: TruncatedNormal"):
        oracle.run_peer(MODEL.read_bytes(), np.arange(10, dtype=np.int32))


def test_the_model_is_small():
    assert len(MODEL.read_bytes()) < 300_000


def test_samples_are_varied_pictures_of_the_digit_asked_for():
    pictures = sample_digits(DIGITS)
    read, distances = nearest_written(pictures)
    assert np.mean(read == DIGITS) > 0.9
    shuffled = np.random.default_rng(0).permuted(pictures.reshape(-1, 64), axis=1).reshape(-1, 8, 8)
    assert distances.max() < nearest_written(shuffled)[1].min()
    for digit in range(10):
        real = WRITTEN["pictures"][WRITTEN["digits"] == digit] / 16
        assert pictures[digit::10].std(0).mean() > 0.4 * real.std(0).mean()


def test_the_training_script_learns_and_repeats_itself():
    script = runpy.run_path(str(ROOT / "examples/train_digit_vae.py"))
    data = WRITTEN["pictures"].reshape(-1, 64) / 16, WRITTEN["digits"]
    first, second = (script["build_sampler"](script["train"](*data, steps=3)) for _ in range(2))
    assert first == second
    (pictures,) = oracle.run(script["build_sampler"](script["train"](*data, steps=300)), DIGITS.astype(np.int32))
    assert np.mean(nearest_written(pictures)[0] == DIGITS) > 0.5  # after a short training; chance is 0.1


def test_the_command_draws_and_saves(tmp_path):
    outcome = litejit("demo", "271", "--rows", 2, "--out", tmp_path / "digits.PNG", "--json")
    assert outcome.json["digits"] == [[2, 7, 1]] * 2
    with Image.open(tmp_path / "digits.PNG") as picture:
        assert picture.size == (240, 200)
        first = np.asarray(picture)[15:90:10, 5:80:10]
    np.testing.assert_allclose(1 - first / 255, outcome.json["pictures"][0][0], atol=0.15)
    assert litejit("demo").out.count("\N{FULL BLOCK}") > 100
    assert "digits 0 to 9" in error_of("demo", "abc")
