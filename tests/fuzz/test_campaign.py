"""A seeded slice of the fuzzer and of the soak, and proof that the fuzzer sees each kind of fault."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="they read /proc")

HERE = Path(__file__).parent


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, cwd=HERE)


def test_a_slice_of_mutants_is_clean():
    result = python("campaign.py", "--count", 400, "--compare")
    assert result.returncode == 0, result.stdout + result.stderr
    *outcomes, faults = map(int, re.findall(r"\d+", result.stdout))
    assert (sum(outcomes), faults) == (400, 0)
    assert min(outcomes) > 0


SABOTAGE = """
import ctypes, sys
import campaign

def spin():
    while True:
        pass

faults = [lambda: ctypes.string_at(0), spin, lambda: bytearray(1 << 32), lambda: [][0], lambda: int("unclear")]
faults.append(lambda: campaign.schema.read(b""))
sabotaged = campaign.Campaign(campaign.read_seeds([]))
campaign.Interpreter = lambda **_: faults[sabotaged.tally[campaign.CURRENT]]()
sabotaged.run(0, len(faults))
print(sabotaged.summary())
"""


def test_the_campaign_sees_crashes_hangs_greed_and_stray_exceptions():
    lines = python("-c", SABOTAGE).stdout.splitlines()
    expected = "died", "ran past its cap", "MemoryError", "IndexError", "unclear", "1 refused at load.* 5 faults"
    assert len(lines) == len(expected)
    assert all(map(re.search, expected, lines)), lines


def test_a_short_soak_stays_flat():
    result = python(HERE.parents[1] / "benchmarks" / "soak.py", "--invokes", 20_000, "--cycles", 300)
    assert result.returncode == 0, result.stdout + result.stderr
