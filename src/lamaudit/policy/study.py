"""A study's arms, and the key of each stored step: a hash of what changes its result."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lamaudit.audit.scoring import SCORING_VERSION
from lamaudit.core.arrays import Array
from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest
from lamaudit.core.results import Role
from lamaudit.core.settings import Settings
from lamaudit.core.storage.upgrade import for_key
from lamaudit.models.objectives import OBJECTIVES
from lamaudit.policy.arms import ALL_LABELS, CODES, FEW_LABELS, RANDOM, PolicyArm
from lamaudit.policy.benchmarks.libero import Libero
from lamaudit.policy.benchmarks.protocol import Benchmark
from lamaudit.policy.networks.backbones import BACKBONES, read_backbone
from lamaudit.policy.settings import ALL_ARMS, CloningSettings, PolicySettings, PretrainingSettings
from lamaudit.policy.training import drawing_from

# Raise a step's number when its code changes what it stores. Later steps follow by themselves.
_STEP_VERSIONS = {
    "demonstrations": 1,
    "instruction": 1,
    "trial": 1,
    "pretrained": 1,
    "scores": SCORING_VERSION,  # The measures are the audit's.
    "targets": 1,
    "reading": 1,
    "policy": 1,
    "rollouts": 1,
}


def _key(step: str, *identity: object) -> str:
    return f"{step}/{digest(_STEP_VERSIONS[step], *identity)}"


@dataclass(frozen=True, eq=False)
class Study:
    """A benchmark and what is run on it.

    Attributes:
        fingerprints: A hash of each task's data and simulator, in the order of the tasks.
        backbones: The weights of each of the user's backbones, by its arm's variant.
        adapter: The published model whose own gap the study took, if any.
        codes: A hash of each model's codes on each task, once the model has been tried on it.
    """

    benchmark: Benchmark
    settings: PolicySettings
    fingerprints: Mapping[str, str]
    arms: tuple[PolicyArm, ...]
    backbones: Mapping[str, dict[str, Array]]
    adapter: str = ""
    codes: dict[tuple[str, str], str] = field(default_factory=dict)

    @property
    def tasks(self) -> tuple[str, ...]:
        return tuple(self.fingerprints)

    @property
    def demonstration_count(self) -> int:
        settings = self.settings
        probed = any(arm.pretrained for arm in self.arms)
        return max(
            settings.cloning.demos,
            probed * (settings.pretraining.pretrain_demos + settings.probe_demos),
        )

    @property
    def episodes(self) -> range:
        first = self.settings.rollouts.first_episode
        return range(first, first + self.settings.rollouts.episodes)

    @property
    def observes_after_action(self) -> bool:
        """Whether each demonstrated action stands beside the observation that follows it."""
        return bool(getattr(self.benchmark, "observes_after_action", False))

    def _action_timing(self) -> list[str]:
        """A part of the key of each step that reads a transition's actions."""
        return ["observed after the action"] if self.observes_after_action else []

    def instruction(self, task: str) -> str:
        return str(getattr(self.benchmark, "instruction", str)(task))

    def _values(self, group: type[Settings], unused: list[str]) -> dict[str, Any]:
        names = [name for name in (*group.model_fields, "precision") if name not in unused]
        values = self.settings.flat()
        return for_key({name: values[name] for name in names})

    def _evaluation(self) -> tuple[int, ...]:
        return (
            self.settings.rollouts.first_episode,
            self.settings.rollouts.episodes,
            self.settings.rollouts.max_steps,
        )

    def demonstrations_key(self, task: str) -> str:
        return _key("demonstrations", self.fingerprints[task], self.demonstration_count)

    def instruction_key(self, task: str) -> str:
        return _key("instruction", self.settings.cloning.language_model, self.instruction(task))

    def trial_key(self, task: str) -> str:
        return _key("trial", self.fingerprints[task], self._evaluation())

    def pretrained_key(self, arm: PolicyArm, seed: int) -> str:
        specific = {name for objective in OBJECTIVES.values() for name in objective.settings}
        unused = list(specific - set(OBJECTIVES[arm.objective].settings))
        values = self._values(PretrainingSettings, unused)
        timing = self._action_timing() if OBJECTIVES[arm.objective].anchored else []
        data = list(self.fingerprints.values())
        return _key("pretrained", data, self.settings.cloning.policy, values, arm, seed, *timing)

    def scores_key(self, arm: PolicyArm, seed: int) -> str:
        weights = self.pretrained_key(arm, seed)
        return _key("scores", weights, self.settings.probe_demos, *self._action_timing())

    def targets_key(self, arm: PolicyArm, task: str) -> str:
        """For a model that could not be tried, a key that is never stored."""
        return _key("targets", self.codes.get((arm.variant, task)))

    def reading_key(self, arm: PolicyArm, task: str) -> str:
        policies = [self.policy_key(arm, seed, task) for seed in range(self.settings.seeds)]
        return _key("reading", policies, SCORING_VERSION)

    def policy_key(self, arm: PolicyArm, seed: int, task: str) -> str:
        settings = self.settings
        start: object = (RANDOM if arm == ALL_LABELS else arm).objective
        labels = settings.labelling.labels, settings.pretraining.gap, *self._action_timing()
        changed: dict[str, Any] = {}
        if arm.pretrained:
            start = self.pretrained_key(arm, seed)
        elif arm.role is Role.GIVEN:
            start = self.backbones[arm.variant]
            changed = for_key({"backbone_transfer": settings.pretraining.backbone_transfer})
        elif arm.objective == CODES:
            start = self.targets_key(arm, task), labels
            changed = for_key({"code_map": settings.labelling.code_map})
        elif arm == FEW_LABELS:
            start = arm.objective, labels
        unused = ["chunk"] if settings.cloning.policy == "transformer" else ["language_model"]
        selecting = settings.cloning.keep_epoch != "last"
        unused += [] if selecting else ["select_every", "select_episodes"]
        selection = (
            (settings.rollouts.first_episode, settings.rollouts.max_steps) if selecting else None
        )
        values = self._values(CloningSettings, unused) | changed
        return _key("policy", self.fingerprints[task], start, values, selection, seed)

    def rollouts_key(self, arm: PolicyArm, seed: int, task: str) -> str:
        return _key("rollouts", self.policy_key(arm, seed, task), self._evaluation())


