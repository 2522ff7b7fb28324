"""Runs the examples of the README and of every page in docs/.

A page's Python blocks run in order as one script, in a folder that holds `models/` and `examples/`. A block fenced as
"python skip" or "sh skip" is not run. One fenced as "text output" must be printed.
"""

import re
import runpy
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from commands import litejit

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


PAGES = [page for page in (ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))) if blocks(page, "python")]


def test_pages_are_found():
    assert ROOT / "docs" / "custom-ops.md" in PAGES


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_code_runs(page, tmp_path):
    script = []
    for start, lines in blocks(page, "python"):
        script += [""] * (start - len(script)) + lines  # so a traceback has the page's line numbers
    (tmp_path / "page.py").write_text("\n".join(script), encoding="utf-8")
    for folder in ("models", "examples"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    result = subprocess.run([sys.executable, "page.py"], cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    for _, lines in blocks(page, "text output"):
        assert "\n".join(lines) in result.stdout


@pytest.mark.parametrize("name", ["command-line.md", "validation.md"])
def test_a_pages_commands_run(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for folder in ("models", "examples"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    lines = [shlex.split(line, comments=True) for _, lines in blocks(ROOT / "docs" / name, "sh") for line in lines]
    assert len(lines) > 3
    for program, *arguments in lines:
        if program == "python":
            runpy.run_path(*arguments, run_name="__main__")
        elif program != "pip":
            outcome = litejit(*arguments)
            assert (program, outcome.code) == ("litejit", 0), (arguments, outcome)


def test_links_lead_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}

    for page in (ROOT / "README.md", *(ROOT / "docs").glob("*.md")):
        text = FENCED.sub("", page.read_text(encoding="utf-8"))
        for file, anchor in re.findall(r"\]\((?!https:)([\w./-]*)(?:#([\w-]+))?\)", text):
            target = page.parent / file if file else page
            assert target.exists() and (not anchor or anchor in anchors(target)), (page.name, file, anchor)
