"""A process that ends a job's children when the command that ran the job itself is killed.

A worker needs none, since it has a process group to end. The command's own group is not ours to
end: it may hold a shell's pipeline, or a notebook's other processes.
"""

from __future__ import annotations

import os
import time
from contextlib import suppress

_SECONDS_BETWEEN_SCANS = 1.0


def marker(token: int) -> str:
    """The environment variable that the command sets while its jobs run."""
    return f"LAMAUDIT_JOB_{token}"


def main(token: int, command_pid: int) -> None:
    """Wait for the command to die, and then kill what it started after it started this process.

    Orphans have lost their parent, so they are known either from an earlier scan or by the marker
    that they inherited.
    """
    import psutil

    this, descendants = psutil.Process(), set()
    while os.getppid() == command_pid:
        with suppress(psutil.Error):
            for child in psutil.Process(command_pid).children():
                if child != this and child.create_time() >= this.create_time():
                    descendants.update([child, *child.children(recursive=True)])
        time.sleep(_SECONDS_BETWEEN_SCANS)
        descendants = {process for process in descendants if process.is_running()}
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.create_time() >= this.create_time() and marker(token) in process.environ():
                descendants.add(process)
    for process in descendants:
        with suppress(psutil.Error):
            for each in [*process.children(recursive=True), process]:
                with suppress(psutil.Error):
                    each.kill()
