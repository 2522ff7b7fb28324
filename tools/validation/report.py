"""What a validation finds."""

from dataclasses import dataclass
from typing import Literal

from ..units import counted

_MOST_NAMED = 3

Status = Literal["passed", "mismatch", "peer failed", "nothing checked"]
Unit = Literal["steps", "absolute", "values", "distribution", "shape"]


@dataclass(frozen=True)
class Difference:
    """How far a tensor is from the expected one, at its worst.

    `error` and `allowed` count quantization "steps", an "absolute" distance, or the "values" that differ. For a
    "distribution" they are Kolmogorov-Smirnov distances. A wrong "shape" or type is an infinite error.
    An error over the bound `is_rounding` if it was shown to be the sum of nodes that each keep their own, or to vanish
    with the reference arithmetic. `compared` counts the values of all invokes.
    """

    name: str
    unit: Unit
    error: float
    allowed: float
    where: str
    is_rounding: bool = False
    compared: int = 0

    @property
    def passed(self) -> bool:
        return self.error <= self.allowed or self.is_rounding

    def amount(self, value: float) -> str:
        if self.unit in ("steps", "values"):
            return f"{value:g} {self.unit[:-1] if value == 1 else self.unit}"
        return {"shape": "", "absolute": f"{value:.2g}", "distribution": f"KS {value:.3f}"}[self.unit]

    def __str__(self) -> str:
        size = f"off by {self.amount(self.error)}, {self.amount(self.allowed)} allowed; " * (self.unit != "shape")
        return f"{self.name}: {size}{self.where}"


@dataclass(frozen=True)
class Divergence:
    """The first node that gives another result than the peer, from the peer's own inputs."""

    index: int
    op: str
    difference: Difference
    subgraph: int = 0

    def __str__(self) -> str:
        inside = f" of subgraph {self.subgraph}" * bool(self.subgraph)
        return f"The first node that diverges is node {self.index} ({self.op}){inside}. {self.difference}"


@dataclass(frozen=True)
class Validation:
    model: str
    reference: str  # the peer and its version, the function, or the files of saved outputs
    invokes: int
    status: Status
    checks: list[Difference]
    divergence: Divergence | None
    unchecked: list[str]
    peer_failure: str | None
    notes: list[str]
    compared: int = 0  # values
    warnings: tuple[str, ...] = ()  # reasons why a pass may mean little

    @property
    def passed(self) -> bool:
        return self.status == "passed"

    def verdict(self) -> str:
        return {
            "passed": f"{self.model} matches {self.reference}{', as far as it was checked' * bool(self.unchecked)}. "
            + self._extent(),
            "mismatch": f"{self.model} does not match {self.reference}. {self._extent()}",
            "peer failed": f"{self.reference} failed on {self.model}: {self.peer_failure}",
            "nothing checked": f"No output of {self.model} could be compared with {self.reference}.",
        }[self.status]

    def _extent(self) -> str:
        parts = [part.split(": ")[0].split(", which")[0] for part in self.unchecked]
        if rest := parts[_MOST_NAMED:]:
            parts[_MOST_NAMED:] = [f"and {len(rest)} more"]
        return (
            f"Compared {counted(self.compared, 'value')} of {counted(len(self.checks), 'tensor')} in "
            f"{counted(self.invokes, 'invoke')}, and left out {', '.join(parts) or 'nothing'}."
        )

    def __str__(self) -> str:
        findings = [*(check for check in self.checks if not check.passed), *filter(None, [self.divergence])]
        unchecked = [f"Not checked: {part}" for part in self.unchecked]
        warnings = [f"Warning: {warning}" for warning in self.warnings]
        return "\n".join([self.verdict(), *warnings, *map(str, findings), *unchecked, *self.notes])


def status_of(checks: list[Difference], has_output: bool, divergence: Divergence | None = None) -> Status:
    """Inner tensors can show a mismatch, but only an output of the model can show a match."""
    if divergence or not all(check.passed for check in checks):
        return "mismatch"
    return "passed" if has_output else "nothing checked"
