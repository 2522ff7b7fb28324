"""Private modules have moved since a release whose pickles name them. This finder keeps the old names importable."""

import importlib
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

# Each old module, and the modules that hold its names now.
_HOMES = {
    "litejit._benchmarking": ["tools.benchmarking"],
    "litejit._compiling": ["tools.compiling"],
    "litejit._inspecting": ["tools.inspecting"],
    "litejit._peer": [],
    "litejit._peer.client": ["tools.peer.client"],
    "litejit._profiling": [],
    "litejit._profiling.measure": ["tools.profiling.measure"],
    "litejit._profiling.report": ["tools.profiling.report", "tools.profiling.profile"],
    "litejit._running": [],
    "litejit._running.run": ["tools.running.run"],
    "litejit._sampling": [],
    "litejit._sampling.sample": ["tools.sampling.sample"],
    "litejit._subject": [],
    "litejit._subject.tensors": ["tools.model_file.tensors"],
    "litejit._validation": [],
    "litejit._validation.measures": ["tools.validation.measures"],
    "litejit._validation.report": ["tools.validation.report"],
    "litejit._validation.validate": ["tools.validation.validate"],
    "litejit.interpreter._delegate": ["interpreter.delegate"],
    "litejit.interpreter._interpreter": ["interpreter"],
}


class MovedModules:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        # Deriving from `importlib.abc.Loader` would import `importlib.resources` on every start.
        return ModuleSpec(name, self, is_package=True) if name in _HOMES else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        for home in _HOMES[module.__name__]:
            members = vars(importlib.import_module(f"litejit.{home}"))
            vars(module).update({name: member for name, member in members.items() if not name.startswith("_")})
