"""Where work runs. None of these settings is part of a cell's identity."""

from __future__ import annotations

import math
import os
import re
from typing import Literal

from pydantic import Field, field_validator, model_validator

from lamaudit.core.settings import Settings, flag
from lamaudit.jobs.devices import available_cpus, find_devices

_SLURM_ONLY = ("detach", "partition", "gpus", "time_limit", "memory", "max_jobs", "sbatch")
_OUR_SBATCH_OPTIONS = ("array", "job-name", "output", "error", "wait")
_GPU_OPTIONS = ("gpus", "gpus-per-node", "gpus-per-socket", "gpus-per-task")
_MEMORY_OPTIONS = ("mem", "mem-per-cpu", "mem-per-gpu")
# The options that lamaudit must know of even when they come from the environment.
_READ_FROM_ENVIRONMENT = ("clusters", "gres", "cpus-per-gpu", *_GPU_OPTIONS, *_MEMORY_OPTIONS)
_VARIABLE_SUFFIXES = {"array": "ARRAY_INX", "mem": "MEM_PER_NODE", "time": "TIMELIMIT"}
_DEVICE = re.compile(r"auto|cpu|mps|cuda|cuda:\d+(,(cuda:)?\d+)*")


class ExecutionSettings(Settings):
    """Where the work runs."""

    device: str = Field(
        "auto", description="auto, cpu, mps, cuda (every GPU), or chosen GPUs, as in cuda:0,2."
    )
    workers: int | None = Field(
        None,
        ge=1,
        le=10_000,
        description="Worker processes; by default one for each GPU, or else each CPU.",
    )
    executor: Literal["local", "slurm"] = Field(
        "local", description="Run jobs on this machine, or submit them to Slurm."
    )
    shard: str | None = Field(
        None, description="I/N: do share I of N (counted from 1), for schedulers other than Slurm."
    )
    detach: bool = Field(
        False, description="Submit to Slurm and return; repeat the command to carry on."
    )
    partition: str | None = Field(None, pattern=r"^\S+$", description="The Slurm partition.")
    gpus: int = Field(0, ge=0, description="GPUs for each Slurm job; a job trains on one.")
    time_limit: int = Field(120, ge=1, description="Minutes allowed for each Slurm job.")
    memory: float | None = Field(None, gt=0, description="Gigabytes for each Slurm job.")
    max_jobs: int = Field(256, ge=1, description="The most tasks in one Slurm job array.")
    sbatch: tuple[str, ...] = Field(
        (), description="Further sbatch options without their dashes, as in account=lab qos=low."
    )

    @field_validator("device")
    @classmethod
    def _known_device(cls, device: str) -> str:
        if not _DEVICE.fullmatch(device.lower()):
            raise ValueError("no device has this name")
        return device.lower()

    @field_validator("shard")
    @classmethod
    def _share_of_a_whole(cls, shard: str | None) -> str | None:
        parts = re.fullmatch(r"(\d+)/(\d+)", shard or "")
        if shard is not None and not (parts and 1 <= int(parts[1]) <= int(parts[2])):
            raise ValueError("write I/N with I from 1 to N, such as 2/8")
        return shard

    @field_validator("sbatch")
    @classmethod
    def _named_options(cls, options: tuple[str, ...]) -> tuple[str, ...]:
        if not all(re.fullmatch(r"(--)?[a-z][a-z-]*(=.+)?", option) for option in options):
            raise ValueError("write each option as NAME or NAME=VALUE")
        for name in (option.removeprefix("--").partition("=")[0] for option in options):
            if name in _OUR_SBATCH_OPTIONS:
                raise ValueError(f"lamaudit sets {name} itself")
        return options

    @model_validator(mode="after")
    def _one_scheduler(self) -> ExecutionSettings:
        if self.executor == "local":
            for name in _SLURM_ONLY:
                if getattr(self, name) != type(self).model_fields[name].default:
                    raise ValueError(f"{flag(name)} needs --executor slurm")
        elif self.shard is not None:
            raise ValueError("--shard is for other schedulers, not for --executor slurm")
        elif self.device not in ("auto", "cpu", "cuda"):
            raise ValueError("Slurm chooses the GPU, so --device must be auto, cpu or cuda")
        return self


