"""Whether the action can be read from a code, and whether the code is mostly the action."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.results import Scores
from lamaudit.measures.codes import Codes, distinct_pairs
from lamaudit.measures.content.probes import ProbeData, explained, gained, least_error
from lamaudit.measures.content.steps import HELD_OUT, centred, energy, response, still_codes, stills
from lamaudit.measures.fitting.ridge import (
    Fit,
    Ridge,
    least_squares,
    promising,
    standardised,
    with_bumps,
)
from lamaudit.measures.measure import MeasureSpec, add_ratio, once_per_data
from lamaudit.measures.samples import Samples
from lamaudit.measures.targets import Labels

ACTION_GAIN, WITHOUT_TARGET = "action_gain", "action_without_target"
TRANSFER_SHARE = "transfer_share"

_BUMP_WIDTHS = (1.0, 0.15)


def _with_stills(data: ProbeData) -> Indices:
    steps = list(data.steps.values()) if data.targets else []
    return distinct_pairs(steps + stills(steps))


class ActionGain:
    """What the code adds to all that is known without the target.

    ``action_without_target`` is the score of the linear probe from the source's frozen features
    and the code z(a, a) of the still source. ``action_gain`` is what it gains with z(a, b) in that
    code's place. So a code of the source alone gains nothing, even if it shows the pose better
    than the frozen features do. The gain is zero unless it is ``promising`` on
    validation. The score is R^2 on standardised actions, or balanced accuracy on labels.
    """

    def __init__(self, samples: Samples) -> None:
        self._data = once_per_data(ProbeData, samples)

    def pairs(self) -> Indices:
        return _with_stills(self._data)

    def score(self, codes: Codes) -> Scores:
        scores, data = Scores(), self._data
        if not data.targets:
            return scores
        target, without = data.targets[-1], data.closest_from_source[-1]
        still = still_codes(codes, data.steps)
        if still["train"].any():
            _, alone, joint = data.probes(Ridge(still, target.weights))
            without = least_error(target, without, alone[-1], joint[-1])
        _, alone, joint = data.of_code(codes)
        both = least_error(target, alone[-1], joint[-1])
        if not promising(*(target.errors("val", probe["val"]) for probe in (without, both))):
            both = without
        add_ratio(scores, WITHOUT_TARGET, explained(target, without))
        add_ratio(scores, ACTION_GAIN, gained(target, both, without))
        return scores


class _ActionInputs:
    """The actions or labels as the inputs of a regression."""

    def __init__(self, samples: Samples) -> None:
        self.data = once_per_data(ProbeData, samples)

    @cached_property
    def _forms(self) -> list[Ridge]:
        target = self.data.targets[-1]
        if isinstance(target, Labels):
            return [Ridge(target.true)]
        actions = standardised(target.true)
        return [Ridge(actions), *(Ridge(with_bumps(actions, width)) for width in _BUMP_WIDTHS)]

    def fits(self, wanted: Floats) -> list[Fit]:
        """Linear fits of the training values, and then nonlinear ones."""
        return [fit for form in self._forms for fit in form.fits(wanted)]


class Transfer:
    """The share of the code's variance that is the same function g of the action in any scene.

        transfer_share = 1 - |z(a, b) - g(action)|^2 / Var z(a, b)

    g is fitted to the code's ``response``, and so to what the action adds to a still frame. A code
    of the pose then earns nothing from an action that goes with the pose. The share is below zero
    where g does worse than the mean code.
    """

    def __init__(self, samples: Samples) -> None:
        self._actions = once_per_data(_ActionInputs, samples)

    def pairs(self) -> Indices:
        return _with_stills(self._actions.data)

    def score(self, codes: Codes) -> Scores:
        scores, data = Scores(), self._actions.data
        if not data.targets:
            return scores
        code = centred(codes, data.steps)
        fit = least_squares(self._actions.fits, response(code, still_codes(codes, data.steps)))
        items = {}
        for split in HELD_OUT:
            variance = energy(code[split])
            items[split] = np.stack([variance - energy(code[split] - fit(split)), variance])
        add_ratio(scores, TRANSFER_SHARE, items)
        return scores


ACTION_CONTENT = MeasureSpec(
    "action-gain", lambda samples, _: ActionGain(samples), every_level=True
)
TRANSFER = MeasureSpec("transfer", lambda samples, _: Transfer(samples), every_level=True)
