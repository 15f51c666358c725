"""What a study will cost, from its settings alone."""

from __future__ import annotations

import math
from typing import NamedTuple

from lamaudit.core.formatting import counted
from lamaudit.core.terminal.progress import duration
from lamaudit.policy.arms import PolicyArm
from lamaudit.policy.settings import PolicySettings


class _Rates(NamedTuple):
    """Measured on one core, for two cameras of 64 x 64 pixels."""

    seconds_a_frame: float
    frames_a_window: int
    megabytes: float


_RATES = {"convolutional": _Rates(4.5e-4, 1, 1.7), "transformer": _Rates(2.5e-2, 10, 21.6)}
# Steps in a typical demonstration, and CPU seconds for a rendered step.
_SIMULATORS = {
    "pixel-world": (13, 6e-4),
    "metaworld": (55, 4e-3),
    "libero-goal": (125, 0.3),
    "libero-spatial": (125, 0.3),
}
_FRAMES_A_TRIPLE = 3


def describe_cost(benchmark: str, tasks: int, models: int, settings: PolicySettings) -> str:
    """The counts, which are exact but for the demonstrations' length, and a rough CPU time."""
    length, step_seconds = _SIMULATORS.get(benchmark, _SIMULATORS["metaworld"])
    rates = _RATES[settings.cloning.policy]
    pretrainings = settings.seeds * sum(PolicyArm.named(name).pretrained for name in settings.arms)
    arms = len(settings.arms) + len(settings.backbone) + models
    policies = settings.seeds * arms * tasks
    epoch = math.ceil(settings.cloning.demos * length / settings.cloning.policy_batch)
    updates = settings.cloning.epochs * min(epoch, settings.cloning.epoch_steps or epoch)
    episodes = settings.rollouts.episodes
    if settings.cloning.keep_epoch == "best-rollouts":
        checkpoints = 1 + math.ceil(settings.cloning.epochs / settings.cloning.select_every)
        episodes += checkpoints * settings.cloning.select_episodes

    triples = pretrainings * settings.pretraining.steps * settings.pretraining.batch
    # Two stacked cameras take one pass through the backbone.
    passes = 0.5 if settings.pretraining.backbone_transfer == "partial" else 1
    frames = triples * _FRAMES_A_TRIPLE * passes
    frames += policies * updates * settings.cloning.policy_batch * rates.frames_a_window
    training = frames * rates.seconds_a_frame * (settings.image_size / 64) ** 2
    simulation = policies * episodes * settings.rollouts.max_steps * step_seconds
    shown = (
        max(settings.cloning.demos, settings.pretraining.pretrain_demos + settings.probe_demos)
        * tasks
        * length
    )
    megabytes = (policies + pretrainings) * rates.megabytes + shown * 6e-6 * settings.image_size**2
    pairs = tasks * settings.cloning.demos * max(1, length - settings.pretraining.gap)
    lines = [
        f"Cost of {counted(arms, 'arm')}, {counted(settings.seeds, 'seed')} and "
        f"{counted(tasks, 'task')}, if nothing is stored yet:"
    ]
    if models:
        lines.append(f"{pairs:,} pairs or so for each model to encode, which is not timed here")
    if pretrainings:
        lines.append(
            f"{counted(pretrainings, 'pretraining')} of {settings.pretraining.steps:,} steps"
        )
    lines += [
        f"{counted(policies, 'fine-tuning')} of about {updates:,} steps",
        f"{counted(policies * episodes, 'episode')} of at most "
        f"{settings.rollouts.max_steps:,} steps",
        f"On one CPU core, roughly {_time(training)} of training and up to "
        f"{_time(simulation)} of simulation; under {math.ceil(megabytes / 1000):,} GB of disk.",
    ]
    return "\n  ".join(lines)


def _time(seconds: float) -> str:
    hours = seconds / 3600
    return f"{float(f'{hours:.2g}'):,.0f} h" if hours >= 10 else duration(float(f"{seconds:.2g}"))
