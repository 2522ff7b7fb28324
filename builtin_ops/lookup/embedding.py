"""Ops that look up rows of a table that is one of their inputs."""

import math

import numpy as np

from ...ir import Blocks, Encoded
from ...jit import Array, View, padded_copy
from ...jit.forking import fork_lock
from ...kernels.lookup import embedding
from ...opkit import Node, Tensor, define, value_of
from ...opkit.node import site_of
from ..movement.copies import fill
from ..movement.gathering import gather
from ..movement.operands import ANY, integers, source_bytes, target_bytes
from ..quantization import blocks_of

_COMBINERS = {"SUM": embedding.SUM, "MEAN": embedding.MEAN, "SQRTN": embedding.SQRTN}


def _require_ids(*vectors: Tensor) -> None:
    for vector in vectors:
        vector.require_dtype(np.int32)
        vector.require_rank(1)


def _row_shape(table: Tensor, least_rank: int) -> tuple[int, ...]:
    if table.ndim < least_rank:
        raise ValueError(f"the table {table!r} must have rank {least_rank} or more")
    return table.shape[1:]


def _blocks(node: Node, table: Tensor, width: int) -> Blocks:
    """A table with one scale, or one for each row, has blocks of a row."""
    quantization, rows = table.quantization, table.shape[0]
    if quantization is None:
        raise ValueError(f"{table!r} has no quantization scales")
    if blocks := blocks_of(node, table):
        return blocks
    if quantization.zero_points.any():
        raise ValueError(f"{table!r} must have the zero point 0")
    if quantization.scales.size != 1 and (quantization.axis, quantization.scales.size) != (0, rows):
        raise ValueError(f"{table!r} must have one scale, or one for each row")
    return Blocks(width, quantization.scales, None)


def _floats(node: Node, array: Array) -> View:
    dtype = np.float16 if array.dtype == np.float16 else np.float32
    store = site_of(node).settings.weights
    return store.packed([array], "floats", lambda: View.of(np.ravel(array).astype(dtype, copy=False)).readonly)


def _tied_rows(node: Node, ids: Tensor, table: Tensor, blocks: Blocks) -> tuple[View, View, View | None] | None:
    """The wanted rows, if they can come from the packed weights of a dense layer."""
    site, value = site_of(node), value_of(table)
    if site.settings.device != "cpu" or table.ndim != 2 or not table.is_constant:
        return None
    if not site.settings.weights.is_tied(site.subgraph_index, site.spec.inputs[1]):
        return None
    with fork_lock:
        from . import tied  # most models never need it

    if isinstance(value, Encoded):
        return tied.narrow_rows(node, ids, table, value.codes, blocks)
    if table.dtype == np.int8 and not blocks_of(node, table):
        return tied.int8_rows(node, ids, table, _floats(node, blocks.scales))
    return None


def _dequantize_rows(node: Node, ids: Tensor, table: Tensor, levels: View, bits: int, blocks: Blocks) -> None:
    output = node.output
    if found := _tied_rows(node, ids, table, blocks):
        source = *found, View.of(padded_copy(np.arange(ids.size), np.int32)).readonly, output.flat, ids.size
    else:
        zero_points = None if blocks.zero_points is None else _floats(node, blocks.zero_points)
        source = levels, _floats(node, blocks.scales), zero_points, ids.flat, output.flat, table.shape[0]
    args = *source, output.size // ids.size // blocks.size, blocks.size
    node.run_parallel(embedding.dequantize_rows(8 // bits), ids.size, *args, cycles=output.size / 4)


def embedding_lookup(node: Node) -> None:
    ids, table = node.require(2)
    _require_ids(ids)
    output, row, value = node.output, _row_shape(table, 2), value_of(table)
    codes = value.codes if isinstance(value, Encoded) else None
    blocks = codes and codes.blocks  # of a table that a DEQUANTIZE stands before
    if table.dtype == output.dtype and not (codes and blocks and blocks.size * codes.bits % 8 == 0):
        return gather(node, table, ids)
    by_blocks = bool(table.quantization and table.quantization.block)
    if table.dtype != output.dtype:
        table.require_dtype(np.int8, np.uint8, *[np.int16] * by_blocks)
    output.require_dtype(np.float32, np.float16)
    output.resize((ids.size, *row))
    if not output.size:
        return
    blocks = blocks or _blocks(node, table, math.prod(row))
    if codes and blocks.size * codes.bits % 8 == 0:
        return _dequantize_rows(node, ids, table, View.of(codes.stored).retyped(np.int8), codes.bits, blocks)
    levels = table.flat if by_blocks else table.flat.retyped(np.int8)  # old converters stored int8 as uint8
    _dequantize_rows(node, ids, table, levels, 8, blocks)


def embedding_lookup_sparse(node: Node) -> None:
    ids, coordinates, dense_shape, weights, table = node.require(5)
    _require_ids(ids, dense_shape)
    output, row = node.output, _row_shape(table, 2)
    for tensor in (weights, table, output):
        tensor.require_dtype(np.float32)
    coordinates.require_dtype(np.int32)
    coordinates.require_shape((ids.size, dense_shape.size))
    weights.require_shape(ids.shape)
    if not dense_shape.size:
        raise ValueError(f"{dense_shape!r} must hold a size")
    if (combiner := node.options["combiner"]) not in _COMBINERS:
        raise ValueError(f"the combiner {combiner} is unknown")
    sizes = integers(dense_shape)[:-1]
    output.resize((*sizes, *row))
    fill(node, output)
    matrix = table.flat.reshape((table.shape[0], math.prod(row)))
    args = ids.flat, coordinates.flat, weights.flat, np.array(sizes, np.int64), output.flat, _COMBINERS[combiner]
    node.run(embedding.combine_rows, matrix, *args)


def hashtable_lookup(node: Node) -> None:
    """The keys are sorted. A key that is missing gives zeros, or the empty string."""
    wanted, keys, table = node.require(3, outputs=2)
    _require_ids(wanted, keys)
    (output, hits), row = node.outputs, _row_shape(table, 1)
    keys.require_shape(table.shape[:1])
    output.require_dtype(table.dtype)
    hits.require_dtype(np.uint8)
    output.resize((wanted.size, *row))
    hits.resize(wanted.shape)

    def find_strings() -> None:
        found = np.isin(wanted.data, keys.data)
        output.data[...] = b""
        output.data[found] = table.data[np.searchsorted(keys.data, wanted.data[found]).clip(max=keys.size - 1)]
        hits.data[...] = found

    if table.dtype.hasobject:
        return node.run_python(find_strings)
    width = math.prod(row) * table.dtype.itemsize
    args = wanted.flat, keys.flat, source_bytes(table), target_bytes(output), hits.flat, np.zeros(1, np.uint8), width
    node.run_parallel(embedding.find_rows, wanted.size, *args, cycles=wanted.size * (50 + width / 16))


OPS = [
    define("EMBEDDING_LOOKUP", embedding_lookup, 6, "any; int8, int4 and int2 to float32 or float16"),
    define("EMBEDDING_LOOKUP_SPARSE", embedding_lookup_sparse, 1, "float32"),
    define("HASHTABLE_LOOKUP", hashtable_lookup, 1, ANY),
]
