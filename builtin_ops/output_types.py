"""LiteRT gives some ops' outputs the type that the op makes, whatever the file declares."""

import dataclasses
import itertools
import warnings
from collections.abc import Collection, Sequence

from .. import schema

_LIKE_THE_FIRST_INPUT = """
    ADD ADD_N BITWISE_XOR CEIL DIV DYNAMIC_UPDATE_SLICE EXP EXPAND_DIMS FAKE_QUANT FLOOR FLOOR_DIV FLOOR_MOD GATHER
    GATHER_ND MATRIX_DIAG MATRIX_SET_DIAG MAXIMUM MINIMUM NEG POW PRELU RANGE RESIZE_NEAREST_NEIGHBOR RIGHT_SHIFT ROUND
    SPLIT_V SQUARED_DIFFERENCE STABLEHLO_SHIFT_LEFT SUB ZEROS_LIKE
"""
_TRUTHS = "EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL LOGICAL_AND LOGICAL_OR NOT_EQUAL"

# For each output, the position of the input whose type it takes, or the types that may stand with the usual one first.
# The last rule holds for any further outputs.
_RULES: dict[str, tuple[int | str, ...]] = {
    **dict.fromkeys(_LIKE_THE_FIRST_INPUT.split(), (0,)),
    **dict.fromkeys(("FILL", "SCATTER_ND", "SELECT", "SELECT_V2", "SPLIT"), (1,)),
    **dict.fromkeys(("ONE_HOT", "SPARSE_TO_DENSE"), (2,)),
    **dict.fromkeys(_TRUTHS.split(), ("BOOL",)),
    **dict.fromkeys(("ARG_MAX", "ARG_MIN", "RANK", "SHAPE"), ("INT32 INT64",)),
    "BUCKETIZE": ("INT32",),
    "DEQUANTIZE": ("FLOAT32 FLOAT16",),
    "IRFFT2D": ("FLOAT32",),
    "NON_MAX_SUPPRESSION_V4": ("INT32",),
    "NON_MAX_SUPPRESSION_V5": ("INT32", "FLOAT32", "INT32"),
    "RFFT2D": ("COMPLEX64",),
    "TOPK_V2": (0, "INT32 INT16 INT64"),
    "WHERE": ("INT64",),
}


def _types(rule: int | str, node: schema.Operator, tensors: Sequence[schema.Tensor]) -> list[str]:
    """Empty if the input is missing: Prepare says so."""
    if isinstance(rule, int):
        return [tensors[at].type for at in node.inputs[rule : rule + 1] if at >= 0]
    asked = node.options.get("out_type") or node.options.get("output_type")
    return sorted(rule.split(), key=lambda each: each != asked)


def with_output_types(graph: schema.Subgraph, replaced: Collection[str]) -> schema.Subgraph:
    """`replaced` names the ops that the user supplies, which may give any type."""
    tensors = list(graph.tensors)
    for number, node in enumerate(graph.operators):
        if not (rules := _RULES.get(node.name)) or node.is_custom or node.name in replaced:
            continue
        for at, rule in zip(node.outputs, itertools.chain(rules, itertools.repeat(rules[-1]))):
            types = _types(rule, node, tensors)
            declared = tensors[at]
            if not types or declared.type in types or declared.is_variable or at in node.inputs:
                continue
            if (made := dataclasses.replace(declared, type=types[0])).dtype != declared.dtype:
                tensors[at] = made
                warnings.warn(
                    f"node {number} ({node.name}) gives {declared.name!r} the type {made.type.lower()}, but the model "
                    f"declares {declared.type.lower()}",
                    stacklevel=1,
                )
    return graph if tuple(tensors) == graph.tensors else dataclasses.replace(graph, tensors=tuple(tensors))
