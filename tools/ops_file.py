"""Loads the user's code: the Python file of `--ops` or `--reference`, or a C op."""

import os
import re
import sys
import types
from pathlib import Path

from ..opkit import Definition
from ..opkit.authoring import definition_of, ops_in
from ..opkit.c_ops.op import load_op

_MODULE_PREFIX = "_litejit_ops_"


def load_ops(path: str | os.PathLike[str]) -> list[Definition]:
    """Run the file and return its `OPS` or, without that list, every `@custom_op` in it.

    Where there is no such file, `NAME=LIBRARY:SYMBOL` is a C op.
    """
    if not os.path.exists(path) and (c_op := re.fullmatch(r"([^=]+)=(.+):([^:/]+)", os.fspath(path))):
        name, library, symbol = c_op.groups()
        return [definition_of(load_op(os.path.expanduser(library), symbol, name=name))]
    if re.search(r"\.(so[.\d]*|dylib)(:\w+)?$", os.fspath(path)):
        raise ValueError("name a C op as NAME=LIBRARY:SYMBOL, such as Atan=libatan.so:Register_ATAN")
    if ops := ops_in(run_file(path)):
        return ops
    raise ValueError(f"{os.fspath(path)} defines no op; decorate a function or an Op class with @custom_op(name)")


def run_file(path: str | os.PathLike[str]) -> types.ModuleType:
    """As with a script, it can import the files beside it."""
    file = Path(path).resolve()
    code = compile(file.read_bytes(), str(file), "exec", dont_inherit=True)
    module = types.ModuleType(_MODULE_PREFIX + file.stem)
    module.__file__ = str(file)
    sys.modules[module.__name__] = module
    # Last, so that a stray file there cannot replace a library that is imported later.
    if str(file.parent) not in sys.path:
        sys.path.append(str(file.parent))
    exec(code, vars(module))
    return module


def modules_of_files() -> list[types.ModuleType]:
    """What `run_file` has made. No other process can import them, so they must be pickled by value."""
    return [module for name, module in sys.modules.copy().items() if name.startswith(_MODULE_PREFIX)]
