"""Tells a `.tflite` file from the things that get mistaken for one."""

from ._decode import MalformedError
from ._layout import IDENTIFIER

HEAD_BYTES = 256
LITERTLM, ZIP = b"LITERTLM", b"PK\x03\x04"

_MAGIC = {
    b"version https://git-lfs": "a Git LFS pointer; fetch the model with `git lfs pull`",
    b"\x89HDF\r\n\x1a\n": "a Keras (HDF5) file; convert it to .tflite first",
    b"\x1f\x8b": "a gzip archive; unpack it first",
    b"GGUF": "a GGUF file",
    LITERTLM: "a .litertlm bundle, which `litejit generate` and `litejit inspect` read",
}


def require_tflite(head: bytes) -> None:
    """Raises ValueError, saying what the file is instead, unless `head` starts a `.tflite` file."""
    if head[4:8] == IDENTIFIER:
        return
    if not head:
        raise MalformedError("the model is empty")
    if other := _other_format(head):
        raise MalformedError(f"not a .tflite model: this is {other}")
    if len(head) < 8:
        raise MalformedError(f"the model is truncated: it has only {len(head)} bytes")
    raise MalformedError(f"not a .tflite model: its identifier is {head[4:8]!r}, not {IDENTIFIER!r}")


def _other_format(head: bytes) -> str | None:
    for magic, description in _MAGIC.items():
        if head.startswith(magic):
            return description
    if head.lstrip(b"\0").startswith(ZIP):
        if b"TF_LITE_" in head:
            return "a .task bundle, which `litejit generate` and `litejit inspect` read"
        if head.startswith((b"metadata.json", b"config.json"), 30):
            return "a Keras (zip) file; convert it to .tflite first"
        return "a zip archive; unpack it first"
    if head.removeprefix(b"\xef\xbb\xbf").lstrip().lower().startswith((b"<!", b"<html", b"<head", b"<?xml")):
        return "a web page (HTML); download the raw file instead"
    # ONNX has no magic number. It opens with a small IR version, then one of the model's other fields.
    if len(head) >= 8 and head[0] == 0x08 and 3 <= head[1] < 32 and head[2] in b"\x12\x1a\x22\x28\x32\x3a\x42":
        return "an ONNX model; convert it to .tflite first"
    return None
