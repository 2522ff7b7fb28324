"""Files that hold models with their tokenizers and settings: LiteRT-LM's `.litertlm` and MediaPipe's `.task`."""

import itertools
import mmap
import struct
import zipfile
import zlib
from typing import NamedTuple

import numpy as np

from ._decode import Decoder
from ._identify import LITERTLM, ZIP
from ._layout import IDENTIFIER
from ._types import Array

MODEL, SENTENCEPIECE, TOKENIZER_JSON, METADATA = "model", "SentencePiece tokenizer", "tokenizer.json", "metadata"
MAIN_ROLE = "tf_lite_prefill_decode"

_PREAMBLE = struct.Struct("<8s3I4xQ")  # the magic, a version in three parts, and where the header ends
_MAJOR_VERSION = 1
_KINDS = {3: MODEL, 4: SENTENCEPIECE, 5: METADATA, 6: TOKENIZER_JSON, 7: "weights"}
_STRING_VALUE = 9
_TASK_KINDS = {"TOKENIZER_MODEL": SENTENCEPIECE, "METADATA": METADATA}
_ZIP_HEADER = struct.Struct("<4s22x2H")  # the magic, and the lengths of the name and the extra field
_MOST_HEADER_BYTES = 1 << 20
_MOST_SECTIONS = 1024
_MOST_READ_BYTES = {METADATA: 1 << 22, SENTENCEPIECE: 1 << 28, TOKENIZER_JSON: 1 << 28}


class Section(NamedTuple):
    kind: str
    role: str  # what a model or a tokenizer is for, or else the name of a file
    start: int
    size: int
    checksum: int | None = None


class Bundle(NamedTuple):
    format: str  # "litertlm" or "task"
    version: str
    sections: list[Section]
    data: Array

    def find(self, kind: str, role: str = MAIN_ROLE) -> Section | None:
        return next((each for each in self.sections if (each.kind, each.role) == (kind, role)), None)

    def view(self, section: Section) -> Array:
        return self.data[section.start : section.start + section.size]

    def read(self, section: Section) -> bytes:
        """A tokenizer or the metadata, checked and unpacked."""
        _require_readable(section, section.size)
        content = self.view(section).tobytes()
        if section.checksum not in (None, zlib.crc32(content)):
            raise ValueError(f"the bundle is damaged: its {section.kind} does not match its checksum")
        return _inflated(section, content) if section.kind == TOKENIZER_JSON else content


def read_bundle(content: bytes | mmap.mmap) -> Bundle | None:
    """Verifies the layout, or raises ValueError. None if it is another kind of file. Models are verified when read."""
    data, head = np.frombuffer(content, np.uint8), content[:64]
    if head.startswith(LITERTLM):
        bundle = _litertlm(data)
    elif head[4:8] != IDENTIFIER and head.lstrip(b"\0").startswith(ZIP):  # zeros align the first file
        bundle = Bundle("task", "", _task_sections(data), data)
        if not any(each.kind == MODEL for each in bundle.sections):
            return None
    else:
        return None
    spans = sorted((each.start, each.start + each.size) for each in bundle.sections)
    if spans and max(end for _, end in spans) > data.size:
        raise ValueError(f"the bundle is truncated: a section lies outside its {data.size} bytes")
    if any(end > following for (_, end), (following, _) in itertools.pairwise(spans)):
        raise ValueError("the bundle is damaged: two of its sections overlap")
    return bundle


