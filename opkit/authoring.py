"""`@custom_op`: a NumPy function or an `Op` class becomes an op that an interpreter can be given."""

import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from litejit.opkit.node import Node
from litejit.opkit.op import Definition, Op
from litejit.schema import Options

Authored = TypeVar("Authored", bound=Callable[..., Any])


class _FunctionOp(Op):
    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def init(self, options: Options) -> None:
        parameters = inspect.signature(self._function).parameters.values()
        names = [parameter.name for parameter in parameters if parameter.kind == parameter.KEYWORD_ONLY]
        self._keywords = {name: options[name] for name in names if name in options}

    def prepare(self, node: Node) -> None:
        for output in node.outputs:
            output.set_dynamic()

    def eval(self, node: Node) -> None:
        results = self._function(*[tensor and tensor.data for tensor in node.inputs], **self._keywords)
        for output, result in zip(node.outputs, results if isinstance(results, tuple) else (results,), strict=True):
            output.assign(result)


def custom_op(name: str) -> Callable[[Authored], Authored]:
    """Name a function or an `Op` class as an op. Nothing is registered: pass it in `Interpreter(custom_ops=...)`."""

    def decorate(authored: Authored) -> Authored:
        create = authored if isinstance(authored, type) else lambda: _FunctionOp(authored)
        authored._litejit_op = Definition(name, create)  # type: ignore[attr-defined]
        return authored

    return decorate


def definition_of(authored: Any) -> Definition:
    definition = authored if isinstance(authored, Definition) else getattr(authored, "_litejit_op", None)
    if definition is None:
        raise TypeError(f"{authored!r} is not an op; decorate it with @custom_op(name)")
    return definition


def ops_in(module: Any) -> list[Definition]:
    """A module's `OPS` or, without that list, every op in it."""
    found = [item for item in vars(module).values() if "_litejit_op" in getattr(item, "__dict__", ())]
    return [definition_of(item) for item in getattr(module, "OPS", found)]
