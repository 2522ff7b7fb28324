"""`litejit cache`."""

from typing import Annotated

import typer

from ..units import byte_size, counted
from . import options
from .printing import say, say_json


def cache(
    clear: Annotated[bool, typer.Option("--clear", help="Delete every entry first.")] = False,
    as_json: options.Json = False,
) -> None:
    """Show the cache of compiled kernels, plans and packed weights, or clear it.

    LITEJIT_CACHE_DIR sets its folder, and LITEJIT_CACHE_MB its limit.

    Example: litejit cache --clear
    """
    from ..caching import cache

    found = cache(clear=clear)
    if as_json:
        return say_json(found)
    say(f"{found.directory}: {byte_size(found.kernel_bytes + found.plan_bytes)} of {byte_size(found.limit_bytes)}")
    say(f"  {counted(found.kernels, 'kernel')}: {byte_size(found.kernel_bytes)}")
    say(f"  {counted(found.plan_files, 'file')} of plans and packed weights: {byte_size(found.plan_bytes)}")
