"""What differs between systems. These run on each of them, and `.ci/windows` runs them under Wine."""

import ctypes
import math
import os
import subprocess
import sys
import types

import numpy as np
import pytest

from litejit import kernel
from litejit.jit import cache, cpu, elf, system
from litejit.jit.memory import is_padded

on_windows = pytest.mark.skipif(not system.WINDOWS, reason="it is about Windows")
on_posix = pytest.mark.skipif(system.WINDOWS, reason="it stands in for a POSIX C library")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setenv("LITEJIT_CACHE_DIR", str(tmp_path / "caché 模型"))
    return tmp_path / "caché 模型"


def test_entries_come_back_and_can_be_deleted_while_in_use(folder):
    content = bytes(range(256)) * 16 + b"\r\n\x1a\n"  # which text mode would change
    cache.store("code", content)
    assert cache.store_data("data", [content])
    for entry in folder.iterdir():
        os.utime(entry, (1e9, 1e9))
    data = cache.map_data("data")
    assert cache.load("code") == content
    for entry in folder.iterdir():
        assert entry.stat().st_mtime > 1e9
        entry.unlink()
    assert data.tobytes() == content and is_padded(data) and not data.flags.writeable


def test_an_entry_that_others_may_write_is_ignored(folder):
    cache.store("key", b"code")
    assert cache.load("key") == b"code"
    if system.WINDOWS:
        security, descriptor = ctypes.WinDLL("advapi32"), ctypes.c_void_p()
        everyone, access_list = "D:(A;;FA;;;WD)", 4
        assert security.ConvertStringSecurityDescriptorToSecurityDescriptorW(
            everyone, 1, ctypes.byref(descriptor), None
        )
        assert security.SetFileSecurityW(str(folder / "key"), access_list, descriptor)
    else:
        (folder / "key").chmod(0o666)
    assert (folder / "key").read_bytes() and cache.load("key") is None


@on_windows
def test_the_cache_is_in_local_application_data(tmp_path, monkeypatch):
    monkeypatch.delenv("LITEJIT_CACHE_DIR", raising=False)
    monkeypatch.setenv("LOCALAPPDATA", str(tmp_path))
    assert cache.directory() == str(tmp_path / "litejit")


@on_windows
def test_a_second_start_loads_no_compiler(folder):
    script = (
        "import sys, numpy as np; from litejit.interpreter import Interpreter; from litejit.models import Spec, one_op;"
        "x = Spec((1 << 18,)); it = Interpreter(model_content=one_op('TANH', [x], x), num_threads=2);"
        "it.allocate_tensors(); it.invoke(); print('llvmlite.binding' in sys.modules)"
    )
    said = [subprocess.check_output([sys.executable, "-c", script], text=True).strip() for _ in range(2)]
    assert said == ["True", "False"]


def test_a_kernel_calls_the_c_library_and_numbas_helpers():
    @kernel
    def compute(x):
        x[0], x[1], x[2] = math.gamma(x[0]), math.hypot(x[1], x[2]), math.atan2(x[2], x[1])

    for dtype in (np.float32, np.float64):
        compute(x := np.array([4.5, 3, 4], dtype))
        np.testing.assert_allclose(x, [math.gamma(4.5), 5, math.atan2(4, 3)], rtol=1e-6)


def test_a_variadic_call_is_formatted():
    said = []
    callback = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_char_p, *system.VARIADIC)(
        lambda _, text, *arguments: said.append(system.formatted(text, arguments))
    )
    name = ctypes.create_string_buffer(b"axis")
    callback(None, b"%s %d", ctypes.addressof(name), 7, *[0] * (len(system.VARIADIC) - 2))
    assert said == [b"axis 7"]


@on_posix
@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [(0x887, 0, []), (0x119FFF, 0, ["dotprod"]), (0xDFFFFFFF, 0x1F201, ["dotprod", "i8mm"])],
    ids=["Cortex-A72", "Cortex-A76", "Neoverse V1"],
)
def test_arm_features_on_linux(monkeypatch, first, second, expected):
    monkeypatch.setattr(system, "MACHINE", "aarch64")
    monkeypatch.setattr(system, "MACOS", False)
    monkeypatch.setattr(system, "libc", types.SimpleNamespace(getauxval=None))
    monkeypatch.setattr(system, "_capabilities", {16: first, 26: second}.get)
    assert system.arm_features() == expected


@on_posix
def test_arm_features_on_macos_reach_the_target(monkeypatch):
    def sysctlbyname(name, value, *_):
        value._obj.value = name == b"hw.optional.arm.FEAT_DotProd"
        return 0

    monkeypatch.setattr(system, "MACHINE", "arm64")
    monkeypatch.setattr(system, "MACOS", True)
    monkeypatch.setattr(system, "libc", types.SimpleNamespace(sysctlbyname=sysctlbyname))
    monkeypatch.setattr(system, "cpu_identity", lambda: None)
    monkeypatch.setattr(cpu.llvm(), "get_host_cpu_features", cpu.llvm().FeatureMap)  # LLVM finds none there
    assert cpu._host()[2] == "+dotprod"


@pytest.mark.parametrize(
    ("blank", "kind", "inside", "expected"),
    [
        (0x94000000, 283, 0x1FF8, 0x97FFFFFE),  # bl .-8
        (0x94000000, 283, None, 0x94000404),  # bl .+0x1010, to the stub
        (0x90000000, 275, 0x7010, 0xB0000020),  # adrp x0, five pages on
        (0x90000000, 275, 0x1010, 0xF0FFFFE0),  # adrp x0, one page back
        (0x91000000, 277, 0x7123, 0x91048C00),  # add x0, x0, #0x123
        (0x3DC00000, 299, 0x7010, 0x3DC00400),  # ldr q0, [x0, #16]
        (0xF9400000, 312, None, 0xF9400C00),  # ldr x0, [x0, #24], the stub's address
    ],
)
def test_arm_relocations(blank, kind, inside, expected):
    memory = bytearray(0x2000) + blank.to_bytes(4, "little")
    assert elf._relocate_arm(memory, 0x2000, kind, inside, stub=0x3010, addend=0)
    assert int.from_bytes(memory[0x2000:], "little") == expected
