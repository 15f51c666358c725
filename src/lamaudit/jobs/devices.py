"""The CPUs and GPUs that this process may use, and confining a job to one of them.

A job has one thread, so that sums run in one order and results do not depend on the machine's size.
"""

from __future__ import annotations

import math
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import lru_cache
from pathlib import Path

from threadpoolctl import ThreadpoolController

from lamaudit.core.errors import InputError

# NVIDIA, AMD, WSL and Jetson. Without any of them there is no need to import torch and ask.
_GPU_DRIVERS = ("/dev/nvidiactl", "/dev/kfd", "/dev/dxg", "/dev/nvmap")

# Libraries read these as they load.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS"), "1"
)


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


@lru_cache(maxsize=1)
def _thread_pools(_imported: frozenset[str]) -> ThreadpoolController:
    """The search for libraries is slow, so it is repeated only after an import."""
    return ThreadpoolController()


@contextmanager
def one_thread() -> Iterator[None]:
    """Limit torch and BLAS to one thread, even if they load inside the block; then restore them."""
    environment = {name: os.environ.get(name) for name in ONE_THREAD}
    asked = environment["OMP_NUM_THREADS"] or ""
    usual = int(asked) if asked.isdecimal() and int(asked) else available_cpus()
    torch = sys.modules.get("torch")
    torch_threads = torch.get_num_threads() if torch else usual
    libraries = _thread_pools(frozenset(sys.modules)).lib_controllers
    before = {library.filepath: library.num_threads for library in libraries}
    try:
        os.environ.update(ONE_THREAD)
        for library in libraries:
            library.set_num_threads(1)
        if torch:
            torch.set_num_threads(1)
        yield
    finally:
        for name, value in environment.items():
            if value is None:
                os.environ.pop(name, None)
            else:
                os.environ[name] = value
        for library in _thread_pools(frozenset(sys.modules)).lib_controllers:
            library.set_num_threads(before.get(library.filepath, usual))
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(torch_threads)


def set_backend_flag(stack: ExitStack, backend: object, name: str, value: object) -> None:
    """Give a flag of one of ``torch.backends`` a value, until ``stack`` closes."""
    if (before := getattr(backend, name)) != value:
        stack.callback(setattr, backend, name, before)
        setattr(backend, name, value)


@contextmanager
def confined_to(device: str) -> Iterator[None]:
    """Run a block on one thread, and with convolutions that repeat if ``device`` is a GPU.

    That GPU is the current one for the block.
    """
    with ExitStack() as stack:
        if device.startswith("cuda"):
            import torch

            if device != "cuda":  # That is the current GPU already.
                stack.enter_context(torch.cuda.device(device))
            set_backend_flag(stack, torch.backends.cudnn, "deterministic", True)
            set_backend_flag(stack, torch.backends.cudnn, "benchmark", False)
        stack.enter_context(one_thread())
        yield
