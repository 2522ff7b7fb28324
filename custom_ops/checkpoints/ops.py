"""Save and Restore. Their path is a tensor, so they take only one that the user set as an input."""

import contextlib
import os
import stat
from collections.abc import Generator, Iterator, Sequence
from functools import partial
from typing import BinaryIO

from ...jit import Array
from ...opkit import Node, Output, Tensor, Trait, define
from ...opkit.node import site_of
from ...opkit.tensor import slot_of
from ...opkit.writing import write_together
from . import bundles, tensors


def _require_strings(tensor: Tensor, count: int) -> None:
    if tensor.type != "STRING" or tensor.size != count:
        raise ValueError(f"{tensor!r} must hold {'one string' if count == 1 else f'{count} strings'}")


def _require_operands(path: Tensor, lists: Sequence[Tensor], values: Sequence[Tensor]) -> None:
    """The lists are the values' names and, in the second version, the slices of them to take."""
    _require_strings(path, 1)
    for tensor in lists:
        _require_strings(tensor, len(values))
    for tensor in values:
        if tensor.type in ("RESOURCE", "VARIANT"):
            raise ValueError(f"{tensor!r} is a {tensor.type.lower()}, which a checkpoint cannot hold")


def _names(names: Tensor, slices: Tensor | None = None) -> list[bytes]:
    if slices is not None and any(slices.data.flat):
        raise ValueError(f"{slices!r} asks for a slice of a tensor, which is not supported")
    return list(names.data.flat)


def _given_path(node: Node, tensor: Tensor) -> str:
    path = tensor.data.item()
    if not path:
        raise ValueError(f"the path {tensor.name!r} is empty; set that input to the checkpoint's path")
    if path not in site_of(node).scope.given_strings.values():
        raise ValueError(
            f"the path {path!r} is not one that was set as an input of this signature, and a model may not choose files"
        )
    if b"\0" in path:
        raise ValueError(f"the path {path!r} holds a NUL byte")
    return os.fsdecode(path)


@contextlib.contextmanager
def _opened(node: Node, path: str) -> Iterator[BinaryIO]:
    """An error in reading it names the file."""
    most_bytes = site_of(node).settings.limits.arena_bytes
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):  # opening a pipe might never end
            raise ValueError("it is not a plain file")
        if status.st_size > most_bytes:
            raise ValueError(f"it is over the limit `arena_bytes` of {most_bytes}")
        with open(path, "rb") as file:
            yield file
    except (OSError, ValueError) as error:
        raise ValueError(f"cannot restore from {path!r}: {getattr(error, 'strerror', error)}") from None


class _Unread:
    """The tensors of the last checkpoint that no node has taken yet, so that a node for each reads the file once."""

    def __init__(self) -> None:
        self._stamp: object = None
        self._tensors: dict[bytes, Array] = {}

    def take(self, file: BinaryIO, name: bytes) -> Array:
        status = os.fstat(file.fileno())
        stamp = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        if stamp != self._stamp or name not in self._tensors:
            self._stamp, self._tensors = stamp, tensors.read(file)
        if name not in self._tensors:
            raise ValueError(f"it has no tensor named {name!r}")
        return self._tensors.pop(name)


def _from_file(node: Node, path: str, names: list[bytes]) -> Generator[Array, None, None]:
    with _opened(node, path) as file:
        yield from map(partial(node.shared.setdefault(_Unread, _Unread()).take, file), names)


def _from_bundle(node: Node, prefix: str, names: list[bytes]) -> Generator[Array, None, None]:
    with _opened(node, prefix + bundles.INDEX_SUFFIX) as file:
        index = bundles.Index(file)
        suffixes = list(map(index.suffix, names))
    for name, suffix in zip(names, suffixes):
        with _opened(node, prefix + suffix) as file:
            yield index.read(name, file)


def _save(version: int, node: Node) -> None:
    path, *rest = node.require(max(len(node.inputs), 1 + version), outputs=0)
    lists, saved = rest[:version], rest[version:]
    _require_operands(path, lists, saved)

    def step() -> None:
        target, named = _given_path(node, path), dict(zip(_names(*lists), (tensor.data for tensor in saved)))
        if len(named) < len(saved):
            raise ValueError(f"{lists[0]!r} gives two tensors the same name")
        node.shared.pop(_Unread, None)
        if version == 1:
            write_together({target: tensors.encode(named)})
        else:
            data, index = bundles.encode(named)
            write_together({target + bundles.data_suffix(): data, target + bundles.INDEX_SUFFIX: index})

    node.run_python(step)


def _is_ranked(output: Output) -> bool:
    declared = slot_of(output).spec
    return bool(declared.shape or declared.has_rank)


def _restore(version: int, node: Node) -> None:
    path, *lists = node.require(1 + version, outputs=1 if version == 1 else None)
    _require_operands(path, lists, node.outputs)
    for output in node.outputs:
        if not _is_ranked(output) or -1 in (slot_of(output).spec.shape_signature or ()):
            output.set_dynamic()

    def step() -> None:
        source, names = _given_path(node, path), _names(*lists)
        # As in TensorFlow, the second version falls back on a file of the first.
        is_bundle = version == 2 and (os.path.exists(source + bundles.INDEX_SUFFIX) or not os.path.isfile(source))
        with contextlib.closing((_from_bundle if is_bundle else _from_file)(node, source, names)) as arrays:
            for name, output, array in zip(names, node.outputs, arrays):
                declared = slot_of(output).spec
                if array.dtype != output.dtype or (_is_ranked(output) and not declared.allows(array.shape)):
                    raise ValueError(
                        f"{name!r} is {array.dtype} {list(array.shape)} in {source!r}, "
                        f"and the model needs {output.type.lower()} {list(declared.shape_signature or declared.shape)}"
                    )
                output.assign(array)

    node.run_python(step)


OPS = [
    define(name + suffix, partial(prepare, version), types="any", native=False, traits=Trait.NONE)
    for name, prepare in (("Restore", _restore), ("Save", _save))
    for version, suffix in ((1, ""), (2, "V2"))
]
