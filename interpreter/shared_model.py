"""What the interpreters of one model share: its bytes, its parsed form, its packed weights and its plans."""

import weakref
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any, NamedTuple

from ..compiler.snapshot import Snapshot
from ..jit.forking import fork_lock
from .code_stamp import STAMP
from .load import Source
from .plan_file import PlanFile
from .recent import Recent

if TYPE_CHECKING:
    from ..opkit.weight_store import WeightStore
    from ..schema import Limits, Model

_MOST_PLAN_BYTES = 1 << 24
_WEIGHTS = "weights"

_in_use: "weakref.WeakValueDictionary[str, SharedModel]" = weakref.WeakValueDictionary()


def shared_model(source: Source, limits: "Limits | None") -> "SharedModel":
    if source.identity is None:
        return SharedModel(source, limits, None)
    name = f"{source.identity} {limits} {STAMP}"
    return _in_use.get(name) or _in_use.setdefault(name, SharedModel(source, limits, name))


class SharedModel:
    """Records are what is worth having at the next start too. They come from the cache, and `save` puts them there."""

    def __init__(self, source: Source, limits: "Limits | None", name: str | None) -> None:
        self.source, self.limits = source, limits
        self.snapshots = Recent[Snapshot](_MOST_PLAN_BYTES)  # for shapes other than the file's
        self._file = PlanFile(name, source.content)
        self._records: dict[Hashable, Any] = {}
        self._unsaved: dict[Hashable, object] = {}
        self._parsed: list[tuple[Model, WeightStore]] = []  # if threads race, all take the first

    def __del__(self) -> None:
        for _, weights in getattr(self, "_parsed", ()):
            weights.clear()  # it has cycles, and much memory

    def parsed(self) -> "tuple[Model, WeightStore]":
        if not self._parsed:
            with fork_lock:  # a stored plan runs without them
                from .. import schema
                from ..opkit.weight_store import WeightStore

            self.source.require_unchanged()
            try:
                model = schema.read(self.source.content, self.limits or schema.Limits(), bool(self.source.mapped_from))
            except schema.MalformedError as error:  # programs look for LiteRT's words
                raise ValueError(f"{error}. The model is not a valid Flatbuffer buffer.") from None
            stored = {name: each for found in self._file.find(_WEIGHTS) for name, each in found.items()}
            self._parsed.append((model, WeightStore(model, stored)))
            del self._parsed[1:]
        return self._parsed[0]

    def record(self, name: Hashable) -> Any:
        if name not in self._records:
            self._records.setdefault(name, [None, *self._file.find(name)][-1])
        return self._records[name]

    def keep(self, name: Hashable, record: object) -> None:
        self._records[name] = self._unsaved[name] = record

    def save(self) -> None:
        weights = self.parsed()[1]
        if self._unsaved or weights.unsaved:
            with fork_lock:
                records, self._unsaved, packed, weights.unsaved = self._unsaved, {}, weights.unsaved, {}
                self._file.add({**records, _WEIGHTS: packed.copy()})


class Shelf(NamedTuple):
    """A model's plans for one subgraph, under one interpreter's options."""

    model: SharedModel
    options: Hashable
    subgraph: int

    def record(self, kind: str) -> Any:
        return self.model.record((kind, self.options, self.subgraph))

    def keep(self, kind: str, record: object) -> None:
        self.model.keep((kind, self.options, self.subgraph), record)

    def snapshot(self, shapes: Hashable | None) -> Snapshot | None:
        """None stands for the file's own shapes."""
        found = self.record("plan") if shapes is None else self.model.snapshots.get((self[1:], shapes))
        return found if found and found.is_runnable() else None

    def add_snapshot(self, shapes: Hashable | None, snapshot: Snapshot) -> None:
        if shapes is not None:
            self.model.snapshots.put((self[1:], shapes), snapshot, snapshot.nbytes)
        elif not (known := self.record("plan")) or known.plan.kernels != snapshot.plan.kernels:
            self.keep("plan", snapshot)
