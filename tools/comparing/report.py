"""What a comparison finds."""

import math
from dataclasses import dataclass

from ..units import counted


@dataclass(frozen=True)
class Layer:
    """An output of a node of the second model, beside its twin in the first. Ratios are in decibels.

    `snr` is the signal-to-noise ratio with all the error that came before, and `own_snr` the one when both nodes get
    the same inputs. `clipped` is the share of the twin's values that are outside this tensor's range. `agreement` is
    the share of rows whose largest value, along the last axis, is in the same place. If a later node, `magnified_by`,
    makes far more of this tensor's rounding, `magnified_snr` is the ratio that the rounding alone leaves there. The
    same holds if that node was made for another scale than this tensor has, and its `caused_by` then names this one.
    """

    index: int
    op: str
    name: str
    float_index: int | None  # None if its twin is an input
    is_output: bool
    snr: float
    own_snr: float
    clipped: float
    agreement: float | None  # None if the last axis has one value
    magnified_snr: float | None = None
    magnified_by: int | None = None
    caused_by: int | None = None

    @property
    def lowest_snr(self) -> float:
        """The lowest ratio that it causes by itself."""
        return self.own_snr if self.magnified_snr is None else self.magnified_snr


@dataclass(frozen=True)
class Findings:
    float_model: str
    model: str
    inputs: int
    layers: list[Layer]
    worst: Layer | None  # it adds the most error of its own; None if no layer adds any
    agreement: float | None  # of the first output that has classes
    unpaired: list[str]
    warnings: list[str]
    notes: list[str]

    def verdict(self) -> str:
        if not (worst := self.worst):
            return f"None of {counted(len(self.layers), 'paired layer')} adds any error."
        clipped = f", and {percent(worst.clipped)} of its values are clipped" * bool(worst.clipped)
        classes = "" if self.agreement is None else f" The top class agrees {percent(self.agreement)} of the time."
        cause = f"its own signal-to-noise ratio is {decibels(worst.lowest_snr)}"
        if (reader := worst.magnified_by) is not None:
            cause = f"its steps are too coarse for node {reader}"
            if any(each.index == reader and each.caused_by is not None for each in self.layers):
                cause = f"its scale is not the one that node {reader} was made for"
            cause += f", which alone leaves a signal-to-noise ratio of {decibels(worst.lowest_snr)} there"
        return f"Node {worst.index} ({worst.op}) of {self.model} adds the most error: {cause}{clipped}.{classes}"


def decibels(ratio: float) -> str:
    return "exact" if ratio == math.inf else f"{ratio:.1f} dB"


def percent(share: float | None) -> str:
    return "" if share is None else "<0.1%" if 0 < share < 0.001 else f"{share:.1%}"


HEADINGS = (">node", "op", ">float node", ">SNR", ">own SNR", ">clipped", ">top class agrees", "tensor")
LEGEND = (
    "SNR is the signal-to-noise ratio with all the error so far. Own SNR is that of the node alone, when both models' "
    "nodes get the same inputs. Higher is better."
)


def row(layer: Layer) -> tuple[str, ...]:
    twin = "input" if layer.float_index is None else str(layer.float_index)
    own = decibels(layer.lowest_snr) + f" at node {layer.magnified_by}" * (layer.magnified_by is not None)
    own += f" due to node {layer.caused_by}" * (layer.caused_by is not None and layer.magnified_by is None)
    shares = map(percent, (layer.clipped, layer.agreement))
    return str(layer.index), layer.op, twin, decibels(layer.snr), own, *shares, layer.name
