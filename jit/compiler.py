"""Compiles a kernel to object code: Numba turns it and its helpers into IR, and LLVM optimises the whole once."""

import contextlib
import functools
import re
from collections.abc import Callable, Collection, Iterator
from typing import Any

import llvmlite.binding as llvm
import numpy as np
from llvmlite import ir
from numba.core import codegen, compiler, errors, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.np import numpy_support

from . import cpu
from .arguments import PART, ArrayKind, Kind, Part, TupleKind, describe
from .compiled import Kernel, KernelTypeError, Rewrite
from .fingerprint import Fingerprint
from .loader import ENTRY, packaged
from .numba_bridge import TARGET, TYPING, callable_type, make_array, make_tuple
from .rounding import ceil_div

_WORD = ir.IntType(64)
_MACHINE = cpu.target_machine()


class _UnoptimisedLibrary(codegen.CPUCodeLibrary):  # type: ignore[misc]
    """Collects IR. Numba's own library would optimise and assemble every helper on its own."""

    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class _Unit:
    """The functions compiled for the kernel at hand. They are not kept, as a helper's globals may change."""

    checked = False
    results: dict[Any, Any]


_unit = _Unit()
_subroutines: dict[Any, Any] = {}  # the parts of Numba's library that were compiled with a kernel's flags


def _compile_function(function: Callable[..., Any], kinds: tuple[Any, ...]) -> Any:
    if (function, kinds) not in _unit.results:
        _unit.results[function, kinds] = None
        flags = compiler.Flags()
        flags.nrt = False  # so a kernel cannot allocate
        flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = flags.forceinline = True
        flags.error_model = "numpy"
        flags.boundscheck = _unit.checked
        library = _UnoptimisedLibrary(TARGET.codegen(), function.__name__)
        try:
            result = compiler.compile_extra(TYPING, TARGET, function, kinds, None, flags, {}, library)
        finally:
            del _unit.results[function, kinds]
        _unit.results[function, kinds] = result
    if _unit.results[function, kinds] is None:
        raise errors.TypingError(f"{function.__name__} calls itself, and a kernel cannot recurse")
    return _unit.results[function, kinds]


@functools.cache
def _helper_type(function: Callable[..., Any]) -> Any:
    """The Numba type through which a kernel calls a plain Python function."""

    @functools.wraps(function)  # for Numba's messages
    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        result = _compile_function(function, signature.args)
        context.add_linking_libs([result.library])
        return context.call_internal(builder, result.fndesc, result.signature, values)

    def result_type(kinds: tuple[Any, ...]) -> Any:
        return _compile_function(function, kinds).signature.return_type

    return callable_type(lower, function, result_type, lower, literals=False)


@contextlib.contextmanager
def _isolated(helpers: Collection[Callable[..., Any]]) -> Iterator[None]:
    """Keep what is compiled for a kernel apart from the user's own Numba code. The compiler lock must be held.

    Numba compiles a callee with its caller's flags, and keeps the result for every later caller. So a kernel calls
    a copy of each `@numba.njit` function, which also sees today's values of its globals.
    """
    numbas_type, numbas_subroutines = TYPING.resolve_value_type, TARGET.cached_internal_func
    copies: dict[Any, Any] = {}

    def copy_of(original: Any) -> Any:
        if type(original) is tuple or hasattr(type(original), "_fields"):
            return tuple.__new__(type(original), map(copy_of, original))
        if not isinstance(original, CPUDispatcher):
            return original
        if original not in copies:
            copy = copies[original] = CPUDispatcher(original.py_func, original.locals, original.targetoptions)
            if not original._can_compile:
                for signature in original.nopython_signatures:
                    copy.compile(signature)
                copy.disable_compile()
        return copies[original]

    def value_type(value: Any) -> Any:
        if isinstance(value, Kernel):
            return _helper_type(value.function)
        try:
            return numbas_type(copy_of(value))
        except ValueError:
            if any(value is helper for helper in helpers):
                return _helper_type(value)
            raise

    TYPING.resolve_value_type, TARGET.cached_internal_func = value_type, _subroutines
    try:
        yield
    finally:
        del TYPING.resolve_value_type
        TARGET.cached_internal_func = numbas_subroutines


