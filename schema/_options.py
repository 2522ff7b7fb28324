"""One mapping for a node's options, however the file spells them."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

from . import _flexbuffer, _nodedef
from ._layout import BUILTIN_NAMES, OPTION_SLOTS, defaults
from ._limits import DEFAULT_LIMITS


class Options(Mapping[str, Any]):
    """A node's options, read-only.

    Without `values`, they are parsed from `raw` on first use: as a FlexBuffer map or, with `flex`, as a NodeDef too.
    Some custom ops store a C struct instead. For those `raw` works, and using the mapping raises ValueError.
    """

    __slots__ = ("_depth", "_flex", "_raw", "_values")

    def __init__(
        self,
        values: Mapping[str, Any] | None = None,
        raw: bytes = b"",
        *,
        flex: bool = False,
        depth: int = DEFAULT_LIMITS.option_depth,
    ) -> None:
        self._values = None if values is None else dict(values)
        self._raw = raw
        self._flex = flex
        self._depth = depth

    @property
    def raw(self) -> bytes:
        """The option bytes of a custom node; empty for a builtin."""
        return self._raw

    def __getitem__(self, key: str) -> Any:
        return self._parsed()[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._parsed())

    def __len__(self) -> int:
        return len(self._parsed())

    def __repr__(self) -> str:
        try:
            return f"Options({self._parsed()!r})"
        except ValueError:
            return f"Options(raw={self._raw!r})"

    def _parsed(self) -> dict[str, Any]:
        if self._values is None:
            self._values = self._parse() if self._raw else {}
        return self._values

    def _parse(self) -> dict[str, Any]:
        try:
            root = _flexbuffer.decode(self._raw, self._depth)
        except ValueError as error:
            raise ValueError(f"the options are not a FlexBuffer map: {error}") from None
        match root:
            case dict():
                return root
            case (str(), str(node_def)) if self._flex:
                return _nodedef.decode(node_def.encode(errors="surrogateescape"))
        raise ValueError("the options are not a FlexBuffer map")


def unparsed(options: Options) -> Options:
    """A custom node's options again, sharing none of the nested maps and arrays that their reader could change."""
    twin = copy.copy(options)
    twin._values = None if options.raw else options._values  # noqa: SLF001
    return twin


def builtin_options(name: str, values: Mapping[str, Any] | None = None) -> Options:
    """Every option of a builtin: `values` over the format's defaults."""
    if name not in BUILTIN_NAMES:
        raise ValueError(f"{name!r} is not a builtin operator")
    known = defaults(name) if name in OPTION_SLOTS else {}
    for key in values or ():
        if key not in known:
            raise ValueError(f"{name} has no option {key!r}; it has {', '.join(known) or 'none'}")
    return Options({**known, **(values or {})})


def custom_options(values: Mapping[str, Any]) -> Options:
    """Options stored as a FlexBuffer map. A NumPy type is stored as its tensor type's code."""
    return Options(raw=_flexbuffer.encode_map(values))


def flex_options(op: str, values: Mapping[str, Any]) -> Options:
    """Options stored as the attributes of a NodeDef for the TensorFlow op `op`.

    A NumPy type or a tensor type's name is stored as a type, an ndarray as a tensor and None as an unknown shape.
    """
    return Options(raw=_flexbuffer.encode_strings(op.encode(), _nodedef.encode(op, values)), flex=True)
