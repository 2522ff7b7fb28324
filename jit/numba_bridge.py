"""Teaches Numba about vectors and inline functions. Imported only when a kernel has to be compiled."""

import inspect
import operator
from collections.abc import Callable
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, errors, types, typing
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate
from numba.extending import models, register_model, typeof_impl
from numba.np import numpy_support

from . import trace
from .trace import INT64, ArrayRef, Inline, Vector

TYPING, TARGET = cpu_target.typing_context, cpu_target.target_context


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: np.dtype[Any], lanes: int) -> None:
        self.element, self.lanes = dtype, lanes
        super().__init__(f"vector({dtype} x {lanes})")


@register_model(VectorType)
class _VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        super().__init__(manager, vector, trace.ir_type(vector.element, vector.lanes))


def _to_trace(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    """Turn a Numba value into what an inline function sees."""
    if isinstance(kind, types.Literal):
        return kind.literal_value
    if isinstance(kind, types.Omitted):
        return kind.value
    if isinstance(kind, types.NoneType):
        return None
    if isinstance(kind, VectorType):
        return Vector(value, kind.element, kind.lanes)
    if isinstance(kind, types.Integer | types.Float | types.Boolean):
        return Vector(value, numpy_support.as_dtype(kind))
    if isinstance(kind, types.DTypeSpec):
        return numpy_support.as_dtype(kind.dtype)
    if isinstance(kind, types.Function) and isinstance(kind.typing_key, Inline):
        return kind.typing_key
    if isinstance(kind, types.Array) and kind.layout == "C":
        array = context.make_array(kind)(context, builder, value)
        shape = tuple(Vector(size, INT64) for size in cgutils.unpack_tuple(builder, array.shape))
        return ArrayRef(
            array.data, numpy_support.as_dtype(kind.dtype), shape, Vector(array.nitems, INT64), kind.mutable
        )
    if isinstance(kind, types.BaseTuple):
        items = [_to_trace(context, builder, item, builder.extract_value(value, at)) for at, item in enumerate(kind)]
        return kind.instance_class(*items) if isinstance(kind, types.BaseNamedTuple) else tuple(items)
    raise errors.TypingError(f"an inline function cannot take {kind}")


def make_array(context: Any, builder: Any, kind: Any, pointer: Any, shape: list[Any]) -> Any:
    array = context.make_array(kind)(context, builder)
    itemsize = ir.IntType(64)(numpy_support.as_dtype(kind.dtype).itemsize)
    strides: list[Any] = []
    stride = itemsize
    for size in reversed(shape):
        strides.insert(0, stride)
        stride = builder.mul(stride, size)
    data = builder.bitcast(pointer, array.data.type)
    context.populate_array(array, data=data, shape=shape, strides=strides, itemsize=itemsize, meminfo=None)
    return array._getvalue()


def make_tuple(context: Any, builder: Any, items: list[tuple[Any, Any]], named: type | None) -> tuple[Any, Any]:
    kind = types.BaseTuple.from_types([kind for kind, _ in items], named)
    return kind, context.make_tuple(builder, kind, [value for _, value in items])


def _from_trace(context: Any, builder: Any, result: Any) -> tuple[Any, Any]:
    if result is None:
        return types.none, context.get_dummy_value()
    if isinstance(result, tuple | list):
        named = type(result) if hasattr(result, "_fields") else None
        return make_tuple(context, builder, [_from_trace(context, builder, item) for item in result], named)
    if isinstance(result, ArrayRef):
        kind = types.Array(numpy_support.from_dtype(result.dtype), len(result.shape), "C", not result.writable)
        return kind, make_array(context, builder, kind, result.pointer, [size.ir for size in result.shape])
    value = trace.as_value(result)
    return VectorType(value.dtype, value.lanes) if value.lanes else numpy_support.from_dtype(value.dtype), value.ir


def _trace(function: Callable[..., Any], context: Any, builder: Any, kinds: Any, values: Any) -> tuple[Any, Any]:
    def raise_error(kind: type[Exception], message: str) -> None:
        if context is TARGET:  # a dry run, for the result's type
            builder.unreachable()
        else:
            context.call_conv.return_user_exc(builder, kind, (message,))

    with trace.emitting(trace.Emitter(builder, bool(context.enable_boundscheck), raise_error)):
        args: list[Any] = []
        for parameter, kind, value in zip(inspect.signature(function).parameters.values(), kinds, values, strict=True):
            argument = _to_trace(context, builder, kind, value)
            args += argument if parameter.kind == parameter.VAR_POSITIONAL else [argument]
        return _from_trace(context, builder, function(*args))


def _lowering(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda context, builder, signature, values: _trace(function, context, builder, signature.args, values)[1]


def _result_type(function: Callable[..., Any], kinds: tuple[Any, ...]) -> Any:
    prototype = ir.FunctionType(ir.VoidType(), [TARGET.get_value_type(kind) for kind in kinds])
    scratch = ir.Function(ir.Module(), prototype, "dry_run")
    return _trace(function, TARGET, ir.IRBuilder(scratch.append_basic_block()), kinds, scratch.args)[0]


def callable_type(
    key: Any,
    function: Callable[..., Any],
    result_type: Callable[[tuple[Any, ...]], Any],
    lower: Callable[..., Any],
    literals: bool,
) -> Any:
    """The Numba type of a function with Python's calling rules, and its own typing and lowering."""
    parameters = inspect.signature(function)

    def generic(_: Any, args: Any, keywords: Any) -> Any:
        handlers = (
            lambda index, parameter, kind: kind,
            lambda index, parameter, default: types.Omitted(default),
            lambda index, parameter, kinds: types.StarArgTuple(kinds),
        )
        kinds = tuple(typing.fold_arguments(parameters, args, keywords, *handlers))
        return typing.signature(result_type(kinds), *kinds).replace(pysig=parameters)

    TARGET.insert_func_defn([(lower, key, (types.VarArg(types.Any),))])
    # A bare function as a class attribute would turn into a method.
    members = {"key": staticmethod(key), "generic": generic, "prefer_literal": literals}
    return types.Function(type(getattr(function, "__name__", "function"), (AbstractTemplate,), members))


def _typeof_inline(inlined: Inline, _: Any) -> Any:
    known = vars(inlined)
    if "numba_type" not in known:
        function = inlined.function
        results: dict[tuple[Any, ...], Any] = {}

        def result_type(kinds: tuple[Any, ...]) -> Any:
            if function.__annotations__.get("return", Any) is None:  # tracing it twice would take a tenth of a compile
                return types.none
            if kinds not in results:
                results[kinds] = _result_type(function, kinds)
            return results[kinds]

        known["numba_type"] = callable_type(inlined, function, result_type, _lowering(function), literals=True)
    return known["numba_type"]


def _register_operator(key: Callable[..., Any], function: Callable[..., Any], arity: int) -> None:
    def generic(_: Any, kinds: Any, keywords: Any) -> Any:
        if any(isinstance(kind, VectorType) for kind in kinds):
            return typing.signature(_result_type(function, kinds), *kinds)
        return None

    template = type(key.__name__, (AbstractTemplate,), {"key": key, "generic": generic})
    known = TYPING.resolve_value_type(key)
    TYPING._remove_global(key)
    TYPING.insert_global(key, types.Function([template, *known.templates]))
    TYPING.insert_function(template(TYPING))
    binary = [(VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)]
    TARGET.insert_func_defn(
        [(_lowering(function), key, operands) for operands in (binary if arity == 2 else [(VectorType,)])]
    )


def _register_operators() -> None:
    TYPING.refresh()
    TARGET.refresh()
    arithmetic = ("add", "sub", "mul", "truediv", "floordiv", "mod", "and", "or", "xor", "lshift", "rshift")
    names = [(name, name) for name in (*arithmetic, "lt", "le", "gt", "ge", "eq", "ne", "neg", "invert")]
    for key, name in names + [(f"i{name}", name) for name in arithmetic]:
        function = getattr(operator, f"__{name}__")
        template_key = getattr(operator, f"__{key}__")
        _register_operator(template_key, function, len(inspect.signature(function).parameters))


typeof_impl.register(Inline)(_typeof_inline)
_register_operators()
