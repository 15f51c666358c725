"""Whether a code says how the scene changed."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np
from scipy.special import chdtri

from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.results import Scores
from lamaudit.measures.codes import Codes, distinct_pairs
from lamaudit.measures.content.readings import each_fit
from lamaudit.measures.content.steps import Steps, energy, stills
from lamaudit.measures.fitting.probe import HELD_OUT, Probe, could_be_missed
from lamaudit.measures.fitting.ridge import BySplit, Ridge, least_squares
from lamaudit.measures.measure import MeasureSpec, add_fitted, once_per_data
from lamaudit.measures.samples import Samples

CHANGE_SHARE = "change_share"
NEARER_THE_TARGET = f"{CHANGE_SHARE}.nearer_the_target"
"""An item of one number, with no row."""

_CODE_AXES, _WHOLE_AXES, _PRODUCT_AXES = 128, 16, 10
_SEARCH_PENALTIES, _TRAINING_PENALTIES = (1.0, 1e-3), (100.0, 20.0, 4.0, 1.0, 0.1)
_LEAST_LEFT, _QUIETEST_AXIS, _BY_CHANCE, _PLAINLY_THERE = 0.01, 1e-9, 4.0, 0.06
_SOURCE_AXES, _PAIRS_AN_AXIS, _ERROR_RATE = 64, 10, 0.025


def _pooled(inputs: Ridge, most: int) -> Floats:
    """(n, axes) the leading axes over the pairs of all splits, centred and of length one."""
    rows = np.vstack([part[:, :most] for part in inputs.rows.values()])
    rows = rows[:, : len(rows) // _PAIRS_AN_AXIS]
    rows = rows - rows.mean(axis=0)
    return np.asarray(rows / np.linalg.norm(rows, axis=0))


def _basis(rows: Floats, without: Floats | None = None) -> Floats:
    """An orthonormal basis of what the basis ``without`` leaves of these columns of length one."""
    rows = rows if without is None else rows - without @ (without.T @ rows)
    variances, axes = np.linalg.eigh(rows.T @ rows)
    kept = variances > _LEAST_LEFT
    return np.asarray(rows @ axes[:, kept] / np.sqrt(variances[kept]))


class _Changes:
    """The change of the frozen features, in two forms that are ready to fit."""

    def __init__(self, samples: Samples) -> None:
        self.steps = once_per_data(Steps.every, samples)

    @cached_property
    def forms(self) -> tuple[Ridge, Ridge]:
        """The change itself, and the products of its leading axes with theirs and the source's.

        The products are for changes whose look depends on the scene, such as a panning texture.
        """
        plain, products = self.steps.change, {}
        for split, rows in plain.rows.items():
            step, source = rows[:, :_PRODUCT_AXES], self.steps.source.rows[split][:, :_PRODUCT_AXES]
            one, other = np.triu_indices(step.shape[1])
            with_source = (step[:, :, None] * source[:, None]).reshape(len(step), -1)
            products[split] = np.hstack([step, step[:, one] * step[:, other], with_source])
        return plain, Ridge(products, by_column=True)

    @cached_property
    def _bases(self) -> tuple[Floats, Floats]:
        source = _basis(_pooled(self.steps.source, _SOURCE_AXES))
        return source, _basis(_pooled(self.steps.change, _WHOLE_AXES), source)

    def most_shared(self, code: Ridge) -> float:
        """The most of one direction that the change may explain, if all pairs show that it does.

        A weak link can be plain over all splits, where no fit finds it in one. This is Pillai's
        test of the code against the change, beyond the source. It gives 0 unless that rejects.
        """
        source, change = self._bases
        shared = change.T @ _basis(_pooled(code, _WHOLE_AXES), source)
        freedom = len(source) - source.shape[1] - 1
        found = freedom * np.sum(shared**2)
        if not shared.size or found <= chdtri(shared.size, _ERROR_RATE):
            return 0.0
        return float((np.sqrt(found - shared.size) + 2) ** 2 / freedom)


def _on_validation(items: BySplit) -> float:
    return float(items["val"][0].sum() / (items["val"][1].sum() or 1))


class Change:
    """How much of the code the change explains, beyond the source, where it explains most.

    One direction is taken, and not the whole code, so that noise beside an action does not hide
    it. The code is predicted from the change, and not the reverse, because an action can be a tiny
    part of how the features change. With r the code's ``response`` along that direction,

        change_share = 1 - error of r from source and change / error of r from the source.

    Directions are found on training pairs, and one is chosen on validation.
    """

    def __init__(self, samples: Samples) -> None:
        self._changes = once_per_data(_Changes, samples)
        self._steps = self._changes.steps

    def pairs(self) -> Indices:
        return self._steps.with_stills()

    def fit_shared(self) -> object:
        return self._steps.usable and self._changes.forms

    def _seen_in_training(self, left: Floats) -> float:
        """How much of one direction's variance the change explains, with each pair left out."""
        left, plain = left[:, :_WHOLE_AXES], self._changes.forms[0]
        errors = [np.sum((left - plain.left_out(left, each)) ** 2) for each in _TRAINING_PENALTIES]
        return float(np.clip(left.shape[1] * (1 - min(errors) / np.sum(left**2)), 0, 1))

    def _directions(self, white: Floats, left: Floats) -> Iterator[tuple[Ridge, Floats]]:
        """Forms of the change, each with a direction of the code that it adds much to."""
        for form in self._changes.forms:
            for penalty in _SEARCH_PENALTIES:
                shared = left.T @ form.left_out(white, penalty)
                yield form, np.linalg.eigh(shared + shared.T)[1][:, -1:]

    def _explained(self, form: Ridge, wanted: BySplit) -> dict[str, Floats]:
        """(2, n) for each held-out split: the error that the change removes, and the source's."""
        from_source = least_squares(self._steps.source.fits, wanted)
        left = {split: wanted[split] - from_source(split) for split in ("train", "val")}
        direct, added = (least_squares(form.fits, each) for each in (wanted, left))
        probe, guesses = Probe(wanted), []
        for with_source, fit in ((1, None), (0, direct), (1, added)):
            guess = {}
            for split in HELD_OUT:
                # A scene unlike any in training can send a linear prediction far astray.
                step = fit(split) * form.familiarity[split][:, None] if fit else 0
                guess[split] = (with_source * from_source(split) + step)[None]
            guesses.append(probe.bounded(guess))
        without, with_it, items = probe.blend(guesses[:1]), probe.blend(guesses), {}
        # The best of several directions gains on validation by chance too. That much is discounted.
        ratio = probe.unexplained(without) / max(probe.unexplained(with_it), 1e-12)
        shown = len(wanted["val"]) * (ratio - 1)
        kept = 1 - _BY_CHANCE / max(shown, _BY_CHANCE)
        for split in HELD_OUT:
            missed, step = wanted[split] - without[split][0], (with_it[split] - without[split])[0]
            before, after = energy(missed), energy(missed - kept * step)
            # Where the source leaves next to nothing, a share of that would be rounding error.
            floor = max(0.0, _LEAST_LEFT * energy(wanted[split]).mean() - before.mean())
            items[split] = np.stack([before - after, before + floor])
        return items

    def score(self, codes: Codes) -> Scores:
        scores, steps = Scores(), self._steps
        if not steps.usable:
            return scores
        code = steps.of(codes).response
        missed = could_be_missed(code)
        best: dict[str, Floats]
        best = {split: np.outer([0.0, 1.0], np.ones(len(steps.pairs[split]))) for split in HELD_OUT}
        if kept := min(_CODE_AXES, int((code.variances > _QUIETEST_AXIS).sum())):
            scale = np.sqrt(code.variances[:kept])
            white = {split: rows[:, :kept] / scale for split, rows in code.rows.items()}
            left = steps.source.beyond(white["train"])
            found = [
                self._explained(form, {split: rows @ direction for split, rows in white.items()})
                for form, direction in self._directions(white["train"], left)
            ]
            # A coarse quantiser seldom moves along any one direction, so it is tried whole too.
            whole = {split: rows[:, :_WHOLE_AXES] for split, rows in code.rows.items()}
            found.append(self._explained(self._changes.forms[0], whole))
            best = max(found, key=_on_validation)
            # Validation has the fewest pairs. What it barely shows and training does is left open.
            if (shown := _on_validation(best)) < _PLAINLY_THERE:
                missed += max(0.0, min(self._seen_in_training(left), _PLAINLY_THERE) - shown)
                missed = max(missed, min(self._changes.most_shared(code), _PLAINLY_THERE))
        fitted = {split: each_fit(items[None]) for split, items in best.items()}
        add_fitted(scores, CHANGE_SHARE, fitted, missed)
        return scores


