"""The `.tflite` format: bytes to a verified, immutable model, and back."""

from litejit.schema._layout import BUILTIN_NAMES, TENSOR_TYPES
from litejit.schema._limits import Limits
from litejit.schema._model import Blockwise, Model, Operator, Quantization, Signature, Subgraph, Tensor
from litejit.schema._options import Options, builtin_options, custom_options, flex_options
from litejit.schema._read import read
from litejit.schema._sparse import SparseDimension, Sparsity
from litejit.schema._types import dtype_of, type_of
from litejit.schema._values import pack
from litejit.schema._write import write

__all__ = [
    "BUILTIN_NAMES",
    "TENSOR_TYPES",
    "Blockwise",
    "Limits",
    "Model",
    "Operator",
    "Options",
    "Quantization",
    "Signature",
    "SparseDimension",
    "Sparsity",
    "Subgraph",
    "Tensor",
    "builtin_options",
    "custom_options",
    "dtype_of",
    "flex_options",
    "pack",
    "read",
    "type_of",
    "write",
]
