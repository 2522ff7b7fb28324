"""Damages a valid model by byte or by field, and makes hostile data for it.

Most field mutations keep the model nearly valid, as one that the verifier refuses never reaches a kernel.
"""

import math
import struct
from dataclasses import replace

import numpy as np

from litejit import schema
from litejit.schema._layout import ENUMS, OPTION_SLOTS, fields

SMALL = (0, 0, 1, 1, 1, 2, 2, 3, 4, 5, 7, 8, 15, 16, 17, 31, 33, 64)
LARGE = (127, 255, 256, 1000, 4097, 32767, 65536, 1 << 20, 1 << 24, 1 << 30, (1 << 31) - 2, (1 << 31) - 1)
NEGATIVE = (-1, -1, -1, -2, -3, -5, -128, -129, -65536, 1 - (1 << 31), -(1 << 31))
WIDE = (1 << 31, 1 << 32, (1 << 32) + 1, 1 << 40, 1 << 62, (1 << 63) - 1, -(1 << 32), -(1 << 63))
FLOATS = (0.0, -0.0, 1.0, -1.0, 0.5, 1e-45, 1e-38, 1e-9, 1e9, 2.0**31, 1e19, 3e38, -3e38, math.inf, -math.inf, math.nan)
USUAL_TYPES = ("FLOAT32", "INT32", "INT8", "UINT8", "INT16", "INT64", "BOOL")
FOLLOWERS = ("RELU", "RELU6", "LOGISTIC", "TANH", "HARD_SWISH", "ADD", "ADD", "MUL", "PRELU", "RESHAPE")
MOST_VALUES = 1 << 14  # of a constant that a mutation makes


def integer(rng, wide=False):
    return rng.choice(rng.choice((SMALL, SMALL, SMALL, LARGE, NEGATIVE, *[WIDE] * wide)))


def size(rng):
    return rng.choice(LARGE if rng.random() < 0.15 else SMALL)


def hostile(rng, values):
    """A copy in which one value, a few or all are extreme."""
    flat = np.array(values).reshape(-1)
    if not flat.size:
        return values
    for _ in range(rng.choice((1, 1, 2, 5))):
        where = slice(None) if rng.random() < 0.2 else rng.randrange(flat.size)
        if flat.dtype.hasobject:
            flat[where] = rng.choice((b"", b" ", b"\0\xff", b"a b " * 50))
        elif flat.dtype.kind in "biu":
            flat[where] = np.array(integer(rng, wide=True)).astype(flat.dtype)
        else:
            flat[where] = np.array(rng.choice(FLOATS)).astype(flat.dtype)
    return flat.reshape(np.shape(values))


def filled(rng, shape, dtype, like=None):
    """Values for a shape: those of `like` over and over, or else small ones."""
    if dtype.hasobject:
        return np.full(shape, b"a b", object)
    if like is None or not like.size or like.dtype.kind in "SUO":
        like = np.array([rng.randrange(4) for _ in range(7)])
    return np.resize((like if dtype.kind == "c" else like.real).astype(dtype), shape)


def damaged_bytes(rng, file):
    data = bytearray(file)
    for _ in range(rng.choice((1, 1, 2, 4))):
        at, kind = rng.randrange(len(data) + 1), rng.random()
        if kind < 0.4:
            data[at : at + 1] = rng.randbytes(1)
        elif kind < 0.6:
            data[at : at + 1] = [rng.randrange(6)]
        elif kind < 0.9:
            data[at & ~3 : (at & ~3) + 4] = struct.pack("<i", integer(rng))
        elif kind < 0.97:
            piece = data[rng.randrange(len(data) + 1) :][: rng.choice((4, 8, 32))]
            data[at : at + len(piece)] = piece
        else:
            del data[at:]
    return bytes(data)


def _edited(rng, items, make):
    """The sequence with one item changed, added, dropped or moved."""
    items, kind = list(items), rng.random()
    at = rng.randrange(len(items) or 1)
    if not items or kind < 0.15:
        items.insert(at, make())
    elif kind < 0.3:
        del items[at]
    elif kind < 0.4:
        items.insert(rng.randrange(len(items)), items.pop(at))
    else:
        items[at] = make()
    return tuple(items)


def _values(tensor):
    is_readable = tensor.data is not None and tensor.type not in ("RESOURCE", "VARIANT")
    try:
        return tensor.stored() if is_readable else None
    except ValueError:  # an earlier mutation has damaged its sparsity
        return None


