"""The passes, in the order in which they run."""

import os
from collections.abc import Callable
from typing import Any, Literal, NamedTuple, TypeVar

from ...ir import Outline, Region
from ...jit.loader import ALWAYS_CHECKED
from ...opkit.settings import Settings
from .attention import fuse_attention
from .batch_slices import slice_batches
from .elementwise_chains import fuse_elementwise
from .folding import fold_constants
from .hoisting import hoist
from .list_writes import fuse_list_writes
from .norms import fuse_norms
from .products import fuse_products
from .rotary import fuse_rotary
from .transposes import cancel_transposes

# An outline is a graph before Prepare. A node's own instructions are rewritten at once, since the next Prepare may
# need the constants that come of them. A stage is all the nodes whose shapes are known together.
Unit = Literal["outline", "node", "stage"]
Form = TypeVar("Form", Outline, Region)


class Pass(NamedTuple):
    name: str
    unit: Unit
    rewrite: Callable[[Any, Settings], Any]
    drops_tensors: bool = True  # so it is off when the user wants to read them all
    is_exact: bool = True  # it changes no bit of any result; the others reorder float sums


PASSES = (
    Pass("list_writes", "outline", fuse_list_writes),
    Pass("hoisting", "outline", hoist, drops_tensors=False),
    Pass("folding", "node", fold_constants, drops_tensors=False),
    Pass("attention", "stage", fuse_attention, is_exact=False),
    Pass("norms", "stage", fuse_norms, is_exact=False),
    Pass("rotary", "stage", fuse_rotary),
    Pass("transposes", "stage", cancel_transposes),
    Pass("products", "stage", fuse_products),
    Pass("batch_slices", "stage", slice_batches),
    Pass("elementwise_chains", "stage", fuse_elementwise),
)


def skipped_by_user() -> set[str]:
    names, known = (
        set(os.environ.get("LITEJIT_SKIP_PASSES", "").replace(",", " ").split()),
        [each.name for each in PASSES],
    )
    if unknown := sorted(names - {"all", *known}):
        raise ValueError(f"LITEJIT_SKIP_PASSES names {unknown[0]!r}; it takes 'all', or some of {', '.join(known)}")
    return set(known) if "all" in names else names


def run_passes(unit: Unit, form: Form, settings: Settings) -> Form:
    skipped = settings.skipped_passes or ()
    for each in PASSES:
        is_barred = (settings.preserve and each.drops_tensors) or (settings.reference and not each.is_exact)
        if each.unit == unit and each.name not in skipped and not is_barred:
            before, form = form, each.rewrite(form, settings)
            if (settings.checked or ALWAYS_CHECKED) and isinstance(before, Region) and isinstance(form, Region):
                from ...ir.verifier import verify

                verify(before, form, each.name)
    return form
