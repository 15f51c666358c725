"""The headline numbers of a code, for whatever ranks models or logs them.

Each is a ratio of sums over pairs, on the validation split and on the test split::

    headline = HEADLINES["transfer_share"]
    top, bottom = headline.items(cell.scores, "val")
    value, recordings = top.sum() / bottom.sum(), headline.recordings(samples, "val")

Validation also chose each probe's penalty, so its values are a little high: choose a model on
them, and report the test split's.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.hashing import random_stream
from lamaudit.core.results import Scores
from lamaudit.measures.content import (
    action_content,
    change,
    motion,
    moving,
    responses,
    shares,
)
from lamaudit.measures.content.readings import probed_transitions, transitions_with_motion
from lamaudit.measures.measure import MeasureSpec
from lamaudit.measures.samples import Samples
from lamaudit.stats.bootstrap import Resampling
from lamaudit.stats.effect import Interval


@dataclass(frozen=True)
class Headline:
    """One number about a code.

    Attributes:
        name: Its ``measure`` in ``results.csv``, where the row is the test split's.
        title: Its name for readers.
        measure: What computes it.
        needs: What it is missing without: ``actions`` (or labels), the ``motion`` of frames, or the
            model's own ``decoder``. One that needs none of them only describes a code.
        question: The question that is decided on it, if one is.
        most: What it cannot be above, and where its intervals end: 1 for a share or an R^2. A gain
            has no such bound, since it can start from below zero.
    """

    name: str
    title: str
    measure: MeasureSpec
    higher_is_better: bool = True
    needs: Literal["", "actions", "motion", "decoder"] = ""
    question: str = ""
    most: float = 1.0

    @property
    def needs_actions(self) -> bool:
        return self.needs == "actions"

    def items(self, scores: Scores, split: str = "test") -> Floats | None:
        """(2, n) each pair's numerator and denominator; None if it was not measured.

        The denominators are all zero for some constant codes, whose value is then 0.
        """
        return scores.items.get(self.name if split == "test" else f"{self.name}.{split}")

    def value(self, scores: Scores, split: str = "test") -> float | None:
        """The number itself; None if it was not measured."""
        if (items := self.items(scores, split)) is None:
            return None
        top, bottom = items.sum(axis=1)
        return float(top / bottom) if bottom > 0 else 0.0

    def resampled(self, scores: Scores, resampling: Resampling, as_found: bool = False) -> Floats:
        """(1 + draws,) the number on the test split, and in each resample of its recordings.

        The resamples also hold the noise of fitting. It is drawn alike for every model, so what
        their fits share, such as the draws of few labels, cancels in a difference.

        Args:
            as_found: Leave out what a fit on so few pairs could have missed.
        """
        items = self.items(scores)
        assert items is not None
        top, bottom = map(resampling.sums, items)
        values = top / np.where(bottom > 0, bottom, np.inf)
        parts = scores.items.get(f"{self.name}.fit", np.zeros(0))
        parts = parts * (np.arange(len(parts)) >= as_found)
        noise = random_stream("noise of fitting").standard_normal((len(parts), len(values) - 1))
        return np.asarray(values + np.append(0, parts @ noise))

    def missed(self, scores: Scores) -> float:
        """How much of the number a fit on so few pairs could have failed to find."""
        return 2 * float(scores.items.get(f"{self.name}.fit", [0])[0])

    def bounded(self, interval: Interval | None, estimate: float) -> Interval | None:
        """The interval, cut at ``most``. It is left whole around an estimate that is above that."""
        if interval is None or estimate > self.most:
            return interval
        return interval[0], min(interval[1], self.most)

    def recordings(self, samples: Samples, split: str = "test") -> Indices:
        """(n,) the independent recording of each item, which is the same for every model."""
        dataset = samples.dataset
        if self.needs == "decoder":
            sources = responses.decoded_sources(dataset, split)
            return np.asarray(dataset.recording_group[dataset.state_recording[sources]])
        chosen = {"actions": probed_transitions, "motion": transitions_with_motion}.get(self.needs)
        return np.asarray(
            dataset.group[chosen(samples, split) if chosen else samples.probed(split)]
        )


def _of_actions(name: str, title: str, measure: MeasureSpec, question: str = "") -> Headline:
    return Headline(name, title, measure, needs="actions", question=question)


def _of_copying(name: str, title: str, question: str = "") -> Headline:
    return Headline(name, title, shares.SHARES, higher_is_better=False, question=question)


def _of_probe(name: str, title: str, question: str = "") -> Headline:
    return _of_actions(name, title, action_content.ACTION_CONTENT, question)


def _of_motion(name: str, title: str) -> Headline:
    return Headline(name, title, motion.MOTION, needs="motion")


def _of_decoder(name: str, title: str) -> Headline:
    return Headline(name, title, responses.RESPONSES, needs="decoder")


def _unbounded(headline: Headline) -> Headline:
    return replace(headline, most=math.inf)


_ALL = (
    Headline(change.CHANGE_SHARE, "Change share", change.CHANGE, question="informative"),
    _of_copying(shares.STATE_SHARE, "State share", "leakage"),
    _unbounded(_of_probe(action_content.ACTION_GAIN, "Action gain", "action-content")),
    _of_actions(shares.TRANSFER_SHARE, "Transfer share", shares.SHARES, "transfer"),
    _unbounded(_of_copying(shares.STILL_SHARE, "Still-frame share")),
    _of_copying(shares.CUT_COPYING, "Copying across a scene cut"),
    _of_probe(action_content.LINEAR, "Linear probe"),
    _of_probe(action_content.NONLINEAR, "Nonlinear probe"),
    _of_probe(action_content.FEW_LABELS, f"Probe from {action_content.FEW} labels"),
    _of_motion(motion.MOTION_PROBE, "Motion probe"),
    _unbounded(_of_motion(motion.MOTION_GAIN, "Motion gain")),
    _of_motion(motion.MOTION_SHARE, "Motion share"),
    _of_motion(motion.MOTION_LINEAR, "Linear motion probe"),
    _of_motion(motion.MOTION_FEW_LABELS, f"Motion probe from {action_content.FEW} pairs"),
    _of_decoder(responses.OWN_GAIN, "Own decoder's gain"),
    _unbounded(_of_decoder(responses.OWN_GAIN_LOST, "Own decoder's loss with another code")),
)

MOVING_STATE = _of_copying(moving.MOVING_STATE_SHARE, "Moving state share")
"""It is measured on the test split alone, so nothing is ranked by it."""

HEADLINES = {headline.name: headline for headline in _ALL}
"""Every headline by its name, those of the four questions first."""

RANKING = {name: headline for name, headline in HEADLINES.items() if headline.needs}
"""Those that can rank models, the highest first. The others did not predict a policy's success."""
