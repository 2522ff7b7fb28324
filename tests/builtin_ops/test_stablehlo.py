"""StableHLO ops against LiteRT where it has a kernel, and otherwise against NumPy."""

import numpy as np
import pytest

from litejit import Interpreter, OpError
from litejit.models import ModelBuilder, Spec, one_op
from oracle import assert_matches_peer, random_array, run, run_peer

FLAG = Spec([], np.bool_)
SPECIAL = np.float32([0.0, -0.0, np.nan, -np.nan, np.inf, -np.inf, 1.5, -1.5])


def like(array):
    return Spec(np.shape(array), array.dtype)


def with_body(name, arrays, outputs, options, option, *folds, dtype=np.float32):
    """One op whose body has an op for each operand. None returns the new value."""
    main, scalar = ModelBuilder(), Spec([], dtype)
    body = main.subgraph()
    values = [body.input(scalar) for _ in folds * 2]
    for fold, old, new in zip(folds, values, values[len(folds) :]):
        body.output(body.op(fold, [old, new], scalar) if fold else new)
    inputs = [each if isinstance(each, Spec) else like(each) for each in arrays]
    main.output(*main.op(f"STABLEHLO_{name}", inputs, outputs, options | {option: body.index}))
    return main.build()


def assert_same_bits(actual, expected):
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    assert actual.tobytes() == expected.tobytes()


# Elementwise


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("ADD", np.bool_), ("MULTIPLY", np.int32), ("MAXIMUM", np.float32), ("MINIMUM", np.bool_), ("AND", np.int8)],
)
def test_elementwise(name, dtype):
    x, y = random_array(np.random.default_rng(0), (2, 8, 8), dtype)
    if dtype == np.float32:
        x, y = np.meshgrid(SPECIAL, SPECIAL)
    assert_matches_peer(one_op(f"STABLEHLO_{name}", [like(x), like(y)], like(x)), x, y)


def test_shifting_every_bit_out_gives_zero():
    x, bits = np.int32([-3] * 7), np.int32([0, 1, 30, 31, 32, 33, -1])
    (result,) = run(one_op("STABLEHLO_SHIFT_LEFT", [like(x), like(x)], like(x)), x, bits)
    assert result.tolist() == [-3, -6, 2**30, -(2**31), 0, 0, 0]


def test_compare_in_total_order():
    rising = np.float32([-np.nan, -np.inf, -1.5, -0.0, 0.0, 1.5, np.inf, np.nan])
    x, y = np.meshgrid(rising, rising)
    options = {"comparison_direction": "LT", "compare_type": "FLOAT_TOTAL_ORDER"}
    (result,) = run(one_op("STABLEHLO_COMPARE", [like(x), like(y)], Spec(x.shape, np.bool_), options), x, y)
    np.testing.assert_array_equal(result, np.less(*np.meshgrid(range(8), range(8))))


# Movement

X = np.arange(12, dtype=np.float32).reshape(3, 4)
STARTS = [np.int32(-1), np.int32(9)]