def sbatch_variable(option: str) -> str:
    """The environment variable from which sbatch reads an option."""
    return "SBATCH_" + _VARIABLE_SUFFIXES.get(option, option.upper().replace("-", "_"))


def _is_gpu_resource(resource: str) -> bool:
    """Whether an item of ``--gres``, such as ``gpu:a100:1``, is a GPU or a share of one."""
    return re.match(r"(gres[:/])?(gpu|shard|mps)(?![\w-])", resource) is not None


def _reserves_gpu(options: dict[str, str]) -> bool:
    resources = ",".join(options.get(name, "") for name in ("gres", "tres-per-task")).split(",")
    requests = [options[name] for name in _GPU_OPTIONS if name in options]
    requests += filter(_is_gpu_resource, resources)
    return any(re.split("[:=]", request)[-1] != "0" for request in requests)


def sbatch_options(settings: ExecutionSettings) -> dict[str, str]:
    """The options of each Slurm job, without dashes; one that takes no value has an empty one.

    ``--sbatch`` overrides the other flags, and they override ``SBATCH_*`` variables.
    """
    pairs = (option.removeprefix("--").partition("=") for option in settings.sbatch)
    given = {name: value for name, _, value in pairs}
    flags = {"time": str(settings.time_limit), "partition": settings.partition}
    flags["mem"] = f"{math.ceil(settings.memory * 1024)}M" if settings.memory else None
    chosen = {name: value for name, value in flags.items() if value} | given

    inherited = {name: os.environ.get(sbatch_variable(name)) for name in _READ_FROM_ENVIRONMENT}
    inherited["clusters"] = inherited["clusters"] or os.environ.get("SLURM_CLUSTERS")
    # sbatch refuses two ways of asking for memory, or for CPUs.
    if chosen.keys() & _MEMORY_OPTIONS:
        inherited.update(dict.fromkeys(_MEMORY_OPTIONS))
    if "cpus-per-task" in chosen:
        inherited["cpus-per-gpu"] = None
    if settings.gpus or _reserves_gpu(given):
        others = [
            item for item in (inherited["gres"] or "").split(",") if not _is_gpu_resource(item)
        ]
        inherited.update(dict.fromkeys(_GPU_OPTIONS), gres=",".join(others))
    options = {name: value for name, value in inherited.items() if value} | chosen

    if (settings.gpus or settings.device == "cuda") and not _reserves_gpu(options):
        resources = [f"gpu:{max(1, settings.gpus)}", options.get("gres")]
        options["gres"] = ",".join(filter(None, resources))
    if "cpus-per-gpu" not in options:
        options.setdefault("cpus-per-task", "1")
    return options


def overridden_variables(options: dict[str, str]) -> set[str]:
    """The variables to hide from sbatch, which would let them override a job's ``options``."""
    names = (*options, *_READ_FROM_ENVIRONMENT, *_OUR_SBATCH_OPTIONS)
    return set(map(sbatch_variable, names))


def devices(settings: ExecutionSettings) -> list[str]:
    """The device of each worker, such as ``["cpu", "cpu"]``; for Slurm, the device of any job."""
    if settings.executor == "slurm":
        on_gpu = settings.device != "cpu" and _reserves_gpu(sbatch_options(settings))
        return ["cuda" if on_gpu else "cpu"]
    found = find_devices(settings.device)
    count = settings.workers or (available_cpus() if found == ["cpu"] else len(found))
    return [found[worker % len(found)] for worker in range(count)]


def spare_workers(settings: ExecutionSettings) -> int:
    """The CPU workers that can run beside this machine's GPUs: one for each core without a GPU.

    There are none if ``--workers`` has set the number, or if other machines share the work.
    """
    if settings.executor != "local" or settings.shard or settings.workers or os.name != "posix":
        return 0
    found = devices(settings)
    return 0 if found[0] == "cpu" else max(0, available_cpus() - len(found))
