"""The facts of the file format, as data: enum values, and the fields of each table.

A table is a row of `name:type` or `name:type=default` words in slot order; `-` is a slot that we do not use.
A type is a number, `str`, an enum, a table, `[T]` (a tuple), `array[T]` (an ndarray), `bytes`, `view` (bytes left
in the file) or `union`. A union's tag is the slot before it.
"""

from functools import cache
from typing import Any, NamedTuple

IDENTIFIER = b"TFL3"
VERSION = 3


def _words(text: str) -> tuple[str, ...]:
    return tuple(text.split())


TENSOR_TYPES = _words("""
    FLOAT32 FLOAT16 INT32 UINT8 INT64 STRING BOOL INT16 COMPLEX64 INT8 FLOAT64 COMPLEX128 UINT64 RESOURCE VARIANT
    UINT32 UINT16 INT4 BFLOAT16 INT2 UINT4 FLOAT8_E4M3FN FLOAT8_E5M2
""")

BUILTIN_NAMES = _words("""
    ADD AVERAGE_POOL_2D CONCATENATION CONV_2D DEPTHWISE_CONV_2D DEPTH_TO_SPACE DEQUANTIZE EMBEDDING_LOOKUP FLOOR
    FULLY_CONNECTED HASHTABLE_LOOKUP L2_NORMALIZATION L2_POOL_2D LOCAL_RESPONSE_NORMALIZATION LOGISTIC LSH_PROJECTION
    LSTM MAX_POOL_2D MUL RELU RELU_N1_TO_1 RELU6 RESHAPE RESIZE_BILINEAR RNN SOFTMAX SPACE_TO_DEPTH SVDF TANH
    CONCAT_EMBEDDINGS SKIP_GRAM CALL CUSTOM EMBEDDING_LOOKUP_SPARSE PAD UNIDIRECTIONAL_SEQUENCE_RNN GATHER
    BATCH_TO_SPACE_ND SPACE_TO_BATCH_ND TRANSPOSE MEAN SUB DIV SQUEEZE UNIDIRECTIONAL_SEQUENCE_LSTM STRIDED_SLICE
    BIDIRECTIONAL_SEQUENCE_RNN EXP TOPK_V2 SPLIT LOG_SOFTMAX DELEGATE BIDIRECTIONAL_SEQUENCE_LSTM CAST PRELU MAXIMUM
    ARG_MAX MINIMUM LESS NEG PADV2 GREATER GREATER_EQUAL LESS_EQUAL SELECT SLICE SIN TRANSPOSE_CONV SPARSE_TO_DENSE TILE
    EXPAND_DIMS EQUAL NOT_EQUAL LOG SUM SQRT RSQRT SHAPE POW ARG_MIN FAKE_QUANT REDUCE_PROD REDUCE_MAX PACK LOGICAL_OR
    ONE_HOT LOGICAL_AND LOGICAL_NOT UNPACK REDUCE_MIN FLOOR_DIV REDUCE_ANY SQUARE ZEROS_LIKE FILL FLOOR_MOD RANGE
    RESIZE_NEAREST_NEIGHBOR LEAKY_RELU SQUARED_DIFFERENCE MIRROR_PAD ABS SPLIT_V UNIQUE CEIL REVERSE_V2 ADD_N GATHER_ND
    COS WHERE RANK ELU REVERSE_SEQUENCE MATRIX_DIAG QUANTIZE MATRIX_SET_DIAG ROUND HARD_SWISH IF WHILE
    NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 SCATTER_ND SELECT_V2 DENSIFY SEGMENT_SUM BATCH_MATMUL
    PLACEHOLDER_FOR_GREATER_OP_CODES CUMSUM CALL_ONCE BROADCAST_TO RFFT2D CONV_3D IMAG REAL COMPLEX_ABS HASHTABLE
    HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE REDUCE_ALL CONV_3D_TRANSPOSE VAR_HANDLE READ_VARIABLE ASSIGN_VARIABLE
    BROADCAST_ARGS RANDOM_STANDARD_NORMAL BUCKETIZE RANDOM_UNIFORM MULTINOMIAL GELU DYNAMIC_UPDATE_SLICE RELU_0_TO_1
    UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_SUM ATAN2 UNSORTED_SEGMENT_MIN SIGN BITCAST BITWISE_XOR
    RIGHT_SHIFT STABLEHLO_LOGISTIC STABLEHLO_ADD STABLEHLO_DIVIDE STABLEHLO_MULTIPLY STABLEHLO_MAXIMUM STABLEHLO_RESHAPE
    STABLEHLO_CLAMP STABLEHLO_CONCATENATE STABLEHLO_BROADCAST_IN_DIM STABLEHLO_CONVOLUTION STABLEHLO_SLICE
    STABLEHLO_CUSTOM_CALL STABLEHLO_REDUCE STABLEHLO_ABS STABLEHLO_AND STABLEHLO_COSINE STABLEHLO_EXPONENTIAL
    STABLEHLO_FLOOR STABLEHLO_LOG STABLEHLO_MINIMUM STABLEHLO_NEGATE STABLEHLO_OR STABLEHLO_POWER STABLEHLO_REMAINDER
    STABLEHLO_RSQRT STABLEHLO_SELECT STABLEHLO_SUBTRACT STABLEHLO_TANH STABLEHLO_SCATTER STABLEHLO_COMPARE
    STABLEHLO_CONVERT STABLEHLO_DYNAMIC_SLICE STABLEHLO_DYNAMIC_UPDATE_SLICE STABLEHLO_PAD STABLEHLO_IOTA
    STABLEHLO_DOT_GENERAL STABLEHLO_REDUCE_WINDOW STABLEHLO_SORT STABLEHLO_WHILE STABLEHLO_GATHER STABLEHLO_TRANSPOSE
    DILATE STABLEHLO_RNG_BIT_GENERATOR REDUCE_WINDOW STABLEHLO_COMPOSITE STABLEHLO_SHIFT_LEFT STABLEHLO_CBRT
    STABLEHLO_CASE
""")

