"""Resource variables: values that outlive an invoke, shared by name among a model's subgraphs."""

import itertools
import math
import weakref
from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ..jit import Array, Shape, View, ceil_div, padded_copy, padded_zeros
from ..jit.steps import Label
from ..kernels.movement.strided_copy import BLOCK
from ..kernels.movement.variables import move_variable
from ..opkit import Node, Op, Options, Output, Tensor, Trait, define
from ..opkit.node import binder_of, site_of
from ..opkit.op import SharingOp
from ..opkit.tensor import slot_of
from .movement.operands import ANY, source_bytes, target_bytes


@dataclass(eq=False)
class _Buffer:
    number: int  # its high half is the same for all buffers that share memory
    array: Array


class Variable:
    """It has a buffer for each shape and type that a node is prepared for, and `holder` says which has the value.

    Buffers of one size and type share their memory, so a value can be read in any shape that it fills.
    """

    def __init__(self) -> None:
        self.holder = padded_zeros(1, np.int64)
        self.takes_initial_value = padded_copy([True])  # false once it is reseeded, which CALL_ONCE must not undo
        self.assigned_shapes: set[Shape] = set()
        self._buffers: weakref.WeakValueDictionary[Any, _Buffer] = weakref.WeakValueDictionary()
        self._numbers = itertools.count(1)
        self._kept: _Buffer | None = None

    @property
    def current(self) -> _Buffer | None:
        return next((buffer for buffer in self._buffers.values() if buffer.number == self.holder[0]), None)

    def buffer(self, shape: Shape, dtype: np.dtype[Any]) -> _Buffer:
        self._kept = self.current  # the caller is about to drop its old buffer, which may have the value
        if (known := self._buffers.get((shape, dtype))) is None:
            number, kind = next(self._numbers), (math.prod(shape), dtype)
            twin = next((each for each in self._buffers.values() if (each.array.size, each.array.dtype) == kind), None)
            if twin is None:
                array = np.full(shape, b"", object) if dtype.hasobject else padded_zeros(shape, dtype)
                known = _Buffer(number << 32 | number, array)
            else:
                known = _Buffer(twin.number >> 32 << 32 | number, twin.array.reshape(shape))
            self._buffers[shape, dtype] = known
        return known

    def read(self) -> Array:
        if (current := self.current) is None:
            raise ValueError("the variable is read before it is assigned")
        return current.array

    def write(self, value: Array) -> None:
        self._kept = buffer = self.buffer(value.shape, value.dtype)
        buffer.array[...] = value
        self.holder[0] = buffer.number


class NumberedVariables:
    """Those that old models name by an int32 id, with no VAR_HANDLE."""

    def __init__(self) -> None:
        self.by_id: defaultdict[int, Variable] = defaultdict(Variable)

    def get(self) -> Mapping[str, Array]:
        return {str(number): each.read().copy() for number, each in self.by_id.items() if each.current}

    def set(self, entry: Mapping[str, Array]) -> None:
        values = {int(key): value for key, value in entry.items()}
        for variable in self.by_id.values():
            variable.holder[0] = 0
        for number, value in values.items():
            self.by_id[number].write(np.asarray(value))


def numbered_variables(shared: dict[Hashable, Any]) -> NumberedVariables:
    variables: NumberedVariables = shared.setdefault(NumberedVariables, NumberedVariables())
    return variables


def _variable_of_handle_or_id(node: Node, handle: Tensor) -> Variable:
    if handle.type == "INT32" and handle.size == 1:
        return numbered_variables(node.shared).by_id[handle.value.item()]
    return variable_of(handle)


def variable_of(handle: Tensor) -> Variable:
    variable = handle.value.item() if handle.size == 1 and handle.type == "RESOURCE" else None
    if not isinstance(variable, Variable):
        raise ValueError(f"{handle!r} is not the handle of a variable")
    return variable


def _bind_move(node: Node, source: Tensor | View, target: Output | View, variable: Variable, buffer: _Buffer) -> None:
    raw = target_bytes(target)
    args = source_bytes(source), raw, variable.holder, buffer.number, isinstance(source, Tensor)
    node.run_parallel(move_variable, max(1, ceil_div(raw.size, BLOCK)), *args, cycles=raw.size / 16)


class VarHandle(SharingOp):
    def init(self, options: Options) -> None:
        self.key = Variable, options["container"] or "", options["shared_name"] or ""

    def share(self, shared: dict[Hashable, Any]) -> None:
        self.variable: Variable = shared.setdefault(self.key, Variable())

    def prepare(self, node: Node) -> None:
        node.require(0)
        output = node.output
        output.require_dtype(object)
        output.set_constant(np.full(output.shape if output.size == 1 else (), self.variable, object))

    def get_state(self) -> Mapping[str, Array]:
        current = self.variable.current
        reseeded = {} if self.variable.takes_initial_value[0] else {"reseeded": np.array(True)}
        return {"value": current.array, **reseeded} if current else {}

    def set_state(self, state: Mapping[str, Array]) -> None:
        self.variable.takes_initial_value[0] = "reseeded" not in state
        if "value" in state:
            self.variable.write(np.asarray(state["value"]))
        else:
            self.variable.holder[0] = 0


class ReadVariable(Op):
    def prepare(self, node: Node) -> None:
        self.variable = variable = _variable_of_handle_or_id(node, node.require(1)[0])
        output, declared = node.output, slot_of(node.output).spec
        # A later node may assign another shape only if the file leaves it open, and [] may mean unknown.
        is_ranked = declared.shape or (declared.has_rank and variable.assigned_shapes)
        is_open = -1 in (declared.shape_signature or ()) or not is_ranked
        if (
            output.dtype.hasobject
            or is_open
            or any(math.prod(each) != output.size for each in variable.assigned_shapes)
        ):
            return output.set_dynamic()
        self.buffer = variable.buffer(output.shape, output.dtype)
        _bind_move(node, View.of(self.buffer.array), output, variable, self.buffer)

    def eval(self, node: Node) -> None:
        node.output.assign(self.variable.read())


class AssignVariable(Op):
    def init(self, options: Options) -> None:
        self.buffers: dict[Variable, _Buffer] = {}  # a variable keeps its value when the handle names another

    def prepare(self, node: Node) -> None:
        handle, value = node.require(2, outputs=0)
        variable = _variable_of_handle_or_id(node, handle)
        variable.assigned_shapes.add(value.shape)
        if value.dtype.hasobject:
            return node.run_python(lambda: variable.write(value.data))
        self.buffers[variable] = buffer = variable.buffer(value.shape, value.dtype)
        end = Label(node)
        if site_of(node).initializes:
            binder_of(node).jump(end, unless=View.of(variable.takes_initial_value))
        _bind_move(node, value, View.of(buffer.array), variable, buffer)
        binder_of(node).steps.append(end)


OPS = [
    define("VAR_HANDLE", VarHandle, 1, traits=Trait.STATEFUL),
    define("READ_VARIABLE", ReadVariable, 1, ANY, traits=Trait.STATEFUL),
    define("ASSIGN_VARIABLE", AssignVariable, 1, ANY, traits=Trait.STATEFUL),
]
