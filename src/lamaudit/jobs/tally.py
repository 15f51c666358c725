"""The progress of one stage, weighted by the cost of its jobs."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress

from lamaudit.core.progress import Bar, progress, say
from lamaudit.jobs.job import Job


class _Stop(Exception):
    """Ends a stage at its first failure."""


class Tally:
    """Counts each key once, however often its job is tried, and gathers the failures."""

    def __init__(self, bar: Bar, jobs: Sequence[Job], fail_fast: bool) -> None:
        self._fail_fast = fail_fast
        self.failures: dict[str, str] = {}
        self._bar, self._jobs, self._ended = bar, len(jobs), 0
        self._weights = {key: job.cost / len(job.keys) for job in jobs for key in job.keys}

    def tick(self) -> None:
        """Show that the stage is alive."""
        self._bar.advance(0, f"{self._ended} of {self._jobs} jobs")

    def open_keys(self) -> list[str]:
        """The keys that are not counted yet."""
        return list(self._weights)

    def key_ended(self, key: str) -> None:
        """Count one key as made or failed."""
        self._bar.advance(self._weights.pop(key, 0.0))

    def job_ended(self, job: Job, failures: Mapping[str, str]) -> None:
        """Count a job as over, and say at once if it failed."""
        self._ended += 1
        self.failures.update(failures)
        if failures and self._fail_fast:
            raise _Stop
        for headline in dict.fromkeys(reason.partition("\n")[0] for reason in failures.values()):
            say(f"Failed in {job.label}: {headline}")
        self._bar.advance(sum(self._weights.pop(key, 0.0) for key in job.keys))
        self.tick()


@contextmanager
def tallied(title: str, jobs: Sequence[Job], fail_fast: bool = False) -> Iterator[Tally]:
    """Show the progress of ``jobs``. With ``fail_fast``, the first failure ends the block."""
    with suppress(_Stop), progress(title, sum(job.cost for job in jobs)) as bar:
        yield Tally(bar, jobs, fail_fast)
