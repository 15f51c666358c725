"""The files that the user's code reads and writes while it runs, seen through audit events."""

from __future__ import annotations

import importlib.util
import os
import stat
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

from lamaudit.core.hashing import digest, file_digest
from lamaudit.usercode.locations import LAMAUDIT, is_users_file
from lamaudit.usercode.native_io import OPEN_EVENT, report_native_opens

ABSENT = "absent"
SEVERAL = "several"
"""In place of a hash, for a file that had different contents each time that it was read."""

_LARGEST_HASHED_BYTES = 4 << 30
# A second change within a file system's clock tick would leave a file's times as they are.
_CLOCK_TICK_NS = 2 * 10**9
_OVERWRITES = os.O_WRONLY | os.O_TRUNC | os.O_APPEND | os.O_EXCL
_USERCODE = os.path.dirname(__file__)


class Content(NamedTuple):
    """A hash of a file's bytes, and a stamp (size and times) that spares hashing them again."""

    digest: str
    stamp: str = ""


known_contents: dict[tuple[str, str], str] = {}
"""The hash of each file that has been seen, by its path and stamp."""


def content_of(path: str) -> Content:
    """What a file holds now. Anything but a regular, readable file counts as ``ABSENT``."""
    try:
        status = os.stat(path)
        if not stat.S_ISREG(status.st_mode):
            return Content(ABSENT)
        if status.st_size > _LARGEST_HASHED_BYTES:
            return Content(digest(status.st_size, int(status.st_mtime)))
        if time.time_ns() - status.st_ctime_ns < _CLOCK_TICK_NS:
            return Content(file_digest(Path(path)))
        stamp = f"{status.st_size}-{status.st_mtime_ns}-{status.st_ctime_ns}"
        if (path, stamp) not in known_contents:
            known_contents[path, stamp] = file_digest(Path(path))
        return Content(known_contents[path, stamp], stamp)
    except (OSError, ValueError):
        return Content(ABSENT)


@dataclass
class Trace:
    """What some code has done to files, by absolute path.

    Attributes:
        read: Its inputs, as they were when it opened them.
        written: What it wrote, renamed or removed.
        appeared: Files that changed after the code had started and before it read them. Most
            likely a child process of its own wrote them.
        ignored: Files and folders that are identified in another way.
    """

    read: dict[str, Content] = field(default_factory=dict)
    written: set[str] = field(default_factory=set)
    appeared: dict[str, Content] = field(default_factory=dict)
    ignored: set[str] = field(default_factory=set)
    started_ns: int = 0
    _writable: set[str] = field(default_factory=set)

    def note_read(self, path: str, *, is_code: bool = False, writable: bool = False) -> None:
        """Record a file that is about to be read."""
        if path in self.written or not self.ignored.isdisjoint(_with_parents(path)):
            return
        if os.path.exists(path) and not os.path.isfile(path):
            return
        if writable:
            self._writable.add(path)
        content = content_of(path)
        if path in self.read:
            if self.read[path].digest != content.digest:
                self.read[path] = Content(SEVERAL)
        elif not is_code and (path in self.appeared or self._changed_since_start(path)):
            self.appeared[path] = content
        else:
            self.read[path] = content

    def _changed_since_start(self, path: str) -> bool:
        with suppress(OSError):
            return self.started_ns < os.stat(path).st_mtime_ns <= time.time_ns()
        return False

    def inputs(self) -> dict[str, Content]:
        """The files that it read and did not write. Opening one for both is not yet writing."""
        for path in self._writable - self.written:
            if path in self.appeared or content_of(path).digest != self.read[path].digest:
                self.written.add(path)
        return {path: found for path, found in self.read.copy().items() if path not in self.written}


def _with_parents(path: str) -> Iterator[str]:
    while path != (parent := os.path.dirname(path)):
        yield path
        path = parent


_traces: list[Trace] = []
_in_hook = threading.local()


