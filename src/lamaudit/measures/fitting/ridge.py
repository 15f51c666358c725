"""Ridge regression from one or two blocks of inputs, with penalties chosen on validation."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property, partial

import numpy as np
from scipy.linalg import qr

from lamaudit.core.arrays import Floats
from lamaudit.core.hashing import random_stream

PENALTIES = np.geomspace(1e3, 1e-6, 19)
"""For standardised columns, the strongest first."""

_COMMON_PENALTIES = np.geomspace(1e2, 1e-10, 25)
_FEW_PENALTIES = PENALTIES[:-4]

BySplit = Mapping[str, Floats]
"""Rows of ``train``, and of the splits to predict."""

Fit = Callable[[str], Floats]
"""A fitted model: gives its predictions for a split."""

_LARGEST_IN_TRAINING, _LARGEST_HELD_OUT = 5.0, 10.0
_SOURCE_PENALTIES = (1e2, 1.0, 0.1, 1e-2, 1e-3, 1e-5)
_LONGEST_ROW = 3.0
_EXACT_AXES, _LEADING_AXES, _JOINT_AXES, _MIXTURES = 1536, 512, 256, 16


def standardised(inputs: BySplit, share: Floats | None = None) -> dict[str, Floats]:
    """Each column less its training mean, over its training standard deviation.

    A column that is nearly constant, such as a pixel that the agent seldom visits, has a tiny
    deviation, and would be huge wherever it does move. So its unit is widened until no training
    value is over 5 units from the mean, and held-out values are cut off at 10. Neither limit
    depends on a column's units, and a Gaussian column meets neither.

    Args:
        share: (n,) the weight of each training row, summing to one.
    """
    train = inputs["train"]
    share = np.full(len(train), 1 / len(train)) if share is None else share
    mean = share @ train
    centred = train - mean
    spread = np.sqrt(share @ centred**2)
    unit = np.maximum(spread, np.abs(centred).max(axis=0) / _LARGEST_IN_TRAINING)
    unit = np.where(spread > 1e-7 * np.abs(mean), unit, np.inf)
    return {
        split: ((rows - mean) / unit).clip(-_LARGEST_HELD_OUT, _LARGEST_HELD_OUT)
        for split, rows in inputs.items()
    }


def at_common_scale(inputs: BySplit, share: Floats) -> tuple[dict[str, Floats], float]:
    """The rows less their training mean, in one unit that makes their total variance 1.

    A rotation of the inputs then changes nothing, and a quiet column stays quiet. A row over three
    times as long as 99% of those in training is shortened to that, so that it cannot decide a fit.

    Returns:
        The rows of each split, and the unit.
    """
    mean = share @ inputs["train"]
    rows: dict[str, Floats] = {split: part - mean for split, part in inputs.items()}
    lengths = {split: np.sqrt(np.einsum("ij,ij->i", part, part)) for split, part in rows.items()}
    longest = _LONGEST_ROW * np.quantile(lengths["train"], 0.99)
    unit = float(np.sqrt(share @ np.minimum(lengths["train"], longest) ** 2))
    if unit <= 1e-7 * np.linalg.norm(mean):
        return {split: 0 * part for split, part in rows.items()}, 0.0
    for split, part in rows.items():
        part *= (longest / np.maximum(lengths[split], longest) / unit)[:, None]
    shift = share @ rows["train"]
    for part in rows.values():
        part -= shift
    return rows, unit


def principal_axes(rows: Floats) -> tuple[Floats, Floats]:
    """The eigenvalues of ``rows.T @ rows`` above rounding error, largest first, and their axes.

    Where there are over 1,536 rows and as many columns, 512 leading axes are found by iteration.
    """
    if min(rows.shape) > _EXACT_AXES:
        rows = rows.astype(np.float32)
        start = random_stream("leading axes").standard_normal(
            (len(rows), _LEADING_AXES), np.float32
        )
        basis = qr(rows.T @ start, mode="economic")[0]
        basis = qr(rows.T @ (rows @ basis), mode="economic")[0]
        values, vectors = principal_axes((rows @ basis).astype(np.float64))
        return values, basis @ vectors
    # Solve in the smaller of the two spaces: token grids can be wider than the data is long.
    wide = rows.shape[1] > len(rows)
    values, vectors = np.linalg.eigh(rows @ rows.T if wide else rows.T @ rows)
    kept = np.flatnonzero(values > 1e-13 * values.max(initial=0))[::-1]
    values, vectors = values[kept], vectors[:, kept]
    return values, rows.T @ vectors / np.sqrt(values) if wide else vectors


def _one_for_each(
    predict: Callable[[Floats, str], Floats], penalties: Floats, outputs: int
) -> list[Fit]:
    """One fit for each penalty, from the (n, penalties, outputs) ``predict(penalties, split)``.

    Every fit is asked about validation. For few outputs, one product for all is much the faster.
    """
    on_validation = cache(lambda: predict(penalties, "val"))

    def fit(at: int, split: str) -> Floats:
        if split == "val" and outputs <= _MIXTURES:
            return on_validation()[:, at]
        return predict(penalties[at : at + 1], split)[:, 0]

    return [partial(fit, at) for at in range(len(penalties))]


def _shrunk(along: Floats, variances: Floats, penalties: Floats) -> Floats:
    """(axes, penalties, outputs) a ridge's weights, from the (axes, outputs) covariances."""
    return np.asarray(along[:, None] / (variances[:, None] + penalties)[:, :, None])


