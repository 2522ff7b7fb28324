"""Stand-ins for arrays, which record through NumPy's protocols what a function does to each element.

Types follow NumPy's rules, with changes that keep the arithmetic in float32: `np.float64` numbers count as Python's
own, so does a choice among numbers when it meets float32, and the 16-bit floats are computed in float32.
"""

import dataclasses
import inspect
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin
from numpy.typing import DTypeLike

from ..ir import Value
from ..ir.elementwise import CLAMP
from ..jit import Shape
from ..kernels.elementwise import formulas, ufuncs
from ..kernels.elementwise.loops import Formula

_MOST_DEPTH = 1000  # an option may set the length of a function's loop
_ROUNDINGS = {"float16": ufuncs.as_float16, "bfloat16": ufuncs.as_bfloat16}
_POWERS: dict[float, Callable[[Any], Any]] = {
    -1: np.reciprocal,
    0.5: np.sqrt,
    1: np.positive,
    2: np.square,
    3: lambda x: x * x * x,
    4: lambda x: np.square(x * x),
}

_IN_OTHER_TERMS: dict[str, Callable[..., Any]] = {
    "conjugate": np.positive,
    "divmod": lambda x, y: (x // y, x % y),
    "modf": lambda x: (np.copysign(np.where(np.isinf(x), 0.0, x - np.trunc(x)), x), np.trunc(x)),
    "logaddexp2": lambda x, y: np.logaddexp(x * math.log(2), y * math.log(2)) / math.log(2),
    "log_expit": lambda x: -np.logaddexp(0.0, -x),
    "ndtr": lambda x: 0.5 * sys.modules["scipy.special"].erfc(x * -math.sqrt(0.5)),
}


class UntraceableError(Exception):
    """Its text names what the function did."""


def computed(dtype: DTypeLike) -> np.dtype[Any]:
    """The type in which a formula sees such values."""
    dtype = np.dtype(dtype)
    if dtype.name in _ROUNDINGS:
        return np.dtype(np.float32)
    if dtype.name != "bool" and not dtype.name.startswith(("int", "uint", "float32", "float64")):
        raise UntraceableError(f"a value of type {dtype}")
    return dtype


@dataclasses.dataclass(frozen=True, eq=False)
class Expression:
    """A `value`, or else `formula(*sources, *parameters)`, which `in_numpy` computes from the same arguments."""

    shape: Shape
    dtype: np.dtype[Any]
    value: Value | None = None
    formula: Formula = formulas.identity
    in_numpy: Callable[..., Any] = np.asarray
    sources: tuple["Expression", ...] = dataclasses.field(default=(), repr=False)
    parameters: tuple[Any, ...] = ()
    cost: float = 0
    depth: int = 0
    is_weak: bool = False  # it comes from numbers and conditions alone, as `np.where(x > 0, 1, 0.1)` does

    def walk(self) -> Iterator["Expression"]:
        """Itself and all that it needs, once each, with sources first."""
        done: set[Expression] = set()
        pending = [self]
        while pending:
            if missing := [source for source in pending[-1].sources if source not in done]:
                pending += reversed(missing)
            elif (last := pending.pop()) not in done:
                done.add(last)
                yield last


def _refusal(what: str) -> Callable[..., NoReturn]:
    def refuse(*_: Any, **__: Any) -> NoReturn:
        raise UntraceableError(what)

    return refuse


class Traced(NDArrayOperatorsMixin):
    def __init__(self, expression: Expression, is_writable: bool = True) -> None:
        self.expression, self._is_writable = expression, is_writable
        self.shape, self.dtype = expression.shape, expression.dtype
        self.ndim, self.size = len(self.shape), math.prod(self.shape)

    @classmethod
    def of(cls, value: Value) -> "Traced":
        return cls(Expression(value.shape, computed(value.dtype), value), is_writable=False)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **keywords: Any) -> Any:
        out, *_ = keywords.pop("out", [None])
        if method != "__call__":
            raise UntraceableError(f"{ufunc.__name__}.{method}()")
        if keywords:
            raise UntraceableError(f"{ufunc.__name__}() with `{next(iter(keywords))}=`")
        result = _call_ufunc(ufunc, inputs)
        if out is None:
            return result
        if not isinstance(out, Traced) or ufunc.nout > 1:
            raise UntraceableError(f"{ufunc.__name__}() into an ordinary array, or into several")
        return out._assign(result)  # noqa: SLF001

    def _assign(self, result: "Traced") -> "Traced":
        if not self._is_writable:
            raise ValueError("output array is read-only")
        if result.shape != self.shape or not np.can_cast(result.dtype, self.dtype, "same_kind"):
            raise ValueError(f"cannot store {result.dtype} {list(result.shape)} in {self.dtype} {list(self.shape)}")
        self.expression = result.astype(self.dtype).expression
        return self

    def __array_function__(self, function: Any, _: Any, args: Any, keywords: Any) -> Any:
        if function not in _FUNCTIONS:
            raise UntraceableError(f"{function.__name__}()")
        try:
            inspect.signature(_FUNCTIONS[function]).bind(*args, **keywords)
        except TypeError as error:
            raise UntraceableError(f"{function.__name__}() with these arguments ({error})") from None
        return _FUNCTIONS[function](*args, **keywords)

    def astype(self, dtype: DTypeLike, copy: bool = True) -> "Traced":
        wide = computed(dtype)
        if wide != np.dtype(dtype):
            rounding = _ROUNDINGS[np.dtype(dtype).name]
            return _applied(rounding, lambda x: x.astype(dtype).astype(wide), [self.astype(wide)], wide)
        if wide == self.dtype and self.expression.is_weak:
            return Traced(dataclasses.replace(self.expression, is_weak=False))
        if wide == self.dtype:
            return self.copy() if copy else self
        return _applied(ufuncs.astype(wide.name), lambda x: x.astype(wide), [self], wide)

    def copy(self) -> "Traced":
        return Traced(self.expression)

    def clip(self, min: Any = None, max: Any = None) -> "Traced":
        return _clip(self, min, max)

    def round(self, decimals: int = 0) -> "Traced":
        return _round(self, decimals)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(f"an array has no attribute {name!r}")
        raise UntraceableError(f"the array's `{name}`")

    __bool__ = _refusal("`if`, `and`, `or`, max() or min() on an array (use np.where, & or np.maximum)")
    __float__ = __int__ = __index__ = _refusal("a function of one Python number, as those in `math` are (use NumPy's)")
    __array__ = _refusal("a conversion to an ordinary array, as by np.asarray() or np.float32() (use astype)")
    __getitem__ = __iter__ = __len__ = _refusal("indexing, len() or a loop over an array")
    __setitem__ = _refusal("an assignment to elements (use np.where)")


