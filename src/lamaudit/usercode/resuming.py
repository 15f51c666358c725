"""Cells of the user's own training code are reused only when the user asks for it.

Nothing can know what a training run read: a helper, a configuration, an environment variable. So
a folder records one identity for that code, which enters the keys of its cells. ``--resume`` keeps
the identity, and ``--fresh`` draws another.
"""

from __future__ import annotations

import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from lamaudit.core.errors import InputError
from lamaudit.core.formatting import counted
from lamaudit.core.hashing import digest
from lamaudit.core.storage.files import read_record, write_record
from lamaudit.core.storage.locks import locked
from lamaudit.core.terminal.progress import say
from lamaudit.jobs.settings import ExecutionSettings
from lamaudit.usercode.settings import ResumeSettings
from lamaudit.usercode.user_code import UserCode

_RECORD = "store/own_code.json"
_FORMAT = 1


@dataclass(frozen=True)
class OwnCells:
    """What a recipe, or a benchmark of the user's, has stored in a run folder.

    Attributes:
        kinds: The parts of the store that hold such cells.
    """

    code: UserCode
    kinds: Sequence[str]
    choice: ResumeSettings
    execution: ExecutionSettings

    def _new_record(self, identity: str) -> dict[str, Any]:
        """``shards`` lists those that have started together, under the same choice of ``fresh``."""
        code, shard = self.code, self.execution.shard
        named = {"label": code.label, "source_hash": code.source_hash, "identity": identity}
        return {**named, "fresh": self.choice.fresh, "shards": [shard] if shard else []}

    def _joins_other_shards(self, record: dict[str, Any]) -> bool:
        """Whether this is a further shard of the run that made the record, and not a repeat."""
        shard, started = self.execution.shard, record["shards"]
        if shard is None or not started or shard in started:
            return False
        same_count = shard.partition("/")[2] == started[0].partition("/")[2]
        return same_count and (record["fresh"] or not self.choice.fresh)

    def _stored_identity(self, folder: Path, record: dict[str, Any] | None) -> str | None:
        """The identity of the folder's cells; None if another version of the code made them."""
        if record is None:
            return self.code.stored_identity(folder)
        return record["identity"] if record["source_hash"] == self.code.source_hash else None

    def decide(self, folder: Path) -> dict[str, Any]:
        """The folder's record from now on. Nothing is written.

        Raises:
            InputError: The folder holds cells, and the user has not said what to do with them.
        """
        record = read_record(folder / _RECORD, _FORMAT)
        stored = self._stored_identity(folder, record)
        if record and stored is not None and self._joins_other_shards(record):
            return {**record, "shards": [*record["shards"], self.execution.shard]}
        cells = [file for kind in self.kinds for file in folder.glob(f"store/{kind}/[!.]*")]
        if not (cells or record):
            return self._new_record(digest(self.code.source_hash, []))
        if self.choice.fresh or (stored is None and not cells):
            return self._new_record(secrets.token_hex(12))
        last = datetime.fromtimestamp(max((file.stat().st_mtime for file in cells), default=0))
        whose = record["label"] if record else "your own code"
        held = f"holds {counted(len(cells), 'cell')} of {whose}, the last of {last:%Y-%m-%d %H:%M}"
        if stored is None:
            cause = f"{held}, and {self.code.label} is not the code that made them, or has changed"
            raise InputError(cause, "Train anew with --fresh, or give --out a new folder.", folder)
        if cells and not self.choice.resume:
            raise InputError(
                f"{held}, and lamaudit cannot know whether what that code reads has changed since",
                "Add --resume to go on with them, or --fresh to train them anew.",
                folder,
            )
        return self._new_record(stored)

    def identity(self, folder: Path) -> str:
        """Record the decision in the open run folder, and give the identity for the cells' keys."""
        with locked(folder / "store/.own_code.lock", wait=True):  # Shards start together.
            record = self.decide(folder)
            write_record(folder / _RECORD, _FORMAT, record)
        if self.execution.detach or self.execution.shard:
            say("To go on with this run, repeat its command with --resume, and without --fresh.")
        return str(record["identity"])


def refuse_fresh(choice: ResumeSettings) -> None:
    """Refuse ``--fresh`` where no code of the user's trains."""
    if choice.fresh:
        cause = "--fresh is for a recipe or a benchmark of your own, and this command has neither"
        raise InputError(cause, "To train lamaudit's own models again, give --out a new folder.")
