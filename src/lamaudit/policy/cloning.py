"""Behaviour cloning, under LIBERO's training protocol."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import torch

from lamaudit.core.errors import LamauditError
from lamaudit.core.hashing import random_stream
from lamaudit.policy.demonstrations import Demonstrations
from lamaudit.policy.networks.policy import Policy
from lamaudit.policy.settings import CloningSettings

_WEIGHT_DECAY = 1e-4
_GRADIENT_LIMIT = 100.0
_FINAL_RATE_SHARE = 0.1


@contextmanager
def seeded(device: torch.device, *name: object) -> Iterator[None]:
    """Draw initial weights, dropout and augmentation from a named stream, and leave no trace."""
    gpus = [device] if device.type == "cuda" else []
    with torch.random.fork_rng(gpus):
        seed = int(random_stream(*name).integers(2**62))
        torch.default_generator.manual_seed(seed)
        for gpu in gpus:
            with torch.cuda.device(gpu):
                torch.cuda.manual_seed(seed)
        yield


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


def _epochs(
    policy: Policy, data: Demonstrations, settings: CloningSettings, seed: int
) -> Iterator[float]:
    """Train an epoch at a time, and yield its mean loss."""
    device = next(policy.parameters()).device
    optimiser = torch.optim.AdamW(
        policy.parameters(), settings.policy_rate, weight_decay=_WEIGHT_DECAY, foreach=True
    )
    seen, done = data.windows(policy.context), data.windows(policy.horizon)
    order = random_stream("cloning batches", seed)
    for epoch in range(settings.epochs):
        policy.train()
        optimiser.param_groups[0]["lr"] = settings.policy_rate * rate_share(epoch, settings.epochs)
        shuffled, losses = order.permutation(len(seen)), []
        for start in range(0, len(shuffled), settings.policy_batch)[: settings.epoch_steps]:
            rows = shuffled[start : start + settings.policy_batch]
            batch = data.images[seen[rows]], data.proprio[seen[rows]], data.actions[done[rows]]
            loss = policy.loss(*(torch.from_numpy(part).to(device) for part in batch))
            optimiser.zero_grad()
            loss.backward()
            torch.nn.utils.clip_grad_norm_(policy.parameters(), _GRADIENT_LIMIT)
            optimiser.step()
            losses.append(loss.detach())
        mean = torch.stack(losses).mean().item()
        if not math.isfinite(mean):
            raise LamauditError(f"fine-tuning diverged in epoch {epoch + 1}. Lower --policy-rate.")
        yield mean


def clone_behaviour(
    policy: Policy,
    data: Demonstrations,
    settings: CloningSettings,
    seed: int,
    success: Callable[[int], float] | None = None,
) -> History:
    """Train ``policy`` in place.

    With ``success(epoch)``, which rolls the policy out, it ends as the earliest of the best
    checkpoints among epoch 0, every ``select_every``-th epoch and the last.
    """
    history = History(kept_epoch=settings.epochs)
    training, kept = _epochs(policy, data, settings, seed), None
    with seeded(next(policy.parameters()).device, "cloning noise", seed):
        for epoch in range(settings.epochs + 1):
            if epoch:
                history.losses.append(next(training))
            if success and (epoch % settings.select_every == 0 or epoch == settings.epochs):
                rate = success(epoch)
                if all(rate > earlier for _, earlier in history.tried):
                    history.kept_epoch, kept = epoch, copy.deepcopy(policy.state_dict())
                history.tried.append((epoch, rate))
    if kept is not None:
        policy.load_state_dict(kept)
    return history
