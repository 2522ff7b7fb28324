"""Checks that each file of the corpus's dumps folder gives what the folder's README says: check_dumps.py CORPUS."""

import re
import sys
from pathlib import Path

import litejit

corpus = Path(sys.argv[1])
folder, model = corpus / "dumps", corpus / "real/mlperf_kws_int8.tflite"
(listed,) = re.findall(r"`((?:-?\d+ ){11}-?\d+)`", (folder / "README.md").read_text())
expected = list(map(int, listed.split()))


def gives_the_output(path: Path) -> bool:
    (output,) = litejit.run(model, path, exact=True).arrays.values()
    return output.ravel().tolist() == expected


def is_judged_rightly(path: Path, exact: bool) -> bool:
    try:
        report = litejit.validate(model, folder / "input.bin", against=path, exact=exact)
    except ValueError as error:
        return path.stem == "output_short" and bool(re.search(r"\b11 values.* has 12\b", str(error)))
    if path.stem == "output_wrong":
        return report.status == "mismatch" and "at [0, 2]: 78, expected 38; 1 of 12 values" in str(report)
    return report.passed and report.compared == len(expected) and path.stem != "output_short"


results = {path.name: gives_the_output(path) for path in folder.glob("input*")}
results |= {
    path.name: is_judged_rightly(path, True) and is_judged_rightly(path, False) for path in folder.glob("output*")
}
wrong = sorted(name for name, is_right in results.items() if not is_right)
print(f"{len(results) - len(wrong)} of {len(results)} dumps give what their README says", *wrong, sep="\nwrong: ")
sys.exit(bool(wrong) or not results)
