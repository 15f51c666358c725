"""What a question is, the evidence that it reads, and what all findings say alike."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np

from lamaudit.core.arrays import Floats
from lamaudit.core.index import Arm, Index, ModelKey, Subject
from lamaudit.core.results import Finding, Role, ScoredCell
from lamaudit.measures.content.readings import probed_transitions
from lamaudit.measures.measure import MeasureSpec
from lamaudit.measures.references import FEATURES, SWAP, TARGET_COPY
from lamaudit.measures.samples import Samples
from lamaudit.measures.settings import ScoringSettings
from lamaudit.models.objectives import Objective
from lamaudit.pairing.pairings import Pairings
from lamaudit.stats import FULL_SEEDS
from lamaudit.stats.bootstrap import Resampling
from lamaudit.stats.effect import Effect, as_ratio

ArmKey = tuple[str, str]
"""An arm's objective, and the pairing that it is trained on."""

UNTRAINED: ArmKey = (Role.UNTRAINED.value, "")
BASELINE: ArmKey = ("unconstrained", "real")
ON_WRONG_PAIRS = "trained on wrongly paired frames"
"""Destroyed pairings, in words that need no definition."""
HOW_TO_RETRAIN = "Audit the training with `lamaudit run --recipe`, or with `lamaudit plan`."


@dataclass(frozen=True, eq=False)
class Evidence:
    """All that a question may read on one data set.

    Attributes:
        cells: The first code level of every scored cell, hand-built codes included.
    """

    cells: Sequence[ScoredCell]
    pairings: Pairings
    settings: ScoringSettings
    _resamplings: dict[tuple[str, str], Resampling] = field(default_factory=dict)

    @cached_property
    def index(self) -> Index:
        """The cells, sorted by model and arm."""
        return Index.of_cells(self.cells)

    @cached_property
    def features(self) -> ScoredCell | None:
        """What the measures give on the frozen features, with no model."""
        return next((cell for cell in self.cells if cell.key.family == FEATURES), None)

    @cached_property
    def hand_built(self) -> list[ScoredCell]:
        """The codes that were built by hand, to give the models' errors a scale."""
        references = (cell for cell in self.cells if cell.key.role is Role.REFERENCE)
        return [cell for cell in references if cell.key.family not in (FEATURES, SWAP, TARGET_COPY)]

    @property
    def is_of_given_models(self) -> bool:
        """Whether the models came trained, and were only scored."""
        return bool(self.index.with_role(Role.GIVEN))

    def samples(self, rule: str = "") -> Samples:
        """The triples and transitions that were scored, by default under the data's own rule."""
        chosen = self.pairings.rule if not rule else "pre" if rule == "pre" else "post"
        return Samples.of(self.pairings, self.settings, 0, chosen)

    def resampling(
        self, subject: Subject, items: Literal["triples", "transitions", "probed"]
    ) -> Resampling:
        """The bootstrap over test recordings, for values of the sampled triples or transitions.

        The ``probed`` transitions leave out those that a probe of labels has no label for.
        """
        key = (subject.model.triple_rule, items)
        if key not in self._resamplings:
            samples = self.samples(subject.model.triple_rule)
            chosen = samples.starts("test") if items == "triples" else samples.transitions("test")
            if items == "probed":
                chosen = probed_transitions(samples, "test")
            groups = samples.dataset.group[chosen]
            self._resamplings[key] = Resampling(groups, self.settings.bootstrap_draws)
        return self._resamplings[key]

    def model_name(self, model: ModelKey) -> str:
        """A model on its data, in words."""
        name = model.family
        if model.state:
            family = "" if name == "additive" else f"{name} "
            name = f"the {model.state}-state {family}reference model"
        name += f", on {model.dataset}" + (f" with {model.encoder}" if model.encoder else "")
        rules = {cell.key.triple_rule for cell in self.cells if cell.key.role is not Role.REFERENCE}
        return name + (f", {model.triple_rule} triple rule" if len(rules) > 1 else "")

    def name(self, subject: Subject, detail: str = "") -> str:
        """Whose verdict it is, in words."""
        usual = subject.role is Role.GIVEN or subject.objective == "algebra"
        extras = ("" if usual else f"{subject.objective} objective", subject.variant, detail)
        listed, name = "; ".join(filter(None, extras)), self.model_name(subject.model)
        return f"{name} ({listed})" if listed else name