def _holding(tensor, values):
    if tensor.type in ("INT4", "UINT4", "INT2"):
        values = values & 1
    is_storable = tensor.type not in ("RESOURCE", "VARIANT")
    return replace(tensor, data=schema.pack(tensor.type, values)) if is_storable else tensor


def _remade(rng, tensor, **changes):
    """The tensor with another shape or type, and the data and scales to go with it."""
    values, new = _values(tensor), replace(tensor, shape_signature=None, sparsity=None, **changes)
    if math.prod(filter(None, new.shape)) > MOST_VALUES:
        new = replace(new, data=None, is_variable=tensor.data is not None or tensor.is_variable)
    elif values is not None:
        new = _holding(new, filled(rng, new.shape, new.dtype, values))
    if (old := new.quantization) and old.scales.size > 1 and 0 <= old.axis < len(new.shape):
        count = min(new.shape[old.axis], MOST_VALUES)
        scales, zero_points = np.resize(old.scales, count), np.resize(old.zero_points, count)
        new = replace(new, quantization=replace(old, scales=scales, zero_points=zero_points))
    elif not old and new.type != tensor.type and new.type in ("INT8", "UINT8", "INT16", "INT4"):
        new = replace(new, quantization=schema.Quantization(np.float32([0.05]), np.int64([0])))
    return new


def _option_value(rng, value):
    if isinstance(value, bool):
        return not value
    if isinstance(value, float):
        return rng.choice(FLOATS)
    if isinstance(value, int):
        return integer(rng, wide=True)
    if isinstance(value, tuple | list):
        return _edited(rng, value, lambda: _option_value(rng, value[0]) if value else integer(rng))
    if value in schema.TENSOR_TYPES:
        return rng.choice(USUAL_TYPES)
    if isinstance(value, str) and rng.random() < 0.5:
        return "".join(_edited(rng, value, lambda: rng.choice(value + ".,")))
    return rng.choice(("", "SAME", "VALID", "EXPLICIT", "NCHW", 1, 0.5, (1, 2)))


def _builtin_value(rng, field, value):
    if field.kind == "enum":
        return rng.choice(ENUMS[field.of][1])
    if field.kind == "numbers":
        return _edited(rng, value or (), lambda: integer(rng))
    if field.kind != "number":
        return value
    if field.of in ("bool", "f32"):
        return _option_value(rng, value)
    return np.array(integer(rng, wide=True)).astype(f"{field.of[0]}{int(field.of[1:]) // 8}").item()


