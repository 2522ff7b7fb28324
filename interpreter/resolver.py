"""Finds the op for each node: the user's first, then our own, then those of installed plugins."""

import dataclasses
import functools
import importlib
import types
import warnings
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from .. import schema
from ..jit.forking import fork_lock
from ..jit.lazy import cached_property
from ..opkit import Definition
from ..opkit.authoring import definition_of, ops_in
from ..opkit.errors import printable

ENTRY_POINT_GROUP = "litejit.ops"

_SHIPPED: set[int] = set()  # the ids of our own definitions


@functools.cache
def _ops_of(module: str) -> dict[str, Definition]:
    ops = {op.name: op for op in map(definition_of, getattr(importlib.import_module(module), "OPS", ()))}
    _SHIPPED.update(map(id, ops.values()))
    return ops


def op_modules(package: str) -> dict[str, dict[str, Definition]]:
    """The ops that each module of a package lists in `OPS`."""
    import pkgutil

    found = pkgutil.walk_packages(importlib.import_module(package).__path__, f"{package}.")
    return {module.name: _ops_of(module.name) for module in found}


@functools.cache
def shipped_ops(package: str) -> dict[str, Definition]:
    return {name: op for ops in op_modules(package).values() for name, op in ops.items()}


@functools.cache
def _indexed_modules(package: str) -> dict[str, str]:
    lines = map(str.split, importlib.import_module(f"{package}.index").MODULES.strip().splitlines())
    return {name: module for module, *names in lines for name in names}


def _shipped_op(package: str, name: str) -> Definition | None:
    """Importing every op would double the start-up time, so the index is asked first."""
    module = _indexed_modules(package).get(name)
    return (_ops_of(module).get(name) if module else None) or shipped_ops(package).get(name)


def definitions_in(ops: Any) -> list[Definition]:
    """Those of one op, several, or a module."""
    if isinstance(ops, types.ModuleType):
        return ops_in(ops)
    is_several = isinstance(ops, Iterable) and not isinstance(ops, str)
    return [definition_of(op) for op in (ops if is_several else [ops])]


class Resolver:
    def __init__(self, custom_ops: Any = ()) -> None:
        self.users = definitions_in(custom_ops)
        self.plugin_failures: list[str] = []

    @cached_property
    def _plugins(self) -> list[Definition]:
        """Every installed plugin's ops. The model has no say in what is imported."""
        # Importing this and scanning the installed packages is slow, so only a model that needs a plugin pays.
        from importlib.metadata import entry_points

        definitions = []
        for entry in entry_points(group=ENTRY_POINT_GROUP):
            try:
                definitions += definitions_in(entry.load())
            except Exception as error:
                self.plugin_failures.append(f"The op plugin {entry.name} ({entry.value}) failed to load: {error!r}")
                warnings.warn(self.plugin_failures[-1], RuntimeWarning, stacklevel=1)
        return definitions

    def _namesakes(self, node: schema.Operator) -> Iterator[Sequence[Definition]]:
        """The ops of the node's name, in groups of equal rank, best first."""
        names = (node.name, node.name.removeprefix("Flex")) if node.is_custom else (node.name,)
        for name in names:
            yield [definition for definition in self.users if definition.name == name]
        shipped = _shipped_op("litejit.custom_ops" if node.is_custom else "litejit.builtin_ops", names[-1])
        yield [shipped] if shipped else []
        for name in names:
            yield [definition for definition in self._plugins if definition.name == name]

    def as_served(self, node: schema.Operator) -> schema.Operator:
        """A composite that one of the user's ops names is a custom node, with its attributes as options."""
        if node.name != "STABLEHLO_COMPOSITE" or node.is_custom:
            return node
        name, version = node.options["name"], max(node.options["version"], 1)  # converters mostly leave it out
        if not any(op.name == name and op.accepts(version) for op in self.users):
            return node
        options = schema.Options(raw=node.options["composite_attributes"] or b"")
        return dataclasses.replace(node, name=name, is_custom=True, version=version, options=options)

    def find(self, node: schema.Operator) -> Definition | None:
        """None for an op that nobody supplies. A builtin's unknown version is a ValueError, as in LiteRT."""
        with fork_lock:  # finding an op may import it
            return self._find(node)

    def _find(self, node: schema.Operator) -> Definition | None:
        for group in self._namesakes(node):
            if found := [definition for definition in group if definition.accepts(node.version)]:
                if any(other is not found[0] for other in found):
                    raise ValueError(
                        f"several ops claim version {node.version} of {printable(node.name)}; "
                        "pass only the one that you want in `custom_ops`"
                    )
                return found[0]
        if not node.is_custom and node.name in shipped_ops("litejit.builtin_ops"):
            raise ValueError(f"the model needs version {node.version} of {node.name}, which this litejit does not have")
        return None

    def is_ours(self, definition: Definition | None) -> bool:
        return id(definition) in _SHIPPED and not any(definition is each for each in self.users)

    def known_versions(self, node: schema.Operator) -> list[int]:
        return sorted({version for group in self._namesakes(node) for op in group for version in op.versions or ()})
