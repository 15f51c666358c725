"""From the store to the results of a policy study."""

from __future__ import annotations

import base64
import io
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

import numpy as np
from matplotlib.image import imsave

from lamaudit.core.arrays import Array, Floats
from lamaudit.core.formatting import counted
from lamaudit.core.results import Results, Row
from lamaudit.core.store import Entry, Store
from lamaudit.policy.arms import ALGEBRA, PolicyArm
from lamaudit.policy.cautions import departures, policy_warnings
from lamaudit.policy.findings import policy_findings
from lamaudit.policy.study import Study

_SMALLEST_FRAME = 128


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
    own = ", and on your own" if study.backbones else ""
    kept = "the last" if settings.checkpoint == "last" else "the one with the best rollout success"
    return (
        f"This studies policies built on lamaudit's reference encoders{own}: the {settings.policy} "
        f"policy on {study.benchmark.name} ({which}), with {counted(settings.seeds, 'seed')} and "
        f"{counted(settings.episodes, 'episode')} a task. The checkpoint is {kept}."
    )


class _FinishedCells:
    """Collects the rows and outcomes that a study's finished cells hold."""

    def __init__(self, study: Study, store: Store) -> None:
        self.study, self.store = study, store
        self.key = {"dataset": study.benchmark.name, "family": study.settings.policy}
        self.rows: list[Row] = []
        self.success: dict[PolicyArm, dict[int, Floats]] = defaultdict(dict)
        self.decodability: dict[PolicyArm, dict[int, Floats]] = defaultdict(dict)
        self.first_rollouts: dict[PolicyArm, tuple[str, Entry]] = {}

    def _columns(self, arm: PolicyArm, seed: int) -> dict[str, Any]:
        realisation = str(seed) if arm.trained_on == "destroyed" else ""
        return {**self.key, **arm._asdict(), "seed": str(seed), "realisation": realisation}

    def add_expert(self, task: str) -> None:
        if trial := self.store.read(self.study.trial_key(task)).arrays:
            row = Row(objective="reference", split="test", task=task, measure="expert_success")
            self.rows.append(
                row._replace(dataset=self.key["dataset"], value=trial["success"].mean())
            )

    def add_scores(self, arm: PolicyArm, seed: int) -> None:
        if not self.store.has(key := self.study.scores_key(arm, seed)):
            return
        entry = self.store.read(key)
        for stored in entry.meta["rows"]:
            row = Row(**{**stored, **self._columns(arm, seed)})
            self.rows.append(row)
            if row.measure == "action_r2_code":
                self.decodability[arm][seed] = entry.arrays.get(row.measure, np.array([row.value]))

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
            "film": _film(*filmed) if filmed else None,
        }


def gather_results(study: Study, store: Store, failures: Mapping[str, str]) -> Results:
    """Rows, findings and warnings, from whatever cells are finished."""
    found = _FinishedCells(study, store)
    for task in study.tasks:
        found.add_expert(task)
    for arm in study.arms:
        for seed in range(study.settings.seeds):
            if arm.pretrained:
                found.add_scores(arm, seed)
            found.add_rollouts(arm, seed)
    margin = study.settings.success_margin
    findings = policy_findings(study.arms, found.success, found.decodability, found.key, margin)
    return Results(
        kind="policy",
        subject=_subject(study),
        rows=found.rows,
        findings=findings,
        warnings=policy_warnings(study, found.rows, findings),
        datasets=[found.description()],
        failures=dict(failures),
        provenance={"departures": departures(study)},
    )
