"""The CPU that kernels are compiled for, and the vector widths that follow from it."""

import importlib
import os
from typing import Any

from . import cache, interrupts, system, targets

# LLVM knows what a CPU name implies but has no call that tells, so the common narrower settings are listed.
_AVX2_CPUS = ("haswell", "broadwell", "skylake", "core-avx2", "x86-64-v3", "znver1", "znver2", "znver3")


def compiler_module(name: str) -> Any:
    """A device that starts from a target's cache need not have the compiler."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        cause = "the cache holds no code for this model, CPU and litejit, or the model has a user's kernel"
        raise ModuleNotFoundError(f"{error}, which is needed because {cause}") from None


def llvm() -> Any:
    """LLVM, which takes long enough to load that it waits until something must be compiled."""
    return compiler_module("llvmlite.binding")


def llvmlite_version() -> str:
    return str(compiler_module("llvmlite").__version__)


def _host() -> list[str]:
    """LLVM's triple, name and features for this machine, remembered under the CPU's identity."""
    identity = repr((*known, llvmlite_version())) if (known := system.cpu_identity()) else None
    facts = cache.load(cache.key_for(identity)) if identity else None
    if facts is None:
        with interrupts.deferred():
            binding = llvm()
            features = binding.get_host_cpu_features().flatten()
            facts = f"{binding.get_process_triple()} {binding.get_host_cpu_name()} {features}".encode()
        if identity:
            cache.store(cache.key_for(identity), facts)
    triple, name, features = facts.decode().split(" ")
    flags = [*filter(None, features.split(",")), *(f"+{feature}" for feature in system.arm_features())]
    return [system.kernel_triple(triple), name, ",".join(dict.fromkeys(flags))]


if targets.TARGET:
    TRIPLE, NAME, FEATURES = targets.TARGET.triple, targets.TARGET.cpu, targets.TARGET.features
else:
    _HOST_TRIPLE, _HOST_NAME, _HOST_FEATURES = _host()
    TRIPLE = os.environ.get("LITEJIT_CROSS_TRIPLE") or _HOST_TRIPLE  # code for another triple can be read but not run
    NAME = os.environ.get("NUMBA_CPU_NAME") or _HOST_NAME
    _IS_GENERIC = os.environ.get("NUMBA_CPU_NAME") == "generic"  # LLVM also says so of a core that it does not know
    FEATURES = os.environ.get("NUMBA_CPU_FEATURES", "" if _IS_GENERIC else _HOST_FEATURES)


def _enabled_features() -> frozenset[str]:
    enabled = {"avx2", "fma", "f16c"} if NAME in _AVX2_CPUS else set()
    flags = FEATURES.split(",")
    enabled |= {flag[1:] for flag in flags if flag.startswith("+")}
    enabled -= {flag[1:] for flag in flags if flag.startswith("-")}
    # Turning a base extension off turns off all that is built on it.
    for base, dependents in (("avx", "avx"), ("avx2", "avx512"), ("avx512f", "avx512")):
        if f"-{base}" in flags:
            enabled = {feature for feature in enabled if not feature.startswith(dependents)}
    return frozenset(enabled)


ENABLED = _enabled_features()
X86 = TRIPLE.startswith("x86_64")
NEON = TRIPLE.startswith(("aarch64", "arm64"))
AVX512 = {"avx512f", "avx512bw", "avx512dq", "avx512vl"} <= ENABLED
AVX2 = "avx2" in ENABLED

VECTOR_BYTES = 64 if AVX512 else 32 if AVX2 else 16
REGISTERS = 32 if AVX512 or NEON else 16
LANES = VECTOR_BYTES // 4


def target_machine() -> Any:
    llvm().initialize_all_targets()
    llvm().initialize_all_asmprinters()
    # LLVM applies flags in order, and a late "+avx512bw" would bring back an extension that was turned off.
    flags = sorted(filter(None, FEATURES.split(",")), key=lambda flag: flag.startswith("-"))
    features = ",".join([*flags, "-prefer-256-bit"] if AVX512 else flags)
    target = llvm().Target.from_triple(TRIPLE)
    return target.create_target_machine(cpu=NAME, features=features, opt=3, reloc="pic", codemodel="small")
