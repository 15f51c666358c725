"""The rule that picks one of several models. It reads scores, and knows nothing of reports.

Each model is judged beside a constant code, and never beside the others, so a model that does not
lead changes nothing.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from lamaudit.core.results import Scores
from lamaudit.measures.content.action_content import ACTION_GAIN, FEW_LABELS, ActionContent
from lamaudit.measures.content.copies import COPY
from lamaudit.measures.content.motion import (
    MOTION_FEW_LABELS,
    MOTION_GAIN,
    MOTION_PROBE,
    MotionContent,
)
from lamaudit.measures.content.responses import OWN_GAIN
from lamaudit.measures.content.shares import CUT_COPYING, STATE_SHARE
from lamaudit.measures.headlines import HEADLINES
from lamaudit.stats.bootstrap import Resampling

DEFAULT_MEASURES = ((FEW_LABELS, ACTION_GAIN), (MOTION_FEW_LABELS, MOTION_GAIN), (OWN_GAIN,))
"""What ranks the models: with actions or labels, with frames alone, and with features alone.

The rule in benchmarks/predicting_success chose the first of each."""
WITH_ABSOLUTE_ACTIONS = (ACTION_GAIN,)
"""From the code alone, a goal position is read from a leak of the pose, and never from a step."""

MARGIN = 0.02
"""The least lead over a constant code that counts."""
ENOUGH = 0.25
"""With this lead from the code alone, no gain with the scene counts for more."""
SOME_STATE, LEAK = 0.1, 0.25
"""The state shares above which a score may be the pose's, and above which a code leaks."""

_COST_OF_FEW = 0.15
"""The share of the unexplained variance that a fit of five weights on 32 labels loses."""

_PROBES = {"actions": ActionContent.names, "motion": MotionContent.names}
_GAINS = {names.gain for names in _PROBES.values()}
_FEW = {names.few_labels for names in _PROBES.values()}

Resamplings = Callable[[str], Resampling]
"""The bootstrap of the test recordings, for the items of the measure with a given name."""


@dataclass(frozen=True, eq=False)
class Candidate:
    """A model's scores, and those of a constant code on the same pairs."""

    scores: Scores
    constant: Scores

    def has(self, by: str) -> bool:
        """Whether it has a validation score on this measure."""
        return HEADLINES[by].items(self.scores, "val") is not None

    def floor(self, by: str, split: str) -> float:
        """The score to beat. A constant that is fitted to few labels has an R^2 below 0."""
        return max(HEADLINES[by].value(self.constant, split) or 0, 0)

    def lead(self, by: str, split: str = "val") -> float:
        """Its score minus the constant's."""
        return (HEADLINES[by].value(self.scores, split) or 0) - self.floor(by, split)

    def clears(self, by: str) -> bool:
        """Whether it leads the constant by the margin, on validation and on test."""
        return self.has(by) and min(self.lead(by), self.lead(by, "test")) >= MARGIN

    def beats_constant(self, by: str, resamplings: Resamplings) -> bool:
        """Whether it ``clears`` the constant, by more than the test recordings differ (95%).

        Where its score may be the pose's, so must its gain: a pose is read in every recording.
        """
        if not self.clears(by):
            return False
        names = _PROBES.get(HEADLINES[by].needs)
        if names and self.may_be_the_pose(by) and not self.beats_constant(names.gain, resamplings):
            return False
        headline, resampling = HEADLINES[by], resamplings(by)
        lead = headline.resampled(self.scores, resampling, as_found=True)
        if self.floor(by, "test") > 0:
            lead = lead - headline.resampled(self.constant, resampling)
        # The ratio and its numerator have one sign. A recording with wild actions blurs the first,
        # and recordings that are read alike but move unequally blur the second.
        items = headline.items(self.scores)
        assert items is not None
        forms = (lead, lead * resampling.means(items[1]))
        intervals = (resampling.effect({"": form}).interval() for form in forms)
        return any(ends is not None and ends[0] > 0 for ends in intervals)

    def _share(self, measure: str) -> float:
        return HEADLINES[measure].value(self.scores, "val") or 0

    @property
    def is_copy(self) -> bool:
        """Whether the code is little else than one of its two frames."""
        return self._share(CUT_COPYING) > COPY

    def is_barred(self, by: str) -> bool:
        """Whether it would score on this measure only for carrying the state.

        A pose tells a probe much, so a code that leaks must add something to the source. Where no
        action or motion can show that, a copy is barred: nothing tells a decoder more.
        """
        if (names := _PROBES.get(HEADLINES[by].needs)) and self.has(names.gain):
            leaks = self.is_copy or self._share(STATE_SHARE) > LEAK
            return leaks and not self.clears(names.gain)
        return self.is_copy

    def _merit_of_gain(self, by: str) -> float:
        copying = max(self._share(CUT_COPYING), self._share(STATE_SHARE))
        counts = float(np.interp(copying, (COPY, 1), (1, 0.25)))
        gain = counts * self.lead(by)
        return gain / (1 + (1 / ENOUGH - 1) * max(gain, 0))

    def may_be_the_pose(self, by: str) -> bool:
        """Whether some of its score from the code alone is not counted, for carrying the state."""
        return by in (*_FEW, MOTION_PROBE) and self._most_without_pose(by) < self.lead(by)

    def _most_without_pose(self, by: str) -> float:
        """The most that its score from the code alone counts for, by what it adds to the source.

        For a copy that is the merit of its gain, unless it shows an action that the source does
        not. For a partial copy it is about what a code without the pose would score: its gain as a
        share of what the source leaves open, less what a fit on few labels loses.
        """
        names, state = _PROBES[HEADLINES[by].needs], self._share(STATE_SHARE)
        known = replace(HEADLINES[by], name=names.without_target).value(self.scores, "val") or 0
        if state > COPY or (self.is_copy and self.lead(by) < known):
            return self._merit_of_gain(names.gain)
        if state <= SOME_STATE:
            return np.inf
        added = self.lead(names.gain) / max(1 - known, MARGIN)
        cost = _COST_OF_FEW * (by in _FEW) * (1 - added)
        return max(added - cost, self._merit_of_gain(names.gain))

    def merit(self, by: str) -> float:
        """What it is chosen on: its validation score, on one scale for both default measures.

        A gain g counts as g / (1 + 3 g): nearly in full while it is small, and never as more than
        ``ENOUGH``. A copy of the target gains all that the frames allow, with nothing learned, so
        its gain is first cut, to a quarter for an exact copy.
        """
        lead = self.lead(by)
        if self.is_barred(by):
            return min(lead, 0)
        if by in _GAINS:
            return self._merit_of_gain(by)
        return self._most_without_pose(by) if self.may_be_the_pose(by) else lead


