"""How much action content a linear probe can read."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.results import Scores
from lamaudit.data.dataset import SPLITS
from lamaudit.measures.codes import Codes, distinct_pairs
from lamaudit.measures.measure import MeasureSpec
from lamaudit.measures.ridge import ridge_predictions
from lamaudit.measures.samples import Samples

PROBE_UNITS = {"action_r2": "R\N{SUPERSCRIPT TWO}", "balanced_accuracy": "balanced accuracy"}
"""The score of a probe of actions, and of a probe of labels, in words."""

Inputs = Callable[[Indices, Indices], Floats]
"""What a probe sees of (source, target) pairs."""


class _Actions:
    """Pooled multivariate R^2: one minus all squared errors over all variance, in raw units."""

    name = "action_r2"
    weights = None

    def __init__(self, actions: dict[str, Floats], names: tuple[str, ...]) -> None:
        varies = np.ptp(actions["train"], axis=0) > 0
        self._true = {split: part[:, varies].astype(np.float64) for split, part in actions.items()}
        names = names or tuple(map(str, range(len(varies))))
        self._dimension = np.resize(np.array(names), len(varies))[varies]
        self.wanted = self._true["train"]
        self.usable = bool(varies.any()) and bool(np.ptp(self._true["test"], axis=0).any())

    def _squares(self, split: str, predicted: Floats) -> tuple[Floats, Floats]:
        true = self._true[split]
        return (true - predicted) ** 2, (true - true.mean(axis=0)) ** 2

    def explained(self, split: str, predicted: Floats) -> Floats:
        """(2, n) each pair's explained and total variance. The score is the ratio of sums."""
        error, variance = (part.sum(axis=1) for part in self._squares(split, predicted))
        return np.stack([variance - error, variance])

    def by_dimension(self, predicted: Floats) -> dict[str, float]:
        error, variance = (part.sum(axis=0) for part in self._squares("test", predicted))
        columns = {name: self._dimension == name for name in dict.fromkeys(self._dimension)}
        return {
            str(name): float(1 - error[of].sum() / variance[of].sum())
            for name, of in columns.items()
            if variance[of].any()
        }


class _Labels:
    """Balanced accuracy: the mean recall of the classes that a split holds."""

    name = "balanced_accuracy"

    def __init__(self, labels: dict[str, Indices]) -> None:
        self._labels, self._known = labels, np.unique(labels["train"])
        self.wanted = 1.0 * (labels["train"][:, None] == self._known)
        self.weights = self._rarity("train")
        self.usable = len(self._known) > 1 and len(np.unique(labels["test"])) > 1

    def _rarity(self, split: str) -> Floats:
        _, kind, counts = np.unique(self._labels[split], return_inverse=True, return_counts=True)
        return np.asarray(1 / counts[kind])

    def explained(self, split: str, predicted: Floats) -> Floats:
        right = self._known[predicted.argmax(axis=1)] == self._labels[split]
        return np.stack([right * self._rarity(split), self._rarity(split)])

    def by_dimension(self, predicted: Floats) -> dict[str, float]:
        return {}


class Probe:
    """A ridge probe to the actions, or else to the labels, from the code and from the states.

    It is fitted on real training pairs, its penalty is chosen on validation, and it is scored on
    test recordings, which no loss saw. A probe can read pose in place of action, so ``source``
    shows what the source's frozen features give alone, and ``gain`` what the code adds to them.
    """

    def __init__(self, samples: Samples) -> None:
        dataset = samples.dataset
        chosen = {split: samples.transitions(split) for split in SPLITS}
        if dataset.action is None and dataset.label is not None:
            chosen = {split: part[dataset.label[part] != ""] for split, part in chosen.items()}
        ends = np.stack([dataset.source, dataset.target], axis=1)
        self._steps = {split: ends[part] for split, part in chosen.items()}
        self._features = dataset.features
        task: _Actions | _Labels | None = None
        if all(len(part) for part in chosen.values()):
            if dataset.action is not None:
                actions = {split: dataset.action[part] for split, part in chosen.items()}
                task = _Actions(actions, dataset.action_names)
            elif dataset.label is not None:
                labels = {split: dataset.label[part] for split, part in chosen.items()}
                task = _Labels(labels)
        self._task = task if task and task.usable else None

    def pairs(self) -> Indices:
        return distinct_pairs(self._steps.values() if self._task else [])

    def _frozen(self, states: Indices) -> Floats:
        assert self._features is not None
        return self._features[states].astype(np.float64)

    def _probe(self, scores: Scores, level: str, inputs: Inputs, detailed: bool = False) -> float:
        task = self._task
        assert task is not None
        train, validation, test = (inputs(*self._steps[split].T) for split in SPLITS)

        def validation_score(predicted: Floats) -> float:
            return float(task.explained("val", predicted)[0].sum())

        predicted = ridge_predictions(
            train, task.wanted, validation, validation_score, test, task.weights
        )
        explained = task.explained("test", predicted)
        score = float(explained[0].sum() / explained[1].sum())
        scores.add(f"{task.name}_{level}", score)
        scores.items[f"{task.name}_{level}"] = explained
        if detailed:
            for dimension, value in task.by_dimension(predicted).items():
                scores.add(f"{task.name}_{level}[{dimension}]", value)
        return score

    def on_features(self) -> Scores:
        """What the frozen features give, without any model."""
        scores, frozen = Scores(), self._frozen
        if self._task is not None:
            self._probe(scores, "source", lambda a, b: frozen(a), detailed=True)
            self._probe(scores, "difference", lambda a, b: frozen(b) - frozen(a))
            self._probe(scores, "features", lambda a, b: np.hstack([frozen(a), frozen(b)]))
        return scores

    def score(self, codes: Codes) -> Scores:
        scores, frozen, state = Scores(), self._frozen, codes.state
        if self._task is None:
            return scores
        self._probe(scores, "code", codes.flat, detailed=True)
        if codes.states is not None:
            self._probe(scores, "states", lambda a, b: np.hstack([state(a), state(b)]))
        both = self._probe(
            scores, "code_and_source", lambda a, b: np.hstack([codes.flat(a, b), frozen(a)])
        )
        alone = self._probe(scores, "source", lambda a, b: frozen(a))
        scores.add(f"{self._task.name}_gain", both - alone)
        return scores


PROBE = MeasureSpec("probe", lambda samples, _: Probe(samples), every_level=True)
