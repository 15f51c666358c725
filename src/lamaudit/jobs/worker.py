"""A fresh Python process that answers over a pipe, and ends when its parent does."""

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
from typing import IO, Any

from lamaudit.jobs.devices import ONE_THREAD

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


def start_main(module: str, number: int, **options: Any) -> subprocess.Popen[bytes]:
    """Run ``module.main(number, our pid)`` in a fresh process. ``options`` are those of Popen."""
    arguments = map(str, [number, os.getpid(), *sys.path])
    command = [sys.executable, "-u", "-c", _START.format(module=module), *arguments]
    return subprocess.Popen(command, stdin=subprocess.DEVNULL, **options)


class Worker:
    """A process with one thread, whose ``module.main`` passes its arguments to ``connect``.

    Args:
        own_group: Give it a process group, so that its children end with it. Otherwise it stays in
            ours, and ends with that.
        log: The file for its output, in place of ours.
        variables: Further environment variables.
    """

    def __init__(
        self, module: str, own_group: bool = True, log: IO[bytes] | None = None, **variables: str
    ) -> None:
        self._own_group = own_group
        self.connection, theirs = Pipe()
        with theirs:
            self.process = start_main(
                module,
                theirs.fileno(),
                pass_fds=[theirs.fileno()],
                env={**_KEEP_FREED_MEMORY, **os.environ, **ONE_THREAD, **variables},
                start_new_session=own_group,
                stdout=log,
                stderr=log,
            )

    def stop(self, gracefully: bool = False) -> str:
        """End the process and any group of its own, and say how it ended."""
        if gracefully:
            with suppress(subprocess.TimeoutExpired):
                self.process.wait(_SECONDS_TO_EXIT)
        if self._own_group:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(self.process.pid, signal.SIGKILL)
        self.process.kill()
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
    with suppress(ProcessLookupError):  # It has no group of its own.
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)


def connect(descriptor: int, parent_pid: int) -> Connection:
    """In a worker, its end of the pipe. From now on it dies with its parent, even if it hangs."""
    threading.Thread(target=_die_with, args=(parent_pid,), daemon=True).start()
    os.set_inheritable(descriptor, False)
    return Connection(descriptor)
