"""`CompiledModel`: LiteRT's current API over the runtime."""

import operator
import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeVar

from .. import schema
from ..interpreter import Interpreter, OpResolverType
from ..interpreter.buffers import Binding, Port, size_of
from ..interpreter.core import runtime_for_buffers
from ..jit import padded_zeros
from ..opkit import Trait
from ..opkit.slot import Slot
from .options import CpuKernelMode, Environment, HardwareAccelerator, Options
from .tensor_buffer import TensorBuffer, buffer_of, type_name

if TYPE_CHECKING:
    from typing_extensions import Self

T = TypeVar("T")

_DEFAULT_KEY = "<placeholder signature>"
_HOST_MEMORY = 1
_RESOLVERS = {
    CpuKernelMode.REFERENCE: OpResolverType.BUILTIN_REF,
    CpuKernelMode.BUILTIN: OpResolverType.BUILTIN_WITHOUT_DEFAULT_DELEGATES,
}


def _ports(names: Mapping[str, int], order: Sequence[int], is_output: bool) -> list[Port]:
    """As in LiteRT, they come in the subgraph's order and not the signature's."""
    places = {tensor: at for at, tensor in reversed(list(enumerate(order)))}
    ports = [Port(name, tensor, is_output) for name, tensor in names.items()]
    return sorted(ports, key=lambda port: places.get(port.tensor, len(order)))


class _Signature:
    def __init__(self, key: str, binding: Binding, inputs: list[Port], outputs: list[Port]) -> None:
        self.key, self.binding, self.inputs, self.outputs, self.ports = key, binding, inputs, outputs, inputs + outputs
        self.last_inputs: Sequence[TensorBuffer] = ()

    def names(self) -> dict[str, list[str]]:
        return {"inputs": [port.name for port in self.inputs], "outputs": [port.name for port in self.outputs]}


def _signature_of(spec: schema.Signature, binding: Binding) -> _Signature:
    graph = binding.graph.spec
    inputs, outputs = _ports(spec.inputs, graph.inputs, False), _ports(spec.outputs, graph.outputs, True)
    return _Signature(spec.key, binding, inputs, outputs)


def _item(items: Sequence[T], index: int, kind: str) -> T:
    if not 0 <= operator.index(index) < len(items):
        raise RuntimeError(f"{kind} index out of range: it is {index}, and there are {len(items)}")
    return items[index]


def _named(ports: Sequence[Port], name: str, kind: str) -> Port:
    for port in ports:
        if port.name == name:
            return port
    raise RuntimeError(f"{kind} tensor not found: {name!r} is not among {[port.name for port in ports]}")


def _arguments(accelerators: HardwareAccelerator | None, options: Options | None) -> dict[str, Any]:
    """For `Interpreter`."""
    if options is not None and accelerators is not None:
        raise ValueError("Pass either options or hardware_accel, not both.")
    options = options or Options(HardwareAccelerator.CPU if accelerators is None else accelerators)
    if not options.hardware_accelerators & HardwareAccelerator.CPU:
        wanted = HardwareAccelerator(options.hardware_accelerators).name or "no accelerator"
        raise RuntimeError(
            f"litejit runs a CompiledModel on the CPU, and the options ask for {wanted} alone; "
            "add `| HardwareAccelerator.CPU` to allow that"
        )
    return {
        "num_threads": max(1, operator.index(options.cpu_options.num_threads)),
        "experimental_op_resolver_type": _RESOLVERS.get(options.cpu_options.kernel_mode, OpResolverType.AUTO),
    }


