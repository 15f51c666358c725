"""Running jobs on this machine: in this process for one worker, otherwise in a pool."""

from __future__ import annotations

import os
import secrets
import shutil
import subprocess
import threading
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from multiprocessing.connection import Connection, wait

from lamaudit.core.errors import LamauditError
from lamaudit.core.storage.files import partial_name
from lamaudit.core.storage.store import Store
from lamaudit.core.terminal.progress import hidden_progress, say
from lamaudit.core.terminal.tracebacks import error_text
from lamaudit.jobs import gpus, watchdog
from lamaudit.jobs.devices import confined_to, find_devices
from lamaudit.jobs.job import Job, StageProgress, fail, perform
from lamaudit.jobs.pickling import JobPickler, unpickle_job
from lamaudit.jobs.records import records_folder
from lamaudit.jobs.settings import ExecutionSettings, devices, spare_workers
from lamaudit.jobs.worker import Worker, connect, start_main

_NO_CONTEXT = (
    "It was not started: an earlier fault broke this process's CUDA context, and no other process "
    "can take over the GPU. Repeat the command without the model that failed first."
)


@contextmanager
def _children_end_with_us() -> Iterator[None]:
    """If this process is killed inside the block, so are the processes that the block started."""
    if os.name != "posix":
        yield
        return
    token = secrets.randbits(64)
    watcher = start_main(
        watchdog.__name__, token, stdout=subprocess.DEVNULL, start_new_session=True
    )
    os.environ[watchdog.marker(token)] = "1"
    try:
        yield
    finally:
        os.environ.pop(watchdog.marker(token), None)
        watcher.kill()
        watcher.wait()


def _perform_and_reply(
    parent: Connection, pickled_job: bytes, store: Store, device: str, wait: bool
) -> None:
    def report(key: str) -> None:
        with suppress(ConnectionError):  # The parent's death is no failure of the job.
            parent.send(("key", key))

    reply: tuple[str, object]
    try:
        if device.startswith("cuda"):
            device = gpus.OWN_GPU
            gpus.load_onto_own_gpu()
        with confined_to(device):
            reply = "ended", perform(unpickle_job(pickled_job), store, device, wait, report)
    except LamauditError as error:
        reply = "fatal", error
    except Exception as error:
        reply = "unusable", error_text(error)
    if gpus.context_is_broken():
        parent.send(("broken", None))
    parent.send(reply)


def main(descriptor: int, parent_pid: int) -> None:
    """A worker's loop: perform jobs until the parent closes the connection or dies."""
    parent = connect(descriptor, parent_pid)
    with parent, hidden_progress(), suppress(EOFError, ConnectionError):
        while True:
            _perform_and_reply(parent, *parent.recv())


@dataclass(frozen=True)
class _QueuedJob:
    """A job in the queue. If another run holds it, it is queued again with ``wait`` set."""

    job: Job
    wait: bool = False
    retried: bool = False