class Ridge:
    """Inputs that are decomposed once, so that any outputs are then cheap to fit from them.

    A fit minimises the weighted mean of ``|y - x W - b|^2``, plus ``penalty |W|^2``, where x is
    ``at_common_scale`` or, with ``by_column``, ``standardised``.

    Attributes:
        rows: Each split's inputs along their principal axes, the widest axis first.
        variances: The training variance along each axis.
        axes: (width, axes) those axes.
        unit: At a common scale, ``unit * rows @ axes.T`` gives the centred inputs back.
        share: The weight of each training row, summing to one.
    """

    def __init__(
        self, inputs: BySplit, weights: Floats | None = None, by_column: bool = False
    ) -> None:
        weights = np.ones(len(inputs["train"])) if weights is None else weights
        self.share = weights / weights.sum()
        if by_column:
            scaled, self.unit = standardised(inputs, self.share), 1.0
        else:
            scaled, self.unit = at_common_scale(inputs, self.share)
        self.penalties = PENALTIES if by_column else _COMMON_PENALTIES
        self.variances, axes = principal_axes(np.sqrt(self.share)[:, None] * scaled["train"])
        # An axis has no sign of its own. One from the rows is the same in every basis.
        mixture = random_stream("signs of axes").standard_normal(len(weights)) @ scaled["train"]
        self.axes = axes * np.where(mixture @ axes < 0, -1, 1)
        self.rows = {split: rows @ self.axes for split, rows in scaled.items()}
        self._joint: dict[Ridge, JointRidge] = {}

    @property
    def is_constant(self) -> bool:
        """Whether the inputs do not vary in training."""
        return not len(self.variances)

    def moments(self, wanted: Floats) -> tuple[Floats, Floats]:
        """The mean of (n, outputs) training values, and their covariance with each axis."""
        level = self.share @ wanted
        return level, self.rows["train"].T @ (self.share[:, None] * (wanted - level))

    def fits(self, wanted: Floats) -> list[Fit]:
        """One fit of (n, outputs) training values for each penalty, the strongest first."""
        level, along = self.moments(wanted)

        def predict(penalties: Floats, split: str) -> Floats:
            weights = _shrunk(along, self.variances, penalties)
            return np.asarray(np.tensordot(self.rows[split], weights, 1) + level)

        return _one_for_each(predict, self.penalties, len(level))

    def beside(self, source: Ridge) -> JointRidge:
        """These inputs and the source's, decomposed together once."""
        if source not in self._joint:
            self._joint[source] = JointRidge(self, source)
        return self._joint[source]

    @cached_property
    def familiarity(self) -> dict[str, Floats]:
        """(n,) for each split: 1 for a row like those of training, and less for an outlier."""
        inverse = 1 / (self.variances + 0.1 * self.variances.sum() / max(1, len(self.axes)))
        leverage = {split: rows**2 @ inverse for split, rows in self.rows.items()}
        usual = max(np.quantile(leverage["train"], 0.99), 2 * np.median(leverage["val"]), 1e-12)
        return {split: usual / np.maximum(each, usual) for split, each in leverage.items()}

    def wary(
        self, fits: Callable[[Floats], Sequence[Fit]], slack: float = 1.0
    ) -> Callable[[Floats], list[Fit]]:
        """These fits, drawn toward the mean in rows over ``slack`` times as unusual as is common.

        Many columns can move at once in a scene unlike any in training, and send a ridge astray.
        """

        def predict(fit: Fit, level: Floats, split: str) -> Floats:
            trusted = np.minimum(slack * self.familiarity[split], 1)[:, None]
            return np.asarray(level + trusted * (fit(split) - level))

        def wary_fits(wanted: Floats) -> list[Fit]:
            level = self.share @ wanted
            return [partial(predict, fit, level) for fit in fits(wanted)]

        return wary_fits

    def left_out(self, wanted: Floats, penalty: float) -> Floats:
        """Each training row's prediction from the other rows, for values of mean zero."""
        rows, inverse = self.rows["train"], 1 / (self.variances + penalty)
        leverage = (self.share * (rows**2 @ inverse))[:, None]
        fitted = rows @ (inverse[:, None] * self.moments(wanted)[1])
        return np.asarray((fitted - leverage * wanted) / (1 - leverage))

    def beyond(self, wanted: Floats) -> Floats:
        """What these inputs leave of training values of mean zero, with each row left out."""
        return wanted - self.left_out(wanted, self.variances.sum() / len(self.axes) or 1)


