"""Coverage-guided fuzzing of the parsers with atheris, which is not among the test dependencies.

    python tests/fuzz/parsers.py {model,flexbuffer,nodedef} -runs=100000 [other libFuzzer flags]

A parser must return or raise ValueError, within a second and without taking much memory.
"""

import contextlib
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["litejit"]):
    import numpy as np
    from seeds import own_seeds

    from litejit import schema
    from litejit.schema import _flexbuffer, _nodedef

LIMITS = schema.Limits(tensor_bytes=1 << 20)
OPTIONS = {"int": -3, "float": 0.5, "text": "a", "flag": True, "ints": (1, 2), "floats": (0.5,), "type": "INT32"}


def read_model(data):
    for graph in schema.read(data, LIMITS).subgraphs:
        for tensor in graph.tensors:
            if tensor.data is not None:
                tensor.array()
        for node in graph.operators:
            dict(node.options)


def main(name, *flags):
    tensors = {"table": np.arange(6).reshape(2, 3), "halves": np.ones(2, np.float16), "unknown": None}
    nested = {"map": {"list": [1, "b", [2.5]], "blob": b"\0\1"}}
    parse, seeds = {
        "model": (read_model, own_seeds().values()),
        "flexbuffer": (lambda data: _flexbuffer.decode(data, 32), [_flexbuffer.encode_map(OPTIONS | nested)]),
        "nodedef": (_nodedef.decode, [_nodedef.encode("Op", OPTIONS), _nodedef.encode("Op", tensors)]),
    }[name]

    def try_one(data):
        with contextlib.suppress(ValueError):
            parse(data)

    folder = tempfile.mkdtemp(prefix="litejit-fuzz-")  # libFuzzer keeps its finds here, and never returns
    for number, seed in enumerate(seeds):
        Path(folder, str(number)).write_bytes(seed)
    atheris.Setup(
        [sys.argv[0], "-timeout=1", "-rss_limit_mb=1024", f"-artifact_prefix={folder}/", *flags, folder], try_one
    )
    atheris.Fuzz()


if __name__ == "__main__":
    main(*sys.argv[1:])