class _Pool:
    """One worker process for each item of ``devices``; a slot is an index into that list."""

    def __init__(
        self, queue: deque[_QueuedJob], store: Store, devices: list[str], stage: StageProgress
    ) -> None:
        self.queue, self.store, self.devices, self.stage = queue, store, devices, stage
        self.needed = {queued.job.needs for queued in queue}
        self.scratch = records_folder(store) / partial_name()
        self.pickler = JobPickler(self.scratch)
        self.workers: dict[int, Worker] = {}
        self.busy: dict[int, _QueuedJob] = {}
        self.broken: set[int] = set()
        self.pickled: dict[tuple[str, ...], bytes] = {}
        self.stopped = threading.Event()
        self.first_slot = 0

    def run(self, own: deque[_QueuedJob]) -> None:
        """Perform the queue's jobs, and meanwhile ``own`` in this process."""
        try:
            if own:
                self.serve_beside(own)
            else:
                self.serve()
        finally:
            for worker in self.workers.values():
                worker.stop()
            shutil.rmtree(self.scratch, ignore_errors=True)

    def serve_beside(self, own: deque[_QueuedJob]) -> None:
        """Serve the workers from a thread. The user's code stays on this one, which gets Ctrl-C."""
        # Before any job runs here, and changes the objects that they share.
        self.pickled = {one.job.keys: self.pickler.dumps(one.job) for one in self.queue}
        self.stage.job_started(own[0].job)
        self.first_slot = 1  # This process takes the place of a worker.
        self.dispatch()
        with ThreadPoolExecutor(1) as thread:
            try:
                served = thread.submit(self.serve)
                _run_here(own, self.store, "cpu", self.stage)
                self.first_slot = 0
                served.result()
            finally:
                self.stopped.set()

    def serve(self) -> None:
        """Keep the workers busy until the queue is done, and then let them go."""
        while self.queue or self.busy:
            if self.stopped.is_set():
                return
            self.dispatch()
            wait([self.workers[slot].connection for slot in self.busy], timeout=0.5)
            for slot in list(self.busy):
                self.receive(slot)
            self.stage.tick()
        # An idle worker then leaves by itself, which runs the exit handlers of the user's code.
        for worker in self.workers.values():
            worker.connection.close()
        for slot in list(self.workers):
            self.workers[slot].stop(gracefully=True)
            del self.workers[slot]

    def suits(self, job: Job, slot: int) -> bool:
        """Beside CPU workers, a GPU does the jobs that others wait for, and only those."""
        if "cpu" not in self.devices or set(self.devices) == {"cpu"}:
            return True
        return (self.devices[slot] == "cpu") == self.needed.isdisjoint(job.keys)

    def next_for(self, slot: int) -> _QueuedJob | None:
        """Take from the queue the first job that this slot can begin now."""
        coming = {key for queued in (*self.queue, *self.busy.values()) for key in queued.job.keys}
        for queued in list(self.queue):
            if queued.job.needs not in coming and self.suits(queued.job, slot):
                self.queue.remove(queued)
                if not _fail_for_its_need(queued.job, self.store, self.stage):
                    return queued
        return None

    def dispatch(self) -> None:
        """Send the next jobs to the free slots."""
        free = [slot for slot in range(self.first_slot, len(self.devices)) if slot not in self.busy]
        for slot in free:
            if queued := self.next_for(slot):
                self.busy[slot] = queued
        slots = [slot for slot in free if slot in self.busy]
        # Start them all first: sending blocks until the worker is up.
        has_gpus = any(device.startswith("cuda") for device in self.devices)
        for slot in slots:
            if slot not in self.workers:
                variables = gpus.only_gpu(self.devices[slot]) if has_gpus else {}
                self.workers[slot] = Worker(__name__, True, None, **variables)
        for slot in slots:
            queued = self.busy[slot]
            self.stage.job_started(queued.job)
            pickled = self.pickled.get(queued.job.keys) or self.pickler.dumps(queued.job)
            order = pickled, self.store, self.devices[slot], queued.wait
            with suppress(ConnectionError):  # A dead worker is noticed in receive().
                self.workers[slot].connection.send(order)

    def receive(self, slot: int) -> None:
        """Act on what a worker has sent, and on its death."""
        worker = self.workers[slot]
        # Asked first, so that whatever it sent before dying is still read.
        dead = worker.process.poll() is not None
        while slot in self.busy and worker.connection.poll():
            try:
                kind, content = worker.connection.recv()
            except (EOFError, OSError):
                dead = True
                break
            if kind == "fatal":
                raise content
            if kind == "key":
                self.stage.key_ended(content)
                continue
            if kind == "broken":
                self.broken.add(slot)
                continue
            queued = self.busy.pop(slot)
            outcome = fail(queued.job, self.store, content) if kind == "unusable" else content
            _record_outcome(queued, outcome, self.queue, self.stage)
        if dead:
            self.on_worker_death(slot)
        elif slot in self.broken and slot not in self.busy:
            # A CUDA context stays broken, so the slot's next job gets a new process.
            self.broken.remove(slot)
            self.workers.pop(slot).stop()

    def on_worker_death(self, slot: int) -> None:
        """Queue a dead worker's job once more, or fail it if that was its second try."""
        self.broken.discard(slot)
        ending = self.workers.pop(slot).stop(gracefully=True)
        queued = self.busy.pop(slot, None)
        if queued is None:
            return
        if queued.retried:
            reason = f"{queued.job.label} lost its worker twice; the second {ending}"
            self.stage.job_ended(queued.job, fail(queued.job, self.store, reason))
        else:
            say(f"The worker for {queued.job.label} {ending}. Trying once more.")
            self.queue.appendleft(replace(queued, retried=True))