class Mutation:
    """One change to one subgraph. `arrays` holds the seed's own data for its inputs, by tensor index."""

    def __init__(self, rng, graph, arrays, donors):
        self.rng, self.arrays, self.donors = rng, arrays, donors
        self.tensors, self.nodes = list(graph.tensors), list(graph.operators)
        self.inputs, self.outputs = list(graph.inputs), list(graph.outputs)
        self.at, self.node_at = rng.randrange(len(self.tensors)), rng.randrange(len(self.nodes))
        self.tensor, self.node = self.tensors[self.at], self.nodes[self.node_at]

    def _pick(self, test):
        """Move to a tensor that passes the test, if there is one."""
        if found := [at for at, tensor in enumerate(self.tensors) if test(at, tensor)]:
            self.at = self.rng.choice(found)
            self.tensor = self.tensors[self.at]
        return bool(found)

    def _change_node(self, **changes):
        self.nodes[self.node_at] = replace(self.node, **changes)

    def _added(self, tensor):
        self.tensors.append(tensor)
        return len(self.tensors) - 1

    def _builtin(self, name, inputs, output):
        return schema.Operator(name, False, 1, tuple(inputs), (output,), (), schema.builtin_options(name))

    def shape(self):
        self._pick(lambda at, tensor: tensor.data is not None or at in self.inputs or tensor.is_variable)
        shape = _edited(self.rng, self.tensor.shape, lambda: size(self.rng))
        self.tensors[self.at] = _remade(self.rng, self.tensor, shape=shape)

    def size_everywhere(self):
        if self._pick(lambda _, tensor: tensor.shape):
            old, new = self.rng.choice(self.tensor.shape), size(self.rng)
            for at, tensor in enumerate(self.tensors):
                if old in tensor.shape:
                    shape = tuple(new if each == old else each for each in tensor.shape)
                    self.tensors[at] = _remade(self.rng, tensor, shape=shape)

    def rank_everywhere(self):
        rank, extra = len(self.tensor.shape), self.rng.choice((0, 1, 1, 2, 4, 27))
        for at, tensor in enumerate(self.tensors):
            if len(tensor.shape) == rank:
                shape = (1,) * extra + tensor.shape if extra else tensor.shape[1:]
                self.tensors[at] = _remade(self.rng, tensor, shape=shape)

    def type(self):
        new = self.rng.choice(self.rng.choice((USUAL_TYPES, schema.TENSOR_TYPES)))
        everywhere, old = self.rng.random() < 0.5, self.tensor.type
        for at, tensor in enumerate(self.tensors):
            if at == self.at or (everywhere and tensor.type == old):
                self.tensors[at] = _remade(self.rng, tensor, type=new)

    def quantization(self):
        rng = self.rng
        self._pick(lambda _, tensor: tensor.quantization)
        old, shape = self.tensor.quantization or schema.Quantization(np.float32([1]), np.int64([0])), self.tensor.shape
        axis = rng.randrange(len(shape) or 1)
        count = min(shape[axis], MOST_VALUES) if shape else 1
        block = schema.Blockwise(rng.randrange(len(self.tensors)), -1, size(rng))
        choices = (
            *[replace(old, scales=hostile(rng, old.scales))] * 3,
            replace(old, scales=old.scales * np.float32(2.0 ** rng.randrange(-40, 40))),
            *[replace(old, zero_points=hostile(rng, old.zero_points))] * 2,
            schema.Quantization(np.resize(old.scales, count), np.resize(old.zero_points, count), axis),
            replace(old, block=block),
            None,
        )
        self.tensors[self.at] = replace(self.tensor, quantization=rng.choice(choices))

    def constant(self):
        # Shapes, axes and indices are small and made of integers.
        is_small = self._pick(lambda _, t: t.data is not None and t.dtype.kind == "i" and math.prod(t.shape) < 20)
        if not is_small or self.rng.random() < 0.3:
            self._pick(lambda _, tensor: tensor.data is not None)
        if (values := _values(self.tensor)) is not None:
            self.tensors[self.at] = _holding(self.tensor, hostile(self.rng, values))

    def constant_to_input(self):
        if self._pick(lambda _, tensor: tensor.data is not None and not tensor.sparsity):
            self.arrays[self.at] = _values(self.tensor)
            self.tensors[self.at] = replace(self.tensor, data=None)
            self.inputs.append(self.at)

    def input_to_constant(self):
        if self._pick(lambda at, tensor: at in self.inputs and math.prod(filter(None, tensor.shape)) < MOST_VALUES):
            values = filled(self.rng, self.tensor.shape, self.tensor.dtype, self.arrays.get(self.at))
            self.tensors[self.at] = _holding(self.tensor, values)
            self.inputs.remove(self.at)

    def variable(self):
        self.tensors[self.at] = replace(self.tensor, is_variable=not self.tensor.is_variable, data=None)

    def sparsity(self):
        if not self._pick(lambda _, tensor: tensor.sparsity):
            return self.size_everywhere()
        rng, old = self.rng, self.tensor.sparsity
        levels = list(old.dimensions)
        level = levels[at := rng.randrange(len(levels))]
        if level.indices is None:
            levels[at] = replace(level, dense_size=integer(rng))
        else:
            field = rng.choice(("segments", "indices"))
            levels[at] = replace(level, **{field: hostile(rng, getattr(level, field))})
        order = _edited(rng, old.traversal_order, lambda: rng.randrange(5))
        new = rng.choice((replace(old, dimensions=tuple(levels)), replace(old, traversal_order=order)))
        self.tensors[self.at] = replace(self.tensor, sparsity=new)

    def option(self):
        rng, node = self.rng, self.node
        if not node.is_custom:
            if node.name not in OPTION_SLOTS or not fields(node.name):
                return self.shape()
            field = rng.choice(fields(node.name))
            values = {**node.options, field.name: _builtin_value(rng, field, node.options[field.name])}
            return self._change_node(options=schema.Options(values))
        try:
            values = {key: value for key, value in node.options.items() if not isinstance(value, np.ndarray)}
            key = rng.choice(sorted(values))
            values[key] = _option_value(rng, rng.choice((1, 0.5, "", (1,))) if rng.random() < 0.1 else values[key])
            if rng.random() < 0.05:
                del values[key]
            is_flex = node.name.startswith("Flex")
            options = schema.flex_options(node.name[4:], values) if is_flex else schema.custom_options(values)
        except (ValueError, TypeError, IndexError):  # it has no options, or a C struct, or one that cannot be stored
            return self.option_bytes()
        return self._change_node(options=options)

    def option_bytes(self):
        if not self.node.is_custom:
            return self.constant()
        return self._change_node(options=schema.Options(raw=damaged_bytes(self.rng, self.node.options.raw)))

    def edge(self):
        side = self.rng.choice(("inputs", "inputs", "inputs", "outputs", "intermediates"))

        def index():
            return self._added(replace(self.tensor, data=None)) if side != "inputs" else self.rng.choice((self.at, -1))

        self._change_node(**{side: _edited(self.rng, getattr(self.node, side), index)})

    def ports(self):
        side = self.rng.choice((self.inputs, self.outputs, self.outputs))
        side[:] = _edited(self.rng, side, lambda: self.at)

    def order(self):
        self.nodes = list(_edited(self.rng, self.nodes, lambda: self.node))

    def other_op(self):
        donor = self.rng.choice(self.donors[len(self.node.inputs)] or [self.node])
        self._change_node(name=donor.name, is_custom=donor.is_custom, version=donor.version, options=donor.options)

    def follower(self):
        """Put an op that rewrites like to fuse after a result."""
        if not self._pick(lambda at, _: at in self.outputs):
            return
        name, inputs = self.rng.choice(FOLLOWERS), [self.at]
        if name == "RESHAPE":
            inputs.append(self._added(_holding(schema.Tensor("", "INT32", (1,)), np.int32([-1]))))
        elif name in ("ADD", "MUL", "PRELU"):
            shape = self.tensor.shape[self.rng.randrange(len(self.tensor.shape) + 1) :]
            one = _holding(replace(self.tensor, shape=(1,), sparsity=None), filled(self.rng, 1, self.tensor.dtype))
            other = _remade(self.rng, one, shape=shape)
            inputs.append(self.rng.choice((self.at, *self.inputs[:1], *[self._added(other)] * 3)))
        result = self._added(replace(self.tensor, data=None))
        self.nodes.append(self._builtin(name, inputs, result))
        self.outputs[self.outputs.index(self.at)] = result

    def padding(self):
        """Put a PAD before an input."""
        if self.node.inputs and 0 <= (source := self.node.inputs[0]) < len(self.tensors):
            amounts = np.zeros((len(self.tensors[source].shape), 2), np.int32)
            amounts[1:-1] = [self.rng.choice((0, 1, 2, size(self.rng))) for _ in range(2)]
            padded = self._added(replace(self.tensors[source], data=None))
            self._change_node(inputs=(padded, *self.node.inputs[1:]))
            constant = self._added(_holding(schema.Tensor("", "INT32", amounts.shape), amounts))
            self.nodes.insert(self.node_at, self._builtin("PAD", (source, constant), padded))


