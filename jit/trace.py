"""Inline functions: Python that runs once, at compile time, on stand-ins for run-time values and emits LLVM IR.

Numba compiles a kernel's loops. The vector code inside them is traced instead, so it may use lists, closures and
branches on types, is always inlined, and costs Numba's type inference one call.
"""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias, TypeVar, cast

import numpy as np
from numpy.typing import DTypeLike, NDArray

from .llvm_ir import ir

# An `int` or a `float` in a kernel's own code is a `Vector` with no lanes in the inline functions that it calls.
# No static type is both.
Scalar: TypeAlias = Any
_Operator: TypeAlias = Callable[["Vector", "Operand"], "Vector"]
_Function = TypeVar("_Function", bound=Callable[..., Any])

BOOL, INT64 = np.dtype(np.bool_), np.dtype(np.int64)


class Inline:
    """What `@inline` returns. Kernels and other inline functions can call it."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.function = function
        functools.update_wrapper(self, function)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.function(*args, **kwargs)


def inline(function: _Function) -> _Function:
    return cast(_Function, Inline(function))


class Emitter(NamedTuple):
    builder: "ir.IRBuilder"
    checked: bool
    raise_error: Callable[[type[Exception], str], None]


_emitters: list[Emitter] = []  # guarded by Numba's compiler lock


@contextlib.contextmanager
def emitting(emitter: Emitter) -> Iterator[None]:
    _emitters.append(emitter)
    try:
        yield
    finally:
        _emitters.pop()


def emitter() -> Emitter:
    if not _emitters:
        raise TypeError("an inline function can be called from a kernel only")
    return _emitters[-1]


def builder() -> "ir.IRBuilder":
    return emitter().builder


def ir_type(dtype: np.dtype[Any], lanes: int = 0) -> "ir.Type":
    if dtype.kind not in "biuf":
        raise TypeError(f"vector code has no {dtype} values")
    if dtype.kind == "f":
        element = {2: ir.HalfType, 4: ir.FloatType, 8: ir.DoubleType}[dtype.itemsize]()
    else:
        element = ir.IntType(1 if dtype.kind == "b" else 8 * dtype.itemsize)
    return ir.VectorType(element, lanes) if lanes else element


def mangled(dtype: np.dtype[Any], lanes: int) -> str:
    """The suffix that names a type in an overloaded LLVM intrinsic."""
    element = "i1" if dtype.kind == "b" else f"{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"
    return f"v{lanes}{element}" if lanes else element


def call_function(name: str, result: "ir.Type", *args: Any) -> Any:
    """Call an LLVM intrinsic or a C library function on IR values."""
    module = builder().module
    function = module.globals.get(name) or ir.Function(module, ir.FunctionType(result, [a.type for a in args]), name)
    return builder().call(function, args)


def _arithmetic(on_floats: str, on_signed: str, on_unsigned: str = "") -> tuple[_Operator, _Operator]:
    def apply(left: "Operand", right: "Operand") -> "Vector":
        left, right = unify(left, right)
        name = {"f": on_floats, "i": on_signed}.get(left.dtype.kind, on_unsigned or on_signed)
        if not name:
            raise TypeError(f"this operator does not take {left.dtype} values")
        return Vector(getattr(builder(), name)(left.ir, right.ir), left.dtype, left.lanes)

    return apply, lambda right, left: apply(left, right)


def _comparison(symbol: str) -> _Operator:
    def apply(left: "Operand", right: "Operand") -> "Vector":
        left, right = unify(left, right)
        on_floats = "fcmp_unordered" if symbol == "!=" else "fcmp_ordered"
        name = {"f": on_floats, "i": "icmp_signed"}.get(left.dtype.kind, "icmp_unsigned")
        return Vector(getattr(builder(), name)(symbol, left.ir, right.ir), BOOL, left.lanes)

    return apply


class Vector:
    """A run-time scalar (`lanes` is 0) or vector. Integers wrap; `//` and `%` truncate, as in C."""

    __slots__ = ("dtype", "ir", "lanes")
    __array_ufunc__ = None  # makes NumPy scalars defer to the reflected operators

    def __init__(self, value: Any, dtype: np.dtype[Any], lanes: int = 0) -> None:
        self.ir, self.dtype, self.lanes = value, dtype, lanes

    def like(self, value: Any) -> "Vector":
        return Vector(value, self.dtype, self.lanes)

    __add__, __radd__ = _arithmetic("fadd", "add")
    __sub__, __rsub__ = _arithmetic("fsub", "sub")
    __mul__, __rmul__ = _arithmetic("fmul", "mul")
    __truediv__, __rtruediv__ = _arithmetic("fdiv", "")
    __floordiv__, __rfloordiv__ = _arithmetic("", "sdiv", "udiv")
    __mod__, __rmod__ = _arithmetic("frem", "srem", "urem")
    __and__, __rand__ = _arithmetic("", "and_")
    __or__, __ror__ = _arithmetic("", "or_")
    __xor__, __rxor__ = _arithmetic("", "xor")
    __lshift__, __rlshift__ = _arithmetic("", "shl")
    __rshift__, __rrshift__ = _arithmetic("", "ashr", "lshr")
    __lt__, __le__, __gt__, __ge__ = _comparison("<"), _comparison("<="), _comparison(">"), _comparison(">=")
    __eq__, __ne__ = _comparison("=="), _comparison("!=")  # type: ignore[assignment]

    def __neg__(self) -> "Vector":
        if self.dtype.kind == "f":
            return self.like(builder().fneg(self.ir))
        return self.like(builder().sub(constant(0, self.dtype, self.lanes).ir, self.ir))

    def __invert__(self) -> "Vector":
        return self.like(builder().xor(self.ir, constant(-1, self.dtype, self.lanes).ir))

    def __bool__(self) -> bool:
        raise TypeError("an inline function cannot branch on a run-time value; use simd.where or simd.when")

    if TYPE_CHECKING:  # so that a scalar may index an array that is annotated as NumPy's

        def __index__(self) -> int: ...

    def __getitem__(self, lanes: "Operand | slice") -> "Vector":
        """One lane, or a slice of them."""
        if isinstance(lanes, slice):
            return permute(self, self, range(self.lanes)[lanes])
        return Vector(builder().extract_element(self.ir, as_value(lanes).ir), self.dtype)

    def astype(self, dtype: DTypeLike) -> "Vector":
        """Convert as C does, except that a float outside an integer type's range gives some unspecified value."""
        dtype, source, emit = np.dtype(dtype), self.dtype, builder()
        if dtype == source:
            return self
        if dtype.kind == "b":
            return self != 0
        target = ir_type(dtype, self.lanes)
        if source.kind == "f" and dtype.kind == "f":
            converted = (emit.fpext if dtype.itemsize > source.itemsize else emit.fptrunc)(self.ir, target)
        elif source.kind == "f":
            converted = _freeze((emit.fptosi if dtype.kind == "i" else emit.fptoui)(self.ir, target))
        elif dtype.kind == "f":
            converted = (emit.sitofp if source.kind == "i" else emit.uitofp)(self.ir, target)
        elif dtype.itemsize < source.itemsize:
            converted = emit.trunc(self.ir, target)
        else:
            converted = (emit.sext if source.kind == "i" else emit.zext)(self.ir, target)
        return Vector(converted, dtype, self.lanes)

    def view(self, dtype: DTypeLike) -> "Vector":
        """The same bits as another type; a vector's lane count changes with the width."""
        dtype = np.dtype(dtype)
        lanes = self.lanes
        if dtype.itemsize != self.dtype.itemsize:
            lanes = max(lanes, 1) * self.dtype.itemsize // dtype.itemsize
        return Vector(builder().bitcast(self.ir, ir_type(dtype, lanes)), dtype, lanes)


