"""Which of several trained models to pick: chosen on validation, and reported on test."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

from lamaudit.audit.cells import Cell
from lamaudit.audit.checkpoints import step_in_name, with_same_codes
from lamaudit.audit.comparison_notes import ABSOLUTE, caveat, what_would_decide
from lamaudit.audit.decoder_faults import decoder_faults
from lamaudit.audit.motion import defaults_for, why_no_motion
from lamaudit.audit.picking import (
    DEFAULT_MEASURES,
    WITH_ABSOLUTE_ACTIONS,
    Candidate,
    Pick,
    Resamplings,
    default_measures,
    pick,
)
from lamaudit.audit.prepare import Prepared
from lamaudit.core.arrays import Indices
from lamaudit.core.comparison import ComparedModel, Comparison, NoBest
from lamaudit.core.errors import InputError, unknown_name
from lamaudit.core.index import Subject
from lamaudit.core.notices import WARNINGS, Severity
from lamaudit.core.results import Role, ScoredCell, Scores, variant_parts
from lamaudit.data.dataset import Dataset
from lamaudit.data.transitions.splits import may_have_seen_validation
from lamaudit.measures.headlines import HEADLINES, RANKING
from lamaudit.measures.measure import MeasureSpec
from lamaudit.measures.references import CONSTANT
from lamaudit.questions import QUESTIONS
from lamaudit.questions.degeneracy import faults
from lamaudit.questions.question import Evidence
from lamaudit.stats.bootstrap import Resampling
from lamaudit.stats.ranking import CONFIDENCE, difference_from_best


def compared_cells(cells: Sequence[Cell]) -> dict[str, Cell]:
    """The models that came trained, by their names in the comparison."""
    given = [cell for cell in cells if cell.role is Role.GIVEN]
    several_families = len({cell.family for cell in given}) > 1
    return {model_name(cell.family, cell.variant, several_families): cell for cell in given}


def model_name(family: str, variant: str, with_family: bool) -> str:
    """A model's name in a comparison: its checkpoint, after its family if that is wanted."""
    checkpoint = variant_parts(variant).get("checkpoint", variant)
    return "/".join(filter(None, (family * with_family, checkpoint))) or family


def require_measurable(by: str, dataset: Dataset, measures: Sequence[MeasureSpec]) -> None:
    """Refuse a ``--compare-by`` that this audit will not give, before anything is encoded."""
    if by in HEADLINES.keys() - RANKING:
        cause = f"{by} does not predict a policy's success, so --compare-by does not take it"
        raise InputError(cause, f"Leave the flag out, or choose one of: {', '.join(RANKING)}.")
    if by not in RANKING:
        raise unknown_name("measure for --compare-by", by, RANKING)
    headline = HEADLINES[by]
    if headline.needs_actions and dataset.action is None and dataset.label is None:
        known = ", ".join(name for name, one in RANKING.items() if not one.needs_actions)
        cause = f"has neither actions nor labels, which --compare-by {by} needs"
        raise InputError(cause, f"Choose one of: {known}.", dataset.name)
    if headline.needs == "motion" and dataset.motion is None:
        remedy = why_no_motion(dataset) or "Give the recordings themselves, which have frames."
        raise InputError(f"gives no motion, which --compare-by {by} needs", remedy, dataset.name)
    if headline.measure not in measures:
        needed = next(name for name, one in QUESTIONS.items() if headline.measure in one.measures)
        raise InputError(f"--compare-by {by} is not measured", f"Add {needed} to --questions.")


@dataclass(frozen=True, eq=False)
class Contest:
    """All that ranking reads. It holds no data, so that stored folders can be ranked again.

    Attributes:
        entries: Each model's entry before it is ranked, by name.
        scored: Those of them that did not fail.
        constant: The scores of a constant code.
        recordings: The recording of each test item of the measure with a given name.
        draws: The resamples of those recordings.
        was_seen: The models may have trained on the validation recordings.
        data: The data, in words.
        defaults: The group of ``DEFAULT_MEASURES`` for this data. If empty, the first one taken.
        no_motion: Why its frames gave no motion, if they were asked for it.
        constants: By name, the ``constant`` of each model that was asked about other pairs.
    """

    entries: Mapping[str, ComparedModel]
    scored: Mapping[str, ScoredCell]
    constant: Scores
    recordings: Callable[[str], Indices]
    draws: int
    was_seen: bool
    data: str
    defaults: Sequence[str] = ()
    no_motion: str = ""
    constants: Mapping[str, Scores] = field(default_factory=dict)


