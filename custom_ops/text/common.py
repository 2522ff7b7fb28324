"""What the text ops share."""

import importlib
import re
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from ...opkit import Node, Tensor
from ..attributes import text
from ..budget import Budget
from ..tensorflow.ragged_values import flattened, splits_of

STRING = "STRING"
Token: TypeAlias = tuple[Any, ...]  # such as its text, and where that starts and ends

# A character of UTF-8, or as much of one as is there, or else a stray byte. This is how ICU steps through text.
CHARACTER = re.compile(
    rb"[\xc2-\xdf][\x80-\xbf]"
    rb"|(?:\xe0[\xa0-\xbf]|[\xe1-\xec\xee\xef][\x80-\xbf]|\xed[\x80-\x9f])[\x80-\xbf]?"
    rb"|(?:\xf0[\x90-\xbf]|[\xf1-\xf3][\x80-\xbf]|\xf4[\x80-\x8f])[\x80-\xbf]{0,2}"
    rb"|.",
    re.DOTALL,
)


def library(name: str) -> Any:
    """One from the `text` extra. It is imported late, so that listing the ops needs none."""
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        message = f"this op needs {name}, from the extra `text`; install it with: pip install 'litejit[text]'"
        raise ModuleNotFoundError(message, name=name) from error


def items(tensor: Tensor) -> list[Any]:
    values: list[Any] = tensor.data.ravel().tolist()
    return values


def single(tensor: Tensor) -> Any:
    if tensor.size != 1:
        raise ValueError(f"{tensor!r} must hold one value")
    return tensor.data.item()


def map_items(node: Node, x: Tensor, function: Callable[[Any], Any]) -> None:
    """The output has the shape of `x`, and `function` of each of its values."""
    output = node.output
    output.resize(x.shape)

    def step() -> None:
        budget, results = Budget(node), []
        for item in items(x):
            results.append(result := function(item))
            if isinstance(result, bytes):
                budget.spend(len(result))
        output.assign(np.array(results, output.dtype).reshape(x.shape))

    node.run_python(step)


def bind_joins(node: Node, shape: Sequence[int], rows: Callable[[], Any]) -> None:
    """Each string of the output joins one of the rows, with the node's separator if it has one."""
    output, separator = node.output, text(node.options, "separator", "")
    output.resize(shape)

    def join() -> None:
        budget = Budget(node)
        output.assign(np.array([budget.join(row, separator) for row in rows()], object).reshape(shape))

    node.run_python(join)


def token_columns(rows: Sequence[Sequence[Token]], fields: int) -> tuple[list[Any], list[int]]:
    """A list for each field of the tokens, and the row splits."""
    return list(zip(*flattened(rows))) or [()] * fields, splits_of(rows)
