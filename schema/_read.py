"""Bytes to a model."""

from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import TypeVar

import numpy as np

from ._decode import Decoder, Table
from ._identify import HEAD_BYTES, require_tflite
from ._layout import (
    BLOCKWISE_DETAILS,
    BUILTIN_NAMES,
    INDEX_VECTORS,
    MULTI_AXIS_DETAILS,
    OPTION_SLOTS,
    VERSION,
    defaults,
)
from ._limits import DEFAULT_LIMITS, Limits
from ._model import Blockwise, Model, Operator, Quantization, Signature, Subgraph, Tensor
from ._options import Options
from ._sparse import SparseDimension, Sparsity
from ._types import Array
from ._verify import locate, verify

_T = TypeVar("_T")

_NO_BYTES = np.frombuffer(b"", np.uint8)
_NO_SCALES = np.frombuffer(b"", np.float32)
_NO_ZERO_POINTS = np.frombuffer(b"", np.int64)
_NO_OPTIONS = Options()
_WEIGHT_TYPES = "FLOAT64", "FLOAT32", "FLOAT16", "BFLOAT16", "INT8", "UINT8", "INT4", "UINT4", "INT2"
_LEAST_WEIGHTS = 1 << 14


def read(buffer: bytes | Array, limits: Limits = DEFAULT_LIMITS, may_change: bool = False) -> Model:
    """Parses and verifies a `.tflite` file, or raises ValueError. Constants are read-only views of `buffer`.

    If its bytes `may_change`, as a mapped file's do, only large weights are views: no value of theirs is unsafe.
    """
    data = np.frombuffer(buffer, np.uint8)
    data.flags.writeable = False
    require_tflite(data[:HEAD_BYTES].tobytes())
    model = _Reader(Decoder(data), limits, may_change).model()
    verify(model, limits)
    return model


