"""A pytest plugin that saves the small models which other tests run, as seeds for campaign.py.

PYTHONPATH=tests/fuzz pytest -p harvest --seeds FOLDER tests/builtin_ops tests/custom_ops
"""

import hashlib
from collections import Counter
from pathlib import Path

import numpy as np

from litejit import Interpreter, schema

LARGEST_FILE, MOST_VALUES, MOST_ALIKE = 20_000, 4_000, 2


def pytest_addoption(parser):
    parser.addoption("--seeds", type=Path, required=True, help="the folder to fill")


def pytest_configure(config):
    folder, invoke, kinds = config.getoption("seeds"), Interpreter.invoke, Counter()
    folder.mkdir(parents=True, exist_ok=True)

    def save(model, arrays):
        nodes = [(graph, node) for graph in model.subgraphs for node in graph.operators]
        kind = tuple((node.name, *(graph.tensors[at].type for at in node.inputs if at >= 0)) for graph, node in nodes)
        if nodes and kinds[kind] < MOST_ALIKE and len(file := schema.write(model)) <= LARGEST_FILE:
            kinds[kind] += 1
            name = f"{nodes[0][1].name.replace('.', '_')}-{hashlib.sha256(file).hexdigest()[:8]}"
            (folder / f"{name}.tflite").write_bytes(file)
            numbers = {
                f"run0_in{at}": array
                for at, array in enumerate(arrays)
                if array.dtype.isbuiltin == 1 and not array.dtype.hasobject
            }
            np.savez(folder / f"{name}.npz", **numbers)

    def invoke_and_save(self):
        invoke(self)
        graph = self._graph
        if not hasattr(self, "harvested") and all(0 < np.prod(slot.shape) <= MOST_VALUES for slot in graph.outputs):
            self.harvested = True
            save(self._runtime.model, [slot.array for slot in graph.inputs])

    Interpreter.invoke = invoke_and_save
