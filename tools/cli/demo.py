"""`litejit demo`."""

from pathlib import Path
from typing import Annotated, Any

import typer
from rich.console import Console
from rich.text import Text

from . import options
from .printing import say, say_json

_SHADES = " .:+#@"
_BLOCKS = " \N{UPPER HALF BLOCK}\N{LOWER HALF BLOCK}\N{FULL BLOCK}"


def demo(
    digits: Annotated[str, typer.Argument(metavar="[DIGITS]", help="The digits to write.")] = "0123456789",
    rows: Annotated[int, typer.Option(min=1, max=100, metavar="N", help="How many times to write them.")] = 3,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Also save the samples as a picture.")] = None,
    seed: Annotated[int | None, typer.Option(min=0, metavar="N", help="Draw the same samples every time.")] = None,
    as_json: options.Json = False,
) -> None:
    """Sample handwritten digits from the bundled model.

    Example: litejit demo 2718 --out digits.png
    """
    import numpy as np

    from ..demo import MODEL, sample_digits, sheet
    from ..files.pictures import picture_bytes
    from ..files.writing import write_whole

    if not (digits.isascii() and digits.isdigit()):
        raise ValueError(f"the model writes the digits 0 to 9, not {digits!r}")
    wanted = np.array([list(map(int, digits))] * rows)
    pictures = sample_digits(wanted, seed)
    if out:
        write_whole(out, picture_bytes(np.rint(255 - 255 * sheet(pictures)).astype(np.uint8), out, zoom=10))
    if as_json:
        return say_json({"model": str(MODEL), "digits": wanted, "pictures": pictures})
    console = Console()
    fitting = max(1, console.width // pictures.shape[-1])
    for start in range(0, len(digits), fitting):
        _draw(console, sheet(pictures[:, start : start + fitting]))
    say("A variational autoencoder drew these. Its sampler, TruncatedNormal, is a custom op that LiteRT cannot run.")
    if out:
        say(f"Saved {out}.")
    say(f"Look inside it: litejit inspect {MODEL}", "dim")


def _draw(console: Console, ink: Any) -> None:
    """A character cell is two pixels, one above the other."""
    has_greys = console.color_system in ("256", "truecolor") and not console.no_color and not console.options.ascii_only
    for upper, lower in zip(ink[::2], ink[1::2]):
        line = Text()
        for top, bottom in zip(upper, lower):
            if has_greys:
                line.append("\N{UPPER HALF BLOCK}", f"{_grey(top)} on {_grey(bottom)}")
            elif console.options.ascii_only:
                line.append(_SHADES[round((top + bottom) / 2 * (len(_SHADES) - 1))])
            else:
                line.append(_BLOCKS[int(top > 0.45) + 2 * int(bottom > 0.45)])
        console.print(line, no_wrap=True)


def _grey(ink: float) -> str:
    return f"color({232 + round(ink * 23)})"  # the 24 greys of the 256-colour palette
