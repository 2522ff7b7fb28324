"""The values of constants: plain, packed, strings and sparse."""

import itertools

import numpy as np
import pytest
from generated import CONVERTED_MODELS

from litejit.models import Spec, one_op
from litejit.schema import TENSOR_TYPES, SparseDimension, Sparsity, Tensor, dtype_of, pack, read, type_of
from oracle import peer, random_array, run_peer

PLAIN_TYPES = [name for name in TENSOR_TYPES if name not in ("RESOURCE", "VARIANT", "INT4", "INT2", "UINT4")]


def tensor_of(type_name, shape, data):
    return Tensor("", type_name, shape, data=np.array(data, np.uint8))


@pytest.mark.parametrize("name", PLAIN_TYPES)
@pytest.mark.parametrize("shape", [(), (2, 3), (0, 2)])
def test_every_type_round_trips(name, shape):
    values = random_array(np.random.default_rng(0), shape, dtype_of(name))
    tensor = read(one_op("Sink", [values], Spec(()))).subgraphs[0].tensors[0]
    assert tensor.type == type_of(values.dtype) == name
    np.testing.assert_array_equal(tensor.array(), values, strict=True)
    assert not tensor.array().flags.writeable


@pytest.mark.parametrize(
    ("name", "data", "values"),
    [
        ("INT4", [0x8F, 0x07], [-1, -8, 7]),
        ("UINT4", [0x8F, 0x07], [15, 8, 7]),
        ("INT2", [0b11_10_01_00, 0b10], [0, 1, -2, -1, -2]),
    ],
)
def test_packed_types_start_at_the_low_bits(name, data, values):
    assert tensor_of(name, (len(values),), data).array().tolist() == values
    assert pack(name, values).tolist() == data


def test_values_that_do_not_fit_are_not_packed():
    with pytest.raises(ValueError, match="do not fit INT4"):
        pack("INT4", [8])


def test_any_nonzero_byte_is_true():
    assert tensor_of("BOOL", (3,), [0, 1, 2]).array().view(np.uint8).tolist() == [0, 1, 1]


def test_the_peer_reads_our_strings():
    model = one_op("GATHER", [Spec.constant([b"a\0", b"", "é".encode()]), Spec((3,), np.int32)], Spec((3,), "STRING"))
    (strings,) = run_peer(model, np.arange(3, dtype=np.int32))
    assert strings.tolist() == read(model).subgraphs[0].tensors[0].array().tolist() == [b"a\0", b"", "é".encode()]


def test_a_tensor_without_data_has_no_value():
    with pytest.raises(ValueError, match="'x' is not a constant"):
        Tensor("x", "FLOAT32", (2,)).array()


def test_types_that_the_format_lacks():
    with pytest.raises(ValueError, match="no tensor type"):
        type_of("datetime64[s]")
    with pytest.raises(ValueError, match="unknown tensor type"):
        dtype_of("float32")


@pytest.mark.parametrize("path", [path for path in CONVERTED_MODELS if "sparse" in path.stem], ids=lambda p: p.stem)
def test_converted_sparse_constants_match_the_peer(path):
    tensors = read(path.read_bytes()).subgraphs[0].tensors
    index, tensor = next((index, tensor) for index, tensor in enumerate(tensors) if tensor.sparsity)
    np.testing.assert_array_equal(tensor.stored(), peer.Interpreter(model_path=str(path)).get_tensor(index))
    spec = Spec(tensor.shape, tensor.type, data=tensor.stored(), sparsity=tensor.sparsity)
    (dense,) = run_peer(one_op("DENSIFY", [spec], Spec(tensor.shape, tensor.type)))
    np.testing.assert_array_equal(tensor.array(), dense, strict=True)


@pytest.mark.parametrize("order", [(0, 1, 2, 3), (1, 0, 2, 3), (0, 1, 3, 2), (1, 0, 3, 2)])
@pytest.mark.parametrize("formats", list(itertools.product((0, 1), repeat=2)))
def test_sparse_blocks_match_the_peer(order, formats):
    rng = np.random.default_rng(0)
    sizes = [(4, 5, 2, 3)[axis] for axis in order]
    levels, count = [], 1
    for size, is_compressed in zip(sizes, (*formats, 0, 0)):
        kept = rng.random((count, size)) < 0.6
        segments, indices = np.cumsum([0, *kept.sum(axis=1)]), kept.nonzero()[1]
        levels.append(SparseDimension(1, 0, segments, indices) if is_compressed else SparseDimension(0, size))
        count = len(indices) if is_compressed else count * size
    spec = Spec((8, 15), data=np.arange(1, count + 1), sparsity=Sparsity(order, (0, 1), tuple(levels)))
    model = one_op("DENSIFY", [spec], Spec((8, 15)))
    np.testing.assert_array_equal(read(model).subgraphs[0].tensors[0].array(), run_peer(model)[0])


def test_a_sparse_constant_may_store_nothing():
    sparsity = Sparsity((0,), (), (SparseDimension(1, 0, [0, 0], []),))
    tensor = read(one_op("DENSIFY", [Spec((3,), data=[], sparsity=sparsity)], Spec((3,)))).subgraphs[0].tensors[0]
    assert tensor.array().tolist() == [0, 0, 0]
