"""What a process sees and holds of the GPUs."""

from __future__ import annotations

import os
import subprocess
import sys
from contextlib import suppress
from functools import cache
from typing import Any

OWN_GPU = "cuda:0"
"""What a process calls its GPU under ``only_gpu``."""


def only_gpu(device: str) -> dict[str, str]:
    """The variable that leaves a new process this device alone; for ``cpu``, no GPU at all."""
    name = "HIP_VISIBLE_DEVICES" if "HIP_VISIBLE_DEVICES" in os.environ else "CUDA_VISIBLE_DEVICES"
    if not device.startswith("cuda:"):
        return {name: ""}
    number, visible = device.removeprefix("cuda:"), os.environ.get(name)
    return {name: visible.split(",")[int(number)].strip() if visible else number}


@cache
def load_onto_own_gpu() -> None:
    """From now on, put the tensors that were saved or pickled on any GPU on ``OWN_GPU``."""
    from torch import serialization

    def restore(storage: Any, location: str) -> Any:
        if location.startswith("cuda:") and location != OWN_GPU:
            return serialization.default_restore_location(storage, OWN_GPU)
        return None

    serialization.register_package(15, lambda _: None, restore)  # CUDA's own priority is 20.


@cache
def is_exclusive() -> bool:
    """Whether a GPU of this machine is in exclusive-process mode, and so admits one process."""
    query = ["nvidia-smi", "--query-gpu=compute_mode", "--format=csv,noheader"]
    try:
        return b"exclusive" in subprocess.run(query, capture_output=True, timeout=30).stdout.lower()
    except (OSError, subprocess.TimeoutExpired):
        return False


def held_gpus() -> list[str]:
    """The GPUs that this process has used. It holds a CUDA context on each until it ends."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_initialized():
        return []
    numbers = range(torch.cuda.device_count())
    return [f"cuda:{number}" for number in numbers if torch.cuda.max_memory_reserved(number)]


def context_is_broken() -> bool:
    """Whether a fault, such as a device-side assertion, has left this process without a GPU."""
    try:
        for gpu in held_gpus():
            sys.modules["torch"].cuda.synchronize(gpu)
    except RuntimeError:
        return True
    return False


def release_cached_memory() -> None:
    """Hand back the GPU memory that this process keeps for later, so that workers can have it."""
    if held_gpus():
        with suppress(RuntimeError):  # Its context is broken.
            sys.modules["torch"].cuda.empty_cache()
