"""Small valid models that between them reach the products, their rewrites, control flow and every parser."""

from pathlib import Path

import numpy as np

from litejit.models import ModelBuilder, Spec, one_op


def _ones(*shape):
    return np.ones(shape, np.float32)


def _fused_block():
    builder, image = ModelBuilder(), Spec([1, 4, 4, 3])
    x = builder.input(image)
    padded = builder.op("PAD", [x, np.int32([[0, 0], [1, 1], [1, 1], [0, 0]])], Spec([1, 6, 6, 3]))
    y = builder.op("CONV_2D", [padded, _ones(3, 3, 3, 3), _ones(3)], image, {"padding": "VALID"})
    y = builder.op("RELU6", [builder.op("ADD", [y, x], image)], image)
    builder.output(builder.op("DEPTHWISE_CONV_2D", [y, _ones(1, 3, 3, 3), _ones(3)], image))
    return builder.build()


def _quantized_dense():
    weights = Spec.constant(np.ones((3, 5), np.int8), scale=[0.1, 0.2, 0.3])
    inputs = [Spec([2, 5], np.int8, 0.5, 3), weights, np.int32([1, 2, 3])]
    return one_op("FULLY_CONNECTED", inputs, Spec([2, 3], np.int8, 0.5))


def _stablehlo():
    builder, rows, scalar = ModelBuilder(), Spec([4, 3]), Spec([])
    add, less, branch = builder.subgraph(), builder.subgraph(), builder.subgraph()
    add.output(add.op("STABLEHLO_ADD", [scalar, scalar], scalar))
    less.output(less.op("STABLEHLO_COMPARE", [scalar, scalar], Spec([], np.bool_), {"comparison_direction": "LT"}))
    branch.output(branch.op("STABLEHLO_NEGATE", [rows], rows))
    x, indices = builder.input(rows), builder.input(Spec([4, 1], np.int32))
    gather = {"offset_dims": [1], "collapsed_slice_dims": [0], "start_index_map": [0], "slice_sizes": [1, 3]}
    y = builder.op("STABLEHLO_GATHER", [x, indices], rows, gather | {"index_vector_dim": 1})
    scatter = {"update_window_dims": [1], "inserted_window_dims": [0], "scatter_dims_to_operand_dims": [0]}
    scatter |= {"index_vector_dim": 1, "update_computation_subgraph_index": add.index}
    y = builder.op("STABLEHLO_SCATTER", [x, indices, y], rows, scatter)
    pad = {"edge_padding_low": [1, -1], "edge_padding_high": [-1, -1], "interior_padding": [0, 1]}
    y = builder.op("STABLEHLO_PAD", [y, _ones()], rows, pad)
    window = {"window_dimensions": [2, 1], "padding": [1, 0, 0, 0], "body_subgraph_index": add.index}
    y = builder.op("STABLEHLO_REDUCE_WINDOW", [y, _ones()], rows, window)
    y = builder.op("STABLEHLO_SORT", [y], rows, {"comparator_subgraph_index": less.index})
    branches = {"branch_subgraph_indices": [branch.index] * 3}
    builder.output(builder.op("STABLEHLO_CASE", [Spec([], np.int32), y], rows, branches))
    return builder.build()


def own_seeds():
    stored = Path(__file__).parents[1] / "data" / "schema"
    names = ("while-five-f32", "hashtable_find-string_keys", "cumprod_custom", "fully_connected-blocks-sparse")
    return {
        **{name: (stored / f"{name}.tflite").read_bytes() for name in names},
        "fused block": _fused_block(),
        "quantized dense": _quantized_dense(),
        "stablehlo": _stablehlo(),
        "gather": one_op("GATHER", [Spec([4, 3]), Spec([2], np.int32)], Spec([2, 3])),
        "roll": one_op(
            "Roll", [Spec([4, 3]), np.int32([1]), np.int32([0])], Spec([4, 3]), {"T": "FLOAT32"}, form="flex"
        ),
    }
