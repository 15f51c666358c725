"""The versions of a piece of code that a store has seen, each with the files that it used.

Which files some code needs is known only once it has run, but results are looked up before. So a
version is a name, and every process that runs the code adds a record of the files that it used
under that name, before it stores a result. A version is current while all its records are true.
"""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field

from lamaudit.core.hashing import digest
from lamaudit.core.store import Entry, MissingEntry, Store
from lamaudit.usercode.tracing import ABSENT, Content, content_of, known_contents

FOLDER = "usercode"


@dataclass(frozen=True)
class Record:
    """What one process saw the code do.

    Attributes:
        anchors: The code's own folder and the working folder, by which a moved file is found.
        read: The inputs, by absolute path.
        written: The code's own outputs: paths, and the names of globals.
        modules: For inputs that were found on ``sys.path``, their paths relative to it.
        values: The hashes of an object's globals, by name.
        search_path: ``sys.path`` once the code was loaded.
        at_load: Whether these are the inputs that the code read as it was loaded.
        released: Whether the version has the name that the first release gave the code.
    """

    anchors: tuple[str, str]
    read: Mapping[str, Content] = field(default_factory=dict)
    written: tuple[str, ...] = ()
    modules: Mapping[str, str] = field(default_factory=dict)
    values: Mapping[str, str] = field(default_factory=dict)
    search_path: tuple[str, ...] = ()
    at_load: bool = False
    released: bool = False

    def places(self, path: str, anchors: tuple[str, str]) -> set[str]:
        """Where one of its files may be, now that the code is at ``anchors``."""
        found = {path}
        for then, now in zip(self.anchors, anchors, strict=True):
            if then != now and os.path.isabs(path) and path[:1] == then[:1]:
                found.add(os.path.normpath(os.path.join(now, os.path.relpath(path, then))))
        return found

    def contents(self, outputs: set[str]) -> set[tuple[str, str]]:
        """The names and hashes of its inputs, without their folders."""
        hashes = {**{path: found.digest for path, found in self.read.items()}, **self.values}
        return {(os.path.basename(name), hashes[name]) for name in hashes.keys() - outputs}


_DAMAGED = Record(("", ""), {"the record of its files": Content("damaged")})


def _importable(relative: str, search_path: Sequence[str]) -> set[str]:
    """The file that importing a module would find now, if any."""
    paths = (os.path.abspath(os.path.join(folder, relative)) for folder in search_path)
    return next(({path} for path in paths if os.path.isfile(path)), set())


@dataclass(frozen=True)
class Version:
    """One version of the code whose entry point has the hash ``entry``."""

    store: Store
    entry: str
    name: str

    @property
    def _prefix(self) -> str:
        return f"{FOLDER}/{self.entry}/{self.name}"

    def add(self, record: Record) -> None:
        """Store a record. Processes never write to the same file, unless they write the same."""
        meta = asdict(record)
        self.store.write(f"{self._prefix}/{digest(meta)}", Entry(meta=meta))

    def records(self) -> list[Record]:
        """All its records. A damaged one makes the version out of date for good."""
        found = []
        for path in sorted((self.store.root / self._prefix).glob("[0-9a-f]*.safetensors")):
            try:
                meta = self.store.read(f"{self._prefix}/{path.stem}").meta
            except MissingEntry:
                if not path.exists():  # The store has removed it.
                    self.add(_DAMAGED)
                found.append(_DAMAGED)
                continue
            read = {file: Content(*content) for file, content in meta["read"].items()}
            known_contents.update({(file, c.stamp): c.digest for file, c in read.items()})
            found.append(Record(**{**meta, "read": read}))
        return found


def versions_of(store: Store, entry: str) -> list[Version]:
    """Every version that the store has of one entry point."""
    folders = sorted((store.root / FOLDER / entry).glob("[0-9a-f]*"))
    return [Version(store, entry, folder.name) for folder in folders]


def outputs(records: list[Record], anchors: tuple[str, str]) -> set[str]:
    """Whatever the code has written in any of its runs. None of it counts as an input."""
    return {at for one in records for path in one.written for at in one.places(path, anchors)}


def _inputs(records: list[Record], anchors: tuple[str, str]) -> Iterator[tuple[Record, str]]:
    own = outputs(records, anchors)
    for record in records:
        for path in record.read:
            if own.isdisjoint(record.places(path, anchors)):
                yield record, path


def input_files(records: list[Record], anchors: tuple[str, str]) -> list[str]:
    """The files that are watched."""
    return sorted({path for _, path in _inputs(records, anchors)})


def changed_files(records: list[Record], now: Record) -> Iterator[str]:
    """The inputs that are not as the records have them, given what the code read as it loaded.

    After a project is copied, either copy of a file may be the one in use, so both must match.
    """
    loaded = {(os.path.basename(path), found.digest) for path, found in now.read.items()}
    for record, path in _inputs(records, now.anchors):
        expected = record.read[path].digest
        if record.at_load and (os.path.basename(path), expected) in loaded and path not in now.read:
            continue  # It has just been read from another folder.
        places = record.places(path, now.anchors)
        if path in record.modules:
            places |= _importable(record.modules[path], now.search_path)
        found = {content_of(place).digest for place in places} - {ABSENT}
        if found != {expected} - {ABSENT}:
            yield path


def new_at_load(records: list[Record], now: Record) -> list[str]:
    """The names of what the code read as it loaded this time, and not when it was recorded."""
    own = outputs(records, now.anchors)
    known = {content for record in records if record.at_load for content in record.contents(set())}
    return sorted(name for name, _ in now.contents(own) - known)


def conflicts(records: list[Record], anchors: tuple[str, str]) -> Iterator[str]:
    """The inputs that had one content in one record, and another in another."""
    seen: dict[str, str] = {}
    for record, path in _inputs(records, anchors):
        if seen.setdefault(path, record.read[path].digest) != record.read[path].digest:
            yield path
