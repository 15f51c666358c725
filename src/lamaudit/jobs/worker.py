"""A worker process: both the handle that its parent holds and the loop that it runs."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection

from lamaudit.core.errors import LamauditError
from lamaudit.core.progress import hidden_progress
from lamaudit.core.store import Store
from lamaudit.jobs.devices import ONE_THREAD, confined_to
from lamaudit.jobs.job import failure_reason, perform
from lamaudit.jobs.pickling import unpack

# Unlike multiprocessing, this never imports the user's script again, so it needs no main guard.
_START = (
    "import sys; sys.path[:] = sys.argv[3:]; descriptor, parent = map(int, sys.argv[1:3]); "
    "del sys.argv[1:]; from lamaudit.jobs.worker import serve; serve(descriptor, parent)"
)
_SECONDS_TO_LEAVE = 5.0

# glibc would hand a training step's buffers back to the system, and fault them in again each step.
_KEEP_FREED_MEMORY = {
    "MALLOC_MMAP_THRESHOLD_": str(1 << 25),
    "MALLOC_TRIM_THRESHOLD_": str(1 << 27),
}


class Worker:
    """A fresh process in a process group of its own, so that its children end with it."""

    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            arguments = [str(theirs.fileno()), str(os.getpid()), *map(str, sys.path)]
            self.process = subprocess.Popen(
                [sys.executable, "-u", "-c", _START, *arguments],
                stdin=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env={**_KEEP_FREED_MEMORY, **os.environ, **ONE_THREAD},
                start_new_session=True,
            )

    def release(self) -> None:
        """Let an idle worker leave by itself, which runs the exit handlers of the user's code."""
        self.connection.close()

    def stop(self, patient: bool = False) -> str:
        """End the process and its children, and say how it ended."""
        if patient:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(_SECONDS_TO_LEAVE)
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


def _answer(parent: Connection, parcel: bytes, store: Store, device: str, wait: bool) -> None:
    def report(key: str) -> None:
        with suppress(ConnectionError):  # The parent's death is no failure of the job.
            parent.send(("key", key))

    try:
        with confined_to(device):
            outcome = perform(unpack(parcel), store, device, wait, report)
    except LamauditError as error:
        parent.send(("fatal", error))
    except Exception as error:
        parent.send(("unusable", failure_reason(error)))
    else:
        parent.send(("ended", outcome))


def serve(descriptor: int, parent_pid: int) -> None:
    """Perform jobs until the parent closes the connection or dies."""
    threading.Thread(target=_die_with, args=(parent_pid,), daemon=True).start()
    os.set_inheritable(descriptor, False)
    with Connection(descriptor) as parent, hidden_progress(), suppress(EOFError, ConnectionError):
        while True:
            _answer(parent, *parent.recv())