def _fail_for_its_need(job: Job, store: Store, stage: StageProgress) -> bool:
    """Fail a job if the key that it needs has failed, with the same reason; say whether it did."""
    if reason := stage.failures.get(job.needs):
        stage.job_ended(job, fail(job, store, reason), announce=False)
    return bool(reason)


def _record_outcome(
    queued: _QueuedJob,
    outcome: dict[str, str] | None,
    queue: deque[_QueuedJob],
    stage: StageProgress,
) -> None:
    if outcome is None:
        queue.append(replace(queued, wait=True))
    else:
        stage.job_ended(queued.job, outcome)


def _pool_devices(jobs: Sequence[Job], settings: ExecutionSettings) -> list[str]:
    """The device of each worker; none, if the jobs are to run in this process."""
    if settings.workers == 1 or os.name != "posix":
        return []
    found = devices(settings)
    spare = ["cpu"] * spare_workers(settings) if any(job.needs for job in jobs) else []
    is_parallel = len(found + spare) > 1 and (len(jobs) > 1 or bool(jobs[0].needs))
    if not found[0].startswith("cuda"):
        return found + spare if is_parallel else []
    if gpus.is_exclusive():
        free = [gpu for gpu in dict.fromkeys(found) if gpu not in gpus.held_gpus()]
        return free + spare if free else []
    # Here a job would see every GPU, and Lightning would take the first, or all.
    return found + spare if is_parallel or len(find_devices("cuda")) > 1 else []


def _run_here(queue: deque[_QueuedJob], store: Store, device: str, stage: StageProgress) -> None:
    """Perform the queue's jobs in this process, for as long as their device works."""
    with _children_end_with_us(), confined_to(device):
        while queue and not (device.startswith("cuda") and gpus.context_is_broken()):
            coming = {key for queued in queue for key in queued.job.keys}
            queue.remove(queued := next(one for one in queue if one.job.needs not in coming))
            if _fail_for_its_need(queued.job, store, stage):
                continue
            stage.job_started(queued.job)
            outcome = perform(queued.job, store, device, queued.wait, stage.key_ended)
            _record_outcome(queued, outcome, queue, stage)


def run_locally(
    jobs: Sequence[Job], store: Store, settings: ExecutionSettings, stage: StageProgress
) -> None:
    """Perform jobs in the order given, in this process or in a pool of workers."""
    queue, own = deque(map(_QueuedJob, jobs)), deque[_QueuedJob]()
    workers = [] if all(job.here for job in jobs) else _pool_devices(jobs, settings)
    if set(workers) == {"cpu"}:
        own.extend(queued for queued in queue if queued.job.here)
        queue = deque(queued for queued in queue if not queued.job.here)
    if not workers:
        workers = devices(settings)[:1]
        _run_here(queue, store, workers[0], stage)
        if queue and (os.name != "posix" or gpus.is_exclusive()):
            for queued in queue:
                stage.job_ended(queued.job, fail(queued.job, store, _NO_CONTEXT))
            return
    if queue:
        gpus.release_cached_memory()
        _Pool(queue, store, workers, stage).run(own)
