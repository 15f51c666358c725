"""Refusing work that cannot fit in memory or on the disk, before it starts."""

from __future__ import annotations

import gc
import os
import resource
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from lamaudit.core.errors import InputError
from lamaudit.core.formatting import size_in_bytes

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def host_memory() -> int:
    """Bytes: the least of this machine's memory, the container's limit and ``ulimit -v``."""
    limits = [os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")]
    limits.append(resource.getrlimit(resource.RLIMIT_AS)[0])
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):
            limits.append(int(Path(path).read_text()))
    return min(limit for limit in limits if limit > 0)


def require_memory(needed: float, work: str, remedy: str, available: float | None = None) -> None:
    """Raise ``InputError`` if ``work`` needs more bytes than are available, by default here."""
    available = host_memory() if available is None else available
    if needed > available:
        sizes = f"about {needed / 1e9:,.1f} GB of memory, and there are {available / 1e9:,.1f} GB"
        raise InputError(f"{work} needs {sizes}", remedy)


def require_disk(needed: float, folder: Path, work: str, remedy: str) -> None:
    """Raise ``InputError`` if ``work`` needs more bytes than are free in a folder, made or not."""
    free = shutil.disk_usage(next(one for one in (folder, *folder.parents) if one.exists())).free
    if needed > free:
        sizes = f"about {size_in_bytes(needed)} of disk, and {size_in_bytes(free)} are free"
        raise InputError(f"{work} needs {sizes}", remedy, folder)


@contextmanager
def collector_paused() -> Iterator[None]:
    """No garbage collection in the block: each full one walks all of torch's objects."""
    was_on = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_on:
            gc.enable()
