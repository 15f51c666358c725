"""How much action content a linear probe can read."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import cached_property
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.results import Scores
from lamaudit.data.dataset import SPLITS
from lamaudit.measures.codes import Codes, distinct_pairs
from lamaudit.measures.content.steps import HELD_OUT, Steps
from lamaudit.measures.fitting.ridge import Fit, JointRidge, Ridge, clearly_positive
from lamaudit.measures.measure import MeasureSpec, add_ratio, once_per_data
from lamaudit.measures.samples import Samples
from lamaudit.measures.targets import Actions, Labels, Target, probed_actions

PROBE_UNITS = {"action_r2": "R\N{SUPERSCRIPT TWO}", "balanced_accuracy": "balanced accuracy"}
"""The paper's score of a probe of actions, and the score of a probe of labels, in words."""

GAIN_UNITS = {
    "action_r2_standardised": PROBE_UNITS["action_r2"],
    "balanced_accuracy": PROBE_UNITS["balanced_accuracy"],
}
"""The scores on which a code's gain over the source is judged."""

Inputs = Callable[[Indices, Indices], Floats]
"""What a probe sees of (source, target) pairs."""

Predictions = dict[str, Floats]
"""A probe's predictions for the validation and the test pairs."""


class CodeProbes(NamedTuple):
    """A code ready to fit and, for each target, its probes alone and with the source."""

    inputs: Ridge
    alone: list[Predictions]
    joint: list[Predictions]


def probed_transitions(samples: Samples, split: str) -> Indices:
    """The sampled transitions that a probe uses: with labels alone, those that have one."""
    dataset, chosen = samples.dataset, samples.transitions(split)
    if dataset.action is None and dataset.label is not None:
        return np.asarray(chosen[dataset.label[chosen] != ""])
    return chosen


def _squared_error(target: Target, predicted: Floats) -> float:
    return float(target.errors("val", predicted).sum())


class ProbeData:
    """The pairs and targets of the probes, and the probe from the source, which no model changes.

    Attributes:
        steps: (n, 2) the pairs of each split.
        targets: The actions in raw units and then standardised, or the labels; none if the data
            has neither, or they do not vary.
    """

    def __init__(self, samples: Samples) -> None:
        dataset = samples.dataset
        chosen = {split: probed_transitions(samples, split) for split in SPLITS}
        ends = np.stack([dataset.source, dataset.target], axis=1)
        self.steps = {split: ends[part] for split, part in chosen.items()}
        self._every = once_per_data(Steps, samples)
        self._of_codes: WeakKeyDictionary[Codes, CodeProbes] = WeakKeyDictionary()
        targets: list[Target] = []
        if all(len(part) for part in chosen.values()):
            if (action := probed_actions(dataset)) is not None:
                actions = {split: action[part] for split, part in chosen.items()}
                targets = [Actions(actions, dataset.action_names, each) for each in (False, True)]
            elif dataset.label is not None:
                targets = [Labels({split: dataset.label[part] for split, part in chosen.items()})]
        self.targets = [target for target in targets if target.usable]

    def frozen(self, states: Indices) -> Floats:
        """The frozen features of these states."""
        return self._every.frozen(states)

    def ridge(self, inputs: Inputs) -> Ridge:
        """What a probe sees of every split, ready to fit."""
        seen = {split: inputs(*steps.T) for split, steps in self.steps.items()}
        return Ridge(seen, self.targets[0].weights)

    @cached_property
    def source(self) -> Ridge:
        """The source's frozen features, ready to fit."""
        if isinstance(self.targets[0], Actions):
            return self._every.source
        return self.ridge(lambda a, b: self.frozen(a))

    @cached_property
    def from_source(self) -> list[Predictions]:
        """For each target, the probe from the source alone."""
        return self.alone(self.source)

    @cached_property
    def closest_from_source(self) -> list[Predictions]:
        """The same with the least squared error. On labels, that is steadier than accuracy."""
        return self._best(self.source.fits(self.targets[0].true["train"]), _squared_error)

    def _best(
        self, fits: Iterable[Fit], loss: Callable[[Target, Floats], float]
    ) -> list[Predictions]:
        """For each target, the first fit with the least loss on validation."""
        best: dict[Target, tuple[float, Fit]] = {}
        for fit in fits:
            predicted = fit("val")
            for target in self.targets:
                value = loss(target, predicted)
                if target not in best or value < best[target][0]:
                    best[target] = value, fit
        return [{split: fit(split) for split in HELD_OUT} for _, fit in best.values()]

    def alone(self, inputs: Ridge) -> list[Predictions]:
        """For each target, the probe from these inputs that scores best on validation."""
        fits = inputs.fits(self.targets[0].true["train"])
        return self._best(fits, lambda target, found: -target.explained("val", found)[0].sum())

    def probes(self, code: Ridge) -> CodeProbes:
        """For each target, the probes from a code: alone, and with the source."""
        alone, fits = (
            self.alone(code),
            JointRidge(code, self.source).fits(self.targets[0].true["train"]),
        )
        joint = self._best(fits, _squared_error)
        return CodeProbes(code, alone, joint)

    def with_source(self, probes: CodeProbes) -> list[Predictions]:
        """For each target, the probe that may use both a code and the source."""
        return list(
            map(_joint_or_single, self.targets, probes.joint, self.from_source, probes.alone)
        )

    def of_code(self, codes: Codes) -> CodeProbes:
        """The ``probes`` of a model's codes, which several measures share while the codes live."""
        if codes not in self._of_codes:
            self._of_codes[codes] = self.probes(self.ridge(codes.flat))
        return self._of_codes[codes]


