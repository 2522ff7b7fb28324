"""The `.tflite` format: bytes to a verified, immutable model, and back."""

from . import _protobuf as protobuf
from . import _tensorproto as tensorproto
from ._decode import MalformedError
from ._layout import BUILTIN_NAMES, TENSOR_TYPES
from ._limits import Limits
from ._model import Blockwise, Model, Operator, Quantization, Signature, Subgraph, Tensor
from ._options import Options, builtin_options, custom_options, flex_options, unparsed
from ._read import read
from ._sparse import SparseDimension, Sparsity
from ._types import PACKED_BITS, dtype_of, type_of
from ._values import pack, stored_bytes, unpack
from ._write import write

__all__ = [
    "BUILTIN_NAMES",
    "PACKED_BITS",
    "TENSOR_TYPES",
    "Blockwise",
    "Limits",
    "MalformedError",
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
    "protobuf",
    "read",
    "stored_bytes",
    "tensorproto",
    "type_of",
    "unpack",
    "unparsed",
    "write",
]
