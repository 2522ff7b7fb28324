"""Parsing of serialized `tf.train.Example` records."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from ...jit import Array, Shape
from ...opkit import Node, Output, Tensor, define
from ...opkit.tensor import slot_of
from ...schema import protobuf
from ..attributes import integer
from ..tensorflow.ragged_values import INDEX, dynamic_results, flattened, require_types, sparse_matrix, splits_of
from .common import STRING, items

# For each type, the field of a Feature that lists it, and how to read the payloads of that list.
_LISTS: dict[str, tuple[int, Callable[[list[bytes]], list[Any]]]] = {
    STRING: (1, list),
    "FLOAT32": (2, lambda payloads: np.frombuffer(b"".join(payloads), "<f4").tolist()),
    "INT64": (3, lambda payloads: protobuf.integers(b"".join(payloads))),
}
_VALUES = " ".join(_LISTS)
_Record = dict[bytes, bytes]  # serialized features by their keys


def _repeated(message: bytes) -> list[bytes]:
    """An Example, its features and each kind of list all have one field."""
    return protobuf.parse(message).get(1, [])


def _record(example: bytes) -> _Record:
    try:
        entries = list(map(protobuf.parse, flattened(map(_repeated, _repeated(example)))))
    except ValueError as error:
        raise ValueError(f"a record is not an Example: {error}") from None
    return {protobuf.last(entry, 1): protobuf.last(entry, 2) for entry in entries}


def _feature(record: _Record, key: bytes, type_name: str) -> list[Any] | None:
    (field, read), lists = _LISTS[type_name], protobuf.parse(record.get(key, b""))
    if lists and field not in lists:
        raise ValueError(f"the feature {key!r} does not hold the type {type_name.lower()}")
    return read(_repeated(protobuf.last(lists, field))) if lists else None


def _dense(key: bytes, rows: list[Any], shape: Shape, default: Tensor, batch: Shape, output: Output) -> Array:
    """A shape that begins with -1 is as long as the longest row, and `default` then pads the others."""
    if shape[:1] == (-1,):
        stride, rows = math.prod(shape[1:]), [row or [] for row in rows]
        if not stride or any(len(row) % stride for row in rows):
            raise ValueError(f"the values of the feature {key!r} do not fill the shape {list(shape)}")
        longest = max(map(len, rows), default=0)
        output.resize((*batch, longest // stride, *shape[1:]))
        rows = [row + items(default) * (longest - len(row)) for row in rows]
    else:
        output.resize((*batch, *shape))
        if None in rows and not default.size:
            raise ValueError(f"the feature {key!r} is missing, and has no default")
        rows = [items(default) if row is None else row for row in rows]
        if any(len(row) != math.prod(shape) for row in rows):
            raise ValueError(f"the values of the feature {key!r} do not fill the shape {list(shape)}")
    return np.array(rows, output.dtype).reshape(output.shape)


def _dense_shapes(node: Node, defaults: Sequence[Tensor], outputs: Sequence[Output], batch: Shape) -> Sequence[Shape]:
    """The converter leaves the option out of a custom node, and then the outputs' declared shapes stand for it."""
    specs = [slot_of(output).spec for output in outputs]
    shapes = node.options.get("dense_shapes", tuple((s.shape_signature or s.shape)[len(batch) :] for s in specs))
    if not (isinstance(shapes, tuple) and len(shapes) == len(defaults)):
        raise ValueError(f"the option 'dense_shapes' is {shapes!r}; it must list {len(defaults)} shapes")
    for shape, default in zip(shapes, defaults):
        if not (isinstance(shape, tuple) and all(isinstance(size, int) for size in shape)):
            raise ValueError(f"the option 'dense_shapes' holds {shape!r}, which is no shape")
        if shape[:1] == (-1,) and default.size != 1:
            raise ValueError(f"{default!r} must hold one value to pad with")
        if shape[:1] != (-1,) and default.size:
            default.require_shape(shape)
    return shapes


def _names(keys: Sequence[Tensor]) -> list[bytes]:
    return flattened(map(items, keys))


def _parse_examples(node: Node, keys: Sequence[Sequence[Tensor]], defaults: Sequence[Tensor]) -> None:
    """`keys` has the tensors that name the sparse, the dense and the ragged features."""
    examples, (sparse_keys, dense_keys, ragged_keys) = node.require(None, outputs=None)[0], keys
    for tensor in (examples, *flattened(keys)):
        require_types([tensor], STRING)
    examples.require_rank(0, 1)
    batch, (sparse, dense, ragged) = examples.shape, (sum(tensor.size for tensor in kind) for kind in keys)
    if dense != len(defaults) or len(node.outputs) != 3 * sparse + dense + 2 * ragged:
        raise ValueError(f"its defaults and outputs do not fit {sparse} sparse, {dense} dense and {ragged} ragged keys")
    types = ["INT64"] * sparse + [_VALUES] * sparse + ["INT64"] * sparse + [_VALUES] * (dense + ragged)
    require_types(node.outputs, *types, *[INDEX] * ragged)
    dense_outputs, ragged_outputs = node.outputs[3 * sparse :][:dense], node.outputs[3 * sparse + dense :]
    require_types(defaults, *(output.type for output in dense_outputs))
    shapes = _dense_shapes(node, defaults, dense_outputs, batch)

    def parse() -> list[Any]:
        records = list(map(_record, items(examples)))

        def column(key: bytes, output: Output) -> list[Any]:
            return [_feature(record, key, output.type) for record in records]

        def lists(keys: Sequence[Tensor], outputs: Sequence[Output]) -> list[list[list[Any]]]:
            return [[row or [] for row in column(key, output)] for key, output in zip(_names(keys), outputs)]

        matrices = map(sparse_matrix, lists(sparse_keys, node.outputs[sparse:]))
        first = 1 - examples.ndim  # one record has no batch axis
        results = flattened(zip(*((at[:, first:], values, shape[first:]) for at, values, shape in matrices)))
        for key, shape, default, output in zip(_names(dense_keys), shapes, defaults, dense_outputs):
            results.append(_dense(key, column(key, output), shape, default, batch, output))
        rows = lists(ragged_keys, ragged_outputs)
        return [*results, *map(flattened, rows), *(splits_of(each) if batch else [] for each in rows)]

    dynamic_results(node, parse)


def _parse_with_single_keys(node: Node) -> None:
    sparse, dense = (integer(node.options, name, 0, len(node.inputs)) for name in ("Nsparse", "Ndense"))
    rest = node.require(2 + sparse + 2 * dense, outputs=None)[2:]
    _parse_examples(node, [rest[:sparse], rest[sparse : sparse + dense], []], rest[sparse + dense :])


def _parse_with_key_lists(node: Node) -> None:
    rest = node.require(max(len(node.inputs), 5), outputs=None)[2:]
    _parse_examples(node, [[keys] for keys in rest[:3]], rest[3:])


OPS = [
    define("ParseExample", _parse_with_single_keys, types="string, float32, int64", native=False),
    define("ParseExampleV2", _parse_with_key_lists, types="string, float32, int64", native=False),
]
