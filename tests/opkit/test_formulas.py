"""`@custom_op(elementwise=True)`, against the same function on NumPy's arrays. Each formula is a compile."""

import math
import re

import numpy as np
import pytest
from scipy import special

import litejit
from litejit import Interpreter, OpError, custom_op
from litejit.kernels.elementwise.ufuncs import UFUNCS
from litejit.models import ModelBuilder, Spec, one_op
from litejit.testing import check_op

RNG = np.random.default_rng(0)
X = RNG.normal(0, 2, (4, 37)).astype(np.float32)
EDGES = [0.0, -0.0, 1, -1, 0.5, 0.1, 2, 8, 8192, -3.5, 100, np.inf, -np.inf, np.nan]


def formula(function):
    return custom_op("Op", elementwise=True)(function)


def results_of(function, inputs, outputs, options=None):
    model = one_op("Op", [Spec(x.shape, x.dtype) for x in inputs], [Spec([], dtype) for dtype in outputs], options)
    interpreter = Interpreter(model_content=model, custom_ops=[formula(function)])
    interpreter.allocate_tensors()
    for at, x in enumerate(inputs):
        interpreter.set_tensor(at, x)
    interpreter.invoke()
    return [interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()]


def ir_of(model, *ops):
    return litejit.inspect(model, custom_ops=ops, ir=True).ir


def mish(x, *, beta=1.0):
    return x * np.tanh(np.log1p(np.exp(beta * x)))


def test_a_formula_passes_check_op():
    (result,) = check_op(formula(mish), [X], [np.float32], {"beta": 1.5})
    np.testing.assert_allclose(result, mish(X.astype(np.float64), beta=1.5), 1e-5, 1e-7)


@pytest.mark.parametrize("dtype", [np.float32, np.int32, np.bool_])
def test_every_ufunc_agrees_with_numpy(dtype):
    """One kernel computes them all, and a third input chooses."""
    kind = np.dtype(dtype).kind
    values = {"f": [*EDGES, *X[0, :12]], "i": [0, 1, -1, 2, 7, -7, 31, 32, 1000, 2**31 - 1], "b": [0, 1]}[kind]
    ufuncs = [getattr(np, name, None) or getattr(special, name) for name in UFUNCS[kind] if name != "float_power"]
    calls = [
        (lambda x, y: x**5) if each is np.power and kind == "i" else lambda *both, each=each: each(*both[: each.nin])
        for each in ufuncs
    ]

    def chosen(x, y, which):
        result = np.zeros_like(x)
        for at, call in enumerate(calls):
            result = np.where(which == at, call(x, y).astype(dtype), result)
        return result

    which, x, y = np.meshgrid(np.arange(len(calls), dtype=np.int32), *[np.array(values, dtype)] * 2, indexing="ij")
    (results,) = results_of(chosen, [x, y, which], [dtype])
    with np.errstate(all="ignore"):
        for ufunc, result, expected in zip(ufuncs, results, chosen(x, y, which)):
            np.testing.assert_allclose(result, expected, 2e-6 * (kind == "f"), 1e-37, err_msg=ufunc.__name__)


def test_operands_broadcast_and_types_follow_numpy():
    def mixed(x, counts, bias=None, *, limits):
        y = x * np.float32([[1], [2], [3], [4]]) + counts // 2
        y -= np.clip(x, *limits).round(1)
        chosen = np.where((x > 0) & (counts != 3), y, -(x**2))
        return chosen.astype(np.float32), np.clip(counts, None, 4).astype(np.uint8)

    counts = RNG.integers(0, 9, 37, np.int32)
    results = results_of(mixed, [X, counts], [np.float32, np.uint8], {"limits": [-1.0, 1.5]})
    for result, expected in zip(results, mixed(X, counts, limits=[-1.0, 1.5])):
        assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
        np.testing.assert_allclose(result, expected, 1e-6)


def test_float16_is_computed_in_float32_and_a_float64_number_does_not_widen():
    def scaled(x):
        return np.sqrt(0.25) * (x * 1000) ** 2 / np.sqrt(0.25e12)

    (result,) = results_of(scaled, [X.astype(np.float16)], [np.float16])
    np.testing.assert_allclose(result, X.astype(np.float16).astype(float) ** 2, 1e-3, 1e-7)
    assert "float64" not in ir_of(one_op("Op", [Spec([4])], Spec([4])), formula(scaled))


