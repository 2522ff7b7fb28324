"""Writes docs/ops.md, and the indexes that let a model import only the ops that it uses. Run it after adding an op."""

import textwrap
from collections import defaultdict
from pathlib import Path

from litejit.interpreter.resolver import op_modules
from litejit.opkit import Definition

ROOT = Path(__file__).parent.parent

_INTRODUCTION = """\
# Ops

`python docs/update_ops.py` writes this page from the ops' definitions, and a test keeps it true.

A *native* op runs inside the plan, with no Python between it and its neighbours. A *NumPy* op returns to Python for
its step, as does a native op for the types that it lists as in NumPy, and for strings. *Versions* is the newest op
version accepted.
"""


def _table(definitions: list[Definition], versioned: bool) -> str:
    lines = ["| Op | Types | Runs |" + " Versions |" * versioned, "|---" * (3 + versioned) + "|"]
    for op in sorted(definitions, key=lambda op: op.name.lower()):
        newest = f" {max(op.versions) if op.versions else 'any'} |" * versioned
        lines.append(f"| `{op.name}` | {op.types} | {'native' if op.native else 'NumPy'} |{newest}")
    return "\n".join(lines)


def _index(modules: dict[str, dict[str, Definition]]) -> str:
    names = defaultdict(list)
    for module, ops in sorted(modules.items()):
        names[module] += sorted(ops)
    lines = ['"""Which module holds each op. docs/update_ops.py writes this file."""', "", 'MODULES = """']
    for module in filter(names.get, names):
        lines += [f"{module} {line}" for line in textwrap.wrap(" ".join(names[module]), 110 - len(module))]
    return "\n".join([*lines, '"""', ""])


def generated_files() -> dict[Path, str]:
    builtin, custom = op_modules("litejit.builtin_ops"), op_modules("litejit.custom_ops")
    builtins, customs = ([op for ops in modules.values() for op in ops.values()] for modules in (builtin, custom))
    page = [
        _INTRODUCTION,
        f"## Builtin ops ({len(builtins)})\n\n{_table(builtins, versioned=True)}\n",
        f"## Custom and Flex ops ({len(customs)})\n\nEach also answers to `Flex` followed by its name.\n",
        f"{_table(customs, versioned=False)}\n",
    ]
    return {
        ROOT / "docs/ops.md": "\n".join(page),
        ROOT / "builtin_ops/index.py": _index(builtin),
        ROOT / "custom_ops/index.py": _index(custom),
    }


if __name__ == "__main__":
    for path, text in generated_files().items():
        path.write_text(text)
