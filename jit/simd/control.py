"""Run-time control flow inside an inline function."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, TypeVar, overload

from .. import cpu, trace
from ..llvm_ir import ir
from ..trace import INT64, Operand, Vector, as_value, builder, inline
from .lanes import concatenate, split

_Nest = TypeVar("_Nest")


@contextlib.contextmanager
def when(condition: Operand) -> Iterator[None]:
    """Run the body's stores only if a run-time condition holds. Its values must not be used after it."""
    with builder().if_then(as_value(condition).ir):
        yield


@inline
def require(condition: Operand, message: str) -> None:
    """Fail the kernel with a ValueError unless the condition holds."""
    with builder().if_then((~as_value(condition)).ir, likely=False):
        trace.emitter().raise_error(ValueError, message)


def opaque(value: Vector, in_order: bool = False) -> Vector:
    """The same value, with its origin hidden from LLVM. Those `in_order` also keep their order."""
    if value.lanes * value.dtype.itemsize > cpu.VECTOR_BYTES:
        parts = split(value, cpu.VECTOR_BYTES // value.dtype.itemsize)
        return concatenate(*(opaque(part, in_order) for part in parts))
    register = "r" if not value.lanes else "w" if cpu.NEON else "v"
    barrier = ir.InlineAsm(ir.FunctionType(value.ir.type, [value.ir.type]), "", f"={register},0", side_effect=in_order)
    return value.like(builder().call(barrier, [value.ir]))


def _leaves(nest: Any) -> list[Vector]:
    if isinstance(nest, tuple | list):
        return [leaf for item in nest for leaf in _leaves(item)]
    return [] if nest is None else [as_value(nest)]


def _rebuilt(nest: Any, leaves: Iterator[Vector]) -> Any:
    if isinstance(nest, tuple | list):
        items = [_rebuilt(item, leaves) for item in nest]
        return type(nest)(*items) if hasattr(nest, "_fields") else type(nest)(items)
    return None if nest is None else next(leaves)


def _phis(nest: _Nest, *incoming: tuple[list[Vector], Any]) -> tuple[_Nest, list[Vector]]:
    merged = [leaf.like(builder().phi(leaf.ir.type)) for leaf in incoming[0][0]]
    for leaves, block in incoming:
        _feed(merged, leaves, block)
    return _rebuilt(nest, iter(merged)), merged


def _feed(phis: list[Vector], leaves: list[Vector], block: Any) -> None:
    for phi, leaf in zip(phis, leaves, strict=True):
        if (phi.dtype, phi.lanes) != (leaf.dtype, leaf.lanes):
            raise TypeError(f"a carried value changes from {phi.dtype} x {phi.lanes} to {leaf.dtype} x {leaf.lanes}")
        phi.ir.add_incoming(leaf.ir, block)


@overload
def loop(
    start: Operand, stop: Operand, step: Operand, body: Callable[[Vector], object], *, at_least_once: bool = False
) -> None: ...
@overload
def loop(
    start: Operand,
    stop: Operand,
    step: Operand,
    body: Callable[[Vector, Vector], Vector],
    carry: Operand,
    at_least_once: bool = False,
) -> Vector: ...
@overload
def loop(
    start: Operand,
    stop: Operand,
    step: Operand,
    body: Callable[[Vector, _Nest], _Nest],
    carry: _Nest,
    at_least_once: bool = False,
) -> _Nest: ...
def loop(
    start: Operand,
    stop: Operand,
    step: Operand,
    body: Callable[..., Any],
    carry: Any = None,
    at_least_once: bool = False,
) -> Any:
    """A run-time `for` over a rising range: `body(i)`, or `carry = body(i, carry)` on nested lists of values.

    LLVM neither unrolls nor vectorises it.
    """
    emit = builder()
    state = as_value(start).astype(INT64), carry
    entry = _leaves(state), emit.block
    head, inside, done = (emit.append_basic_block(name) for name in ("loop", "loop.body", "loop.done"))
    emit.branch(head)
    emit.position_at_end(head)
    (index, current), phis = _phis(state, entry)
    emit.cbranch(as_value(at_least_once or index < stop).ir, inside, done)
    emit.position_at_end(inside)
    following = body(index) if carry is None else body(index, current)
    _feed(phis, _leaves((index + step, None if carry is None else following)), emit.block)
    if at_least_once:
        last = emit.append_basic_block("loop.last")
        emit.cbranch((index + step < stop).ir, head, last).set_metadata("llvm.loop", _as_written(emit.module))
        with emit.goto_block(done):
            emit.unreachable()
        emit.position_at_end(last)
        return following
    emit.branch(head).set_metadata("llvm.loop", _as_written(emit.module))
    emit.position_at_end(done)
    return current


def _as_written(module: "ir.Module") -> Any:
    hints = [["llvm.loop.unroll.disable"], ["llvm.loop.isvectorized", ir.IntType(32)(1)]]
    operands = [module.add_metadata(hint) for hint in hints]
    node = ir.MDValue(module, [], name=str(len(module.metadata)))
    node.operands = (node, *operands)  # a loop's identity refers to itself
    return node


@overload
def branch(condition: Operand, if_true: Callable[[], Operand], if_false: Callable[[], Operand]) -> Vector: ...
@overload
def branch(condition: Operand, if_true: Callable[[], _Nest], if_false: Callable[[], _Nest]) -> _Nest: ...
def branch(condition: Operand, if_true: Callable[[], Any], if_false: Callable[[], Any]) -> Any:
    """A run-time `if` whose arms return alike nests of values, or None."""
    emit, arms = builder(), []
    with emit.if_else(as_value(condition).ir) as blocks:
        for block, arm in zip(blocks, (if_true, if_false), strict=True):
            with block:
                result = arm()
                arms.append((_leaves(result), emit.block))
    return _phis(result, *arms)[0]