@pytest.mark.parametrize("seed", range(6))
def test_random_formulas_of_exact_operations(seed):
    rng = np.random.default_rng(seed)
    kinds = ["float32", "float64", "int8", "uint8", "int16", "int32", "uint32", "int64"]
    shape = rng.choice([1, 2, 3, 19], 3)
    inputs = [
        rng.uniform(-100, 100, np.where(rng.random(3) < 0.6, shape, 1)[rng.integers(3) :]).astype(int).astype(kind)
        for kind in rng.choice(kinds, 3)
    ]
    operations = [
        *(np.add, np.subtract, np.multiply, np.floor_divide, np.remainder, np.fmod, np.maximum, np.fmin),
        lambda x, y: np.where(x < y, x, -y),
        lambda x, y: np.clip(x, 3, 50) - (x >= y),
        lambda x, y: abs(x) * np.sign(y) + 7,
        lambda x, y: x.astype(np.float32) / 4 + y**2,
    ]
    steps = [(rng.choice(operations), at, rng.integers(at + 1)) for at in range(2, 10)]

    def function(*values):
        for operation, first, second in steps:
            values += (operation(values[first], values[second]),)
        return values[-1]

    with np.errstate(all="ignore"):
        expected = function(*inputs)
    np.testing.assert_array_equal(results_of(function, inputs, [expected.dtype])[0], expected, strict=True)


def test_functions_that_are_written_in_others():
    def all_of_them(x):
        pieces = np.select([x < -1, x < 1], [-1, x * x], 3.0), np.nan_to_num(x, posinf=7)
        return *divmod(x, 0.75), *np.modf(x), np.logaddexp2(x, 1), special.ndtr(x), special.log_expit(x), *pieces

    x = np.float32([*EDGES, *X[0]])
    with np.errstate(all="ignore"):
        for result, expected in zip(results_of(all_of_them, [x], [np.float32] * 9), all_of_them(x)):
            np.testing.assert_allclose(result, expected, 3e-6, 1e-37)


def test_a_choice_among_numbers_does_not_widen_float32():
    def sloped(x):
        return np.exp(x * np.where(x > 0, 1, 0.1) - (x > 1) * 0.5)

    np.testing.assert_allclose(results_of(sloped, [X], [np.float32])[0], sloped(X), 1e-6)
    assert re.search(r"elementwise exp\(", ir_of(one_op("Op", [Spec([4])], Spec([4])), formula(sloped)))


@pytest.mark.skipif(np.__version__.startswith("1."), reason="these are the rules and functions of NumPy 2")
def test_numbers_beside_small_integers_follow_numpy():
    def bounded(x):
        pieces = np.select([x < 5, (x < 300) & np.less(-200, x) & (x != 256)], [x, 1], 0)
        return pieces + np.clip(np.copy(x), -200, 300) + np.ones(np.shape(x), np.int8) + np.astype(x > 999, np.int8)

    x = np.int8([-128, 0, 4, 5, 127])
    np.testing.assert_array_equal(results_of(bounded, [x], [np.int8])[0], bounded(x), strict=True)


def test_a_choice_that_is_cast_to_float64_keeps_its_precision():
    def sloped(x):
        return x * np.where(x > 0, 1, 0.1).astype(np.float64)

    np.testing.assert_array_equal(results_of(sloped, [X], [np.float64])[0], sloped(X))


def test_it_fuses_with_its_neighbours_and_follows_a_resize():
    builder, rows = ModelBuilder(), Spec([256, 37], signature=[-1, 37])
    x = builder.input(rows)
    builder.output(builder.op("ADD", [builder.op("Op", [builder.op("NEG", [x], rows)], rows), x], rows))
    assert ir_of(builder.build(), formula(mish)).count("elementwise") == 1
    interpreter = Interpreter(model_content=builder.build(), custom_ops=[formula(mish)], num_threads=2)
    for height in (256, 1000, 0):
        values = np.resize(X, (height, 37))
        interpreter.resize_tensor_input(0, values.shape)
        interpreter.allocate_tensors()
        interpreter.set_tensor(0, values)
        interpreter.invoke()
        result = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
        np.testing.assert_allclose(result, mish(-values) + values, 1e-5, 1e-6)


def test_a_product_takes_over_a_clip():
    builder, rows = ModelBuilder(), Spec([4, 4])
    dense = builder.op("FULLY_CONNECTED", [builder.input(Spec(X.shape)), X, None], rows)
    builder.output(builder.op("NEG", [builder.op("Op", [dense], rows)], rows))
    assert "clamp=(0, 3)" in ir_of(builder.build(), formula(lambda x: np.clip(x, 0, 3)))