def _unpack(builder: Any, kind: Kind, words: Iterator[Any]) -> tuple[Any, Any]:
    """Read one argument from the block, as a Numba type and value."""
    if kind is None:
        return types.none, TARGET.get_dummy_value()
    if isinstance(kind, TupleKind):
        return make_tuple(TARGET, builder, [_unpack(builder, item, words) for item in kind.items], kind.named)
    if isinstance(kind, ArrayKind):
        array = types.Array(numpy_support.from_dtype(np.dtype(kind.dtype)), kind.ndim, "C", not kind.writable)
        pointer = builder.load(builder.bitcast(next(words), ir.IntType(8).as_pointer().as_pointer()))
        return array, make_array(TARGET, builder, array, pointer, [builder.load(next(words)) for _ in range(kind.ndim)])
    if kind == PART:
        return make_tuple(TARGET, builder, [(types.int64, value) for value in builder.function.args[1:]], Part)
    scalar = numpy_support.from_dtype(np.dtype(kind))
    pointer, *_ = [next(words) for _ in range(ceil_div(np.dtype(kind).itemsize, 8))]
    return scalar, TARGET.unpack_value(
        builder, scalar, builder.bitcast(pointer, TARGET.get_data_type(scalar).as_pointer())
    )


def _link_with_entry(function: Callable[..., Any], signature: TupleKind) -> Any:
    library = _UnoptimisedLibrary(TARGET.codegen(), ENTRY)
    module = library.create_ir_module(ENTRY)
    entry = ir.Function(module, ir.FunctionType(_WORD, [_WORD.as_pointer(), _WORD, _WORD, _WORD]), ENTRY)
    builder = ir.IRBuilder(entry.append_basic_block())
    words = (builder.gep(entry.args[0], [_WORD(at)]) for at in range(1 << 30))
    arguments = [_unpack(builder, kind, words) for kind in signature.items]
    result = _compile_function(function, tuple(kind for kind, _ in arguments))
    if result.signature.return_type != types.none:
        raise errors.TypingError("it returns a value; a kernel writes into its output arrays and returns None")
    values = [value for _, value in arguments]
    status, _ = TARGET.call_internal_no_propagate(builder, result.fndesc, result.signature, values)
    builder.ret(builder.select(status.is_error, builder.ptrtoint(status.excinfoptr, _WORD), _WORD(0)))
    library.add_ir_module(module)
    library.add_linking_library(result.library)
    library.finalize()
    return library._final_module


def _optimise(module: Any) -> None:
    module.triple, module.data_layout = cpu.TRIPLE, str(_MACHINE.target_data)
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name != ENTRY and not symbol.name.startswith("llvm."):
            symbol.linkage = "internal"
    tuning = llvm.create_pipeline_tuning_options(speed_level=3)
    tuning.loop_vectorization = True
    tuning.slp_vectorization = False
    passes = llvm.create_pass_builder(_MACHINE, tuning)
    passes.getModulePassManager().run(module, passes)


def _explain(error: Exception) -> str:
    text = re.sub(r"\x1b\[[0-9;]*m|Failed in nopython mode pipeline \(step: [^)]*\)\n", "", str(error)).strip()
    if re.search(r"setitem\(readonly|Cannot modify readonly|store into a readonly", text):
        return f"it writes to an input, or to an array that is not from state_array(); both are read-only\n\n{text}"
    if text.startswith("Signature mismatch"):
        return f"{text}; node.run_parallel() passes a Part first, and node.run() does not"
    if re.search(r"NRT required|Only accept returning of array", text):
        cause = "it allocates memory, as arithmetic on whole arrays and `a[:] = b` do, or formats a message"
        return f"{cause}; use node.scratch(), loops and constant messages\n\n{text}"
    return text


def optimised_module(function: Callable[..., Any], signature: TupleKind, checked: bool, rewrite: Rewrite = None) -> Any:
    with global_compiler_lock, _isolated(Fingerprint(function).helpers):
        _unit.checked, _unit.results = checked, {}
        try:
            module = _link_with_entry(function, signature)
            if rewrite:
                rewrite(module, _optimise)
            _optimise(module)
            if any(symbol.name.startswith("numba.dynamic.globals") for symbol in module.global_variables):
                raise errors.TypingError("it holds an address, such as a large global array's; pass it as an argument")
            # Such code needs objects that only Numba's own loader supplies, and without them it hangs.
            if any(symbol.name == "numba_gil_ensure" for symbol in module.functions):
                raise errors.TypingError("it calls into Python, as print() does; a kernel runs without Python")
        except (errors.NumbaError, errors.UnsupportedBytecodeError, TypeError) as error:
            message = f"kernel {function.__name__}{describe(signature)} does not compile: {_explain(error)}"
            raise KernelTypeError(message) from None
        finally:
            _unit.results = {}
        return module


def assembly(function: Callable[..., Any], signature: TupleKind) -> str:
    text: str = _MACHINE.emit_assembly(optimised_module(function, signature, checked=False))
    return text


def compile_kernel(function: Callable[..., Any], signature: TupleKind, checked: bool, rewrite: Rewrite = None) -> bytes:
    module = optimised_module(function, signature, checked, rewrite)
    declared = [symbol.name for symbol in (*module.functions, *module.global_variables) if symbol.is_declaration]
    return packaged(_MACHINE.emit_object(module), [name for name in declared if not name.startswith("llvm.")])