class _Reader:
    def __init__(self, decoder: Decoder, limits: Limits, may_change: bool) -> None:
        self._decoder = decoder
        self._may_change = may_change
        self._copies: dict[int, Array] = {}
        self._limits = limits
        self._root = root = decoder.root("Model")
        if root["version"] != VERSION:
            raise ValueError(f"the model has schema version {root['version']}; only version {VERSION} is supported")
        self._buffers = [self._buffer(table) for table in root["buffers"] or ()]
        self._codes = [_operator_code(table) for table in root["operator_codes"] or ()]

    def model(self) -> Model:
        root = self._root
        return Model(
            tuple(self._subgraph(number, table) for number, table in enumerate(root["subgraphs"] or ())),
            tuple(_signature(table) for table in root["signature_defs"] or ()),
            MappingProxyType({table["name"] or "": self._metadata(table) for table in root["metadata"] or ()}),
            root["description"] or "",
        )

    def _buffer(self, table: Table) -> Array | None:
        data: Array | None = table["data"]
        # Offset 1 is the converter's placeholder for a buffer that it never appended.
        if (data is None or not len(data)) and table["offset"] > 1:
            data = self._decoder.view("a buffer", table["offset"], table["size"])
        return data if data is not None and len(data) else None

    def _metadata(self, table: Table) -> bytes:
        data = _pick(self._buffers, table["buffer"], "metadata buffer")
        return b"" if data is None else self._decoder.copy(data)

    def _subgraph(self, number: int, table: Table) -> Subgraph:
        tensors: list[Tensor] = []
        operators: list[Operator] = []
        for tensor in table["tensors"] or ():
            try:
                tensors.append(self._tensor(tensor))
            except ValueError as error:
                raise locate(error, number, f"tensor {len(tensors)} ({tensor['name'] or ''!r})") from None
        for operator in table["operators"] or ():
            try:
                operators.append(self._operator(operator))
            except ValueError as error:
                raise locate(error, number, f"node {len(operators)}") from None
        inputs, outputs = table["inputs"] or (), table["outputs"] or ()
        return Subgraph(table["name"] or "", tuple(tensors), tuple(operators), inputs, outputs)

    def _tensor(self, table: Table) -> Tensor:
        if table["external_buffer"]:
            raise ValueError("its data is in an external buffer, outside the model file, which is not supported")
        shape = table["shape"] or ()
        data = _pick(self._buffers, table["buffer"], "buffer") if table["buffer"] else None
        if self._may_change and data is not None and (len(data) < _LEAST_WEIGHTS or table["type"] not in _WEIGHT_TYPES):
            if id(data) not in self._copies:
                self._copies[id(data)] = np.frombuffer(data.tobytes(), np.uint8)
            data = self._copies[id(data)]
        quantization = table["quantization"] and self._quantization(table["quantization"], len(shape))
        sparsity = table["sparsity"] and self._sparsity(table["sparsity"])
        if sparsity and data is None:
            data = _NO_BYTES  # A sparse constant of zeros stores nothing.
        return Tensor(
            table["name"] or "",
            table["type"],
            shape,
            table["shape_signature"],
            table["has_rank"],
            table["is_variable"],
            quantization,
            sparsity,
            data,
        )

    def _quantization(self, table: Table, rank: int) -> Quantization | None:
        # Some converters gave a bias the axis of its filter. A vector has only one axis to mean.
        axis = min(table["quantized_dimension"], 0) if rank == 1 else table["quantized_dimension"]
        if table["details_type"] == MULTI_AXIS_DETAILS:
            return Quantization(_NO_SCALES, _NO_ZERO_POINTS)
        if table["details_type"] == BLOCKWISE_DETAILS:
            if table["details"] is None:
                raise ValueError("its blockwise quantization has no details")
            details = self._decoder.table("BlockwiseQuantization", table["details"])
            block = Blockwise(
                details["scales"], details["zero_points"], details["block_size"], details["block_shape"] or ()
            )
            return Quantization(_NO_SCALES, _NO_ZERO_POINTS, axis, block)
        scales, zero_points = table["scale"], table["zero_point"]
        if scales is None or not len(scales):
            return None
        return Quantization(scales, _NO_ZERO_POINTS if zero_points is None else zero_points, axis)

    def _sparsity(self, table: Table) -> Sparsity:
        dimensions = tuple(
            SparseDimension(
                level["format"],
                level["dense_size"],
                self._index_vector(level["array_segments_type"], level["array_segments"]),
                self._index_vector(level["array_indices_type"], level["array_indices"]),
            )
            for level in table["dim_metadata"] or ()
        )
        return Sparsity(table["traversal_order"] or (), table["block_map"] or (), dimensions)

    def _index_vector(self, tag: int, at: int | None) -> Array | None:
        if at is None or tag not in INDEX_VECTORS:
            return None
        values = self._decoder.table(INDEX_VECTORS[tag], at)["values"]
        return None if values is None else np.frombuffer(values.astype(np.int32).tobytes(), np.int32)

    def _operator(self, table: Table) -> Operator:
        name, is_custom, version = _pick(self._codes, table["opcode_index"], "operator code")
        options = self._custom_options(name, table) if is_custom else self._builtin_options(name, table)
        inputs, outputs = table["inputs"] or (), table["outputs"] or ()
        return Operator(name, is_custom, version, inputs, outputs, table["intermediates"] or (), options)

    def _builtin_options(self, name: str, table: Table) -> Options:
        if name not in OPTION_SLOTS:
            return _NO_OPTIONS
        union, tag = OPTION_SLOTS[name]
        if table[union] is None or table[union + "_type"] != tag:
            return Options(defaults(name))
        return Options(self._decoder.table(name, table[union]))

    def _custom_options(self, name: str, table: Table) -> Options:
        raw = table["custom_options"] or b""
        offset, size = table["large_custom_options_offset"], table["large_custom_options_size"]
        if not raw and offset > 1:
            raw = self._decoder.copy(self._decoder.view("a block of custom options", offset, size))
        return Options(raw=raw, flex=name.startswith("Flex"), depth=self._limits.option_depth)


def _pick(items: Sequence[_T], index: int, what: str) -> _T:
    if index >= len(items):
        raise ValueError(f"{what} {index} is out of range: the model has {len(items)}")
    return items[index]


def _operator_code(table: Table) -> tuple[str, bool, int]:
    # Old files fill in only the one-byte code, and codes above 127 do not fit in it.
    code = max(table["builtin_code"], table["deprecated_builtin_code"])
    if not 0 <= code < len(BUILTIN_NAMES):
        raise ValueError(f"the model uses unknown builtin operator code {code}; a newer converter may have made it")
    if BUILTIN_NAMES[code] != "CUSTOM":
        return BUILTIN_NAMES[code], False, table["version"]
    if not table["custom_code"]:
        raise ValueError("the model has a custom operator without a name")
    return table["custom_code"], True, table["version"]


def _signature(table: Table) -> Signature:
    inputs, outputs = _tensor_map(table["inputs"]), _tensor_map(table["outputs"])
    return Signature(table["signature_key"] or "", table["subgraph_index"], inputs, outputs)


def _tensor_map(tables: list[Table] | None) -> Mapping[str, int]:
    return MappingProxyType({table["name"] or "": table["tensor_index"] for table in tables or ()})
