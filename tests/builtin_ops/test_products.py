"""Convolutions and matrix products on drawn shapes and types, against LiteRT's reference kernels."""

import struct

import numpy as np
import pytest

from litejit import Interpreter, OpError
from litejit.models import Spec, one_op
from oracle import assert_matches_peer, random_array, run, run_peer

KINDS = ["float32", "int8", "uint8", "int16", "dynamic"]
SEEDS = range(6)


def draw(rng, *choices):
    return choices[rng.integers(len(choices))]


class Operands:
    """Tensors for one node, with scales that keep most outputs inside their range."""

    def __init__(self, rng, kind, x_shape, weight_shape, columns, axis=0, fed=False, per_channel=True):
        depth = np.prod(weight_shape) / columns
        dtype = np.dtype("float32" if kind == "dynamic" else kind)
        self.exact, self.is_dynamic_range = dtype.kind != "f", kind == "dynamic"
        self.arrays = [random_array(rng, x_shape, dtype)]
        weight_type = kind if kind in ("float32", "uint8") else "int8"
        weights = random_array(rng, weight_shape, weight_type)
        x = out = quantization = bias_quantization = {}
        bias = random_array(rng, columns, np.float32)
        if kind != "float32":
            weights = np.maximum(weights, -127) if weight_type == "int8" else weights
            scales = rng.uniform(0.005, 0.02, columns if per_channel and kind != "uint8" else 1).astype(np.float32)
            zero_point = int(rng.integers(256)) if kind == "uint8" else 0
            quantization = {"scale": scales, "zero_point": zero_point, "axis": axis}
        if self.exact:
            zero_points = [0 if kind == "int16" else int(random_array(rng, (), dtype)) for _ in range(2)]
            x = {"scale": 0.05, "zero_point": zero_points[0]}
            out = {"scale": 0.15 * np.sqrt(depth), "zero_point": zero_points[1]}
            bias = rng.integers(-5000, 5000, columns).astype(np.int64 if kind == "int16" else np.int32)
            bias_quantization = {"scale": 0.05 * scales}
        self.x, self.out = Spec(x_shape, dtype, **x), Spec([1], dtype, **out)
        self.weights = Spec.constant(weights, **quantization)
        self.bias = Spec.constant(bias, **bias_quantization)
        if fed:
            self.weights = Spec(weight_shape, weights.dtype, **quantization)
            self.arrays.append(weights)

    def check(self, model):
        if self.exact:
            assert_matches_peer(model, *self.arrays, reference=True)
        expected = run_peer(model, *self.arrays)[0]
        tolerance = 1 if self.exact else 1e-5 * np.abs(expected).max(initial=1)
        ours = run(model, *self.arrays, reference=self.is_dynamic_range, num_threads=2)[0]
        assert (ours.shape, ours.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(ours.astype(float), expected, rtol=0, atol=tolerance)


def draw_window(rng, letters="hw", dilates=True):
    """The options, the window's extents, and input sizes that it fits in."""
    options = {"padding": draw(rng, "SAME", "VALID"), "fused_activation_function": draw(rng, "NONE", "RELU", "RELU6")}
    extents, sizes = [], []
    for letter in letters:
        options[f"stride_{letter}"] = draw(rng, 1, 1, 2, 3)
        dilation = draw(rng, 1, 1, 2, 3) if dilates else 1
        if dilates:
            options[f"dilation_{letter}_factor"] = dilation
        extents.append(draw(rng, 1, 2, 3, 3, 5))
        least = (extents[-1] - 1) * dilation + 1 if options["padding"] == "VALID" else 1
        sizes.append(least + draw(rng, 0, 1, 4, 9, 22 if len(letters) == 2 else 3))
    return options, extents, sizes


def generator(kind, seed):
    return np.random.default_rng([KINDS.index(kind), seed])


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", KINDS)
def test_conv_2d(kind, seed):
    rng = generator(kind, seed)
    options, extents, sizes = draw_window(rng)
    groups, channels = draw(rng, 1, 1, 2), draw(rng, 1, 3, 8, 20)
    columns = groups * draw(rng, 1, 3, 8, 24, 36, 100)
    x_shape, weight_shape = (draw(rng, 1, 2), *sizes, groups * channels), (columns, *extents, channels)
    each = Operands(rng, kind, x_shape, weight_shape, columns, fed=seed % 6 == 5, per_channel=seed % 3 or groups > 1)
    each.check(one_op("CONV_2D", [each.x, each.weights, each.bias], each.out, options))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", KINDS)
def test_depthwise_conv_2d(kind, seed):
    rng = generator(kind, seed)
    options, extents, sizes = draw_window(rng)
    if seed % 6 == 4:
        extents[1] = sizes[1] = 1
    channels, multiplier = draw(rng, 1, 3, 8, 16, 42), draw(rng, 1, 1, 1, 2, 9)
    columns = channels * multiplier
    x_shape = draw(rng, 1, 2), *sizes, channels
    each = Operands(rng, kind, x_shape, (1, *extents, columns), columns, axis=3, fed=seed % 6 == 5)
    options["depth_multiplier"] = multiplier
    each.check(one_op("DEPTHWISE_CONV_2D", [each.x, each.weights, each.bias], each.out, options))


@pytest.mark.parametrize("channels", [13, 25, 58])
@pytest.mark.parametrize("kind", ["float32", "int8"])
def test_depthwise_channels_that_end_inside_a_vector(kind, channels):
    each = Operands(generator(kind, 0), kind, (1, 6, 6, channels), (1, 3, 3, channels), channels, axis=3)
    each.check(one_op("DEPTHWISE_CONV_2D", [each.x, each.weights, each.bias], each.out, {"depth_multiplier": 1}))


@pytest.mark.parametrize(
    ("sizes", "channels", "columns", "padding"),
    [((7, 9), 32, 32, "SAME"), ((12, 10), 21, 40, "VALID"), ((1, 40), 48, 16, "SAME"), ((6, 5), 200, 100, "SAME")],
)
def test_wide_3x3_convolutions_by_winograd(sizes, channels, columns, padding):
    each = Operands(generator("float32", 0), "float32", (2, *sizes, channels), (columns, 3, 3, channels), columns)
    model = one_op("CONV_2D", [each.x, each.weights, each.bias], each.out, {"padding": padding})
    each.check(model)
    np.testing.assert_array_equal(run(model, *each.arrays)[0], run(model, *each.arrays, num_threads=3)[0])


@pytest.mark.parametrize(("stride", "dilation"), [(1, 1), (2, 1), (1, 3)])
@pytest.mark.parametrize("kind", KINDS[:3])
def test_large_images_whose_edges_are_computed_apart(kind, stride, dilation):
    each = Operands(generator(kind, stride), kind, (2, 70, 71, 3), (8, 3, 3, 3), 8)
    options = {"stride_h": stride, "stride_w": stride, "dilation_h_factor": dilation}
    each.check(one_op("CONV_2D", [each.x, each.weights, each.bias], each.out, options))


def transposed_sizes(options, letters, extents, out_sizes):
    if options["padding"] == "SAME":
        return [-(-size // options[f"stride_{letter}"]) for letter, size in zip(letters, out_sizes)]
    spans = [(extent - 1) * options.get(f"dilation_{at}_factor", 1) + 1 for at, extent in zip(letters, extents)]
    return [(size - span) // options[f"stride_{at}"] + 1 for at, size, span in zip(letters, out_sizes, spans)]


@pytest.mark.parametrize("seed", SEEDS[:3])
@pytest.mark.parametrize("kind", KINDS)
def test_transpose_conv(kind, seed):
    rng = generator(kind, seed)
    options, extents, out_sizes = draw_window(rng, dilates=False)
    batch, channels, columns = draw(rng, 1, 2), draw(rng, 1, 6), draw(rng, 2, 20)
    x_shape = batch, *transposed_sizes(options, "hw", extents, out_sizes), channels
    each = Operands(rng, kind, x_shape, (columns, *extents, channels), columns)
    shape = np.array([batch, *out_sizes, columns], np.int32)
    each.check(one_op("TRANSPOSE_CONV", [shape, each.weights, each.x, each.bias], each.out, options, version=4))


@pytest.mark.parametrize("seed", SEEDS[:4])
def test_conv_3d_and_its_transpose(seed):
    rng = generator("float32", seed)
    options, extents, sizes = draw_window(rng, "dhw")
    each = Operands(rng, "float32", (2, *sizes, 3), (*extents, 3, 5), 5)
    each.check(one_op("CONV_3D", [each.x, each.weights, each.bias], each.out, options))
    each = Operands(rng, "float32", (2, *transposed_sizes(options, "dhw", extents, sizes), 3), (*extents, 5, 3), 5)
    shape = np.array([2, *sizes, 5], np.int32)
    each.check(one_op("CONV_3D_TRANSPOSE", [shape, each.weights, each.x, each.bias], each.out, options))


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", KINDS)
def test_fully_connected(kind, seed):
    rng = generator(kind, seed)
    rows, depth, columns = draw(rng, 1, 1, 2, 7, 50), draw(rng, 1, 7, 64, 257), draw(rng, 1, 4, 21, 80, 273)
    options = {
        "fused_activation_function": draw(rng, "NONE", "RELU", "RELU_N1_TO_1"),
        "keep_num_dims": bool(seed % 2),
        "asymmetric_quantize_inputs": draw(rng, False, True),
    }
    each = Operands(rng, kind, (1, rows, depth), (columns, depth), columns, fed=seed % 6 == 5, per_channel=seed % 3)
    each.check(one_op("FULLY_CONNECTED", [each.x, each.weights, draw(rng, each.bias, None)], each.out, options))


@pytest.mark.parametrize("lowest_weights", [1, 2, 48])
@pytest.mark.parametrize("kind", ["int8", "uint8", "dynamic", "mislabelled"])
def test_operands_at_their_lowest_level(kind, lowest_weights):
    """Two products of -128 by -128 overflow an int16. LiteRT's hybrid kernel gets -128 wrong, so NumPy judges."""
    rng, dtype = np.random.default_rng(0), np.dtype("uint8" if kind == "uint8" else "int8")
    lowest, middle = np.iinfo(dtype).min, np.iinfo(dtype).min + 128
    x, weights = (np.maximum(random_array(rng, (rows, 48), dtype), lowest + 1) for rows in (9, 40))
    x[:, :40], x[:, 40], weights[:, : 2 * lowest_weights : 2] = lowest, lowest + 255, lowest
    exact = (x.astype(int) - middle) @ (weights.astype(int) - middle).T / 4096
    if kind == "mislabelled":  # as old dynamic-range models have them
        weights = Spec.constant(np.where(weights == 0, 1, weights).view(np.uint8), scale=2**-12, zero_point=5)
        exact = x.astype(int) @ weights.data.view(np.int8).T / 4096
    else:
        weights = Spec.constant(weights, scale=2**-12, zero_point=middle)
    if kind != dtype.name:
        x, specs = x.astype(np.float32), (Spec(x.shape), Spec([1]))
    else:
        specs = Spec(x.shape, dtype, 1, middle), Spec([1], dtype, 1, middle)
    (out,) = run(one_op("FULLY_CONNECTED", [specs[0], weights], specs[1]), x)
    np.testing.assert_allclose(out.astype(float) - middle, exact, atol=0.51 if kind == dtype.name else 1e-4)


@pytest.mark.parametrize("dtype", [np.int8, np.uint8])
def test_weights_whose_zero_point_is_the_lowest_level(dtype):
    lowest = np.iinfo(dtype).min
    weights = Spec.constant(np.full((4, 8), lowest + 1, dtype), scale=1, zero_point=lowest)
    model = one_op("FULLY_CONNECTED", [Spec((3, 8), dtype, 1, lowest), weights], Spec([1], dtype, 2048, lowest + 128))
    np.testing.assert_array_equal(run(model, np.full((3, 8), lowest, dtype))[0], lowest + 128)


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("kind", ["float32", "int8", "dynamic"])
def test_batch_matmul(kind, seed):
    rng = generator(kind, seed)
    rows, depth, columns = draw(rng, 1, 5, 30), draw(rng, 3, 20, 33), draw(rng, 1, 20, 70)
    options = {"adj_x": draw(rng, False, True), "adj_y": draw(rng, False, True), "asymmetric_quantize_inputs": seed % 2}
    left, right = draw(rng, ((), ()), ((3,), ()), ((2, 1), (3,)), ((2, 3), (2, 3)), ((), (2,)))
    if kind == "dynamic":  # LiteRT mixes up its corrections over two batch axes; NumPy checks that case below
        left, right = left[-1:], right[-1:]
    x_shape = *left, *(rows, depth)[:: -1 if options["adj_x"] else 1]
    y_shape = *right, *(depth, columns)[:: -1 if options["adj_y"] else 1]
    each = Operands(rng, kind, x_shape, y_shape, columns, fed=seed % 3 > 0, per_channel=False)
    each.check(one_op("BATCH_MATMUL", [each.x, each.weights], each.out, options))


@pytest.mark.parametrize("per_channel", [False, True])
@pytest.mark.parametrize(
    ("name", "x_shape", "weight_shape", "axis"),
    [
        ("FULLY_CONNECTED", (50, 64), (32, 64), 0),
        ("BATCH_MATMUL", (50, 64), (64, 32), 1),
        ("CONV_2D", (2, 5, 5, 64), (32, 1, 1, 64), 0),
    ],
)
def test_dynamic_range_is_as_close_to_floats_as_the_default_path(name, x_shape, weight_shape, axis, per_channel):
    each = Operands(generator("dynamic", 0), "dynamic", x_shape, weight_shape, 32, axis, per_channel=per_channel)
    model = one_op(name, [each.x, each.weights, *[np.zeros(32, np.float32)] * (name == "CONV_2D")], each.out)
    x = np.abs(each.arrays[0])  # half of a symmetric range would go unused
    exact = x.astype(float) @ (np.moveaxis(each.weights.data, axis, -1).reshape(64, 32) * each.weights.scale)
    ours, theirs = (np.std(out - exact) for out in run(model, x) + run_peer(model, x, resolver="AUTO"))
    assert ours <= 1.01 * theirs


@pytest.mark.parametrize("activation", ["TANH", "SIGN_BIT"])
@pytest.mark.parametrize("name", ["ADD", "MUL", "CONV_2D", "MAX_POOL_2D"])
def test_an_activation_that_is_no_clamp_is_ignored(name, activation):
    x = np.arange(-4, 4, dtype=np.float32).reshape(1, 2, 2, 2)
    others = {"CONV_2D": [x[0, :, None, :1], x[0, 0, 0]], "MAX_POOL_2D": []}.get(name, [x])
    assert_matches_peer(one_op(name, [Spec(x.shape), *others], Spec([1]), {"fused_activation_function": activation}), x)


def test_dynamic_range_rows_with_no_range_or_a_vast_one():
    x = np.array([[0, 0], [1e-44, 0], [-3, -3], [3e38, -2e38], [np.nan, 1], [1, np.inf]], np.float32)
    model = one_op("FULLY_CONNECTED", [Spec(x.shape), Spec.constant(np.eye(2, dtype=np.int8), scale=1)], Spec([1]))
    np.testing.assert_allclose(run(model, x)[0], [*x[:4], *[[np.nan] * 2] * 2], rtol=0.01, atol=1e-38)


def test_dynamic_range_batch_matmul_with_several_weight_matrices():
    each = Operands(generator("dynamic", 0), "dynamic", (2, 3, 4, 9), (2, 3, 9, 5), 5, fed=True, per_channel=False)
    model = one_op("BATCH_MATMUL", [each.x, each.weights], each.out, {"asymmetric_quantize_inputs": True})
    x, weights = each.arrays[0], each.arrays[1] * each.weights.scale
    half_steps = np.ptp(x) / 255 / 2 * np.abs(weights).sum(-2, keepdims=True)
    assert (np.abs(run(model, *each.arrays)[0] - x @ weights) <= half_steps).all()


@pytest.mark.parametrize("weight_type", ["INT4", "INT2"])
@pytest.mark.parametrize("kind", ["int8", "dynamic"])
def test_narrow_weights(kind, weight_type):
    rng = generator(kind, 0)
    each = Operands(rng, kind, (3, 32), (6, 32), 6, per_channel=False)
    weights = Spec.constant(rng.integers(-2, 2, (6, 32), np.int8), weight_type, scale=each.weights.scale)
    each.check(one_op("FULLY_CONNECTED", [each.x, weights, each.bias], each.out))


def test_large_weights_that_came_from_float16():
    rng = generator("float32", 0)
    x, weights = random_array(rng, (2, 300), np.float32), random_array(rng, (70, 300), np.float16).astype(np.float32)
    for last in (weights[-1, -1], 1e5):  # the second does not fit float16
        weights[-1, -1] = last
        (out,) = run(one_op("FULLY_CONNECTED", [Spec(x.shape), weights], Spec([1])), x)
        np.testing.assert_allclose(out, x.astype(float) @ weights.T, rtol=1e-5, atol=1e-4)


def test_shuffled_weights():
    rng = generator("uint8", 0)
    x = Spec((4, 32), np.uint8, 0.05, 128)
    weights = Spec.constant(rng.integers(1, 128, (8, 32), np.uint8), scale=0.01, zero_point=128)
    inputs = [x, weights, Spec.constant(rng.integers(-999, 999, 8, np.int32), scale=0.0005)]
    outputs = [Spec((4, 8), np.int16, 0.003), Spec((4, 32), np.uint8, 0.05, 128)]
    model = one_op("FULLY_CONNECTED", inputs, outputs, {"weights_format": "SHUFFLED4x16INT8"}, version=2)
    values = random_array(rng, x.shape, np.uint8)
    np.testing.assert_array_equal(run(model, values, reference=True)[0], run_peer(model, values)[0])


@pytest.mark.parametrize(("padding", "extent"), [(1, 2), (1, 4), (2, 3)])
def test_convolution_2d_transpose_bias(padding, extent):
    each = Operands(generator("float32", 0), "float32", (1, 5, 6, 4), (3, extent, extent, 4), 3)
    shape = (1, 10, 12, 3) if padding == 1 else (1, 11, 13, 3)
    model = one_op(
        "Convolution2DTransposeBias", [each.x, each.weights, each.bias], Spec(shape), struct.pack("<3i", padding, 2, 2)
    )
    np.testing.assert_allclose(
        run(model, *each.arrays)[0], run_peer(model, *each.arrays, resolver="AUTO")[0], atol=1e-5
    )


def test_a_nan_spoils_only_its_own_row():
    x = np.ones((9, 6), np.float32)
    x[4, 0] = np.nan
    (out,) = run(one_op("FULLY_CONNECTED", [Spec(x.shape), np.ones((2, 6), np.float32)], Spec([1])), x)
    np.testing.assert_array_equal(out, x @ np.ones((6, 2)))


def test_empty_batches_and_depths():
    model = one_op(
        "CONV_2D", [Spec((1, 4, 4, 2)), np.ones((3, 1, 1, 2), np.float32), np.ones(3, np.float32)], Spec([1])
    )
    assert run(model, np.zeros((0, 4, 4, 2), np.float32))[0].shape == (0, 4, 4, 3)
    model = one_op("BATCH_MATMUL", [Spec((2, 3, 1)), Spec((2, 1, 4))], Spec([1]))
    (out,) = run(model, np.zeros((2, 3, 0), np.float32), np.zeros((2, 0, 4), np.float32))
    np.testing.assert_array_equal(out, np.zeros((2, 3, 4)))
    for weights in (np.ones((4, 0), np.float32), Spec.constant(np.ones((4, 0), np.int8), scale=0.1)):
        model = one_op("FULLY_CONNECTED", [Spec((2, 3, 0)), weights, [1.0, 2, 3, 4]], Spec([1]))
        np.testing.assert_array_equal(run(model, np.zeros((2, 3, 0), np.float32))[0], [[1, 2, 3, 4]] * 6)


@pytest.mark.parametrize(
    ("name", "weight_shape", "bias_size", "options", "message"),
    [
        ("CONV_2D", (4, 3, 3, 5), 4, {}, "do not fit the 6 channels"),
        ("CONV_2D", (4, 3, 3, 6), 5, {}, "must have 4 values"),
        ("CONV_2D", (4, 3, 3, 6), 4, {"stride_w": 0}, "the stride is 0"),
        ("DEPTHWISE_CONV_2D", (1, 3, 3, 8), 8, {}, "do not fit the 6 channels"),
        ("FULLY_CONNECTED", (4, 7), 4, {}, "cannot multiply"),
    ],
)
def test_mismatches_are_named(name, weight_shape, bias_size, options, message):
    inputs = [Spec((1, 5, 5, 6)), np.ones(weight_shape, np.float32), np.ones(bias_size, np.float32)]
    with pytest.raises(OpError, match=message):
        run(one_op(name, inputs, Spec([1]), options), np.ones((1, 5, 5, 6), np.float32))


@pytest.mark.parametrize(
    ("name", "weight_shape", "options", "shapes"),
    [
        ("CONV_2D", (16, 3, 3, 3), {"padding": "VALID"}, [(1, 40, 3, 3), (1, 20, 8, 3), (1, 40, 3, 3)]),
        ("BATCH_MATMUL", (8, 16), {"adj_x": True}, [(1, 8, 20), (2, 8, 20), (1, 8, 20)]),
    ],
)
def test_a_resize_packs_the_weights_again_when_their_layout_changes(name, weight_shape, options, shapes):
    rng = np.random.default_rng(0)
    weights = Spec.constant(random_array(rng, weight_shape, np.int8), scale=0.01)
    model = one_op(name, [Spec(shapes[0], np.int8, 0.1), weights], Spec([1], np.int8, 1.0), options)
    interpreter = Interpreter(model_content=model)
    for shape in shapes:
        x = random_array(rng, shape, np.int8)
        interpreter.resize_tensor_input(0, shape)
        interpreter.allocate_tensors()
        interpreter.set_tensor(0, x)
        interpreter.invoke()
        np.testing.assert_array_equal(interpreter.get_tensor(2), run(model, x)[0])
