"""From settings to a study."""

from __future__ import annotations

from pathlib import Path

import torch

from lamaudit.core.arrays import Array
from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest
from lamaudit.policy.arms import Arm
from lamaudit.policy.benchmarks.libero import Libero
from lamaudit.policy.benchmarks.protocol import Benchmark
from lamaudit.policy.cells import Study
from lamaudit.policy.cloning import seeded
from lamaudit.policy.networks.backbones import BACKBONES
from lamaudit.policy.settings import ALL_ARMS, PolicySettings
from lamaudit.policy.transfer import read_backbone


def _backbones(settings: PolicySettings) -> dict[str, dict[str, Array]]:
    found: dict[str, dict[str, Array]] = {}
    for path in (Path(name).expanduser() for name in settings.backbone):
        if path.stem in found:
            raise InputError("shares its name with another backbone", "Rename one file.", path)
        with seeded(torch.device("cpu"), "unused"):
            backbone = BACKBONES[settings.policy](3)
        found[path.stem] = {
            k: tensor.numpy() for k, tensor in read_backbone(path, backbone).items()
        }
    return found


def design_study(benchmark: Benchmark, settings: PolicySettings) -> Study:
    """The study that the settings describe on this benchmark."""
    selecting = settings.checkpoint == "best-rollouts"
    needed = settings.first_episode + max(settings.episodes, selecting * settings.select_episodes)
    if needed > (available := getattr(benchmark, "initial_states", needed)):
        raise InputError(
            f"has {available} initial states, and {needed} are needed",
            "Lower --episodes, --select-episodes or --first-episode.",
            benchmark.name,
        )
    backbones = _backbones(settings)
    arms = [Arm.named(name) for name in ALL_ARMS if name in settings.arms]
    arms += [Arm("given", variant=name) for name in backbones]
    # LIBERO's tasks may have been typed as numbers, and are chosen already.
    tasks = benchmark.tasks if isinstance(benchmark, Libero) else settings.task or benchmark.tasks
    fingerprints = {
        task: digest(benchmark.name, task, benchmark.fingerprint(task)) for task in tasks
    }
    return Study(benchmark, settings, fingerprints, tuple(arms), backbones)
