"""What a store knows of a job besides its entries: who works on it, and how it last ended."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lamaudit.core.files import read_record, write_record
from lamaudit.core.hashing import digest
from lamaudit.core.store import Store

FORMAT = 1


def ledger_folder(store: Store) -> Path:
    """Where a store keeps its bookkeeping. No key can name this folder."""
    return store.root / ".jobs"


class Ticket(NamedTuple):
    """A job's place on Slurm: task ``task`` of the array named ``array``."""

    array: str
    task: int
    retried: bool


def _read_ticket(path: Path) -> Ticket | None:
    record = read_record(path, FORMAT) or {}
    fields = [record[name] for name in Ticket._fields if name in record]
    return Ticket(*fields) if len(fields) == len(Ticket._fields) else None


def ticketed_arrays(store: Store) -> set[str]:
    """The Slurm arrays whose outcome some run has yet to collect."""
    tickets = map(_read_ticket, ledger_folder(store).glob("*.slurm.json"))
    return {ticket.array for ticket in tickets if ticket}


class Ledger:
    """The bookkeeping of the job that makes ``keys``."""

    def __init__(self, store: Store, keys: Sequence[str]) -> None:
        self.name = digest(sorted(keys))
        self.lock = ledger_folder(store) / f"{self.name}.lock"
        self._failures = self.lock.with_suffix(".failed.json")
        self._ticket = self.lock.with_suffix(".slurm.json")

    def failures(self) -> dict[str, str]:
        """The reason for each key that the last attempt failed to make."""
        return dict((read_record(self._failures, FORMAT) or {}).get("failures", {}))

    def set_failures(self, failures: Mapping[str, str]) -> None:
        """Replace the recorded failures."""
        _replace(self._failures, {"failures": dict(failures)} if failures else None)

    def ticket(self) -> Ticket | None:
        """Where the job was submitted, until a run has collected its outcome."""
        return _read_ticket(self._ticket)

    def set_ticket(self, ticket: Ticket | None) -> None:
        """Replace the ticket."""
        _replace(self._ticket, ticket._asdict() if ticket else None)


def _replace(path: Path, fields: Mapping[str, object] | None) -> None:
    if fields is not None:
        write_record(path, FORMAT, fields)
    else:
        with suppress(OSError):
            path.unlink()