# The `struct` code of each number.
NUMBERS = {"bool": "?", "i8": "b", "u8": "B", "u16": "H", "i32": "i", "u32": "I", "i64": "q", "u64": "Q", "f32": "f"}

# How each enum is stored, and its names by value.
ENUMS = {
    "TensorType": ("i8", TENSOR_TYPES),
    "Activation": ("i8", _words("NONE RELU RELU_N1_TO_1 RELU6 TANH SIGN_BIT")),
    "Padding": ("i8", _words("SAME VALID")),
    "Projection": ("i8", _words("UNKNOWN SPARSE DENSE")),
    "WeightsFormat": ("i8", _words("DEFAULT SHUFFLED4x16INT8")),
    "LstmKernel": ("i8", _words("FULL BASIC")),
    "Combiner": ("i8", _words("SUM MEAN SQRTN")),
    "MirrorMode": ("i8", _words("REFLECT SYMMETRIC")),
    "RngAlgorithm": ("i8", _words("DEFAULT PHILOX THREEFRY")),
    "WindowFunction": ("i32", _words("UNSUPPORTED ADD MUL MINIMUM MAXIMUM ALL ANY")),
    "ComparisonDirection": ("u32", _words("EQ NE GE GT LE LT")),
    "ComparisonType": ("u32", _words("NOTYPE FLOAT FLOAT_TOTAL_ORDER SIGNED UNSIGNED")),
    "OptionsFormat": ("i8", _words("FLEXBUFFERS")),
}

