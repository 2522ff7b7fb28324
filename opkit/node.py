"""A node as its op sees it: tensors, options, and the ways to bind its work."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from .. import ir, schema
from ..jit import Array, Kernel, View
from ..jit.steps import Binder, Host
from .errors import printable
from .open_sizes import OpenSizes
from .slot import Scope
from .tensor import Output, Tensor, slot_of, value_of

T = TypeVar("T")


class Subgraph(Protocol):
    """A subgraph that one node calls."""

    spec: schema.Subgraph

    def inline(self, inputs: Sequence[ir.Value]) -> ir.Region | None:
        """Prepare it on the caller's values, to run in the caller's plan. None if a shape depends on data."""

    def call(self, inputs: Sequence[Tensor | Array]) -> list[Array]:
        """Run it from Python. The results are valid until the next call."""


class Site:
    """A node's place in the model: the side of a `Node` that is not for users' ops."""

    def __init__(self, index: int, subgraph_index: int, spec: schema.Operator, scope: Scope) -> None:
        self.index, self.subgraph_index, self.spec, self.scope = index, subgraph_index, spec, scope
        self.name, self.settings = spec.name, scope.settings
        self.callees: dict[str, Subgraph] = {}  # by the option that names each, such as "body_subgraph_index"
        self.initializes = False  # it is inside a subgraph that runs once, to give variables their first values
        self.memos: dict[Hashable, tuple[list[Array], Any]] = {}
        self.binder: Binder | None = None  # collects its steps and instructions, while it is being prepared
        self.is_bound = False
        self.has_twins = False  # other nodes have had the same instruction, over other operands
        self.open_sizes: OpenSizes | None = None  # at its last Prepare
        self._place = f"node {index} ({printable(spec.name)})" + f" of subgraph {subgraph_index}" * bool(subgraph_index)

    def __repr__(self) -> str:
        return self._place


class Node:
    """`inputs` holds None where the model leaves an input out."""

    def __init__(self, site: Site) -> None:
        self._site, spec, scope = site, site.spec, site.scope
        self.index, self.name, self.version, self.options = site.index, spec.name, spec.version, spec.options
        self.inputs = [Tensor(scope, at) if at >= 0 else None for at in spec.inputs]
        self.outputs = tuple([Output(scope, at) for at in spec.outputs])  # so `outputs[0] = result` fails
        self.intermediates = [Tensor(scope, at) for at in spec.intermediates]

    def __repr__(self) -> str:
        return repr(self._site)

    @property
    def threads(self) -> int:
        """How many workers may run a split kernel; `part.worker` is below this."""
        return self._site.settings.threads

    @property
    def reference(self) -> bool:
        """Whether the user asked for LiteRT's reference arithmetic, with `OpResolverType.BUILTIN_REF`."""
        return self._site.settings.reference

    @property
    def shared(self) -> dict[Hashable, Any]:
        """One dictionary for all nodes of the interpreter."""
        return self._site.settings.shared

    @property
    def output(self) -> Output:
        return self.outputs[0]

    def require(self, inputs: int | None, optional: int = 0, outputs: int | None = 1) -> list[Tensor]:
        """Check the counts (None allows any) and return the inputs that must be present."""
        count = len(self.inputs) if inputs is None else inputs
        if not count <= len(self.inputs) <= count + optional:
            wanted = f"{count} to {count + optional}" if optional else count
            raise ValueError(f"it has {len(self.inputs)} inputs and needs {wanted}")
        if outputs is not None and len(self.outputs) != outputs:
            raise ValueError(f"it has {len(self.outputs)} outputs and needs {outputs}")
        present = [tensor for tensor in self.inputs[:count] if tensor is not None]
        if len(present) != count:
            raise ValueError(f"input {self.inputs.index(None)} is left out, and it is not optional")
        return present

    def optional(self, position: int) -> Tensor | None:
        return self.inputs[position] if position < len(self.inputs) else None

    def scratch(self, shape: int | Iterable[int], dtype: DTypeLike) -> View:
        """Memory that holds rubbish at the start of each Eval. Pass it to kernels, or use its `array()` in `eval`."""
        return _binder(self._site).scratch(shape, dtype)

    def memo(self, key: Hashable, constants: Iterable[Tensor | None], compute: Callable[[], T]) -> T:
        """`compute()`, kept across Prepares for as long as the constants are the same. It suits packed weights."""
        arrays, memos = [tensor.value for tensor in constants if tensor is not None], self._site.memos
        known = memos.get(key)
        if known is None or not same_arrays(known[0], arrays):
            known = memos[key] = arrays, compute()
        result: T = known[1]
        return result

    def run(self, kernel: Kernel, *args: Any) -> None:
        """Call `kernel(*args)` on every invoke. Steps run in the order in which they are bound."""
        binder_of(self).run(kernel, *args)

    def run_parallel(self, kernel: Kernel, count: int, *args: Any, cycles: float = np.inf) -> None:
        """Call `kernel(part, *args)` on parts of `range(count)`, shared among the interpreter's threads.

        `cycles` is a rough cost of the whole job in CPU cycles; a small job stays on one thread.
        """
        binder_of(self).run_parallel(kernel, count, *args, cycles=cycles)

    def run_python(self, function: Callable[[], object]) -> None:
        """Call `function()` on every invoke, between any native steps."""
        scope, slots = self._site.scope, self._site.scope.slots

        def step() -> None:
            scope.slots, scope.read_value = slots, None
            function()

        binder_of(self).steps.append(Host(self._site, step))

    def copy(self, source: Tensor | View, target: Output | View) -> None:
        """Copy every byte, or every string, on each invoke."""
        if isinstance(source, Tensor) and isinstance(target, Output) and source.dtype.hasobject:
            target.require_dtype(object)
            return self.run_python(lambda: np.copyto(target.data, source.data.reshape(target.shape)))
        describe(self, ir.Copy.whole(value_of(source), value_of(target)))

    def alias(
        self, source: Tensor, target: Output, shape: Iterable[int] | None = None, start: int | None = None
    ) -> None:
        """Make an output another view of an input's bytes, with no copy where that is safe.

        It takes them all, or with `start` as many as `shape` needs from that flat position of the input.
        """
        alias(self, value_of(source), target, shape, start)


