"""The run folder: marked as ours, versioned, and used by one ordinary run at a time."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lamaudit.core.errors import InputError, Unfinished
from lamaudit.core.storage import upgrade
from lamaudit.core.storage.files import is_partial, read_record, sweep_partials, write_record
from lamaudit.core.storage.locks import is_locked, locked
from lamaudit.core.storage.results_io import stored_report
from lamaudit.core.storage.store import Store
from lamaudit.core.terminal.progress import say

FORMAT = 1
# Raise it when a default changes, so that `upgrade` can tell which one a folder was made with.
_REVISION = 3
MARKER = ".lamaudit.json"
_LOCK = "store/.run.lock"
_STAGES = "store/.stages.json"
_LEFT_BY_FILE_MANAGERS = {".DS_Store", "Thumbs.db", "desktop.ini", ".gitkeep", ".gitignore"}


@dataclass(frozen=True)
class RunFolder:
    """A folder of results; ``store`` holds its cells."""

    path: Path
    _stages: list[dict[str, Any]] = field(default_factory=list, repr=False, compare=False)

    @property
    def store(self) -> Store:
        """The store of this run's cells."""
        return Store(self.path / "store")

    @property
    def in_use(self) -> bool:
        """Whether an ordinary run has the folder open now."""
        return is_locked(self.path / _LOCK)

    def stages(self) -> list[tuple[str, Store, dict[tuple[str, ...], str]]]:
        """Each stage that the latest command reached: title, store, and labels by job keys."""
        record = read_record(self.path / _STAGES, FORMAT) or {}
        return [
            (
                stage["title"],
                Store(stage["store"]) if stage["store"] else self.store,
                {tuple(job["keys"]): job["label"] for job in stage["jobs"]},
            )
            for stage in record.get("stages", [])
        ]


_open_folder: ContextVar[RunFolder | None] = ContextVar("open_run_folder", default=None)
_endings: ContextVar[list[Callable[[], None]] | None] = ContextVar("endings", default=None)


def open_folder() -> Path | None:
    """The run folder that the running command has open."""
    return None if (folder := _open_folder.get()) is None else folder.path


def note_stage(title: str, store: Store, labels: Mapping[tuple[str, ...], str]) -> None:
    """Record a stage, as each job's label by its keys, in the open run folder for ``status``."""
    folder = _open_folder.get()
    if folder is None:
        return
    # The folder's own store goes unnamed, so that the folder can be moved.
    elsewhere = None if store.root == folder.store.root else str(store.root)
    listed = [{"label": label, "keys": keys} for keys, label in labels.items()]
    folder._stages.append({"title": title, "store": elsewhere, "jobs": listed})
    write_record(folder.path / _STAGES, FORMAT, {"stages": folder._stages})


def forget_stage(title: str) -> None:
    """Take a stage whose entries are not kept out of the open run folder's record."""
    if (folder := _open_folder.get()) is not None:
        folder._stages[:] = [stage for stage in folder._stages if stage["title"] != title]
        write_record(folder.path / _STAGES, FORMAT, {"stages": folder._stages})


def when_run_is_over(action: Callable[[], None]) -> None:
    """Act as ``one_run`` ends, unless it is ``Unfinished``; outside one, now."""
    if (endings := _endings.get()) is None:
        action()
    else:
        endings.append(action)


@contextmanager
def one_run() -> Iterator[None]:
    """One call of a command, which may leave its run to be finished by a later call."""
    endings: list[Callable[[], None]] = []
    outside = _endings.set(endings)
    try:
        yield
    except Unfinished:
        endings.clear()
        raise
    finally:
        _endings.reset(outside)
        for action in endings:
            action()


def _has_our_work(folder: Path) -> bool:
    """Whether it is a run folder that has lost its marker, as in a copy without the dotfiles."""
    store = Store(folder / "store")
    files = store.root.glob(f"[a-z]*/{'[0-9a-f]' * 24}.safetensors")
    keys = (f"{file.parent.name}/{file.stem}" for file in files if file.parent.name.isalpha())
    return bool(stored_report(folder)) or any(map(store.has, keys))


def read_run_folder(path: str | Path) -> RunFolder:
    """An existing run folder, checked but not locked."""
    folder = Path(path).expanduser()
    if not (folder / MARKER).is_file() and not _has_our_work(folder):
        cause = "is not a lamaudit run folder" if folder.exists() else "does not exist"
        raise InputError(cause, "Give the folder that --out named.", folder)
    read_record(folder / MARKER, FORMAT)
    return RunFolder(folder)


def _mark_if_empty(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        names = {child.name for child in folder.iterdir() if not is_partial(child)}
    except OSError as error:
        cause = "is a file" if folder.is_file() else f"cannot be used ({error.strerror})"
        raise InputError(cause, "Give --out a new or empty folder.", folder) from error
    if not os.access(folder, os.W_OK):
        raise InputError("is read-only", "Give --out a folder that you may write to.", folder)
    if (folder / MARKER).is_file():
        return
    if (foreign := sorted(names - _LEFT_BY_FILE_MANAGERS)) and not _has_our_work(folder):
        raise InputError(
            f"holds files that lamaudit did not write, such as {foreign[0]!r}",
            "Give --out a new or empty folder.",
            folder,
        )
    revision = upgrade.revision_without_marker(folder) or _REVISION
    write_record(folder / MARKER, FORMAT, {"revision": revision})


@contextmanager
def open_run_folder(path: str | Path, sharded: bool = False) -> Iterator[RunFolder]:
    """Create or reopen a run folder. A second run waits for the first; shards work side by side."""
    _mark_if_empty(Path(path).expanduser())
    # Absolute, since the user's code may change the working folder.
    folder = read_run_folder(Path(path).expanduser().absolute())
    with ExitStack() as stack:
        if not sharded and not stack.enter_context(locked(folder.path / _LOCK, wait=False)):
            say(f"{folder.path}: another run is using this folder; waiting for it to end.")
            stack.enter_context(locked(folder.path / _LOCK, wait=True))
        sweep_partials(folder.path)
        stack.callback(_open_folder.reset, _open_folder.set(folder))
        with one_run():
            yield folder
