"""From the store to a policy study's results, warnings and departures from the paper."""

from __future__ import annotations

import base64
import io
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.image import imsave

from lamaudit.core.arrays import Array, Floats
from lamaudit.core.formatting import counted, number, percent
from lamaudit.core.notices import Notice
from lamaudit.core.results import Finding, Results, Row
from lamaudit.core.storage.store import Entry, Store
from lamaudit.policy.arms import ALGEBRA, BLIND, CODES, EXPERT, PolicyArm, index_arms
from lamaudit.policy.benchmarks.libero import Libero, ScriptedLibero
from lamaudit.policy.benchmarks.metaworld import MetaWorld
from lamaudit.policy.findings import Reading, policy_findings
from lamaudit.policy.settings import BENCHMARK_PRESETS
from lamaudit.policy.study import Study
from lamaudit.questions.degeneracy import COLLAPSED_RANK

_NO_ROOM = 0.05
_SOUND_EXPERT = 0.8
_PROTOCOL = (
    *("demos", "epochs", "policy_rate", "keep_epoch", "backbone_transfer"),
    *("episodes", "max_steps", "seeds"),
)
_SMALLEST_FRAME = 128


def _success_warnings(rows: Sequence[Row], findings: Sequence[Finding]) -> Iterator[Notice]:
    rates = [
        row.value for row in rows if row.measure == "success" and row.objective != BLIND.objective
    ]
    if rates and not _NO_ROOM <= (mean := float(np.mean(rates))) <= 1 - _NO_ROOM:
        code, advice = (
            ("success-floor", "train longer")
            if mean < 0.5
            else ("success-ceiling", "use fewer --demos")
        )
        yield Notice(
            code,
            f"Mean success is {percent(mean)}, which leaves the arms no room to differ: {advice}, "
            "or choose another task.",
        )
    if any(found.question == "policy-images" and found.verdict != "raises" for found in findings):
        yield Notice(
            "images-not-needed",
            "The policy is not shown to do better with images than without, so this study may be "
            "blind to the quality of a visual backbone.",
        )
    if any(found.question == "policy-labels" and found.verdict != "raises" for found in findings):
        yield Notice(
            "labels-suffice",
            "All labels are not shown to do better than the few alone, so codes may have nothing "
            "to add here. Use fewer --labels, more seeds, or a harder task.",
        )
    for row in rows:
        if row.measure == "expert_success" and row.value < _SOUND_EXPERT:
            yield Notice(
                "expert-fails",
                f"The scripted expert solves only {percent(row.value)} of the episodes of "
                f"{row.task}. --max-steps may be too low.",
            )


def _collapse_warnings(study: Study, rows: Sequence[Row]) -> Iterator[Notice]:
    width, collapsed = study.settings.pretraining.state_width, []
    for arm, scored in index_arms(rows, len(study.tasks)).items():
        if (rank := scored.mean("state_effective_rank")) < min(COLLAPSED_RANK, width / 2):
            collapsed.append(f"{number(rank)} ({arm.label.lower()})")
    if collapsed:
        yield Notice(
            "state-collapse",
            f"The pretrained state uses few of its {width} directions, which makes low algebraic "
            f"errors easy. Its effective rank is {', '.join(collapsed)}.",
        )


def policy_warnings(
    study: Study,
    rows: Sequence[Row],
    findings: Sequence[Finding],
    transfers: Sequence[Mapping[str, Any]],
) -> list[Notice]:
    """Everything that limits what the verdicts show."""
    settings = study.settings
    notices = [*_success_warnings(rows, findings), *_collapse_warnings(study, rows)]
    if settings.cloning.keep_epoch == "best-rollouts":
        text = (
            "Each policy is the checkpoint that did best on initial states that also score it, as "
            "in LIBERO's protocol. This flatters every success rate; --keep-epoch last does not."
        )
        notices.append(Notice("checkpoint-selection", text))
    if any("conv1.weight" in record["fresh"] for record in transfers):
        text = (
            "The pretrained layers sit behind a random first convolution, as in the paper, so the "
            "verdicts say little about pretraining. --backbone-transfer whole copies every layer."
        )
        notices.append(Notice("partial-transfer", text))
    return notices


