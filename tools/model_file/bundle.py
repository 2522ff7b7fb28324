"""A `.litertlm` or `.task` file, mapped and verified."""

import mmap
import os
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...interpreter.load import FilePart
from ...schema.bundle import MAIN_ROLE, METADATA, MODEL, Bundle, read_bundle
from .conventions import Conventions, litertlm_conventions, task_conventions
from .model import ModelFile, ModelSource, naming

if TYPE_CHECKING:
    from typing_extensions import Self


@dataclass(frozen=True)
class SectionInfo:
    kind: str
    role: str
    start: int
    size: int


@dataclass(frozen=True)
class BundleInfo:
    format: str
    version: str
    sections: list[SectionInfo]
    settings: dict[str, Any]  # those that it has of the start token, the stops, the template and the sampling


class BundleFile:
    def __init__(self, source: ModelSource, bundle: Bundle) -> None:
        self._source, self._bundle = source, bundle

    @classmethod
    def open(cls, source: ModelSource) -> "Self | None":
        """None if it is no bundle."""
        content: bytes | mmap.mmap = source if isinstance(source, bytes) else b""
        if not isinstance(source, bytes) and os.stat(source).st_size:  # a pipe has none, and can be read only once
            with open(source, "rb") as file:
                content = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
        with naming(source):
            bundle = read_bundle(content)
        return cls(source, bundle) if bundle else None

    def read(self, kind: str) -> bytes | None:
        section = self._bundle.find(kind)
        with naming(self._source):
            return self._bundle.read(section) if section else None

    def conventions(self) -> Conventions:
        parse = litertlm_conventions if self._bundle.format == "litertlm" else task_conventions
        metadata = self.read(METADATA) or b""
        with naming(self._source):
            try:
                return parse(metadata)
            except ValueError as error:
                raise ValueError(f"the bundle's metadata is damaged: {error}") from None

    def model(self, role: str = MAIN_ROLE) -> FilePart | bytes | None:
        """For an interpreter, which maps it where it lies."""
        if not (section := self._bundle.find(MODEL, role)):
            return None
        if isinstance(self._source, bytes):
            return self._bundle.view(section).tobytes()
        return FilePart(os.fspath(self._source), section.start, section.size)

    def main_model(self, signature: str | None) -> ModelFile:
        """The language model, or else the largest."""
        models = [each for each in self._bundle.sections if each.kind == MODEL]
        with naming(self._source):
            if not models:
                raise ValueError("the bundle holds no model")
            section = self._bundle.find(MODEL) or max(models, key=lambda each: each.size)
            model = ModelFile(self._bundle.view(section).tobytes(), signature)
        model.name = f"{'bundle' if isinstance(self._source, bytes) else Path(self._source).name} ({section.role})"
        return model

    def describe(self) -> BundleInfo:
        sections = [SectionInfo(*each[:4]) for each in self._bundle.sections]
        return BundleInfo(self._bundle.format, self._bundle.version, sections, self.conventions().given())
