"""What the questions about a trained code share: one number, set against a fixed threshold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lamaudit.core.arrays import Floats
from lamaudit.core.formatting import Format, percent, span
from lamaudit.core.index import Subject
from lamaudit.core.results import Finding, Role, ScoredCell
from lamaudit.measures.content.action_content import ACTION_GAIN
from lamaudit.measures.fitting.probe import FEWEST_FOR_NETWORKS
from lamaudit.measures.headlines import Headline
from lamaudit.measures.references import DIFFERENCE, TARGET_COPY
from lamaudit.questions.question import Evidence, compare, what_would_help, with_effect, worded
from lamaudit.stats.bootstrap import Resampling
from lamaudit.stats.effect import Effect, Interval

BLIND_TO_BACKGROUND = (
    "This uses no actions or labels, so it cannot tell an action from a moving background."
)
FEWEST_PAIRS = {"train": 50, "val": 20}
"""With fewer pairs than these, a fit that finds nothing does not show that nothing is there."""

_BY_HAND = {DIFFERENCE: "a plain {} difference", TARGET_COPY: "a copy of the target"}


def differenced(*encoders: str | None) -> str:
    """What the plain difference is named after, on data with these encoders."""
    return "pixel" if set(encoders) == {"pixels"} else "feature"


def baseline_name(cell: ScoredCell) -> str:
    """A hand-built code in words, as the table of models has it."""
    return _BY_HAND[cell.key.family].format(differenced(cell.key.encoder))


def against(interval: Interval | None, threshold: float) -> str:
    """``yes`` if the whole interval is above the threshold, and ``no`` if it is all below."""
    if interval is None or interval[0] <= threshold <= interval[1]:
        return "unresolved"
    return "yes" if interval[0] > threshold else "no"


@dataclass(frozen=True, eq=False)
class Reading:
    """One headline number of one subject, with its uncertainty.

    Attributes:
        as_found: ``effect`` without what a fit could have missed. A probe's score on held-out
            recordings is at most the truth, so only the interval's upper end needs that.
        shown: Formats a value of it.
    """

    headline: Headline
    subject: Subject
    evidence: Evidence
    resampling: Resampling
    effect: Effect
    as_found: Effect
    threshold: float
    shown: Format

    @classmethod
    def of(
        cls,
        headline: Headline,
        threshold: float,
        subject: Subject,
        evidence: Evidence,
        shown: Format = percent,
    ) -> Reading | None:
        """The subject's number on the test recordings; None if it was not measured."""
        arm = evidence.index.own(subject)
        if not arm or any(headline.items(cell.scores) is None for cell in arm.every_cell()):
            return None
        recordings = headline.recordings(evidence.samples())
        resampling = Resampling(recordings, evidence.settings.bootstrap_draws)

        def effect(as_found: bool) -> Effect:
            resampled = partial(headline.resampled, resampling=resampling, as_found=as_found)
            found = compare(arm, None, lambda cell: resampled(cell.scores), resampling)
            assert found is not None
            return found

        # A poor fit of the action makes the state share too high, and not too low.
        both = effect(False), effect(headline.higher_is_better)
        return cls(headline, subject, evidence, resampling, *both, threshold, shown)

    def _joined(self, lower: Interval | None, upper: Interval | None) -> Interval | None:
        """The lower end of one interval and the upper end of another, within the number's bound."""
        return self.headline.bounded(lower and upper and (lower[0], upper[1]), self.effect.mean)

    @property
    def interval(self) -> Interval | None:
        """The 95% interval of the number."""
        return self._joined(self.as_found.interval(), self.effect.interval())

    @property
    def verdict(self) -> str:
        """Where the interval lies. Too few pairs to fit on cannot give a ``no``."""
        found = against(self.interval, self.threshold)
        return "unresolved" if found == "no" and self._too_few_pairs() else found

    @property
    def with_interval(self) -> str:
        """The number, and its interval unless both ends would read the same as it."""
        value = self.shown(self.effect.mean)
        if (ends := self.interval) is None:
            return f"{value} (no interval)"
        is_flat = {*map(self.shown, ends)} == {value}
        return value if is_flat else f"{value} (95% interval {span(ends, self.shown)})"

    def _value_of(self, cell: ScoredCell) -> float:
        return float(self.headline.resampled(cell.scores, self.resampling)[0])

    def _by_hand(self) -> dict[str, ScoredCell]:
        """The hand-built codes that have this number."""
        return {
            cell.key.family: cell
            for cell in self.evidence.cells
            if cell.key.family in _BY_HAND and self.headline.items(cell.scores) is not None
        }

    def scale(self, opening: str = "For scale") -> str:
        """A sentence that gives the hand-built codes' numbers."""
        found = self._by_hand().values()
        told = [f"{baseline_name(cell)} gives {self.shown(self._value_of(cell))}" for cell in found]
        return f"{opening}, {', and '.join(told)}." if told else ""

    def against_difference(self, start: str = "") -> tuple[str, str]:
        """A sentence on whether the model beats a difference of frozen features, pair for pair.

        The second result repeats it where a user must hear it at once, and is otherwise empty.

        Args:
            start: For a gain, the measure that it starts from. Codes start from different scores,
                so what is compared is the score that each reaches.
        """
        parts = [self.headline, *[replace(self.headline, name=start)] * bool(start)]

        def reached(cell: ScoredCell) -> Floats:
            each = [part.resampled(cell.scores, self.resampling) for part in parts]
            return np.asarray(np.sum(each, axis=0))

        if (difference := self._by_hand().get(DIFFERENCE)) is None:
            return "", ""
        theirs, arm = reached(difference), self.evidence.index.own(self.subject)
        lead = compare(arm, None, lambda cell: reached(cell) - theirs, self.resampling)
        assert lead is not None
        verb = "whose R² reaches" if start else "which gives"
        baseline = f"{baseline_name(difference)}, {verb} {self.shown(theirs[0])}"
        looks_equal = self.shown(theirs[0] + lead.mean) == self.shown(theirs[0])
        if looks_equal or lead.mean <= 0:
            how = "worse" if lead.decide() == "below" and not looks_equal else "no better"
            sentence = f"On this measure the model does {how} than {baseline}."
            return sentence, "" if self.verdict == "no" else sentence
        how = "does better than" if lead.decide() == "above" else "is not shown to beat"
        return f"The model {how} {baseline}.", ""

    def _too_few_pairs(self) -> bool:
        samples, fewest = self.evidence.samples(), dict(FEWEST_PAIRS)
        # Without networks, a gain that needs the scene is missed, unless the code adds no input.
        if self.headline.name == ACTION_GAIN and self.interval != (0, 0):
            fewest["train"] = FEWEST_FOR_NETWORKS
        return any(len(self.headline.recordings(samples, at)) < n for at, n in fewest.items())

    def finding(
        self,
        verdict: str,
        headline: str,
        sentences: Sequence[str],
        note: str = "",
        caution: str = "",
        **details: object,
    ) -> Finding:
        """The finding of the question that is decided on this number.

        Args:
            headline: The answer with its number, and no full stop.
            sentences: The rest of the summary.
            caution: One of those that must also be shown beside the headline.
            details: More for the finding's ``details``.
        """
        if verdict == "unresolved" and self._too_few_pairs():
            headline += ", from too few pairs to rely on"
            note = (
                f"There are too few training or validation pairs to fit on: add recordings. {note}"
            )
        elif verdict == self.verdict == "unresolved":
            threshold = self.shown(self.threshold)
            headline += f", which is not clearly above or below the threshold of {threshold}"
            note = f"{what_would_help(self.effect)} {note}"
        by_hand = {family: self._value_of(cell) for family, cell in self._by_hand().items()}
        finding = Finding(
            self.headline.question,
            verdict,
            self.subject.columns(self.headline.name),
            self.evidence.name(self.subject),
            **worded(f"{headline}.", *sentences),
            note=note.strip(),
            estimate_name=self.headline.title.lower(),
            details={"threshold": self.threshold, "hand_built": by_hand, "caution": caution}
            | details,
        )
        if self.subject.role is Role.GIVEN:
            finding = replace(finding, **{**self.effect.finding_fields(), "seeds": 0})
        else:
            finding = with_effect(finding, self.effect)
        finding = replace(
            finding,
            interval=self.interval,
            seed_interval=self.headline.bounded(finding.seed_interval, self.effect.mean),
            recording_interval=self._joined(
                self.as_found.sampling_interval(), self.effect.sampling_interval()
            ),
        )
        # Counting the seeds above zero says nothing about a threshold.
        return replace(finding, positive=None, sign_p=None)


def why_no_fit(evidence: Evidence) -> str | None:
    """Why nothing can be fitted and chosen on this data, if nothing can."""
    if len(evidence.samples().probed("val")) < 2:
        return "There are no validation transitions on which to choose a fit."
    return None
