"""Arrays as a C header."""

import math
import re
from collections.abc import Sequence
from typing import Any

import numpy as np

from ...jit import Array

_PER_LINE = 12


def c_header(arrays: Sequence[tuple[str, Array, str]]) -> str:
    """Each has a name, which becomes an identifier, and a remark."""
    lines = ["#pragma once", "", "#include <math.h>", "#include <stdint.h>"]
    stems = (re.sub(r"\W", "_", name) if name.isascii() else str(at) for at, (name, _, _) in enumerate(arrays))
    names = ["output_" + stem.removeprefix("output_") for stem in stems]
    for at, (name, (_, array, remark)) in enumerate(zip(names, arrays)):
        if array.dtype.kind in "Oc" or not array.size:
            raise ValueError(f"a C header cannot hold {name}, which is empty or not real numbers; use .npz")
        if array.dtype.kind in "biu":
            kind = "uint8_t" if array.dtype.kind == "b" else f"{array.dtype}_t"
            words = [str(int(value)) + "u" * (value >= 1 << 63) for value in array.ravel().tolist()]
        else:
            kind, dtype = ("double", np.float64) if array.itemsize == 8 else ("float", np.float32)
            words = [_float(value, "f" * (kind == "float")) for value in array.astype(dtype).flat]
        identifier = f"{name}_{at}" if names.count(name) > 1 else name
        lines += ["", f"// Shape {list(array.shape)}{remark}", f"static const {kind} {identifier}[{array.size}] = {{"]
        lines += [f"    {', '.join(words[start : start + _PER_LINE])}," for start in range(0, len(words), _PER_LINE)]
        lines.append("};")
    return "\n".join(lines) + "\n"


def _float(value: Any, suffix: str) -> str:
    return (
        "NAN" if math.isnan(value) else "-" * int(value < 0) + "INFINITY" if math.isinf(value) else f"{value!s}{suffix}"
    )
