"""What an instruction is lowered with."""

from typing import Any

from ...jit.steps import Binder
from ...opkit.settings import Settings


class Builder(Binder):
    def __init__(self, owner: Any, settings: Settings) -> None:
        super().__init__(owner, settings.threads, settings.limits.arena_bytes)
        self.reference, self.weights = settings.reference, settings.weights