def _is_number(operand: Any) -> bool:
    """Whether it takes the type of the array beside it."""
    return isinstance(operand, int | float) and not isinstance(operand, bool)


def _is_beyond(operand: Any, dtype: np.dtype[Any]) -> bool:
    """Whether it is an integer that the type cannot hold. NumPy still compares with it, and clips to it."""
    return type(operand) is int and dtype.kind in "iu" and not np.iinfo(dtype).min <= operand <= np.iinfo(dtype).max


def _is_weak(operand: Any) -> bool:
    return operand.expression.is_weak if isinstance(operand, Traced) else _is_number(operand)


def _narrowed(operands: Sequence[Any]) -> Sequence[Any]:
    """Beside float32, NumPy would make float64 of a weak array."""
    if not any(getattr(each, "dtype", None) == np.float32 for each in operands):
        return operands
    return [each.astype(np.float32) if isinstance(each, Traced) and _is_weak(each) else each for each in operands]


def traced(operand: Any, dtype: DTypeLike | None = None) -> Traced:
    """Anything else than a stand-in is a constant."""
    if isinstance(operand, Traced):
        return operand if dtype is None or dtype == operand.dtype else operand.astype(dtype)
    wide = computed(np.asarray(operand).dtype if dtype is None else dtype)
    return Traced.of(Value.of(np.array(operand, wide)))


def _applied(
    formula: Formula,
    in_numpy: Callable[..., Any],
    operands: Sequence[Traced],
    dtype: np.dtype[Any],
    cost: float = 1,
    parameters: tuple[Any, ...] = (),
    is_weak: bool = False,
) -> Traced:
    sources = tuple(operand.expression for operand in operands)
    if (depth := 1 + max(source.depth for source in sources)) > _MOST_DEPTH:
        raise UntraceableError(f"a chain of more than {_MOST_DEPTH} operations")
    shape = np.broadcast_shapes(*(source.shape for source in sources))
    return Traced(Expression(shape, dtype, None, formula, in_numpy, sources, parameters, cost, depth, is_weak))