class JointRidge:
    """Ridge regression from a code and the source, which gives each a penalty of its own.

    Under one penalty, hundreds of idle source features would drown a code of a few numbers. The
    source's weights are eliminated, so that only a system of the code's size is left to solve.
    """

    def __init__(self, code: Ridge, source: Ridge) -> None:
        self._source, self._penalties = source, code.penalties[::2]
        self._code = {split: rows[:, :_JOINT_AXES] for split, rows in code.rows.items()}
        self._cross = source.moments(self._code["train"])[1]
        own = np.diag(code.variances[:_JOINT_AXES])
        inverses = [1 / (source.variances + penalty)[:, None] for penalty in _SOURCE_PENALTIES]
        self._systems = [
            (inverse, *np.linalg.eigh(own - self._cross.T @ (inverse * self._cross)))
            for inverse in inverses
        ]

    def fits(self, wanted: Floats) -> list[Fit]:
        """One fit of (n, outputs) training values for each pair of penalties."""
        source, cross, code = self._source, self._cross, self._code
        level, with_source = source.moments(wanted)
        with_code = code["train"].T @ (source.share[:, None] * (wanted - level))

        def predict(system: tuple[Floats, ...], penalties: Floats, split: str) -> Floats:
            inverse, variances, axes = system
            along = axes.T @ (with_code - cross.T @ (inverse * with_source))
            of_code = np.tensordot(axes, _shrunk(along, variances.clip(0), penalties), 1)
            of_source = inverse[:, None] * (with_source[:, None] - np.tensordot(cross, of_code, 1))
            found = np.tensordot(code[split], of_code, 1)
            return np.asarray(found + np.tensordot(source.rows[split], of_source, 1) + level)

        return [
            fit
            for system in self._systems
            for fit in _one_for_each(partial(predict, system), self._penalties, len(level))
        ]


def least_squares(
    fits: Callable[[Floats], Sequence[Fit]],
    wanted: BySplit,
    weights: Floats | None = None,
) -> Fit:
    """Of the ``fits`` of the training values, the first with the least error on validation.

    Wide outputs are compared on a few random mixtures of their columns, which keep the expected
    squared error, so that only the chosen fit is made in full.

    Args:
        weights: (n,) the weight of each validation row.
    """
    train, validation = wanted["train"], wanted["val"]
    weights = np.ones(len(validation)) if weights is None else weights
    if is_wide := train.shape[1] > _MIXTURES:
        mixing = random_stream("ridge outputs").standard_normal((train.shape[1], _MIXTURES))
        train, validation = train @ mixing, validation @ mixing
    tried = fits(train)
    errors = [(weights @ (validation - fit("val")) ** 2).sum() for fit in tried]
    return (fits(wanted["train"]) if is_wide else tried)[int(np.argmin(errors))]


def ridge_from_few(
    rows: Floats, wanted: Floats, held_out: Iterable[Floats], penalties: Floats = _FEW_PENALTIES
) -> list[Floats]:
    """A ridge's predictions, with the penalty that has the least leave-one-out error."""
    centre, level = rows.mean(axis=0), wanted.mean(axis=0)
    variances, axes = np.linalg.eigh((rows - centre) @ (rows - centre).T / len(rows))
    along = axes.T @ (wanted - level)
    spread = wanted.var(axis=0)
    kept = (variances / (variances + penalties[:, None]))[:, :, None]
    left_out = (wanted - level - axes @ (kept * along)) / (1 - 1 / len(rows) - axes**2 @ kept)
    penalty = penalties[((left_out**2)[..., spread > 0] / spread[spread > 0]).sum((1, 2)).argmin()]
    weights = (rows - centre).T @ axes @ (along / (variances + penalty)[:, None]) / len(rows)
    return [(each - centre) @ weights + level for each in held_out]