@dataclass(frozen=True, eq=False)
class _Ranking:
    """The pick among the models that were scored, and what it rests on."""

    contest: Contest
    candidates: Mapping[str, Candidate]
    chosen: Pick
    beside: str | None
    resamplings: Resamplings
    is_measured: bool

    def _degenerate(self, name: str) -> bool:
        codes = self.contest.entries[name]["warnings"]
        return any(WARNINGS[code].severity is Severity.DEGENERATE for code in codes)

    def _standing(self, name: str, against_best: str | None) -> str:
        candidate, (by, contenders, best) = self.candidates[name], self.chosen
        if name == best:
            return "best"
        if candidate.is_barred(by):
            return "copies the state"
        if name not in contenders and self._degenerate(name):
            return "degenerate"
        if against_best == "worse":
            return against_best
        if name not in contenders:
            return "not above a constant"
        is_passed_over = candidate.is_copy or candidate.may_be_the_pose(by)
        if against_best and is_passed_over:
            return "copies the state"
        return against_best or "unresolved"

    def fill(self, entry: ComparedModel) -> None:
        """Fill in a scored model's entry."""
        name, (by, _, best) = entry["name"], self.chosen
        scored, headline = self.contest.scored, HEADLINES[by]
        cell = scored[name]
        entry["beside"] = HEADLINES[self.beside].value(cell.scores) if self.beside else None
        if not (self.is_measured and self.candidates[name].has(by)):
            fault = "copies the state" if self.candidates[name].is_copy else "not measured"
            entry["standing"] = "degenerate" if self._degenerate(name) else fault
            return
        resampling = self.resamplings(by)
        on_test, against_best = headline.resampled(cell.scores, resampling), None
        entry["validation"], entry["test"] = headline.value(cell.scores, "val"), on_test[0]
        # As in a finding, only the upper end holds what a fit could have missed.
        as_found = headline.resampled(cell.scores, resampling, as_found=True)
        lower, upper = (resampling.effect({"": one}).interval() for one in (as_found, on_test))
        entry["interval"] = headline.bounded(lower and upper and (lower[0], upper[1]), on_test[0])
        if best not in (None, name):
            of_best = headline.resampled(scored[best].scores, resampling)
            found = difference_from_best(of_best, on_test, resampling)
            entry["difference"], entry["difference_interval"], against_best = found
        entry["standing"] = self._standing(name, against_best)

    def order(self) -> list[str]:
        """The contenders, and then the other models that have the measure, each by merit."""
        by, candidates = self.chosen.by, self.candidates
        measured = (name for name, one in candidates.items() if self.is_measured and one.has(by))
        rest = sorted(measured, key=lambda at: (self._degenerate(at), -candidates[at].merit(by)))
        return list(dict.fromkeys([*self.chosen.contenders, *rest]))

    def why_none(self) -> NoBest:
        """Why no model is shown to beat a constant code."""
        by, candidates = self.chosen.by, self.candidates.values()
        if not self.is_measured:
            return "no-measure"
        if self.chosen.contenders:
            return "few-recordings"
        return "copies" if any(c.is_barred(by) and c.clears(by) for c in candidates) else "constant"


def _entry(name: str, cell: Cell, scored: ScoredCell | None, evidence: Evidence) -> ComparedModel:
    """What can be said of a model without the others. ``scored`` is None if it failed."""
    key, leakage, warnings = {}, "", []
    if scored:
        subject = Subject.of(scored.key)
        key, found = subject.columns(), faults(scored, evidence.features)
        leakage = next((one.verdict for one in QUESTIONS["leakage"].answer(subject, evidence)), "")
        warnings = [code for code in found if WARNINGS[code].severity is Severity.DEGENERATE]
        warnings += decoder_faults(scored)
    return ComparedModel(
        name=name,
        family=cell.family,
        key=key,
        step=cell.step or step_in_name(variant_parts(cell.variant).get("checkpoint", "")),
        standing="failed",
        validation=None,
        test=None,
        interval=None,
        difference=None,
        difference_interval=None,
        beside=None,
        leakage=leakage,
        warnings=warnings,
    )


