"""Run the jobs whose entries a store lacks: here, as one shard of several, or on Slurm."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from lamaudit.core.errors import Unfinished
from lamaudit.core.hashing import digest
from lamaudit.core.storage.files import sweep_partials
from lamaudit.core.storage.folder import note_stage
from lamaudit.core.storage.store import Store
from lamaudit.jobs.job import Job, stage_progress
from lamaudit.jobs.local import run_locally
from lamaudit.jobs.records import JobRecord, records_folder
from lamaudit.jobs.settings import ExecutionSettings, devices
from lamaudit.jobs.slurm import run_on_slurm

__all__ = ["Job", "run_jobs"]


def _pending(jobs: Iterable[Job], store: Store) -> list[Job]:
    # Every key is checked, not only up to the first gap, so that no damaged entry stays behind.
    return [job for job in jobs if [key for key in job.keys if not store.intact(key)]]


def _in_shard(job: Job, shard: str) -> bool:
    index, count = map(int, shard.split("/"))
    return int(digest("shard", sorted(job.keys)), 16) % count == index - 1


def _join_shards(
    own_failures: dict[str, str], theirs: Sequence[Job], store: Store, title: str, shard: str
) -> dict[str, str]:
    """The failures of all shards. Raises ``Unfinished`` if some job has yet to be tried."""
    failures, outstanding = dict(own_failures), 0
    for job in _pending(theirs, store):
        recorded = JobRecord(store, job.keys).failures()
        failures.update(recorded)
        outstanding += not recorded
    if not outstanding:
        return failures
    outcome = "has ended with failures" if own_failures else "is done"
    raise Unfinished(
        f"{title}: shard {shard} {outcome}. Jobs left to other shards: {outstanding}. The last "
        "shard to end writes the results; so does the same command without --shard.",
        failed=bool(own_failures),
    )


def run_jobs(
    jobs: Iterable[Job],
    store: Store,
    settings: ExecutionSettings,
    title: str,
    *,
    prerequisite: bool = False,
    fail_fast: bool = False,
) -> dict[str, str]:
    """Make every missing or damaged entry of ``jobs``, costliest job first.

    Args:
        prerequisite: A later stage needs all of this one. A shard then does its own share, takes
            on whatever no other shard has begun, and waits for the rest, instead of stopping.
        fail_fast: On this machine, stop at the first job that fails and return its failures
            alone, for stages in which one cause would fail every job.

    Returns:
        The reason for each key that failed; its first line is a summary. Unless ``fail_fast``
        stopped the stage, every other key is in the store and matches its checksum.

    Raises:
        Unfinished: A detached or sharded run has left work to others.
        StorageError: The store cannot be written.
    """
    distinct = list({frozenset(job.keys): job for job in jobs}.values())
    note_stage(title, store, {job.keys: job.label for job in distinct})
    pending = sorted(_pending(distinct, store), key=lambda job: -job.cost)
    folders = {store.path(key).parent for job in pending for key in job.keys}
    for folder in {records_folder(store), *folders}:
        sweep_partials(folder)
    if settings.executor == "slurm":
        return run_on_slurm(distinct, pending, store, settings, title)
    shard = settings.shard or "1/1"
    ours = [job for job in pending if _in_shard(job, shard)]
    theirs = [job for job in pending if not _in_shard(job, shard)]
    if prerequisite:
        ours, theirs = ours + theirs, []
    failures: dict[str, str] = {}
    if ours:
        devices(settings)  # Refuses an absent device before any progress is shown.
        with stage_progress(title, ours, fail_fast) as stage:
            failures = stage.failures
            run_locally(ours, store, settings, stage)
    if failures and fail_fast:
        return failures
    return _join_shards(failures, theirs, store, title, shard)
