"""Finds the op for each node: the user's first, then our own."""

import functools
import importlib
import pkgutil
from collections.abc import Iterable
from typing import Any

from litejit import schema
from litejit.opkit import Definition
from litejit.opkit.authoring import definition_of


@functools.cache
def shipped_ops(package_name: str) -> dict[str, Definition]:
    """The ops that the modules of a package list in `OPS`."""
    package = importlib.import_module(package_name)
    found = pkgutil.walk_packages(package.__path__, f"{package_name}.")
    modules = [importlib.import_module(module.name) for module in found]
    return {op.name: op for module in modules for op in map(definition_of, getattr(module, "OPS", ()))}


class Resolver:
    def __init__(self, custom_ops: Iterable[Any] = ()) -> None:
        self._users = {definition.name: definition for definition in map(definition_of, custom_ops)}

    def find(self, node: schema.Operator) -> Definition | None:
        """None for an op that nobody supplies. A builtin's unknown version is a ValueError, as in LiteRT."""
        names = (node.name, node.name.removeprefix("Flex")) if node.is_custom else (node.name,)
        for name in names:
            if name in self._users and self._users[name].accepts(node.version):
                return self._users[name]
        definition = shipped_ops("litejit.custom_ops" if node.is_custom else "litejit.builtin_ops").get(names[-1])
        if definition is None or definition.accepts(node.version):
            return definition
        if node.is_custom:
            return None
        raise ValueError(f"the model needs version {node.version} of {node.name}, which is newer than this litejit")


def unresolved_error(nodes: list[tuple[schema.Subgraph, schema.Operator]]) -> RuntimeError:
    names = ", ".join(dict.fromkeys(node.name for _, node in nodes))
    return RuntimeError(f"Encountered unresolved custom op: {names}. Pass your own in Interpreter(custom_ops=[...]).")