TABLES = {
    "Model": "version:u32 operator_codes:[OperatorCode] subgraphs:[SubGraph] description:str buffers:[Buffer] -"
    " metadata:[Metadata] signature_defs:[SignatureDef]",
    "OperatorCode": "deprecated_builtin_code:i8 custom_code:str version:i32=1 builtin_code:i32",
    "SubGraph": "tensors:[Tensor] inputs:[i32] outputs:[i32] operators:[Operator] name:str",
    "Buffer": "data:view offset:u64 size:u64",
    "Metadata": "name:str buffer:u32",
    "SignatureDef": "inputs:[TensorMap] outputs:[TensorMap] signature_key:str - subgraph_index:u32",
    "TensorMap": "name:str tensor_index:u32",
    "Tensor": "shape:[i32] type:TensorType buffer:u32 name:str quantization:QuantizationParameters is_variable:bool"
    " sparsity:SparsityParameters shape_signature:[i32] has_rank:bool - external_buffer:u32",
    "QuantizationParameters": "- - scale:array[f32] zero_point:array[i64] details_type:u8 details:union"
    " quantized_dimension:i32",
    "BlockwiseQuantization": "scales:i32 zero_points:i32 block_size:i32 block_shape:[i32]",
    "SparsityParameters": "traversal_order:[i32] block_map:[i32] dim_metadata:[DimensionMetadata]",
    "DimensionMetadata": "format:i8 dense_size:i32 array_segments_type:u8 array_segments:union"
    " array_indices_type:u8 array_indices:union",
    "Int32Vector": "values:array[i32]",
    "Uint16Vector": "values:array[u16]",
    "Uint8Vector": "values:array[u8]",
    "Operator": "opcode_index:u32 inputs:[i32] outputs:[i32] builtin_options_type:u8 builtin_options:union"
    " custom_options:bytes - - intermediates:[i32] large_custom_options_offset:u64 large_custom_options_size:u64"
    " builtin_options_2_type:u8 builtin_options_2:union",
    # The header of a .litertlm bundle.
    "BundleHeader": "- section_metadata:BundleSections",
    "BundleSections": "objects:[BundleSection]",
    "BundleSection": "items:[BundleItem] begin_offset:u64 end_offset:u64 data_type:u8",
    "BundleItem": "key:str value_type:u8 value:union",
    "BundleString": "value:str",
}

# Union tags.
BLOCKWISE_DETAILS = 2
MULTI_AXIS_DETAILS = 3
INDEX_VECTORS = {1: "Int32Vector", 2: "Uint16Vector", 3: "Uint8Vector"}

_ACTIVATION = "fused_activation_function:Activation"
_ASYMMETRIC = "asymmetric_quantize_inputs:bool"
_WINDOW = "padding:Padding stride_w:i32 stride_h:i32"
_DILATION = "dilation_w_factor:i32=1 dilation_h_factor:i32=1"

