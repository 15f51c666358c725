"""Talking to Slurm: submitting a job array, asking for its state, and cancelling it.

States come from squeue, since many clusters have no sacct.
"""

from __future__ import annotations

import io
import math
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterable, Sequence
from contextlib import redirect_stderr, suppress
from pathlib import Path
from typing import Any, NamedTuple

from lamaudit.core.errors import InputError, LamauditError, require
from lamaudit.core.files import read_record, write_bytes, write_record, writing
from lamaudit.core.progress import hidden_progress
from lamaudit.core.store import Store
from lamaudit.jobs.devices import ONE_THREAD, confined_to, find_devices
from lamaudit.jobs.job import Job, fail, perform
from lamaudit.jobs.pickling import JobPickler, unpickle_job
from lamaudit.jobs.records import FORMAT, JobRecord, Submission, records_folder
from lamaudit.jobs.settings import ExecutionSettings, devices

# Ends that nobody asked for, so that another try may succeed.
_RETRIED_STATES = ("FAILED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "BOOT_FAIL", "PREEMPTED")
_FINAL_STATES = (*_RETRIED_STATES, "COMPLETED", "CANCELLED", "DEADLINE", "FORGOTTEN")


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
        return self.state in _FINAL_STATES

    @property
    def cancelled(self) -> bool:
        """Whether someone stopped it. A task cancelled while it waits leaves no trace."""
        return self.state in ("CANCELLED", "FORGOTTEN")


def _call(*command: str) -> str:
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
    """The state of the arrays that ``submissions`` name, from one call of squeue."""

    def __init__(self, submissions: Iterable[Submission | None]) -> None:
        self._tasks: dict[tuple[str, int], Task] = {}
        names = ",".join(sorted({submission.array for submission in submissions if submission}))
        if not names:
            return
        options = ("--noheader", "--all", "--array", "--states=all", "--format=%j|%K|%i|%T|%r")
        for line in _call("squeue", *options, f"--name={names}").splitlines():
            if line.count("|") < 4:
                continue
            array, index, *task = line.split("|", 4)
            # A lone job has no index. Tasks cancelled together may share one line.
            if index.isdecimal() or index == "N/A":
                self._tasks[array, int(index) if index.isdecimal() else 0] = Task(*task)

    def __getitem__(self, submission: Submission) -> Task:
        return self._tasks.get((submission.array, submission.task), Task())


def cancel(array: str) -> None:
    """Cancel what is left of one of our arrays."""
    _call("scancel", f"--name={array}")


_ENVIRONMENT = {**ONE_THREAD, "HF_HUB_OFFLINE": "1", "TRANSFORMERS_OFFLINE": "1"}
_LOG_LINES = 20


def _run_task(pickles: list[Path], store: Store, device: str, import_path: list[str]) -> None:
    # submitit would outlast a cancellation in order to checkpoint; we store each entry at once.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    sys.path[:] = import_path
    for pickled_job in pickles:
        with confined_to(device), hidden_progress():
            job = unpickle_job(pickled_job.read_bytes())
            try:
                here = find_devices(device)[0]
            except InputError as error:
                fail(job, store, str(error))
            else:
                perform(job, store, here, True, lambda key: None)


def _parameters(settings: ExecutionSettings) -> dict[str, Any]:
    extra = (option.removeprefix("--").partition("=") for option in settings.sbatch)
    further = {name.replace("-", "_"): value or True for name, _, value in extra}
    gpus = max(1, settings.gpus) if devices(settings) == ["cuda"] else settings.gpus
    return {
        "partition": settings.partition,
        "time": settings.time_limit,
        "mem": settings.memory and f"{math.ceil(settings.memory * 1024)}M",
        "gres": f"gpu:{gpus}" if gpus and not any("gpu" in name for name in further) else None,
        "cpus_per_task": 1,
        "array_parallelism": settings.max_jobs,
        "setup": [f"export {name}={value}" for name, value in _ENVIRONMENT.items()],
        "additional_parameters": further,
        "stderr_to_stdout": True,
        "use_srun": False,
        "wckey": None,
    }


def balance(jobs: Sequence[Job], most: int) -> list[list[Job]]:
    """Share jobs among at most ``most`` tasks: the costliest first, each to the lightest task."""
    tasks: list[list[Job]] = [[] for _ in range(min(most, len(jobs)))]
    loads = [0.0] * len(tasks)
    for job in sorted(jobs, key=lambda job: -job.cost):
        lightest = min(range(len(tasks)), key=lambda task: (loads[task], len(tasks[task])))
        tasks[lightest].append(job)
        loads[lightest] += job.cost
    return tasks


class JobArray:
    """An array, known to Slurm by a name that no other has. Without ``name``, a new one."""

    def __init__(self, store: Store, name: str | None = None) -> None:
        self.store, self.name = store, name or f"lamaudit-{secrets.token_hex(5)}"
        self.folder = records_folder(store) / self.name
        self._pickles, self._job_ids_file = self.folder / "parcels", self.folder / "submitted.json"

    @classmethod
    def with_pickles(cls, store: Store) -> list[JobArray]:
        """The arrays whose packed jobs still take up room."""
        found = records_folder(store).glob("lamaudit-*/parcels")
        return [cls(store, pickles.parent.name) for pickles in found]

    def job_ids(self) -> list[str]:
        """Slurm's number for each task; none if the submission was cut short."""
        return list((read_record(self._job_ids_file, FORMAT) or {}).get("job_ids", []))

    def submit(
        self, jobs: Sequence[Job], retried: Sequence[Job], settings: ExecutionSettings
    ) -> None:
        """Submit ``jobs``, of which ``retried`` are on their second try."""
        executor = self._executor(settings)
        pickler, tasks = JobPickler(self._pickles), []
        for task, share in enumerate(balance(jobs, settings.max_jobs)):
            pickles = []
            for job in share:
                record = JobRecord(self.store, job.keys)
                pickles.append(self._pickles / f"{record.name}.pickle")
                write_bytes(pickles[-1], pickler.dumps(job))
                record.set_failures({})
                # Before sbatch, so that no kill can leave a job that the next run cannot find.
                record.set_submission(Submission(self.name, task, job in retried))
            tasks.append((pickles, self.store, devices(settings)[0], list(sys.path)))
        refusal = require("submitit.core.utils", "slurm").FailedJobError
        try:
            with writing(self.folder), redirect_stderr(io.StringIO()):
                submitted = executor.map_array(_run_task, *zip(*tasks, strict=True))
        except refusal as error:
            raise InputError(
                f"Slurm refused the jobs ({' '.join(str(error).split())})",
                "Check --partition, --gpus, --time-limit, --memory, --max-jobs and --sbatch.",
            ) from error
        write_record(self._job_ids_file, FORMAT, {"job_ids": [job.job_id for job in submitted]})

    def _executor(self, settings: ExecutionSettings) -> Any:
        submitit = require("submitit", "slurm")
        if not all(map(shutil.which, ("sbatch", "squeue", "srun"))):
            raise InputError(
                "--executor slurm needs sbatch, squeue and srun, and they are not all on PATH",
                "Run on a login node of the cluster; for other schedulers use --shard I/N.",
            )
        if odd := re.search(r"[%\\\n]", str(self.folder)):
            cause = f"Slurm cannot write its logs under a path that holds {odd[0]!r}"
            raise InputError(cause, "Use another folder.", self.store.root)
        executor = submitit.SlurmExecutor(self.folder)
        executor.update_parameters(job_name=self.name, **_parameters(settings))
        return executor

    def remove_pickles(self) -> None:
        """Remove the packed jobs and keep the logs."""
        shutil.rmtree(self._pickles, ignore_errors=True)

    def failure_report(self, submission: Submission, task: Task) -> str:
        """Why a task that recorded no failure left entries unmade, with the end of its log."""
        job_id = dict(enumerate(self.job_ids())).get(submission.task, self.name)
        ending = {
            "CANCELLED": "was cancelled",
            "FORGOTTEN": "left the queue unfinished (cancelled, or out of time or memory)",
            "TIMEOUT": "ran out of time (raise --time-limit)",
            "OUT_OF_MEMORY": "ran out of memory (raise --memory)",
        }.get(task.state, f"ended as {task.state} with work unfinished")
        log = self.folder / f"{job_id}_0_log.out"
        with suppress(OSError):
            tail = log.read_text(errors="replace").splitlines()[-_LOG_LINES:]
            return "\n".join([f"Slurm job {job_id} {ending}", "", f"The end of {log}:", *tail])
        hint = "" if task.cancelled else f". It left no log: do the nodes see {self.store.root}?"
        return f"Slurm job {job_id} {ending}{hint}"
