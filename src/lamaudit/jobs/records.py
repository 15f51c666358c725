"""What a store keeps about a job besides its entries: its lock, failures and Slurm task."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from lamaudit.core.hashing import digest
from lamaudit.core.storage.files import read_record, write_record
from lamaudit.core.storage.store import Store

FORMAT = 1


def records_folder(store: Store) -> Path:
    """Where a store keeps its bookkeeping. No key can name this folder."""
    return store.root / ".jobs"


class Submission(NamedTuple):
    """Where a job went on Slurm.

    Attributes:
        array: The name of the job array.
        task: The job's task in that array.
        retried: Whether this is the job's second try.
        clusters: The value of sbatch's ``--clusters``; empty for the local cluster.
    """

    array: str
    task: int
    retried: bool
    clusters: str = ""


def _read_submission(path: Path) -> Submission | None:
    record = read_record(path, FORMAT) or {}
    try:
        return Submission(**{name: record[name] for name in Submission._fields if name in record})
    except TypeError:
        return None


def uncollected_arrays(store: Store) -> set[str]:
    """The Slurm arrays whose outcome some run has yet to collect."""
    submissions = map(_read_submission, records_folder(store).glob("*.slurm.json"))
    return {submission.array for submission in submissions if submission}


class JobRecord:
    """The files that describe the job that makes ``keys``. Whoever runs it holds ``lock``."""

    def __init__(self, store: Store, keys: Sequence[str]) -> None:
        self.name = digest(sorted(keys))
        self.lock = records_folder(store) / f"{self.name}.lock"
        self._failures = self.lock.with_suffix(".failed.json")
        self._submission = self.lock.with_suffix(".slurm.json")

    def failures(self) -> dict[str, str]:
        """The reason for each key that the last attempt failed to make."""
        return dict((read_record(self._failures, FORMAT) or {}).get("failures", {}))

    def set_failures(self, failures: Mapping[str, str]) -> None:
        """Replace the recorded failures."""
        _replace(self._failures, {"failures": dict(failures)} if failures else None)

    def submission(self) -> Submission | None:
        """Where the job was submitted, until a run has collected its outcome."""
        return _read_submission(self._submission)

    def set_submission(self, submission: Submission | None) -> None:
        """Replace the submission."""
        _replace(self._submission, submission._asdict() if submission else None)


def _replace(path: Path, fields: Mapping[str, object] | None) -> None:
    if fields is not None:
        write_record(path, FORMAT, fields)
    else:
        with suppress(OSError):
            path.unlink()
