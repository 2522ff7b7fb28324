"""Brings the kernels that a plan needs into the process: from the cache, or else from the compiler."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeAlias

from ..jit import Kernel, KernelTypeError, loader
from ..jit.arguments import TupleKind, describe
from ..jit.forking import fork_lock
from ..jit.steps import Call, Step
from ..jit.system import ERASE_LINE
from .program import StepError

Kind: TypeAlias = tuple[Kernel, TupleKind]
Needs: TypeAlias = dict[Kind, Any]  # with the owner of a step that needs each


def needs_of(steps: Iterable[Step]) -> Needs:
    calls = [step for step in steps if isinstance(step, Call)]
    return {(kernel, call.signature): call.owner for call in calls for kernel in (call.kernel, *call.relatives)}


def load_kernels(needs: Needs, checked: bool) -> dict[Kind, str]:
    """Return their keys."""
    checked = checked or loader.ALWAYS_CHECKED
    keys = {kind: kind[0].key(kind[1], checked) for kind in needs}
    if all(map(loader.find, keys.values())):
        return keys

    def compile_one(kind: Kind) -> bytes:
        try:
            return kind[0].compile(kind[1], checked)
        except KernelTypeError as error:
            raise StepError(repr(needs[kind]), kind[0].name) from error

    with fork_lock:
        from ..jit.parallel import in_parallel

        missing = list({key: kind for kind, key in keys.items() if not loader.find(key)}.items())
        # Those with many arguments take longest, and should not be left for last.
        missing.sort(key=lambda each: -len(describe(each[1][1])))
        with _progress(len(missing)) as advance:

            def deliver(number: int, code: bytes) -> None:
                loader.add(missing[number][0], code)
                advance()

            in_parallel([functools.partial(compile_one, kind) for _, kind in missing], deliver)
    return keys


@contextlib.contextmanager
def _progress(total: int) -> Iterator[Callable[[], None]]:
    shown, done = sys.stderr is not None and sys.stderr.isatty(), iter(range(total + 1))

    def show(text: str) -> None:
        if shown:
            print(f"{ERASE_LINE}{text}", end="", file=sys.stderr, flush=True)

    def advance() -> None:
        show(f"litejit: compiling kernels, once for this machine ({next(done)} of {total})")

    try:
        advance()
        yield advance
    finally:
        show("")
