"""A node, as its op sees it: tensors, options, and the ways to bind its work."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np
from numpy.typing import DTypeLike

from .. import schema
from ..jit import Array, Kernel, View, ceil_div
from ..jit.steps import Call, Host, Jump, Label, Step
from ..kernels.movement.copy import CHUNK, copy_bytes
from ..kernels.portable import Offer
from .errors import printable
from .ledger import Ledger
from .op import Op
from .slot import Slot
from .tensor import Output, Tensor

T = TypeVar("T")


@dataclass
class Settings:
    """What an interpreter's nodes have in common."""

    threads: int = 1
    device: str = "cpu"
    reference: bool = False  # equal LiteRT's reference kernels bit for bit
    preserve: bool = False  # every tensor keeps its value to the end of an invoke
    checked: bool = False  # kernels check bounds
    plan_only: bool = False  # shapes and the arena are worked out, but nothing is compiled and nothing can run
    limits: schema.Limits = field(default_factory=schema.Limits)
    ledger: Ledger = field(default_factory=Ledger)
    time_limit: float | None = None  # seconds for one invoke
    deadline: float | None = None  # of the running invoke, on the monotonic clock
    shared: dict[Hashable, Any] = field(default_factory=dict)  # variables and tables that several nodes reach


class Inlined(NamedTuple):
    outputs: list[Tensor]
    steps: list[Step]


class Subgraph(Protocol):
    """A subgraph that one node calls."""

    spec: schema.Subgraph

    def inline(self, inputs: Sequence[Tensor]) -> Inlined | None:
        """Prepare it on the caller's tensors, to run in the caller's plan. None if a shape depends on data."""

    def call(self, inputs: Sequence[Tensor | Array]) -> list[Array]:
        """Run it from Python. The results are valid until the next call."""


