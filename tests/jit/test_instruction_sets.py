"""The hot kernels use other CPUs' own instructions. The code is read, not run, so any machine can check it."""

import os
import subprocess
import sys

import pytest

SCRIPT = """
import os, re
import numpy as np
from litejit.interpreter import Interpreter
del os.environ["NUMBA_CPU_NAME"], os.environ["NUMBA_CPU_FEATURES"]  # we have read them; Numba itself stays on the host
from litejit.compiler import assembly
from litejit.jit import compiler
from litejit.models import Spec, one_op

def show(needs, checked):
    for kernel, signature in needs:
        text = "" if kernel.name == "run_steps" else compiler.assembly(kernel.function, signature)
        found = re.findall(r"^\\s+(?:{vex}\\s+)?(\\w+)\\s+(?:v\\d+\\.|.*%[yz]mm).*?(\\]?)$", text, re.M)
        print(kernel.name, *{name for name, _ in found}, *{name + "[]" for name, by_lane in found if by_lane})
    return dict.fromkeys(needs, "unloaded")

assembly.load_kernels = show
for dtype, levels in ((np.float32, {}), (np.int8, {"scale": 0.1})):
    x = Spec((1, 16, 16, 32), dtype, **levels)
    for name, shape in (("CONV_2D", (32, 3, 3, 32)), ("DEPTHWISE_CONV_2D", (1, 3, 3, 32))):
        print("#", name, np.dtype(dtype))
        weights = Spec.constant(np.ones(shape, dtype), **levels)
        Interpreter(model_content=one_op(name, [x, weights], x)).allocate_tensors()
x = Spec((8, 1000))
for name, inputs in (("ADD", [x, x]), ("SOFTMAX", [x]), ("RANDOM_STANDARD_NORMAL", [np.array([8, 1000], np.int32)])):
    print("#", name, "float32")
    Interpreter(model_content=one_op(name, inputs, x)).allocate_tensors()
"""


def instructions(machine, name, features):
    """Those on vectors, for each op and type. A name that ends in [] takes a lane."""
    target = {
        "LITEJIT_CROSS_TRIPLE": f"{machine}-unknown-linux-gnu",
        "NUMBA_CPU_NAME": name,
        "NUMBA_CPU_FEATURES": features,
    }
    text = subprocess.check_output([sys.executable, "-c", SCRIPT], env={**os.environ, **target}, text=True)
    return {(op, dtype): set(words) for op, dtype, *words in map(str.split, text.split("#")[1:])}


@pytest.mark.parametrize(
    ("name", "features"),
    [("alderlake", "+avxvnni"), ("znver4", "+avx512f,+avx512bw,+avx512dq,+avx512vl,+avx512vnni")],
    ids=["AVX-VNNI", "AVX-512"],
)
def test_integer_products_use_vnni(name, features):
    found = instructions("x86_64", name, f"+avx2,+fma,{features}")
    assert "vpdpbusd" in found["CONV_2D", "int8"] & found["DEPTHWISE_CONV_2D", "int8"]


@pytest.mark.parametrize(
    ("name", "features", "dense", "depthwise"),
    [
        ("cortex-a72", "+neon", {"smull", "smlal", "sadalp"}, {"smlal"}),
        ("cortex-a76", "+neon,+dotprod", {"sdot[]"}, {"sdot"}),
        ("neoverse-v1", "+neon,+dotprod,+i8mm,-sve", {"smmla"}, {"sdot"}),
    ],
    ids=["Raspberry Pi 4", "Raspberry Pi 5", "i8mm"],
)
def test_hot_kernels_use_neon(name, features, dense, depthwise):
    found = instructions("aarch64", name, features)
    narrowing = {"sqrdmulh", "sqxtn"}
    wanted = {
        ("CONV_2D", "float32"): {"fmla[]"},
        ("DEPTHWISE_CONV_2D", "float32"): {"fmla"},
        ("CONV_2D", "int8"): dense | narrowing,
        ("DEPTHWISE_CONV_2D", "int8"): depthwise | narrowing,
        ("ADD", "float32"): {"fadd"},
        ("SOFTMAX", "float32"): {"fmla"},
        ("RANDOM_STANDARD_NORMAL", "float32"): {"umull2", "fmla"},
    }
    assert {case: found[case] & wanted[case] for case in found} == wanted
