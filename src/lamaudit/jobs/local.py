"""Jobs on this machine: in this process for one worker, otherwise in a pool."""

from __future__ import annotations

import os
import shutil
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import wait

from lamaudit.core.files import partial_name
from lamaudit.core.progress import say
from lamaudit.core.store import Store
from lamaudit.jobs.devices import confined_to
from lamaudit.jobs.job import Job, fail, perform
from lamaudit.jobs.ledger import ledger_folder
from lamaudit.jobs.pickling import Packer
from lamaudit.jobs.tally import Tally
from lamaudit.jobs.worker import Worker


@dataclass(frozen=True)
class _Turn:
    """A job in the queue. One that another run holds goes to the back, and then waits for it."""

    job: Job
    wait: bool = False
    retried: bool = False


class _Pool:
    def __init__(self, queue: deque[_Turn], store: Store, devices: list[str], tally: Tally) -> None:
        self.queue, self.store, self.devices, self.tally = queue, store, devices, tally
        self.scratch = ledger_folder(store) / partial_name()
        self.packer = Packer(self.scratch)
        self.workers: dict[int, Worker] = {}
        self.busy: dict[int, _Turn] = {}

    def run(self) -> None:
        try:
            while self.queue or self.busy:
                self.hand_out()
                wait([self.workers[seat].connection for seat in self.busy], timeout=0.5)
                for seat in list(self.busy):
                    self.listen(seat)
                self.tally.tick()
            for worker in self.workers.values():
                worker.release()
            while self.workers:
                self.workers[seat := next(iter(self.workers))].stop(patient=True)
                del self.workers[seat]
        finally:
            for worker in self.workers.values():
                worker.stop()
            shutil.rmtree(self.scratch, ignore_errors=True)

    def hand_out(self) -> None:
        seats = [seat for seat in range(len(self.devices)) if seat not in self.busy]
        seats = seats[: len(self.queue)]
        # Start them all first: sending blocks until the worker is up.
        for seat in seats:
            if seat not in self.workers:
                self.workers[seat] = Worker()
        for seat in seats:
            turn = self.busy[seat] = self.queue.popleft()
            order = self.packer.pack(turn.job), self.store, self.devices[seat], turn.wait
            with suppress(ConnectionError):  # A dead worker is noticed in listen().
                self.workers[seat].connection.send(order)

    def listen(self, seat: int) -> None:
        worker = self.workers[seat]
        # Asked first, so that whatever it sent before dying is still read.
        dead = worker.process.poll() is not None
        while seat in self.busy and worker.connection.poll():
            try:
                kind, content = worker.connection.recv()
            except (EOFError, OSError):
                dead = True
                break
            if kind == "fatal":
                raise content
            if kind == "key":
                self.tally.key_ended(content)
                continue
            turn = self.busy.pop(seat)
            outcome = fail(turn.job, self.store, content) if kind == "unusable" else content
            _settle(turn, outcome, self.queue, self.tally)
        if dead:
            self.bury(seat)

    def bury(self, seat: int) -> None:
        fate = self.workers.pop(seat).stop(patient=True)
        turn = self.busy.pop(seat, None)
        if turn is None:
            return
        if turn.retried:
            reason = f"{turn.job.label} lost its worker twice; the second {fate}"
            self.tally.job_ended(turn.job, fail(turn.job, self.store, reason))
        else:
            say(f"The worker for {turn.job.label} {fate}. Trying once more.")
            self.queue.appendleft(replace(turn, retried=True))


def _settle(turn: _Turn, outcome: dict[str, str] | None, queue: deque[_Turn], tally: Tally) -> None:
    if outcome is None:
        queue.append(replace(turn, wait=True))
    else:
        tally.job_ended(turn.job, outcome)


def run_locally(jobs: Sequence[Job], store: Store, devices: list[str], tally: Tally) -> None:
    """Perform jobs in the order given, with one worker for each item of ``devices``."""
    queue = deque(map(_Turn, jobs))
    if len(devices) > 1 and len(jobs) > 1 and os.name == "posix":
        _Pool(queue, store, devices, tally).run()
        return
    with confined_to(devices[0]):
        while queue:
            turn = queue.popleft()
            outcome = perform(turn.job, store, devices[0], turn.wait, tally.key_ended)
            _settle(turn, outcome, queue, tally)
