"""The op table and the op indexes are current, and every builtin that LiteRT runs is there."""

import runpy
from pathlib import Path

import numpy as np
import pytest

from litejit import schema
from litejit.interpreter import Interpreter
from litejit.models import Spec, one_op
from oracle import peer


def test_generated_files_are_current():
    generator = runpy.run_path(Path(__file__).parent.parent / "docs/update_ops.py")
    for path, text in generator["generated_files"]().items():
        assert path.read_text() == text, f"{path.name} is stale: run python docs/update_ops.py"


def is_known(interpreter, model):
    try:
        interpreter(model_content=model)
    except ValueError as error:
        return not any(words in str(error) for words in ("Didn't find op", "out of range", "needs version"))
    return True


NEEDS_SUBGRAPHS = ("IF", "WHILE", "CALL_ONCE", "CALL", "CUSTOM")
BUILTINS = [name for name in schema.BUILTIN_NAMES if not name.startswith("STABLEHLO") and name not in NEEDS_SUBGRAPHS]


@pytest.mark.parametrize("name", BUILTINS)
def test_every_version_that_litert_registers_is_accepted(name):
    from litejit.interpreter.resolver import shipped_ops

    for version in range(1, 20):
        model = one_op(name, [Spec([1], np.float32)], Spec([1]), version=version)
        if is_known(peer.Interpreter, model):
            assert name in shipped_ops("litejit.builtin_ops")
            assert is_known(Interpreter, model), f"version {version}"
