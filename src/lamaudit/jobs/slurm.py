"""Running a stage on Slurm. All its state is in the store, so a later run can take over."""

from __future__ import annotations

import time
from collections.abc import Collection, Iterable, Sequence
from contextlib import AbstractContextManager, suppress

from lamaudit.core.errors import InputError, LamauditError, Unfinished
from lamaudit.core.storage.folder import when_run_is_over
from lamaudit.core.storage.locks import locked
from lamaudit.core.storage.store import Store
from lamaudit.core.terminal.progress import say
from lamaudit.jobs.job import Job, StageProgress, fail, stage_progress
from lamaudit.jobs.records import JobRecord, Submission, records_folder, uncollected_arrays
from lamaudit.jobs.settings import ExecutionSettings
from lamaudit.jobs.slurm_commands import JobArray, Queue, SlurmUnreachable, cancel

# Seconds between calls of squeue: short at first, then gentle on the controller.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.5, 30.0
# Reasons to wait that are not worth a message.
_ORDINARY_REASONS = ("", "None", "Priority", "Resources", "JobArrayTaskLimit")


def _submission_lock(store: Store) -> AbstractContextManager[bool]:
    return locked(records_folder(store) / "submit.lock", wait=True)


class _Watcher:
    """Submits a stage's jobs, and follows them. ``open`` holds those that are not over yet."""

    def __init__(self, jobs: Sequence[Job], store: Store, settings: ExecutionSettings) -> None:
        self.store, self.settings = store, settings
        self.open = {job.keys: job for job in jobs}
        self.our_arrays: set[str] = set()
        self.reasons_said = set(_ORDINARY_REASONS)

    def submissions(self) -> dict[tuple[str, ...], Submission]:
        """Where each open job was submitted, by its keys, if it was."""
        found = {keys: JobRecord(self.store, keys).submission() for keys in self.open}
        return {keys: submission for keys, submission in found.items() if submission}

    def review(self, watching: bool) -> list[tuple[Job, dict[str, str]]]:
        """Submit what is neither queued nor over, and return the jobs that are over, with failures.

        A task that dies is submitted once more, unless it was cancelled while we watched.

        Args:
            watching: False for a command's first look, which finds what earlier commands left.
        """
        over, fresh, retried = [], [], []
        with _submission_lock(self.store):
            submissions = self.submissions()
            queue = Queue(submissions.values())
            if watching:
                self.check_waiting(queue, submissions.values())
            abandoned = self.cancel_unusable(queue, submissions.values())
            for keys, job in self.open.items():
                submission = submissions.get(keys)
                if submission and submission.array in abandoned:
                    submission = None
                if submission and not queue[submission].ended:
                    continue
                missing = [key for key in keys if not self.store.intact(key)]
                recorded = JobRecord(self.store, keys).failures()
                if recorded.keys() >= set(missing) and (submission or watching or not missing):
                    over.append((job, {key: recorded[key] for key in missing}))
                elif submission is None:
                    fresh.append(job)
                elif not (task := queue[submission]).files_may_be_late:
                    array = JobArray(self.store, submission.array)
                    cancelled = array.final_state(submission, task) == "CANCELLED"
                    if submission.retried or (watching and cancelled):
                        reason = array.failure_report(submission, task)
                        over.append((job, fail(job, self.store, reason)))
                    else:
                        retried.append(job)
            if fresh or retried:
                self.submit(fresh, retried)
        for job, _ in over:
            del self.open[job.keys]
        return over

    def cancel_unusable(self, queue: Queue, submissions: Collection[Submission]) -> set[str]:
        """Cancel, and name, the arrays whose submission was cut short or that cannot start."""
        arrays = {submission.array for submission in submissions}
        unusable = {name for name in arrays if not JobArray(self.store, name).job_ids()}
        for submission in submissions:
            if (task := queue[submission]).never_starts and submission.array not in unusable:
                say(f"Slurm job {task.job_id} cannot start ({task.reason}). Submitting it again.")
                unusable.add(submission.array)
        cancel(submission for submission in submissions if submission.array in unusable)
        return unusable

    def check_waiting(self, queue: Queue, submissions: Collection[Submission]) -> None:
        """Say why tasks wait, once for each reason. Cancel and refuse those that never start."""
        for submission in submissions:
            task = queue[submission]
            if task.never_starts:
                self.cancel_arrays({submission.array})
                cause = f"Slurm would never start job {task.job_id} ({task.reason})"
                remedy = "Lower --time-limit, or check --partition, --gpus, --memory and --sbatch."
                raise InputError(f"{cause}, so it was cancelled", remedy)
            if task.state == "PENDING" and task.reason not in self.reasons_said:
                self.reasons_said.add(task.reason)
                say(f"Slurm job {task.job_id} is waiting. Slurm gives the reason: {task.reason}")

    def check_before_detaching(self) -> None:
        """Ask Slurm once more, since nobody will watch what was just submitted."""
        with suppress(SlurmUnreachable), _submission_lock(self.store):
            submissions = self.submissions().values()
            self.check_waiting(Queue(submissions), submissions)

    def submit(self, fresh: list[Job], retried: list[Job]) -> None:
        array = JobArray(self.store)
        self.our_arrays.add(array.name)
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

    def cancel_arrays(self, names: set[str]) -> None:
        """Cancel some arrays, and forget that their jobs were submitted. Hold the lock for it."""
        chosen = {keys: each for keys, each in self.submissions().items() if each.array in names}
        cancel(chosen.values())
        _forget_submissions(chosen, self.store)


