"""TensorFlow's lookup tables, which are the builtins' tables with names and more types."""

import json
from functools import partial
from typing import Any

from ...builtin_ops.lookup import tables
from ...jit import Array
from ...opkit import Node, Op, Options, Trait, define
from ...schema import TENSOR_TYPES
from ..tensorflow.ragged_values import dynamic_results


def _entries(keys: Array, values: Array) -> dict[Any, Any]:
    return dict(zip(keys.ravel().tolist(), values.ravel().tolist(), strict=True))


class _StaticTable(tables.Table):
    def load(self, keys: Array, values: Array) -> None:
        if self.entries is None:
            entries = _entries(keys, values)
            if len(entries) < keys.size and entries != _entries(keys.ravel()[::-1], values.ravel()[::-1]):
                raise ValueError("a key has two different values")
            self.entries = entries


class _MutableTable(tables.Table):
    """It starts empty, and an import replaces all that it holds."""

    def load(self, keys: Array, values: Array) -> None:
        self.entries = _entries(keys, values)

    def loaded(self) -> dict[Any, Any]:
        if self.entries is None:
            self.entries = {}
        return self.entries


def _type_name(options: Options, name: str) -> str:
    """A Flex node names a type, and a custom node gives its code."""
    value = options.get(name)
    found = TENSOR_TYPES[value] if isinstance(value, int) and 0 <= value < len(TENSOR_TYPES) else value
    if not isinstance(found, str):
        raise ValueError(f"the option {name!r} is {value!r}; it must be a type")
    return found


class _Handle(tables.Hashtable):
    def __init__(self, kind: type[tables.Table]) -> None:
        self.kind = kind

    def init(self, options: Options) -> None:
        names = options.get("container", ""), options.get("shared_name", "")
        if not (all(isinstance(name, str) for name in names) and names[1]):
            raise ValueError("the options 'container' and 'shared_name' must be strings, and the second not empty")
        self.key = json.dumps(names)
        self.table = self.kind(_type_name(options, "key_dtype"), _type_name(options, "value_dtype"))


class _Change(Op):
    """Inserts keys with their values, or removes keys."""

    def __init__(self, inserts: bool) -> None:
        self.inserts = inserts

    def prepare(self, node: Node) -> None:
        handle, keys, *values = node.require(2 + self.inserts, outputs=0)
        self.table = tables.table_of(handle)
        if not isinstance(self.table, _MutableTable):
            raise ValueError(f"{handle!r} is a table that cannot be changed")
        keys.require_dtype(self.table.key_dtype)
        for tensor in values:
            tensor.require_dtype(self.table.value_dtype)
            tensor.require_shape(keys.shape)

    def eval(self, node: Node) -> None:
        entries, (_, keys, *values) = self.table.loaded(), node.require(None, outputs=0)
        if values:
            entries.update(_entries(keys.data, values[0].data))
        else:
            for key in keys.data.ravel().tolist():
                entries.pop(key, None)


class _Export(tables.Find):
    def prepare(self, node: Node) -> None:
        table = tables.table_of(node.require(1, outputs=2)[0])
        for output, dtype in zip(node.outputs, (table.key_dtype, table.value_dtype)):
            output.require_dtype(dtype)
        dynamic_results(node, lambda: (list(table.loaded()), list(table.loaded().values())))


_define = partial(define, types="string, int32, int64, float32, float64, bool", native=False, traits=Trait.STATEFUL)
OPS = [
    _define("HashTableV2", partial(_Handle, _StaticTable)),
    _define("InitializeTableV2", tables.Import),
    _define("LookupTableExportV2", _Export),
    _define("LookupTableFindV2", tables.Find),
    _define("LookupTableImportV2", tables.Import),
    _define("LookupTableInsertV2", partial(_Change, True)),
    _define("LookupTableRemoveV2", partial(_Change, False)),
    _define("LookupTableSizeV2", partial(tables.Size, ())),
    _define("MutableHashTableV2", partial(_Handle, _MutableTable)),
]
