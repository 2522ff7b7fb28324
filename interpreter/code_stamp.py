"""Tells this copy of litejit, on this target, from any other. Stored plans and weights are keyed by it."""

import os
import sys
import time

import numpy as np

from ..jit import cache, cpu, system, targets


def _sources(folder: str) -> int:
    """A sum over its files' sizes and times, by which Python checks bytecode too. Reading them would be too slow.

    An image's layers keep only whole seconds, so those stand for a time once that second is over.
    """
    total, this_second = 0, time.time() // 1
    with system.listing(folder) as entries:
        for entry in entries:
            if entry.name.endswith(".py"):
                status = entry.stat()
                second = status.st_mtime_ns // 1_000_000_000
                total += hash((status.st_size, second if second < this_second else status.st_mtime_ns))
            elif entry.name != "__pycache__" and entry.is_dir():
                total += _sources(f"{folder}/{entry.name}")
    return total


# It is taken as the code is imported, since the files may be replaced while a process runs.
if targets.STAMP:
    STAMP = f"{targets.STAMP} {np.__version__.partition('.')[0]}"  # NumPy 1 cannot read all of NumPy 2's pickles
else:
    _FILES = [_sources(os.path.join(targets.ROOT, package)) for package in targets.PACKAGES]
    STAMP = cache.key_for(repr((_FILES, cpu.TRIPLE, cpu.NAME, cpu.FEATURES, np.__version__, sys.version_info[:2])))
