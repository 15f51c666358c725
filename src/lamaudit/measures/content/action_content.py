"""What the probe reads of the action: with the source, from the code alone, and from few labels."""

from __future__ import annotations

import re
from typing import NamedTuple

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.hashing import random_stream
from lamaudit.core.results import Scores
from lamaudit.measures.codes import Codes
from lamaudit.measures.content.ids import with_distances
from lamaudit.measures.content.readings import ProbeData, Readings, each_fit
from lamaudit.measures.fitting.probe import HELD_OUT, Guess, could_be_missed
from lamaudit.measures.fitting.ridge import Ridge, ridge_from_few
from lamaudit.measures.measure import MeasureSpec, add_fitted, once_per_data
from lamaudit.measures.targets import Actions

ACTION_GAIN, WITHOUT_TARGET = "action_gain", "action_without_target"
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

_DRAWS = 16


class ProbeNames(NamedTuple):
    """What the probe's scores are called for one kind of target."""

    gain: str = ACTION_GAIN
    without_target: str = WITHOUT_TARGET
    linear: str = LINEAR
    nonlinear: str = NONLINEAR
    few_labels: str = FEW_LABELS


def action_group(name: str) -> str:
    """The group of an action dimension, such as ``orientation`` for ``rot_x``; empty if unknown."""
    words = re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", name).lower())
    # A joint is often named after its axis, as in wrist_roll.
    for group in ("gripper", "joints", "orientation", "position"):
        if any(re.fullmatch(ACTION_GROUPS[group], word) for word in words):
            return group
    return ""


class ActionContent:
    """The probe's score from each set of inputs.

    ``action_without_target`` is its R^2 from the source's frozen features and z(a, a), and
    ``action_gain`` is what z(a, b) adds to that. So a code of the source gains nothing, even if it
    shows the pose better than the features do.

    ``probe_nonlinear`` is its score from the code alone, and ``probe_linear`` that of its ridge.
    Both are also given for each action group that the dimensions' names reveal, as in
    ``probe_linear[gripper]``. ``probe_few_labels`` is the mean score of 16 ridges that each see 32
    labelled pairs. On labels, these three are balanced accuracies.
    """

    names, group_of = ProbeNames(), staticmethod(action_group)

    def __init__(self, data: ProbeData) -> None:
        self._data = data

    def pairs(self) -> Indices:
        return self._data.pairs(with_stills=True)

    def fit_shared(self) -> object:
        return self._data.usable and (self._data.source_guesses, self._data.target_products)

    def _add_gain(self, scores: Scores, readings: Readings) -> None:
        target, probe = self._data.target, self._data.probe
        less, more = probe.blend(readings.without_target), probe.blend(readings.with_target)
        without, gain = {}, {}
        for split in HELD_OUT:
            before, after = map(each_fit, np.broadcast_arrays(less[split], more[split]))
            without[split] = target.r_squared(split, before)
            gain[split] = target.r_squared(split, after) - without[split] * [[1], [0]]
        missed = probe.unexplained(more) * could_be_missed(readings.inputs.response)
        add_fitted(scores, self.names.without_target, without)
        add_fitted(scores, self.names.gain, gain, missed)

    def _add_alone(self, scores: Scores, name: str, guesses: list[Guess]) -> None:
        target, guess = self._data.target, self._data.probe.blend(guesses)
        add_fitted(scores, name, self._data.scored(guess))
        if isinstance(target, Actions):
            of_name = {each: self.group_of(each) for each in set(target.dimensions)}
            groups = np.array([of_name[each] for each in target.dimensions])
            for group, value in target.by_part(guess["test"].mean(axis=0), groups).items():
                if group:
                    scores.add(f"{name}[{group}]", value)

    def _from_few_labels(self, code: Ridge) -> dict[str, Floats]:
        """(draws + 1, 2, n) for each held-out split: the mean score, and each draw's."""
        target, probe, rng = self._data.target, self._data.probe, random_stream("few labels")
        train, wanted = code.rows["train"], target.true["train"]
        held_out, draws = [code.rows[split] for split in HELD_OUT], []
        for _ in range(_DRAWS):
            few = rng.choice(len(train), FEW, replace=False)
            draws.append(ridge_from_few(train[few], wanted[few], held_out))
        fits = dict(zip(HELD_OUT, map(np.stack, zip(*draws, strict=True)), strict=True))
        shrunk = probe.toward_mean(probe.bounded(fits))
        return {split: each_fit(target.explained(split, shrunk[split])) for split in HELD_OUT}

    def score(self, codes: Codes) -> Scores:
        scores = Scores()
        if not self._data.usable:
            return scores
        readings = self._data.of(codes)
        self._add_gain(scores, readings)
        self._add_alone(scores, self.names.linear, readings.from_code[:1])
        self._add_alone(scores, self.names.nonlinear, readings.from_code)
        if len((code := readings.inputs.code).share) >= FEW:
            forms = [code]
            if codes.is_tokens and not code.is_constant:
                forms += with_distances(code, self._data.steps)
            best = max(map(self._from_few_labels, forms), key=lambda it: it["val"][0, 0].sum())
            add_fitted(scores, self.names.few_labels, best)
        return scores


ACTION_CONTENT = MeasureSpec(
    "action-content",
    lambda samples, _: ActionContent(once_per_data(ProbeData, samples)),
    every_level=True,
)
