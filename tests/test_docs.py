"""Runs the Python blocks of the README and of every page in docs/.

A page's blocks run in order as one script, in a folder that holds `models/`, `examples/` and a small `model.tflite`
(float32 [1, 4] in and out). A block fenced as "python skip" is not run. One fenced as "text output" must be printed.
"""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from litejit.models import ModelBuilder, Spec

ROOT = Path(__file__).parents[1]
FENCED = re.compile(r"^(?P<indent> *)```(?P<kind>[^\n`]*)\n(?P<text>.*?)^(?P=indent)```$", re.MULTILINE | re.DOTALL)


def blocks(page, kind):
    """The first line number and the lines of each block."""
    content = page.read_text(encoding="utf-8")
    return [
        (
            content.count("\n", 0, block.start("text")),
            [line[len(block["indent"]) :] for line in block["text"].splitlines()],
        )
        for block in FENCED.finditer(content)
        if block["kind"].strip() == kind
    ]


def small_model():
    builder = ModelBuilder()
    x = builder.input(Spec([1, 4], name="x", signature=[-1, 4]))
    builder.output(y := builder.op("ADD", [x, x], Spec([1, 4], name="y", signature=[-1, 4])))
    builder.signature("serving_default", {"x": x}, {"y": y})
    return builder.build()


PAGES = [page for page in (ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))) if blocks(page, "python")]


def test_pages_are_found():
    assert ROOT / "docs" / "custom-ops.md" in PAGES


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs(page, tmp_path):
    script = []
    for start, lines in blocks(page, "python"):
        script += [""] * (start - len(script)) + lines  # so a traceback has the page's line numbers
    (tmp_path / "page.py").write_text("\n".join(script), encoding="utf-8")
    (tmp_path / "model.tflite").write_bytes(small_model())
    for folder in ("models", "examples"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    result = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    for _, lines in blocks(page, "text output"):
        assert "\n".join(lines) in result.stdout
