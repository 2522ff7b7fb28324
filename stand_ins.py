"""Import hooks for `litejit.compat`: TensorFlow's interpreter, LiteRT's options, and missing packages' metadata."""

import importlib.metadata
import importlib.util
import re
import sys
from collections.abc import Iterator, Mapping, Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType
from typing import Any

from . import compiled_model, interpreter

_TENSORFLOW_VERSION = "2.20.0"


class _Metadata(importlib.metadata.Distribution):
    def __init__(self, name: str, version: str) -> None:
        self._text = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\nSummary: litejit, standing in\n"

    def read_text(self, filename: str) -> str | None:
        return self._text if filename == "METADATA" else None

    def locate_file(self, path: Any) -> Path:
        return Path(__file__).parent / str(path)


class Distributions:
    """Last on `sys.meta_path`, it answers for packages that no other finder knows."""

    def __init__(self, versions: Mapping[str, str]) -> None:
        self._versions = versions

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> None:
        return None

    def find_distributions(self, context: Any = None) -> Iterator[importlib.metadata.Distribution]:
        wanted = getattr(context, "name", None)
        for name, version in self._versions.items():
            if wanted is None or re.sub(r"[-_.]+", "_", wanted).lower() == name:
                yield _Metadata(name.replace("_", "-"), version)


def options_module() -> ModuleType:
    """LiteRT's `options` has its vendors' names too. Those stay its own, if it is installed."""

    def vendors_name(name: str) -> Any:
        for prefix, home in (("Qualcomm", "qualcomm_options"), ("IntelOpenVino", "intel_openvino_options")):
            if name.startswith(prefix) and importlib.util.find_spec(f"ai_edge_litert.{home}"):
                return getattr(importlib.import_module(f"ai_edge_litert.{home}"), name)
        raise AttributeError(f"module 'ai_edge_litert.options' has no attribute {name!r}")

    module = ModuleType("ai_edge_litert.options")
    vars(module).update({name: getattr(compiled_model, name) for name in compiled_model.__all__})
    vars(module).update(__getattr__=vendors_name)
    return module


def patch_tensorflow(tensorflow: Any) -> None:
    """Its converter took its own references during the import, and so keeps TensorFlow's interpreter."""
    versions = [getattr(getattr(tensorflow, "compat", None), version, None) for version in ("v1", "v2")]
    lites = [getattr(each, "lite", None) for each in (tensorflow, *versions)]
    experimental = [getattr(each, "experimental", None) for each in lites]
    for module in (*lites, *experimental, sys.modules.get("tensorflow.lite.python.interpreter")):
        for name in interpreter.__all__:
            if hasattr(module, name):
                setattr(module, name, getattr(interpreter, name))


def _fill_tensorflow(tensorflow: ModuleType) -> None:
    def lacks(name: str) -> None:
        raise AttributeError(
            f"module 'tensorflow' has no attribute {name!r}: TensorFlow is not installed, "
            "and litejit.compat stands in only for tf.lite.Interpreter"
        )

    def add(parent: ModuleType, name: str, *names: str) -> ModuleType:
        module = ModuleType(f"{parent.__name__}.{name}")
        vars(module).update({each: getattr(interpreter, each) for each in names}, __path__=[])
        sys.modules[module.__name__] = vars(parent)[name] = module
        return module

    vars(tensorflow).update(__version__=_TENSORFLOW_VERSION, __getattr__=lacks)
    lite = add(tensorflow, "lite", "Interpreter")
    add(lite, "experimental", "OpResolverType", "load_delegate")
    add(add(lite, "python"), "interpreter", *interpreter.__all__)


class TensorFlow:
    """First on `sys.meta_path`, it waits for `import tensorflow`, which is too slow to do for every program."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name != "tensorflow":
            return None
        specs = (finder.find_spec(name, path, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        if spec is None or spec.loader is None:  # a bare folder of that name is no TensorFlow
            return ModuleSpec(name, _Loader(None), is_package=True)  # type: ignore[arg-type]
        spec.loader = _Loader(spec.loader)  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, real: Any) -> None:
        self._real = real

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        return self._real.create_module(spec) if self._real else None

    def exec_module(self, module: Any) -> None:
        if not self._real:
            return _fill_tensorflow(module)
        module.__loader__ = module.__spec__.loader = self._real
        self._real.exec_module(module)
        patch_tensorflow(sys.modules[module.__name__])
