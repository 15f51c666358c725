"""Copying batches to a device while it works on the one before."""

from __future__ import annotations

from collections.abc import Callable

import torch
from torch import Tensor

from lamaudit.core.arrays import Array


def stager(device: str) -> Callable[[Array], Array | Tensor]:
    """A function that puts a batch on a CUDA device, from any thread, on a stream of its own.

    For other devices it leaves the batch as it is.
    """
    if torch.device(device).type != "cuda":
        return lambda batch: batch
    stream, consumer = torch.cuda.Stream(device), torch.cuda.current_stream(device)

    def stage(batch: Array) -> Tensor:
        with torch.cuda.device(stream.device), torch.cuda.stream(stream):
            staged = torch.from_numpy(batch).pin_memory().to(stream.device, non_blocking=True)
        stream.synchronize()  # Only this thread waits.
        staged.record_stream(consumer)
        return staged

    return stage
