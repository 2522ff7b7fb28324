"""The kinds of CPU that a cache can be filled for on another machine, and how a device recognises such a cache.

Its keys hold nothing that the two machines need not share. The target's name and the text of our sources stand in
for the CPU, the files' times, the bytecode and the compiler's version.
"""

import os
from _blake2 import blake2b  # hashlib's own; importing that would load OpenSSL on every start
from collections.abc import Iterator

from . import cache, system

ROOT = os.path.dirname(os.path.dirname(__file__))
# Those that plans and kernels are made from.
PACKAGES = ("builtin_ops", "compiler", "custom_ops", "interpreter", "ir", "jit", "kernels", "opkit", "schema")
VARIABLE = "LITEJIT_CROSS_TARGET"  # set for the process that fills such a cache


class Target:
    def __init__(self, machine: str, cpu: str, features: str, needs: str) -> None:
        """`needs` is what the device must report."""
        self.machine, self.cpu, self.features, self.needs = machine, cpu, features, needs
        self.triple = f"{machine}-unknown-linux-gnu"

    def suits_this_machine(self) -> bool:
        if self.machine == "x86_64":
            return set(self.needs.split()) <= system.x86_features()
        return self.needs.split() == system.arm_features()  # a Pi 5 is better off compiling than with a Pi 4's code


# A core's name serves to schedule for it. What else it implies is turned off, as other cores take the same code.
_BASELINE = "+neon,-fullfp16,-rcpc,-sve"
_AVX2, _AVX512 = "avx2 fma f16c bmi1 bmi2 movbe abm", "avx512f avx512bw avx512cd avx512dq avx512vl avx512_vnni"
# A device takes the first that suits it and that its cache was filled for.
TARGETS = {
    "i8mm": Target("aarch64", "neoverse-v1", f"{_BASELINE},-bf16,+dotprod,+i8mm", "dotprod i8mm"),
    "pi5": Target("aarch64", "cortex-a76", f"{_BASELINE},+dotprod", "dotprod"),
    "pi4": Target("aarch64", "cortex-a72", _BASELINE, ""),
    "pi3": Target("aarch64", "cortex-a53", _BASELINE, ""),
    "avx512": Target(
        "x86_64",
        "x86-64-v4",
        "+avx2,+fma,+f16c,+avx512f,+avx512bw,+avx512dq,+avx512vl,+avx512vnni",
        f"{_AVX2} {_AVX512}",
    ),
    "avx2": Target("x86_64", "x86-64-v3", "+avx2,+fma,+f16c", _AVX2),
}


def _sources(folder: str) -> Iterator[bytes]:
    for name in sorted(os.listdir(folder)):
        path = os.path.join(folder, name)
        if name.endswith(".py"):
            with open(path, "rb") as file:
                yield blake2b(name.encode() + file.read().replace(b"\r\n", b"\n")).digest()
        elif name != "__pycache__" and os.path.isdir(path):
            yield from _sources(path)


def _stamp(name: str) -> str:
    sources = [digest for package in PACKAGES for digest in _sources(os.path.join(ROOT, package))]
    return blake2b(name.encode() + b"".join(sources)).hexdigest()


def _label(name: str) -> str:
    return cache.key_for(f"target {name}")


def _choose() -> tuple[Target, str] | tuple[None, None]:
    if name := os.environ.get(VARIABLE):
        return TARGETS[name], _stamp(name)
    if system.LINUX and not {"NUMBA_CPU_NAME", "NUMBA_CPU_FEATURES", "LITEJIT_CROSS_TRIPLE"} & os.environ.keys():
        for name, target in TARGETS.items():
            stamp = cache.load(_label(name)) if target.machine == system.MACHINE else None
            if stamp and target.suits_this_machine() and stamp.decode() == _stamp(name):
                return target, stamp.decode()
    return None, None


# Both are None unless this process fills such a cache, or has found one that suits it.
TARGET, STAMP = _choose()
IS_CROSS = bool(os.environ.get(VARIABLE))  # kernels are compiled and stored, and none can run


def label_cache() -> str:
    """Say in the cache what it is filled for. Return that entry's key."""
    assert STAMP
    cache.store(key := _label(os.environ[VARIABLE]), STAMP.encode())
    return key
