"""What the questions about a trained code share: one number, set against a fixed threshold."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from lamaudit.core.arrays import Floats
from lamaudit.core.formatting import Format, percent, span
from lamaudit.core.index import Subject
from lamaudit.core.results import Finding, ScoredCell
from lamaudit.measures.headlines import HEADLINES, Headline
from lamaudit.measures.references import DIFFERENCE, TARGET_COPY
from lamaudit.models.objectives import Objective
from lamaudit.questions.question import ArmKey, Evidence, compare, what_would_help, with_effect
from lamaudit.stats.bootstrap import Resampling
from lamaudit.stats.effect import Effect, Interval

BLIND_TO_BACKGROUND = (
    "This uses no actions or labels, so it cannot tell an action from a moving background."
)
NO_BETTER = "The model does no better than"
FEWEST_PAIRS = {"train": 50, "val": 20}
"""With fewer pairs than these, a fit that finds nothing does not show that nothing is there."""

_BY_HAND = {
    DIFFERENCE: "a plain difference of the frozen features",
    TARGET_COPY: "a copy of the target",
}


def against(interval: Interval | None, threshold: float) -> str:
    """``yes`` if the whole interval is above the threshold, and ``no`` if it is all below."""
    if interval is None or interval[0] <= threshold <= interval[1]:
        return "unresolved"
    return "yes" if interval[0] > threshold else "no"


def real_arm(objective: Objective) -> Sequence[ArmKey]:
    """These questions need only the model that was trained on real pairs."""
    return [(objective.name, "real")]


@dataclass(frozen=True, eq=False)
class Reading:
    """One headline number of one subject, with its uncertainty.

    Attributes:
        shown: Writes a value of it.
    """

    headline: Headline
    subject: Subject
    evidence: Evidence
    resampling: Resampling
    effect: Effect
    shown: Format

    @classmethod
    def of(
        cls, name: str, subject: Subject, evidence: Evidence, shown: Format = percent
    ) -> Reading | None:
        """The subject's number on the test recordings; None if it was not measured."""
        headline, arm = HEADLINES[name], evidence.index.own(subject)
        if not arm or any(headline.items(cell.scores) is None for cell in arm.every_cell()):
            return None
        recordings = headline.recordings(evidence.samples())
        resampling = Resampling(recordings, evidence.settings.bootstrap_draws)
        effect = compare(
            arm, None, lambda cell: headline.resampled(cell.scores, resampling), resampling
        )
        assert effect is not None
        return cls(headline, subject, evidence, resampling, effect, shown)

    @property
    def value(self) -> str:
        """The number, as it is shown."""
        return self.shown(self.effect.mean)

    @property
    def with_interval(self) -> str:
        """The number, and its interval unless both ends would read the same as it."""
        if (ends := self.effect.interval()) is None:
            return f"{self.value} (no interval)"
        is_flat = {*map(self.shown, ends)} == {self.value}
        return self.value if is_flat else f"{self.value} (95% interval {span(ends, self.shown)})"

    def short_of(self, verdict: str, threshold: float) -> str:
        """A clause that says why the verdict is ``unresolved``; empty for any other."""
        if verdict != "unresolved":
            return ""
        if self._too_few_pairs():
            return ", from too few pairs to rely on"
        return f", which is not clearly above or below the threshold of {self.shown(threshold)}"

    def _value_of(self, cell: ScoredCell) -> float:
        return float(self.headline.resampled(cell.scores, self.resampling)[0])

    def _by_hand(self) -> dict[str, ScoredCell]:
        """The hand-built codes that have this number."""
        return {
            cell.key.family: cell
            for cell in self.evidence.cells
            if cell.key.family in _BY_HAND and self.headline.items(cell.scores) is not None
        }

    def scale(self) -> str:
        """A sentence that gives the hand-built codes' numbers."""
        found = self._by_hand().items()
        told = [
            f"{_BY_HAND[family]} gives {self.shown(self._value_of(cell))}" for family, cell in found
        ]
        return f"For scale, {', and '.join(told)}." if told else ""

    def against_difference(self, start: str = "") -> str:
        """A sentence on whether the model beats a difference of frozen features, pair for pair.

        Args:
            start: For a gain, the measure that it starts from. Codes start from different scores,
                so what is compared is the score that each reaches.
        """
        parts = [self.headline, *[replace(self.headline, name=start)] * bool(start)]

        def reached(cell: ScoredCell) -> Floats:
            each = [part.resampled(cell.scores, self.resampling) for part in parts]
            return np.asarray(np.sum(each, axis=0))

        if (difference := self._by_hand().get(DIFFERENCE)) is None:
            return ""
        theirs, arm = reached(difference), self.evidence.index.own(self.subject)
        lead = compare(arm, None, lambda cell: reached(cell) - theirs, self.resampling)
        assert lead is not None
        if self.shown(theirs[0] + lead.mean) == self.shown(theirs[0]) or lead.mean <= 0:
            how = NO_BETTER
        elif lead.decide() == "above":
            how = "The model does better than"
        else:
            how = "The model is not shown to beat"
        verb = "reaches" if start else "gives"
        return f"{how} {_BY_HAND[DIFFERENCE]}, which {verb} {self.shown(theirs[0])}."

    def _too_few_pairs(self) -> bool:
        samples, fewest = self.evidence.samples(), FEWEST_PAIRS.items()
        return any(len(self.headline.recordings(samples, split)) < n for split, n in fewest)

    def settled(self, verdict: str) -> str:
        """The verdict, except that too few pairs to fit on cannot give a ``no``."""
        return "unresolved" if verdict == "no" and self._too_few_pairs() else verdict

    def finding(
        self, verdict: str, threshold: float, sentences: Sequence[str], note: str
    ) -> Finding:
        """The finding of the question that is decided on this number."""
        if verdict == "unresolved":
            remedy = "There are too few training or validation pairs to fit on: add recordings."
            note = f"{remedy if self._too_few_pairs() else what_would_help(self.effect)} {note}"
        by_hand = {family: self._value_of(cell) for family, cell in self._by_hand().items()}
        finding = Finding(
            self.headline.question,
            verdict,
            self.subject.columns(self.headline.name),
            self.evidence.name(self.subject),
            " ".join(filter(None, sentences)),
            note=note.strip(),
            estimate_name=self.headline.title.lower(),
            details={"threshold": threshold, "hand_built": by_hand},
        )
        if self.subject.objective == "given":
            finding = replace(finding, **{**self.effect.finding_fields(), "seeds": 0})
        else:
            finding = with_effect(finding, self.effect)
        # Counting the seeds above zero says nothing about a threshold.
        return replace(finding, positive=None, sign_p=None)


def why_no_fit(evidence: Evidence) -> str | None:
    """Why nothing can be fitted and chosen on this data, if nothing can."""
    if len(evidence.samples().transitions("val")) < 2:
        return "There are no validation transitions on which to choose a fit."
    return None
