"""Builds a model node by node."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias, overload

from numpy.typing import ArrayLike

from ..schema import (
    BUILTIN_NAMES,
    Model,
    Operator,
    Options,
    Signature,
    Subgraph,
    Tensor,
    builtin_options,
    custom_options,
    flex_options,
    write,
)
from ._spec import Spec, to_tensor

Form: TypeAlias = Literal["builtin", "custom", "flex"]
# A Python int is a tensor's index. Any other number, list or array is a constant.
Input: TypeAlias = int | Spec | ArrayLike | None
Output: TypeAlias = int | Spec
OptionValues: TypeAlias = Mapping[str, Any] | bytes | None

# The format defaults these to 0, which no op can use.
_ONES = ("stride_w", "stride_h", "stride_d", "filter_width", "filter_height", "depth_multiplier", "beta", "rank")


class ModelBuilder:
    """Builds one subgraph of a model: the main one, unless it came from `subgraph()`.

    The graph is not verified, so a test can build a broken model on purpose.
    """

    def __init__(self, name: str = "main") -> None:
        self.index = 0
        self._name = name
        self._tensors: list[Tensor] = []
        self._operators: list[Operator] = []
        self._inputs: list[int] = []
        self._outputs: list[int] = []
        # These two lists are shared by all builders of a model.
        self._builders = [self]
        self._signatures: list[Signature] = []

    def tensor(self, spec: Spec | ArrayLike) -> int:
        """Adds a tensor, or an array as a constant, and returns its index."""
        self._tensors.append(to_tensor(spec if isinstance(spec, Spec) else Spec.constant(spec)))
        return len(self._tensors) - 1

    def input(self, spec: Spec) -> int:
        """Adds a tensor as the next input, and returns its index."""
        self._inputs.append(self.tensor(spec))
        return self._inputs[-1]

    def output(self, *indices: int) -> None:
        """Makes tensors the next outputs."""
        self._outputs += indices

    @overload
    def op(
        self,
        name: str,
        inputs: Sequence[Input],
        outputs: Output,
        options: OptionValues = None,
        *,
        form: Form | None = None,
        version: int = 1,
        intermediates: Sequence[Output] = (),
    ) -> int: ...

    @overload
    def op(
        self,
        name: str,
        inputs: Sequence[Input],
        outputs: Sequence[Output],
        options: OptionValues = None,
        *,
        form: Form | None = None,
        version: int = 1,
        intermediates: Sequence[Output] = (),
    ) -> list[int]: ...

    def op(
        self,
        name: str,
        inputs: Sequence[Input],
        outputs: Output | Sequence[Output],
        options: OptionValues = None,
        *,
        form: Form | None = None,
        version: int = 1,
        intermediates: Sequence[Output] = (),
    ) -> int | list[int]:
        """Adds a node, and returns the index of its output or the list of them.

        An input is a tensor's index, an array (a constant), a Spec, or None (left out). A Spec that is neither a
        constant nor a variable becomes the subgraph's next input. `form` is "builtin" for a builtin's name, and
        otherwise "custom". A custom or Flex node takes its options as a dict or as raw bytes.
        """
        sources = tuple(map(self._source, inputs))
        results = tuple(map(self._result, outputs if isinstance(outputs, Sequence) else [outputs]))
        form = form or ("builtin" if name in BUILTIN_NAMES else "custom")
        if form == "builtin":
            if isinstance(options, bytes):
                raise TypeError(f"the builtin {name} takes its options as a dict, not as bytes")
            stored = builtin_options(name, {**self._usable_options(name, sources, results), **(options or {})})
        else:
            name, stored = _custom_node(name, form, options)
        extras = tuple(map(self._result, intermediates))
        self._operators.append(Operator(name, form != "builtin", version, sources, results, extras, stored))
        return list(results) if isinstance(outputs, Sequence) else results[0]

    def subgraph(self, name: str = "") -> "ModelBuilder":
        """A builder for a further subgraph. Control flow options refer to it by its `index`."""
        builder = ModelBuilder(name)
        builder.index = len(self._builders)
        builder._builders, builder._signatures = self._builders, self._signatures
        self._builders.append(builder)
        return builder

    def signature(self, key: str, inputs: Mapping[str, int], outputs: Mapping[str, int]) -> None:
        """Makes this subgraph callable as `key`, with names for its input and output tensors."""
        self._signatures.append(Signature(key, self.index, dict(inputs), dict(outputs)))

    def _as_subgraph(self) -> Subgraph:
        return Subgraph(
            self._name, tuple(self._tensors), tuple(self._operators), tuple(self._inputs), tuple(self._outputs)
        )

    def build(self) -> bytes:
        """The whole model as a `.tflite` file."""
        subgraphs = tuple(map(ModelBuilder._as_subgraph, self._builders))
        return write(Model(subgraphs, tuple(self._signatures), description="Built with litejit."))

    def _source(self, value: Input) -> int:
        if value is None:
            return -1
        if type(value) is int:
            return value
        if isinstance(value, Spec) and value.data is None and not value.variable:
            return self.input(value)
        return self.tensor(value)

    def _result(self, value: Output) -> int:
        return self.tensor(value) if isinstance(value, Spec) else value

    def _usable_options(self, name: str, inputs: Sequence[int], outputs: Sequence[int]) -> dict[str, Any]:
        """Better defaults than the format's: ones, and whatever only repeats the node's counts and types."""
        values: dict[str, Any] = dict.fromkeys(_ONES, 1)
        values |= {"values_count": len(inputs), "num": len(outputs), "num_splits": len(outputs)}
        for indices, keys in (
            (inputs, ["in_data_type"]),
            (outputs, ["out_data_type", "out_type", "output_type", "idx_out_type"]),
        ):
            if indices and 0 <= indices[-1] < len(self._tensors):
                values |= dict.fromkeys(keys, self._tensors[indices[-1]].type)
        return {key: values[key] for key in builtin_options(name) if key in values}


def _custom_node(name: str, form: str, options: OptionValues) -> tuple[str, Options]:
    """The custom code and the options of a custom or Flex node."""
    if form == "flex":
        op = name.removeprefix("Flex")
        return "Flex" + op, Options(raw=options) if isinstance(options, bytes) else flex_options(op, options or {})
    if form != "custom":
        raise ValueError(f"form must be 'builtin', 'custom' or 'flex', not {form!r}")
    if options is None or isinstance(options, bytes):
        return name, Options(raw=options or b"")
    return name, custom_options(options)


def one_op(
    name: str,
    inputs: Sequence[Input],
    outputs: Spec | Sequence[Spec],
    options: OptionValues = None,
    *,
    form: Form | None = None,
    version: int = 1,
    intermediates: Sequence[Spec] = (),
) -> bytes:
    """A model of one node. Its inputs are the Specs that are neither constants nor variables."""
    builder = ModelBuilder()
    specs = [outputs] if isinstance(outputs, Spec) else outputs
    builder.output(*builder.op(name, inputs, specs, options, form=form, version=version, intermediates=intermediates))
    return builder.build()
