"""Copying batches to a GPU while it works on earlier ones."""

from __future__ import annotations

from collections.abc import Callable
from functools import cache

import torch
from torch import Tensor

from lamaudit.core.arrays import Array


@cache
def _copy_stream(device: str) -> torch.cuda.Stream:
    """One stream a device, since PyTorch keeps freed memory apart for each stream."""
    return torch.cuda.Stream(device)


def stager(device: str) -> Callable[[Array], Array | Tensor]:
    """A function that puts a batch on a CUDA device, from any thread, on a stream of its own.

    For other devices it leaves the batch as it is.
    """
    if torch.device(device).type != "cuda":
        return lambda batch: batch
    stream, consumer = _copy_stream(device), torch.cuda.current_stream(device)

    def stage(batch: Array) -> Tensor:
        with torch.cuda.device(stream.device), torch.cuda.stream(stream):
            staged = torch.from_numpy(batch).pin_memory().to(stream.device, non_blocking=True)
        stream.synchronize()  # Only this thread waits.
        staged.record_stream(consumer)
        return staged

    return stage
