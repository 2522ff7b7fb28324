import numpy as np
import pytest

import oracle
from litejit import OpError
from litejit.models import ModelBuilder, Spec, one_op


def gradients_by_taps(x, filter, slopes, stride, dilation, before):
    """Of a grouped convolution, in float64."""
    groups = x.shape[-1] // filter.shape[-2]
    of_x, of_filter = np.zeros((*x.shape[:-1], groups, filter.shape[-2])), np.zeros(filter.shape)
    for tap in np.ndindex(filter.shape[:2]):
        for pixel in np.ndindex(slopes.shape[1:3]):
            row, column = np.multiply(pixel, stride) + np.multiply(tap, dilation) - before
            if 0 <= row < x.shape[1] and 0 <= column < x.shape[2]:
                slope = slopes[(slice(None), *pixel)].reshape(len(x), groups, -1).astype("f8")
                of_x[:, row, column] += np.einsum("ngo,cgo->ngc", slope, filter[tap].reshape(-1, *slope.shape[1:]))
                inputs = x[:, row, column].reshape(len(x), groups, -1)
                of_filter[tap] += np.einsum("ngc,ngo->cgo", inputs, slope).reshape(filter.shape[2:])
    return of_x.reshape(x.shape), of_filter


@pytest.mark.parametrize(
    ("kind", "images", "filter", "stride", "dilation", "pads"),
    [
        ("Conv2D", (2, 7, 6, 4), (3, 2, 4, 2), (1, 1), (2, 3), (2, 1, 0, 4)),
        ("Conv2D", (2, 7, 6, 8), (3, 2, 4, 4), (2, 3), (1, 1), (0, 0, 1, 1)),  # two groups
        ("Conv2D", (2, 7, 6, 2), (1, 1, 1, 2), (3, 2), (1, 1), (0, 0, 0, 0)),  # a group for each channel
        ("Conv2D", (69, 8, 8, 16), (3, 3, 16, 4), (1, 1), (1, 1), (1, 1, 1, 1)),  # several passes, the last one short
        ("Conv2D", (0, 4, 4, 4), (3, 2, 4, 2), (1, 1), (1, 1), (0, 0, 0, 0)),
        ("DepthwiseConv2dNative", (1, 7, 6, 19), (3, 2, 19, 1), (1, 1), (2, 3), (2, 1, 0, 4)),
        ("DepthwiseConv2dNative", (3, 7, 8, 5), (2, 3, 5, 3), (3, 3), (1, 1), (0, 1, 2, 0)),
    ],
)
def test_the_gradients_of_a_convolution(kind, images, filter, stride, dilation, pads):
    rng, is_depthwise = np.random.default_rng(0), kind != "Conv2D"
    reach = np.add(images[1:3], np.add(pads[::2], pads[1::2])) - np.multiply(np.subtract(filter[:2], 1), dilation)
    shape = (images[0], *((reach - 1) // stride + 1).tolist(), filter[3] * (filter[2] if is_depthwise else 1))
    x, weights, slopes = (oracle.random_array(rng, each, "f4") for each in (images, filter, shape))
    options = {"strides": [1, *stride, 1], "dilations": [1, *dilation, 1], "padding": "EXPLICIT"}
    options["explicit_paddings"] = [0, 0, *pads, 0, 0]
    of_x, of_filter = np.zeros(images), np.zeros(filter)
    if x.size:
        grouped = weights.reshape(*filter[:2], 1, -1) if is_depthwise else weights
        of_x, of_filter = gradients_by_taps(x, grouped, slopes, stride, dilation, pads[::2])
    for name, operands, fed, wanted in (
        ("BackpropInput", [np.int32(images), Spec(filter)], weights, of_x),
        ("BackpropFilter", [Spec(images), np.int32(filter)], x, of_filter.reshape(filter)),
    ):
        model = one_op(kind + name, [*operands, Spec(shape)], Spec(()), options, form="flex")
        (result,) = oracle.run(model, fed, slopes, num_threads=2)
        assert result.shape == wanted.shape
        np.testing.assert_allclose(result, wanted, atol=1e-5 * np.abs(wanted).max(initial=0))


TABLE = np.arange(1, 13, dtype="f4").reshape(4, 3)
COMBINERS = {"Add": np.add, "Div": np.divide, "Max": np.maximum, "Min": np.minimum, "Mul": np.multiply}
COMBINERS |= {"Sub": np.subtract, "Update": lambda old, new: new}


def scattering(kind, updates):
    """It reads the variable before and after the change."""
    model = ModelBuilder()
    indices = model.input(Spec([2, 2], "i4"))
    handle = model.op("VarHandleOp", [], Spec((), "RESOURCE"), {"shared_name": "v"}, form="flex")
    model.op("AssignVariableOp", [handle, model.input(Spec(TABLE.shape))], [], form="flex")
    model.output(model.op("ReadVariableOp", [handle], Spec(TABLE.shape), form="flex"))
    model.op(f"ResourceScatter{kind}", [handle, indices, updates], [], form="flex")
    model.output(model.op("ReadVariableOp", [handle], Spec(TABLE.shape), form="flex"))
    return model.build()


@pytest.mark.parametrize("shape", [(), (2, 2, 3)])
@pytest.mark.parametrize("kind", COMBINERS)
def test_a_scatter_changes_a_variable_row_by_row(kind, shape):
    indices, updates = np.int32([[3, 0], [3, 1]]), np.random.default_rng(0).uniform(1, 12, shape).astype("f4")
    wanted = TABLE.copy()
    for at in np.ndindex(indices.shape):
        wanted[indices[at]] = COMBINERS[kind](wanted[indices[at]], np.broadcast_to(updates, (2, 2, 3))[at])
    np.testing.assert_equal(oracle.run(scattering(kind, updates), indices, TABLE), [TABLE, wanted])


@pytest.mark.parametrize(
    ("index", "updates", "message"),
    [(4, np.float32(1), "outside the 4 rows"), (-1, np.float32(1), "outside"), (0, TABLE, "does not fit")],
)
def test_a_scatter_must_fit_its_variable(index, updates, message):
    with pytest.raises(OpError, match=message):
        oracle.run(scattering("Add", updates), np.full((2, 2), index, "i4"), TABLE)
