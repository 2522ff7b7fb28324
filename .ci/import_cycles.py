"""Fails if modules import each other in a ring, even inside functions or for types alone."""

import graphlib
import sys

import grimp

graph = grimp.build_graph("litejit", cache_dir=None)
imports = {module: sorted(graph.find_modules_directly_imported_by(module)) for module in sorted(graph.modules)}
try:
    graphlib.TopologicalSorter(imports).prepare()
except graphlib.CycleError as error:
    sys.exit(f"import cycle: {' -> '.join(reversed(error.args[1]))}")
