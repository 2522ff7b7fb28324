"""Counts the memory that a model holds, so that many parts, each within its limit, cannot add up without bound."""

import copy
from collections.abc import Hashable

from ..schema import Limits

# Weights grow as they are unpacked, converted, and padded to whole vectors.
_GROWTH_OF_A_FILE = 32
_GROWTH_OF_ANY_MODEL = 1 << 20
_FREE_FOLDS = 1 << 26
_ALWAYS_FOLDED = 1 << 10  # shapes are this small, and later nodes need them


class Ledger:
    def __init__(self) -> None:
        self._held: dict[Hashable, int] = {}
        self._total = 0
        self.allowance = _GROWTH_OF_ANY_MODEL  # what does not count against `arena_bytes`
        self._folds: dict[Hashable, int] = {}
        self._folded = 0

    def copy(self) -> "Ledger":
        twin = Ledger()
        vars(twin).update({name: copy.copy(value) for name, value in vars(self).items()})
        return twin

    def allow_for(self, stored_bytes: int) -> None:
        self.allowance += _GROWTH_OF_A_FILE * stored_bytes

    def may_fold(self, owner: Hashable, nbytes: int) -> bool:
        """Whether constants may grow by this much. One fold feeds the next, so all of them share a budget."""
        folded = self._folded + nbytes - self._folds.get(owner, 0)
        if nbytes > _ALWAYS_FOLDED and folded > self.allowance + _FREE_FOLDS:
            return False
        self._folded, self._folds[owner] = folded, nbytes
        return True

    def hold(self, owner: Hashable, nbytes: int, limits: Limits) -> None:
        """Replace what `owner` holds, or raise ValueError. The ledger keeps `owner` alive, so let it be a number."""
        total = self._total + nbytes - self._held.get(owner, 0)
        if total > self._total and total - self.allowance > limits.arena_bytes:
            raise ValueError(
                f"the model's tensors and tables would take {total} bytes together, "
                f"over the limit `arena_bytes` of {limits.arena_bytes}"
            )
        self._total, self._held[owner] = total, nbytes
