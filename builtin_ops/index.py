"""Which module holds each op. docs/update_ops.py writes this file."""

MODULES = """
litejit.builtin_ops.control_flow CALL_ONCE IF STABLEHLO_COMPOSITE WHILE
litejit.builtin_ops.elementwise.arithmetic ADD ADD_N ATAN2 BITWISE_XOR DIV FLOOR_DIV FLOOR_MOD MAXIMUM MINIMUM
litejit.builtin_ops.elementwise.arithmetic MUL POW PRELU RIGHT_SHIFT SQUARED_DIFFERENCE SUB
litejit.builtin_ops.elementwise.conversion BUCKETIZE CAST DEQUANTIZE FAKE_QUANT QUANTIZE
litejit.builtin_ops.elementwise.logic EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL LOGICAL_AND LOGICAL_NOT
litejit.builtin_ops.elementwise.logic LOGICAL_OR NOT_EQUAL SELECT SELECT_V2
litejit.builtin_ops.elementwise.unary ABS CEIL COMPLEX_ABS COS ELU EXP FLOOR GELU HARD_SWISH IMAG LEAKY_RELU
litejit.builtin_ops.elementwise.unary LOG LOGISTIC NEG REAL RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND RSQRT
litejit.builtin_ops.elementwise.unary SIGN SIN SQRT SQUARE TANH
litejit.builtin_ops.fft RFFT2D
litejit.builtin_ops.lookup.embedding EMBEDDING_LOOKUP EMBEDDING_LOOKUP_SPARSE HASHTABLE_LOOKUP
litejit.builtin_ops.lookup.tables HASHTABLE HASHTABLE_FIND HASHTABLE_IMPORT HASHTABLE_SIZE
litejit.builtin_ops.lookup.text_features LSH_PROJECTION SKIP_GRAM
litejit.builtin_ops.movement.blocks BATCH_TO_SPACE_ND DEPTH_TO_SPACE SPACE_TO_BATCH_ND SPACE_TO_DEPTH
litejit.builtin_ops.movement.filling FILL MATRIX_DIAG MATRIX_SET_DIAG ONE_HOT RANGE SCATTER_ND SPARSE_TO_DENSE
litejit.builtin_ops.movement.filling ZEROS_LIKE
litejit.builtin_ops.movement.gathering GATHER GATHER_ND
litejit.builtin_ops.movement.joining CONCATENATION PACK SPLIT SPLIT_V UNPACK
litejit.builtin_ops.movement.padding DILATE MIRROR_PAD PAD PADV2
litejit.builtin_ops.movement.reordering BROADCAST_TO REVERSE_SEQUENCE REVERSE_V2 TILE TRANSPOSE
litejit.builtin_ops.movement.searching UNIQUE WHERE
litejit.builtin_ops.movement.shapes BITCAST BROADCAST_ARGS DENSIFY EXPAND_DIMS RANK RESHAPE SHAPE SQUEEZE
litejit.builtin_ops.movement.slicing DYNAMIC_UPDATE_SLICE SLICE STRIDED_SLICE
litejit.builtin_ops.products BATCH_MATMUL CONV_2D CONV_3D CONV_3D_TRANSPOSE DEPTHWISE_CONV_2D FULLY_CONNECTED
litejit.builtin_ops.products TRANSPOSE_CONV
litejit.builtin_ops.random.bits STABLEHLO_RNG_BIT_GENERATOR
litejit.builtin_ops.random.ops MULTINOMIAL RANDOM_STANDARD_NORMAL RANDOM_UNIFORM
litejit.builtin_ops.ranking NON_MAX_SUPPRESSION_V4 NON_MAX_SUPPRESSION_V5 TOPK_V2
litejit.builtin_ops.recurrent.lstm BIDIRECTIONAL_SEQUENCE_LSTM LSTM UNIDIRECTIONAL_SEQUENCE_LSTM
litejit.builtin_ops.recurrent.rnn BIDIRECTIONAL_SEQUENCE_RNN RNN UNIDIRECTIONAL_SEQUENCE_RNN
litejit.builtin_ops.recurrent.svdf SVDF
litejit.builtin_ops.reductions.normalization L2_NORMALIZATION LOCAL_RESPONSE_NORMALIZATION
litejit.builtin_ops.reductions.pooling AVERAGE_POOL_2D L2_POOL_2D MAX_POOL_2D
litejit.builtin_ops.reductions.reduce_window REDUCE_WINDOW
litejit.builtin_ops.reductions.reduction ARG_MAX ARG_MIN MEAN REDUCE_ALL REDUCE_ANY REDUCE_MAX REDUCE_MIN
litejit.builtin_ops.reductions.reduction REDUCE_PROD SUM
litejit.builtin_ops.reductions.scan CUMSUM
litejit.builtin_ops.reductions.segments SEGMENT_SUM UNSORTED_SEGMENT_MAX UNSORTED_SEGMENT_MIN
litejit.builtin_ops.reductions.segments UNSORTED_SEGMENT_PROD UNSORTED_SEGMENT_SUM
litejit.builtin_ops.reductions.softmax LOG_SOFTMAX SOFTMAX
litejit.builtin_ops.resize RESIZE_BILINEAR RESIZE_NEAREST_NEIGHBOR
litejit.builtin_ops.resources ASSIGN_VARIABLE READ_VARIABLE VAR_HANDLE
"""