def least_error(target: Target, *probes: Predictions) -> Predictions:
    """The first of these probes with the least squared error on validation."""
    return min(probes, key=lambda probe: _squared_error(target, probe["val"]))


def _joint_or_single(target: Target, joint: Predictions, *singles: Predictions) -> Predictions:
    """The joint probe only where it clearly beats each input alone, so that an idle one is free."""
    single = least_error(target, *singles)
    gains = target.errors("val", single["val"]) - target.errors("val", joint["val"])
    return joint if clearly_positive(gains, 2) else single


def explained(target: Target, predictions: Predictions) -> dict[str, Floats]:
    """A probe's score on each held-out split, as (2, n) items."""
    return {split: target.explained(split, found) for split, found in predictions.items()}


def gained(target: Target, one: Predictions, other: Predictions) -> dict[str, Floats]:
    """One probe's score minus another's on each held-out split, as (2, n) items."""
    more, less = explained(target, one), explained(target, other)
    return {split: np.stack([top - less[split][0], all_]) for split, (top, all_) in more.items()}


class Probe:
    """A ridge probe to the actions, or else to the labels, from the code and from the states.

    It is fitted on real training pairs, its penalty is chosen on validation, and it is scored on
    test recordings, which no loss saw. A probe can read pose in place of action, so ``source``
    shows what the source's frozen features give alone, and ``gain`` what the code adds to them.

    Its rows are ``SCORE_INPUT``. The score is ``action_r2`` and ``action_r2_standardised``, or
    ``balanced_accuracy``; the input is ``code``, ``states``, ``source``, ``code_and_source``,
    ``states_and_source`` or ``gain``. Each has items (see ``add_ratio``) for the
    ``probed_transitions``.
    """

    def __init__(self, samples: Samples) -> None:
        self._data = once_per_data(ProbeData, samples)

    def pairs(self) -> Indices:
        return distinct_pairs(self._data.steps.values() if self._data.targets else [])

    def _add(self, scores: Scores, inputs: str, probes: list[Predictions]) -> None:
        for target, predictions in zip(self._data.targets, probes, strict=True):
            add_ratio(scores, f"{target.name}_{inputs}", explained(target, predictions))

    def _add_dimensions(self, scores: Scores, inputs: str, probes: list[Predictions]) -> None:
        target = self._data.targets[0]
        if isinstance(target, Actions):
            for name in dict.fromkeys(target.dimensions):
                top, total = target.explained("test", probes[0]["test"], target.dimensions == name)
                if total.any():
                    scores.add(f"{target.name}_{inputs}[{name}]", top.sum() / total.sum())

    def on_features(self) -> Scores:
        """What the frozen features give, without any model."""
        scores, data, frozen = Scores(), self._data, self._data.frozen
        if data.targets:
            self._add(scores, "source", data.from_source)
            self._add_dimensions(scores, "source", data.from_source)
            difference = data.ridge(lambda a, b: frozen(b) - frozen(a))
            self._add(scores, "difference", data.alone(difference))
            both = data.ridge(lambda a, b: np.hstack([frozen(a), frozen(b)]))
            self._add(scores, "features", data.alone(both))
        return scores

    def score(self, codes: Codes) -> Scores:
        scores, data, state = Scores(), self._data, codes.state
        if not data.targets:
            return scores
        from_code = data.of_code(codes)
        self._add(scores, "code", from_code.alone)
        self._add_dimensions(scores, "code", from_code.alone)
        if codes.states is not None:
            states = data.ridge(lambda a, b: np.hstack([state(a), state(b)]))
            from_states = data.probes(states)
            self._add(scores, "states", from_states.alone)
            self._add(scores, "states_and_source", data.with_source(from_states))
        both = data.with_source(from_code)
        self._add(scores, "code_and_source", both)
        self._add(scores, "source", data.from_source)
        for target, more, less in zip(data.targets, both, data.from_source, strict=True):
            add_ratio(scores, f"{target.name}_gain", gained(target, more, less))
        return scores


PROBE = MeasureSpec("probe", lambda samples, _: Probe(samples), every_level=True)
