"""Saves an example's model, with an input and its framework's result: `python make.py tensorflow`, or `pytorch`."""

import runpy
import sys
from pathlib import Path

import numpy as np

here, framework = Path(__file__).resolve().parent, sys.argv[1]
made = runpy.run_path(str(here.parents[2] / "examples" / f"op_from_{framework}.py"))
(here / f"{framework}.tflite").write_bytes(made["content"])
np.savez(here / f"{framework}.npz", x=made["x"], expected=made["expected"])