def _backbones(settings: PolicySettings) -> dict[str, dict[str, Array]]:
    found: dict[str, dict[str, Array]] = {}
    for path in (Path(name).expanduser() for name in settings.backbone):
        if path.stem in found:
            raise InputError("shares its name with another backbone", "Rename one file.", path)
        with drawing_from("unused"):
            backbone = BACKBONES[settings.cloning.policy](3)
        weights = read_backbone(path, backbone, settings.pretraining.backbone_transfer == "partial")
        found[path.stem] = {name: tensor.numpy() for name, tensor in weights.items()}
    return found


def design_study(
    benchmark: Benchmark, settings: PolicySettings, models: Iterable[str] = (), adapter: str = ""
) -> Study:
    """The study that the settings describe on this benchmark, with an arm for each model's name."""
    selecting = settings.cloning.keep_epoch == "best-rollouts"
    needed = settings.rollouts.first_episode + max(
        settings.rollouts.episodes, selecting * settings.cloning.select_episodes
    )
    if needed > (available := getattr(benchmark, "initial_states", needed)):
        raise InputError(
            f"has {available} initial states, and {needed} are needed",
            "Lower --episodes, --select-episodes or --first-episode.",
            benchmark.name,
        )
    backbones = _backbones(settings)
    arms = [PolicyArm(CODES, variant=name) for name in models]
    if arms and settings.actions_a_frame > (gap := settings.pretraining.gap):
        chunk = settings.cloning.chunk
        cause = f"a code spans --gap {gap}, so it cannot give --chunk {chunk} actions"
        raise InputError(cause, f"Give --chunk {gap}.")
    arms += [PolicyArm.named(name) for name in ALL_ARMS if name in settings.arms]
    arms += [PolicyArm(Role.GIVEN.value, variant=name) for name in backbones]
    # LIBERO's tasks may have been typed as numbers, and are chosen already.
    tasks = benchmark.tasks if isinstance(benchmark, Libero) else settings.task or benchmark.tasks
    fingerprints = {
        task: digest(benchmark.name, task, benchmark.fingerprint(task)) for task in tasks
    }
    return Study(benchmark, settings, fingerprints, tuple(arms), backbones, adapter)