Operand: TypeAlias = Vector | float | np.generic  # a number takes the type of the vector beside it


def _freeze(value: Any) -> Any:
    """Stop an out-of-range conversion from poisoning the range checks that follow it."""
    instruction = ir.Instruction(builder().block, value.type, "freeze", [value])
    builder()._insert(instruction)
    return instruction


def constant(values: Any, dtype: DTypeLike, lanes: int = 0) -> Vector:
    """A compile-time number, repeated over `lanes`, or a sequence with one number a lane."""
    dtype = np.dtype(dtype)
    element = ir_type(dtype)

    def literal(number: Any) -> "ir.Constant":
        if dtype.kind == "f":
            return ir.Constant(element, float(dtype.type(number)))
        if isinstance(number, float | np.floating) and number != int(number):
            raise TypeError(f"{number} is not a {dtype} value")
        return ir.Constant(element, int(number) % (1 << element.width))

    if np.ndim(values):
        return Vector(
            ir.Constant(ir.VectorType(element, len(values)), [literal(v) for v in values]), dtype, len(values)
        )
    return broadcast(Vector(literal(values), dtype), lanes)


def as_value(operand: Operand) -> Vector:
    if isinstance(operand, Vector):
        return operand
    return constant(operand, np.asarray(operand).dtype)


