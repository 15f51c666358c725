"""A stage on Slurm. All its state is in the store, so any later run can take over the watch."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress

from lamaudit.core.errors import LamauditError, Unfinished
from lamaudit.core.folder import when_run_is_over
from lamaudit.core.locks import locked
from lamaudit.core.progress import say
from lamaudit.core.store import Store
from lamaudit.jobs.job import Job, StageProgress, fail, stage_progress
from lamaudit.jobs.records import JobRecord, records_folder, uncollected_arrays
from lamaudit.jobs.settings import ExecutionSettings
from lamaudit.jobs.slurm_commands import JobArray, Queue, SlurmUnreachable, cancel

# Seconds between calls of squeue: short at first, then gentle on the controller.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.5, 30.0


def _submission_lock(store: Store) -> AbstractContextManager[bool]:
    return locked(records_folder(store) / "submit.lock", wait=True)


class _Watcher:
    def __init__(self, jobs: Sequence[Job], store: Store, settings: ExecutionSettings) -> None:
        self.store, self.settings = store, settings
        self.open = {job.keys: job for job in jobs}
        self.ours: list[JobArray] = []

    def review(self, watching: bool) -> list[tuple[Job, dict[str, str]]]:
        """Submit what is neither queued nor over; close and return the jobs that are over.

        A task that dies is submitted once more, unless it was cancelled as we watched.
        """
        over, fresh, retried, cut_short = [], [], [], set()
        with _submission_lock(self.store):
            submissions = {keys: JobRecord(self.store, keys).submission() for keys in self.open}
            queue = Queue(submissions.values())
            arrays = {t.array: JobArray(self.store, t.array) for t in submissions.values() if t}
            whole = {name for name, array in arrays.items() if array.job_ids()}
            for keys, job in self.open.items():
                submission = submissions[keys]
                if submission and submission.array not in whole:
                    cut_short.add(submission.array)
                    submission = None
                if submission and not queue[submission].ended:
                    continue
                missing = [key for key in keys if not self.store.intact(key)]
                recorded = JobRecord(self.store, keys).failures()
                if recorded.keys() >= set(missing) and (submission or watching or not missing):
                    over.append((job, {key: recorded[key] for key in missing}))
                elif submission is None:
                    fresh.append(job)
                elif submission.retried or (watching and queue[submission].cancelled):
                    reason = arrays[submission.array].failure_report(submission, queue[submission])
                    over.append((job, fail(job, self.store, reason)))
                else:
                    retried.append(job)
            for name in cut_short:
                cancel(name)
            if fresh or retried:
                self.submit(fresh, retried)
        for job, _ in over:
            del self.open[job.keys]
        return over

    def submit(self, fresh: list[Job], retried: list[Job]) -> None:
        self.ours.append(array := JobArray(self.store))
        try:
            array.submit(fresh + retried, retried, self.settings)
        except LamauditError:
            for job in fresh + retried:
                JobRecord(self.store, job.keys).set_submission(None)
            array.remove_pickles()
            raise
        ids = array.job_ids()
        again = f", with {len(retried)} on a second try" if retried else ""
        say(
            f"Submitted Slurm job {ids[0].partition('_')[0]} (tasks: {len(ids)}{again}). "
            f"Logs: {array.folder}"
        )

    def watch(self, stage: StageProgress) -> None:
        started, answering = time.monotonic(), True
        while self.open:
            pause = max(_SHORTEST_PAUSE, (time.monotonic() - started) / 20)
            time.sleep(min(pause, _LONGEST_PAUSE))
            try:
                for job, failures in self.review(watching=True):
                    stage.job_ended(job, failures)
                answering = True
            except SlurmUnreachable as error:
                if answering:
                    say(f"{error}. Still waiting; the jobs may be running.")
                answering = False
            for key in filter(self.store.has, stage.open_keys()):
                stage.key_ended(key)
            stage.tick()

    def cancel_submitted(self) -> None:
        """Cancel the arrays that this run submitted, and leave those that it only watched."""
        with suppress(SlurmUnreachable):
            for array in self.ours:
                cancel(array.name)
            names = {array.name for array in self.ours}
            records = [JobRecord(self.store, keys) for keys in self.open]
            _forget_submissions(
                [e for e in records if (t := e.submission()) and t.array in names], self.store
            )


def _forget_submissions(records: Sequence[JobRecord], store: Store) -> None:
    """Forget where jobs were submitted, so that the next run tries the failed ones afresh."""
    if not JobArray.with_pickles(store):
        return
    with _submission_lock(store):
        for record in records:
            record.set_submission(None)
        needed = uncollected_arrays(store)
        for array in JobArray.with_pickles(store):
            if array.name not in needed:
                array.remove_pickles()


def run_on_slurm(
    jobs: Sequence[Job],
    pending: Sequence[Job],
    store: Store,
    settings: ExecutionSettings,
    title: str,
) -> dict[str, str]:
    """See that the ``pending`` ones of a stage's ``jobs`` are submitted, once; return failures."""
    watcher, failures = _Watcher(pending, store, settings), {}
    try:
        for _, failed in watcher.review(watching=False) if pending else []:
            failures.update(failed)
        if watcher.open and settings.detach:
            raise Unfinished(
                f"{title}: {len(watcher.open)} of {len(jobs)} jobs are on Slurm. Follow them with "
                "lamaudit status, and repeat this command to carry on."
            )
        if watcher.open:
            with stage_progress(title, list(watcher.open.values())) as stage:
                watcher.watch(stage)
            failures.update(stage.failures)
    except KeyboardInterrupt:
        watcher.cancel_submitted()
        raise
    _forget_submissions(
        [JobRecord(store, job.keys) for job in jobs if not failures.keys() & job.keys], store
    )
    # Failures stand until a report has shown them, or detached calls would retry them for ever.
    standing = [JobRecord(store, job.keys) for job in jobs if failures.keys() & job.keys]
    when_run_is_over(lambda: _forget_submissions(standing, store))
    return failures
