"""A user's kernel, in whose plain loops the functions of `math` on float32 values are our vector forms.

LLVM vectorises a loop around a call if the callee names a twin for each width. So the functions are only declared
while the loops are optimised, and are defined and inlined afterwards. Every width gives the same bits.
"""

import functools
import re
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from ..jit import LANES, Kernel, Vector, cache, cpu, simd, trace
from ..jit.arguments import TupleKind
from ..jit.fingerprint import Fingerprint
from ..jit.llvm_ir import ir
from ..jit.loader import ENTRY
from .elementwise.special_functions import expm1, log1p
from .maths import wide_math
from .maths.vector_math import cos, erf, exp, log, sin, tanh

# By the C library's names, in which an `f` stands for float32.
_NARROW = {
    "expf": exp, "expm1f": expm1, "logf": log, "log1pf": log1p, "tanhf": tanh, "erff": erf, "sinf": sin, "cosf": cos,
}  # fmt: skip
_WIDE = {name[:-1]: getattr(wide_math, name[:-1]) for name in _NARROW}
_WIDTHS = tuple(lanes for lanes in (4, 8, 16) if lanes <= LANES)
_LOCAL = r'%(?:"[^"]*"|[-\w.$]+)'  # a value's name in LLVM's text

# An index that may be negative counts from the end, and such a loop cannot load whole vectors. A part's never is.
_ENTRY_WITH_BOUNDS = f"""
declare i64 @litejit.body(ptr, i64, i64, i64)
declare i64 @llvm.smax.i64(i64, i64)
define i64 @{ENTRY}(ptr %words, i64 %start, i64 %stop, i64 %worker) {{
  %end = call i64 @llvm.smax.i64(i64 %stop, i64 0)
  %first = and i64 %start, {2**62 - 1}
  %last = and i64 %end, {2**62 - 1}
  %failure = call i64 @litejit.body(ptr %words, i64 %first, i64 %last, i64 %worker)
  ret i64 %failure
}}
"""


def _called_function(symbol: str) -> str:
    """The C library's name for what Numba calls, which may be an intrinsic."""
    return re.sub(r"^llvm\.(\w+)\.(?:(f)32|f64)$", r"\1\2", symbol)


def _link(module: Any, text: str) -> None:
    addition = cpu.llvm().parse_assembly(text)
    addition.triple, addition.data_layout = module.triple, module.data_layout
    module.link_in(addition)


def _inlined(module: Any) -> str:
    """The text of the module, with its helpers inlined and its variables in registers, and its loops still scalar."""
    llvm = cpu.llvm()
    tuning = llvm.create_pipeline_tuning_options(speed_level=1)
    tuning.loop_vectorization = tuning.loop_unrolling = tuning.slp_vectorization = False
    passes, copy = llvm.create_pass_builder(cpu.target_machine(), tuning), module.clone()
    passes.getModulePassManager().run(copy, passes)
    return str(copy)


def _widened_values(function: str) -> set[str]:
    """The float64 values in a function's text that are computed from float32 ones."""
    found = set(re.findall(rf"({_LOCAL}) = fpext ", function))
    arithmetic = re.findall(rf"({_LOCAL}) = (?:fadd|fsub|fmul|fdiv|frem|fneg|phi|select|.*call) (.*double.*)", function)
    sources = {name: set(re.findall(_LOCAL, rest)) for name, rest in arithmetic}
    while more := {name for name in sources.keys() - found if sources[name] & found}:
        found |= more
    return found


