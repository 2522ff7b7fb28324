"""A model file, read and verified, with the names that people use for its inputs and outputs."""

import contextlib
import os
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TypeAlias

from ... import schema

ModelSource: TypeAlias = str | os.PathLike[str] | bytes


@contextlib.contextmanager
def naming(source: ModelSource) -> Iterator[None]:
    """Put a file's path before the errors about it."""
    try:
        yield
    except ValueError as error:
        raise ValueError(str(error) if isinstance(source, bytes) else f"{os.fspath(source)}: {error}") from None


class ModelFile:
    """With a `signature`, that signature's subgraph stands in for the main one."""

    def __init__(self, source: ModelSource, signature: str | None = None) -> None:
        self.name = "model" if isinstance(source, bytes) else Path(source).name
        self.content = source if isinstance(source, bytes) else Path(source).read_bytes()
        with naming(source):
            self.model = schema.read(self.content)
        entry = self._signature(signature)
        self.subgraph_index = entry.subgraph if entry else 0  # in the file
        if entry and entry.subgraph:
            subgraphs = self.model.subgraphs
            self.model = schema.Model((subgraphs[entry.subgraph], *subgraphs[1:]))
            self.content = schema.write(self.model)
        self.graph = graph = self.model.subgraphs[0]
        self.metadata = self.model.metadata.get("TFLITE_METADATA", b"")
        self.inputs = [graph.tensors[at] for at in graph.inputs]
        self.outputs = [graph.tensors[at] for at in graph.outputs]
        self.input_names = self._names("input", graph.inputs, entry.inputs if entry else {})
        self.output_names = self._names("output", graph.outputs, entry.outputs if entry else {})

    def takes_path(self, tensor: schema.Tensor) -> bool:
        """Whether an input may be the path of a checkpoint that a run saves or restores."""
        waiting, seen = [0] * (tensor.type == "STRING" and set(tensor.shape) <= {1}), {0}
        while waiting:
            nodes = self.model.subgraphs[waiting.pop()].operators
            if any(node.name.removeprefix("Flex").removesuffix("V2") in ("Save", "Restore") for node in nodes):
                return True
            waiting += (called := {at for node in nodes for at in node.callees.values()} - seen)
            seen |= called
        return False

    def _signature(self, key: str | None) -> schema.Signature | None:
        signatures = self.model.signatures
        for signature in signatures:
            if signature.key == key or (key is None and signature.subgraph == 0):
                return signature
        if key is not None:
            known = ", ".join(repr(signature.key) for signature in signatures) or "none"
            raise ValueError(f"the model has no signature {key!r}; it has {known}")
        return None

    def _names(self, side: str, indices: Sequence[int], signature: Mapping[str, int]) -> list[str]:
        """The signature's names, or else the tensors' own, made distinct."""
        given = {index: name for name, index in signature.items()}
        names = [given.get(index) or self.graph.tensors[index].name or side for index in indices]
        counts = Counter(names)
        return [f"{name}#{at}" if counts[name] > 1 else name for at, name in enumerate(names)]


def position_of(key: str | int, side: str, names: Sequence[str], tensors: Sequence[schema.Tensor]) -> int:
    """Finds an input or output by its name, its tensor's name or its position."""
    text = str(key)
    for known in (names, [tensor.name for tensor in tensors]) if isinstance(key, str) else ():
        if text in known:
            return known.index(text)
    number = text.removeprefix("arr_")  # as `np.savez` names its positional arrays
    if number.isdecimal() and int(number) < len(names):
        return int(number)
    raise ValueError(f"the model has no {side} {key!r}; it has {', '.join(map(repr, names)) or 'none'}")
