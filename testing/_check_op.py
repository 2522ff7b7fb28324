"""`check_op`: runs one op in the ways that an interpreter may, and requires that they agree."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from ..interpreter import Interpreter
from ..interpreter.core import runtime_of
from ..interpreter.graph import Graph
from ..interpreter.operation import overrides
from ..jit import Array
from ..models import ModelBuilder, Spec
from ..opkit import Definition, Node, Op, Options, custom_op
from ..opkit.authoring import definition_of
from ..opkit.node import binder_of, site_of


@custom_op("litejit.testing.Relay")
class _Relay(Op):
    """Makes an input an intermediate, whose memory the op may be given to overwrite."""

    def prepare(self, node: Node) -> None:
        (source,) = node.require(1)
        node.output.resize(source.shape)
        node.copy(source, node.output)


class _EvalOnly(Op):
    """The op with the kernels that it binds taken away."""

    def __init__(self, op: Op) -> None:
        self._op = op

    def init(self, options: Options) -> None:
        self._op.init(options)

    def prepare(self, node: Node) -> None:
        self._op.prepare(node)
        binder_of(node).steps.clear()
        site_of(node).is_bound = False

    def eval(self, node: Node) -> None:
        self._op.eval(node)

    def free(self) -> None:
        self._op.free()


@dataclasses.dataclass
class _Case:
    definition: Definition
    inputs: list[Spec | None]
    outputs: list[Spec]
    options: Mapping[str, Any] | bytes | None
    version: int
    rtol: float
    atol: float

    def open(self, feed: Literal["inputs", "constants", "intermediates"] = "inputs", **keywords: Any) -> Interpreter:
        builder = ModelBuilder()

        def source(spec: Spec) -> int:
            if feed == "constants":
                return builder.tensor(spec)
            empty = dataclasses.replace(spec, data=None)
            index = builder.input(empty)
            return index if feed == "inputs" else builder.op("litejit.testing.Relay", [index], empty)

        sources = [spec and source(spec) for spec in self.inputs]
        builder.output(*builder.op(self.definition.name, sources, self.outputs, self.options, version=self.version))
        keywords.setdefault("custom_ops", [self.definition, _Relay])
        keywords.setdefault("debug", True)
        return Interpreter(model_content=builder.build(), **keywords)

    def invoke(self, interpreter: Interpreter) -> list[Array]:
        interpreter.allocate_tensors()
        for details, spec in zip(interpreter.get_input_details(), filter(None, self.inputs)):
            slot = _graph(interpreter).frame.slots[details["index"]]
            interpreter.set_tensor(slot.index, np.reshape(np.asarray(spec.data, slot.dtype), spec.shape))
        interpreter.invoke()
        return [np.asarray(interpreter.get_tensor(details["index"])) for details in interpreter.get_output_details()]

    def require_same(self, actual: list[Array], expected: list[Array], fault: str) -> None:
        for number, (ours, theirs) in enumerate(zip(actual, expected)):
            message = f"{self.definition.name}, output {number}: {fault}"
            if ours.shape != theirs.shape:
                raise AssertionError(f"{message} (shape {list(ours.shape)}, not {list(theirs.shape)})")
            if ours.dtype.kind in "Ob" or not (self.rtol or self.atol):
                np.testing.assert_array_equal(ours, theirs, message)
            else:
                # A share of an integer is no rounding error.
                rtol = 0 if ours.dtype.kind in "iu" else self.rtol
                wide = np.complex128 if ours.dtype.kind == "c" else np.longdouble
                np.testing.assert_allclose(ours.astype(wide), theirs.astype(wide), rtol, self.atol, err_msg=message)


def _graph(interpreter: Interpreter) -> Graph:
    return runtime_of(interpreter).graphs[0]


def _soil(graph: Graph) -> None:
    """Leave rubbish where the op may find it in a real model: in its outputs and its scratch."""
    outputs = [slot.array for slot in graph.outputs if not (slot.is_constant or slot.dtype.hasobject)]
    for array in [*(stage.compiled.program.arena for stage in graph.frame.stages), *outputs]:
        array.reshape(-1).view(np.uint8)[:] = 1 if array.dtype == np.bool_ else 0x7B


def _check_soiled(case: _Case) -> None:
    """Without debug mode, which would put the same rubbish there on every invoke."""
    with case.open(debug=False) as interpreter:
        clean = case.invoke(interpreter)
        interpreter.reset_all_variables()
        _soil(_graph(interpreter))
        fault = "it leaves part of an output unwritten, or reads an output or scratch before writing it"
        case.require_same(case.invoke(interpreter), clean, fault)


def _has_two_forms(case: _Case) -> bool:
    """Without debug mode, whose guards are kernels too."""
    with case.open(debug=False) as interpreter:
        case.invoke(interpreter)
        graph = _graph(interpreter)
        steps = [step for stage in graph.frame.stages for step in stage.compiled.program.steps]
        return overrides(graph.nodes[0].op, "eval") and any(step.kernel for step in steps)


def _check_one_interpreter(case: _Case, interpreter: Interpreter, first: list[Array]) -> None:
    node = _graph(interpreter).nodes[0]
    state = {name: np.array(values) for name, values in node.op.get_state().items()}
    second = case.invoke(interpreter)
    if node.op.pure:
        case.require_same(second, first, "it is declared pure, but a second invoke gives another result")
    node.op.set_state(state)
    fault = "it carries something between invokes that get_state() and set_state() do not restore"
    case.require_same(case.invoke(interpreter), second, fault)

    interpreter.reset_all_variables()
    case.require_same(case.invoke(interpreter), first, "reset() does not bring it back to its first invoke")

    _graph(interpreter).unallocate()
    interpreter.allocate_tensors()
    interpreter.reset_all_variables()
    case.require_same(case.invoke(interpreter), first, "a second prepare() changes its result")


def check_op(
    op: Any,
    inputs: Sequence[ArrayLike | Spec | None],
    outputs: Sequence[DTypeLike | Spec],
    options: Mapping[str, Any] | bytes | None = None,
    *,
    twin: Any = None,
    version: int | None = None,
    rtol: float = 1e-5,
    atol: float = 1e-6,
) -> list[Array]:
    """Check an op against the lifecycle contract, and its kernels against its NumPy form. Return its first results.

    An input is an array, None (left out) or, for quantization parameters, a `Spec` with data. An output is a dtype or
    a `Spec`. A fault is an AssertionError, or the `OpError` that an interpreter would raise. `twin` is another op that
    must give the same results, such as the Python prototype of a C op.
    """
    definition = definition_of(op)
    specs = [each if each is None or isinstance(each, Spec) else Spec.constant(each) for each in inputs]
    if any(spec and spec.data is None for spec in specs):
        raise ValueError("an input Spec needs data; use Spec.constant(array, ...)")
    results = [each if isinstance(each, Spec) else Spec((), each) for each in outputs]
    version = max(definition.versions or [1]) if version is None else version
    case = _Case(definition, specs, results, options, version, rtol, atol)

    case.open().close()  # Free may follow Init with no Prepare
    with case.open() as interpreter:
        first = case.invoke(interpreter)
        _check_one_interpreter(case, interpreter, first)
    _check_soiled(case)
    variants: dict[str, dict[str, Any]] = {
        "a second node gives another result, so its nodes share state": {},
        "its result changes with the number of threads": {"num_threads": 3},
        "its result changes when its inputs are constants": {"feed": "constants"},
        "its result changes when it overwrites an input, which may_overwrite() allows": {"feed": "intermediates"},
    }
    if _has_two_forms(case):
        eval_only = dataclasses.replace(definition, create=lambda: _EvalOnly(definition.create()))
        variants["its NumPy form (actual) differs from its kernel (desired)"] = {"custom_ops": [eval_only]}
    if twin is not None:
        renamed = dataclasses.replace(definition_of(twin), name=definition.name, versions=None)
        variants["its twin (actual) differs from it (desired)"] = {"custom_ops": [renamed]}
    for fault, keywords in variants.items():
        with case.open(**keywords) as interpreter:
            case.require_same(case.invoke(interpreter), first, fault)
    return first
