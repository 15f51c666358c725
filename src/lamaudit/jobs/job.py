"""A job, and the one way in which every executor performs it."""

from __future__ import annotations

import traceback
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from lamaudit.core.errors import LamauditError
from lamaudit.core.files import StorageError
from lamaudit.core.locks import locked
from lamaudit.core.store import Entry, Store
from lamaudit.jobs.ledger import Ledger

Work = Callable[[Store, tuple[str, ...], str], Iterable[tuple[str, Entry | Exception]]]


@dataclass(frozen=True)
class Job:
    """Work that fills keys of a store.

    Attributes:
        keys: Every entry that the work makes.
        label: Its name in messages and in ``lamaudit status``.
        work: Called as ``work(store, missing_keys, device)``. It yields each key with its entry,
            or with the exception that failed it. An entry is stored before the work resumes.
        cost: Its expected time, relative to the other jobs of its stage.
    """

    keys: tuple[str, ...]
    label: str
    work: Work
    cost: float = 1.0


def failure_reason(error: BaseException) -> str:
    """One line that says what went wrong, then the traceback unless the error was on purpose."""
    if isinstance(error, LamauditError):
        return str(error)
    headline = f"{type(error).__name__}: {error}".removesuffix(": ")
    if error.__traceback__ is None:
        return headline
    return f"{headline}\n\n{''.join(traceback.format_exception(error)).rstrip()}"


def _attempt(
    job: Job, store: Store, missing: tuple[str, ...], device: str, ended: Callable[[str], None]
) -> dict[str, str]:
    failures = dict.fromkeys(missing, "")
    otherwise = f"{job.label} ended without making this entry"
    try:
        for key, outcome in job.work(store, missing, device):
            if isinstance(outcome, Exception):
                if key in failures:
                    failures[key] = failure_reason(outcome)
            else:
                store.write(key, outcome)
                failures.pop(key, None)
            ended(key)
    except StorageError:
        raise
    except (Exception, SystemExit) as error:
        otherwise = failure_reason(error)
    return {key: reason or otherwise for key, reason in failures.items()}


def perform(
    job: Job, store: Store, device: str, wait: bool, ended: Callable[[str], None]
) -> dict[str, str] | None:
    """Make a job's missing keys, calling ``ended`` after each, and return the failures.

    Returns None if another process has the job and ``wait`` is off.
    """
    ledger = Ledger(store, job.keys)
    with locked(ledger.lock, wait=wait) as ours:
        if not ours:
            return None
        ledger.set_failures({})
        missing = tuple(key for key in job.keys if not store.intact(key))
        failures = _attempt(job, store, missing, device, ended) if missing else {}
        ledger.set_failures(failures)
        return failures


def fail(job: Job, store: Store, reason: str) -> dict[str, str]:
    """Record the failure of a job that could not do so itself. What it finished is kept."""
    failures = {key: reason for key in job.keys if not store.intact(key)}
    Ledger(store, job.keys).set_failures(failures)
    return failures
