"""What pretraining and fine-tuning share: their seeding, and an optimiser step on any device."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor

from lamaudit.core.arrays import Array
from lamaudit.core.hashing import random_stream
from lamaudit.core.terminal.progress import say
from lamaudit.models.reference.cuda_graph import CaptureError, GraphedStep
from lamaudit.models.reference.trainer import take_step
from lamaudit.usercode.user_code import seeded


def drawing_from(*name: object, device: str = "cpu") -> AbstractContextManager[None]:
    """Draw initial weights, dropout and augmentation from a named stream, and leave no trace."""
    return seeded(int(random_stream(*name).integers(2**62)), device)


def on_device(array: Array, device: torch.device | str) -> Tensor:
    """An array that training only reads. On a CPU it is not copied, so workers share its file."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")
        return torch.from_numpy(array).to(device)


def in_precision(device: torch.device, precision: str) -> AbstractContextManager[object]:
    """A block whose convolutions and matrix products run in ``float32`` or ``bfloat16``."""
    if precision == "float32":
        return nullcontext()
    # A CUDA graph cannot use autocast's cache of converted weights.
    return torch.autocast(device.type, torch.bfloat16, cache_enabled=False)


class Trainer:
    """Takes AdamW steps. On a CUDA device it can replay them from a graph.

    Args:
        loss: The scalar loss of a batch, from its (batch,) example numbers on the device. To be
            captured, it must neither read from the device nor copy to it.
        rate: The learning rate, until ``set_rate``.
        cuda_graphs: Whether to capture the step, on a CUDA device. If that fails, a notice is
            printed and training goes on without a graph.
        gradient_limit: The norm to which the gradient is clipped, if any.
    """

    def __init__(
        self,
        loss: Callable[[Tensor], Tensor],
        parameters: Iterable[Tensor],
        rate: float,
        weight_decay: float,
        cuda_graphs: bool,
        gradient_limit: float | None = None,
    ) -> None:
        weights = list(parameters)
        device = weights[0].device
        on_cuda = device.type == "cuda"
        self._optimiser = optimiser = torch.optim.AdamW(
            weights,
            # A graph would keep a number for ever, but reads a tensor anew in each replay.
            torch.tensor(rate, device=device) if on_cuda else rate,
            weight_decay=weight_decay,
            foreach=device.type == "cpu" or None,
            fused=on_cuda or None,
            capturable=on_cuda and cuda_graphs,
        )

        # As a method it would form a cycle with the graph, and hold the GPU's memory after the job.
        def step(batch: Tensor) -> Tensor:
            optimiser.zero_grad()
            value = loss(batch)
            value.backward()
            if gradient_limit is not None:
                torch.nn.utils.clip_grad_norm_(weights, gradient_limit)
            take_step(optimiser)
            return value.detach()

        self._step = step
        self._graphed = GraphedStep(step, str(device)) if on_cuda and cuda_graphs else None
        self._graphed_size: int | None = None

    def set_rate(self, rate: float) -> None:
        """Change the learning rate of the steps to come."""
        group = self._optimiser.param_groups[0]
        group["lr"] = group["lr"].fill_(rate) if torch.is_tensor(group["lr"]) else rate

    def step(self, batch: Tensor) -> Tensor:
        """Take one step, and give its loss. A graph serves the batches of the first one's size."""
        self._graphed_size = self._graphed_size or len(batch)
        if self._graphed is not None and len(batch) == self._graphed_size:
            try:
                return self._graphed(batch).clone()
            except CaptureError as error:
                say(f"The step could not be captured in a CUDA graph ({error}). Going on without.")
                self._graphed = None
        return self._step(batch)
