"""One Slurm job array: its folder, its submission through submitit, and what its tasks run."""

from __future__ import annotations

import io
import math
import re
import secrets
import shutil
import signal
import sys
from collections.abc import Sequence
from contextlib import redirect_stderr, suppress
from pathlib import Path
from typing import Any

from lamaudit.core.errors import InputError, require
from lamaudit.core.files import read_record, write_bytes, write_record, writing
from lamaudit.core.progress import hidden_progress
from lamaudit.core.store import Store
from lamaudit.jobs.devices import ONE_THREAD, confined_to, find_devices
from lamaudit.jobs.job import Job, fail, perform
from lamaudit.jobs.ledger import FORMAT, Ledger, Ticket, ledger_folder
from lamaudit.jobs.pickling import Packer, unpack
from lamaudit.jobs.settings import ExecutionSettings, devices
from lamaudit.jobs.squeue import Task

_ENVIRONMENT = {**ONE_THREAD, "HF_HUB_OFFLINE": "1", "TRANSFORMERS_OFFLINE": "1"}
_LOG_LINES = 20


def _run_task(parcels: list[Path], store: Store, device: str, import_path: list[str]) -> None:
    # submitit would outlast a cancellation in order to checkpoint; we store each entry at once.
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    sys.path[:] = import_path
    for parcel in parcels:
        with confined_to(device), hidden_progress():
            job = unpack(parcel.read_bytes())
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


def deal(jobs: Sequence[Job], most: int) -> list[list[Job]]:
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
        self.folder = ledger_folder(store) / self.name
        self._parcels, self._receipt = self.folder / "parcels", self.folder / "submitted.json"

    @classmethod
    def holding_parcels(cls, store: Store) -> list[JobArray]:
        """The arrays whose packed jobs still take up room."""
        found = ledger_folder(store).glob("lamaudit-*/parcels")
        return [cls(store, parcels.parent.name) for parcels in found]

    def job_ids(self) -> list[str]:
        """Slurm's number for each task; none if the submission was cut short."""
        return list((read_record(self._receipt, FORMAT) or {}).get("job_ids", []))

    def submit(
        self, jobs: Sequence[Job], retried: Sequence[Job], settings: ExecutionSettings
    ) -> None:
        """Submit ``jobs``, of which ``retried`` are on their second try."""
        executor = self._executor(settings)
        packer, tasks = Packer(self._parcels), []
        for task, share in enumerate(deal(jobs, settings.max_jobs)):
            parcels = []
            for job in share:
                ledger = Ledger(self.store, job.keys)
                parcels.append(self._parcels / f"{ledger.name}.pickle")
                write_bytes(parcels[-1], packer.pack(job))
                ledger.set_failures({})
                # Before sbatch, so that no kill can leave a job that the next run cannot find.
                ledger.set_ticket(Ticket(self.name, task, job in retried))
            tasks.append((parcels, self.store, devices(settings)[0], list(sys.path)))
        refusal = require("submitit.core.utils", "slurm").FailedJobError
        try:
            with writing(self.folder), redirect_stderr(io.StringIO()):
                submitted = executor.map_array(_run_task, *zip(*tasks, strict=True))
        except refusal as error:
            raise InputError(
                f"Slurm refused the jobs ({' '.join(str(error).split())})",
                "Check --partition, --gpus, --time-limit, --memory, --max-jobs and --sbatch.",
            ) from error
        write_record(self._receipt, FORMAT, {"job_ids": [job.job_id for job in submitted]})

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

    def drop_parcels(self) -> None:
        """Remove the packed jobs and keep the logs."""
        shutil.rmtree(self._parcels, ignore_errors=True)

    def obituary(self, ticket: Ticket, task: Task) -> str:
        """Why a task that recorded no failure left entries unmade, with the end of its log."""
        job_id = dict(enumerate(self.job_ids())).get(ticket.task, self.name)
        fate = {
            "CANCELLED": "was cancelled",
            "FORGOTTEN": "left the queue unfinished (cancelled, or out of time or memory)",
            "TIMEOUT": "ran out of time (raise --time-limit)",
            "OUT_OF_MEMORY": "ran out of memory (raise --memory)",
        }.get(task.state, f"ended as {task.state} with work unfinished")
        log = self.folder / f"{job_id}_0_log.out"
        with suppress(OSError):
            tail = log.read_text(errors="replace").splitlines()[-_LOG_LINES:]
            return "\n".join([f"Slurm job {job_id} {fate}", "", f"The end of {log}:", *tail])
        hint = "" if task.cancelled else f". It left no log: do the nodes see {self.store.root}?"
        return f"Slurm job {job_id} {fate}{hint}"
