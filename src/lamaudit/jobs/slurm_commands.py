"""Talking to Slurm: submitting a job array, asking for its state, and cancelling it.

States come from squeue, since many clusters have no sacct.
"""

from __future__ import annotations

import io
import os
import re
import secrets
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stderr, suppress
from pathlib import Path
from typing import Any, NamedTuple

from lamaudit.core.errors import InputError, LamauditError, require
from lamaudit.core.storage.files import read_record, write_bytes, write_record, writing
from lamaudit.core.storage.store import Store
from lamaudit.core.terminal.progress import hidden_progress
from lamaudit.jobs.devices import ONE_THREAD, confined_to, find_devices
from lamaudit.jobs.gpus import context_is_broken
from lamaudit.jobs.job import Job, fail, perform
from lamaudit.jobs.pickling import JobPickler, unpickle_job
from lamaudit.jobs.records import FORMAT, JobRecord, Submission, records_folder
from lamaudit.jobs.settings import ExecutionSettings, devices, overridden_variables, sbatch_options

# PURGED is ours: squeue no longer lists the task.
_FINAL_STATES = {
    *("COMPLETED", "CANCELLED", "DEADLINE", "FAILED", "TIMEOUT", "OUT_OF_MEMORY"),
    *("NODE_FAIL", "BOOT_FAIL", "PREEMPTED", "PURGED"),
}
# Reasons to wait that no other job's end would clear. PartitionNodeLimit can mean drained nodes.
_NEVER_STARTS = re.compile(r"Partition(TimeLimit|Config)|DependencyNeverSatisfied|.*Max.*PerJob.*")
# By default, NFS remembers for up to 60 seconds that a file was absent.
_SECONDS_FOR_FILES_TO_APPEAR = 90
# What slurmstepd writes to the log of a task that was stopped, and the state that it implies.
_STOPPED = re.compile(r"\*\*\* JOB \S+ ON \S+ CANCELLED AT (.*)\*\*\*")
_STOPPED_BY = {
    "TIME LIMIT": "TIMEOUT",
    "PREEMPTION": "PREEMPTED",
    "NODE FAILURE": "NODE_FAIL",
    "REQUEUE": "PURGED",
}
_ENVIRONMENT = {**ONE_THREAD, "HF_HUB_OFFLINE": "1", "TRANSFORMERS_OFFLINE": "1"}
_CLIENT_VARIABLES = ("SLURM_CONF", "SLURM_CONF_SERVER", "SLURM_JWT", "SLURM_HINT", "SLURM_UMASK")
_LOG_LINES = 20


class SlurmUnreachable(LamauditError):
    """Slurm did not answer, so nothing is known of the jobs; they may well be running."""


class SlurmTask(NamedTuple):
    """One task of an array, as squeue shows it.

    Attributes:
        end: When it ended, in seconds since 1970, or a word such as ``N/A``.
        partitions: Those that it may run in, with commas between them.
        reason: Why it waits.
    """

    job_id: str = ""
    state: str = "PURGED"
    end: str = ""
    partitions: str = ""
    reason: str = ""

    @property
    def ended(self) -> bool:
        """Whether it has left the queue for good."""
        return self.state in _FINAL_STATES

    @property
    def files_may_be_late(self) -> bool:
        """Whether it completed so lately that a network file system may not show its files yet."""
        if self.state != "COMPLETED" or not self.end.isdecimal():
            return False
        return time.time() - int(self.end) < _SECONDS_FOR_FILES_TO_APPEAR

    @property
    def never_starts(self) -> bool:
        """Whether it asks for more than a job may have, and so would wait for ever."""
        # With several partitions, the reason may be that of one while another will run the task.
        if self.state != "PENDING" or "," in self.partitions:
            return False
        return _NEVER_STARTS.fullmatch(self.reason) is not None


