"""SVDF: a product over the features of one step, then a filter over the latest results."""

import numpy as np

from ...ir.values import nonzero_scale, scale_or_zero
from ...jit import LANES, round_up
from ...kernels.maths.multipliers import fixed_point_multiplier
from ...kernels.recurrent.activation import Activation
from ...kernels.recurrent.svdf import OutputScaling, filter_in_time
from ...opkit import Node, Trait, define
from . import layer, weights
from .layer import checked, present


def _prepare(node: Node) -> None:
    x, by_feature, by_time = node.require(3, 2)
    bias, state, output, rank = node.optional(3), present(node.optional(4), "state"), node.output, node.options["rank"]
    source = layer.series_of(node, x, 2, np.float32, np.int8)
    by_time.require_rank(2)
    filters, length = by_time.shape
    if rank < 1 or filters % rank or length < 1:
        raise ValueError(
            f"the time weights {by_time!r} need a column, and a number of rows that the rank {rank} divides"
        )
    units, batches, is_integer = filters // rank, source.batches, x.dtype == np.int8
    short, long = (np.int16, np.int32) if is_integer else (np.float32, np.float32)
    checked(by_feature, "feature weights", (filters, source.depth), *((np.int8,) if is_integer else layer.WEIGHT_TYPES))
    by_time.require_dtype(short if is_integer else by_feature.dtype)
    if bias is not None:
        checked(bias, "bias", (units,), long)
    memory = layer.state_view(state, "state", (batches, filters, length), short)
    output.require_dtype(x.dtype)
    output.resize((batches, units))

    layout, fixed = weights.Layout(1, round_up(filters, LANES)), None
    epilogue: Activation | OutputScaling = layer.activation_of(node)
    if is_integer:
        if (name := node.options["fused_activation_function"]) != "RELU":
            raise ValueError(f"its activation is {name}; with int8 it must be RELU")
        to_state = scale_or_zero(x) * scale_or_zero(by_feature) / nonzero_scale(state)
        to_output = scale_or_zero(state) * scale_or_zero(by_time) / nonzero_scale(output)
        fixed = weights.fixed(layout, x.zero_point, [to_state])
        # The output's range stands for the RELU.
        epilogue = OutputScaling(*fixed_point_multiplier(to_output), output.zero_point)
    matrix = weights.matrix(node, layout, [by_feature], batches, (), fixed)
    time_table = weights.table((units, rank * length), short, node, [(0, by_time)])
    bias_table = weights.table(units, long, node, [(0, bias)])
    features = weights.multiply(node, matrix, source.rows)
    node.run_parallel(
        filter_in_time, batches, features, memory, time_table, bias_table, epilogue, output, cycles=memory.size / 4
    )


OPS = [define("SVDF", _prepare, 4, "float32, dynamic range, int8", traits=Trait.STATEFUL)]
