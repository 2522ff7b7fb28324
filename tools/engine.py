"""Opens litejit's interpreter for a command."""

from dataclasses import dataclass
from typing import Any

from ..interpreter import Interpreter, OpResolverType


@dataclass(frozen=True)
class Engine:
    """How the user wants litejit set up."""

    custom_ops: Any = ()
    threads: int = 1
    seed: int | None = None
    exact: bool = False
    time_limit: float | None = None
    preserve: bool = False  # nothing is fused, and no memory is reused
    advance_like_tensorflow: bool = False
    precision: str = "float32"

    def open(self, content: bytes) -> Interpreter:
        return Interpreter(
            model_content=content,
            num_threads=self.threads,
            experimental_op_resolver_type=OpResolverType.BUILTIN_REF if self.exact else OpResolverType.AUTO,
            experimental_preserve_all_tensors=self.preserve,
            precision=self.precision,
            custom_ops=self.custom_ops,
            advance_like_tensorflow=self.advance_like_tensorflow,
            **{name: value for name in ("seed", "time_limit") if (value := getattr(self, name)) is not None},
        )
