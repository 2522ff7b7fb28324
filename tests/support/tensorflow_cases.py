"""Single TensorFlow ops with inputs and attributes. Run this file with TensorFlow installed to record its results."""

from pathlib import Path

import numpy as np

RECORDED = Path(__file__).parents[1] / "data" / "tensorflow" / "results.npz"
CASES = {}
_rng = np.random.RandomState(0)


def case(names, *inputs, **attributes):
    """Python integers become int32."""
    arrays = [np.asarray(each, None if isinstance(each, np.ndarray | np.generic) else "i4") for each in inputs]
    for name in names.split():
        CASES[f"{name}-{sum(key.startswith(f'{name}-') for key in CASES)}"] = name, arrays, attributes


def of(dtype, *shape):
    dtype = np.dtype(dtype)
    if dtype.kind in "iu":
        return _rng.randint(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype)
    values = _rng.standard_normal((2, *shape))
    return np.asarray(
        values[0] + 1j * values[1] if dtype.kind == "c" else values[0] > 0 if dtype.kind == "b" else values[0], dtype
    )


def floats(*shape):
    return of("f4", *shape)


def doubles(*shape):
    return of("f8", *shape)


EDGES = np.array([0, 1, -1, 0.1, -2.5, 3.5, 7, np.inf, -np.inf, np.nan], "f4")
FINITE = EDGES[:7]
SMALL = np.array([-7, -1, 2, 3, 9], "i8")

# Elementwise
case("Abs Ceil Cos Elu Exp Floor Log Neg Rint Round Rsqrt Sigmoid Sign Sin Sqrt Square Tanh", doubles(5) * 3)
case("IsFinite IsInf IsNan Inv Reciprocal Relu Relu6 Selu Softplus Softsign Digamma Lgamma Erf", EDGES)
case("Erf Atan Softplus", of("f2", 5))
case("LeakyRelu", floats(5))
case("LeakyRelu", doubles(5), alpha=1.5)
case("Round Invert PopulationCount", of("i4", 5))
case("Maximum Minimum DivNoNan MulNoNan Xdivy Xlogy Xlog1py", EDGES[:, None], EDGES)
case("FloorDiv FloorMod Mod TruncateDiv", FINITE[:, None], FINITE[1:])
case("FloorDiv FloorMod Div TruncateDiv TruncateMod", SMALL[:, None], SMALL)
case("Add AddV2 Sub Mul RealDiv Pow Atan2 SquaredDifference", np.abs(doubles(2, 1, 3)), doubles(4, 1))
case("ReluGrad Relu6Grad SigmoidGrad TanhGrad SqrtGrad RsqrtGrad", floats(9), floats(9) * 5)
WORDS = of("u8", 3, 1), of("u8", 4)
case("AddV2 Sub Mul FloorDiv Maximum BitwiseAnd BitwiseOr BitwiseXor", *WORDS)
case("Less LessEqual Greater GreaterEqual Equal NotEqual", WORDS[1][:, None], WORDS[1])
case("Equal NotEqual", floats(2), floats(3), incompatible_shape_error=False)
case("LeftShift RightShift", WORDS[0], np.array([0, 5, 32, 63, 64, 200], "u8"))
case("LeftShift RightShift", of("i1", 3, 1), np.array([-1, 0, 3, 7, 8], "i1"))
case("LogicalAnd LogicalOr", of(bool, 4, 1), of(bool, 5))
case("LogicalNot", of(bool, 5))
case("SelectV2", of(bool, 3, 4), *WORDS)
case("Select", of(bool, 3), doubles(3, 2), doubles(3, 2))
case("ClipByValue", EDGES, np.float32(-1), np.float32(2))
case("ClipByValue", of("i8", 5), SMALL, SMALL + 4)
case("AddN", doubles(3), doubles(3), doubles(3))
for _source, _target in (("u8", "u4"), ("u4", "u8"), ("i4", "u8"), ("u8", "f8"), ("f8", "f2"), ("f8", "c8")):
    case("Cast", of(_source, 5), DstT=np.dtype(_target))
case("Complex", floats(3), floats(3))
case("Angle ComplexAbs Conj Imag Real", of("c8", 5))
case("Mul RealDiv", of("c16", 3), of("c16", 3))

