import numpy as np
import pytest
from movement import (
    OTHER_TYPES,
    Fed,
    build,
    draw_shape,
    draws,
    either,
    fails,
    gives,
    ints,
    like_peer,
    native_steps,
    pick,
)

from oracle import random_array

TYPES = (np.float32, np.int8, np.int32, np.int64)


def test_fills_match_litert():
    for rng in draws(1):
        dtype, shape = pick(rng, TYPES), draw_shape(rng, (1, 2, 3))
        on, off = (either(rng, random_array(rng, (), dtype)) for _ in range(2))
        like_peer("FILL", [either(rng, np.array(shape, pick(rng, ("i4", "i8")))), on], dtype)
        if dtype != np.int8:
            like_peer("ZEROS_LIKE", [Fed(random_array(rng, shape, dtype))], dtype)
        operands = [Fed(rng.integers(-2, 7, shape)), either(rng, ints(rng.integers(1, 6))), on, off]
        like_peer("ONE_HOT", operands, dtype, {"axis": rng.integers(-1, len(shape) + 1)})
        like_peer("MATRIX_DIAG", [Fed(random_array(rng, shape, dtype))], dtype)
        x = random_array(rng, (*shape, rng.integers(1, 6)), dtype)
        like_peer("MATRIX_SET_DIAG", [Fed(x), Fed(random_array(rng, x.diagonal(0, -2, -1).shape, dtype))], dtype)


@pytest.mark.parametrize("dtype", OTHER_TYPES)
@pytest.mark.parametrize("count", [0, 1, 7, 70001])
def test_any_type_fills(dtype, count):
    value = np.array(b"text" if dtype is object else 1.25 + 2j if np.dtype(dtype).kind == "c" else 77).astype(dtype)
    gives(np.full(count, value), "FILL", [[count], Fed(value)], num_threads=2)
    gives(np.full(count, b"" if dtype is object else 0, dtype), "ZEROS_LIKE", [Fed(np.full(count, value))])


def test_a_fill_with_a_fed_value_is_one_native_step():
    assert native_steps(*build("FILL", [[3, 4], Fed(np.float32(1))], np.float32)) == 1


def test_ranges_match_litert():
    for rng in draws(2):
        start, length, step = rng.uniform(-9, 9), pick(rng, (0, 1, 99.5)), rng.uniform(1, 4)
        dtype, sign = pick(rng, (np.float32, np.int32, np.int64)), pick(rng, (1, -1))
        operands = [np.array(value).astype(dtype) for value in (start, start + sign * length, sign * step)]
        like_peer("RANGE", [either(rng, operand) for operand in operands], dtype)


def test_scatters_match_litert():
    for rng in draws(3):
        dtype, shape, count = pick(rng, (*TYPES, np.bool_)), draw_shape(rng), rng.integers(1, 9)
        depth = rng.integers(1, len(shape) + 1)
        indices = ints(rng.integers(0, shape, (count, len(shape))))
        updates = random_array(rng, (count, *shape[depth:]), dtype)
        like_peer("SCATTER_ND", [either(rng, indices[:, :depth]), Fed(updates), ints(shape)], dtype)
        if dtype != np.bool_:
            values, default = (Fed(random_array(rng, size, dtype)) for size in (pick(rng, [(), count]), ()))
            places = indices[:, 0] if len(shape) == 1 else indices
            like_peer("SPARSE_TO_DENSE", [either(rng, places), either(rng, ints(shape)), values, default], dtype)


@pytest.mark.parametrize(
    ("message", "name", "inputs"),
    [
        ("a size is negative", "FILL", [[2, -1], 1.0]),
        ("over the limit", "FILL", [[1 << 30] * 3, 1.0]),
        ("must hold one value", "FILL", [[2], [1.0, 2.0]]),
        ("do not lead", "RANGE", [0.0, 1.0, 0.0]),
        ("do not lead", "RANGE", [2.0, 1.0, 1.0]),
        ("have no end", "RANGE", [0.0, np.inf, 1.0]),
        ("over the limit", "RANGE", [0.0, 1e30, 1.0]),
        ("a size is negative", "ONE_HOT", [[1], ints(-1), 1.0, 0.0]),
        ("an index is out of range", "SCATTER_ND", [[[4]], [1.0], [4]]),
        ("must have the shape", "SCATTER_ND", [[[0]], [1.0, 2.0], [4]]),
        ("an index is out of range", "SPARSE_TO_DENSE", [[[0, -1]], [2, 2], 1.0, 0.0]),
        ("must hold 2 values", "SPARSE_TO_DENSE", [[[0, 1]], [4], 1.0, 0.0]),
        ("must have an axis", "MATRIX_DIAG", [1.0]),
        ("must have the shape", "MATRIX_SET_DIAG", [[[1.0, 2.0]], [1.0, 2.0]]),
    ],
)
def test_bad_nodes_are_refused(message, name, inputs):
    fails(message, name, inputs, np.float32)