@pytest.mark.parametrize(
    ("name", "arrays", "options", "expected"),
    [
        ("SLICE", [X], {"start_indices": [1, 0], "limit_indices": [3, 4], "strides": [1, 3]}, X[1:, ::3]),
        ("DYNAMIC_SLICE", [X, *STARTS], {"slice_sizes": [2, 2]}, X[:2, 2:]),
        ("DYNAMIC_UPDATE_SLICE", [X, -X[:2, 2:], *STARTS], {}, np.where((X < 8) & (X % 4 > 1), -X, X)),
        ("RESHAPE", [X], {}, X.reshape(2, 6)),
        ("TRANSPOSE", [X], {"permutation": [1, 0]}, X.T),
        ("BROADCAST_IN_DIM", [X], {"broadcast_dimensions": [2, 0]}, X.T[:, None].repeat(2, 1)),
        ("CONCATENATE", [X, -X], {"dimension": 1}, np.hstack([X, -X])),
        ("IOTA", [], {"iota_dimension": 0}, X // 4),
        ("CLAMP", [np.float32(2), X, np.float32(7)], {}, X.clip(2, 7)),
        ("NEGATE", [X], {}, -X),
    ],
)
def test_ops_that_litert_lacks(name, arrays, options, expected):
    (result,) = run(one_op(f"STABLEHLO_{name}", list(map(like, arrays)), like(expected), options), *arrays)
    assert_same_bits(result, expected)


def padded(x, value, lows, highs, gaps):
    for axis, (low, high, gap) in enumerate(zip(lows, highs, gaps)):
        x = np.moveaxis(x, axis, 0)
        items = [*(item for row in x for item in [*[np.full_like(row, value)] * gap, row])][gap:]
        edge = [np.full(x.shape[1:], value)] * 8
        x = np.moveaxis(np.array([*edge, *items, *edge])[8 - low : len(items) + 8 + high], 0, axis)
    return x


def test_pad(cases=40):
    rng = np.random.default_rng(1)
    for _ in range(cases):
        x = random_array(rng, rng.integers(1, 6, rng.integers(1, 4)), np.float32)
        (lows, highs), gaps = rng.integers(-3, 4, (2, x.ndim)).tolist(), rng.integers(0, 3, x.ndim).tolist()
        options = {"edge_padding_low": lows, "edge_padding_high": highs, "interior_padding": gaps}
        (result,) = run(one_op("STABLEHLO_PAD", [like(x), Spec([])], like(x), options), x, np.float32(7))
        assert_same_bits(result, padded(x, np.float32(7), lows, highs, gaps))


# Reductions


def windowed(fold, x, initial, options):
    return with_body("REDUCE_WINDOW", [x, initial], [like(x)], options, "body_subgraph_index", fold, dtype=x.dtype)


@pytest.mark.parametrize(("fold", "dtype"), [("STABLEHLO_ADD", np.int32), ("MAXIMUM", np.float32)])
def test_reduce_window(fold, dtype, cases=30):
    rng = np.random.default_rng(2)
    for _ in range(cases):
        x, initial = random_array(rng, rng.integers(5, 12, rng.integers(1, 4)), dtype), random_array(rng, (), dtype)
        names = ("window_dimensions", "window_strides", "base_dilations", "window_dilations")
        options = {name: rng.integers(1, 3, x.ndim).tolist() for name in names}
        options["padding"] = rng.integers(-1, 3, 2 * x.ndim).tolist()
        assert_matches_peer(windowed(fold, x, initial, options), x, initial)


@pytest.mark.parametrize(
    ("fold", "initial", "padding"),
    [("MAXIMUM", 0.5, [0, 0, 8, 0]), ("ADD", 0, [0, 0, 0, 8]), ("ADD", 1, [0, 0, 8, 0]), ("MAXIMUM", -9, [0, 0, 4, 4])],
)
def test_a_window_of_a_whole_axis(fold, initial, padding):
    x, options = random_array(np.random.default_rng(3), (5, 9, 2), np.float32), {"window_dimensions": [1, 9, 1]}
    model = windowed(fold, x, Spec.constant(np.float32(initial)), options | {"padding": [*padding, 0, 0]})
    assert_matches_peer(model, x, atol=1e-5)


@pytest.mark.parametrize(("shape", "axes"), [((3, 4, 5), [2, 0]), ((3, 1), [1]), ((0, 2), [0]), ((0, 2), [1])])
def test_reduce(shape, axes):
    x, initial = random_array(np.random.default_rng(4), shape, np.float32), np.float32(2)
    model = with_body("REDUCE", [x, initial], [like(x)], {"dimensions": axes}, "body_subgraph_index", "ADD")
    np.testing.assert_allclose(run(model, x, initial)[0], x.sum(tuple(axes)) + initial, atol=1e-5, strict=True)


# Gather and scatter


def random_indexing(rng, dtype, index_type):
    """An operand, indices that may be out of range, and the options of a gather."""
    x = random_array(rng, [*rng.integers(1, 5, rng.integers(0, 3)), rng.integers(1, 20)], dtype)
    indexed = rng.permutation(x.ndim)[: rng.integers(1, x.ndim + 1)].tolist()
    collapsed = np.flatnonzero(rng.random(x.ndim) < 0.4).tolist()
    sizes = [1 if axis in collapsed else int(rng.choice([n, rng.integers(n) + 1])) for axis, n in enumerate(x.shape)]
    batch = rng.integers(1, 4, rng.integers(0, 3)).tolist()
    rank, vector_axis = len(batch) + x.ndim - len(collapsed), int(rng.integers(len(batch) + 1))
    indices = np.stack([rng.integers(-1, x.shape[axis] + 1, batch) for axis in indexed], vector_axis)
    if len(indexed) == 1 and batch and rng.random() < 0.5:
        indices, vector_axis = indices.reshape(batch), len(batch)
    options = {"offset_dims": sorted(rng.permutation(rank)[len(batch) :].tolist()), "collapsed_slice_dims": collapsed}
    options |= {"start_index_map": indexed, "index_vector_dim": vector_axis, "slice_sizes": sizes}
    return x, indices.astype(index_type), options, rank


def gathering(x, indices, options, rank):
    return one_op("STABLEHLO_GATHER", [like(x), like(indices)], Spec([1] * rank, x.dtype), options)


def scattering(arrays, options, *folds):
    options = {
        "update_window_dims": options["offset_dims"],
        "inserted_window_dims": options["collapsed_slice_dims"],
        "scatter_dims_to_operand_dims": options["start_index_map"],
        "index_vector_dim": options["index_vector_dim"],
    }
    outputs, dtype = list(map(like, arrays[: len(folds)])), arrays[0].dtype
    return with_body("SCATTER", arrays, outputs, options, "update_computation_subgraph_index", *folds, dtype=dtype)


def is_runnable_by_peer(indices, options):
    """LiteRT refuses an empty list of axes, and reads out of bounds if the axis of coordinates is implied."""
    return options["offset_dims"] and options["collapsed_slice_dims"] and options["index_vector_dim"] < indices.ndim


def places(x, indices, options, rank, clamps):
    """By the specification: each position of the paired tensor, with the one in the operand."""
    axis, sizes, offsets = options["index_vector_dim"], options["slice_sizes"], options["offset_dims"]
    vectors = np.moveaxis(indices, axis, -1) if axis < indices.ndim else indices[..., None]
    spanned = [at for at in range(x.ndim) if at not in options["collapsed_slice_dims"]]
    window, batch = (sizes[at] for at in spanned), iter(vectors.shape)
    shape = [next(window if at in offsets else batch) for at in range(rank)]
    pairs = []
    for position in np.ndindex(*shape):
        start = np.zeros(x.ndim, np.int64)
        start[options["start_index_map"]] = vectors[tuple(n for at, n in enumerate(position) if at not in offsets)]
        start = start.clip(0, np.subtract(x.shape, sizes)) if clamps else start
        start[spanned] += np.int64([position[at] for at in offsets])
        if ((start >= 0) & (start < x.shape)).all():
            pairs.append((position, tuple(start)))
    return shape, pairs


def test_gather(dtype=np.float32, index_type=np.int32, cases=60):
    rng = np.random.default_rng(5)
    for _ in range(cases):
        x, indices, options, _ = case = random_indexing(rng, dtype, index_type)
        (shape, pairs), model = places(*case, clamps=True), gathering(*case)
        (result,) = run(model, x, indices)
        assert_same_bits(result, np.array([x[place] for _, place in pairs]).reshape(shape))
        if is_runnable_by_peer(indices, options):
            assert_same_bits(result, run_peer(model, x, indices)[0])


@pytest.mark.parametrize(("fold", "combine"), [("STABLEHLO_ADD", np.add), (None, lambda _, new: new)])
def test_scatter(fold, combine, dtype=np.int32, index_type=np.int32, cases=50):
    rng = np.random.default_rng(6)
    for _ in range(cases):
        x, indices, options, _ = case = random_indexing(rng, dtype, index_type)
        shape, pairs = places(*case, clamps=False)
        updates, expected = random_array(rng, shape, dtype), x.copy()
        for position, place in pairs:
            expected[place] = combine(expected[place], updates[position])
        model = scattering([x, indices, updates], options, fold)
        (result,) = run(model, x, indices, updates)
        assert_same_bits(result, expected)
        if is_runnable_by_peer(indices, options):
            assert_same_bits(result, run_peer(model, x, indices, updates)[0])


ROWS = {"offset_dims": [1], "collapsed_slice_dims": [0], "start_index_map": [0], "index_vector_dim": 1}


def test_scatter_of_several_operands_and_extreme_indices():
    x, indices = np.zeros((3, 2), np.int32), np.int32([[2], [2**31 - 1], [-(2**31)], [2]])
    arrays = [x, x + 1, indices, *np.arange(16, dtype=np.int32).reshape(2, 4, 2)]
    added, replaced = run(scattering(arrays, ROWS, "ADD", None), *arrays)
    assert (added.tolist(), replaced.tolist()) == ([[0, 0], [0, 0], [6, 8]], [[1, 1], [1, 1], [14, 15]])


# Sort


def sorting(arrays, axis, keys, direction="LT", constants=None):
    """A comparator as JAX writes it. `constants` is "kept", "lost" as the converter does, or None for no selects."""
    main = ModelBuilder()
    body = main.subgraph()
    values = [body.input(Spec([], array.dtype)) for array in arrays for _ in "ab"]

    def canonical(x):
        zero, nan = (0, 0) if constants == "lost" else (np.float32(0), np.float32(np.nan))
        y = body.op("SELECT", [body.op("EQUAL", [x, zero], FLAG), zero, x], Spec([]))
        return body.op("SELECT", [body.op("NOT_EQUAL", [x, x], FLAG), nan, y], Spec([]))

    def compare(key, direction):
        pair, is_float = values[2 * key : 2 * key + 2], arrays[key].dtype.kind == "f"
        options = {"comparison_direction": direction, "compare_type": "FLOAT_TOTAL_ORDER" if is_float else "NOTYPE"}
        return body.op("STABLEHLO_COMPARE", [*map(canonical, pair)] if constants and is_float else pair, FLAG, options)

    result = compare(keys[-1], direction)
    for key in keys[-2::-1]:
        tied = body.op("LOGICAL_AND", [compare(key, "EQ"), result], FLAG)
        result = body.op("LOGICAL_OR", [compare(key, direction), tied], FLAG)
    body.output(result)
    specs, options = list(map(like, arrays)), {"dimension": axis, "comparator_subgraph_index": body.index}
    main.output(*main.op("STABLEHLO_SORT", specs, specs, options))
    return main.build()


@pytest.mark.parametrize(("constants", "count"), [("kept", 2), ("lost", 1)])
def test_sort_is_stable_and_puts_nan_last(constants, count):
    rng, specimen = np.random.default_rng(7), np.zeros((2, 2, 2), np.float32)
    interpreter = Interpreter(model_content=sorting([specimen] * count, 1, [0], constants=constants), num_threads=2)
    for shape in [(3, 1, 2), (2, 17, 3), (1, 256, 1), (3, 449, 1), (0, 4, 1), (4, 17001, 1), (2, 17, 3)]:
        x = np.where(rng.random(shape) < 0.3, rng.choice(SPECIAL, shape), random_array(rng, shape, np.float32))
        arrays = x, random_array(rng, shape, np.float32)
        for details in interpreter.get_input_details():
            interpreter.resize_tensor_input(details["index"], shape)
        interpreter.allocate_tensors()
        for details, array in zip(interpreter.get_input_details(), arrays):
            interpreter.set_tensor(details["index"], array)
        interpreter.invoke()
        for details, array in zip(interpreter.get_output_details(), arrays):
            expected = np.take_along_axis(array, np.argsort(x, 1, kind="stable"), 1)
            assert_same_bits(interpreter.get_tensor(details["index"]), expected)


def test_sort_in_falling_total_order():
    (result,) = run(sorting([SPECIAL], -1, [0], "GT"), SPECIAL)
    assert_same_bits(result, np.float32([np.nan, np.inf, 1.5, 0.0, -0.0, -1.5, -np.inf, -np.nan]))


def test_sort_by_several_keys():
    rng = np.random.default_rng(8)
    wide = rng.choice(np.int64([-(2**63), -(2**32), -1, 0, 2**31, 2**32 - 1, 2**32, 2**63 - 1]), 300)
    arrays = [np.arange(300, dtype=np.int32), rng.choice(SPECIAL, 300), wide]
    results = run(sorting(arrays, 0, [2, 1], constants="lost"), *arrays)
    for result, array in zip(results, arrays):
        assert_same_bits(result, array[np.lexsort(arrays[1:])])


# Case


def switching(*bodies):
    main = ModelBuilder()
    branches = [main.subgraph() for _ in bodies]
    for branch, body in zip(branches, bodies):
        branch.output(body(branch, branch.input(like(X))))
    options = {"branch_subgraph_indices": [branch.index for branch in branches]}
    main.output(main.op("STABLEHLO_CASE", [Spec([], np.int32), like(X)], like(X), options))
    return main.build()


@pytest.mark.parametrize("count", [1, 2, 5])
def test_case(count):
    model = switching(*(lambda g, x, n=n: g.op("ADD", [x, X * n], like(X)) for n in range(count)))
    for index in range(-1, count + 1):
        assert_matches_peer(model, np.int32(index), X)


def test_case_whose_branches_differ_in_shape():
    model = switching(lambda _, x: x, lambda g, x: g.op("RESHAPE", [x, np.int32([12])], Spec([12])))
    assert [run(model, np.int32(index), X)[0].shape for index in (0, 1, -1)] == [(3, 4), (12,), (12,)]


# Refusals

INDICES = np.zeros((3, 1), np.int32)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (scattering([X, INDICES, X], ROWS, "DIV"), "must combine each operand's two values"),
        (scattering([X, INDICES, X[:2]], ROWS, "ADD"), r"must have the shape \[3, 4\]"),
        (scattering([X[:, :2], INDICES, X], ROWS, "ADD"), "do not fit inside"),
        (scattering([X, INDICES, X], ROWS | {"collapsed_slice_dims": []}, "ADD"), "must name 2 axes"),
        (gathering(X, INDICES, ROWS | {"slice_sizes": [1, 5]}, 2), "do not fit inside"),
        (gathering(X, INDICES, ROWS | {"slice_sizes": [2, 4]}, 2), "collapsed axis must be 1"),
        (gathering(X, INDICES, ROWS | {"start_index_map": [2]}, 2), "must name different axes"),
        (gathering(X, INDICES, ROWS | {"index_vector_dim": 0}, 2), "must hold the 1 coordinates"),
        (windowed("ADD", X, np.float32(0), {"window_dimensions": [2]}), "must hold 2"),
        (windowed("ADD", X, np.float32(0), {"window_dimensions": [1, 1], "padding": [2**60] * 4}), "over the limit"),
        (sorting([X], 0, [0], "LE"), "its comparator must order"),
        (switching(), "no branches"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refusals(model, message):
    with pytest.raises(OpError, match=message):
        Interpreter(model_content=model).allocate_tensors()