# Moving data
BOX = of("u8", 2, 3, 4)
case("Identity PreventGradient Snapshot StopGradient Shape Size Rank ZerosLike OnesLike", BOX)
case("IdentityN", BOX, floats(2))
case("ShapeN", BOX, BOX[0], out_type=np.dtype("i8"))
case("EnsureShape", BOX, shape=[2, -1, 4])
case("CheckNumerics", floats(3), message="finite")
case("Reshape", BOX, np.array([4, -1], "i8"))
case("ExpandDims", BOX, -1)
case("Squeeze", floats(1, 2, 1))
case("Squeeze", floats(1, 2, 1), squeeze_dims=[-1])
case("Bitcast", BOX, type=np.dtype("u4"))
case("BroadcastArgs BroadcastGradientArgs", [2, 1, 1, 4], [3, 1, 1])
case("BroadcastGradientArgs", [1, 4], [1, 4])
case("BroadcastTo", BOX[:, :1], [2, 2, 3, 4])
case("Tile Transpose", BOX, [2, 0, 1])
case("Tile", BOX, [2, 1, 2])
case("InvertPermutation", [2, 0, 3, 1])
case("ReverseV2", BOX, [0, -1])
case("ReverseSequence", doubles(2, 3, 4), np.array([2, 4], "i8"), seq_dim=2)
case("Concat", 1, BOX, BOX[:, :1])
case("ConcatV2", BOX, BOX[..., :1], BOX, -1)
case("Pack", BOX, BOX + 1, axis=-2)
case("Unpack", BOX, num=3, axis=1)
case("Split", 2, BOX, num_split=2)
case("SplitV", BOX, [1, -1], -1, num_split=2)
case("Slice", BOX, [1, 0, 1], [1, -1, 2])
case(
    "StridedSlice",
    BOX,
    [-1, 0, 0, 3],
    [0, 0, 0, 0],
    [1, 1, 1, -2],
    shrink_axis_mask=1,
    new_axis_mask=2,
    ellipsis_mask=4,
)
case("StridedSlice", BOX, [1, 1], [0, 0], [1, 1], begin_mask=1, end_mask=3)
case("Gather GatherNd", BOX, [[1, 0], [1, 1]])
case("GatherV2", BOX, [[3, 0], [1, 1]], -1, batch_dims=1)
case("Pad", BOX, [[0, 1], [0, 0], [2, 1]])
case("PadV2", doubles(2), [[1, 2]], np.float64(5))
case("MirrorPad", doubles(3), [[1, 2]], mode="SYMMETRIC")
case("Fill", [2, 3], np.float64(1.5))
case("Range", np.float64(1), np.float64(2), np.float64(0.3))
case("OneHot", [1, -1, 2], 3, np.float64(2), np.float64(-1), axis=0)
case("SparseToDense", [[0, 1], [1, 2]], [2, 3], doubles(2), np.float64(9))
case("ScatterNd", [[1], [1], [0]], doubles(3, 2), [3, 2])
case("MatrixDiag", doubles(2, 3))
case("MatrixSetDiag", doubles(2, 3), doubles(2))
case("Where", of(bool, 3, 4))
case("Unique", [4, 1, 4, 2, 1])
case("SpaceToDepth DepthToSpace", doubles(1, 2, 4, 4), block_size=2)
case("SpaceToBatchND BatchToSpaceND", doubles(2, 3, 1), [2], [[1, 0]])
case("Roll", doubles(3, 4, 5), [1, -7, 3, 9], [0, -1, 2, 1])
case("Roll", floats(3, 40), -3, 1)
_SCATTERS = "TensorScatterUpdate TensorScatterAdd TensorScatterSub TensorScatterMin TensorScatterMax"
case(_SCATTERS, floats(3, 19), [[2], [0], [2]], floats(3, 19))
case("TensorScatterUpdate", doubles(2, 3), np.array([[[1, 2]], [[0, 0]]], "i8"), doubles(2, 1))
for _band in ((1, 0), (-1, 1), (0, -1)):
    case("MatrixBandPart", doubles(2, 4, 5), *np.array(_band, "i8"))
case("MatrixBandPart", of(bool, 20, 18), 2, 3)
for _padding in ("SAME", "VALID"):
    _window = {"ksizes": [1, 2, 3, 1], "strides": [1, 3, 1, 1], "rates": [1, 1, 2, 1], "padding": _padding}
    case("ExtractImagePatches", floats(2, 4, 6, 2), **_window)

# Reductions
for _dtype in ("f8", "u4", "f2"):
    case("Sum Prod Max Min", of(_dtype, 2, 3, 2), [0, -1], keep_dims=_dtype == "u4")
    case("Cumsum Cumprod", of(_dtype, 2, 4), 1, exclusive=_dtype != "f2", reverse=_dtype == "u4")
