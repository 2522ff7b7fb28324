"""Attention in each converter's spelling becomes one instruction, and gives LiteRT's values."""

import numpy as np
import pytest
from passes import ShortGraph, ir_of, kinds_of

from litejit.interpreter import Interpreter, OpResolverType
from litejit.ir import Layout
from litejit.models import ModelBuilder, Spec, one_op
from oracle import run, run_peer

RNG = np.random.default_rng(0)
ANY, LOWEST = Spec([1]), np.finfo(np.float32).min


def floats(*shape):
    return RNG.standard_normal(shape, np.float32)


class Graph(ShortGraph):
    def heads_first(self, x):
        return self("TRANSPOSE", x, [0, 2, 1, 3])

    def mix(self, scores, values, **options):
        return self("BATCH_MATMUL", self("SOFTMAX", scores, beta=1.0), values, **options)

    def check(self, *outputs, left=("attention",)):
        model = self.build(*outputs)
        assert kinds_of(model, "attention") == list(left)
        actual = run(model, *self.arrays)
        for ours, theirs in zip(actual, run_peer(model, *self.arrays, resolver="AUTO"), strict=True):
            np.testing.assert_allclose(ours, theirs, atol=1e-5, rtol=1e-5)
        np.testing.assert_array_equal(run(model, *self.arrays, num_threads=2)[0], actual[0])
        return model


def encoder(g, rows, slots, depth, width, mask=None):
    """As PyTorch spells it, with half of the scale on each side."""
    q, k, v = (g.given(floats(2, *shape)) for shape in ((rows, 3, depth), (slots, 3, depth), (slots, 3, width)))
    keys = g("MUL", g("TRANSPOSE", k, [0, 2, 3, 1]), 0.5)
    scores = g("BATCH_MATMUL", g("MUL", 0.5, g.heads_first(q)), keys)
    scores = scores if mask is None else g("ADD", g.given(np.float32(mask)), scores)
    return g.heads_first(g.mix(scores, g.heads_first(v)))


@pytest.mark.parametrize("sizes", [(9, 2, 2, 2), (36, 101, 19, 21), (133, 200, 32, 61), (4, 1, 5, 3), (7, 70, 37, 70)])
def test_sizes(sizes):
    g = Graph()
    g.check(encoder(g, *sizes))


def masks(rows, slots):
    row, slot = np.ogrid[:rows, :slots]
    padding = slot < np.reshape([130, 3], (2, 1, 1, 1))
    return {
        "causal": np.where(slot <= row + 100, 0, -np.inf),
        "window": np.where(abs(slot - 5 * row - 110) < 4, 0, LOWEST),
        "padding": np.where(padding, 0, -1e4),
        "holes": np.where(RNG.random((rows, slots)) < 0.5, 0, -np.inf),
        "bias": floats(3, rows, slots),
        "a shut row": np.where((row != 1) & (slot < 9), 0, LOWEST),
        "a row with no weight": np.where((row != 1) & (slot < 9), 0, -np.inf),
        "not a number": np.where((row == 2) & (slot == slots - 1), np.nan, np.where(slot < 9, 0, -np.inf)),
    }


@pytest.mark.parametrize("rows", [4, 21, 36])
@pytest.mark.parametrize("name", masks(1, 1))
def test_masks(rows, name):
    g = Graph()
    g.check(encoder(g, rows, 230, 8, 8, masks(rows, 230)[name]))


@pytest.mark.parametrize("rows", [4, 21])
def test_shut_slots_are_not_read(rows):
    g = Graph()
    model = g.check(encoder(g, rows, 40, 8, 8, np.where(abs(np.arange(40) - 20) < 9, 0, -np.inf)))
    (expected,) = run(model, *g.arrays)
    for array in g.arrays[1:3]:
        array[:, :12] = array[:, 29:] = np.nan
    np.testing.assert_array_equal(run(model, *g.arrays)[0], expected)


