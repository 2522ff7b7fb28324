"""The primitives as NVVM code. `_simulated` says in NumPy what each one does."""

from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import cuda
from numba.cuda import cgutils, types
from numba.cuda.extending import intrinsic

barrier = cuda.syncthreads


def device(function: Callable[..., Any]) -> Any:
    return cuda.jit(device=True)(function)


def _call(builder: Any, name: str, result: Any, args: Any) -> Any:
    prototype = ir.FunctionType(result, [arg.type for arg in args])
    return builder.call(cgutils.get_or_insert_function(builder.module, prototype, f"__nv_{name}"), args)


def _libdevice(name: str) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, name + "f" * (signature.return_type == types.float32), args[0].type, args)

    return generate


def unary(name: str) -> Any:
    return intrinsic(lambda _, x: (x(x), _libdevice(name)))


fma = intrinsic(lambda _, x, y, addend: (x(x, x, x), _libdevice("fma")))
power = intrinsic(lambda _, x, y: (x(x, x), _libdevice("pow")))
like = intrinsic(lambda _, example, value: (example(example, example), lambda context, builder, _, args: args[1]))


def _product(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    name = {types.float32: "fmul_rn", types.float64: "dmul_rn"}.get(signature.return_type)
    return _call(builder, name, args[0].type, args) if name else builder.mul(*args)


product = intrinsic(lambda _, x, y: (x(x, x), _product))


def _wide_product(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    """One instruction. From a shift and two conversions, LLVM would carry all of Philox out in 64-bit registers."""
    whole = builder.mul(*(builder.zext(arg, ir.IntType(64)) for arg in args))
    halves = builder.bitcast(whole, ir.VectorType(ir.IntType(32), 2))
    items = [builder.extract_element(halves, ir.IntType(32)(half)) for half in (1, 0)]
    return context.make_tuple(builder, signature.return_type, items)


wide_product = intrinsic(lambda _, x, y: (types.UniTuple(types.uint32, 2)(types.uint32, types.uint32), _wide_product))


def _conversion(name: str, source: Any, target: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return _call(builder, name, context.get_value_type(target), args)

    return intrinsic(lambda _, x: (target(source), generate))


to_float16 = _conversion("float2half_rn", types.float32, types.uint16)
from_float16 = _conversion("half2float", types.uint16, types.float32)


def _store_vector(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array_type, _, values_type = signature.args
    items = cgutils.unpack_tuple(builder, args[2])
    vector = ir.Constant(ir.VectorType(items[0].type, len(items)), ir.Undefined)
    for lane, item in enumerate(items):
        vector = builder.insert_element(vector, item, ir.IntType(32)(lane))
    first = builder.gep(context.make_array(array_type)(context, builder, args[0]).data, [args[1]])
    alignment = len(items) * values_type.dtype.bitwidth // 8
    builder.store(vector, builder.bitcast(first, vector.type.as_pointer()), align=alignment)
    return context.get_dummy_value()


store_vector = intrinsic(
    lambda _, out, at, values: (types.none(out, types.int64, types.UniTuple(out.dtype, len(values))), _store_vector)
)
