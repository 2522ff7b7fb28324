"""`Interpreter`: LiteRT's Python API over the runtime."""

import enum
import numbers
import os
from collections.abc import Callable, Iterable, Sequence
from operator import index
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np
from numpy import ndarray

from ..compiler.program import StepError
from ..jit import Array
from ..jit.forking import fork_lock
from ..jit.memory import address_of
from . import delegate
from .core import Core, CoreOwner, runtime_of
from .load import load
from .loans import Loan
from .shared_model import shared_model
from .signature import SignatureRunner

if TYPE_CHECKING:
    from typing_extensions import Self

    from ..schema import Limits
    from .resolver import Resolver
    from .state.seeds import RandomNode
    from .state.snapshot import State

Details: TypeAlias = dict[str, Any]

_OWN_ATTRIBUTES = ("_core", "_gate", "_loans")


class OpResolverType(enum.Enum):
    """`BUILTIN_REF` makes quantized results equal LiteRT's reference kernels bit for bit.

    It and `BUILTIN_WITHOUT_DEFAULT_DELEGATES` run every composite as its decomposition. Otherwise all are alike.
    """

    AUTO = 0
    BUILTIN = 1
    BUILTIN_REF = 2
    BUILTIN_WITHOUT_DEFAULT_DELEGATES = 3


def _check_arguments(
    resolver_type: object, threads: object, device: object, precision: object, limits: object, time_limit: Any
) -> None:
    if not isinstance(resolver_type, OpResolverType):
        raise ValueError(
            f"Unrecognized passed in op resolver type: {resolver_type}. It must be one of litejit's OpResolverType."
        )
    if not isinstance(threads, int | None):
        raise ValueError(f"type of num_threads should be int, not {type(threads).__name__}")
    if threads is not None and threads < 1:
        raise ValueError(f"num_threads should >= 1, and it is {threads}")
    if precision not in ("float32", "bfloat16") or not isinstance(precision, str):
        raise ValueError(f"precision {precision!r} is not supported; it must be 'float32' or 'bfloat16'")
    if device not in ("cpu", "cuda"):
        raise ValueError(f"device {device!r} is not supported; it must be 'cpu' or 'cuda'")
    if device == "cuda":
        from ..kernels.cuda import driver

        driver.require_device()
    if limits is not None:
        with fork_lock:
            from ..schema import Limits

        if not isinstance(limits, Limits):
            raise TypeError(f"limits must be a litejit.Limits, not {type(limits).__name__}")
    if time_limit is not None and not (isinstance(time_limit, numbers.Real) and float(time_limit) > 0):
        raise ValueError(f"time_limit must be a positive number of seconds, not {time_limit!r}")


def _resolver(custom_ops: Any) -> "Resolver":
    with fork_lock:  # a stored plan runs without the op API
        from .resolver import Resolver

    return Resolver(custom_ops)