def site_of(node: Node) -> Site:
    return node._site  # noqa: SLF001


def _binder(site: Site) -> Binder:
    if site.binder is None:
        raise ValueError("`eval` bound a step, which only `prepare` can do; there, call the kernel directly")
    return site.binder


def binder_of(node: Node) -> Binder:
    """Where the node's work goes. From here on, the op's `eval` is not needed."""
    site = site_of(node)
    site.is_bound = True
    return _binder(site)


def describe(node: Node, *instructions: ir.Instruction) -> None:
    """Say what the node does, and leave the choice of kernels to the compiler."""
    binder = binder_of(node)
    binder.steps += [each if each.nodes else each._replace(nodes=(binder.owner,)) for each in instructions]


def alias(
    node: Node, source: ir.Value, target: Output, shape: Iterable[int] | None = None, start: int | None = None
) -> None:
    describe(node)
    target.resize(source.shape if shape is None else shape)
    slot = slot_of(target)
    count, rest = divmod(target.size * slot.dtype.itemsize, source.dtype.itemsize)
    fits = count == source.size if start is None else 0 <= start <= source.size - count
    if rest or not fits or source.dtype.hasobject != slot.dtype.hasobject:
        raise ValueError(f"cannot view {source!r} ({source.dtype}) as {list(slot.shape)} ({slot.dtype})")
    first = start or 0
    if source.is_constant and not (target.is_variable and not source.dtype.hasobject):
        values = source.data
        if start is not None or (slot.shape, slot.dtype) != (source.shape, source.dtype):
            values = values.ravel()[first : first + count].view(slot.dtype).reshape(slot.shape)
        values.flags.writeable = False
        return slot.set_constant(values)
    if source.dtype.hasobject:
        return describe(
            node, ir.Copy(source, ir.Layout((count,), (1,), first), value_of(target), ir.Layout.dense([count]))
        )
    view = source.view.window(first, count)
    # A variable keeps memory of its own and changes under its readers, and the user may set an input while still
    # reading an output.
    if target.is_variable or source.is_mutable or (slot.is_exposed and view.block.bytes is not None):
        return describe(node, ir.Copy.whole(source.over(view), value_of(target)))
    slot.set_value(ir.Value.of(view.retyped(slot.dtype).reshape(slot.shape)))


def same_arrays(known: Sequence[Array], current: Sequence[Array]) -> bool:
    return len(known) == len(current) and all(a is b for a, b in zip(known, current))
