"""Shows and clears the cache."""

from dataclasses import dataclass

from ..jit import cache as store
from ..jit import cache_size


@dataclass(frozen=True)
class CacheContents:
    directory: str
    limit_bytes: int
    kernels: int
    kernel_bytes: int
    plan_files: int  # with their packed weights
    plan_bytes: int


def _holds_plans(entry: cache_size.Entry) -> bool:
    try:
        with open(entry.path, "rb") as file:
            return file.read(len(store.DATA)) == store.DATA
    except FileNotFoundError:  # another process has pruned it
        return False


def cache(*, clear: bool = False) -> CacheContents:
    """What the cache holds, after emptying it if that is asked for. Running programs do not notice."""
    folder, limit = store.directory(), cache_size.limit()
    if clear:
        cache_size.prune(folder, 0)
    entries = cache_size.entries(folder)
    plans = [each.size for each in entries if _holds_plans(each)]
    total = sum(each.size for each in entries)
    return CacheContents(folder, limit, len(entries) - len(plans), total - sum(plans), len(plans), sum(plans))