class Interpreter(CoreOwner):
    """Runs a `.tflite` model. It takes LiteRT's arguments, of which those that tune delegates do nothing, and these:

    - `custom_ops`: ops from `@custom_op` or `load_op`, or a module of them. They come before litejit's own.
    - `seed`: decides every draw, as `reseed` does. Without it the file's seeds apply.
    - `advance_like_tensorflow`: builtin random ops step through their streams as TensorFlow's do, not as LiteRT's.
    - `device`: "cpu", or "cuda" to run random ops and their neighbours on a GPU. That needs numba-cuda.
    - `precision`: "float32", or "bfloat16" to let float products round their operands, on a CPU with AVX512_BF16.
    - `limits`: the most memory, nodes and nesting that the model may ask for.
    - `time_limit`: the seconds that one invoke may take. Past that it raises an `OpError` that is a TimeoutError too.
    - `debug`: kernels check every array access.

    It can be pickled and copied, with its inputs and its state.
    """

    __module__ = "litejit.interpreter"  # pickles name it

    def __init__(
        self,
        model_path: str | os.PathLike[str] | None = None,
        model_content: bytes | None = None,
        experimental_delegates: Sequence[delegate.Delegate] | None = None,
        num_threads: int | None = None,
        experimental_op_resolver_type: OpResolverType = OpResolverType.AUTO,
        experimental_preserve_all_tensors: bool = False,
        experimental_disable_delegate_clustering: bool = False,
        experimental_default_delegate_latest_features: bool = False,
        experimental_compress_quantization_zero_points: bool = False,
        experimental_disable_delegate_node_fusion: bool = False,
        experimental_force_delegate_node_profiling: bool = False,
        *,
        custom_ops: Any = (),
        seed: int | None = None,
        advance_like_tensorflow: bool = False,
        device: str = "cpu",
        precision: str = "float32",
        limits: "Limits | None" = None,
        time_limit: float | None = None,
        debug: bool = False,
    ) -> None:
        _check_arguments(experimental_op_resolver_type, num_threads, device, precision, limits, time_limit)
        if experimental_delegates:
            raise delegate.refusal(experimental_delegates)
        options = {
            "threads": int(num_threads or 1),
            "device": device,
            "precision": str(precision),
            "reference": experimental_op_resolver_type is OpResolverType.BUILTIN_REF,
            "default_delegate": experimental_op_resolver_type in (OpResolverType.AUTO, OpResolverType.BUILTIN),
            "preserve": bool(experimental_preserve_all_tensors),
            "checked": bool(debug),
            "compress_zero_points": experimental_compress_quantization_zero_points,
            "time_limit": time_limit,
            "shared": {"advance_like_tensorflow": bool(advance_like_tensorflow)},
        }
        has_ops = custom_ops is not None and not (isinstance(custom_ops, tuple | list) and not custom_ops)
        resolver, source = _resolver(custom_ops) if has_ops else None, load(model_path, model_content)
        name = os.path.basename(os.fsdecode(model_path)) if model_path else "model_content"
        self._core = core = Core(shared_model(source, limits), name, options, resolver)
        self._gate, self._loans = core.gate, core.loans
        if seed is not None:
            self.reseed(seed)

    def close(self) -> None:
        """Free the ops, threads and memory now, and not when the interpreter is collected. It may be called twice."""
        self._core.close()

    def __enter__(self) -> "Self":
        self._gate.require_open()
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        attributes = {name: value for name, value in vars(self).items() if name not in _OWN_ATTRIBUTES}
        return {**self._gate.exclusively(self._core.serialized), "attributes": attributes}

    def __setstate__(self, parts: dict[str, Any]) -> None:
        from .state.serialization import arguments_in, restore

        arguments = arguments_in(parts)
        plain = "AUTO" if parts.get("default_delegate", True) else "BUILTIN_WITHOUT_DEFAULT_DELEGATES"
        resolver_type = OpResolverType["BUILTIN_REF" if parts["reference"] else plain]
        Interpreter.__init__(self, experimental_op_resolver_type=resolver_type, **arguments)
        vars(self).update(parts["attributes"])
        restore(runtime := runtime_of(self), parts)
        runtime.settings.shares_plans = self._core.shares_plans

    # Running

    def allocate_tensors(self) -> None:
        """Prepare the nodes, compile any kernels that are not cached and plan the memory, unless all that is done."""
        if self._loans:
            self._require_no_views()
            self._loans.clear()  # they would keep an old arena alive
        self._gate.exclusively(self._core.allocate)

    def resize_tensor_input(self, input_index: int, tensor_size: Sequence[int] | Array, strict: bool = False) -> None:
        """Give a tensor a new shape; then allocate again. `strict` allows only the sizes that the file leaves open."""
        if self._loans:
            self._require_no_views()
        try:
            shape = tuple(map(index, tensor_size.tolist() if type(tensor_size) is ndarray else tensor_size))
            if shape and max(shape) >> 31:
                raise TypeError
        except TypeError:  # LiteRT takes whatever NumPy can convert to int32
            if (sizes := np.array(tensor_size, np.int32)).ndim != 1:
                raise ValueError(f"a shape must be a list of sizes, not an array of rank {sizes.ndim}") from None
            shape = tuple(sizes.tolist())
        self._gate.exclusively(self._core.resize, 0, index(input_index), shape, strict)

    def invoke(self) -> None:
        """Run the model. Other Python threads run meanwhile."""
        if self._loans:
            self._require_no_views()
        # This spells out `exclusively`, since each Python call here costs as much as ten small ops.
        gate, holds = self._gate, False
        try:
            try:
                try:
                    del gate.idle; holds = True  # noqa: E702  # fmt: skip
                except AttributeError:
                    raise gate.unavailable() from None
                if (program := self._core.main.frame.whole) is None:
                    gate.require_open()
                    self._core.invoke(0)
                elif (run := program.run_whole) is None:
                    program.run()
                elif run():
                    raise program.failure()
            finally:
                if holds:
                    gate.idle, holds = True, False
        except BaseException as failure:
            if holds:
                gate.idle = True
            if not isinstance(failure, StepError):
                raise
            error = failure.for_user("invoke")
            raise error from error.__cause__

    def reset_all_variables(self) -> None:
        """Zero the variable tensors, and call every op's `reset`."""
        self._gate.exclusively(lambda: self._core.complete().reset())

    # Seeds and state

    def reseed(self, seed: int, *, sample: int = 0) -> None:
        """Give each random node and seed variable a stream of its own: that of `litejit.sample`'s sample `sample`."""
        self._gate.exclusively(lambda: self._core.complete().state.reseed(seed, sample))

    def get_state(self) -> "State":
        """A copy of the random streams, variables, tables and custom ops' state."""
        return self._gate.exclusively(lambda: self._core.complete().state.get_state())

    def set_state(self, state: "State") -> None:
        """Go back to a state of this model, before or after allocation. If that fails, nothing changes."""
        self._gate.exclusively(lambda: self._core.complete().state.set_state(state))

    def get_random_nodes(self) -> list["RandomNode"]:
        """The nodes that draw random numbers, what decides those, and whether each is seeded."""
        return self._gate.exclusively(lambda: self._core.complete().state.seeds.describe())

    # Data. Inputs and outputs that have their memory take a short cut, unless the gate has no `idle`.

    def set_tensor(self, tensor_index: int, value: Any) -> None:
        """Copy a value into a tensor. It must have the tensor's type and shape."""
        try:
            port = self._core.main.frame.ports[index(tensor_index)]
            if type(value) is ndarray and value.shape == port.shape and self._gate.idle:  # noqa: SIM102
                if value.dtype is port.dtype or value.dtype == port.dtype:  # an array that was unpickled has its own
                    port[...] = value
                    return
        except (KeyError, AttributeError):
            pass
        self._gate.exclusively(self._core.write, 0, index(tensor_index), value)

    def get_tensor(self, tensor_index: int, subgraph_index: int = 0) -> Any:
        """A copy of a tensor's value; a NumPy scalar for rank 0."""
        try:
            port = self._core.main.frame.ports[index(tensor_index)]
            if port.ndim and not subgraph_index and self._gate.idle:
                return port.copy()
        except (KeyError, AttributeError):
            pass
        return self._gate.exclusively(self._core.read, subgraph_index, index(tensor_index))

    def tensor(self, tensor_index: int) -> Callable[[], Any]:
        """A function that returns a view of a tensor. Let go of the view before an invoke, allocation or resize."""

        def view() -> Any:
            loan = self._loans.get(at := index(tensor_index))
            if loan and loan.array is self._core.main.frame.ports.get(at) and hasattr(self._gate, "idle"):
                return loan.view()
            array = self._gate.exclusively(self._core.contents, 0, at)
            if array.dtype.hasobject or not array.ndim:
                return array.view() if array.dtype.hasobject else array[()]
            if loan is None or (address_of(loan.array), loan.array.shape) != (address_of(array), array.shape):
                loan = self._loans[at] = Loan(array)
            loan.array = array  # a frame that is filled in has new arrays over the same memory
            return loan.view()

        return view

    def _require_no_views(self) -> None:
        for loan in self._loans.values():
            if loan.is_out():
                raise RuntimeError(
                    "There is at least 1 reference to internal data in the interpreter: a view from tensor(), or a "
                    "slice of one. Keep only the function that tensor() returns, or copy the array."
                )

    # Descriptions

    @property
    def experimental_compress_quantization_zero_points(self) -> bool:
        compresses: bool = self._core.options["compress_zero_points"]
        return compresses

    def num_subgraphs(self) -> int:
        return self._core.subgraphs()

    def get_input_details(self) -> list[Details]:
        return [self._get_tensor_details(at) for at in self._core.sides()[0]]

    def get_output_details(self) -> list[Details]:
        return [self._get_tensor_details(at) for at in self._core.sides()[1]]

    def get_tensor_details(self, subgraph_index: int = 0) -> list[Details]:
        self._core.require_subgraph(subgraph_index)
        count = len(self._core.described().graphs[subgraph_index].declared)
        return [self._get_tensor_details(at, subgraph_index) for at in range(count)]

    def get_signature_list(self) -> dict[str, dict[str, list[str]]]:
        signatures = self._get_full_signature_list()
        return {key: {side: list(names) for side, names in sides.items()} for key, sides in signatures.items()}

    def get_signature_runner(self, signature_key: str | None = None) -> SignatureRunner:
        """The key may be left out if the model has exactly one signature."""
        keys = list(self._get_full_signature_list())
        if signature_key is None and len(keys) != 1:
            raise ValueError(f"a signature_key is needed unless the model has exactly one signature; it has {keys}")
        return SignatureRunner(self, keys[0] if signature_key is None else signature_key)

    # Private in LiteRT too, but tools call them.

    def _safe_to_run(self) -> bool:
        return not any(loan.is_out() for loan in self._loans.values())

    def _get_tensor_details(self, tensor_index: int, subgraph_index: int = 0) -> Details:
        return self._core.details(int(subgraph_index), int(tensor_index))

    def _get_op_details(self, op_index: int) -> Details:
        return self._core.described().op_details(op_index)

    def _get_ops_details(self) -> list[Details]:
        return [self._get_op_details(node.index) for node in self._core.described().graphs[0].nodes]

    def _get_full_signature_list(self) -> dict[str, dict[str, dict[str, int]]]:
        signatures = self._core.signatures()
        return {key: {"inputs": dict(given), "outputs": dict(made)} for key, (_, given, made) in signatures.items()}


