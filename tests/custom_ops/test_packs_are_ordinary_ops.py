"""The op packs have no way into the interpreter that a user's op lacks."""

import ast
from pathlib import Path

import pytest

from litejit import custom_ops

ROOT = Path(custom_ops.__file__).parent
PACKS = [ROOT / "signal.py", ROOT / "mediapipe.py", *ROOT.glob("tensor_list/*.py"), *ROOT.glob("tensorflow/*.py")]


@pytest.mark.parametrize("path", PACKS, ids=lambda path: str(path.relative_to(ROOT)))
def test_a_pack_uses_no_private_member(path):
    members = [node for node in ast.walk(ast.parse(path.read_text())) if isinstance(node, ast.Attribute)]
    foreign = {member.attr for member in members if ast.unparse(member.value) != "self"}
    assert {name for name in foreign if name.startswith("_") and not name.startswith("__")} <= {"_replace", "_fields"}