@pytest.mark.parametrize("rows", [1, 6])
def test_grouped_heads_over_a_transposed_cache_with_a_cap(rows):
    g = Graph()
    q, k, v = map(g.given, (floats(1, 2, 3 * rows, 20), floats(1, 2, 20, 75), floats(1, 2, 20, 75)))
    scores = g("MUL", g("TANH", g("DIV", g("BATCH_MATMUL", q, k), 5.0)), 5.0)
    mask = g.given(np.float32(np.where(abs(np.arange(75) - 30) < 20 + np.arange(rows)[:, None], 0, -np.inf)))
    scores = g("RESHAPE", g("ADD", g("RESHAPE", scores, [2, 3, rows, 75]), mask), [1, 2, 3 * rows, 75])
    g.check(g.mix(scores, v, adj_y=True))


def test_repeated_heads_and_slices_of_one_projection_are_not_copied():
    g = Graph()
    joined = g.given(floats(1, 11, 8, 6))

    def heads(first, count):
        return g.heads_first(g("SLICE", joined, [0, 0, first, 0], [1, 11, count, 6]))

    k, v = (g("TILE", g("RESHAPE", heads(at, 2), [2, 1, 11, 6]), [1, 2, 1, 1]) for at in (4, 6))
    k, v = (g("RESHAPE", each, [1, 4, 11, 6]) for each in (k, v))
    g.check(g.mix(g("BATCH_MATMUL", heads(0, 4), k, adj_y=True), v))


@pytest.mark.parametrize("order", [[0, 3, 1, 2], None])
def test_products_with_their_sides_swapped(order):
    """As einsum comes from JAX."""
    g = Graph()
    q, k, v = (g.given(floats(1, 12, 12, 12)) for _ in range(3))
    scores = g("TRANSPOSE", g("BATCH_MATMUL", k, q, adj_y=True), [0, 1, 3, 2])
    weights = g("TRANSPOSE", g("SOFTMAX", g("MUL", scores, 0.3), beta=1.0), [0, 1, 3, 2])
    mixed = g("BATCH_MATMUL", v, weights, adj_x=True)
    g.check(g("TRANSPOSE", mixed, order) if order else mixed, left=["attention"] if order else ["attention", "copy"])


def test_weights_that_are_summed_over_the_queries_stay():
    g = Graph()
    q, k, v = (g.given(floats(2, 12, 12)) for _ in range(3))
    model = g.build(g.mix(g("BATCH_MATMUL", q, k), v, adj_x=True))
    assert kinds_of(model, "attention") == ["product", "rows", "product"]


@pytest.mark.parametrize("rows", [4, 12])
def test_a_boolean_mask_drops_even_a_nan(rows):
    g = Graph()
    q, k, v = (g.given(floats(2, length, 8)) for length in (rows, 12, 12))
    keep = np.tri(rows, 12, k=-1, dtype=bool) & (np.arange(12) != 1)  # the first row keeps nothing
    g.arrays[1][:, 1] = np.nan
    scores = g("SELECT_V2", g.given(keep), g("BATCH_MATMUL", q, k, adj_y=True), float(LOWEST))
    model = g.check(g.mix(scores, v), left=["elementwise", "attention"])
    assert np.isfinite(run(model, *g.arrays)[0]).all()


def test_the_named_op_needs_no_copies():
    query, grouped = Spec([2, 5, 4, 8]), Spec([2, 7, 2, 8])
    model = one_op("odml.scaled_dot_product_attention", [query, grouped, grouped], query, b"")
    assert kinds_of(model, "attention") == ["attention"]