case("Mean ArgMax ArgMin", doubles(3, 4), -1)
case("Mean", of("u4", 3, 4) >> 3, 0)
case("Sum Mean", of("c8", 3, 4), 0)
case("ArgMax", floats(3, 4), 0, output_type=np.dtype("i4"))
case("Max Min", EDGES.reshape(2, 5), 0)
case("Max Min Sum Prod", floats(0, 2), 0)
case("Sum", floats(2), [])
case("All Any", of(bool, 6, 2), 1)
case("Cumprod", floats(3, 4), 0, reverse=True)
for _dtype in ("f4", "f8", "u4"):
    case("TopKV2", np.array([[1, 5, 0, 5, 3]], _dtype), 3)
case("SegmentSum", doubles(4, 2), [1, 1, 3, 4])
case("UnsortedSegmentSum UnsortedSegmentProd UnsortedSegmentMax UnsortedSegmentMin", doubles(4, 2), [2, 0, -1, 2], 3)

# Layers and products
IMAGES = floats(2, 6, 5, 4)
case("BiasAdd", doubles(2, 3), doubles(3))
case("BiasAdd", IMAGES, floats(6), data_format="NCHW")
case("BiasAddGrad Softmax LogSoftmax", floats(2, 3, 4))
case("Softmax LogSoftmax", doubles(2, 3) * 300)
for _dtype in ("f4", "f8"):
    _images = IMAGES.astype(_dtype)
    case("MaxPool AvgPool", _images, ksize=[1, 3, 2, 1], strides=[1, 2, 2, 1], padding="SAME")
    case("Conv2D DepthwiseConv2dNative", _images, of(_dtype, 3, 2, 4, 2), strides=[1, 2, 2, 1], padding="SAME")
_EXPLICIT = {"strides": [1, 1, 1, 1], "padding": "EXPLICIT", "explicit_paddings": [0, 0, 4, 0, 1, 3, 0, 0]}
case("Conv2D DepthwiseConv2dNative", IMAGES[:1], floats(3, 3, 4, 1), **_EXPLICIT)
case("Conv2D", IMAGES, floats(2, 2, 2, 6), strides=[1, 1, 1, 1], dilations=[1, 2, 3, 1], padding="VALID")
case("Conv2DBackpropInput", [1, 11, 10, 2], floats(3, 3, 2, 4), IMAGES[:1], strides=[1, 2, 2, 1], padding="SAME")
_VOLUME = {"strides": [1, 1, 2, 1, 1], "padding": "SAME"}
case("Conv3D", IMAGES[None], floats(2, 3, 2, 4, 2), **_VOLUME)
case("Conv3DBackpropInputV2", [1, 2, 4, 2, 3], floats(2, 3, 2, 3, 2), floats(1, 2, 2, 2, 2), **_VOLUME)
case("MaxPool3D AvgPool3D", IMAGES[None], ksize=[1, 2, 3, 3, 1], **_VOLUME)
_STATISTICS = floats(2, 3, 2, 4), floats(4), floats(4), floats(4), np.abs(floats(4))
case("FusedBatchNorm FusedBatchNormV2 FusedBatchNormV3", *_STATISTICS, is_training=False, epsilon=0.01)
case("FusedBatchNormV3", *_STATISTICS, exponential_avg_factor=0.25)
case("FusedBatchNormV3", *_STATISTICS[:3], floats(0), floats(0))
case("ResizeBilinear ResizeNearestNeighbor", floats(1, 3, 2, 2), [4, 5], half_pixel_centers=True)
for _dtype in ("f4", "f8", "i4", "c8"):
    case("MatMul", of(_dtype, 3, 2), of(_dtype, 3, 4), transpose_a=True)
    case("BatchMatMulV2", of(_dtype, 2, 1, 2, 3), of(_dtype, 3, 4, 3), adj_y=True)
case("BatchMatMul", floats(2, 3, 2), floats(2, 3, 4), adj_x=True)
case("BatchMatMulV3", floats(2, 2, 3), floats(3, 4), Tout=np.dtype("f4"))
case("Einsum", floats(2, 1, 3, 4), floats(3, 4, 2), equation="...ij,...jk->k...i")
case("Einsum", doubles(3, 3, 2), equation="iij->j")

