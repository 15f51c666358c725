"""Choosing the version of the user's code in a store, and recording what this process runs."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest
from lamaudit.core.locks import locked
from lamaudit.core.progress import say
from lamaudit.core.store import Entry, Store, before_each_write
from lamaudit.usercode.loading import Runtime
from lamaudit.usercode.locations import module_globals, users_modules
from lamaudit.usercode.released import Released
from lamaudit.usercode.tracing import SEVERAL, Content, content_of
from lamaudit.usercode.versions import (
    FOLDER,
    Record,
    Version,
    changed_files,
    conflicts,
    input_files,
    new_at_load,
    outputs,
    versions_of,
)

# A run makes these before it looks at the user's code.
_NOT_RESULTS = {FOLDER, "candidates"}


def _holds_released_results(store: Store) -> bool:
    """Whether the store had results before it had any record of the user's code."""
    key = f"{FOLDER}/origin"
    if not store.intact(key):
        names = {path.name for path in store.root.glob("[!.]*") if path.is_dir()}
        store.write(key, Entry(meta={"released": bool(names - _NOT_RESULTS)}))
    return bool(store.read(key).meta["released"])


def _adopt(version: Version, former: Released, now: Record, label: str) -> None:
    """Take over the first release's results, and watch the files that they are known to need."""
    files = {str(file): content_of(str(file)) for file in (*former.files, *former.missed)}
    version.add(Record(now.anchors, files, released=True))
    if unwatched := sorted({*now.read, *files} - set(map(str, former.files))):
        say(
            f"{label} uses {unwatched[0]}, which an earlier lamaudit did not watch. Any results of "
            "that lamaudit are kept: start anew if it has changed since they were made."
        )


def current_version(
    store: Store,
    entry: str,
    now: Record,
    label: str,
    released: Callable[[], Released | None],
) -> Version:
    """The stored version whose files are all unchanged, or else a new one.

    Args:
        entry: The hash of the code's entry point.
        now: What the code has just read as it loaded.
        released: Gives the first release's name for the code.
    """
    # Shards that start together must agree.
    with locked(store.root / FOLDER / ".lock", wait=True):
        stored = {version: version.records() for version in versions_of(store, entry)}
        stored = {version: records for version, records in stored.items() if records}
        changes = {
            version: [*changed_files(records, now), *new_at_load(records, now)]
            for version, records in stored.items()
        }
        if current := [version for version in stored if not changes[version]]:
            # One that was begun and never ran knows of few files, and has no results.
            return max(current, key=lambda one: len(input_files(stored[one], now.anchors)))
        if changes:
            file = min(changes.values(), key=len)[0]
            say(f"{label}: {file} has changed, so what was made with it before is not used.")
        taken = {version.name for version in stored}
        name = digest(entry, sorted(now.contents(set())))
        former = released() if _holds_released_results(store) and not stored else None
        if former is not None and not any((store.root / FOLDER).glob(f"*/{former.identity}")):
            name = former.identity
            _adopt(Version(store, entry, name), former, now, label)
        while name in taken:
            name = digest(name)
        version = Version(store, entry, name)
        version.add(now)
        return version


@dataclass(eq=False)
class Recorder:
    """Copies what a runtime has traced into the records of a version.

    Attributes:
        anchors: As for ``Record``.
        values: For an object, the hashes of its globals before it ran.
        read_values: Gives those hashes as they are now.
    """

    runtime: Runtime
    anchors: tuple[str, str]
    label: str
    values: dict[str, str] = field(default_factory=dict)
    read_values: Callable[[], dict[str, str]] = dict
    _saved: dict[tuple[Path, str], set[object]] = field(default_factory=dict)
    _saving: bool = False

    def _record(self, read: dict[str, Content], written: set[str]) -> Record:
        modules = {}
        for name, module in (users_modules() | self.runtime.modules).items():
            if (file := module_globals(module).get("__file__")) in read:
                stem = name.replace(".", os.sep)
                for relative in (f"{stem}.py", os.path.join(stem, "__init__.py")):
                    if file.removesuffix(os.sep + relative) in self.runtime.search_path:
                        modules[file] = relative
        return Record(self.anchors, read, tuple(sorted(written)), modules)

    def load_record(self) -> Record:
        """What the code read as it was loaded, or up to the point where loading failed."""
        runtime = self.runtime
        read = runtime.trace.inputs() if runtime.loaded is None else runtime.loaded
        record = self._record(read, runtime.trace.written)
        return replace(record, values=self.values, search_path=runtime.search_path, at_load=True)

    def _changed(self, file: str) -> InputError:
        cause = f"changed while the command ran, and {self.label} uses it"
        return InputError(cause, "Repeat the command.", file)

    def require_same_modules(self, version: Version) -> None:
        """Refuse to start if a module that the code is known to need has been edited."""
        records = version.records()
        own = outputs(records, self.anchors)
        for record in records:
            for path, content in record.read.items():
                here = record.anchors == self.anchors and not record.released and path not in own
                if here and path.endswith(".py") and content_of(path).digest != content.digest:
                    raise self._changed(path)

    def save(self, version: Version) -> None:
        """Record the files that the version does not know of yet, unless they contradict it."""
        if self._saving:
            return
        trace, saved = self.runtime.trace, self._saved
        done = saved.setdefault((version.store.root, version.name), set())
        inputs, appeared = trace.inputs(), trace.appeared.copy()
        values = self.read_values()
        written = trace.written | {
            name for name, was in self.values.items() if values.get(name) != was
        }
        seen = {*inputs.items(), *appeared.items(), *written}
        if seen <= done:
            return
        read = {path: found for path, found in inputs.items() if (path, found) not in done}
        record = self._record(read, written - done)
        self._saving = True
        try:
            records = [*version.records(), record]
            own = outputs(records, self.anchors)
            self._require_agreement(records, {*input_files(records, self.anchors)}, own)
            version.add(record)
            # Another process may have been doing the same.
            for path in conflicts(version.records(), self.anchors):
                raise self._changed(path)
        finally:
            self._saving = False
        done |= seen

    def _require_agreement(self, records: list[Record], inputs: set[str], own: set[str]) -> None:
        appeared = self.runtime.trace.appeared
        known = Record(self.anchors, {path: appeared[path] for path in inputs & appeared.keys()})
        unsteady = [path for path, found in records[-1].read.items() if found.digest == SEVERAL]
        for path in (*conflicts([*records, known], self.anchors), *set(unsteady) - own):
            raise self._changed(path)

    @contextmanager
    def saving(self, version: Version) -> Iterator[None]:
        """Save before each result that the block stores, and at its end."""
        try:
            with before_each_write(lambda: self.save(version)):
                yield
        except BaseException:
            with suppress(InputError):  # The first error is the one to show.
                self.save(version)
            raise
        self.save(version)
