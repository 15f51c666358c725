"""What a store knows of a job besides its entries: who works on it, and how it last ended."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from lamaudit.core.files import read_record, write_record
from lamaudit.core.hashing import digest
from lamaudit.core.store import Store

FORMAT = 1


def ledger_folder(store: Store) -> Path:
    """Where a store keeps its bookkeeping. No key can name this folder."""
    return store.root / ".jobs"


class Ledger:
    """The bookkeeping of the job that makes ``keys``."""

    def __init__(self, store: Store, keys: Sequence[str]) -> None:
        self.name = digest(sorted(keys))
        self.lock = ledger_folder(store) / f"{self.name}.lock"
        self._failures = self.lock.with_suffix(".failed.json")

    def failures(self) -> dict[str, str]:
        """The reason for each key that the last attempt failed to make."""
        return dict((read_record(self._failures, FORMAT) or {}).get("failures", {}))

    def set_failures(self, failures: Mapping[str, str]) -> None:
        """Replace the recorded failures."""
        if failures:
            write_record(self._failures, FORMAT, {"failures": dict(failures)})
        else:
            with suppress(OSError):
                self._failures.unlink()