# Linear algebra
SQUARES = doubles(2, 3, 3)
case("MatrixInverse MatrixDeterminant LogMatrixDeterminant", SQUARES)
case("MatrixInverse", of("c16", 2, 2), adjoint=True)
case("Cholesky", np.stack([SQUARES[0] @ SQUARES[0].T, -np.eye(3)]))
case("MatrixSolve MatrixTriangularSolve", SQUARES, doubles(2, 3, 2), adjoint=True)
case("MatrixTriangularSolve", SQUARES, doubles(3, 1), lower=False)
case("FFT IFFT FFT2D IFFT2D FFT3D IFFT3D", of("c8", 2, 3, 4))
for _suffix, _lengths in (("", [5]), ("2D", [2, 4]), ("3D", [2, 3, 4])):
    case(f"RFFT{_suffix}", floats(2, 3, 6), _lengths)
    case(f"IRFFT{_suffix}", of("c8", 2, 3, 3), _lengths)

# Gradients. Those of convolutions have more cases in test_training.py.
case("EluGrad SeluGrad SoftplusGrad SoftsignGrad InvGrad ReciprocalGrad LeakyReluGrad", floats(9), floats(9) * 5)
_STRIDED, _FILTER = {"strides": [1, 2, 2, 1], "padding": "SAME"}, floats(3, 2, 4, 2)
case("Conv2DBackpropFilter", IMAGES, _FILTER.shape, floats(2, 3, 3, 2), **_STRIDED)
case("Conv2DBackpropInput", [6, 5], _FILTER, floats(2, 3, 3, 2), **_STRIDED)
case("DepthwiseConv2dNativeBackpropFilter", IMAGES, _FILTER.shape, floats(2, 3, 3, 8), **_STRIDED)
case("DepthwiseConv2dNativeBackpropInput", IMAGES.shape, _FILTER, floats(2, 3, 3, 8), **_STRIDED)
_CUBE = floats(1, 2, 4, 2, 3)
case("Conv3DBackpropFilterV2", _CUBE, [2, 3, 2, 3, 2], floats(1, 2, 2, 2, 2), **_VOLUME)
_TIED, _SLOPES, _POOL = np.round(IMAGES), floats(2, 3, 3, 4), {"ksize": [1, 3, 2, 1], **_STRIDED}
case("MaxPoolGrad", _TIED, _SLOPES, _SLOPES, **_POOL)  # TensorFlow finds the maxima again
case("MaxPoolGradV2", _TIED, _SLOPES, _SLOPES, [1, 3, 2, 1], [1, 2, 2, 1], padding="SAME")
case("MaxPoolV2", _TIED, [1, 3, 2, 1], [1, 2, 2, 1], padding="SAME")
case("MaxPool", _TIED, ksize=[1, 3, 2, 1], **{**_EXPLICIT, "explicit_paddings": [0, 0, 2, 0, 1, 1, 0, 0]})
case("AvgPoolGrad", IMAGES.shape, _SLOPES, **_POOL)
for _counts_batch in (False, True):
    case("MaxPoolWithArgmax", _TIED, include_batch_in_index=_counts_batch, **_POOL)
    _positions = _rng.randint(0, 120, _SLOPES.shape) + np.array([0, 120 * _counts_batch]).reshape(2, 1, 1, 1)
    case("MaxPoolGradWithArgmax", _TIED, _SLOPES, _positions, include_batch_in_index=_counts_batch, **_POOL)
_HALVES, _PAIRS = np.round(_CUBE), {"ksize": [1, 1, 2, 1, 1], **_VOLUME}
case("MaxPool3DGrad", _HALVES, np.maximum(_HALVES[:, :, ::2], _HALVES[:, :, 1::2]), floats(1, 2, 2, 2, 3), **_PAIRS)
case("AvgPool3DGrad", _CUBE.shape, floats(1, 2, 2, 2, 3), ksize=[1, 2, 3, 3, 1], **_VOLUME)
_BATCH = floats(2, 3, 2, 4), *_STATISTICS[:2], _STATISTICS[0].mean((0, 1, 2)), _STATISTICS[0].var((0, 1, 2))
case("FusedBatchNormGrad FusedBatchNormGradV2", *_BATCH, is_training=False)
case("FusedBatchNormGradV3", *_BATCH, floats(0), epsilon=0.01)
case("LRN", IMAGES, depth_radius=1, bias=2.0, alpha=0.3, beta=0.75)
case("LRN", IMAGES)
for _grid in ({}, {"align_corners": True}, {"half_pixel_centers": True}):
    case("ResizeBilinearGrad", IMAGES, floats(2, 4, 7, 4), **_grid)
    case("ResizeNearestNeighborGrad", IMAGES, [4, 7], **_grid)
for _mode in ("REFLECT", "SYMMETRIC"):
    case("MirrorPadGrad", floats(6, 7), [[1, 2], [2, 0]], mode=_mode)
