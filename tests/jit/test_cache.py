"""The code cache and the loader, each case in processes of its own."""

import os
import platform
import pwd
import resource
import subprocess
import sys

import pytest

from litejit.jit import cache, cpu, system

SCRIPT = """
import math, sys
import numpy as np
from litejit import kernel

@kernel
def compute(x):
    if x[0] < 0:
        raise ValueError("negative")
    x[0] = math.{function}(x[0])

x = np.array([3.0])
compute(x)
assert abs(x[0] - math.{function}(3)) < 1e-12
try:
    compute(-x)
except ValueError as error:
    print(error, "compiled" if "litejit.jit.compiler" in sys.modules else "cached", "llvmlite.binding" in sys.modules)
"""


def start(folder, function="tanh", before=None, **environment):
    environment = {**os.environ, "LITEJIT_CACHE_DIR": str(folder), **environment}
    command = [sys.executable, "-c", SCRIPT.format(function=function)]
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True, preexec_fn=before)


def outcome(process):
    message, source, loaded_llvm = process.communicate()[0].split()
    assert (process.returncode, message) == (0, "negative")
    return source, loaded_llvm == "True"


def test_a_warm_start_loads_neither_numba_nor_llvm(tmp_path):
    assert outcome(start(tmp_path / "cache")) == ("compiled", True)
    assert (tmp_path / "cache").stat().st_mode & 0o077 == 0
    has_own_loader = sys.platform == "linux"
    assert outcome(start(tmp_path / "cache")) == ("cached", not has_own_loader)


def test_code_that_calls_numbas_helpers_is_cached_too(tmp_path):
    assert [outcome(start(tmp_path, "gamma"))[0] for _ in range(2)] == ["compiled", "cached"]


@pytest.mark.parametrize(
    "damage",
    [
        lambda path: path.write_bytes(path.read_bytes()[:-9]),
        lambda path: path.write_bytes(path.read_bytes()[:-1] + b"\1"),
        lambda path: path.chmod(0o666),
    ],
    ids=["cut short", "changed", "writable by others"],
)
def test_a_damaged_entry_is_compiled_again(tmp_path, damage):
    outcome(start(tmp_path))
    for path in tmp_path.iterdir():
        damage(path)
    assert [outcome(start(tmp_path))[0] for _ in range(2)] == ["compiled", "cached"]


def test_another_cpu_does_not_get_this_ones_code(tmp_path):
    outcome(
        start(
            tmp_path, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES="+sse3" if platform.machine() == "x86_64" else "+crc"
        )
    )
    assert outcome(start(tmp_path, NUMBA_CPU_NAME="generic", NUMBA_CPU_FEATURES=""))[0] == "compiled"


def test_an_unwritable_cache_costs_only_the_compile(tmp_path):
    (tmp_path / "file").touch()
    assert outcome(start(tmp_path / "file" / "cache"))[0] == "compiled"


def test_a_full_disk_costs_only_the_compile(tmp_path):
    def fill_the_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100))

    assert outcome(start(tmp_path, before=fill_the_disk, PYTHONDONTWRITEBYTECODE="1"))[0] == "compiled"
    assert not list(tmp_path.iterdir())
    assert [outcome(start(tmp_path))[0] for _ in range(2)] == ["compiled", "cached"]


def test_eight_processes_may_start_at_once(tmp_path):
    for process in [start(tmp_path) for _ in range(8)]:
        outcome(process)
    assert not list(tmp_path.glob("*.partial"))
    assert outcome(start(tmp_path))[0] == "cached"


@pytest.mark.parametrize("relative", [{}, {"XDG_CACHE_HOME": "cache"}, {"HOME": "home"}])
def test_with_no_home_nothing_is_stored(tmp_path, monkeypatch, relative):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", relative)
    monkeypatch.setattr(pwd, "getpwuid", {}.__getitem__)
    cache.store("key", b"code")
    assert cache.load("key") is None and not list(tmp_path.iterdir())
    with pytest.raises(OSError, match="set LITEJIT_CACHE_DIR"):
        cache.directory()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has PR_SET_MDWE")
def test_a_ban_on_executable_memory_is_an_error(tmp_path):
    ban = "import ctypes; assert not ctypes.CDLL(None).prctl(*map(ctypes.c_ulong, (65, 1, 0, 0, 0)))"
    if subprocess.run([sys.executable, "-c", ban], capture_output=True).returncode:
        pytest.skip("this kernel has no PR_SET_MDWE")

    def last_words():
        command = [sys.executable, "-c", ban + SCRIPT.format(function="tanh")]
        environment = {**os.environ, "LITEJIT_CACHE_DIR": str(tmp_path)}
        return subprocess.run(command, env=environment, capture_output=True, text=True).stderr.splitlines()[-1]

    assert "may not make memory executable" in last_words()
    outcome(start(tmp_path))
    assert "may not make memory executable" in last_words()


@pytest.mark.skipif(sys.platform != "linux", reason="elsewhere the CPU is never remembered")
def test_a_cpu_that_shows_fewer_features_is_looked_at_again(tmp_path, monkeypatch):
    monkeypatch.setenv("LITEJIT_CACHE_DIR", str(tmp_path))
    facts = cpu._host()
    monkeypatch.setattr(cpu.llvm(), "get_host_cpu_name", lambda: "narrower")
    assert cpu._host() == facts
    monkeypatch.setattr(system, "feature_words", lambda: [0])
    assert cpu._host()[1] == "narrower"


@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="CPUID is x86's")
def test_cpuid_agrees_with_llvm():
    words, features = system.feature_words(), cpu.llvm().get_host_cpu_features()
    for name, word, bit in (("sse2", 3, 26), ("bmi2", 5, 8), ("sha", 5, 29), ("sse4a", 14, 6), ("lzcnt", 14, 5)):
        assert words[word] >> bit & 1 == features[name]
