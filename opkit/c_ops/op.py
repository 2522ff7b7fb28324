"""`load_op`: a `TfLiteRegistration` in a shared library becomes an op that an interpreter can be given."""

import ctypes
import functools
import math
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from ... import schema
from ...jit import Array, View, padded_copy, padded_zeros
from ...jit.memory import ALIGNMENT, address_of
from ...kernels import foreign
from ..authoring import served_versions
from ..node import Node, site_of
from ..op import Definition, Op
from ..tensor import Output, Tensor, slot_of, value_of
from . import abi
from .context import FIXED_TENSOR, Context, catches_signals, type_name


def load_op(
    library: str | os.PathLike[str],
    symbol: str,
    *,
    name: str | None = None,
    pure: bool = False,
    versions: int | Iterable[int] | None = None,
) -> object:
    """The op of `TfLiteRegistration* symbol(void)` in the shared library at this path, for `custom_ops=`.

    Loading the library runs its code. `name` is the op's name in the model, and by default the registration's
    `custom_name`. `pure` and `versions` are as for `custom_op`.
    """
    path = os.path.abspath(library)
    _, registration = _load(path, symbol)
    if not (name := name or (registration.custom_name or b"").decode()):
        raise ValueError(f"{symbol} has no `custom_name`; pass the name that the op has in the model as `name=`")
    if name in schema.BUILTIN_NAMES:
        raise ValueError(f"a C op cannot replace the builtin {name}, as litejit gives it no `builtin_data`")
    return _Loaded(path, symbol, name, pure, served_versions(versions))


load_op.__module__ = "litejit"


class _Loaded:
    """It pickles as the call that made it, so another process loads the library from the same path."""

    def __init__(self, path: str, symbol: str, name: str, pure: bool, versions: list[int] | None) -> None:
        self._again = functools.partial(load_op, path, symbol, name=name, pure=pure, versions=versions)
        self._litejit_op = Definition(name, functools.partial(_COp, path, symbol, pure), versions, authored=self)

    def __reduce__(self) -> tuple[Any, ...]:
        return self._again, ()


@functools.cache
def _load(path: str, symbol: str) -> tuple[ctypes.CDLL, abi.Registration]:
    try:
        library = ctypes.CDLL(path)
    except OSError as error:
        hint = "; link it with the LiteRT sources whose functions it calls" * ("undefined symbol" in str(error))
        raise OSError(f"cannot load the op's library: {error}{hint}") from None
    if not hasattr(library, symbol):
        raise ValueError(f'{path} does not export {symbol!r}; in C++, declare it `extern "C"`')
    if not (address := ctypes.CFUNCTYPE(ctypes.c_void_p)((symbol, library))()):
        raise ValueError(f"{symbol} returned no TfLiteRegistration")
    registration = abi.Registration.from_buffer_copy(abi.Registration.from_address(address))
    if not registration.invoke:
        raise ValueError(f"the registration from {symbol} has no `invoke`; litejit does not take a TfLiteOperator")
    return library, registration