# Which of an operator's two unions, the tag in it, the builtins, their fields. Tables without fields are left out,
# as are those of the StableHLO ops that have no kernel.
_OPTIONS = (
    (1, 1, "CONV_2D", f"{_WINDOW} {_ACTIVATION} {_DILATION} quantized_bias_type:TensorType"),
    (1, 2, "DEPTHWISE_CONV_2D", f"{_WINDOW} depth_multiplier:i32 {_ACTIVATION} {_DILATION}"),
    (1, 3, "CONCAT_EMBEDDINGS", "num_channels:i32 num_columns_per_channel:[i32] embedding_dim_per_channel:[i32]"),
    (1, 4, "LSH_PROJECTION", "type:Projection"),
    (1, 5, "AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D", f"{_WINDOW} filter_width:i32 filter_height:i32 {_ACTIVATION}"),
    (1, 6, "SVDF", f"rank:i32 {_ACTIVATION} {_ASYMMETRIC}"),
    (1, 7, "RNN", f"{_ACTIVATION} {_ASYMMETRIC}"),
    (
        1,
        8,
        "FULLY_CONNECTED",
        f"{_ACTIVATION} weights_format:WeightsFormat keep_num_dims:bool {_ASYMMETRIC} quantized_bias_type:TensorType"
        " quant_spec:bytes",
    ),
    (1, 9, "SOFTMAX", "beta:f32"),
    (1, 10, "CONCATENATION", f"axis:i32 {_ACTIVATION}"),
    (1, 11, "ADD", f"{_ACTIVATION} pot_scale_int16:bool=1"),
    (1, 12, "L2_NORMALIZATION", _ACTIVATION),
    (1, 13, "LOCAL_RESPONSE_NORMALIZATION", "radius:i32 bias:f32 alpha:f32 beta:f32"),
    (1, 14, "LSTM", f"{_ACTIVATION} cell_clip:f32 proj_clip:f32 kernel_type:LstmKernel {_ASYMMETRIC}"),
    (1, 15, "RESIZE_BILINEAR", "- - align_corners:bool half_pixel_centers:bool"),
    (1, 16, "CALL", "subgraph:u32"),
    (1, 17, "RESHAPE", "new_shape:[i32]"),
    (1, 18, "SKIP_GRAM", "ngram_size:i32 max_skip_size:i32 include_all_ngrams:bool"),
    (1, 19, "SPACE_TO_DEPTH", "block_size:i32"),
    (1, 20, "EMBEDDING_LOOKUP_SPARSE", "combiner:Combiner"),
    (1, 21, "MUL", _ACTIVATION),
    (1, 23, "GATHER", "axis:i32 batch_dims:i32"),
    (1, 27, "MEAN SUM REDUCE_PROD REDUCE_MAX REDUCE_MIN REDUCE_ANY REDUCE_ALL", "keep_dims:bool"),
    (1, 28, "SUB", f"{_ACTIVATION} pot_scale_int16:bool=1"),
    (1, 29, "DIV", _ACTIVATION),
    (1, 30, "SQUEEZE", "squeeze_dims:[i32]"),
    (1, 31, "UNIDIRECTIONAL_SEQUENCE_RNN", f"time_major:bool {_ACTIVATION} {_ASYMMETRIC}"),
    (
        1,
        32,
        "STRIDED_SLICE",
        "begin_mask:i32 end_mask:i32 ellipsis_mask:i32 new_axis_mask:i32 shrink_axis_mask:i32 offset:bool",
    ),
    (1, 35, "SPLIT", "num_splits:i32"),
    (1, 37, "CAST", "in_data_type:TensorType out_data_type:TensorType"),
    (1, 40, "ARG_MAX", "output_type:TensorType"),
    (1, 49, "TRANSPOSE_CONV", f"{_WINDOW} {_ACTIVATION} quantized_bias_type:TensorType"),
    (1, 50, "SPARSE_TO_DENSE", "validate_indices:bool"),
    (1, 55, "SHAPE", "out_type:TensorType"),
    (1, 57, "ARG_MIN", "output_type:TensorType"),
    (1, 58, "FAKE_QUANT", "min:f32 max:f32 num_bits:i32 narrow_range:bool"),
    (1, 59, "PACK", "values_count:i32 axis:i32"),
    (1, 61, "ONE_HOT", "axis:i32"),
    (1, 64, "UNPACK", "num:i32 axis:i32"),
    (
        1,
        69,
        "BIDIRECTIONAL_SEQUENCE_LSTM",
        f"{_ACTIVATION} cell_clip:f32 proj_clip:f32 merge_outputs:bool time_major:bool=1 {_ASYMMETRIC}",
    ),
    (1, 70, "BIDIRECTIONAL_SEQUENCE_RNN", f"time_major:bool {_ACTIVATION} merge_outputs:bool {_ASYMMETRIC}"),
    (
        1,
        71,
        "UNIDIRECTIONAL_SEQUENCE_LSTM",
        f"{_ACTIVATION} cell_clip:f32 proj_clip:f32 time_major:bool {_ASYMMETRIC} diagonal_recurrent_tensors:bool",
    ),
    (1, 74, "RESIZE_NEAREST_NEIGHBOR", "align_corners:bool half_pixel_centers:bool"),
    (1, 75, "LEAKY_RELU", "alpha:f32"),
    (1, 77, "MIRROR_PAD", "mode:MirrorMode"),
    (1, 79, "SPLIT_V", "num_splits:i32"),
    (1, 80, "UNIQUE", "idx_out_type:TensorType=2"),
    (1, 87, "REVERSE_SEQUENCE", "seq_dim:i32 batch_dim:i32"),
    (1, 92, "IF", "then_subgraph_index:i32 else_subgraph_index:i32"),
    (1, 93, "WHILE", "cond_subgraph_index:i32 body_subgraph_index:i32"),
    (1, 94, "DEPTH_TO_SPACE", "block_size:i32"),
    (1, 101, "BATCH_MATMUL", f"adj_x:bool adj_y:bool {_ASYMMETRIC}"),
    (1, 102, "CUMSUM", "exclusive:bool reverse:bool"),
    (1, 103, "CALL_ONCE", "init_subgraph_index:i32"),
    (
        1,
        106,
        "CONV_3D CONV_3D_TRANSPOSE",
        f"padding:Padding stride_d:i32 stride_w:i32 stride_h:i32 {_ACTIVATION} dilation_d_factor:i32=1 {_DILATION}",
    ),
    (1, 107, "HASHTABLE", "table_id:i32 key_dtype:TensorType value_dtype:TensorType"),
    (1, 111, "VAR_HANDLE", "container:str shared_name:str"),
    (1, 114, "RANDOM_UNIFORM RANDOM_STANDARD_NORMAL MULTINOMIAL", "seed:i64 seed2:i64"),
    (1, 115, "BUCKETIZE", "boundaries:[f32]"),
    (1, 116, "GELU", "approximate:bool"),
    (2, 1, "STABLEHLO_CONCATENATE", "dimension:i64"),
    (2, 2, "STABLEHLO_BROADCAST_IN_DIM", "broadcast_dimensions:[i64]"),
    (2, 3, "STABLEHLO_SLICE", "start_indices:[i64] limit_indices:[i64] strides:[i64]"),
    (2, 6, "STABLEHLO_REDUCE", "dimensions:[i64] body_subgraph_index:i32"),
    (
        2,
        7,
        "STABLEHLO_SCATTER",
        "indices_are_sorted:bool update_window_dims:[i64] inserted_window_dims:[i64] scatter_dims_to_operand_dims:[i64]"
        " index_vector_dim:i64 unique_indices:bool update_computation_subgraph_index:i32",
    ),
    (2, 8, "STABLEHLO_COMPARE", "comparison_direction:ComparisonDirection compare_type:ComparisonType"),
    (2, 9, "STABLEHLO_DYNAMIC_SLICE", "slice_sizes:[i64]"),
    (2, 10, "STABLEHLO_PAD", "edge_padding_low:[i64] edge_padding_high:[i64] interior_padding:[i64]"),
    (2, 11, "STABLEHLO_IOTA", "iota_dimension:i64"),
    (
        2,
        13,
        "STABLEHLO_REDUCE_WINDOW",
        "window_dimensions:[i64] window_strides:[i64] base_dilations:[i64] window_dilations:[i64] padding:[i64]"
        " body_subgraph_index:i32",
    ),
    (2, 14, "STABLEHLO_SORT", "dimension:i64 is_stable:bool comparator_subgraph_index:i32"),
    (2, 15, "STABLEHLO_WHILE", "cond_subgraph_index:i32 body_subgraph_index:i32"),
    (
        2,
        16,
        "STABLEHLO_GATHER",
        "offset_dims:[i64] collapsed_slice_dims:[i64] start_index_map:[i64] index_vector_dim:i64 slice_sizes:[i64]"
        " indices_are_sorted:bool",
    ),
    (2, 17, "STABLEHLO_TRANSPOSE", "permutation:[i64]"),
    (2, 19, "STABLEHLO_RNG_BIT_GENERATOR", "algorithm:RngAlgorithm"),
    (2, 20, "REDUCE_WINDOW", "reduce_function:WindowFunction"),
    (
        2,
        21,
        "STABLEHLO_COMPOSITE",
        "name:str decomposition_subgraph_index:i32 composite_attributes:bytes"
        " composite_attributes_format:OptionsFormat version:i32",
    ),
    (2, 23, "STABLEHLO_CASE", "branch_subgraph_indices:[i32]"),
)

