"""What a probe predicts, actions or labels, and how its predictions are scored."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import compress

import numpy as np

from lamaudit.core.arrays import Array, Floats, Indices, Mask
from lamaudit.core.notices import Notice
from lamaudit.data.dataset import Dataset
from lamaudit.data.read_log import some
from lamaudit.data.transitions.actions import discrete_choices
from lamaudit.measures.fitting.ridge import BySplit

_TINY, _PARKED, _SMOOTH, _VISIBLE = 0.02, 0.01, 0.6, 0.002
_SAMPLE = 4000


def jitter(dataset: Dataset) -> Mask:
    """(A,) the dimensions of one step's action that hold only the noise of a parked joint.

    Two of three things hold for it: its range is tiny beside its own level, its range is tiny
    beside the widest dimension, and it forgets the step before. They may hold for an action in
    small units too, but such an action shows in the change of the features.
    """
    assert dataset.action is not None and dataset.features is not None
    size = len(dataset.action_names) or dataset.action.shape[1]
    steps = dataset.action.reshape(len(dataset.action), -1, size)
    high, low = steps.max((0, 1)).astype(float), steps.min((0, 1)).astype(float)
    span = high - low
    parked = (span > 0) & (span < _PARKED * np.abs(low))
    tiny = (span > 0) & (span < _TINY * span.max())
    if not (parked | tiny).any():
        return np.asarray(parked)
    rows = np.arange(len(steps))[:: len(steps) // _SAMPLE + 1]
    source, target = (dataset.features[end].astype(float) for end in dataset.pairs(rows).T)
    # A state may hold the parked joint itself, whose jitter is no part of the motion.
    change = (target - source) * (np.ptp(source, axis=0) >= _PARKED * np.abs(source[0]))
    shown, share = _shown_in(change, steps[rows].mean(1, dtype=float))
    restless = _restless(steps, rows, dataset.following)
    # A joint is parked only beside one that moves: alone, a far offset says nothing.
    parked &= tiny | (restless & (~parked & (span > 0)).any())
    return np.asarray((tiny & restless & ~shown) | (parked & ~(shown & (share > _VISIBLE))))


def _shown_in(change: Floats, action: Floats) -> tuple[Mask, Floats]:
    """Whether (n, D) changes tell each of (n, A) actions, and its share of their variance."""
    change, action, n = change - change.mean(0), action - action.mean(0), len(change)
    action /= np.linalg.norm(action, axis=0).clip(1e-300)
    share = ((change.T @ action) ** 2).sum(0) / max((change**2).sum(), 1e-300)
    axes, sizes, _ = np.linalg.svd(change[:, :: change.shape[1] // 1024 + 1], full_matrices=False)
    count = max(1, min(n // 4, int(np.sum(sizes > 1e-9 * sizes[0]))))
    explained = ((axes[:, :count].T @ action) ** 2).cumsum(0)
    # On the first k axes, chance alone explains k / n, give or take sqrt(2 k) / n.
    k = np.arange(1, count + 1)[:, None]
    return np.asarray((n * explained > k + 6 * np.sqrt(2 * k) + 8).any(0)), share


def _restless(steps: Floats, rows: Indices, following: Indices) -> Mask:
    """Which dimensions of (N, steps, A) change at most steps, and forget the step before."""
    if steps.shape[1] > 1:
        now, later = steps[rows, -2], steps[rows, -1]
    else:
        rows = rows[following[rows] >= 0]
        now, later = steps[rows, 0], steps[following[rows], 0]
    moves = later.astype(float) - now
    spread = ((later - later.sum(0, dtype=float) / max(1, len(rows))) ** 2).sum(0)
    # E (x - x')^2 = 2 var (1 - correlation)
    forgets = (moves**2).sum(0) > 2 * spread * (1 - _SMOOTH)
    return np.asarray(forgets & (2 * np.count_nonzero(moves, axis=0) > len(rows)))


def probed_actions(dataset: Dataset) -> Floats | None:
    """(N, A) the actions with 0 in place of ``jitter``, which leaves it out of every probe."""
    if dataset.action is None or dataset.features is None or not (idle := jitter(dataset)).any():
        return dataset.action
    return np.where(np.resize(idle, dataset.action.shape[1]), 0, dataset.action)


def with_jitter_named(dataset: Dataset) -> Dataset:
    """The data set, with a warning if the probes leave out dimensions of its action."""
    warned = any(notice.code == "action-jitter" for notice in dataset.warnings)
    if warned or dataset.action is None or dataset.features is None:
        return dataset
    idle = jitter(dataset)
    names = list(compress(dataset.action_names or map(str, range(len(idle))), idle))
    message = (
        f"{some(names, 30)} only jitter, as a parked joint does, and are left out of the probes."
    )
    return dataset.with_warnings(Notice("action-jitter", message)) if names else dataset


def _as_choices(actions: BySplit, names: tuple[str, ...]) -> BySplit:
    """One column for each choice, if the action is the number of one, such as a button."""
    if (len(names) or actions["train"].shape[1]) > 1:
        return actions
    choices = discrete_choices([part.reshape(-1, 1) for part in actions.values()])
    if choices is None or choices[0] < 0:
        return actions
    return {at: (part[..., None] == choices).reshape(len(part), -1) for at, part in actions.items()}


def _r_squared(true: Floats, predicted: Floats, weights: Floats) -> Floats:
    """(..., 2, n) each pair's explained and total variance. R^2 is the ratio of their sums."""
    variance = weights * ((true - np.average(true, axis=0, weights=weights)) ** 2).sum(axis=1)
    explained = variance - weights * ((true - predicted) ** 2).sum(axis=-1)
    return np.stack(np.broadcast_arrays(explained, variance), axis=-2)


