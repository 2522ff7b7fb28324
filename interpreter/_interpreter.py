"""`Interpreter`: LiteRT's Python API over the runtime."""

import enum
import os
import weakref
from collections.abc import Iterable
from typing import Any, Self

import numpy as np

from litejit import schema
from litejit.interpreter._resolver import Resolver
from litejit.interpreter._runtime import Runtime
from litejit.jit import padded_copy
from litejit.opkit.node import Settings
from litejit.opkit.slot import Slot


class OpResolverType(enum.Enum):
    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


def _details(slot: Slot) -> dict[str, Any]:
    quantization = slot.spec.quantization
    single = quantization is not None and quantization.scales.size == 1
    return {
        "name": slot.spec.name,
        "index": slot.index,
        "shape": np.array(slot.shape, np.int32),
        "shape_signature": np.array(slot.spec.shape_signature or slot.shape, np.int32),
        "dtype": np.bytes_ if slot.spec.type == "STRING" else slot.dtype.type,
        "quantization": (float(quantization.scales[0]), int(quantization.zero_points[0])) if single else (0.0, 0),
    }


class Interpreter:
    def __init__(
        self,
        model_path: str | os.PathLike[str] | None = None,
        model_content: bytes | None = None,
        experimental_delegates: None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        *,
        custom_ops: Iterable[Any] = (),
    ) -> None:
        content = np.frombuffer(model_content, np.uint8) if model_path is None else np.fromfile(model_path, np.uint8)
        reference = experimental_op_resolver_type == OpResolverType.BUILTIN_REF
        settings = Settings(num_threads or 1, reference, experimental_preserve_all_tensors)
        self._runtime = Runtime(schema.read(padded_copy(content)), Resolver(custom_ops), settings)
        self._graph = self._runtime.graphs[0]
        self.close = weakref.finalize(self, self._runtime.close)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def allocate_tensors(self) -> None:
        self._runtime.allocate(self._graph)

    def get_input_details(self) -> list[dict[str, Any]]:
        return [_details(slot) for slot in self._graph.inputs]

    def get_output_details(self) -> list[dict[str, Any]]:
        return [_details(slot) for slot in self._graph.outputs]

    def resize_tensor_input(self, input_index: int, tensor_size: Iterable[int]) -> None:
        self._graph.resize_input(self._graph.slots[input_index], tuple(map(int, tensor_size)))

    def set_tensor(self, tensor_index: int, value: Any) -> None:
        slot, array = self._graph.slots[tensor_index], np.asarray(value)
        if slot.dtype.hasobject:
            array = array.astype(object)
        if (array.dtype, array.shape) != (slot.dtype, slot.shape):
            raise ValueError(f"cannot set {slot.dtype} {list(slot.shape)} from {array.dtype} {list(array.shape)}")
        slot.array[...] = array

    def get_tensor(self, tensor_index: int) -> Any:
        return self._graph.slots[tensor_index].array.copy()[()]

    def invoke(self) -> None:
        if not self._graph.stages:
            raise RuntimeError("call allocate_tensors() before invoke(), and again after a resize")
        self._graph.invoke()

    def reset_all_variables(self) -> None:
        self._runtime.reset()