def _forget_submissions(jobs: Iterable[tuple[str, ...]], store: Store) -> None:
    """Forget where jobs, given by their keys, were submitted, and remove unneeded pickles."""
    for keys in jobs:
        JobRecord(store, keys).set_submission(None)
    needed = uncollected_arrays(store)
    for array in JobArray.with_pickles(store):
        if array.name not in needed:
            array.remove_pickles()


def _close_jobs(jobs: Sequence[Job], store: Store) -> None:
    """Mark the outcome of jobs as collected, so that the next run tries the failed ones afresh."""
    if JobArray.with_pickles(store):
        with _submission_lock(store):
            _forget_submissions((job.keys for job in jobs), store)


def run_on_slurm(
    jobs: Sequence[Job],
    pending: Sequence[Job],
    store: Store,
    settings: ExecutionSettings,
    title: str,
) -> dict[str, str]:
    """Submit the ``pending`` ones of a stage's ``jobs`` unless Slurm has them, and wait for them.

    Returns the reason for each key that failed. With ``detach`` it raises ``Unfinished`` instead of
    waiting.
    """
    watcher, failures = _Watcher(pending, store, settings), {}
    try:
        for _, failed in watcher.review(watching=False) if pending else []:
            failures.update(failed)
        if watcher.open and settings.detach:
            watcher.check_before_detaching()
            raise Unfinished(
                f"{title}: {len(watcher.open)} of {len(jobs)} jobs are on Slurm. Follow them with "
                "lamaudit status, and repeat this command to carry on."
            )
        if watcher.open:
            with stage_progress(title, list(watcher.open.values())) as stage:
                watcher.watch(stage)
            failures.update(stage.failures)
    except KeyboardInterrupt:
        # Arrays that this run only watched are left alone.
        with suppress(SlurmUnreachable), _submission_lock(store):
            watcher.cancel_arrays(watcher.our_arrays)
        raise
    _close_jobs([job for job in jobs if not failures.keys() & job.keys], store)
    # Failures stand until a report has shown them, or detached calls would retry them for ever.
    failed_jobs = [job for job in jobs if failures.keys() & job.keys]
    when_run_is_over(lambda: _close_jobs(failed_jobs, store))
    return failures