def _registers_genai_ops(registerer: object) -> bool:
    """LiteRT's GenAI registerer, as a function or by name. Its ops are always here."""
    return str(getattr(registerer, "__name__", registerer)).rpartition(".")[2] == "GenAIOpsRegisterer"


class InterpreterWithCustomOps(Interpreter):
    """LiteRT's way to add ops. Here the list holds ops made with `@custom_op`, as `custom_ops` does."""

    __module__ = "litejit.interpreter"

    def __init__(self, custom_op_registerers: Iterable[Any] | None = None, **kwargs: Any) -> None:
        registerers = custom_op_registerers or ()
        if isinstance(registerers, list | tuple):
            registerers = [each for each in registerers if not _registers_genai_ops(each)]
            if symbols := [each for each in registerers if isinstance(each, str)]:
                raise ValueError(
                    f"Looking up symbol {symbols[0]!r} failed: litejit cannot use a registerer of C++ kernels; "
                    "pass an op made with @custom_op, or a TfLiteRegistration through litejit.load_op"
                )
        try:
            ops = _resolver(registerers).users
        except TypeError as error:
            raise ValueError(f"litejit cannot use a registerer of C++ kernels: {error}") from None
        super().__init__(custom_ops=ops + _resolver(kwargs.pop("custom_ops", None) or ()).users, **kwargs)
