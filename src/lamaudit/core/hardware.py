"""The CPUs and GPUs that this process may really use."""

from __future__ import annotations

import math
import os
import platform
import sys
from contextlib import suppress
from pathlib import Path

from lamaudit.core.errors import InputError

# NVIDIA, AMD, WSL and Jetson. Without any of them there is no need to import torch and ask.
_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg", "/dev/nvmap")


def cpu_quota(cgroups: Path = Path("/sys/fs/cgroup")) -> int | None:
    """A container's CPU quota, rounded up, under cgroups 2 or 1; None if it has none."""
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):
            quota, period = map(int, " ".join((cgroups / n).read_text() for n in names).split())
            if quota > 0:
                return math.ceil(quota / period)
    return None


def available_cpus() -> int:
    """The least of the affinity mask, the container's quota and the scheduler's allocation."""
    limits = [os.cpu_count(), cpu_quota()]
    if hasattr(os, "sched_getaffinity"):
        limits.append(len(os.sched_getaffinity(0)))
    allocated = os.environ.get("SLURM_CPUS_PER_TASK") or os.environ.get("SLURM_CPUS_ON_NODE", "")
    if allocated.isdecimal():
        limits.append(int(allocated))
    return min(filter(None, limits), default=1)


def _may_have_gpu() -> bool:
    if platform.system() == "Linux" and "torch" not in sys.modules:
        return any(Path(driver).exists() for driver in _GPU_DRIVERS)
    return True


def find_devices(wanted: str) -> list[str]:
    """The distinct devices that a ``--device`` value names on this machine."""
    if wanted == "cpu" or (wanted == "auto" and not _may_have_gpu()):
        return ["cpu"]
    import torch

    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    cuda = [f"cuda:{index}" for index in range(gpus)]
    mps = ["mps"] if torch.backends.mps.is_available() else []
    if wanted == "auto":
        return cuda or mps or ["cpu"]
    if wanted.startswith("cuda:"):
        chosen = [f"cuda:{int(index)}" for index in wanted.replace("cuda:", "").split(",")]
    else:
        chosen = cuda if wanted == "cuda" else mps
    if not chosen or not set(chosen) <= {*cuda, *mps}:
        raise InputError(
            f"--device {wanted} is not available to torch {torch.__version__} on this machine",
            f"Use one of: {', '.join([*cuda, *mps, 'cpu'])}.",
        )
    return list(dict.fromkeys(chosen))
