"""Whether a code says how the scene changed."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.results import Scores
from lamaudit.measures.codes import Codes, distinct_pairs
from lamaudit.measures.content.steps import (
    HELD_OUT,
    Steps,
    centred,
    energy,
    response,
    still_codes,
    stills,
)
from lamaudit.measures.fitting.ridge import BySplit, Ridge, least_squares, promising
from lamaudit.measures.measure import MeasureSpec, add_ratio, once_per_data
from lamaudit.measures.samples import Samples

CHANGE_SHARE = "change_share"

_CODE_AXES, _WHOLE_AXES, _PRODUCT_AXES = 128, 16, 10
_SEARCH_PENALTIES = (1.0, 1e-3)
_LEAST_LEFT = 0.01


class _Changes:
    """The change of the frozen features, in two forms that are ready to fit."""

    def __init__(self, samples: Samples) -> None:
        self.steps = once_per_data(Steps, samples)

    @cached_property
    def forms(self) -> tuple[Ridge, Ridge]:
        """The change itself, and the products of its leading axes with theirs and the source's.

        The products are for changes whose look depends on the scene, such as a panning texture.
        """
        plain, products = Ridge(self.steps.changes()), {}
        for split, rows in plain.rows.items():
            step, source = rows[:, :_PRODUCT_AXES], self.steps.source.rows[split][:, :_PRODUCT_AXES]
            one, other = np.triu_indices(step.shape[1])
            with_source = (step[:, :, None] * source[:, None]).reshape(len(step), -1)
            products[split] = np.hstack([step, step[:, one] * step[:, other], with_source])
        return plain, Ridge(products)


def _blended_errors(guesses: BySplit, wanted: BySplit, split: str, used: int) -> Floats:
    """(n,) the errors of a weighted sum of the first ``used`` guesses, weighted on validation.

    Each half of the validation pairs gets the other half's weights, so that noise gains nothing.
    """
    every = np.arange(len(wanted["val"]))
    halves = np.array_split(every, 2)
    errors = []
    for fitted, scored in [halves[::-1], halves] if split == "val" else [(every, slice(None))]:
        stacked = guesses["val"][fitted, :, :used].reshape(-1, used)
        weights = np.linalg.lstsq(stacked, wanted["val"][fitted].ravel(), 1e-6)[0]
        errors.append(energy(wanted[split][scored] - guesses[split][scored, :, :used] @ weights))
    return np.concatenate(errors)


class Change:
    """How much of the code the change explains, beyond the source, where it explains most.

    One direction is taken, and not the whole code, so that noise beside an action does not hide
    it. The code is predicted from the change, and not the reverse, because an action can be a tiny
    part of how the features change. With r the code's ``response`` along that direction,

        change_share = 1 - error of r from source and change / error of r from the source.

    Directions are found on training pairs, and one is chosen on validation. The share is zero
    unless the change is ``promising`` there.
    """

    def __init__(self, samples: Samples) -> None:
        self._changes = once_per_data(_Changes, samples)
        self._steps = self._changes.steps

    def pairs(self) -> Indices:
        steps = list(self._steps.pairs.values()) if self._steps.usable else []
        return distinct_pairs(steps + stills(steps))

    def _directions(self, white: Floats) -> Iterator[tuple[Ridge, Floats]]:
        """Forms of the change, each with a direction of the code that it adds much to."""
        left = white - self._steps.source.left_out(white, _SEARCH_PENALTIES[0])
        for form in self._changes.forms:
            for penalty in _SEARCH_PENALTIES:
                shared = left.T @ form.left_out(white, penalty)
                yield form, np.linalg.eigh(shared + shared.T)[1][:, -1:]

    def _explained(self, form: Ridge, wanted: BySplit) -> dict[str, Floats]:
        """(2, n) for each held-out split: the error that the change removes, and the source's."""
        from_source = least_squares(self._steps.source.fits, wanted)
        left = {split: wanted[split] - from_source(split) for split in ("train", "val")}
        fits = [from_source, *(least_squares(form.fits, each) for each in (wanted, left))]
        guesses = {split: np.stack([fit(split) for fit in fits], axis=-1) for split in HELD_OUT}
        # A scene unlike any in training can send a linear prediction far astray.
        low, high = (end(wanted["train"], axis=0)[:, None] for end in (np.min, np.max))
        for split, guess in guesses.items():
            guess.clip(low, high, out=guess)
            guess[..., 1:] *= form.familiarity[split][:, None, None]
        items = {}
        for split in HELD_OUT:
            before, after = (_blended_errors(guesses, wanted, split, used) for used in (1, 3))
            # Where the source leaves next to nothing, a share of that would be rounding error.
            floor = max(0.0, _LEAST_LEFT * energy(wanted[split]).mean() - before.mean())
            items[split] = np.stack([before - after, before + floor])
        return items

    def score(self, codes: Codes) -> Scores:
        scores, steps = Scores(), self._steps.pairs
        if not self._steps.usable:
            return scores
        code = Ridge(response(centred(codes, steps), still_codes(codes, steps)))
        kept = min(_CODE_AXES, int((code.variances > 1e-6).sum()))
        scale = np.sqrt(code.variances[:kept])
        white = {split: rows[:, :kept] / scale for split, rows in code.rows.items()}
        found = [
            self._explained(form, {split: rows @ direction for split, rows in white.items()})
            for form, direction in (self._directions(white["train"]) if kept else ())
        ]
        # A coarse quantiser seldom moves along any one direction, so the code is tried whole too.
        whole = {split: rows[:, :_WHOLE_AXES] for split, rows in code.rows.items()}
        found += [self._explained(self._changes.forms[0], whole)] if kept else []
        clear = [
            items for items in found if promising(items["val"][1], -np.subtract(*items["val"]))
        ]
        nothing = {split: np.outer([0.0, 1.0], np.ones(len(steps[split]))) for split in HELD_OUT}
        best = max(clear, key=lambda items: np.divide(*items["val"].sum(axis=1)), default=nothing)
        add_ratio(scores, CHANGE_SHARE, best)
        return scores


CHANGE = MeasureSpec("change", lambda samples, _: Change(samples), every_level=True)
