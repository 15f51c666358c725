"""Doing work ahead on threads, in a fixed order and in bounded memory.

Decoding, resizing, copying and reading all release the interpreter's lock, so threads suffice.
"""

from __future__ import annotations

import queue
import threading
from collections import deque
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")

_END = object()


def _feed(items: Iterable[Any], out: queue.Queue[Any], stop: threading.Event) -> None:
    iterator = iter(items)
    try:
        for item in iterator:
            out.put((item, None))
            if stop.is_set():
                break
        getattr(iterator, "close", tuple)()
    except BaseException as error:
        out.put((_END, error))
    else:
        out.put((_END, None))


def interleaved(lanes: Sequence[Iterable[T]], depth: int) -> Generator[T, None, None]:
    """One item of each lane in turn. Each lane runs on a thread, up to ``depth`` items ahead.

    The order does not depend on the threads' speed. A lane's error is raised in its turn, and
    closing the generator ends the threads.
    """
    stop, running = threading.Event(), deque[tuple[threading.Thread, "queue.Queue[Any]"]]()
    try:
        for lane in lanes:
            out: queue.Queue[Any] = queue.Queue(depth)
            thread = threading.Thread(target=_feed, args=(lane, out, stop), daemon=True)
            thread.start()
            running.append((thread, out))
        while running:
            item, error = running[0][1].get()
            if error is not None:
                raise error
            if item is _END:
                running.popleft()[0].join()
            else:
                running.rotate(-1)
                yield item
    finally:
        stop.set()
        for thread, out in running:
            while thread.is_alive():
                with suppress(queue.Empty):
                    out.get(timeout=0.01)


def map_ahead(
    function: Callable[[T], R], items: Sequence[T], threads: int
) -> Generator[R, None, None]:
    """``map``, with about two results a thread made ahead; with no threads, made when asked for."""
    if not threads:
        return (function(item) for item in items)
    firsts = range(min(threads, len(items)))
    return interleaved([map(function, items[first::threads]) for first in firsts], 1)