def default_measures(candidates: Iterable[Candidate], wanted: Sequence[str] = ()) -> list[str]:
    """The measures that rank these models by default; none if none was taken.

    Args:
        wanted: The group of ``DEFAULT_MEASURES`` for the data. By default, the first one taken.
    """
    listed = list(candidates)

    def is_taken(by: str) -> bool:
        # A model must not win for being the only one with a decoder.
        have = [one.has(by) for one in listed]
        return any(have) and (all(have) or HEADLINES[by].needs != "decoder")

    groups = [wanted] if wanted else DEFAULT_MEASURES
    return next(filter(None, (list(filter(is_taken, group)) for group in groups)), [])


class Pick(NamedTuple):
    """The outcome of the rule.

    Attributes:
        by: The measure that ranks the models.
        contenders: The models that could be best by it, from the highest merit down.
        best: The first of them, if the test recordings show that it beats a constant code.
    """

    by: str
    contenders: list[str]
    best: str | None


def _pick_by(by: str, candidates: Mapping[str, Candidate], resamplings: Resamplings) -> Pick:
    contenders = [
        name for name, one in candidates.items() if one.clears(by) and not one.is_barred(by)
    ]
    contenders.sort(key=lambda name: -candidates[name].merit(by))
    # The runner-up never stands in: it would win for having a narrower interval.
    is_shown = bool(contenders) and candidates[contenders[0]].beats_constant(by, resamplings)
    return Pick(by, contenders, contenders[0] if is_shown else None)


def pick(
    candidates: Mapping[str, Candidate], measures: Sequence[str], resamplings: Resamplings
) -> Pick:
    """Choose on validation, and confirm on test that the choice beats a constant code.

    Args:
        measures: One measure, or the two defaults. The second then ranks where its leader has more
            merit, or where the first finds little and cannot confirm it.
    """

    def merit(found: Pick) -> float:
        return candidates[found.contenders[0]].merit(found.by) if found.contenders else 0

    first, *others = (_pick_by(by, candidates, resamplings) for by in measures)
    for other in others:
        finds_nothing = first.best is None and merit(first) < ENOUGH
        if merit(other) > merit(first) or (finds_nothing and other.best is not None):
            return other
    return first
