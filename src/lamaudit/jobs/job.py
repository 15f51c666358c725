"""A job, how every executor performs it, and how a stage of jobs shows its progress."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from lamaudit.core.storage.files import StorageError
from lamaudit.core.storage.locks import locked
from lamaudit.core.storage.store import Entry, Store
from lamaudit.core.terminal.progress import Bar, progress, say
from lamaudit.core.terminal.tracebacks import error_text
from lamaudit.jobs.records import JobRecord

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
        needs: A key that the work reads, and that another job of its stage may have to make. The
            job waits for that one, and fails if the key did.
        here: On this machine, it is cheapest in the process that lists it, and not in a worker.
    """

    keys: tuple[str, ...]
    label: str
    work: Work
    cost: float = 1.0
    needs: str = ""
    here: bool = False


def _make_entries(
    job: Job, store: Store, missing: tuple[str, ...], device: str, ended: Callable[[str], None]
) -> dict[str, str]:
    failures = dict.fromkeys(missing, "")
    default_reason = f"{job.label} ended without making this entry"
    try:
        for key, outcome in job.work(store, missing, device):
            if isinstance(outcome, Exception):
                if key in failures:
                    failures[key] = error_text(outcome)
            else:
                store.write(key, outcome)
                failures.pop(key, None)
            ended(key)
    except StorageError:
        raise
    except (Exception, SystemExit) as error:
        default_reason = error_text(error)
    return {key: reason or default_reason for key, reason in failures.items()}


def perform(
    job: Job, store: Store, device: str, wait: bool, ended: Callable[[str], None]
) -> dict[str, str] | None:
    """Make a job's missing keys, calling ``ended`` after each, and return the failures.

    Returns None if another process has the job and ``wait`` is off.
    """
    record = JobRecord(store, job.keys)
    with locked(record.lock, wait=wait) as ours:
        if not ours:
            return None
        record.set_failures({})
        missing = tuple(key for key in job.keys if not store.intact(key))
        failures = _make_entries(job, store, missing, device, ended) if missing else {}
        record.set_failures(failures)
        return failures


def fail(job: Job, store: Store, reason: str) -> dict[str, str]:
    """Record the failure of a job that could not do so itself. What it finished is kept."""
    failures = {key: reason for key in job.keys if not store.intact(key)}
    JobRecord(store, job.keys).set_failures(failures)
    return failures


class _FirstFailure(Exception):
    """Ends a stage at its first failure."""


class StageProgress:
    """A stage's progress bar and failures. A key counts once, however often its job is tried."""

    def __init__(self, bar: Bar, jobs: Sequence[Job], fail_fast: bool) -> None:
        self._fail_fast = fail_fast
        self.failures: dict[str, str] = {}
        self._bar = bar
        self._running: list[Job] = []
        self._weights = {key: job.cost / len(job.keys) for job in jobs for key in job.keys}

    def tick(self) -> None:
        """Show that the stage is alive, and name the job that has run longest."""
        self._bar.advance(0, f"now on [{self._running[0].label}]" if self._running else "")

    def job_started(self, job: Job) -> None:
        """Note that a worker of this machine has taken the job."""
        self._running += [] if job in self._running else [job]
        self.tick()

    def open_keys(self) -> list[str]:
        """The keys that are not counted yet."""
        return list(self._weights)

    def key_ended(self, key: str) -> None:
        """Count one key as made or failed."""
        self._bar.advance(self._weights.pop(key, 0.0))

    def job_ended(self, job: Job, failures: Mapping[str, str], announce: bool = True) -> None:
        """Count a job as over and, with ``announce``, say at once if it failed."""
        self._running = [other for other in self._running if other is not job]
        self.failures.update(failures)
        if failures and self._fail_fast:
            raise _FirstFailure
        reasons = failures.values() if announce else ()
        for headline in dict.fromkeys(reason.partition("\n")[0] for reason in reasons):
            say(f"Failed in {job.label}: {headline}")
        self.tick()
        self._bar.advance(sum(self._weights.pop(key, 0.0) for key in job.keys))


@contextmanager
def stage_progress(
    title: str, jobs: Sequence[Job], fail_fast: bool = False
) -> Iterator[StageProgress]:
    """Show the progress of ``jobs``. With ``fail_fast``, the first failure ends the block."""
    with suppress(_FirstFailure), progress(title, sum(job.cost for job in jobs)) as bar:
        yield StageProgress(bar, jobs, fail_fast)
