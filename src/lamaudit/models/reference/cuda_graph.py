"""Replaying a training step from a CUDA graph, which saves launching its kernels one by one."""

from __future__ import annotations

import gc
from collections.abc import Callable
from typing import Generic, TypeVar

import torch
from torch import Tensor

Result = TypeVar("Result")
WARM_UP_STEPS = 3


class CaptureError(RuntimeError):
    """The step could not be captured in a CUDA graph."""


class GraphedStep(Generic[Result]):
    """``step(batch)``, taken a few times in the ordinary way, then captured and replayed.

    The step must keep its shapes, read nothing back from the device, and start by setting its
    gradients to None. Each replay overwrites the tensors of the result that it gives.
    """

    _batch: Tensor
    _result: Result

    def __init__(self, step: Callable[[Tensor], Result], device: str) -> None:
        self._step, self._device, self._taken = step, device, 0
        self._graph, self._side = torch.cuda.CUDAGraph(), torch.cuda.Stream(device)

    def __call__(self, batch: Tensor) -> Result:
        self._taken += 1
        with torch.cuda.device(self._device):
            if self._taken <= WARM_UP_STEPS:
                return self._warm_up(batch)
            if self._taken == WARM_UP_STEPS + 1:
                self._capture(batch)
            self._batch.copy_(batch)
            self._graph.replay()
        return self._result

    def _warm_up(self, batch: Tensor) -> Result:
        self._side.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._side):
            result = self._step(batch)
        torch.cuda.current_stream().wait_stream(self._side)
        return result

    def _capture(self, batch: Tensor) -> None:
        """Record the step without running it."""
        self._batch = batch.clone()
        gc.collect()  # Collecting an older graph during the capture would spoil it.
        try:
            # The outer context restores the current stream, which a failed capture does not.
            with torch.cuda.stream(self._side), torch.cuda.graph(self._graph, stream=self._side):
                self._result = self._step(self._batch)
        except RuntimeError as error:
            _release_generator(self._device)
            raise CaptureError(str(error).partition("\n")[0]) from error


def _release_generator(device: str) -> None:
    """A failed capture can leave the GPU's random generator unusable, until one succeeds."""
    graph = torch.cuda.CUDAGraph()
    # torch.cuda.graph would empty the allocator's cache, which older versions refuse by now.
    with torch.cuda.stream(torch.cuda.Stream(device)):
        graph.capture_begin()
        torch.zeros(1, device=device)
        graph.capture_end()
