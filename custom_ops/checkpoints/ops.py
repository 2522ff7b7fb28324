"""Save and Restore. Their path is a tensor, so they take only one that the user set as an input."""

import os
from pathlib import Path

from ...jit import Array
from ...opkit import Node, Tensor, Trait, define
from ...opkit.node import site_of
from ...opkit.tensor import slot_of
from ...opkit.writing import write_whole
from . import tensors


def _require_strings(tensor: Tensor, count: int) -> None:
    if tensor.type != "STRING" or tensor.size != count:
        raise ValueError(f"{tensor!r} must hold {'one string' if count == 1 else f'{count} strings'}")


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


class _Unread:
    """The tensors of the last checkpoint that no node has taken yet, so that a node for each reads the file once."""

    def __init__(self) -> None:
        self._stamp: object = None
        self._tensors: dict[bytes, Array] = {}

    def take(self, path: str, name: bytes, most_bytes: int) -> Array:
        status = os.stat(path)
        if not Path(path).is_file():  # opening a pipe might never end
            raise ValueError("it is not a plain file")
        if status.st_size > most_bytes:
            raise ValueError(f"it is over the limit `arena_bytes` of {most_bytes}")
        stamp = path, status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns
        if stamp != self._stamp or name not in self._tensors:
            with open(path, "rb") as file:
                self._stamp, self._tensors = stamp, tensors.read(file)
        if name not in self._tensors:
            raise ValueError(f"it has no tensor named {name!r}")
        return self._tensors.pop(name)


def _save(node: Node) -> None:
    path, names, *saved = node.require(max(len(node.inputs), 2), outputs=0)
    _require_strings(path, 1)
    _require_strings(names, len(saved))
    for tensor in saved:
        if tensor.type in ("RESOURCE", "VARIANT"):
            raise ValueError(f"{tensor!r} is a {tensor.type.lower()}, which a checkpoint cannot hold")

    def step() -> None:
        target, named = _given_path(node, path), dict(zip(names.data.flat, (tensor.data for tensor in saved)))
        if len(named) < len(saved):
            raise ValueError(f"{names!r} gives two tensors the same name")
        node.shared.pop(_Unread, None)
        write_whole(target, tensors.encode(named))

    node.run_python(step)


def _restore(node: Node) -> None:
    (path, name), output = node.require(2), node.output
    for tensor in (path, name):
        _require_strings(tensor, 1)
    declared, most_bytes = slot_of(output).spec, site_of(node).settings.limits.arena_bytes
    is_ranked = declared.shape or declared.has_rank
    if not is_ranked or -1 in (declared.shape_signature or ()):
        output.set_dynamic()

    def step() -> None:
        source, wanted = _given_path(node, path), name.data.item()
        try:
            array = node.shared.setdefault(_Unread, _Unread()).take(source, wanted, most_bytes)
        except (OSError, ValueError) as error:
            raise ValueError(f"cannot restore from {source!r}: {getattr(error, 'strerror', error)}") from None
        is_fit = array.dtype == output.dtype and output.type not in ("RESOURCE", "VARIANT")
        if not is_fit or (is_ranked and not declared.allows(array.shape)):
            raise ValueError(
                f"{wanted!r} is {array.dtype} {list(array.shape)} in {source!r}, "
                f"and the model needs {output.type.lower()} {list(declared.shape_signature or declared.shape)}"
            )
        output.assign(array)

    node.run_python(step)


OPS = [
    define("Restore", _restore, types="any", native=False, traits=Trait.NONE),
    define("Save", _save, types="any", native=False, traits=Trait.NONE),
]
