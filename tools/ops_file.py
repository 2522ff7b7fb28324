"""Loads the ops of a Python file, for `--ops FILE`."""

import os
import sys
import types
from pathlib import Path

from ..opkit import Definition
from ..opkit.authoring import ops_in


def load_ops(path: str | os.PathLike[str]) -> list[Definition]:
    """Run the file and return its `OPS` or, without that list, every `@custom_op` in it.

    As with a script, it can import the files beside it.
    """
    file = Path(path).resolve()
    code = compile(file.read_bytes(), str(file), "exec", dont_inherit=True)
    module = types.ModuleType(f"_litejit_ops_{file.stem}")
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    # Last, so that a stray file there cannot replace a library that is imported later.
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    exec(code, vars(module))
    if ops := ops_in(module):
        return ops
    raise ValueError(f"{os.fspath(path)} defines no op; decorate a function or an Op class with @custom_op(name)")