def departures(study: Study) -> list[str]:
    """How this study differs from the paper's."""
    settings, benchmark = study.settings, study.benchmark
    sentences = []
    if any(arm.pretrained for arm in study.arms):
        sentences += [
            "The paper gives no encoder widths, gap or pretraining length; these are lamaudit's.",
            "Each seed has its own destroyed pairing, shared by its arms.",
            *settings.pretraining.penalty_departures(),
        ]
    if any(arm.objective == CODES for arm in study.arms):
        sentences.append("The paper transfers a backbone, and clones no policy on codes.")
    if settings.cloning.policy != "transformer":
        sentences.append("The policy is a small convolutional one, not LIBERO's transformer.")
    if isinstance(benchmark, MetaWorld):
        sentences.append(
            "The benchmark is Meta-World, with scripted demonstrations, drawn without shadows, "
            "reflections, anti-aliasing or the arm above the hand."
        )
    elif not isinstance(benchmark, Libero):
        sentences.append(f"The benchmark is {benchmark.name}, not LIBERO.")
    else:
        sentences.append("LIBERO's frames, which it stores upside down, are turned upright.")
        if isinstance(benchmark, ScriptedLibero):
            sentences.append("The demonstrations are scripted, not LIBERO's human ones.")
        paper, values = BENCHMARK_PRESETS["libero-goal"]["paper"], settings.flat()
        changed = [
            f"{name} is {values[name]}, not {paper[name]}"
            for name in _PROTOCOL
            if values[name] != paper[name]
        ]
        changed += (
            [f"an epoch has {settings.cloning.epoch_steps} steps"]
            if settings.cloning.epoch_steps
            else []
        )
        if changed:
            sentences.append(f"The protocol differs: {'; '.join(changed)}.")
    return sentences


