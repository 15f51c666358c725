"""The folder of ``encode``: codes are gathered out of sight, and appear only when all are there."""

from __future__ import annotations

import os
import shutil
from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest
from lamaudit.core.memory import require_disk
from lamaudit.core.storage.files import read_record, write_record, writing
from lamaudit.core.terminal.progress import progress, say
from lamaudit.data.files import fingerprint
from lamaudit.sources.export.layouts import Block, CodeLayout

FORMAT = 1
RECORD = "encoded.json"
_UNFINISHED, _PROGRESS = "store/unfinished", "store/encoding.json"

Blocks = Callable[[int], Generator[Block, None, None]]
"""Gives the codes of the transitions from a number on."""


def _content(path: Path) -> str:
    """A hash of a file; for a folder, of the names and sizes in it."""
    if not path.is_dir():
        return fingerprint(path)
    with os.scandir(path) as entries:
        return digest(sorted((entry.name, entry.stat().st_size) for entry in entries))


@dataclass(frozen=True, eq=False)
class Output:
    """The codes of one model on one data set, in a run folder that is open.

    Attributes:
        identity: A hash of the model, its inputs and the layout.
        count: The number of transitions.
    """

    folder: Path
    layout: CodeLayout
    identity: str
    count: int

    def _record(self) -> dict[str, Any]:
        """What an earlier command wrote, if it finished."""
        record = read_record(self.folder / RECORD, FORMAT)
        if record is None or not {"identity", "files"} <= record.keys():
            self._require_ours([RECORD], {})
            return {"files": {}}
        return record

    def _require_ours(self, names: Iterable[str], written: Mapping[str, str]) -> None:
        for name in names:
            path = self.folder / name
            if path.is_symlink() or (path.exists() and _content(path) != written.get(name)):
                cause = "is not as lamaudit encode wrote it, and would be replaced"
                raise InputError(cause, "Move it away, or choose another --out.", path)

    def _gather(self, state: dict[str, Any], blocks: Blocks) -> dict[str, Any]:
        """Encode what ``state`` does not count as done, and give the state after that."""
        place = self.folder / _UNFINISHED
        if not (state.get("done") and self.layout.holds(place, state["done"])):
            state = {"identity": self.identity, "done": 0}
            write_record(self.folder / _PROGRESS, FORMAT, state)
            shutil.rmtree(place, ignore_errors=True)
            place.mkdir(parents=True)
        elif state["done"] < self.count:
            say(f"Going on after {state['done']:,} of {self.count:,} transitions.")
        left = self.count - state["done"]
        with progress("Encoding", left) as bar, closing(blocks(state["done"])) as coming:
            for block in coming:
                size = len(next(iter(block.values())))
                if not bar.done:
                    each = sum(rows[:1].nbytes for rows in block.values())
                    remedy = "Put --out on a larger disk, or use --max-recordings."
                    require_disk(each * left, place, "storing the codes", remedy)
                with writing(place):
                    self.layout.write(place, state["done"], block)
                state["done"] += size
                state["levels"] = {name: rows.shape[1:] for name, rows in block.items()}
                write_record(self.folder / _PROGRESS, FORMAT, state)
                bar.advance(size)
        with writing(place):
            state["files"] = {name: _content(place / name) for name in self.layout.finish(place)}
        write_record(self.folder / _PROGRESS, FORMAT, state)
        return state

    def _publish(self, state: Mapping[str, Any], about: Mapping[str, Any]) -> None:
        """Put the gathered files in the place of the old ones. It can be stopped at any point."""
        place, old = self.folder / _UNFINISHED, self._record()["files"]
        waiting = [name for name in state["files"] if (place / name).exists()]
        leaving = [name for name in old if name in waiting or name not in state["files"]]
        self._require_ours([*leaving, *waiting], old)
        with writing(self.folder):
            for number, name in enumerate(leaving):
                if (self.folder / name).exists():
                    (self.folder / name).rename(place / f"replaced-{number}")
            for name in waiting:
                (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
                (place / name).rename(self.folder / name)
            kept = {name: state[name] for name in ("identity", "levels", "files")}
            write_record(self.folder / RECORD, FORMAT, {**about, **kept})
            (self.folder / _PROGRESS).unlink()
            shutil.rmtree(place)

    def complete(self, blocks: Blocks, about: Mapping[str, Any], overwrite: bool) -> dict[str, Any]:
        """Write whatever is missing, and return the record.

        Args:
            about: What the record says of the model and the data.
            overwrite: Replace the codes of another model or of other data.
        """
        record, state = self._record(), read_record(self.folder / _PROGRESS, FORMAT) or {}
        is_under_way = state.get("identity") == self.identity
        is_written = record.get("identity") == self.identity
        if not (is_under_way and "files" in state):
            holds_codes = record["files"] or state.get("done")
            if holds_codes and not (is_written or is_under_way or overwrite):
                cause = "holds the codes of another model, or of other data or settings"
                raise InputError(cause, "Choose another --out, or add --overwrite.", self.folder)
            self._require_ours(record["files"], record["files"])
            if is_written and all((self.folder / name).exists() for name in record["files"]):
                say("The codes are already written.")
                return record
            state = self._gather(state if is_under_way else {}, blocks)
        self._publish(state, about)
        return self._record()