def _call(program: str, clusters: str, *options: str) -> str:
    """The output of a Slurm command, sent to ``clusters`` or else to the local one."""
    # A user's SQUEUE_PARTITION or the like would hide our jobs.
    hidden = (f"{program.upper()}_", "SLURM_CLUSTERS")
    environment = {name: text for name, text in os.environ.items() if not name.startswith(hidden)}
    environment["SLURM_TIME_FORMAT"] = "%s"
    command = [program, *options, *([f"--clusters={clusters}"] if clusters else [])]
    try:
        answer = subprocess.run(
            command, capture_output=True, text=True, errors="replace", env=environment, timeout=120
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise SlurmUnreachable(f"{program} did not run ({error})") from error
    if answer.returncode:
        raise SlurmUnreachable(f"{program} failed: {' '.join(answer.stderr.split())}")
    return answer.stdout


class Queue:
    """The state of the tasks that ``submissions`` name, from one squeue call a cluster."""

    def __init__(self, submissions: Iterable[Submission | None]) -> None:
        self._tasks: dict[tuple[str, int], SlurmTask] = {}
        arrays: dict[str, set[str]] = {}
        for submission in filter(None, submissions):
            arrays.setdefault(submission.clusters, set()).add(submission.array)
        options = (
            "--noheader",
            "--all",
            "--array",
            "--states=all",
            "--format=%j|%K|%i|%T|%e|%P|%r",
        )
        for clusters, names in arrays.items():
            listing = _call("squeue", clusters, *options, f"--name={','.join(sorted(names))}")
            for line in listing.splitlines():
                if line.count("|") < 6:
                    continue
                array, index, *task = line.split("|", 6)
                # A lone job has no index. Tasks cancelled together may share one line.
                if index.isdecimal() or index == "N/A":
                    self._tasks[array, int(index) if index.isdecimal() else 0] = SlurmTask(*task)

    def __getitem__(self, submission: Submission) -> SlurmTask:
        return self._tasks.get((submission.array, submission.task), SlurmTask())


def cancel(submissions: Iterable[Submission]) -> None:
    """Cancel what is left of the arrays that hold these submissions."""
    for array, clusters in {(each.array, each.clusters) for each in submissions}:
        for cluster in clusters.split(","):
            _call("scancel", cluster, f"--name={array}")


def _run_task(pickles: list[Path], store: Store, device: str, import_path: list[str]) -> None:
    # submitit would outlast a cancellation in order to checkpoint; we store each entry at once.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    sys.path[:] = import_path
    for pickled_job in pickles:
        if context_is_broken():  # The jobs that are left are then submitted again.
            raise LamauditError("an earlier job of this task broke its CUDA context")
        with confined_to(device), hidden_progress():
            job = unpickle_job(pickled_job.read_bytes())
            try:
                here = find_devices(device)[0]
            except InputError as error:
                fail(job, store, str(error))
            else:
                perform(job, store, here, True, lambda key: None)


@contextmanager
def _submission_environment(options: dict[str, str]) -> Iterator[None]:
    """Hide the variables of any job that we run in, and those that would override ``options``.

    Others stay, such as the SBATCH_ACCOUNT that many clusters ask their users to set.
    """
    overridden = overridden_variables(options)
    kept = {
        name: value
        for name, value in os.environ.items()
        if name in _CLIENT_VARIABLES or (name.startswith("SBATCH_") and name not in overridden)
    }
    with require("submitit.helpers", "slurm").clean_env():
        os.environ.update(kept)
        yield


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
    """A job array, with a unique name and a folder for its logs. Without ``name``, a new one."""

    def __init__(self, store: Store, name: str | None = None) -> None:
        self.store, self.name = store, name or f"lamaudit-{secrets.token_hex(5)}"
        self.folder = records_folder(store) / self.name
        self._pickles, self._job_ids_file = self.folder / "parcels", self.folder / "submitted.json"

    @classmethod
    def with_pickles(cls, store: Store) -> list[JobArray]:
        """The arrays whose pickled jobs still take up room."""
        found = records_folder(store).glob("lamaudit-*/parcels")
        return [cls(store, pickles.parent.name) for pickles in found]

    def job_ids(self) -> list[str]:
        """Slurm's number for each task; none if the submission was cut short."""
        return list((read_record(self._job_ids_file, FORMAT) or {}).get("job_ids", []))

    def submit(
        self, jobs: Sequence[Job], retried: Sequence[Job], settings: ExecutionSettings
    ) -> None:
        """Submit ``jobs``, of which ``retried`` are on their second try."""
        options, device = sbatch_options(settings), devices(settings)[0]
        executor = self._executor(options, settings.max_jobs)
        pickler, tasks = JobPickler(self._pickles), []
        for task, share in enumerate(balance(jobs, settings.max_jobs)):
            pickles = []
            for job in share:
                record = JobRecord(self.store, job.keys)
                pickles.append(self._pickles / f"{record.name}.pickle")
                write_bytes(pickles[-1], pickler.dumps(job))
                record.set_failures({})
                # Before sbatch, so that no kill can leave a job that the next run cannot find.
                record.set_submission(
                    Submission(self.name, task, job in retried, options.get("clusters", ""))
                )
            tasks.append((pickles, self.store, device, list(sys.path)))
        refusal = require("submitit.core.utils", "slurm").FailedJobError
        try:
            with (
                writing(self.folder),
                redirect_stderr(io.StringIO()),
                _submission_environment(options),
            ):
                submitted = executor.map_array(_run_task, *zip(*tasks, strict=True))
        except refusal as error:
            raise InputError(
                f"Slurm refused the jobs ({' '.join(str(error).split())})",
                "Check --partition, --gpus, --time-limit, --memory, --max-jobs and --sbatch.",
            ) from error
        write_record(self._job_ids_file, FORMAT, {"job_ids": [job.job_id for job in submitted]})

    def _executor(self, options: dict[str, str], max_jobs: int) -> Any:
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
        executor.update_parameters(
            job_name=self.name,
            array_parallelism=max_jobs,
            setup=[f"export {name}={value}" for name, value in _ENVIRONMENT.items()],
            additional_parameters={
                name.replace("-", "_"): value or True for name, value in options.items()
            },
            stderr_to_stdout=True,
            use_srun=False,
            wckey=None,
        )
        return executor

    def remove_pickles(self) -> None:
        """Remove the pickled jobs and keep the logs."""
        shutil.rmtree(self._pickles, ignore_errors=True)

    def _log(self, submission: Submission) -> tuple[str, Path]:
        """A task's Slurm id, and its log file."""
        job_id = dict(enumerate(self.job_ids())).get(submission.task, self.name)
        return job_id, self.folder / f"{job_id}_0_log.out"

    def _log_tail(self, submission: Submission) -> list[str] | None:
        with suppress(OSError):
            return self._log(submission)[1].read_text(errors="replace").splitlines()[-_LOG_LINES:]
        return None

    def final_state(self, submission: Submission, task: SlurmTask) -> str:
        """The state of a task that has ended. Once Slurm has purged it, its log tells."""
        if task.state != "PURGED":
            return task.state
        # A task that is cancelled while it waits leaves neither a record nor a log.
        if (tail := self._log_tail(submission)) is None:
            return "CANCELLED"
        if not (stops := _STOPPED.findall("\n".join(tail))):
            return "PURGED"
        return next((state for why, state in _STOPPED_BY.items() if why in stops[-1]), "CANCELLED")

    def failure_report(self, submission: Submission, task: SlurmTask) -> str:
        """Why a task that recorded no failure left entries unmade, with the end of its log."""
        job_id, log = self._log(submission)
        state, tail = self.final_state(submission, task), self._log_tail(submission)
        ending = {
            "CANCELLED": "was cancelled",
            "PURGED": "ended with work unfinished, and Slurm no longer knows why",
            "TIMEOUT": "ran out of time (raise --time-limit)",
            "OUT_OF_MEMORY": "ran out of memory (raise --memory)",
        }.get(state, f"ended as {state} with work unfinished")
        headline = f"Slurm job {job_id} {ending}"
        if tail is not None:
            return "\n".join([headline, "", f"The end of {log}:", *tail])
        question = f"do the nodes see {self.store.root}?"
        if task.state == "PURGED":
            return f"{headline}, or it could not write its log: {question}"
        return headline if state == "CANCELLED" else f"{headline}. It left no log: {question}"