def scored_models(
    planned: Mapping[str, Cell], evidence: Evidence, data: Prepared
) -> dict[str, ScoredCell]:
    """Those of the ``compared_cells`` that did not fail, with their scores."""
    by_key = {cell.key._replace(level="").key: cell for cell in evidence.cells}
    keys = {name: data.columns(cell.key).key for name, cell in planned.items()}
    return {name: by_key[key] for name, key in keys.items() if key in by_key}


def contest_of(planned: Mapping[str, Cell], evidence: Evidence, data: Prepared) -> Contest:
    """The contest among the ``compared_cells``. One that is not in ``evidence`` has failed."""
    scored = scored_models(planned, evidence, data)
    return Contest(
        {name: _entry(name, cell, scored.get(name), evidence) for name, cell in planned.items()},
        scored,
        next((one.scores for one in evidence.hand_built if one.key.family == CONSTANT), Scores()),
        lambda measure: HEADLINES[measure].recordings(evidence.samples()),
        evidence.settings.bootstrap_draws,
        may_have_seen_validation(data.dataset, data.settings.reading),
        ", ".join(filter(None, (data.name, data.variant))),
        defaults_for(data.dataset),
        why_no_motion(data.dataset),
    )


def compare_models(contest: Contest, by: str | None) -> Comparison:
    """Rank the models on their first code level. With no measure, only their faults are listed.

    Args:
        by: The name of a headline number; None for the default.
    """
    scored, constant, was_seen = contest.scored, contest.constant, contest.was_seen
    candidates = {
        name: Candidate(cell.scores, contest.constants.get(name, constant))
        for name, cell in scored.items()
    }
    measures = [by] if by else default_measures(candidates.values(), contest.defaults)
    is_measured = any(one.has(measure) for one in candidates.values() for measure in measures)

    @cache
    def resamplings(measure: str) -> Resampling:
        return Resampling(contest.recordings(measure), contest.draws)

    # A gap at which nothing moves must not hand the pick to the models of the others.
    is_measured = is_measured and not (
        contest.no_motion and HEADLINES[measures[0]].needs == "motion"
    )
    repeats = [name for _, *others in with_same_codes(scored) for name in others]
    distinct = {name: one for name, one in candidates.items() if name not in repeats}
    all_same = bool(repeats) and len(distinct) == 1
    chosen = Pick(by or (contest.defaults or DEFAULT_MEASURES[-1])[0], [], None)
    if is_measured:
        chosen = pick(distinct, measures, resamplings)
    note = caveat(HEADLINES[chosen.by])
    if not is_measured:
        note = what_would_decide(HEADLINES[chosen.by], contest.no_motion)
    elif not by and tuple(contest.defaults) == WITH_ABSOLUTE_ACTIONS:
        # The source can leave so little of a position open that no code could gain the margin.
        note, is_measured = ABSOLUTE, bool(chosen.contenders)
    chosen = chosen._replace(best=None) if was_seen or all_same else chosen
    beside = next((measure for measure in measures if measure != chosen.by), None)
    ranking = _Ranking(contest, candidates, chosen, beside, resamplings, is_measured)
    in_order = dict.fromkeys([*ranking.order(), *contest.entries])
    models = [contest.entries[name].copy() for name in in_order]
    for entry in (one for one in models if one["name"] in scored):
        ranking.fill(entry)
        if all_same or entry["name"] in repeats:
            entry["standing"] = "same codes"
    headline, why_none = HEADLINES[chosen.by], None if chosen.best else ranking.why_none()
    floor = max((one.floor(chosen.by, "test") for one in candidates.values()), default=0)
    return Comparison(
        by=chosen.by,
        beside=beside,
        best=chosen.best,
        why_none="same-codes"
        if all_same
        else "seen-validation"
        if was_seen and is_measured
        else why_none,
        tied=[one["name"] for one in models if one["standing"] in ("tied", "better on test")],
        title=headline.title,
        higher_is_better=headline.higher_is_better,
        data=contest.data,
        constant=floor if is_measured else None,
        confidence=CONFIDENCE,
        models=models,
        note=note,
        others=[],
    )