def _litertlm(data: Array) -> Bundle:
    if data.size < _PREAMBLE.size:
        raise ValueError(f"the bundle is truncated: it has only {data.size} bytes")
    _, *numbers, header_end = _PREAMBLE.unpack_from(data.data)
    version = ".".join(map(str, numbers))
    if numbers[0] != _MAJOR_VERSION:
        raise ValueError(f"the bundle has version {version}; only version {_MAJOR_VERSION} is supported")
    if not _PREAMBLE.size + 4 <= header_end <= min(data.size, _MOST_HEADER_BYTES):
        raise ValueError(f"the bundle is truncated or damaged: its header ends at {header_end} of {data.size} bytes")
    decoder, sections = Decoder(data[_PREAMBLE.size : header_end]), []
    try:
        listing = decoder.root("BundleHeader")["section_metadata"]
        for table in (listing and listing["objects"]) or ():
            labels = {
                item["key"]: decoder.table("BundleString", item["value"])["value"]
                for item in table["items"] or ()
                if item["value_type"] == _STRING_VALUE and item["value"]
            }
            kind, start = _KINDS.get(table["data_type"], "data"), table["begin_offset"]
            role = labels.get("model_type") or MAIN_ROLE * (kind != "data")
            sections.append(Section(kind, role.lower(), start, table["end_offset"] - start))
    except ValueError as error:
        cause = str(error).split(": ", 1)[-1]  # the decoder speaks of a model
        raise ValueError(f"the bundle's header is damaged: {cause}") from None
    _require_few(len(sections))
    if any(each.start < header_end or each.size < 0 for each in sections):
        raise ValueError("the bundle is damaged: a section starts inside the header, or after its own end")
    return Bundle("litertlm", version, sections, data)


class _Reader:
    """A file over an array, which `io.BytesIO` would copy."""

    def __init__(self, data: Array) -> None:
        self._data, self._at = data, 0

    def seek(self, offset: int, whence: int = 0) -> int:
        if (at := offset + (0, self._at, self._data.size)[whence]) < 0:
            raise OSError("before the start of the file")
        self._at = at
        return at

    def tell(self) -> int:
        return self._at

    def read(self, size: int = -1) -> bytes:
        if size > _MOST_HEADER_BYTES:
            raise ValueError(f"its list of files has over {_MOST_HEADER_BYTES} bytes")
        content = self._data[self._at : None if size < 0 else self._at + size].tobytes()
        self._at += len(content)
        return content


def _task_sections(data: Array) -> list[Section]:
    try:
        with zipfile.ZipFile(_Reader(data)) as archive:
            members = archive.infolist()
    except (zipfile.BadZipFile, ValueError, OSError, OverflowError, NotImplementedError) as error:
        raise ValueError(f"the zip archive is truncated or damaged: {error}") from None
    _require_few(len(members))
    sections = []
    for member in members:
        name, at = member.filename, member.header_offset
        if not 0 <= at <= data.size - _ZIP_HEADER.size or (header := _ZIP_HEADER.unpack_from(data.data, at))[0] != ZIP:
            raise ValueError(f"the zip archive is damaged: {name!r} is not where its list says")
        kind = MODEL if name.startswith("TF_LITE_") or name.endswith(".tflite") else _TASK_KINDS.get(name, "data")
        if kind != "data" and (member.compress_type != zipfile.ZIP_STORED or member.flag_bits & 1):
            raise ValueError(f"{name!r} is compressed or encrypted in a zip archive; unpack it, or store it as it is")
        role = MAIN_ROLE if name in _TASK_KINDS else name.lower()
        sections.append(Section(kind, role, at + _ZIP_HEADER.size + sum(header[1:]), member.compress_size, member.CRC))
    return sections


def _require_few(sections: int) -> None:
    if sections > _MOST_SECTIONS:
        raise ValueError(f"the bundle has {sections} sections, over the limit of {_MOST_SECTIONS}")


def _require_readable(section: Section, size: int) -> None:
    if size > (limit := _MOST_READ_BYTES[section.kind]):
        raise ValueError(f"the bundle's {section.kind} has {size} bytes, over the limit of {limit}")


def _inflated(section: Section, content: bytes) -> bytes:
    size, inflater = int.from_bytes(content[:8], "little"), zlib.decompressobj()
    _require_readable(section, size)
    try:
        inflated = inflater.decompress(content[8:], size + 1)
    except zlib.error as error:
        raise ValueError(f"the bundle's {section.kind} is damaged: {error}") from None
    if len(inflated) != size or not inflater.eof:
        raise ValueError(f"the bundle's {section.kind} is damaged: it does not unpack to {size} bytes")
    return inflated
