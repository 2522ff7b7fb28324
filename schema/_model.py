"""A model as immutable Python objects."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from ._options import Options
from ._sparse import Sparsity, densify, stored_count
from ._types import Array, dtype_of
from ._values import unpack


@dataclass(frozen=True, slots=True)
class Blockwise:
    """Quantization by blocks. Scales and zero points are tensors of the same subgraph; -1 means no zero points.

    A block is `block_size` consecutive values, unless it has a `shape`: a size for each axis.
    """

    scales_tensor: int
    zero_points_tensor: int
    block_size: int
    shape: tuple[int, ...] = ()


@dataclass(frozen=True, slots=True, eq=False)
class Quantization:
    """One float32 scale and int64 zero point for the tensor, or for each index along `axis`.

    There are none if it is quantized by blocks, or along several axes, which no op computes with.
    """

    scales: Array
    zero_points: Array
    axis: int = 0
    block: Blockwise | None = None


@dataclass(frozen=True, slots=True, eq=False)
class Tensor:
    """A tensor of a subgraph. It is a constant if it has `data`, the bytes of its buffer."""

    name: str
    type: str
    shape: tuple[int, ...]
    shape_signature: tuple[int, ...] | None = None
    has_rank: bool = True
    is_variable: bool = False
    quantization: Quantization | None = None
    sparsity: Sparsity | None = None
    data: Array | None = field(default=None, repr=False)

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtype_of(self.type)

    def allows(self, shape: Sequence[int]) -> bool:
        """Whether a shape differs from the file's only in the sizes that the file leaves open."""
        declared = self.shape_signature or self.shape
        return len(shape) == len(declared) and all(size in (-1, given) for size, given in zip(declared, shape))

    def array(self) -> Array:
        """The constant's value: dense, unpacked, read-only, and a view of the file where possible."""
        if self.sparsity is None:
            values = self._values(math.prod(self.shape))
        else:
            values = densify(self.shape, self.sparsity, self.stored())
        values.flags.writeable = False
        return values.reshape(self.shape)

    def stored(self) -> Array:
        """The flat stored values of a sparse constant; `array()` for any other."""
        if self.sparsity is None:
            return self.array()
        values = self._values(stored_count(self.shape, self.sparsity))
        values.flags.writeable = False
        return values

    def _values(self, count: int) -> Array:
        if count == 0:
            return np.empty(0, self.dtype)
        if self.data is None:
            raise ValueError(f"tensor {self.name!r} is not a constant")
        return unpack(self.type, self.data, count)


@dataclass(frozen=True, slots=True, eq=False)
class Operator:
    """A node. `name` is a builtin's name or the custom code, and an input of -1 is left out."""

    name: str
    is_custom: bool
    version: int
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]
    intermediates: tuple[int, ...] = ()
    options: Options = field(default_factory=Options)

    @property
    def callees(self) -> dict[str, int]:
        """The subgraphs that it calls, by the option that names each. A case's are "branch0_subgraph_index" on."""
        options = {} if self.is_custom else self.options
        if self.name == "STABLEHLO_CASE":
            branches = options.get("branch_subgraph_indices") or ()
            return {f"branch{number}_subgraph_index": index for number, index in enumerate(branches)}
        return {option: options[option] for option in options if option.endswith("subgraph_index")}


@dataclass(frozen=True, slots=True, eq=False)
class Subgraph:
    """Its operators are in the order in which they run."""

    name: str
    tensors: tuple[Tensor, ...]
    operators: tuple[Operator, ...]
    inputs: tuple[int, ...]
    outputs: tuple[int, ...]


@dataclass(frozen=True, slots=True)
class Signature:
    """A named entry point: names for tensors of one subgraph."""

    key: str
    subgraph: int
    inputs: Mapping[str, int]
    outputs: Mapping[str, int]


@dataclass(frozen=True, slots=True, eq=False)
class Model:
    """The first subgraph is the main one."""

    subgraphs: tuple[Subgraph, ...]
    signatures: tuple[Signature, ...] = ()
    metadata: Mapping[str, bytes] = field(default_factory=dict)
    description: str = ""
