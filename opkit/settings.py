"""What an interpreter's nodes have in common."""

from collections.abc import Callable, Collection, Hashable
from dataclasses import dataclass, field
from typing import Any

from .. import schema
from ..jit.workers import Workers
from .ledger import Ledger
from .weight_store import WeightStore


@dataclass(repr=False, eq=False)
class Settings:
    """One for each interpreter."""

    threads: int = 1
    device: str = "cpu"
    precision: str = "float32"  # the least that a float product may round its operands to
    reference: bool = False  # equal LiteRT's reference kernels bit for bit
    default_delegate: bool = True  # do as LiteRT's does, where that differs by more than rounding
    preserve: bool = False  # every tensor keeps its value to the end of an invoke
    checked: bool = False  # kernels check bounds
    plan_only: bool = False  # shapes and the arena are worked out, but nothing is compiled and nothing can run
    outputs_apart: bool = False  # outputs are outside the arena, so that a caller's buffers can take their place
    shares_plans: bool = False  # a graph may run another's plan, and then knows only its inputs and outputs
    sizes_are_open: bool = False  # those of the stage that is being prepared are likely to change
    compress_zero_points: bool = False  # in a tensor's details
    skipped_passes: Collection[str] | None = None  # None leaves it to the environment
    # Given a fold's region and what runs it, this fills in the results. Code for another CPU cannot.
    run_fold: Callable[[Any, Callable[[], None]], None] | None = None
    limits: schema.Limits = field(default_factory=schema.Limits)
    ledger: Ledger = field(default_factory=Ledger)
    weights: WeightStore = field(default_factory=WeightStore)
    time_limit: float | None = None  # seconds for one invoke
    deadline: float | None = None  # of the running invoke, on the monotonic clock
    shared: dict[Hashable, Any] = field(default_factory=dict)  # variables and tables that several nodes reach

    def __post_init__(self) -> None:
        self.workers = Workers(self.threads)
        self.threads = self.workers.count
