"""Vector operations against NumPy. CI runs these on a narrower CPU too."""

import ml_dtypes
import numpy as np
import pytest

from litejit.jit import LANES, inline, integer_simd, kernel, simd

RNG = np.random.default_rng(0)


def mapped(function, *arrays, dtype, lanes=LANES):
    @inline
    def apply(inputs, out):
        def body(at):
            simd.store_first(out, at, function(*(simd.load(x, at, lanes) for x in inputs)), out.size - at)

        simd.loop(0, out.size, lanes, body)

    @kernel
    def run(inputs, out):
        apply(inputs, out)

    out = np.zeros(arrays[0].size, dtype)
    run(arrays, out)
    return out


@pytest.mark.parametrize("dtype", [np.float32, np.int8, np.uint16, np.int64, np.bool_])
def test_a_partial_store_writes_only_its_lanes(dtype):
    @kernel
    def fill(out, count):
        simd.store_first(out, 1, simd.splat(1, dtype), count)

    for count in range(-1, LANES + 2):
        out = np.zeros(LANES + 3, dtype)
        fill(out, count)
        assert np.flatnonzero(out).tolist() == list(range(1, 1 + min(count, LANES)))


def test_operators_work_on_vectors_in_a_kernel():
    @kernel
    def dot(x, y, out):
        total = simd.splat(0, np.float32)
        for at in range(0, x.size, LANES):
            total += 2 * simd.load_first(x, at, x.size - at) * -simd.load_first(y, at, x.size - at)
        out[0] = simd.reduce_sum(total)

    x, y = RNG.integers(-9, 9, (2, 77)).astype(np.float32)
    out = np.zeros(1, np.float32)
    dot(x, y, out)
    assert out[0] == -2 * x @ y


def test_half_precision_conversions_equal_numpy():
    bits = np.arange(1 << 16, dtype=np.uint16)
    np.testing.assert_array_equal(mapped(simd.from_float16, bits, dtype=np.float32), bits.view(np.float16))
    x = RNG.integers(0, 1 << 32, 100_000, np.uint32).view(np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        for convert, dtype in ((simd.to_float16, np.float16), (simd.to_bfloat16, ml_dtypes.bfloat16)):
            got = mapped(convert, x, dtype=np.uint16).view(dtype)
            np.testing.assert_array_equal(got.astype(np.float32), x.astype(dtype).astype(np.float32))


@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32, np.int64])
def test_saturate_clamps_and_sends_nan_to_zero(dtype):
    x = np.array([np.nan, np.inf, -np.inf, 3e38, -1e10, 2.0**31, 126.9, -3.9, 0], np.float32)
    limits = np.iinfo(dtype)
    want = [0] + [int(min(max(v, limits.min), limits.max)) for v in x[1:].tolist()]
    assert mapped(lambda v: simd.saturate(v, dtype), x, dtype=dtype).tolist() == want


def test_rounding_ties_go_to_even():
    x = np.arange(-20, 20, dtype=np.float32) / 4
    np.testing.assert_array_equal(mapped(simd.round_to_int32, x, dtype=np.int32), np.rint(x))


def test_integer_products_equal_numpy():
    @inline
    def products(bytes_left, bytes_right, left, right, out):
        total = simd.splat(5, np.int32)
        quads = (simd.load(x, 0, 4 * LANES) for x in (bytes_left, bytes_right))
        simd.store(out, 0, integer_simd.dot_bytes(total, *quads))
        simd.store(out, LANES, integer_simd.dot_pairs(total, *(simd.load(x, 0, 2 * LANES) for x in (left, right))))

    @kernel
    def run(a, b, c, d, out):
        products(a, b, c, d, out)

    a, b = (RNG.integers(0, 256, (LANES, 4)).astype(dtype) for dtype in (integer_simd.DOT_BYTE, np.int8))
    c, d = RNG.integers(-30000, 30000, (2, LANES, 2), np.int16)
    out = np.zeros((2, LANES), np.int32)
    run(a, b, c, d, out)
    np.testing.assert_array_equal(out, [5 + (x.astype(int) * y).sum(1) for x, y in ((a, b), (c, d))])


def test_byte_lookup_equals_indexing():
    @inline
    def look_up(table, indices, out, at):
        simd.store(out, at, integer_simd.lookup_bytes(table, simd.load(indices, at, 4 * LANES)))

    @kernel
    def run(table, indices, out):
        for at in range(0, 256, 4 * LANES):
            look_up(table, indices, out, at)

    table, indices, out = (
        RNG.permutation(256).astype(np.int8),
        RNG.permutation(256).astype(np.uint8),
        np.zeros(256, "b"),
    )
    run(table, indices, out)
    np.testing.assert_array_equal(out, table[indices])


def test_lanes_move_as_in_numpy():
    x = RNG.standard_normal(LANES).astype(np.float32)
    kept = mapped(lambda v: simd.compress(v, v > 0), x, dtype=np.float32)
    np.testing.assert_array_equal(kept[: (x > 0).sum()], x[x > 0])
    np.testing.assert_array_equal(mapped(lambda v: simd.interleave(v[::2], v[1::2]), x, dtype=np.float32), x)
    np.testing.assert_allclose(mapped(lambda v: simd.libm("tanh", v), x, dtype=np.float32), np.tanh(x), rtol=1e-6)
    chosen = mapped(lambda v: simd.branch(simd.any(v > 0), lambda: v + 1, lambda: v), x, dtype=np.float32)
    np.testing.assert_array_equal(chosen, x + 1)
