"""The `Op` behind a decorated function."""

import contextlib
import functools
import inspect
import operator
from collections.abc import Callable
from inspect import Parameter
from typing import Any

import numpy as np

from ..jit import Array
from .node import Node
from .op import Op
from .tensor import as_strings


class WithOptions:
    """An author's function: positional parameters take inputs, and keyword-only ones take options or the `node`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"an op, its `shape` and its `prepare` are functions, not {function!r}")
        self.function = function
        self.name = getattr(function, "__name__", "the function")

    @functools.cached_property
    def _parameters(self) -> list[Parameter]:
        if isinstance(self.function, np.ufunc):  # its other parameters are not for a model to set
            return [Parameter(f"x{at}", Parameter.POSITIONAL_ONLY) for at in range(self.function.nin)]
        return list(inspect.signature(self.function).parameters.values())

    def _of_kind(self, *kinds: object) -> list[Parameter]:
        return [parameter for parameter in self._parameters if parameter.kind in kinds]

    def bind(self, node: Node, arguments: list[Any]) -> Callable[[], Any]:
        return functools.partial(self.function, *self._positional(node, arguments), **self._keywords(node))

    def _positional(self, node: Node, arguments: list[Any]) -> list[Any]:
        parameters = self._of_kind(Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
        if len(arguments) > len(parameters) and not self._of_kind(Parameter.VAR_POSITIONAL):
            raise ValueError(f"it has {len(arguments)} inputs, and {self.name} takes {len(parameters)}")
        values = arguments + [None] * (len(parameters) - len(arguments))
        for at, parameter in enumerate(parameters):
            if values[at] is not None:
                continue
            if at >= len(arguments) and _is_option(parameter.name, node):
                raise ValueError(f"{parameter.name!r} is an option, so it must come after a `*` in {self.name}")
            if parameter.default is Parameter.empty:
                raise ValueError(
                    f"it has no input {at} for the parameter {parameter.name!r} of {self.name}; "
                    "an optional input needs a default"
                )
            values[at] = parameter.default
        return values

    def _keywords(self, node: Node) -> dict[str, Any]:
        keywords = dict(node.options) if self._of_kind(Parameter.VAR_KEYWORD) else {}
        for parameter in self._of_kind(Parameter.KEYWORD_ONLY):
            if parameter.name == "node":
                keywords["node"] = node
            elif parameter.name in node.options:
                keywords[parameter.name] = node.options[parameter.name]
            elif parameter.default is Parameter.empty:
                raise ValueError(f"{self.name} needs the option {parameter.name!r}; the node has {list(node.options)}")
        return keywords


def _is_option(name: str, node: Node) -> bool:
    with contextlib.suppress(ValueError):  # raw bytes have no names
        return name in node.options
    return False


class FunctionOp(Op):
    def __init__(
        self, function: WithOptions, shape: WithOptions | None, prepare: WithOptions | None, *, pure: bool
    ) -> None:
        self._function, self._shape, self._prepare, self.pure = function, shape, prepare, pure
        self._call: Callable[[], Any] | None = None
        self._target: Array | None = None  # the memory of a lone numeric output

    def prepare(self, node: Node) -> None:
        self._call = self._target = None
        self._function.bind(node, node.inputs)  # a mismatch is found now, and not in the first invoke
        if self._prepare:
            self._prepare.bind(node, [node])()
        elif self._shape:
            _resize(node, self._shape.bind(node, node.inputs)())
        else:
            for output in node.outputs:
                output.set_dynamic()

    def eval(self, node: Node) -> None:
        # Tensors stay where they are until the next Prepare.
        if self._call is None:
            self._call = self._function.bind(node, [tensor and tensor.data for tensor in node.inputs])
        result, target = self._call(), self._target
        is_array = type(result) is np.ndarray
        if is_array and target is not None and result.dtype == target.dtype and result.shape == target.shape:
            target[...] = result
        else:
            self._store(node, result)

    def free(self) -> None:
        self._call = self._target = None

    def _store(self, node: Node, result: Any) -> None:
        self._target, outputs, name = None, node.outputs, self._function.name
        if result is None and outputs:
            raise ValueError(f"{name} returned None; it must return an array for each output")
        is_several = isinstance(result, tuple) or (isinstance(result, list) and len(outputs) != 1)
        results = result if is_several else [] if result is None else [result]
        if len(results) != len(outputs):
            raise ValueError(f"it has {len(outputs)} outputs, and {name} returned {len(results)}")
        for output, values in zip(outputs, results):
            output.assign(as_strings(values) if output.type == "STRING" else values)
        if len(outputs) == 1 and not outputs[0].dtype.hasobject:
            self._target = outputs[0].data


def _resize(node: Node, answer: Any) -> None:
    outputs = node.outputs
    answers = [answer] if len(outputs) == 1 else answer
    try:
        shapes = [None if shape is None else tuple(map(operator.index, shape)) for shape in answers]
    except TypeError:
        shapes = []
    if len(shapes) != len(outputs):
        wanted = "a shape" if len(outputs) == 1 else f"a list of {len(outputs)} shapes"
        raise ValueError(f"its shape rule returned {answer!r}; it must return {wanted}")
    for output, shape in zip(outputs, shapes):
        if shape is None:
            output.set_dynamic()
        else:
            output.resize(shape)