def _call_ufunc(ufunc: np.ufunc, inputs: Sequence[Any]) -> Any:
    name = ufunc.__name__
    # SciPy's functions are ufuncs too, and anybody's may have a name that we know.
    is_known = any(getattr(home, name, None) is ufunc for home in (np, sys.modules.get("scipy.special")))
    if is_known and name in _IN_OTHER_TERMS:
        return _IN_OTHER_TERMS[name](*inputs)
    if not (is_known and any(name in known for known in ufuncs.UFUNCS.values())):
        raise UntraceableError(f"{name}()")
    if name.startswith("logical_"):
        inputs = [traced(each, np.bool_) for each in inputs]
    is_weak = any(map(_is_weak, inputs)) and all(_is_weak(x) or traced(x).dtype == np.bool_ for x in inputs)
    inputs = _narrowed(inputs)
    given = [(float if isinstance(x, float) else int) if _is_number(x) else traced(x).dtype for x in inputs]
    *taken, result = map(computed, ufunc.resolve_dtypes((*given, None)))
    found = ufuncs.UFUNCS[taken[0].kind].get(name)
    if found is None or len(set(taken)) > 1:
        raise UntraceableError(f"{name}() of {' and '.join(map(str, taken))}")
    if result == np.bool_ and any(_is_beyond(x, taken[0]) for x in inputs):
        array = next(x for x in inputs if isinstance(x, Traced))
        return _full_like(array, ufunc(*(taken[0].type(0) if x is array else x for x in inputs)), result)
    operands = [traced(each, taken[0]) for each in inputs]
    if name == "power":
        exponent = inputs[1]
        if result.kind != "f" and (isinstance(exponent, Traced) or np.any(np.less(exponent, 0))):
            raise UntraceableError("power() of integers, unless the exponent is a constant that is not negative")
        if isinstance(exponent, int | float | np.number) and float(exponent) in _POWERS:
            return traced(_POWERS[float(exponent)](operands[0]))
    return _applied(found.formula, ufunc, operands, result, found.cost, is_weak=is_weak and result != np.bool_)


def _alike(*operands: Any) -> list[Traced]:
    kinds = [(0.0 if isinstance(x, float) else 0) if _is_number(x) else traced(x).dtype for x in operands]
    return [traced(operand, np.result_type(*kinds)) for operand in operands]


def _where(condition: Any, x: Any, y: Any, /) -> Traced:
    operands = [traced(condition, np.bool_), *_alike(*_narrowed([x, y]))]
    return _applied(formulas.select, np.where, operands, operands[1].dtype, is_weak=_is_weak(x) and _is_weak(y))


def _select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    choices = [*choicelist, default]
    *choices, result = choices if all(map(_is_weak, choices)) else _alike(*_narrowed(choices))
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        result = _where(condition, choice, result)
    return result


def _nan_to_num(x: Traced, *, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None) -> Any:
    if x.dtype.kind != "f":
        return x.copy()
    most = float(np.finfo(x.dtype).max)
    choices = nan, most if posinf is None else posinf, -most if neginf is None else neginf
    return _select([np.isnan(x), x == math.inf, x == -math.inf], choices, x)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Traced:
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    x = traced(a)
    if x.dtype.kind == "f" and all(bound is None or _is_number(bound) for bound in (low, high)):
        bounds = x.dtype.type(-math.inf if low is None else low), x.dtype.type(math.inf if high is None else high)
        if bounds[0] <= bounds[1]:  # as a product's epilogue can do it
            return _applied(CLAMP, np.clip, [x], x.dtype, parameters=bounds)
    for bound, keep, outward in ((low, np.maximum, -1), (high, np.minimum, 1)):
        is_open = bound is None or (_is_beyond(bound, x.dtype) and bound * outward > 0)
        x = x.copy() if is_open else _call_ufunc(keep, [x, bound])
    return x


def _round(a: Traced, decimals: int = 0) -> Traced:
    if a.dtype.kind != "f":
        if decimals < 0:
            raise UntraceableError("round() of integers to a negative number of decimals")
        return a.copy()
    unit = 10.0 ** abs(decimals)
    return traced(np.rint(a * unit) / unit if decimals > 0 else np.rint(a / unit) * unit if decimals else np.rint(a))


def _full_like(a: Traced, fill_value: Any, dtype: DTypeLike | None = None) -> Traced:
    value = traced(fill_value, a.dtype if dtype is None else dtype)
    return _applied(ufuncs.fill, lambda *both: np.broadcast_arrays(*both)[1], [a, value], value.dtype, 0)


_FUNCTIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    np.where: _where,
    np.select: _select,
    np.nan_to_num: _nan_to_num,
    np.clip: _clip,
    np.copy: Traced.copy,
    np.shape: lambda a: a.shape,
    np.ndim: lambda a: a.ndim,
    np.round: _round,
    np.around: _round,
    np.full_like: _full_like,
    np.zeros_like: lambda a, dtype=None: _full_like(a, 0, dtype),
    np.ones_like: lambda a, dtype=None: _full_like(a, 1, dtype),
}
if hasattr(np, "astype"):  # since NumPy 2
    _FUNCTIONS[np.astype] = Traced.astype