def broadcast(value: Vector, lanes: int) -> Vector:
    if value.lanes == lanes:
        return value
    if value.lanes:
        raise TypeError(f"cannot combine vectors of {value.lanes} and {lanes} lanes")
    single = ir.Constant(ir.VectorType(value.ir.type, 1), ir.Undefined)
    single = builder().insert_element(single, value.ir, ir.IntType(32)(0))
    first_lane = ir.Constant(ir.VectorType(ir.IntType(32), lanes), None)
    return Vector(builder().shuffle_vector(single, single, first_lane), value.dtype, lanes)


def permute(first: Vector, second: Vector, order: Iterable[int]) -> Vector:
    picks = constant(list(order), np.int32)
    return Vector(builder().shuffle_vector(first.ir, second.ir, picks.ir), first.dtype, picks.lanes)


def unify(*operands: Operand) -> list[Vector]:
    """Bring operands to one type and width. Numbers and scalars take the type of the vectors beside them."""
    values = [operand for operand in operands if isinstance(operand, Vector)] or [as_value(o) for o in operands]
    lanes = max(value.lanes for value in values)
    dtypes = {value.dtype for value in values if value.lanes or not lanes}
    if lanes and len(dtypes) > 1:
        raise TypeError(f"cannot combine vectors of {' and '.join(sorted(map(str, dtypes)))}; cast one")
    dtype = np.result_type(*dtypes)
    if dtype.kind == "f" and all(each.kind != "f" for each in dtypes):
        dtype = INT64  # NumPy would take int64 with uint64 to float64
    return [broadcast(o.astype(dtype) if isinstance(o, Vector) else constant(o, dtype), lanes) for o in operands]


class ArrayRef:
    """A run-time C-ordered array. Positions are flat, and a negative one does not count from the end."""

    __slots__ = ("dtype", "pointer", "shape", "size", "writable")

    def __init__(self, pointer: Any, dtype: np.dtype[Any], shape: tuple[Vector, ...], size: Vector, writable: bool):
        self.pointer, self.dtype, self.shape, self.size, self.writable = pointer, dtype, shape, size, writable

    @property
    def stored_dtype(self) -> np.dtype[Any]:
        return np.dtype(np.uint8) if self.dtype.kind == "b" else self.dtype

    def pointer_at(self, position: Operand, pointee: "ir.Type") -> Any:
        emit = builder()
        first = emit.bitcast(self.pointer, ir_type(self.stored_dtype).as_pointer())
        return emit.bitcast(emit.gep(first, [as_value(position).astype(INT64).ir], inbounds=True), pointee.as_pointer())

    def check(self, position: Operand, count: Operand, *, writing: bool, slack: int = 0) -> None:
        """Refuse a write to a read-only array and, in checked mode, an access outside the array."""
        if writing and not self.writable:
            raise TypeError("cannot store into a readonly array")
        if emitter().checked:
            position, count = as_value(position).astype(INT64), as_value(count).astype(INT64)
            outside = (position < 0) | (position + count > self.size + slack // self.dtype.itemsize)
            with builder().if_then((outside & (count > 0)).ir, likely=False):
                emitter().raise_error(IndexError, "index is out of bounds")

    def read(self, position: Operand, lanes: int) -> Vector:
        pointer = self.pointer_at(position, ir_type(self.stored_dtype, lanes))
        return Vector(builder().load(pointer, align=1), self.stored_dtype, lanes).astype(self.dtype)

    def write(self, position: Operand, value: Vector) -> None:
        stored = self.storable(value)
        builder().store(stored.ir, self.pointer_at(position, stored.ir.type), align=1)

    def storable(self, value: Vector) -> Vector:
        if value.lanes and value.dtype != self.dtype:
            raise TypeError(f"cannot store a vector of {value.dtype} in an array of {self.dtype}; cast it")
        return value.astype(self.dtype).astype(self.stored_dtype)

    def __getitem__(self, position: Operand) -> Vector:
        self.check(position, 1, writing=False)
        return self.read(position, 0)

    def __setitem__(self, position: Operand, value: Operand) -> None:
        self.check(position, 1, writing=True)
        self.write(position, value if isinstance(value, Vector) else constant(value, self.dtype))


AnyArray: TypeAlias = NDArray[Any] | ArrayRef  # a kernel's array is an `ArrayRef` in an inline function


def as_array_ref(array: AnyArray) -> ArrayRef:
    if not isinstance(array, ArrayRef):
        raise TypeError(f"expected an array that a kernel passed, not {type(array).__name__}")
    return array
