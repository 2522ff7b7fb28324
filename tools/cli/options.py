"""The arguments that several commands share."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

if TYPE_CHECKING:
    from ...opkit import Definition

Model = Annotated[Path, typer.Argument(metavar="MODEL", help="A .tflite file.", show_default=False)]
Inputs = Annotated[
    list[str] | None,
    typer.Argument(
        metavar="INPUT",
        help="FILE, NAME=FILE or NAME=VALUE. Files are .npy, .npz, JSON, "
        "CSV, raw .bin, C arrays, logs, pictures or sound. "
        "Inputs that are not given get seeded random values.",
        show_default=False,
    ),
]
Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Ops = Annotated[
    list[Path] | None,
    typer.Option(
        "--ops",
        metavar="FILE",
        help="A Python file of custom ops, or NAME=LIBRARY:SYMBOL for a C op. It is run as code.",
    ),
]
Threads = Annotated[int, typer.Option("--threads", min=1, metavar="N", help="Threads for each invoke.")]
Precision = Annotated[
    Literal["float32", "bfloat16"],
    typer.Option("--precision", help="bfloat16 lets float products round their operands, on a CPU with AVX512_BF16."),
]
Seed = Annotated[
    int | None, typer.Option("--seed", min=0, metavar="N", help="Seeds the random inputs and the model's random nodes.")
]
InputSeed = Annotated[int | None, typer.Option("--seed", min=0, metavar="N", help="Seeds the random inputs.")]
Values = Annotated[
    Literal["stored", "real"] | None,
    typer.Option(
        "--values", help="What the numbers for a quantized tensor are. By default the output says which it took."
    ),
]
Columns = Annotated[
    str | None, typer.Option("--columns", metavar="A,B,...", help="The columns to take from a table, in order.")
]
Pixels = Annotated[
    tuple[float, float] | None, typer.Option("--pixels", metavar="LOW HIGH", help="The range to scale a picture to.")
]
Rate = Annotated[int | None, typer.Option("--rate", min=1, metavar="HZ", help="The sample rate to bring sound to.")]
Exact = Annotated[bool, typer.Option("--exact", help="Use the arithmetic of LiteRT's reference kernels.")]
AdvanceLikeTensorFlow = Annotated[
    bool,
    typer.Option("--advance-like-tensorflow", help="Builtin random ops follow TensorFlow past their first run."),
]
Signature = Annotated[
    str | None, typer.Option("--signature", metavar="KEY", help="The signature to use, in place of the main subgraph.")
]
Seconds = Annotated[float, typer.Option("--seconds", min=0, metavar="S", help="How long to keep invoking.")]
PeerName = Annotated[
    Literal["ai-edge-litert", "tflite-runtime", "tensorflow"] | None,
    typer.Option("--peer", help="Which runtime to compare with, if several are installed."),
]
PeerPython = Annotated[
    Path | None,
    typer.Option("--peer-python", metavar="PYTHON", help="The Python of another environment, which has the peer."),
]


def custom_ops(files: list[Path] | None) -> list["Definition"]:
    if not files:
        return []
    from ..ops_file import load_ops

    ops = []
    for file in files:
        try:
            ops += load_ops(file)
        except Exception as error:
            if str(file) in str(error):
                raise
            raise ValueError(f"{file}: {type(error).__name__}: {error}") from error
    return ops


def reference(text: str) -> Callable[..., Any]:
    from ..ops_file import run_file

    file, _, name = text.rpartition(":")
    if not (file and name.isidentifier()):
        raise ValueError(f"--reference takes FILE:NAME, such as source.py:predict, not {text!r}")
    try:
        function = getattr(run_file(Path(file).expanduser()), name, None)
    except OSError:
        raise
    except Exception as error:
        raise ValueError(f"{file}: {type(error).__name__}: {error}") from error
    if not callable(function):
        raise ValueError(f"{file} defines no function {name!r}")
    return function  # type: ignore[no-any-return]


def inputs(arguments: list[str] | None) -> list[Any]:
    from ..inputs.source import Named

    entries: list[Any] = []
    for argument in arguments or ():
        name, equals, value = argument.partition("=")
        entries.append(Named(name, _value(value)) if equals and not _exists(argument) else _value(argument))
    return entries


def _exists(text: str) -> bool:
    try:
        return Path(text).exists()
    except OSError:  # a long list of numbers is too long for a name
        return False


def _value(text: str) -> Any:
    """A path, unless the text is JSON such as 0.7, [1, 2] or "words"."""
    try:
        value = json.loads(text)
    except ValueError:
        if text.startswith("[") and not _exists(text):
            raise ValueError(f"{text[:40]!r} is not a JSON list; write it like '[1, 2.5]', in quotes") from None
        return Path(text).expanduser()
    return value.encode() if isinstance(value, str) else value
