"""Behaviour cloning, under LIBERO's training protocol."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import torch
from torch import Tensor

from lamaudit.core.errors import LamauditError
from lamaudit.core.hashing import random_stream
from lamaudit.policy.demonstrations import Demonstrations
from lamaudit.policy.networks.policy import Policy
from lamaudit.policy.settings import PolicySettings
from lamaudit.policy.training import Trainer, drawing_from, in_precision, on_device

_WEIGHT_DECAY = 1e-4
_GRADIENT_LIMIT = 100.0
_FINAL_RATE_SHARE = 0.1


@dataclass
class History:
    """Each epoch's mean loss, the success of each checkpoint tried, and the epoch that was kept."""

    kept_epoch: int = 0
    losses: list[float] = field(default_factory=list)
    tried: list[tuple[int, float]] = field(default_factory=list)


def rate_share(epoch: int, epochs: int) -> float:
    """The learning rate of an epoch (from 0), over the first: a cosine that would end at 0.1."""
    return (
        _FINAL_RATE_SHARE + (1 - _FINAL_RATE_SHARE) * (1 + math.cos(math.pi * epoch / epochs)) / 2
    )


def cloning_trainer(policy: Policy, data: Demonstrations, settings: PolicySettings) -> Trainer:
    """A trainer whose examples are the steps at which windows start, all on the device."""
    device = next(policy.parameters()).device
    windows = data.windows(policy.context), data.windows(policy.horizon)
    images, proprio, actions, seen, done = (
        on_device(array, device) for array in (data.images, data.proprio, data.actions, *windows)
    )

    def loss(starts: Tensor) -> Tensor:
        observed = seen[starts]
        with in_precision(device, settings.precision):
            return policy.loss(images[observed], proprio[observed], actions[done[starts]])

    rate, graphs = settings.cloning.policy_rate, settings.cuda_graphs
    return Trainer(loss, policy.parameters(), rate, _WEIGHT_DECAY, graphs, _GRADIENT_LIMIT)


def _epochs(
    policy: Policy, data: Demonstrations, settings: PolicySettings, seed: int, windows: int
) -> Iterator[float]:
    """Train an epoch at a time, and yield its mean loss."""
    device, trainer = next(policy.parameters()).device, cloning_trainer(policy, data, settings)
    order = random_stream("cloning batches", seed)
    for epoch in range(settings.cloning.epochs):
        policy.train()
        trainer.set_rate(settings.cloning.policy_rate * rate_share(epoch, settings.cloning.epochs))
        starts = order.permutation(windows) % len(data.actions)
        batches = on_device(starts, device).split(settings.cloning.policy_batch)
        losses = [trainer.step(batch) for batch in batches[: settings.cloning.epoch_steps]]
        mean = torch.stack(losses).mean().item()
        if not math.isfinite(mean):
            raise LamauditError(f"fine-tuning diverged in epoch {epoch + 1}. Lower --policy-rate.")
        yield mean


def clone_behaviour(
    policy: Policy,
    data: Demonstrations,
    settings: PolicySettings,
    seed: int,
    success: Callable[[int], float] | None = None,
    windows: int | None = None,
) -> History:
    """Train ``policy`` in place.

    With ``success(epoch)``, which rolls the policy out, it ends as the earliest of the best
    checkpoints among epoch 0, every ``select_every``-th epoch and the last. An epoch has
    ``windows`` examples, for which the data repeats; by default, one for each step of the data.
    """
    history = History(kept_epoch=settings.cloning.epochs)
    training, kept = _epochs(policy, data, settings, seed, windows or len(data.actions)), None
    with drawing_from("cloning noise", seed, device=str(next(policy.parameters()).device)):
        for epoch in range(settings.cloning.epochs + 1):
            if epoch:
                history.losses.append(next(training))
            if success and (
                epoch % settings.cloning.select_every == 0 or epoch == settings.cloning.epochs
            ):
                rate = success(epoch)
                if all(rate > earlier for _, earlier in history.tried):
                    history.kept_epoch, kept = epoch, copy.deepcopy(policy.state_dict())
                history.tried.append((epoch, rate))
    if kept is not None:
        policy.load_state_dict(kept)
    return history
