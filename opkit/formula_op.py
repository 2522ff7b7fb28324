"""The `Op` behind `@custom_op(elementwise=True)`: its function is traced, and described as an expression."""

import traceback
from collections.abc import Callable
from typing import Any

import numpy as np

from ..ir import Elementwise, Term, Value
from ..ir.values import level_range, nonzero_scale, scale_or_zero
from ..jit import LANES, Array, padded_copy
from ..kernels.elementwise import formulas
from ..kernels.elementwise.loops import INTERLEAVED
from ..kernels.elementwise.quantized import look_up
from .function_op import FunctionOp, WithOptions
from .node import Node, describe
from .tensor import Output, Tensor, value_of
from .tracing import Expression, Traced, UntraceableError, computed, traced

_MOST_TERMS = 1000


class FormulaOp(FunctionOp):
    def __init__(self, function: WithOptions) -> None:
        super().__init__(function, None, None, pure=True)

    def plan(self, node: Node) -> None:
        try:
            results = self._results(node, lambda x: Traced.of(value_of(x)), traced)
        except UntraceableError as error:
            raise ValueError(f"{self._function.name} is no elementwise formula: {_explained(error)}") from error
        describe(node)
        for output, result in zip(node.outputs, results):
            output.resize(result.shape)
            if output.size:
                expressions = list(result.expression.walk())
                if sum(not each.value for each in expressions) > _MOST_TERMS:
                    raise ValueError(f"{self._function.name} has more than {_MOST_TERMS} operations")
                describe(node, _as_table(expressions, output) or _as_terms(expressions, value_of(output)))

    def eval(self, node: Node) -> None:
        """The same in NumPy, for `check_op`."""
        results = self._results(node, lambda x: x.data.astype(computed(x.dtype), copy=False), np.asarray)
        for output, result in zip(node.outputs, results):
            output.assign(result.astype(output.dtype))

    def _results(self, node: Node, read: Callable[[Tensor], Any], as_array: Callable[[Any], Any]) -> list[Any]:
        """What each output holds. It works on arrays and on their stand-ins alike."""
        with np.errstate(all="ignore"):
            result = self._function.bind(node, [x and _dequantized(read(x), x) for x in node.inputs])()
            return [_stored(as_array(each), out) for each, out in zip(self.one_each(node, result), node.outputs)]


def _explained(error: UntraceableError) -> str:
    def is_users(module: str) -> bool:
        return module.partition(".")[0] not in ("numpy", "scipy", "litejit")

    frames = traceback.walk_tb(error.__traceback__)
    own = traceback.StackSummary.extract(each for each in frames if is_users(each[0].f_globals.get("__name__", "")))
    place = f", in `{own[-1].line or own[-1].name}` ({own[-1].filename}, line {own[-1].lineno})" if own else ""
    return f"litejit cannot trace {error}{place}"


def _is_quantized(tensor: Tensor) -> bool:
    return tensor.quantization is not None and tensor.dtype.kind in "iu"


def _affine(tensor: Tensor, scale_of: Callable[[Tensor], float]) -> tuple[Array, Array]:
    """The scales and zero points, in shapes that broadcast, and a type that holds every level."""
    quantization, real = tensor.quantization, np.float32 if tensor.dtype.itemsize <= 2 else np.float64
    if quantization is None or quantization.scales.size <= 1 or isinstance(tensor, Output):
        return np.array(scale_of(tensor), real), np.array(tensor.zero_point, real)
    shape = [-1 if axis == quantization.axis else 1 for axis in range(tensor.ndim)]
    return quantization.scales.astype(real).reshape(shape), quantization.zero_points.astype(real).reshape(shape)


def _dequantized(levels: Any, tensor: Tensor) -> Any:
    if not _is_quantized(tensor):
        return levels
    scale, zero_point = _affine(tensor, scale_or_zero)
    return ((levels.astype(scale.dtype) - zero_point) * scale).astype(np.float32)


def _stored(result: Any, output: Output) -> Any:
    if _is_quantized(output) and result.dtype.kind == "f":
        scale, zero_point = _affine(output, nonzero_scale)
        low, high = level_range(output)
        steps = result.astype(scale.dtype) / scale
        steps = np.where(np.isnan(steps), 0.0, np.trunc(steps + np.copysign(0.5, steps)))
        return np.clip(steps + zero_point, float(low), float(high)).astype(output.dtype)
    wide = computed(output.dtype)
    if _is_quantized(output) or not (result.dtype == wide or result.dtype.kind == wide.kind == "f"):
        wanted = "a quantized output takes floats" if _is_quantized(output) else f"the model says {output.dtype}"
        raise ValueError(f"the result for {output.name!r} is {result.dtype}, but {wanted}; convert it with astype()")
    return result.astype(wide)


def _as_terms(expressions: list[Expression], output: Value) -> Elementwise:
    operands = {each: each.value for each in expressions if each.value}
    steps = [each for each in expressions if not each.value]
    places = {each: at for at, each in enumerate([*operands, *steps])}
    terms = [Term(each.formula, tuple(places[source] for source in each.sources), each.parameters) for each in steps]
    cost = 1 + sum(each.cost for each in steps)
    is_flat = all(value.size in (1, output.size) for value in operands.values())
    is_long = cost > 8 and is_flat and all(each.dtype.itemsize <= 4 for each in expressions)
    terms = terms or [Term(formulas.identity, (0,))]
    return Elementwise(tuple(operands.values()), tuple(terms), output, cost, INTERLEAVED if is_long else LANES)


def _as_table(expressions: list[Expression], output: Output) -> Elementwise | None:
    """For a function from one quantized tensor to another of its width."""
    operands = [each.value for each in expressions if each.value]
    varying = [value for value in operands if not (value.is_constant and value.size == 1)]
    if len(varying) != 1 or not _is_quantized(output):
        return None
    (x,), width = varying, output.dtype.itemsize
    if x.dtype.kind not in "iu" or x.dtype.itemsize != width or width > 2:
        return None
    bits, known = np.dtype(f"uint{8 * width}"), dict[Expression, Array]()
    with np.errstate(all="ignore"):
        for each in expressions:
            if each.value is x:
                known[each] = np.arange(256**width).astype(x.dtype)
            elif each.value:
                known[each] = each.value.data.reshape(1).astype(each.dtype)
            else:
                arguments = [known[source] for source in each.sources]
                known[each] = each.in_numpy(*arguments, *each.parameters).astype(each.dtype, copy=False)
    term = Term(look_up, (0,), (padded_copy(known[expressions[-1]].view(bits)),))
    source, target = (value.over(value.view._replace(dtype=bits)) for value in (x, value_of(output)))
    return Elementwise((source,), (term,), target, *((1, 4 * LANES) if width == 1 else (16, LANES)))
