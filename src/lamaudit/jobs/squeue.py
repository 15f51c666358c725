"""What Slurm says of our job arrays. It asks squeue, since many clusters have no sacct."""

from __future__ import annotations

import os
import subprocess
from collections.abc import Iterable
from typing import NamedTuple

from lamaudit.core.errors import LamauditError
from lamaudit.jobs.ledger import Ticket

# Ends that nobody asked for, so that another try may succeed.
_MISHAPS = ("FAILED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "BOOT_FAIL", "PREEMPTED")
_ENDS = (*_MISHAPS, "COMPLETED", "CANCELLED", "DEADLINE", "FORGOTTEN")


class SlurmUnreachable(LamauditError):
    """Slurm did not answer, so nothing is known of the jobs; they may well be running."""


class Task(NamedTuple):
    """One task of an array; ``reason`` is why it waits."""

    job_id: str = ""
    state: str = "FORGOTTEN"
    reason: str = ""

    @property
    def ended(self) -> bool:
        """Whether it has left the queue for good."""
        return self.state in _ENDS

    @property
    def cancelled(self) -> bool:
        """Whether someone stopped it. A task cancelled while it waits leaves no trace."""
        return self.state in ("CANCELLED", "FORGOTTEN")


def _ask(*command: str) -> str:
    # A user's SQUEUE_PARTITION or the like would hide our jobs.
    prefix = f"{command[0].upper()}_"
    environment = {name: text for name, text in os.environ.items() if not name.startswith(prefix)}
    try:
        answer = subprocess.run(
            command, capture_output=True, text=True, errors="replace", env=environment, timeout=120
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SlurmUnreachable(f"{command[0]} did not run ({error})") from error
    if answer.returncode:
        raise SlurmUnreachable(f"{command[0]} failed: {' '.join(answer.stderr.split())}")
    return answer.stdout


class Queue:
    """The state of the arrays that ``tickets`` name, from one call of squeue."""

    def __init__(self, tickets: Iterable[Ticket | None]) -> None:
        self._tasks: dict[tuple[str, int], Task] = {}
        names = ",".join(sorted({ticket.array for ticket in tickets if ticket}))
        if not names:
            return
        options = ("--noheader", "--all", "--array", "--states=all", "--format=%j|%K|%i|%T|%r")
        for line in _ask("squeue", *options, f"--name={names}").splitlines():
            if line.count("|") < 4:
                continue
            array, index, *task = line.split("|", 4)
            # A lone job has no index. Tasks cancelled together may share one line.
            if index.isdecimal() or index == "N/A":
                self._tasks[array, int(index) if index.isdecimal() else 0] = Task(*task)

    def __getitem__(self, ticket: Ticket) -> Task:
        return self._tasks.get((ticket.array, ticket.task), Task())


def cancel(array: str) -> None:
    """Cancel what is left of one of our arrays."""
    _ask("scancel", f"--name={array}")
