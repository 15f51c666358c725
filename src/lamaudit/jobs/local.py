"""Running jobs on this machine: in this process for one worker, otherwise in a pool."""

from __future__ import annotations

import os
import secrets
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from multiprocessing import Pipe
from multiprocessing.connection import Connection, wait
from typing import Any

from lamaudit.core.errors import LamauditError
from lamaudit.core.files import partial_name
from lamaudit.core.progress import hidden_progress, say
from lamaudit.core.store import Store
from lamaudit.core.tracebacks import error_text
from lamaudit.jobs import watchdog
from lamaudit.jobs.devices import ONE_THREAD, confined_to
from lamaudit.jobs.job import Job, StageProgress, fail, perform
from lamaudit.jobs.pickling import JobPickler, unpickle_job
from lamaudit.jobs.records import records_folder

# Unlike multiprocessing, this never imports the user's script again, so it needs no main guard.
_START = (
    "import sys; sys.path[:] = sys.argv[3:]; numbers = list(map(int, sys.argv[1:3])); "
    "del sys.argv[1:]; from {module} import main; main(*numbers)"
)
_SECONDS_TO_EXIT = 5.0

# glibc would hand a training step's buffers back to the system, and fault them in again each step.
_KEEP_FREED_MEMORY = {
    "MALLOC_MMAP_THRESHOLD_": str(1 << 25),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 27),
}


def _start(module: str, number: int, **options: Any) -> subprocess.Popen[bytes]:
    """Run ``module.main(number, our pid)`` in a fresh process, in a process group of its own."""
    arguments = map(str, [number, os.getpid(), *sys.path])
    command = [sys.executable, "-u", "-c", _START.format(module=module), *arguments]
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, start_new_session=True, **options)


@contextmanager
def _children_end_with_us() -> Iterator[None]:
    """If this process is killed inside the block, so are the processes that the block started."""
    if os.name != "posix":
        yield
        return
    token = secrets.randbits(64)
    watcher = _start(watchdog.__name__, token, stdout=subprocess.DEVNULL)
    os.environ[watchdog.marker(token)] = "1"
    try:
        yield
    finally:
        os.environ.pop(watchdog.marker(token), None)
        watcher.kill()
        watcher.wait()


class Worker:
    """A fresh process in a process group of its own, so that its children end with it."""

    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            environment = {**_KEEP_FREED_MEMORY, **os.environ, **ONE_THREAD}
            descriptor = theirs.fileno()
            self.process = _start(__name__, descriptor, pass_fds=[descriptor], env=environment)

    def release(self) -> None:
        """Let an idle worker leave by itself, which runs the exit handlers of the user's code."""
        self.connection.close()

    def stop(self, gracefully: bool = False) -> str:
        """End the process and its children, and say how it ended."""
        if gracefully:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(_SECONDS_TO_EXIT)
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.connection.close()
        status = self.process.wait()
        if status == -signal.SIGKILL:
            return "was killed, perhaps for lack of memory (try fewer --workers)"
        if status < 0:
            return f"died of signal {-status} ({signal.strsignal(-status)})"
        return f"exited with status {status}"


def _die_with(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(0.2)
    os.killpg(os.getpid(), signal.SIGKILL)


def _perform_and_reply(
    parent: Connection, pickled_job: bytes, store: Store, device: str, wait: bool
) -> None:
    def report(key: str) -> None:
        with suppress(ConnectionError):  # The parent's death is no failure of the job.
            parent.send(("key", key))

    try:
        with confined_to(device):
            outcome = perform(unpickle_job(pickled_job), store, device, wait, report)
    except LamauditError as error:
        parent.send(("fatal", error))
    except Exception as error:
        parent.send(("unusable", error_text(error)))
    else:
        parent.send(("ended", outcome))


def main(descriptor: int, parent_pid: int) -> None:
    """A worker's loop: perform jobs until the parent closes the connection or dies."""
    threading.Thread(target=_die_with, args=(parent_pid,), daemon=True).start()
    os.set_inheritable(descriptor, False)
    with Connection(descriptor) as parent, hidden_progress(), suppress(EOFError, ConnectionError):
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

    def run(self) -> None:
        try:
            while self.queue or self.busy:
                self.dispatch()
                wait([self.workers[slot].connection for slot in self.busy], timeout=0.5)
                for slot in list(self.busy):
                    self.receive(slot)
                self.stage.tick()
            for worker in self.workers.values():
                worker.release()
            while self.workers:
                self.workers[slot := next(iter(self.workers))].stop(gracefully=True)
                del self.workers[slot]
        finally:
            for worker in self.workers.values():
                worker.stop()
            shutil.rmtree(self.scratch, ignore_errors=True)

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
        free = [slot for slot in range(len(self.devices)) if slot not in self.busy]
        for slot in free:
            if queued := self.next_for(slot):
                self.busy[slot] = queued
        slots = [slot for slot in free if slot in self.busy]
        # Start them all first: sending blocks until the worker is up.
        for slot in slots:
            if slot not in self.workers:
                self.workers[slot] = Worker()
        for slot in slots:
            queued = self.busy[slot]
            self.stage.job_started(queued.job)
            order = self.pickler.dumps(queued.job), self.store, self.devices[slot], queued.wait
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
            queued = self.busy.pop(slot)
            outcome = fail(queued.job, self.store, content) if kind == "unusable" else content
            _record_outcome(queued, outcome, self.queue, self.stage)
        if dead:
            self.on_worker_death(slot)

    def on_worker_death(self, slot: int) -> None:
        """Queue a dead worker's job once more, or fail it if that was its second try."""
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


def run_locally(
    jobs: Sequence[Job], store: Store, devices: list[str], stage: StageProgress, spare: int = 0
) -> None:
    """Perform jobs in the order given, with one worker for each item of ``devices``.

    Args:
        spare: CPU workers to add where some jobs wait for others, which needs at least one. The
            GPUs then do only the jobs that are waited for.
    """
    queue = deque(map(_QueuedJob, jobs))
    if any(job.needs for job in jobs):
        devices = devices + ["cpu"] * spare
    if len(devices) > 1 and (len(jobs) > 1 or jobs[0].needs) and os.name == "posix":
        _Pool(queue, store, devices, stage).run()
        return
    with _children_end_with_us(), confined_to(devices[0]):
        while queue:
            queued = queue.popleft()
            stage.job_started(queued.job)
            outcome = perform(queued.job, store, devices[0], queued.wait, stage.key_ended)
            _record_outcome(queued, outcome, queue, stage)