WEIGHTS = {
    Mutation.shape: 8,
    Mutation.size_everywhere: 8,
    Mutation.rank_everywhere: 2,
    Mutation.type: 3,
    Mutation.quantization: 3,
    Mutation.constant: 8,
    Mutation.constant_to_input: 3,
    Mutation.input_to_constant: 3,
    Mutation.variable: 1,
    Mutation.sparsity: 1,
    Mutation.option: 9,
    Mutation.option_bytes: 1,
    Mutation.edge: 3,
    Mutation.ports: 1,
    Mutation.order: 1,
    Mutation.other_op: 2,
    Mutation.follower: 1,
    Mutation.padding: 1,
}


def damaged_fields(rng, model, arrays, donors):
    """Return the file and the names of its mutations. `donors` lists other models' nodes by their input count."""
    graphs, names = list(model.subgraphs), []
    for change in rng.choices(list(WEIGHTS), list(WEIGHTS.values()), k=rng.choice((1, 1, 1, 2, 2, 3, 4))):
        graph = graphs[at := rng.randrange(len(graphs))]
        if graph.operators and graph.tensors:
            change(done := Mutation(rng, graph, {} if at else arrays, donors))
            parts = done.tensors, done.nodes, done.inputs, done.outputs
            graphs[at] = schema.Subgraph(graph.name, *map(tuple, parts))
            names.append(change.__name__)
    return schema.write(replace(model, subgraphs=tuple(graphs))), names