# The union field and tag of each builtin that has options. Its table goes by the builtin's own name.
OPTION_SLOTS = {
    name: ("builtin_options" if union == 1 else "builtin_options_2", tag)
    for union, tag, names, _ in _OPTIONS
    for name in names.split()
}
TABLES.update({name: row for _, _, names, row in _OPTIONS for name in names.split()})


class Field(NamedTuple):
    slot: int
    name: str
    kind: str  # number, enum, table, numbers, tables, array, str, bytes, view or union
    of: str  # the number, enum or table that the field is made of
    default: Any


@cache
def fields(table: str) -> tuple[Field, ...]:
    return tuple(_field(slot, word) for slot, word in enumerate(TABLES[table].split()) if word != "-")


@cache
def defaults(table: str) -> dict[str, Any]:
    """The value of every field in an empty table. The dict is shared: copy it to change it."""
    return {field.name: field.default for field in fields(table)}


def _field(slot: int, word: str) -> Field:
    name, _, rest = word.partition(":")
    of, _, text = rest.partition("=")
    default = int(text or 0)
    if of in NUMBERS:
        return Field(slot, name, "number", of, {"bool": bool, "f32": float}.get(of, int)(default))
    if of in ENUMS:
        return Field(slot, name, "enum", of, ENUMS[of][1][default])
    if of in TABLES:
        return Field(slot, name, "table", of, None)
    if of.startswith("array["):
        return Field(slot, name, "array", of[6:-1], None)
    if of.startswith("["):
        return Field(slot, name, "numbers" if of[1:-1] in NUMBERS else "tables", of[1:-1], None)
    return Field(slot, name, of, "u8", None)
