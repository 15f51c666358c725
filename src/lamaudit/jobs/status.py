"""The state of each job in a run folder, read from its store, its locks and Slurm's queue."""

from __future__ import annotations

from collections import Counter
from dataclasses import asdict, dataclass
from typing import Any

from lamaudit.core.storage.folder import RunFolder
from lamaudit.core.storage.locks import is_locked
from lamaudit.core.storage.store import Store
from lamaudit.jobs.records import JobRecord, Submission
from lamaudit.jobs.slurm_commands import JobArray, Queue, SlurmUnreachable

FORMAT = 1
STATES = ("done", "running", "queued", "failed", "waiting")


@dataclass(frozen=True)
class JobStatus:
    """One job: which of ``STATES`` it is in, and how many of its entries are stored."""

    stage: str
    label: str
    state: str
    detail: str
    stored: int
    entries: int


@dataclass(frozen=True)
class Status:
    """The jobs of every stage that the latest command on a folder has reached.

    ``in_use`` says whether a command that is not a shard has the folder open.
    """

    in_use: bool
    jobs: list[JobStatus]

    def counts(self, stage: str | None = None) -> dict[str, int]:
        """The number of jobs in each state, in one stage or in all."""
        found = Counter(job.state for job in self.jobs if stage in (None, job.stage))
        return {state: found[state] for state in STATES}

    def to_json(self) -> dict[str, Any]:
        """What ``lamaudit status --json`` prints."""
        return {"format": FORMAT, **self.counts(), **asdict(self)}


def _unfinished_state(
    store: Store, record: JobRecord, submission: Submission | None, queue: Queue | SlurmUnreachable
) -> tuple[str, str]:
    if submission and isinstance(queue, Queue) and not (task := queue[submission]).ended:
        if task.state in ("RUNNING", "COMPLETING"):
            return "running", f"Slurm job {task.job_id}"
        return "queued", f"Slurm job {task.job_id}: {task.state}, {task.reason}"
    if is_locked(record.lock):
        return "running", ""
    if failures := record.failures():
        return "failed", "\n\n".join(dict.fromkeys(failures.values()))
    if submission is None or not (array := JobArray(store, submission.array)).job_ids():
        return "waiting", ""
    if isinstance(queue, SlurmUnreachable):
        return "queued", f"submitted to Slurm, but {queue}"
    if (task := queue[submission]).files_may_be_late:
        return "running", f"Slurm job {task.job_id} has completed; its files are not visible yet"
    return "failed", array.failure_report(submission, queue[submission])


def folder_status(folder: RunFolder) -> Status:
    """Look at a folder without disturbing a run that is using it."""
    jobs = [
        (title, store, keys, label, record := JobRecord(store, keys), record.submission())
        for title, store, labels in folder.stages()
        for keys, label in labels.items()
    ]
    # Slurm is asked before the store, so that a job that ends in between is not taken for lost.
    try:
        queue: Queue | SlurmUnreachable = Queue(job[-1] for job in jobs)
    except SlurmUnreachable as error:
        queue = error
    found = []
    for title, store, keys, label, record, submission in jobs:
        stored = sum(map(store.has, keys))
        done = stored == len(keys)
        state = ("done", "") if done else _unfinished_state(store, record, submission, queue)
        found.append(JobStatus(title, label, *state, stored, len(keys)))
    return Status(folder.in_use, found)
