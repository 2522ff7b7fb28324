"""Calls a model's named entry points."""

from typing import Any

from ..jit import Array
from . import access
from .details import Details, tensor_details
from .runtime import RuntimeOwner, runtime_of


class SignatureRunner:
    """One signature as a function from named arrays to named arrays. Get it from `get_signature_runner`."""

    __module__ = "litejit.interpreter"  # pickles name it

    def __init__(self, interpreter: RuntimeOwner | None = None, signature_key: str | None = None) -> None:
        if interpreter is None:
            raise ValueError("a SignatureRunner needs an interpreter")
        signatures = {signature.key: signature for signature in runtime_of(interpreter).model.signatures}
        if signature_key not in signatures:
            raise ValueError(f"Invalid signature_key {signature_key!r}: the model has {sorted(signatures)}")
        signature = signatures[signature_key]
        self._interpreter, self._subgraph_index, self._signature_key = interpreter, signature.subgraph, signature_key
        self._inputs, self._outputs = dict(sorted(signature.inputs.items())), dict(sorted(signature.outputs.items()))

    def __reduce__(self) -> tuple[Any, ...]:
        return SignatureRunner, (self._interpreter, self._signature_key)

    def __call__(self, /, **inputs: Array) -> dict[str, Any]:
        """Resize to the inputs, allocate if that is needed, invoke, and return copies of the outputs."""
        if inputs.keys() != self._inputs.keys():
            raise ValueError(f"signature {self._signature_key!r} takes {list(self._inputs)}, not {sorted(inputs)}")
        return runtime_of(self._interpreter).exclusively(self._run, inputs)

    def _run(self, inputs: dict[str, Array]) -> dict[str, Any]:
        runtime = runtime_of(self._interpreter)
        graph = runtime.graphs[self._subgraph_index]
        for name, index in self._inputs.items():
            if inputs[name].shape != graph.frame.slots[index].shape:
                access.resize(graph, index, inputs[name].shape, strict=False)
        runtime.allocate(graph)
        for name, index in self._inputs.items():
            access.write(graph, graph.frame.slots[index], inputs[name])
        runtime.invoke(graph)
        return {name: access.read(graph, graph.frame.slots[index]) for name, index in self._outputs.items()}

    def get_input_details(self) -> dict[str, Details]:
        return self._details(self._inputs)

    def get_output_details(self) -> dict[str, Details]:
        return self._details(self._outputs)

    def _details(self, indices: dict[str, int]) -> dict[str, Details]:
        runtime = runtime_of(self._interpreter)
        runtime.require_open()
        graph = runtime.graphs[self._subgraph_index]
        return {name: tensor_details(graph, at) for name, at in indices.items()}