class Node:
    """`inputs` holds None where the model leaves an input out."""

    def __init__(
        self,
        index: int,
        subgraph_index: int,
        spec: schema.Operator,
        slots: Sequence[Slot],
        op: Op,
        settings: Settings,
    ) -> None:
        self.index, self.name, self.version, self.options = index, spec.name, spec.version, spec.options
        self.inputs = [Tensor(slots[at]) if at >= 0 else None for at in spec.inputs]
        self.outputs = tuple([Output(slots[at]) for at in spec.outputs])  # so `outputs[0] = result` fails
        self.intermediates = [Tensor(slots[at]) for at in spec.intermediates]
        self._subgraph_index, self._spec, self._slots, self._op, self._settings = (
            subgraph_index,
            spec,
            slots,
            op,
            settings,
        )
        self._was_prepared = False
        self._after_prepare: Callable[[], None] | None = None  # runs once, for state that needs a prepared op
        self._callees: dict[str, Subgraph] = {}
        self._memos: dict[Hashable, tuple[list[Array], Any]] = {}
        self._folded: tuple[list[Array], list[Array]] | None = None
        self._unbind()

    def __repr__(self) -> str:
        inside = f" of subgraph {self._subgraph_index}" if self._subgraph_index else ""
        return f"node {self.index} ({printable(self.name)}){inside}"

    def _unbind(self) -> None:
        self._steps: list[Step] = []
        self._scratch: list[View] = []
        self._offers: dict[Step, Offer] | None = None if self._settings.device == "cpu" else {}  # by their first step
        self._bound = False

    @property
    def threads(self) -> int:
        """How many workers may run a split kernel; `part.worker` is below this."""
        return self._settings.threads

    @property
    def reference(self) -> bool:
        """Whether the user asked for LiteRT's reference arithmetic, with `OpResolverType.BUILTIN_REF`."""
        return self._settings.reference

    @property
    def shared(self) -> dict[Hashable, Any]:
        """One dictionary for all nodes of the interpreter."""
        return self._settings.shared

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
        sizes = tuple(map(int, shape)) if isinstance(shape, Iterable) else (int(shape),)
        view = View.unplaced(sizes, np.dtype(dtype))
        limit = self._settings.limits.arena_bytes
        if min(sizes, default=0) < 0 or view.nbytes > limit:
            raise ValueError(f"scratch of shape {list(sizes)} is negative or over the limit `arena_bytes` of {limit}")
        self._scratch.append(view)
        return view

    def memo(self, key: Hashable, constants: Iterable[Tensor | None], compute: Callable[[], T]) -> T:
        """`compute()`, kept across Prepares for as long as the constants are the same. It suits packed weights."""
        arrays = [tensor.value for tensor in constants if tensor is not None]
        known = self._memos.get(key)
        if known is None or not same_arrays(known[0], arrays):
            known = self._memos[key] = arrays, compute()
        result: T = known[1]
        return result

    def run(self, kernel: Kernel, *args: Any) -> None:
        """Call `kernel(*args)` on every invoke. Steps run in the order in which they are bound."""
        self._add(Call(self, kernel, args))

    def run_parallel(self, kernel: Kernel, count: int, *args: Any, cycles: float = np.inf) -> None:
        """Call `kernel(part, *args)` on parts of `range(count)`, shared among the interpreter's threads.

        `cycles` is a rough cost of the whole job in CPU cycles; a small job stays on one thread.
        """
        self._bound = True
        if count > 0:
            self._add(Call(self, kernel, args, int(count), min(cycles, 1e18)))

    def run_python(self, function: Callable[[], object]) -> None:
        """Call `function()` on every invoke, between any native steps."""
        self._add(Host(self, function))

    def copy(self, source: Tensor | View, target: Output | View) -> None:
        """Copy every byte, or every string, on each invoke."""
        if isinstance(source, Tensor) and isinstance(target, Output) and source.dtype.hasobject:
            target.require_dtype(object)
            return self.run_python(lambda: np.copyto(target.data, source.data.reshape(target.shape)))
        raw_source, raw_target = (_view(side).retyped(np.uint8) for side in (source, target))
        if raw_source.size != raw_target.size:
            raise ValueError(f"cannot copy {raw_source.size} bytes into {raw_target.size}")
        count = ceil_div(raw_source.size, CHUNK)
        self.run_parallel(copy_bytes, count, raw_source.readonly, raw_target, cycles=raw_source.size / 16)

    def alias(
        self, source: Tensor, target: Output, shape: Iterable[int] | None = None, start: int | None = None
    ) -> None:
        """Make an output another view of an input's bytes, with no copy where that is safe.

        It takes them all, or with `start` as many as `shape` needs from that flat position of the input.
        """
        self._bound = True
        target.resize(source.shape if shape is None else shape)
        count, rest = divmod(target.size * target.dtype.itemsize, source.dtype.itemsize)
        fits = count == source.size if start is None else 0 <= start <= source.size - count
        if rest or not fits or source.dtype.hasobject != target.dtype.hasobject:
            raise ValueError(f"cannot view {source!r} ({source.dtype}) as {list(target.shape)} ({target.dtype})")
        span = slice(start or 0, (start or 0) + count)
        if target.is_variable and not source.dtype.hasobject:  # it keeps memory of its own
            return self.copy(source._slot.view.window(span.start, count), target)
        if source.is_constant:
            whole = start is None and (target.shape, target.dtype) == (source.shape, source.dtype)
            values = source.value if whole else source.value.ravel()[span].view(target.dtype).reshape(target.shape)
            values.flags.writeable = False
            return target._slot.set_constant(values)
        if source.dtype.hasobject:
            return self.run_python(lambda: np.copyto(target.data, source.data.ravel()[span].reshape(target.shape)))
        view = source._slot.view.window(span.start, count)
        # The user may set an input while still reading an output, and a variable changes under its readers.
        if source._slot.is_mutable or (target._slot.exposed and view.block.bytes is not None):
            return self.copy(view, target)
        target._slot.set_view(view.retyped(target.dtype).reshape(target.shape))

    def _add(self, *steps: Step) -> None:
        self._bound = True
        self._steps += steps

    def _jump(self, label: Label, unless: Tensor | View | None = None) -> None:
        self._add(Jump(self, label, None if unless is None else _view(unless)))

    def _finish_binding(self) -> None:
        """Fall back on the op's `eval`, and give Python steps all the memory that they might touch."""
        is_constant = self.outputs and all(output.is_constant for output in self.outputs)
        if not (self._bound or is_constant):
            if type(self._op).eval is not Op.eval:
                self.run_python(self._eval)
            elif any(out.size and not (out._slot.is_placed or out.dtype.hasobject) for out in self.outputs):
                raise ValueError("nothing writes its outputs: the op has no `eval`, and `prepare` bound no kernel")
        if hosts := [step for step in self._steps if isinstance(step, Host) and step.owner is self]:
            slots = [tensor._slot for tensor in (*self.inputs, *self.outputs) if tensor is not None]
            planned = [slot.view for slot in slots if not (slot.is_constant or slot.is_dynamic or slot.dtype.hasobject)]
            for step in hosts:
                step.views = [*planned, *self._scratch]

    def _eval(self) -> None:
        bound = len(self._steps)
        if self._op.eval(self) is not None:  # type: ignore[func-returns-value]
            raise ValueError("`eval` returned a value; store a result with node.output.assign(array)")
        if len(self._steps) > bound:
            del self._steps[bound:]
            raise ValueError("`eval` bound a step, which only `prepare` can do; there, call the kernel directly")

    def _callee(self, option: str) -> Subgraph:
        """The subgraph that an option, such as "body_subgraph_index", names."""
        return self._callees[option]


def _view(memory: Tensor | View) -> View:
    return memory.kernel_view() if isinstance(memory, Tensor) else memory


def same_arrays(known: Sequence[Array], current: Sequence[Array]) -> bool:
    return len(known) == len(current) and all(a is b for a, b in zip(known, current))