class _COp(Op):
    def __init__(self, path: str, symbol: str, pure: bool) -> None:
        (self._library, self._registration), self.pure = _load(path, symbol), pure
        self._context, self._node = Context(), abi.Node(temporaries=abi.new_array([]))
        self._indices: dict[Tensor, int] = {}  # of the node's tensors in the context
        self._fixed: dict[int, View] = {}  # the memory of each tensor that has a place in the plan
        self._persistent: dict[int, Array] = {}
        self._held: dict[int, Array] = {}  # the packed forms of inputs
        self._names: list[Array] = []
        self._explain = self._context.keep(ctypes.CFUNCTYPE(None, ctypes.c_int64)(self._explain_failure))

    def init(self, options: schema.Options) -> None:
        node = self._node
        if options.raw:
            node.custom_initial_data, node.custom_initial_data_size = abi.on_the_heap(options.raw), len(options.raw)
        if not self._registration.init:
            return
        data = self._context.call(self._registration.init, node.custom_initial_data, node.custom_initial_data_size)
        has_failed = hasattr(self._library, "TfLiteKernelInitFailed") and (
            data == ctypes.CFUNCTYPE(ctypes.c_void_p)(("TfLiteKernelInitFailed", self._library))()
        )
        node.user_data = None if has_failed else data
        if error := self._context.failure(has_failed):
            self.free()
            raise error

    def free(self) -> None:
        node = self._node
        if self._registration.free and node.user_data:
            self._registration.free(self._context.address, node.user_data)  # `call` imports, which fails at exit
        self._context.close()
        for address in (node.inputs, node.outputs, node.intermediates, node.temporaries, node.custom_initial_data):
            abi.free(address)
        vars(self).clear()

    def prepare(self, node: Node) -> None:
        context = self._context
        context.limits, context.struct.recommended_num_threads = site_of(node).settings.limits, node.threads
        context.unplan()
        if not self._node.inputs:
            self._number_tensors(node)
        inputs = [tensor for tensor in node.inputs if tensor]
        context.planned.update(self._indices[tensor] for tensor in inputs)
        for (tensor, index), name in zip(self._indices.items(), self._names):
            if tensor in inputs or not context.tensor(index).dims:  # as in LiteRT, the rest stay as the op left them
                self._present(tensor, index, name)
        prepare = self._registration.prepare
        if prepare and (error := context.failure(context.call(prepare, ctypes.addressof(self._node)))):
            raise error

        self._fixed = {self._indices[x]: _aligned(node, x) for x in inputs if _is_plain(x)}
        for output in node.outputs:
            self._size_output(output)
        temporaries = abi.read_array(self._node.temporaries)
        for index in temporaries:
            self._place_temporary(node, index)
        context.planned.update(self._fixed)
        is_fixed = all(self._indices[x] in self._fixed or x.is_constant for x in (*inputs, *node.outputs))
        if is_fixed and self._fixed and all(context.tensor(at).allocation_type != abi.DYNAMIC for at in temporaries):
            self._bind(node)
        else:
            node.run_python(functools.partial(self._invoke, node))

    def _invoke(self, node: Node) -> None:
        """For dynamic tensors and persistent outputs, and for types that we store otherwise than C does."""
        context, places = self._context, {index: address_of(view.array()) for index, view in self._fixed.items()}
        for index, address in places.items():
            context.tensor(index).data = address
        for x in node.inputs:
            if x and not (x.is_constant or _is_plain(x)):
                self._pack(x)
        status = context.call(self._registration.invoke, ctypes.addressof(self._node))
        has_moved = any(context.tensor(index).data != address for index, address in places.items())
        if status or context.flags[foreign.FAILED] or has_moved:
            raise self._invoke_error(status)
        for output in node.outputs:
            if self._indices[output] not in places:
                output.assign(self._result(output))

    def _invoke_error(self, status: int) -> BaseException:
        for struct in map(self._context.tensor, self._fixed):
            if struct.allocation_type == abi.DYNAMIC:  # the next invoke would take our memory for its own, and free it
                struct.allocation_type = abi.ARENA
        return self._context.failure(status) or ValueError(FIXED_TENSOR)

    def _bind(self, node: Node) -> None:
        context = self._context
        context.is_pinned = True
        invoke = ctypes.cast(self._registration.invoke, ctypes.c_void_p).value or 0
        callee = foreign.Callee(invoke, context.address, ctypes.addressof(self._node), self._explain)
        fields = np.array([context.data_field(index) for index in self._fixed], np.int64)
        tensors = tuple(view.retyped(np.uint8) for view in self._fixed.values())
        node.run(foreign.invoke_c_op, callee, context.flags, context.table, fields, tensors)

    @catches_signals
    def _explain_failure(self, status: int) -> None:
        try:
            foreign.latest.error = self._invoke_error(status)
        except BaseException as error:
            foreign.latest.error = error

    def _number_tensors(self, node: Node) -> None:
        tensors = [tensor for tensor in (*node.inputs, *node.outputs, *node.intermediates) if tensor]
        first = self._context.add(len(tensors))
        self._indices = {tensor: first + at for at, tensor in enumerate(tensors)}
        self._names = [padded_copy(list(tensor.name.encode(errors="replace") + b"\0"), np.uint8) for tensor in tensors]
        for field in ("intermediates", "outputs", "inputs"):
            setattr(self._node, field, abi.new_array([self._indices.get(x, -1) for x in getattr(node, field)]))

    def _present(self, tensor: Tensor, index: int, name: Array) -> None:
        """Fill in the struct as LiteRT does. Only a constant has data yet."""
        if tensor.type in ("RESOURCE", "VARIANT"):
            raise ValueError(f"{tensor!r} is a {tensor.type.lower()}, which a C op cannot take")
        if (quantization := tensor.quantization) and not quantization.scales.size:
            raise ValueError(f"{tensor!r} is quantized by blocks or along several axes, which a C op cannot take")
        self._context.clear(index)
        struct, spec = self._context.tensor(index), slot_of(tensor).spec
        struct.type = abi.TYPES.index(tensor.type)
        struct.name, struct.is_variable = address_of(name), tensor.is_variable
        struct.dims, struct.dims_signature = abi.new_array(tensor.shape), abi.new_array(spec.shape_signature or ())
        struct.bytes = self._context.bytes_for(struct, tensor.shape)
        struct.allocation_type = abi.PERSISTENT if tensor.is_variable else abi.ARENA
        if tensor.is_constant:
            # What we folded may change with the next Prepare, and an op may keep what it makes of a true constant.
            struct.allocation_type = abi.PERSISTENT_CONSTANT if spec.data is None else abi.CONSTANT
            if _is_plain(tensor):
                struct.data = address_of(value_of(tensor).view.array())
            else:
                self._pack(tensor)
        elif tensor.type == "STRING":
            struct.allocation_type = abi.DYNAMIC
        if quantization:
            arrays = abi.new_array(quantization.scales, np.float32), abi.new_array(quantization.zero_points)
            struct.quantization = abi.on_the_heap(bytes(abi.AffineQuantization(*arrays, quantization.axis)))
            struct.quantization_type = abi.AFFINE
            if quantization.scales.size == 1:
                struct.scale, struct.zero_point = quantization.scales[0], tensor.zero_point

    def _pack(self, tensor: Tensor) -> None:
        index = self._indices[tensor]
        packed = self._held[index] = padded_copy(schema.pack(tensor.type, tensor.data))
        self._context.planned.add(index)
        struct = self._context.tensor(index)
        struct.data, struct.bytes = address_of(packed), packed.size

    def _size_output(self, output: Output) -> None:
        index = self._indices[output]
        struct = self._struct_of(output)
        if struct.allocation_type in abi.ON_THE_HEAP:
            return output.set_dynamic()
        output.resize(abi.read_array(struct.dims))
        if _is_plain(output) and (struct.allocation_type != abi.PERSISTENT or output.is_variable):
            self._fixed[index] = output.kernel_view()
        else:
            self._place_apart(index, struct.bytes)

    def _place_temporary(self, node: Node, index: int) -> None:
        struct = self._context.tensor(index)
        if index in self._indices.values():
            raise ValueError("the C op lists one of its inputs or outputs as a temporary; it must call AddTensors")
        if struct.allocation_type == abi.ARENA:
            self._fixed[index] = node.scratch(struct.bytes, np.uint8)
        elif struct.allocation_type == abi.PERSISTENT:
            self._place_apart(index, struct.bytes)

    def _place_apart(self, index: int, size: int) -> None:
        """In memory that lasts for as long as its size does."""
        if index not in self._persistent or self._persistent[index].size != size:
            self._persistent[index] = padded_zeros(size, np.uint8)
        self._context.tensor(index).data = address_of(self._persistent[index])
        self._context.planned.add(index)

    def _struct_of(self, output: Output) -> abi.Tensor:
        struct = self._context.tensor(self._indices[output])
        if (kind := type_name(struct)) != output.type:
            raise ValueError(f"the C op makes {output.name!r} {kind.lower()}, but the model says {output.type.lower()}")
        return struct

    def _result(self, output: Output) -> Array:
        struct = self._struct_of(output)
        shape = slot_of(output).checked_shape(abi.read_array(struct.dims))
        if not (count := math.prod(shape)):
            return np.empty(shape, output.dtype)
        if not struct.data or struct.bytes < self._context.bytes_for(struct, shape):
            raise ValueError(
                f"the C op left the dynamic output {output.name!r} without data; it must call ResizeTensor"
            )
        data = np.ctypeslib.as_array((ctypes.c_uint8 * struct.bytes).from_address(struct.data))
        return schema.unpack(output.type, data, count).reshape(shape)


def _aligned(node: Node, x: Tensor) -> View:
    """Here a slice may lie anywhere in its source, but an op may count on the alignment of LiteRT's arena."""
    view = x.kernel_view()
    if view.offset % ALIGNMENT and not (x.is_constant or x.is_variable):
        node.copy(x, view := node.scratch(x.shape, x.dtype))
    return view


def _is_plain(tensor: Tensor) -> bool:
    """Whether its array has the bytes that C expects."""
    return tensor.type != "STRING" and tensor.type not in schema.PACKED_BITS