@pytest.mark.parametrize(("dtype", "zero_point"), [(np.int8, -3), (np.uint8, 130), (np.int16, 0)])
def test_a_quantized_tensor_goes_through_a_table(dtype, zero_point):
    limits = np.iinfo(dtype)
    levels, scale = np.arange(limits.min, limits.max + 1).astype(dtype), 8 / 2**limits.bits
    x, y = Spec(levels.shape, dtype, scale, zero_point), Spec(levels.shape, dtype, scale / 2, zero_point + 1)
    model = one_op("Op", [x, np.float32(2)], y)
    op = formula(lambda x, beta: mish(x, beta=beta))
    assert "look_up" in ir_of(model, op)
    (result,) = litejit.run(model, [levels], custom_ops=[op]).arrays.values()
    exact = mish((levels.astype(float) - zero_point) * scale, beta=2) / (scale / 2) + zero_point + 1
    assert np.abs(result - np.clip(exact, limits.min, limits.max)).max() < 0.51


def test_several_quantized_tensors_go_through_floats():
    levels, scales = (X * 20).astype(np.int8), np.float32([0.5, 0.25, 1, 2])
    inputs = [Spec(X.shape, np.int8, 0.25, 3), Spec.constant(levels[::-1], scale=scales)]
    model = one_op("Op", inputs, Spec(X.shape, np.uint8, 0.5, 100))
    (result,) = litejit.run(model, [levels], custom_ops=[formula(np.subtract)]).arrays.values()
    exact = ((levels - 3.0) * 0.25 - levels[::-1] * scales[:, None]) / 0.5
    np.testing.assert_array_equal(result, np.clip(np.trunc(exact + np.copysign(0.5, exact)) + 100, 0, 255))


def assigns(x):
    y = x.copy()
    y[x < 0] = 0


def overwrites(x):
    x += 1


def endless(x):
    while True:
        x = x + 1


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda x: np.cumsum(x), r"cannot trace cumsum\(\), in `\(lambda x: np.cumsum.*test_formulas.py, line \d+"),
        (lambda x: np.add.reduce(x), r"add.reduce\(\)"),
        (lambda x: x @ x, r"matmul\(\)"),
        (lambda x: np.frexp(x), r"frexp\(\)"),
        (lambda x: special.j0(x), r"j0\(\)"),
        (lambda x: np.exp(x, where=x > 0), r"exp\(\) with `where=`"),
        (lambda x: np.where(x > 0), r"where\(\) with these arguments"),
        (lambda x: x - x.mean(), "the array's `mean`"),
        (lambda x: math.exp(x), "one Python number.*math.exp"),
        (lambda x: max(x, 0), "`if`"),
        (lambda x: np.asarray(x), "ordinary array"),
        (lambda x: np.float32(x), "ordinary array"),
        (lambda x: x[::-1], "indexing"),
        (lambda x: x * 1j, "complex"),
        (lambda x: x.astype(int) ** x.astype(int), r"power\(\) of integers"),
        (lambda x: x > 0, "is bool, but the model says float32"),
        (lambda x: x + np.ones(3), "cannot be broadcast"),
        (assigns, "use np.where"),
        (overwrites, "must not write to its inputs"),
        (endless, "more than 1000 operations"),
    ],
)
def test_what_cannot_be_traced_is_named(function, message):
    with pytest.raises(OpError, match=f"prepare: .*{message}"):
        results_of(function, [X], [np.float32])


def test_a_composite_is_served_by_its_name():
    main, row = ModelBuilder(), Spec(X.shape)
    inner = main.subgraph()
    inner.output(inner.op("Unknown", [inner.input(row)], row))
    attributes = litejit.schema.custom_options({"beta": 1.5}).raw
    options = {"name": "test.mish", "decomposition_subgraph_index": inner.index, "composite_attributes": attributes}
    main.output(main.op("STABLEHLO_COMPOSITE", [main.input(row)], row, options))
    op = custom_op("test.mish", elementwise=True)(mish)
    (result,) = litejit.run(main.build(), [X], custom_ops=[op]).arrays.values()
    np.testing.assert_allclose(result, mish(X, beta=1.5), 1e-5, 1e-7)
    for other in (custom_op("test.other")(mish), custom_op("test.mish", versions=2)(mish)):
        with pytest.raises(RuntimeError, match="unresolved custom op: Unknown"):
            litejit.run(main.build(), [X], custom_ops=[other])