case("StridedSliceGrad", [3, 4, 5], [-1, 3], [0, 0], [1, -2], floats(2, 5), shrink_axis_mask=1)
case("ConcatOffset", 1, [2, 3], [2, 1], [2, 4])
case("L2Loss", floats(3, 4))
case("SoftmaxCrossEntropyWithLogits", floats(3, 4) * 50, np.abs(floats(3, 4)))
case("SparseSoftmaxCrossEntropyWithLogits", floats(3, 4) * 5, [3, 0, 1])

# Diagonals and searches
case("MatrixDiagPart", floats(2, 3, 4))
case("MatrixDiagPartV2 MatrixDiagPartV3", BOX, [-2, 2], np.uint64(7))
case("MatrixSetDiagV2 MatrixSetDiagV3", floats(2, 3, 4), floats(2, 4, 3), [-1, 2])
case("MatrixDiagV2 MatrixDiagV3", floats(2, 3, 2), [-2, 0], -1, -1, np.float32(9))
case("MatrixDiagV3", floats(3), 1, 3, 5, np.float32(0))
for _align in ("LEFT_RIGHT", "LEFT_LEFT", "RIGHT_RIGHT"):
    case("MatrixDiagPartV3", floats(4, 3), [-3, 1], np.float32(9), align=_align)
case("LowerBound UpperBound", np.sort(np.round(floats(3, 21))), np.round(floats(3, 19) * 3) / 2)
case("LowerBound UpperBound", np.sort(FINITE)[None], EDGES[None])
case("LowerBound", floats(2, 0), floats(2, 3), out_type=np.dtype("i8"))

# The edges of the special functions, which SciPy does not treat alike
BESSEL = [f"Bessel{kind.format(order)}" for kind in ("I{}", "I{}e", "J{}", "K{}", "K{}e", "Y{}") for order in (0, 1)]
case(" ".join(BESSEL) + " Dawsn Erfinv Expint FresnelCos FresnelSin Ndtri Spence", EDGES.astype("f8"))
case("Igamma Igammac Polygamma Zeta", FINITE[:, None], EDGES[:-1])
case("Betainc", *np.meshgrid(*[np.float32([-1, 0, 0.3, 1, 2.5])] * 3))

# Rarer gradients
case("LRNGrad", floats(2, 6, 5, 4), IMAGES, floats(2, 6, 5, 4), depth_radius=1, bias=2.0, alpha=0.3, beta=0.75)
for _grid in ({}, {"align_corners": True}, {"half_pixel_centers": True}):
    case("ResizeBicubicGrad", IMAGES, floats(2, 4, 7, 4), **_grid)
for _kind, _ends, _levels in (
    ("Args", (), {"min": -0.3, "max": 1.1}),
    ("Vars", np.float32([0.2, 1]), {"num_bits": 3, "narrow_range": True}),
    ("VarsPerChannel", np.float32([[-1, 0, -2, -0.7], [1, 0, -0.5, 0.1]]), {"num_bits": 4}),
):
    case(f"FakeQuantWithMinMax{_kind}", IMAGES, *_ends, **_levels)
    case(f"FakeQuantWithMinMax{_kind}Gradient", floats(2, 6, 5, 4), IMAGES, *_ends, **_levels)


def record():
    import tensorflow as tf
    from tensorflow.python.framework import op_def_library, op_def_registry

    results = {}
    for key, (name, arrays, attributes) in CASES.items():
        if "shape" in attributes:
            attributes = {"shape": [None if size < 0 else size for size in attributes["shape"]]}
        with tf.Graph().as_default(), tf.compat.v1.Session() as session:
            feeds = [tf.compat.v1.placeholder(array.dtype, array.shape) for array in arrays]
            definition, rest = op_def_registry.get(name), list(feeds)
            parameters = definition.input_arg
            inferred = {key for each in parameters for key in (each.type_attr, each.number_attr, each.type_list_attr)}
            keywords = {each.name: attributes.get(each.name) for each in definition.attr if each.name not in inferred}
            for parameter in parameters:
                is_list = parameter.number_attr or parameter.type_list_attr
                count = len(arrays) - len(parameters) + 1
                keywords[parameter.name] = [rest.pop(0) for _ in range(count)] if is_list else rest.pop(0)
            outputs = tf.nest.flatten(op_def_library.apply_op(name, **keywords))
            results |= {f"{key}/{at}": array for at, array in enumerate(session.run(outputs, dict(zip(feeds, arrays))))}
    np.savez_compressed(RECORDED, **results)


if __name__ == "__main__":
    record()
