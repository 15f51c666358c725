"""What a probe predicts, actions or labels, and how its predictions are scored."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from lamaudit.core.arrays import Array, Floats
from lamaudit.measures.fitting.ridge import BySplit


class Actions:
    """Multivariate R^2: one minus all squared errors over all variance.

    Args:
        actions: (n, A) the actions of each split. Columns that are constant in training are out.
        names: The dimensions of one step's action; A is a multiple of their number.
        standardise: Give every dimension the same weight. In raw units, as in the paper, one
            dimension such as the gripper can hold most of the variance.
    """

    weights = None

    def __init__(self, actions: BySplit, names: tuple[str, ...], standardise: bool) -> None:
        self.name = "action_r2_standardised" if standardise else "action_r2"
        varies = np.ptp(actions["train"], axis=0) > 0
        self.true = {split: part[:, varies].astype(np.float64) for split, part in actions.items()}
        names = names or tuple(map(str, range(len(varies))))
        self.dimensions = np.resize(np.array(names), len(varies))[varies]
        self.usable = bool(varies.any()) and bool(np.ptp(self.true["test"], axis=0).any())
        self._importance = np.ones(varies.sum())
        if standardise:
            # Over every split, since a dimension that barely moves in training would swamp the
            # others where it does. The floor keeps rounding error from counting as a dimension.
            every = np.concatenate(list(self.true.values()))
            self._importance = 1 / (every.var(axis=0) + 1e-10 * every.mean(axis=0) ** 2)

    def errors(self, split: str, predicted: Floats) -> Floats:
        """(n,) each pair's squared error."""
        return np.asarray((self.true[split] - predicted) ** 2 @ self._importance)

    def explained(self, split: str, predicted: Floats, columns: Array | None = None) -> Floats:
        """(2, n) each pair's explained and total variance. The score is the ratio of their sums.

        Args:
            columns: A mask of the columns to score; by default all.
        """
        true = self.true[split]
        importance = self._importance if columns is None else self._importance * columns
        variance = (true - true.mean(axis=0)) ** 2 @ importance
        return np.stack([variance - (true - predicted) ** 2 @ importance, variance])


class Labels:
    """Balanced accuracy: the mean recall of the classes that a split holds."""

    name = "balanced_accuracy"

    def __init__(self, labels: Mapping[str, Array]) -> None:
        self._labels, self._known = labels, np.unique(labels["train"])
        self.true = {split: 1.0 * (part[:, None] == self._known) for split, part in labels.items()}
        self._rarity = {}
        for split, part in labels.items():
            _, kind, counts = np.unique(part, return_inverse=True, return_counts=True)
            self._rarity[split] = 1 / counts[kind]
        self.weights = self._rarity["train"]
        self.usable = len(self._known) > 1 and len(np.unique(labels["test"])) > 1

    def errors(self, split: str, predicted: Floats) -> Floats:
        """(n,) each pair's squared error on the one-hot label, with every class weighted alike."""
        return np.asarray(((self.true[split] - predicted) ** 2).sum(axis=1) * self._rarity[split])

    def explained(self, split: str, predicted: Floats) -> Floats:
        """(2, n) each pair's weight where it is right, and its weight."""
        right = self._known[predicted.argmax(axis=1)] == self._labels[split]
        return np.stack([right * self._rarity[split], self._rarity[split]])


Target = Actions | Labels