def test_equal_layers_in_a_loop():
    main, spec, number = ModelBuilder(), Spec([2, 12, 8]), Spec([], np.int32)
    test, body = main.subgraph(), main.subgraph()
    count, _ = test.input(number), test.input(spec)
    test.output(test.op("LESS", [count, np.int32(3)], Spec([], bool)))
    count, x = body.input(number), body.input(spec)
    for _ in range(3):
        squares = body.op("MEAN", [body.op("SQUARE", [x], spec), [2]], column := Spec([2, 12, 1]), {"keep_dims": True})
        x = body.op("MUL", [body.op("MUL", [x, body.op("RSQRT", [squares], column)], spec), floats(8)], spec)
        scores = body.op("BATCH_MATMUL", [x, x], square := Spec([2, 12, 12]), {"adj_y": True})
        weights = body.op("SOFTMAX", [body.op("ADD", [scores, floats(12, 12)], square)], square, {"beta": 1.0})
        x = body.op("ADD", [x, body.op("BATCH_MATMUL", [weights, x], spec)], spec)
    body.output(body.op("ADD", [count, np.int32(1)], number), x)
    options = {"cond_subgraph_index": test.index, "body_subgraph_index": body.index}
    main.output(main.op("WHILE", [np.int32(0), spec], [number, spec], options)[1])
    model, x = main.build(), floats(2, 12, 8)
    text = ir_of(model, "attention", "norms")
    assert text.count("= attention") == text.count("= rms_norm") == 3
    np.testing.assert_allclose(run(model, x)[0], run_peer(model, x)[0], atol=1e-4, rtol=1e-4)


def test_weights_that_are_read_elsewhere_stay():
    g = Graph()
    q, k, v = (g.given(floats(2, 12, 8)) for _ in range(3))
    weights = g("SOFTMAX", g("BATCH_MATMUL", q, k, adj_y=True), beta=1.0)
    assert kinds_of(g.build(g("BATCH_MATMUL", weights, v), weights), "attention") == ["product", "rows", "product"]


@pytest.mark.parametrize(
    "options",
    [{"experimental_op_resolver_type": OpResolverType.BUILTIN_REF}, {"experimental_preserve_all_tensors": True}],
)
def test_it_is_off_where_bits_or_tensors_must_be_kept(options):
    g = Graph()
    q, k, v = (g.given(floats(2, 12, 8)) for _ in range(3))
    g.builder.output(g.mix(g("BATCH_MATMUL", q, k, adj_y=True), v))
    g.arrays[2][:, 0] = np.inf  # an unfused softmax gives this slot a weight, however small
    g.arrays[0][:], g.arrays[1][:], g.arrays[1][:, 0] = 1, 0, -8
    assert np.isposinf(run(g.builder.build(), *g.arrays, **options)[0]).all()


def test_resizes():
    builder, spec = ModelBuilder(), Spec([1, 5, 3, 8])
    x = builder.input(spec)
    heads = builder.op("TRANSPOSE", [x, np.int32([0, 2, 1, 3])], ANY)
    scores = builder.op("BATCH_MATMUL", [heads, heads], ANY, {"adj_y": True})
    builder.output(builder.op("BATCH_MATMUL", [builder.op("SOFTMAX", [scores], ANY, {"beta": 0.5}), heads], ANY))
    interpreter = Interpreter(model_content=builder.build())
    for length in (40, 1, 3, 100, 40):
        interpreter.resize_tensor_input(0, [1, length, 3, 8])
        interpreter.allocate_tensors()
        interpreter.set_tensor(0, array := floats(1, length, 3, 8))
        interpreter.invoke()
        rows = array.swapaxes(1, 2).astype(np.float64)
        weights = np.exp(rows @ rows.swapaxes(2, 3) / 2)
        actual = interpreter.get_tensor(interpreter.get_output_details()[0]["index"])
        np.testing.assert_allclose(actual, weights / weights.sum(-1, keepdims=True) @ rows, atol=1e-5)


def test_a_layout_through_a_copy_reaches_the_same_elements():
    def some_of(size):
        sizes = []
        while size > 1:
            sizes.append(int(RNG.choice([each for each in range(2, size + 1) if size % each == 0])))
            size //= sizes[-1]
        ranges = [range(RNG.integers(each), each) if RNG.random() < 0.2 else range(each) for each in sizes]
        return Layout.dense(sizes).sliced(ranges).transposed(RNG.permutation(len(sizes)))

    source, found = np.arange(144), 0
    for _ in range(1000):
        layout = some_of((taken := some_of(144)).size)
        if moved := layout.through(taken):
            found += 1
            np.testing.assert_array_equal(moved.of(source).ravel(), layout.of(taken.of(source).copy()).ravel())
    assert found > 500