def _png(views: Array) -> str:
    zoom = -(-_SMALLEST_FRAME // views.shape[2])
    stream = io.BytesIO()
    imsave(stream, np.concatenate(views).repeat(zoom, 0).repeat(zoom, 1), format="png")
    return base64.b64encode(stream.getvalue()).decode()


def _film(title: str, rollouts: Entry) -> dict[str, Any]:
    return {
        "title": title,
        "solved": bool(rollouts.arrays["success"][0]),
        "steps": rollouts.arrays["film_steps"].tolist(),
        "frames": [_png(views) for views in rollouts.arrays["film"]],
    }


def _subject(study: Study) -> str:
    settings, tasks = study.settings, study.tasks
    which = tasks[0] if len(tasks) == 1 else counted(len(tasks), "task")
    kinds = []
    if models := [arm.variant for arm in study.arms if arm.objective == CODES]:
        whose = models[0] if len(models) == 1 else f"{len(models)} models"
        kinds += [
            f"cloned from the codes of {whose} and {counted(settings.labelling.labels, 'label')}"
        ]
    if not all(arm.about_labels for arm in study.arms):
        kinds += [
            "built on lamaudit's reference encoders" + ", and on your own" * bool(study.backbones)
        ]
    policies = ", and policies ".join(kinds) or "cloned from action labels"
    kept = (
        "the last"
        if settings.cloning.keep_epoch == "last"
        else "the one with the best rollout success"
    )
    return (
        f"This studies policies {policies}: the {settings.cloning.policy} "
        f"policy on {study.benchmark.name} ({which}), with {counted(settings.seeds, 'seed')} and "
        f"{counted(settings.rollouts.episodes, 'episode')} a task. The checkpoint is {kept}."
    )


class _FinishedCells:
    """Collects the rows and outcomes that a study's finished cells hold."""

    def __init__(self, study: Study, store: Store) -> None:
        self.study, self.store = study, store
        self.key = {"dataset": study.benchmark.name, "family": study.settings.cloning.policy}
        self.rows: list[Row] = []
        self.success: dict[PolicyArm, dict[int, Floats]] = defaultdict(dict)
        self.decodability: dict[PolicyArm, dict[int, Floats]] = defaultdict(dict)
        self.readings: dict[PolicyArm, Reading] = {}
        self.maps: dict[str, list[str]] = {}
        self.first_rollouts: dict[PolicyArm, tuple[str, Entry]] = {}

    def _columns(self, arm: PolicyArm, seed: int) -> dict[str, Any]:
        realisation = str(seed) if arm.trained_on == "destroyed" else ""
        return {**self.key, **arm._asdict(), "seed": str(seed), "realisation": realisation}

    def add_expert(self, task: str) -> None:
        if trial := self.store.read(self.study.trial_key(task)).arrays:
            row = Row(objective=EXPERT.objective, split="test", task=task, measure="expert_success")
            self.rows.append(
                row._replace(dataset=self.key["dataset"], value=trial["success"].mean())
            )

    def add_scores(self, arm: PolicyArm, seed: int) -> None:
        if not self.store.has(key := self.study.scores_key(arm, seed)):
            return
        entry = self.store.read(key)
        self.rows += [
            Row(**{**stored, **self._columns(arm, seed)}) for stored in entry.meta["rows"]
        ]
        if "action_r2_code" in entry.arrays:
            self.decodability[arm][seed] = entry.arrays["action_r2_code"]

    def add_reading(self, arm: PolicyArm) -> None:
        means = []
        for task in self.study.tasks:
            if not self.store.has(key := self.study.reading_key(arm, task)):
                continue
            entry = self.store.read(key)
            self.maps[f"{arm.variant}, {task}"] = entry.meta["maps"]
            self.rows += [
                Row(**self._columns(arm, seed), task=task, split="test", measure=name, value=value)
                for name, by_seed in entry.arrays.items()
                for seed, value in enumerate(by_seed.tolist())
            ]
            if entry.arrays:
                means.append([entry.arrays[name].mean() for name in Reading._fields])
        if means:
            self.readings[arm] = Reading(*np.mean(means, axis=0).tolist())

    def add_rollouts(self, arm: PolicyArm, seed: int) -> None:
        outcomes = []
        for task in self.study.tasks:
            if not self.store.has(key := self.study.rollouts_key(arm, seed, task)):
                continue
            entry = self.store.read(key)
            outcomes.append(entry.arrays["success"])
            self.first_rollouts.setdefault(arm, (f"{arm.label}, seed {seed}, {task}", entry))
            row = Row(**self._columns(arm, seed), task=task)
            kept, losses = entry.meta["kept_epoch"], entry.meta["losses"]
            self.rows += [
                row._replace(split="test", measure="success", value=outcomes[-1].mean()),
                row._replace(split="train", measure="final_cloning_loss", value=losses[-1]),
                row._replace(measure="kept_epoch", value=kept),
            ]
        # An average over some of the tasks could not be compared with the other arms'.
        if len(outcomes) == len(self.study.tasks):
            self.success[arm][seed] = np.mean(outcomes, axis=0)

    def description(self) -> dict[str, Any]:
        firsts = self.first_rollouts
        filmed = firsts.get(ALGEBRA) or next(iter(firsts.values()), None)
        return {
            "name": self.key["dataset"],
            "tasks": self.study.tasks,
            "transfers": [
                {"arm": arm.label, **entry.meta["transfer"]}
                for arm, (_, entry) in firsts.items()
                if entry.meta["transfer"]
            ],
            "codes": {f"{name}, {task}": one for (name, task), one in self.study.codes.items()},
            "maps": self.maps,
            "film": _film(*filmed) if filmed and self.study.settings.report.pictures else None,
        }


def gather_results(study: Study, store: Store, failures: Mapping[str, str]) -> Results:
    """Rows, findings and warnings, from whatever cells are finished."""
    found = _FinishedCells(study, store)
    for task in study.tasks:
        found.add_expert(task)
    for arm in study.arms:
        if arm.objective == CODES:
            found.add_reading(arm)
        for seed in range(study.settings.seeds):
            if arm.pretrained:
                found.add_scores(arm, seed)
            found.add_rollouts(arm, seed)
    margin, outcomes = study.settings.success_margin, (found.success, found.decodability)
    findings = policy_findings(study.arms, *outcomes, found.key, margin, found.readings)
    described = found.description()
    return Results(
        kind="policy",
        subject=_subject(study),
        rows=found.rows,
        findings=findings,
        warnings=policy_warnings(study, found.rows, findings, described["transfers"]),
        datasets=[described],
        failures=dict(failures),
        provenance={"departures": departures(study)},
    )
