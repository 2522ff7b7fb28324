"""Hash tables: filled once, and shared by number among a model's subgraphs."""

import functools
import itertools
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from ...jit import Array
from ...opkit import Node, Op, Options, Tensor, Trait, define
from ...opkit.op import SharingOp
from ...schema import dtype_of
from ..movement.operands import require_scalar

_TYPES = "int64 to string, string to int64"


class Table:
    def __init__(self, key_type: str, value_type: str) -> None:
        if not {key_type, value_type} <= {"INT32", "INT64", "FLOAT32", "FLOAT64", "BOOL", "STRING"}:
            raise ValueError(f"a table cannot map {key_type} to {value_type}")
        self.key_dtype, self.value_dtype = dtype_of(key_type), dtype_of(value_type)
        self.entries: dict[Any, Any] | None = None

    def load(self, keys: Array, values: Array) -> None:
        """Only the first load counts, and within it the first of equal keys."""
        if self.entries is None:
            self.entries = dict(zip(keys.ravel()[::-1].tolist(), values.ravel()[::-1].tolist(), strict=True))

    def loaded(self) -> dict[Any, Any]:
        if self.entries is None:
            raise ValueError("the table is searched before anything is imported into it")
        return self.entries

    def find(self, keys: Array, default: object) -> Array:
        found = map(self.loaded().get, keys.ravel().tolist(), itertools.repeat(default))
        return np.fromiter(found, self.value_dtype, keys.size).reshape(keys.shape)


class Hashtable(SharingOp):
    def init(self, options: Options) -> None:
        self.key: Hashable = options["table_id"]
        self.table = Table(options["key_dtype"], options["value_dtype"])

    def share(self, shared: dict[Hashable, Any]) -> None:
        self.table = shared.setdefault((Table, self.key), self.table)

    def prepare(self, node: Node) -> None:
        node.require(0)
        node.output.require_dtype(object)
        node.output.set_constant(np.array([self.table], object))

    def get_state(self) -> Mapping[str, Array]:
        table = self.table
        if table.entries is None:
            return {}
        keys, values = list(table.entries), list(table.entries.values())
        return {"keys": np.array(keys, table.key_dtype), "values": np.array(values, table.value_dtype)}

    def set_state(self, state: Mapping[str, Array]) -> None:
        self.table.entries = None
        if state:
            self.table.load(state["keys"], state["values"])


def table_of(handle: Tensor) -> Table:
    table = handle.value.item() if handle.size == 1 and handle.type == "RESOURCE" else None
    if not isinstance(table, Table):
        raise ValueError(f"{handle!r} is not the handle of a hash table")
    return table


class Import(Op):
    def prepare(self, node: Node) -> None:
        handle, keys, values = node.require(3, outputs=0)
        table = table_of(handle)
        keys.require_dtype(table.key_dtype)
        values.require_dtype(table.value_dtype)
        values.require_shape(keys.shape)
        node.run_python(lambda: table.load(keys.data, values.data))


class Find(Op):
    def prepare(self, node: Node) -> None:
        handle, keys, default = node.require(3)
        table, output = table_of(handle), node.output
        keys.require_dtype(table.key_dtype)
        require_scalar(default, table.value_dtype)
        output.require_dtype(table.value_dtype)
        output.resize(keys.shape)
        node.run_python(lambda: np.copyto(output.data, table.find(keys.data, default.data.item())))


class Size(Op):
    def __init__(self, shape: tuple[int, ...]) -> None:
        self.shape = shape

    def prepare(self, node: Node) -> None:
        table, output = table_of(node.require(1)[0]), node.output
        output.require_dtype(np.int64)
        output.resize(self.shape)
        node.run_python(lambda: output.data.fill(len(table.entries or ())))


OPS = [
    define("HASHTABLE", Hashtable, 1, _TYPES, native=False, traits=Trait.STATEFUL),
    define("HASHTABLE_IMPORT", Import, 1, _TYPES, native=False, traits=Trait.STATEFUL),
    define("HASHTABLE_FIND", Find, 1, _TYPES, native=False, traits=Trait.STATEFUL),
    define("HASHTABLE_SIZE", functools.partial(Size, (1,)), 1, _TYPES, native=False, traits=Trait.STATEFUL),
]
