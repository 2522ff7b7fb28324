"""A user's kernel, in whose plain loops the float32 functions of `math` are our vector forms.

LLVM vectorises a loop around a call if the callee names a twin for each width. So the functions are only declared
while the loops are optimised, and are defined and inlined afterwards. Every width gives the same bits.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from ..jit import LANES, Kernel, Vector, cache, cpu, simd, trace
from ..jit.arguments import TupleKind
from ..jit.fingerprint import Fingerprint
from ..jit.llvm_ir import ir
from ..jit.loader import ENTRY
from .elementwise.special_functions import expm1, log1p
from .maths.vector_math import cos, erf, exp, log, sin, tanh

_FORMS = {"exp": exp, "expm1": expm1, "log": log, "log1p": log1p, "tanh": tanh, "erf": erf, "sin": sin, "cos": cos}
_WIDTHS = tuple(lanes for lanes in (4, 8, 16) if lanes <= LANES)
_FLOAT32 = np.dtype(np.float32)

# An index that may be negative counts from the end, and such a loop cannot load whole vectors. A part's never is.
_ENTRY_WITH_BOUNDS = f"""
declare i64 @litejit.body(ptr, i64, i64, i64)
define i64 @{ENTRY}(ptr %words, i64 %start, i64 %stop, i64 %worker) {{
  %first = and i64 %start, {2**62 - 1}
  %last = and i64 %stop, {2**62 - 1}
  %failure = call i64 @litejit.body(ptr %words, i64 %first, i64 %last, i64 %worker)
  ret i64 %failure
}}
"""


def _declarations(callers: dict[str, str]) -> str:
    """Has each of Numba's symbols call the scalar form of its function."""
    lines, twins = [], []
    for name in dict.fromkeys(callers.values()):
        variants = ",".join(f"_ZGV_LLVM_N{lanes}v_litejit.{name}.0(litejit.{name}.{lanes})" for lanes in _WIDTHS)
        pure = "memory(none) nounwind willreturn speculatable"
        lines.append(f'declare float @litejit.{name}.0(float) {pure} "vector-function-abi-variant"="{variants}"')
        lines += [f"declare <{n} x float> @litejit.{name}.{n}(<{n} x float>) {pure}" for n in _WIDTHS]
        twins += [f"ptr @litejit.{name}.{lanes}" for lanes in _WIDTHS]
    for symbol, name in callers.items():
        body = f"%y = call float @litejit.{name}.0(float %x) ret float %y"
        lines.append(f"define float @litejit.{symbol}(float %x) alwaysinline {{ {body} }}")
    return "\n".join([*lines, f"@llvm.compiler.used = appending global [{len(twins)} x ptr] [{', '.join(twins)}]"])


def _definitions(names: list[str]) -> str:
    module = ir.Module()
    for name in names:
        for lanes in (0, *_WIDTHS):
            kind = trace.ir_type(_FLOAT32, lanes)
            function = ir.Function(module, ir.FunctionType(kind, [kind]), f"litejit.{name}.{lanes}")
            function.attributes.add("alwaysinline")
            builder = ir.IRBuilder(function.append_basic_block())
            with trace.emitting(trace.Emitter(builder, False, lambda kind, message: None)):
                result = _FORMS[name](simd.splat(Vector(function.args[0], _FLOAT32, lanes), lanes=lanes or 1))
                builder.ret((result if lanes else result[0]).ir)
    return str(module)


def _vectorise(module: Any, optimise: Callable[[Any], None]) -> None:
    def link(text: str) -> None:
        addition = cpu.llvm().parse_assembly(text)
        addition.triple, addition.data_layout = module.triple, module.data_layout
        module.link_in(addition)

    module.get_function(ENTRY).name = "litejit.body"
    link(_ENTRY_WITH_BOUNDS)
    spellings = {symbol: name for name in _FORMS for symbol in (f"{name}f", f"llvm.{name}.f32")}
    callers = {each.name: spellings[each.name] for each in module.functions if each.name in spellings}
    if not callers:
        return
    for symbol in callers:
        module.get_function(symbol).name = f"litejit.{symbol}"
    link(_declarations(callers))
    optimise(module)
    link(_definitions(sorted(set(callers.values()))))
    module.get_global_variable("llvm.compiler.used").name = "litejit.twins"  # which lets the optimiser drop them


@functools.cache
def _digest() -> str:
    return Fingerprint(_vectorise).digest


class UserKernel(Kernel):
    rewrite = staticmethod(_vectorise)

    def key(self, signature: TupleKind, checked: bool) -> str:
        return cache.key_for(f"{super().key(signature, checked)} {_digest()}")