def _user_is_calling(frame: FrameType | None) -> bool:
    """Whether a call comes from the user's code, directly or through a library's function."""
    while frame is not None:
        file = frame.f_code.co_filename
        if file.startswith(LAMAUDIT):
            # It reads its own store and cache, but checkpoints on the user's behalf.
            if not file.startswith(_USERCODE):
                return False
        elif frame.f_globals.get("__name__") == "linecache":
            return False  # A warning or a traceback is being shown.
        elif not file.startswith("<frozen") and is_users_file(file):
            return True
        elif frame.f_code.co_name == "<module>":
            return False  # A library is setting itself up.
        frame = frame.f_back
    return False


def _note_code(path: str) -> None:
    if is_users_file(path):
        for trace in _traces:
            trace.note_read(path, is_code=True)


def _note_import(path: str) -> None:
    """Record a module's source. Its cached bytecode is withheld, since that may be stale."""
    try:
        source = importlib.util.source_from_cache(path) if path.endswith(".pyc") else None
    except ValueError:
        source = None
    if source is None:
        _note_code(path)
    elif is_users_file(source):
        raise FileNotFoundError(path)  # The importer then compiles the source.


def _absolute(path: Any) -> str:
    return os.path.abspath(os.fsdecode(path))


def _on_open(caller: FrameType, file: Any, mode: str | None, flags: int) -> None:
    path = _absolute(file)
    if caller.f_code.co_filename == "<frozen importlib._bootstrap_external>":
        if not flags & _OVERWRITES:
            _note_import(path)
    elif is_users_file(path) and _user_is_calling(caller):
        for trace in _traces:
            if flags & _OVERWRITES:
                trace.written.add(path)
            # Without a mode it is os.open, whose path may be relative to another folder.
            elif mode is not None or os.path.exists(path):
                trace.note_read(path, writable=bool(flags & os.O_RDWR))


def _on_change(caller: FrameType, *arguments: Any) -> None:
    """Renaming or removing: one or two paths, then the folder that each is relative to."""
    paths, folders = arguments[: len(arguments) // 2], arguments[len(arguments) // 2 :]
    if set(folders) <= {-1, None} and _user_is_calling(caller):
        for trace in _traces:
            trace.written.update(map(_absolute, paths))


def _on_extension(caller: FrameType, name: str, file: str | None, *_: Any) -> None:
    if file is not None:
        path = _absolute(file)
        for trace in _traces if is_users_file(path) else ():
            trace.read.setdefault(path, _first_loaded(path))


@cache
def _first_loaded(path: str) -> Content:
    """A compiled module is never loaded twice, so it stays what it was the first time."""
    return content_of(path)


def _on_child(caller: FrameType, *arguments: Any) -> None:
    """What a child process opens is out of sight, but the scripts that it is given are not."""
    command, folder = arguments[1:3] if len(arguments) > 1 else (arguments[0], None)
    parts = command if isinstance(command, list | tuple) else [command]
    if _user_is_calling(caller):
        for word in {w for part in map(os.fsdecode, parts) for w in (part, *part.split())}:
            path = _absolute(os.path.join(folder or "", word))
            if word.endswith((".py", ".sh")) and os.path.isfile(path):
                _note_code(path)


_HANDLERS: dict[str, Any] = {
    "open": _on_open,
    OPEN_EVENT: _on_open,
    "os.rename": _on_change,
    "os.remove": _on_change,
    "import": _on_extension,
    "subprocess.Popen": _on_child,
    "os.system": _on_child,
}


def _hook(event: str, arguments: tuple[Any, ...]) -> None:
    if not _traces or event not in _HANDLERS or getattr(_in_hook, "busy", False):
        return
    _in_hook.busy = True
    try:
        with suppress(TypeError, ValueError):  # A descriptor, or no path at all.
            _HANDLERS[event](sys._getframe(1), *arguments)
    finally:
        _in_hook.busy = False


@cache
def _install_hook() -> None:
    sys.addaudithook(_hook)  # Python cannot remove it again. It does nothing outside `tracing`.


@contextmanager
def tracing(trace: Trace) -> Iterator[None]:
    """Add to ``trace`` what the user's code does to files inside the block, on any thread."""
    _install_hook()
    report_native_opens()
    trace.started_ns = time.time_ns()
    _traces.append(trace)
    try:
        yield
    finally:
        _traces[:] = [other for other in _traces if other is not trace]
