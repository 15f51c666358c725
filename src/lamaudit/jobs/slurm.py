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
from lamaudit.jobs.job import Job, fail
from lamaudit.jobs.ledger import Ledger, ledger_folder, ticketed_arrays
from lamaudit.jobs.sbatch import JobArray
from lamaudit.jobs.settings import ExecutionSettings
from lamaudit.jobs.squeue import Queue, SlurmUnreachable, cancel
from lamaudit.jobs.tally import Tally, tallied

# Seconds between calls of squeue: short at first, then gentle on the controller.
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.5, 30.0


def _submission_lock(store: Store) -> AbstractContextManager[bool]:
    return locked(ledger_folder(store) / "submit.lock", wait=True)


class _Stage:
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
            tickets = {keys: Ledger(self.store, keys).ticket() for keys in self.open}
            queue = Queue(tickets.values())
            arrays = {t.array: JobArray(self.store, t.array) for t in tickets.values() if t}
            whole = {name for name, array in arrays.items() if array.job_ids()}
            for keys, job in self.open.items():
                ticket = tickets[keys]
                if ticket and ticket.array not in whole:
                    cut_short.add(ticket.array)
                    ticket = None
                if ticket and not queue[ticket].ended:
                    continue
                missing = [key for key in keys if not self.store.intact(key)]
                recorded = Ledger(self.store, keys).failures()
                if recorded.keys() >= set(missing) and (ticket or watching or not missing):
                    over.append((job, {key: recorded[key] for key in missing}))
                elif ticket is None:
                    fresh.append(job)
                elif ticket.retried or (watching and queue[ticket].cancelled):
                    reason = arrays[ticket.array].obituary(ticket, queue[ticket])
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
                Ledger(self.store, job.keys).set_ticket(None)
            array.drop_parcels()
            raise
        ids = array.job_ids()
        again = f", with {len(retried)} on a second try" if retried else ""
        say(
            f"Submitted Slurm job {ids[0].partition('_')[0]} (tasks: {len(ids)}{again}). "
            f"Logs: {array.folder}"
        )

    def watch(self, tally: Tally) -> None:
        started, answering = time.monotonic(), True
        while self.open:
            pause = max(_SHORTEST_PAUSE, (time.monotonic() - started) / 20)
            time.sleep(min(pause, _LONGEST_PAUSE))
            try:
                for job, failures in self.review(watching=True):
                    tally.job_ended(job, failures)
                answering = True
            except SlurmUnreachable as error:
                if answering:
                    say(f"{error}. Still waiting; the jobs may be running.")
                answering = False
            for key in filter(self.store.has, tally.open_keys()):
                tally.key_ended(key)
            tally.tick()

    def withdraw(self) -> None:
        """Cancel the arrays that this run submitted, and leave those that it only watched."""
        with suppress(SlurmUnreachable):
            for array in self.ours:
                cancel(array.name)
            names = {array.name for array in self.ours}
            ledgers = [Ledger(self.store, keys) for keys in self.open]
            _close([e for e in ledgers if (t := e.ticket()) and t.array in names], self.store)


def _close(ledgers: Sequence[Ledger], store: Store) -> None:
    """Forget where jobs were submitted, so that the next run tries the failed ones afresh."""
    if not JobArray.holding_parcels(store):
        return
    with _submission_lock(store):
        for ledger in ledgers:
            ledger.set_ticket(None)
        needed = ticketed_arrays(store)
        for array in JobArray.holding_parcels(store):
            if array.name not in needed:
                array.drop_parcels()


def run_on_slurm(
    jobs: Sequence[Job],
    pending: Sequence[Job],
    store: Store,
    settings: ExecutionSettings,
    title: str,
) -> dict[str, str]:
    """See that the ``pending`` ones of a stage's ``jobs`` are submitted, once; return failures."""
    stage, failures = _Stage(pending, store, settings), {}
    try:
        for _, failed in stage.review(watching=False) if pending else []:
            failures.update(failed)
        if stage.open and settings.detach:
            raise Unfinished(
                f"{title}: {len(stage.open)} of {len(jobs)} jobs are on Slurm. Follow them with "
                "lamaudit status, and repeat this command to carry on."
            )
        if stage.open:
            with tallied(title, list(stage.open.values())) as tally:
                stage.watch(tally)
            failures.update(tally.failures)
    except KeyboardInterrupt:
        stage.withdraw()
        raise
    _close([Ledger(store, job.keys) for job in jobs if not failures.keys() & job.keys], store)
    # Failures stand until a report has shown them, or detached calls would retry them for ever.
    standing = [Ledger(store, job.keys) for job in jobs if failures.keys() & job.keys]
    when_run_is_over(lambda: _close(standing, store))
    return failures