class NearerTheTarget:
    """The least share of |z(a, b) - z(a, a)|^2 that goes if z(b, b) takes the place of z(a, a).

    A copy of the target has 1, however coarse it is and however seldom a step changes it. Noise, a
    copy of the source and a difference have 0.
    """

    def __init__(self, samples: Samples) -> None:
        pairs = once_per_data(Steps.every, samples).pairs
        self._pairs = np.concatenate([pairs[split] for split in HELD_OUT])

    def pairs(self) -> Indices:
        return distinct_pairs([self._pairs, *stills([self._pairs]), *stills([self._pairs], end=1)])

    def score(self, codes: Codes) -> Scores:
        scores, (a, b) = Scores(), self._pairs.T
        code = codes.flat(a, b)
        before, after = (energy(code - codes.flat(end, end)) for end in (a, b))
        # Less than this is the rounding of float32.
        if before.sum() > 1e-10 * energy(code).sum():
            left = after.sum() / before.sum()
            error = np.linalg.norm(after - left * before) / before.sum()
            scores.items[NEARER_THE_TARGET] = np.array([1 - left - _BY_CHANCE * error])
        return scores


TARGET_STILLS = MeasureSpec("target-stills", lambda samples, _: NearerTheTarget(samples))
CHANGE = MeasureSpec("change", lambda samples, _: Change(samples), every_level=True)
