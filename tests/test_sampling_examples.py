import os
import re
import subprocess
import sys
from pathlib import Path

from PIL import Image

EXAMPLES = Path(__file__).parents[1] / "examples"


def output_of(script, *arguments):
    environment = {**os.environ, "OPENBLAS_NUM_THREADS": "1"}
    return subprocess.check_output([sys.executable, EXAMPLES / script, *arguments], text=True, env=environment)


def test_dropout_is_less_sure_away_from_the_data(tmp_path):
    near, far = map(float, re.findall(r"\d\.\d\d", output_of("mc_dropout.py", tmp_path / "plot.png").splitlines()[0]))
    assert 0 < 2 * near < far
    assert Image.open(tmp_path / "plot.png").width > 500


def test_the_text_sampler_writes_words_that_it_knows():
    lines = output_of("text_sampler.py", "the cat ", "0.5").splitlines()
    known = set(re.findall("[a-z]+", (EXAMPLES / "text_sampler.py").read_text().split('TEXT = """')[1].split('"""')[0]))
    words = [word for line in lines for word in re.findall("[a-z]+", line)[:-1]]
    assert len(set(lines)) == 5
    assert sum(word in known for word in words) > 0.9 * len(words)