def _rename_widened_calls(module: Any) -> dict[str, str]:
    """Numba makes float64 of `x[i] + 1`. Other float64 calls stay: `log(8) / log(2)` relies on the C library."""
    callers = dict[str, str]()

    def rename(widened: set[str], call: re.Match[str]) -> str:
        if (name := _called_function(call[1])) not in _WIDE or call[2] not in widened:
            return call[0]
        callers[f"litejit.{name}"] = name
        return f"@litejit.{name}(double {call[2]})"

    text = "\ndefine ".join(
        re.sub(rf"@([\w.]+)\(double [\w ]*({_LOCAL})\)", functools.partial(rename, _widened_values(function)), function)
        for function in _inlined(module).split("\ndefine ")
    )
    if callers:  # llvmlite cannot change a call, so the text supersedes all that the module defines
        for symbol in (*module.functions, *module.global_variables):
            if not (symbol.is_declaration or symbol.name.startswith("llvm.")):
                symbol.linkage = "internal"
        _link(module, "\n".join([text, *(f"declare double @{symbol}(double)" for symbol in callers)]))
    return callers


def _declarations(callers: dict[str, str]) -> str:
    """Has each symbol call the scalar form of its function."""
    lines, twins = [], []
    for name in dict.fromkeys(callers.values()):
        real, pure = "double" if name in _WIDE else "float", "memory(none) nounwind willreturn speculatable"
        variants = ",".join(f"_ZGV_LLVM_N{lanes}v_litejit.{name}.0(litejit.{name}.{lanes})" for lanes in _WIDTHS)
        lines.append(f'declare {real} @litejit.{name}.0({real}) {pure} "vector-function-abi-variant"="{variants}"')
        lines += [f"declare <{n} x {real}> @litejit.{name}.{n}(<{n} x {real}>) {pure}" for n in _WIDTHS]
        twins += [f"ptr @litejit.{name}.{lanes}" for lanes in _WIDTHS]
        body = f"%y = call {real} @litejit.{name}.0({real} %x) ret {real} %y"
        symbols = [symbol for symbol in callers if callers[symbol] == name]
        lines += [f"define {real} @{symbol}({real} %x) alwaysinline {{ {body} }}" for symbol in symbols]
    return "\n".join([*lines, f"@llvm.compiler.used = appending global [{len(twins)} x ptr] [{', '.join(twins)}]"])


def _definitions(names: Iterable[str]) -> str:
    module = ir.Module()
    for name in names:
        form, dtype = (_WIDE[name], np.dtype("float64")) if name in _WIDE else (_NARROW[name], np.dtype("float32"))
        for lanes in (0, *_WIDTHS):
            kind = trace.ir_type(dtype, lanes)
            function = ir.Function(module, ir.FunctionType(kind, [kind]), f"litejit.{name}.{lanes}")
            function.attributes.add("alwaysinline")
            builder = ir.IRBuilder(function.append_basic_block())
            with trace.emitting(trace.Emitter(builder, False, lambda kind, message: None)):
                result = form(simd.splat(Vector(function.args[0], dtype, lanes), lanes=lanes or 1))
                builder.ret((result if lanes else result[0]).ir)
    return str(module)


def _vectorise(module: Any, optimise: Callable[[Any], None]) -> None:
    module.get_function(ENTRY).name = "litejit.body"
    _link(module, _ENTRY_WITH_BOUNDS)
    called = {each.name: _called_function(each.name) for each in module.functions}
    callers = {}
    for symbol, name in called.items():
        if name in _NARROW:
            module.get_function(symbol).name = f"litejit.{symbol}"
            callers[f"litejit.{symbol}"] = name
    if any(name in _WIDE for name in called.values()):
        callers |= _rename_widened_calls(module)
    if callers:
        _link(module, _declarations(callers))
        optimise(module)
        _link(module, _definitions(sorted(set(callers.values()))))
        module.get_global_variable("llvm.compiler.used").name = "litejit.twins"  # which lets the optimiser drop them


@functools.cache
def _digest() -> str:
    return Fingerprint(_vectorise).digest


class UserKernel(Kernel):
    rewrite = staticmethod(_vectorise)

    def key(self, signature: TupleKind, checked: bool) -> str:
        return cache.key_for(f"{super().key(signature, checked)} {_digest()}")
