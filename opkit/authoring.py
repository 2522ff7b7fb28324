"""`@custom_op`: a NumPy function or an `Op` class becomes an op that an interpreter can be given."""

import functools
import operator
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any, TypeVar

from numpy.typing import DTypeLike

from ..jit import Array, Kernel, padded_zeros
from ..jit.forking import fork_lock
from .function_op import FunctionOp, WithOptions
from .op import Definition, Op

Authored = TypeVar("Authored", bound=Callable[..., Any])


def custom_op(
    name: str,
    *,
    shape: Callable[..., Any] | None = None,
    prepare: Callable[..., None] | None = None,
    pure: bool = False,
    elementwise: bool = False,
    versions: int | Iterable[int] | None = None,
) -> Callable[[Authored], Authored]:
    """Name a function or an `Op` class as an op. Nothing is registered: pass it in `Interpreter(custom_ops=...)`.

    A function takes the inputs as arrays and the options as keyword-only parameters, and returns an array for each
    output. These are for functions, as a class has `prepare` and `pure` of its own:

    - `shape(*inputs, **options)` takes `Tensor`s and returns the output's shape, or a list of shapes for several.
    - `prepare(node, **options)` does that and more, as `Op.prepare` does. Kernels that it binds replace the function.
    - `pure` says that the outputs depend on the inputs alone.
    - `elementwise` says that it is a formula of ufuncs, which is traced and compiled. It needs none of the others.

    `versions` are the op versions that it serves; by default, all.
    """
    if not isinstance(name, str) or not name:
        raise TypeError('custom_op needs the name that the op has in the model: @custom_op("Name")')
    if shape is not None and prepare is not None:
        raise TypeError("give `shape` or `prepare`, not both; `prepare` sets a shape with node.output.resize(shape)")
    if elementwise and (shape or prepare):
        raise TypeError("an elementwise op takes no `shape` or `prepare`; its inputs broadcast to give its shape")
    served = served_versions(versions)

    def decorate(authored: Authored) -> Authored:
        create: Callable[[], Op] = authored
        if isinstance(authored, type):
            _check_class(authored, has_function_keywords=bool(shape or prepare or pure or elementwise))
        elif isinstance(authored, Kernel):
            raise TypeError(f"the kernel {authored.name} is not a whole op; call node.run(kernel, ...) in a `prepare`")
        elif elementwise:
            with fork_lock:
                from .formula_op import FormulaOp  # most programs never need the tracer

            create = functools.partial(FormulaOp, WithOptions(authored))
        else:
            rules = [None if rule is None else WithOptions(rule) for rule in (shape, prepare)]
            create = functools.partial(FunctionOp, WithOptions(authored), *rules, pure=pure)
        # A stand-in carries the name for a ufunc, a bound method, or a function that is already another op.
        is_free = isinstance(authored, type | FunctionType) and not _own_definition(authored)
        named: Any = authored if is_free else _stand_in(authored)
        named._litejit_op = Definition(name, create, served, authored=named)  # noqa: SLF001
        result: Authored = named
        return result

    return decorate


def served_versions(versions: int | Iterable[int] | None) -> list[int] | None:
    if versions is None:
        return None
    return sorted(map(operator.index, versions if isinstance(versions, Iterable) else [versions]))


def _stand_in(authored: Any) -> Any:
    if isinstance(authored, type):
        return type(authored.__name__, (authored,), {"__module__": authored.__module__, "__doc__": authored.__doc__})
    return functools.update_wrapper(functools.partial(authored), authored)


def _check_class(authored: type, has_function_keywords: bool) -> None:
    if not issubclass(authored, Op):
        raise TypeError(f"the class {authored.__name__} must derive from litejit.Op")
    if has_function_keywords:
        raise TypeError(
            "`elementwise`, `shape`, `prepare` and `pure` are for functions; a class defines its own `prepare`"
        )


def state_array(shape: int | Iterable[int], dtype: DTypeLike) -> Array:
    """Zeros that last between invokes. Kernels read and write them in place, where any other array is copied."""
    return padded_zeros(tuple(map(int, shape)) if isinstance(shape, Iterable) else int(shape), dtype)


def _own_definition(item: Any) -> Definition | None:
    """A subclass does not inherit its parent's name."""
    return item if isinstance(item, Definition) else getattr(item, "__dict__", {}).get("_litejit_op")


def definition_of(authored: Any) -> Definition:
    if definition := _own_definition(authored):
        return definition
    raise TypeError(f"{authored!r} is not an op; pass a function or an Op class that is decorated with @custom_op")


def ops_in(module: Any) -> list[Definition]:
    """A module's `OPS` or, without that list, every op in it."""
    found = [item for item in vars(module).values() if _own_definition(item)]
    return [definition_of(item) for item in getattr(module, "OPS", found)]