def _spread(*parts: Floats) -> Floats:
    """(A,) the SD of each column. The floor keeps rounding error from counting as a dimension."""
    every = np.concatenate(parts)
    return np.asarray(np.sqrt(every.var(axis=0) + 1e-10 * every.mean(axis=0) ** 2))


class Actions:
    """Multivariate R^2: one minus all squared errors over all variance.

    Args:
        actions: (n, A) the actions of each split. Columns that are constant in training are out.
        names: The dimensions of one step's action; A is a multiple of their number.
    """

    name, weights = "action_r2", None

    def __init__(self, actions: BySplit, names: tuple[str, ...]) -> None:
        varies = np.ptp(actions["train"].astype(np.float64), axis=0) > 0
        self.true = {split: part[:, varies].astype(np.float64) for split, part in actions.items()}
        names = names or tuple(map(str, range(len(varies))))
        self.dimensions = np.resize(np.array(names), len(varies))[varies]
        self._scale = {split: np.ones(varies.sum()) for split in actions}
        self.usable = bool(varies.any()) and bool(np.ptp(self.true["test"], axis=0).any())

    @classmethod
    def standardised(cls, actions: BySplit, names: tuple[str, ...]) -> Actions:
        """Every dimension with the same weight. In raw units, a gripper can hold most of it."""
        target = cls(_as_choices(actions, names), names)
        unit = _spread(target.true["train"], target.true["val"])
        # No fit or choice depends on the test split. Its own score counts its spread too, since a
        # dimension that barely moves elsewhere would swamp the others.
        target._scale["test"] = unit / _spread(*target.true.values())
        target.true = {split: part / unit for split, part in target.true.items()}
        return target

    def r_squared(self, split: str, predicted: Floats) -> Floats:
        """(..., 2, n) each pair's explained and total variance, for (..., n, A) predictions."""
        true, scale = self.true[split], self._scale[split]
        return _r_squared(scale * true, scale * predicted, np.ones(len(true)))

    explained = r_squared

    def by_part(self, predicted: Floats, parts: Array) -> dict[str, float]:
        """The test score of each set of columns with one name in (A,) ``parts``, if it varies."""
        true, predicted = (self._scale["test"] * one for one in (self.true["test"], predicted))
        errors, variance = ((true - predicted) ** 2).mean(axis=0), true.var(axis=0)
        return {
            name: float(1 - errors[parts == name].sum() / total)
            for name in dict.fromkeys(parts.tolist())
            if (total := variance[parts == name].sum())
        }


class Labels:
    """Balanced accuracy: the mean recall of the classes that a split holds.

    Attributes:
        weights: (n,) for each split, so that all its classes count alike.
    """

    name = "balanced_accuracy"

    def __init__(self, labels: Mapping[str, Array]) -> None:
        self._labels, self._known = labels, np.unique(labels["train"])
        self.true = {split: 1.0 * (part[:, None] == self._known) for split, part in labels.items()}
        self.weights = {}
        for split, part in labels.items():
            _, kind, counts = np.unique(part, return_inverse=True, return_counts=True)
            self.weights[split] = 1 / counts[kind]
        self.usable = len(self._known) > 1 and len(np.unique(labels["test"])) > 1

    def r_squared(self, split: str, predicted: Floats) -> Floats:
        """(..., 2, n) each pair's explained and total variance of the one-hot label."""
        return _r_squared(self.true[split], predicted, self.weights[split])

    def explained(self, split: str, predicted: Floats) -> Floats:
        """(..., 2, n) each pair's weight where it is right, and its weight."""
        right = self._known[predicted.argmax(axis=-1)] == self._labels[split]
        weights = self.weights[split]
        return np.stack(np.broadcast_arrays(right * weights, weights), axis=-2)


Target = Actions | Labels
