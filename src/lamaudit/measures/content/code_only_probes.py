"""Probes from the code alone: linear and nonlinear, by action group, and from few labels."""

from __future__ import annotations

import re
from collections.abc import Iterable

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.hashing import random_stream
from lamaudit.core.results import Scores
from lamaudit.measures.codes import Codes, distinct_pairs
from lamaudit.measures.content.probes import Predictions, ProbeData, explained
from lamaudit.measures.content.steps import HELD_OUT
from lamaudit.measures.fitting.ridge import PENALTIES, Ridge, with_bumps
from lamaudit.measures.measure import MeasureSpec, add_ratio, once_per_data
from lamaudit.measures.samples import Samples
from lamaudit.measures.targets import Actions

LINEAR, NONLINEAR, FEW_LABELS = "probe_linear", "probe_nonlinear", "probe_few_labels"
FEW = 32
"""The labelled pairs that the probe from few labels is given."""

ACTION_GROUPS = {
    "gripper": r"\w*grip\w*|fingers?",
    "orientation": r"d?(roll|pitch|yaw)|d?r[xyz]|q[wxyz]|rot\w*|quat\w*|ori\w*|euler|axis|angular",
    "joints": r"joints?|j|qpos|shoulder|elbow|wrist|waist|forearm",
    "position": r"d?[xyz]|xyz|pos|position|translation|world",
}
"""The words in a dimension's name that put it in a group."""

_DRAWS, _AXES = 5, 64


def action_group(name: str) -> str:
    """The group of an action dimension, such as ``orientation`` for ``rot_x``; empty if unknown."""
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    # A joint is often named after its axis, as in wrist_roll.
    for group in ("gripper", "joints", "orientation", "position"):
        if any(re.fullmatch(ACTION_GROUPS[group], word) for word in words):
            return group
    return ""


def ridge_from_few(
    rows: Floats, wanted: Floats, held_out: Iterable[Floats], penalties: Floats = PENALTIES[:3:-1]
) -> list[Floats]:
    """A ridge's predictions, with the penalty that has the least leave-one-out error."""
    centre, level = rows.mean(axis=0), wanted.mean(axis=0)
    variances, axes = np.linalg.eigh((rows - centre) @ (rows - centre).T / len(rows))
    along = axes.T @ (wanted - level)
    spread = wanted.var(axis=0)

    def left_out_error(penalty: float) -> float:
        kept = variances / (variances + penalty)
        free = 1 - 1 / len(rows) - axes**2 @ kept
        errors = (wanted - level - axes @ (kept[:, None] * along)) / free[:, None]
        return float(((errors**2)[:, spread > 0] / spread[spread > 0]).sum())

    penalty = min(penalties, key=left_out_error)
    weights = (rows - centre).T @ axes @ (along / (variances + penalty)[:, None]) / len(rows)
    return [(each - centre) @ weights + level for each in held_out]


class CodeOnlyProbes:
    """Three probes from the code alone, scored by R^2 on standardised actions or by accuracy.

    ``probe_linear`` is the ridge of ``Probe``. ``probe_nonlinear`` also sees Gaussian bumps around
    training codes, where validation shows that they help. Both are also given for each action
    group that the dimensions' names reveal, as in ``probe_linear[gripper]``. ``probe_few_labels``
    is a ridge that sees 32 labelled pairs and no validation pairs, averaged over five draws.
    """

    def __init__(self, samples: Samples) -> None:
        self._data = once_per_data(ProbeData, samples)

    def pairs(self) -> Indices:
        return distinct_pairs(self._data.steps.values() if self._data.targets else [])

    def _add(self, scores: Scores, name: str, predictions: Predictions) -> None:
        target = self._data.targets[-1]
        add_ratio(scores, name, explained(target, predictions))
        if isinstance(target, Actions):
            of_name = {each: action_group(each) for each in set(target.dimensions)}
            groups = np.array([of_name[each] for each in target.dimensions])
            for group in ACTION_GROUPS:
                top, total = target.explained("test", predictions["test"], groups == group)
                if total.any():
                    scores.add(f"{name}[{group}]", top.sum() / total.sum())

    def _few_labels(self, code: Ridge) -> dict[str, Floats]:
        target, rng = self._data.targets[-1], random_stream("few labels")
        train, wanted = code.rows["train"], target.true["train"]
        draws = []
        for _ in range(_DRAWS):
            few = rng.choice(len(train), FEW, replace=False)
            found = ridge_from_few(
                train[few], wanted[few], (code.rows[split] for split in HELD_OUT)
            )
            draws.append(explained(target, dict(zip(HELD_OUT, found, strict=True))))
        return {split: np.mean([draw[split] for draw in draws], axis=0) for split in HELD_OUT}

    def score(self, codes: Codes) -> Scores:
        scores, data = Scores(), self._data
        if not data.targets:
            return scores
        target, (code, alone, _) = data.targets[-1], data.of_code(codes)
        probes = [alone[-1]]
        if len(code.variances):
            leading = {split: rows[:, :_AXES] for split, rows in code.rows.items()}
            probes.append(data.alone(Ridge(with_bumps(leading), target.weights))[-1])
        self._add(scores, LINEAR, probes[0])
        best = max(probes, key=lambda probe: target.explained("val", probe["val"])[0].sum())
        self._add(scores, NONLINEAR, best)
        if len(code.share) >= FEW:
            add_ratio(scores, FEW_LABELS, self._few_labels(code))
        return scores


MORE_PROBES = MeasureSpec(
    "more-probes", lambda samples, _: CodeOnlyProbes(samples), every_level=True
)
