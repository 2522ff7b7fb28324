"""Calls a model's named entry points."""

from typing import Any

import numpy as np

from ..compiler.program import StepError
from ..jit import Array
from .core import CoreOwner, core_of


class SignatureRunner:
    """One signature as a function from named arrays to named arrays. Get it from `get_signature_runner`."""

    __module__ = "litejit.interpreter"  # pickles name it

    def __init__(self, interpreter: CoreOwner | None = None, signature_key: str | None = None) -> None:
        if interpreter is None:
            raise ValueError("a SignatureRunner needs an interpreter")
        signatures = core_of(interpreter).signatures()
        if signature_key not in signatures:
            raise ValueError(f"Invalid signature_key {signature_key!r}: the model has {sorted(signatures)}")
        self._interpreter, self._signature_key = interpreter, signature_key
        self._subgraph_index, inputs, outputs = signatures[signature_key]
        self._inputs, self._outputs, self._core = dict(inputs), dict(outputs), core_of(interpreter)

    def __reduce__(self) -> tuple[Any, ...]:
        return SignatureRunner, (self._interpreter, self._signature_key)

    def __call__(self, /, **inputs: Array) -> dict[str, Any]:
        """Resize to the inputs, allocate if that is needed, invoke, and return copies of the outputs."""
        if inputs.keys() != self._inputs.keys():
            raise ValueError(f"signature {self._signature_key!r} takes {list(self._inputs)}, not {sorted(inputs)}")
        return self._core.gate.exclusively(self._run, inputs)

    def _run(self, inputs: dict[str, Array]) -> dict[str, Any]:
        core, subgraph = self._core, self._subgraph_index
        frame = core.runtime().graphs[subgraph].frame if subgraph else core.main.frame
        ports = frame.ports
        for name, index in self._inputs.items():
            port, value = ports.get(index), inputs[name]
            if port is None or type(value) is not np.ndarray or value.shape != port.shape or value.dtype != port.dtype:
                return self._resize_and_run(inputs)
            port[...] = value
        if not frame.whole:
            return self._resize_and_run(inputs)
        try:
            frame.whole.run()
        except StepError as failure:
            error = failure.for_user("invoke")
            raise error from error.__cause__
        outputs = {}
        for name, index in self._outputs.items():
            port = ports.get(index)
            outputs[name] = port.copy() if port is not None and port.ndim else core.read(subgraph, index)
        return outputs

    def _resize_and_run(self, inputs: dict[str, Array]) -> dict[str, Any]:
        core, subgraph = self._core, self._subgraph_index
        if core.loans:  # an input may be a view of the memory that a resize clears
            inputs = {name: value.copy() for name, value in inputs.items()}
        for name, index in self._inputs.items():
            core.resize(subgraph, index, inputs[name].shape, strict=False)
        core.allocate(subgraph)
        for name, index in self._inputs.items():
            core.write(subgraph, index, inputs[name])
        core.invoke(subgraph)
        return {name: core.read(subgraph, index) for name, index in self._outputs.items()}

    def get_input_details(self) -> dict[str, dict[str, Any]]:
        return {name: self._core.details(self._subgraph_index, at) for name, at in self._inputs.items()}

    def get_output_details(self) -> dict[str, dict[str, Any]]:
        return {name: self._core.details(self._subgraph_index, at) for name, at in self._outputs.items()}