class CompiledModel:
    """Runs a model's signatures on `TensorBuffer`s. Make one with `from_file` or `from_buffer`.

    `custom_ops`, `seed` and `precision` are as for `Interpreter`. A signature is prepared when it is first run, or
    asked about its outputs.
    """

    __module__ = "litejit.compiled_model"

    def __init__(self, interpreter: Interpreter, environment: Environment) -> None:
        self._environment = environment
        self._runtime = runtime = runtime_for_buffers(interpreter)
        bindings = {graph.index: Binding(runtime, graph) for graph in runtime.graphs if graph.is_entry}
        self._signatures = [_signature_of(each, bindings[each.subgraph]) for each in runtime.model.signatures]
        if not self._signatures:
            main = runtime.model.subgraphs[0]
            inputs = [Port(main.tensors[at].name, at, False) for at in main.inputs]
            outputs = [Port(main.tensors[at].name, at, True) for at in main.outputs]
            self._signatures.append(_Signature(_DEFAULT_KEY, bindings[0], inputs, outputs))
        self._indices = {"": 0} | {each.key: at for at, each in reversed(list(enumerate(self._signatures)))}

    @classmethod
    def from_file(
        cls,
        model_path: str | os.PathLike[str],
        hardware_accel: HardwareAccelerator | None = None,
        environment: Environment | None = None,
        options: Options | None = None,
        *,
        custom_ops: Any = (),
        seed: int | None = None,
        precision: str = "float32",
    ) -> "Self":
        arguments = _arguments(hardware_accel, options) | {"precision": precision}
        return cls._load("file", environment, model_path=model_path, custom_ops=custom_ops, seed=seed, **arguments)

    @classmethod
    def from_buffer(
        cls,
        model_data: bytes,
        hardware_accel: HardwareAccelerator | None = None,
        environment: Environment | None = None,
        options: Options | None = None,
        *,
        custom_ops: Any = (),
        seed: int | None = None,
        precision: str = "float32",
    ) -> "Self":
        arguments = _arguments(hardware_accel, options) | {"precision": precision}
        return cls._load("buffer", environment, model_content=model_data, custom_ops=custom_ops, seed=seed, **arguments)

    @classmethod
    def _load(cls, source: str, environment: Environment | None, **arguments: Any) -> "Self":
        if environment and environment.closed:
            raise ValueError("Environment is no longer valid: it is closed")
        try:
            interpreter = Interpreter(**arguments)
        except ValueError as error:
            raise RuntimeError(f"Failed to load model from {source}: {error}") from None
        return cls(interpreter, environment or Environment.create())

    def __reduce__(self) -> tuple[Any, ...]:
        raise TypeError("a CompiledModel cannot be pickled or copied; load the model again, or use an Interpreter")

    @property
    def environment(self) -> Environment:
        return self._environment

    def close(self) -> None:
        """Free the ops, threads and memory now. Buffers stay valid. It may be called twice."""
        try:
            self._runtime.close()
        finally:
            if self._runtime.closed:
                self._signatures = []

    def __enter__(self) -> "Self":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    # Signatures

    def get_num_signatures(self) -> int:
        return len(self._open())

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        return {signature.key: signature.names() for signature in self._open()}

    def get_signature_by_index(self, index: int) -> dict[str, Any]:
        signature = self._at(index)
        return {"key": signature.key, **signature.names()}

    def get_signature_index(self, key: str) -> int:
        """-1 if there is no such signature. The empty key stands for the first."""
        self._open()
        return self._indices.get(key, -1)

    def is_fully_accelerated(self) -> bool:
        """Whether every op is one of litejit's native ones."""
        self._open()
        nodes = self._runtime.nodes
        return all(node.definition and node.definition.native and Trait.SHIPPED in node.traits for node in nodes)

    def _open(self) -> list[_Signature]:
        if self._runtime.closed:
            raise RuntimeError("this CompiledModel is closed")
        return self._signatures

    def _at(self, index: int) -> _Signature:
        return _item(self._open(), index, "Signature")

    def _keyed(self, key: str) -> _Signature:
        if (index := self.get_signature_index(key)) < 0:
            raise RuntimeError(f"Signature not found: {key!r} is not among {list(self.get_signature_list())}")
        return self._signatures[index]

    # Tensors

    def get_input_tensor_details(self, signature_key: str) -> dict[str, Any]:
        signature = self._keyed(signature_key)
        return {port.name: self._details(signature, port) for port in signature.inputs}

    def get_output_tensor_details(self, signature_key: str) -> dict[str, Any]:
        signature = self._keyed(signature_key)
        return {port.name: self._details(signature, port) for port in signature.outputs}

    def get_input_buffer_requirements(self, input_index: int, signature_index: int = 0) -> dict[str, Any]:
        signature = self._at(signature_index)
        return self._requirements(signature, _item(signature.inputs, input_index, "Input"))

    def get_output_buffer_requirements(self, output_index: int, signature_index: int = 0) -> dict[str, Any]:
        signature = self._at(signature_index)
        return self._requirements(signature, _item(signature.outputs, output_index, "Output"))

    def create_input_buffer_by_name(self, signature_key: str, input_name: str) -> TensorBuffer:
        signature = self._keyed(signature_key)
        return self._new_buffer(signature, _named(signature.inputs, input_name, "Input"))

    def create_output_buffer_by_name(self, signature_key: str, output_name: str) -> TensorBuffer:
        signature = self._keyed(signature_key)
        return self._new_buffer(signature, _named(signature.outputs, output_name, "Output"))

    def create_input_buffers(self, signature_index: int) -> list[TensorBuffer]:
        signature = self._at(signature_index)
        return [self._new_buffer(signature, port) for port in signature.inputs]

    def create_output_buffers(self, signature_index: int) -> list[TensorBuffer]:
        signature = self._at(signature_index)
        return [self._new_buffer(signature, port) for port in signature.outputs]

    def resize_input_tensor(
        self, input_index: int, dims: Sequence[int], signature_index: int = 0, strict: bool = True
    ) -> None:
        """`strict` allows only the sizes that the file leaves open. Then make new buffers."""
        signature, shape = self._at(signature_index), tuple(map(operator.index, dims))
        port = _item(signature.inputs, input_index, "Input")
        if not shape or min(shape) < 0 or max(shape) >= 1 << 31:
            raise RuntimeError(f"Cannot resize {port} to {list(shape)}: it needs one or more sizes from 0 to 2**31 - 1")
        self._runtime.exclusively(signature.binding.resize, port, shape, strict)

    def resize_input_tensor_by_name(
        self, signature_key: str, input_name: str, dims: Sequence[int], strict: bool = True
    ) -> None:
        signatures = self.get_signature_list()
        if signature_key not in signatures:
            raise ValueError(f"Unknown signature: {signature_key!r} is not among {list(signatures)}")
        if input_name not in (names := signatures[signature_key]["inputs"]):
            raise ValueError(f"Unknown input {input_name!r} for signature {signature_key!r}; it has {names}")
        self.resize_input_tensor(names.index(input_name), dims, self._indices[signature_key], strict)

    def _slot(self, signature: _Signature, port: Port) -> Slot:
        graph = signature.binding.graph
        if port.is_output and not graph.frame.is_allocated:
            self._runtime.exclusively(self._runtime.allocate, graph)
        return graph.frame.slots[port.tensor]

    def _details(self, signature: _Signature, port: Port) -> dict[str, Any]:
        slot = self._slot(signature, port)
        name, dtype = slot.spec.name, type_name(slot.spec.type)
        return {"name": name, "index": port.tensor, "dtype": dtype, "shape": list(slot.shape)}

    def _requirements(self, signature: _Signature, port: Port) -> dict[str, Any]:
        return {"buffer_size": size_of(self._slot(signature, port)), "supported_types": [_HOST_MEMORY]}

    def _new_buffer(self, signature: _Signature, port: Port) -> TensorBuffer:
        slot = self._slot(signature, port)
        if slot.dtype.hasobject:
            raise RuntimeError(
                f"{port} is {slot.spec.type}, which has no fixed size; use TensorBuffer.create_from_host_memory()"
            )
        try:
            slot.checked_shape(slot.shape)
        except ValueError as error:
            raise RuntimeError(f"{port}: {error}") from None
        return TensorBuffer(padded_zeros(size_of(slot), "uint8"), slot.spec.type, slot.shape)

    # Running

    def run_by_index(
        self, signature_index: int, input_buffers: Sequence[TensorBuffer], output_buffers: Sequence[TensorBuffer]
    ) -> None:
        """Each input takes its buffer's shape. One buffer may be both an input and an output."""
        signature = self._at(signature_index)
        if len(input_buffers) != len(signature.inputs) or len(output_buffers) != len(signature.outputs):
            raise RuntimeError(
                f"{'Input' if len(input_buffers) != len(signature.inputs) else 'Output'} buffer size mismatch: the "
                f"signature has {signature.names()}, and got {len(input_buffers)} and {len(output_buffers)} buffers"
            )
        self._run(signature, list(input_buffers), output_buffers)

    def run_by_name(
        self, signature_key: str, input_map: Mapping[str, TensorBuffer], output_map: Mapping[str, TensorBuffer]
    ) -> None:
        """An input that is left out keeps the buffer of the last run. Names that the signature lacks are ignored."""
        signature = self._keyed(signature_key)
        try:
            if last := signature.last_inputs:
                inputs = [input_map.get(port.name, buffer) for port, buffer in zip(signature.inputs, last)]
            else:
                inputs = [input_map[port.name] for port in signature.inputs]
            outputs = [output_map[port.name] for port in signature.outputs]
        except KeyError as name:
            raise RuntimeError(
                f"The given map is missing a TensorBuffer for {name}: the signature has {signature.names()}"
            ) from None
        self._run(signature, inputs, outputs)

    def _run(self, signature: _Signature, inputs: list[TensorBuffer], outputs: Sequence[TensorBuffer]) -> None:
        # This list keeps the memory alive, even if another thread destroys a buffer.
        buffers = [*map(buffer_of, inputs), *map(buffer_of, outputs)]
        self._runtime.exclusively(signature.binding.run, signature.ports, buffers)
        signature.last_inputs = inputs
