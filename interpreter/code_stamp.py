"""Tells this copy of litejit, on this target, from any other. Stored plans and weights are keyed by it."""

import os
import sys

import numpy as np

from ..jit import cache, cpu

_ROOT = os.path.dirname(os.path.dirname(__file__))
_PACKAGES = ("builtin_ops", "compiler", "custom_ops", "interpreter", "ir", "jit", "kernels", "opkit", "schema")


def _sources(folder: str) -> list[tuple[str, int, int]]:
    """Sizes and times, as Python checks its bytecode. Reading every file would take ten times as long."""
    found = []
    for entry in os.scandir(folder):
        if entry.name.endswith(".py"):
            status = entry.stat()
            found.append((entry.name, status.st_size, status.st_mtime_ns))
        elif entry.name != "__pycache__" and entry.is_dir():
            found += _sources(entry.path)
    return sorted(found)


# It is taken as the code is imported, since the files may be replaced while a process runs.
_FILES = [_sources(os.path.join(_ROOT, package)) for package in _PACKAGES]
STAMP = cache.key_for(repr((_FILES, cpu.TRIPLE, cpu.NAME, cpu.FEATURES, np.__version__, sys.version_info[:2])))