@dataclass(frozen=True)
class Question:
    """One question: its wording, what it needs, and how it is answered.

    Attributes:
        name: Its name in ``--questions`` and in ``report.json``.
        asks: The question, in one plain sentence.
        topic: The same in a few words, to follow "Not tested:".
        measures: The measures that it reads. It is answered wherever they were all taken.
        answer: The findings about one subject, the main one first; none if it does not apply.
        claims: For each verdict that settles something, what a paper may then say.
        checks: Measures that are taken whenever it is asked, and that only some verdicts need.
        arms: The arms to train for it, given one objective of ``--objectives``. By default, only
            the model itself, on real pairs.
        obstacle: Why these data or models cannot answer it, if they cannot.
        is_ratio: Its estimate is a ratio, for which no effect is 1 and not 0.
        yes_is_a_fault: A user hopes for ``no``, which the page's colours show.
        needs_a_code: Its verdict is withdrawn where a compared code is constant or mostly zero.
            Otherwise that is only said beside the verdict.
    """

    name: str
    asks: str
    topic: str
    measures: tuple[MeasureSpec, ...]
    answer: Callable[[Subject, Evidence], Iterable[Finding]]
    claims: Mapping[str, str]
    checks: tuple[MeasureSpec, ...] = ()
    arms: Callable[[Objective], Sequence[ArmKey]] = lambda objective: [(objective.name, "real")]
    obstacle: Callable[[Evidence], str | None] = lambda evidence: None
    is_ratio: bool = False
    yes_is_a_fault: bool = False
    needs_a_code: bool = False


def by_seed(arm: Arm, statistic: Callable[[ScoredCell], Floats]) -> dict[str, Floats]:
    """A statistic in each seed. Its realisations are averaged, and never counted as more seeds."""
    return {
        seed: np.mean([statistic(cell) for cell in cells], axis=0)
        for seed, cells in arm.cells.items()
    }


def complete_rows(rows: Iterable[Sequence[float]]) -> Floats:
    """(seeds, realisations) from each seed's values, without the seeds that lack some."""
    listed = list(rows)
    most = max(map(len, listed))
    return np.array([row for row in listed if len(row) == most])


def paired(
    one: Mapping[str, Floats], other: Mapping[str, Floats], resampling: Resampling
) -> Effect | None:
    """One result of ``by_seed`` minus another; None if they share no seed."""
    differences = {seed: one[seed] - other[seed] for seed in one if seed in other}
    return resampling.effect(differences) if differences else None


def compare(
    one: Arm, other: Arm | None, statistic: Callable[[ScoredCell], Floats], resampling: Resampling
) -> Effect | None:
    """One arm minus another, paired by seed; None if they share no seed.

    Args:
        other: None gives the first arm's own value, with its interval.
        statistic: A cell's number, as the methods of ``resampling`` return it.
    """
    own = by_seed(one, statistic)
    theirs = dict.fromkeys(own, np.zeros(1)) if other is None else by_seed(other, statistic)
    return paired(own, theirs, resampling)


def what_would_help(effect: Effect) -> str:
    """For an unresolved effect: more seeds, or more recordings?"""
    if effect.sampling_interval() is None:
        return "One test recording gives no interval: more recordings would help."
    by_seed, by_recording = (
        0 if ends is None else ends[1] - ends[0]
        for ends in (effect.seed_interval(), effect.sampling_interval())
    )
    by_realisation = 2 * effect.realisations.half_width(0.95) if effect.realisations else 0
    if by_realisation > max(by_seed, by_recording):
        return (
            "Most of the uncertainty is from how the draws of wrong pairs differ, so more "
            "--realisations would help."
        )
    if not by_seed and not by_recording:
        return "The models score alike everywhere, so neither more seeds nor recordings would help."
    wider = "seeds" if by_seed > by_recording else "recordings"
    return f"Most of the uncertainty is from how {wider} differ, so more {wider} would help."


def seed_caveat(seeds: int) -> str:
    """What few seeds mean for a verdict."""
    if seeds == 1:
        return "With one seed, this is conditional on these training runs."
    return f"With {seeds} seeds, this is a pilot." if seeds < FULL_SEEDS else ""


def worded(headline: str, *sentences: str) -> dict[str, Any]:
    """The ``headline`` of a ``Finding``, and the ``summary`` that starts with it."""
    return {"headline": headline, "summary": " ".join(filter(None, (headline, *sentences)))}


def with_effect(finding: Finding, effect: Effect, *, ratio: bool = False) -> Finding:
    """Fill in the estimate and its intervals; as ratios, if the effect is of logarithms."""
    by_seed = {seed: as_ratio(value) if ratio else value for seed, value in effect.by_seed.items()}
    return replace(
        finding,
        note=f"{finding.note} {seed_caveat(effect.n)}".strip(),
        details={**finding.details, "by_seed": by_seed, "pilot": effect.n < FULL_SEEDS},
        **effect.finding_fields(ratio=ratio),
    )
