"""The `Op` behind a decorated function."""

import contextlib
import functools
import inspect
import operator
import re
import warnings
from collections.abc import Callable, Sequence
from inspect import Parameter
from typing import Any

import numpy as np

from ..jit import Array
from ..jit.lazy import cached_property
from .node import Node
from .op import Op
from .tensor import as_strings

# What TensorFlow's converter adds to a node: its types and counts, and internal notes.
_INFERRED = re.compile(r"[A-Z_].*|dtype").fullmatch


class WithOptions:
    """An author's function: positional parameters take inputs, and keyword-only ones take options or the `node`."""

    def __init__(self, function: Callable[..., Any]) -> None:
        if not callable(function):
            raise TypeError(f"an op, its `shape` and its `prepare` are functions, not {function!r}")
        self.function = function
        self.name = getattr(function, "__name__", "the function")

    @cached_property
    def _parameters(self) -> list[Parameter]:
        if isinstance(self.function, np.ufunc):  # its other parameters are not for a model to set
            return [Parameter(f"x{at}", Parameter.POSITIONAL_ONLY) for at in range(self.function.nin)]
        return list(inspect.signature(self.function).parameters.values())

    def of_kind(self, *kinds: object) -> list[Parameter]:
        return [parameter for parameter in self._parameters if parameter.kind in kinds]

    def bind(self, node: Node, arguments: list[Any]) -> Callable[[], Any]:
        return functools.partial(self.function, *self._positional(node, arguments), **self._keywords(node))

    def _positional(self, node: Node, arguments: list[Any]) -> list[Any]:
        parameters = self.of_kind(Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
        if len(arguments) > len(parameters) and not self.of_kind(Parameter.VAR_POSITIONAL):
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
        keywords = dict(node.options) if self.of_kind(Parameter.VAR_KEYWORD) else {}
        for parameter in self.of_kind(Parameter.KEYWORD_ONLY):
            if parameter.name == "node":
                keywords["node"] = node
            elif parameter.name in node.options:
                keywords[parameter.name] = node.options[parameter.name]
            elif parameter.default is Parameter.empty:
                raise ValueError(f"{self.name} needs the option {parameter.name!r}; the node has {list(node.options)}")
        return keywords


def _warn_of_stray_options(node: Node, functions: Sequence[WithOptions], sees_node: bool) -> None:
    """A keyword that takes its default, beside an option that nothing takes, is most often a misspelling."""
    keywords = [parameter for function in functions for parameter in function.of_kind(Parameter.KEYWORD_ONLY)]
    names = {parameter.name for parameter in keywords}
    if not (defaulted := sorted(name for name in names - {"node"} if name not in node.options)):
        return
    import difflib  # slow, and most nodes never get here

    # A function that gets the node, or all options, may read any of them.
    sees_all = sees_node or "node" in names or any(each.of_kind(Parameter.VAR_KEYWORD) for each in functions)
    strays = [
        option
        for option in node.options
        if option not in names
        and (difflib.get_close_matches(option.lower(), defaulted, cutoff=0.8) or not (sees_all or _INFERRED(option)))
    ]
    if strays:
        warnings.warn(
            f"{node!r}: no keyword of {functions[0].name} takes the options {strays}, while {defaulted} take their "
            "defaults. Check the spelling, or take the rest with `**_`.",
            stacklevel=1,
        )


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
        self._was_checked = False

    def prepare(self, node: Node) -> None:
        self._call = self._target = None
        self._function.bind(node, node.inputs)  # a mismatch is found now, and not in the first invoke
        if not self._was_checked:
            rules = [rule for rule in (self._shape, self._prepare) if rule]
            _warn_of_stray_options(node, [self._function, *rules], sees_node=self._prepare is not None)
            self._was_checked = True
        self.plan(node)

    def plan(self, node: Node) -> None:
        """Size the outputs, and bind any work."""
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

    def one_each(self, node: Node, result: Any) -> Sequence[Any]:
        """What the function returned, as a result for each output."""
        outputs, name = node.outputs, self._function.name
        if result is None and outputs:
            raise ValueError(f"{name} returned None; it must return an array for each output")
        is_several = isinstance(result, tuple) or (isinstance(result, list) and len(outputs) != 1)
        results = result if is_several else [] if result is None else [result]
        if len(results) != len(outputs):
            raise ValueError(f"it has {len(outputs)} outputs, and {name} returned {len(results)}")
        return results

    def _store(self, node: Node, result: Any) -> None:
        self._target, outputs = None, node.outputs
        for output, values in zip(outputs, self.one_each(node, result)):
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
