"""From scored cells to rows, findings, warnings and the pick, on one data set."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from lamaudit.audit.cells import Cell
from lamaudit.audit.checkpoints import same_codes_warnings
from lamaudit.audit.comparison import Contest, compare_models, compared_cells, contest_of
from lamaudit.audit.comparison_notes import unranked
from lamaudit.audit.decoder_faults import decoder_warnings
from lamaudit.audit.joint_ranking import CONTEST, store_contest
from lamaudit.audit.pictures import pictures
from lamaudit.audit.prepare import Prepared
from lamaudit.audit.scoring import Scorer
from lamaudit.audit.source import CodeSource, Models
from lamaudit.core.comparison import Comparison
from lamaudit.core.hashing import digest
from lamaudit.core.index import Arm, Subject
from lamaudit.core.notices import Notice
from lamaudit.core.results import Finding, Role, Row, ScoredCell, with_primaries
from lamaudit.data.near_copies import STRADDLING
from lamaudit.data.summary import describe
from lamaudit.measures.references import CONSTANT
from lamaudit.models.objectives import OBJECTIVES, objective_named
from lamaudit.questions import ABOUT_THE_LOSS, QUESTIONS
from lamaudit.questions.degeneracy import degeneracy
from lamaudit.questions.question import BASELINE, Evidence, Question
from lamaudit.questions.warnings import audit_warnings

_NO_ALGEBRAIC_LOSS = "It is about the effect of an algebraic loss, and this model has none."
_STRADDLING = "Near-copies of one episode lie in different splits, which flatters this."


def _without_level(subject: Subject) -> Subject:
    """The subject as it was planned, before the name of its code level was known."""
    return subject._replace(model=subject.model._replace(level=""))


def _subjects(planned: Sequence[Subject], evidence: Evidence) -> list[Subject]:
    """Those planned subjects that were scored: model by model, and baselines after treatments."""
    scored = (Subject.of(cell.key) for cell in evidence.cells)
    found = {_without_level(subject): subject for subject in scored}
    models = list(dict.fromkeys(subject.model for subject in planned))
    ordered = sorted(
        dict.fromkeys(planned),
        key=lambda subject: (models.index(subject.model), subject.objective == "unconstrained"),
    )
    return [found[subject] for subject in ordered if subject in found]


def _lacks_pairs(question: Question, subject: Subject, evidence: Evidence) -> bool:
    """Whether a cell of the subject's model had to skip one of the question's measures."""
    needed = {measure.name for measure in question.measures}
    arms = (arm for arm in evidence.index.arms() if arm.model == subject.model)
    return any(needed & set(cell.skipped) for arm in arms for cell in arm.every_cell())


def answer(question: Question, subject: Subject, evidence: Evidence) -> Iterator[Finding]:
    """A question's findings about one subject, each marked if it rests on a degenerate code."""
    fault = degeneracy(evidence, *_compared_arms([question], subject, evidence))
    for finding in question.answer(subject, evidence):
        yield fault.mark(finding, question) if fault else finding


def _compared_arms(
    questions: Iterable[Question], subject: Subject, evidence: Evidence
) -> list[Arm]:
    """The subject's own arm, and the trained arms that these questions set against it."""
    index, objective = evidence.index, objective_named(subject.objective)
    needed = [key for question in questions for key in question.arms(objective)]
    needed += [(objective.baseline, "real")] if BASELINE in needed else []
    arms = [index.own(subject)]
    if Role.of(subject.objective) is not Role.GIVEN:
        arms += [index.baseline(subject, pairing, name) for name, pairing in needed if pairing]
    return list(dict.fromkeys(arms))


def _lead(planned: Sequence[Subject], evidence: Evidence) -> tuple[Subject | None, Notice | None]:
    """The primary subject: of those with an algebraic loss, if any, the first that is soundest.

    One whose cells are missing is not passed over. If one is, a warning comes with the result.
    """
    constrained = [one for one in planned if objective_named(one.objective).constrained]
    if not (candidates := constrained or planned):
        return None, None
    scored = {_without_level(subject): subject for subject in _subjects(candidates, evidence)}
    doubts = dict.fromkeys(candidates, 0)
    for planned_as, subject in scored.items():
        fault = degeneracy(evidence, *_compared_arms(QUESTIONS.values(), subject, evidence))
        doubts[planned_as] = 1 + fault.is_shown if fault else 0
    first, lead = candidates[0], min(candidates, key=doubts.__getitem__)
    if lead == first:
        return lead, None
    why = "a degenerate code" if doubts[first] > 1 else "a code that may have collapsed"
    return lead, Notice(
        "primary-changed",
        f"The main verdicts are about {evidence.name(lead)}, because the first model, "
        f"{evidence.name(first)}, has {why}. Its verdicts are listed with the others.",
    )


def _findings(
    judged: Sequence[Subject],
    lead: Subject | None,
    evidence: Evidence,
    scorer: Scorer,
    how_to_add_pairs: str,
) -> Iterator[Finding]:
    """Every question's findings, those about ``lead`` first.

    Where the lead's cells are missing, no other subject stands in.
    """
    data, subjects = scorer.data, _subjects(judged, evidence)
    without_loss = not (data.settings.design.has_algebraic_loss or evidence.is_of_given_models)
    key = {"dataset": data.dataset.name, "encoder": data.dataset.encoder}
    whose = data.name
    if lead and (without_loss or objective_named(lead.objective).constrained):
        key, whose = lead.columns(), evidence.name(lead)
        del key["level"], key["measure"]
    elif subjects:
        subjects.sort(key=lambda subject: _without_level(subject) != lead)
        whose = evidence.model_name(subjects[0].model)
    for question in QUESTIONS.values():
        answerable = subjects if set(question.measures) <= set(scorer.measures) else []
        complete = [one for one in answerable if not _lacks_pairs(question, one, evidence)]
        found = [finding for one in complete for finding in answer(question, one, evidence)]
        found.sort(key=lambda finding: not key.items() <= finding.key.items())
        if not (found and key.items() <= found[0].key.items()):
            reason = "No seed has all the cells that it compares; see the failed or missing cells."
            if len(complete) < len(answerable):
                reason = f"The codes lack pairs that it needs. {how_to_add_pairs}"
            if question.name not in data.settings.design.questions:
                reason = "It was left out of --questions."
            summary = f"The {question.name} question was not tested."
            note = question.obstacle(evidence) or reason
            if without_loss and question.name in ABOUT_THE_LOSS:
                note = _NO_ALGEBRAIC_LOSS
            yield Finding(question.name, "not-tested", key, whose, summary, note)
        yield from found


def _identical_runs(cells: Sequence[ScoredCell]) -> Iterator[tuple[Notice, str]]:
    """A warning and a caveat for runs that should differ, and gave the very same residuals."""
    alike = defaultdict(list)
    for cell in cells:
        if cell.key.role is not Role.REFERENCE:
            items = cell.scores.items
            alike[digest(items["additivity.real"], items["reversibility.real"])].append(cell.key)
    pairs = [
        (one, other)
        for keys in alike.values()
        for one in keys
        for other in keys
        if one.role is not Role.UNTRAINED
    ]
    arms = [
        [" on ".join(filter(None, (key.objective, key.trained_on))) for key in pair]
        for pair in pairs
    ]
    if differing := next((names for names in arms if names[0] != names[1]), None):
        message = (
            f"The runs '{differing[0]}' and '{differing[1]}' gave identical codes. Unless the "
            "model is meant to be the same in both, its training ignores the objective, the data "
            "or the steps that it is given, and the verdicts do not hold. Try `lamaudit check`. "
            "If it has no algebraic loss, say so with --objectives unconstrained."
        )
        caveat = "Runs that should differ gave identical codes: check how each was trained."
        yield Notice("identical-arms", message), caveat
    if any(one.seed != other.seed for one, other in pairs):
        message = (
            "Different seeds gave identical codes, so the intervals over seeds do not show how "
            "training varies. Read the verdicts as conditional on these runs."
        )
        caveat = "Seeds gave identical codes, so this is conditional on these runs."
        yield Notice("identical-seeds", message), caveat


def _design_warnings(
    planned: Sequence[Cell], evidence: Evidence, scorer: Scorer, how_to_add_pairs: str
) -> Iterator[Notice]:
    data = scorer.data
    anchored = any(OBJECTIVES[name].anchored for name in data.settings.design.objectives)
    if anchored and data.anchors is None and not evidence.is_of_given_models:
        message = f"{data.name} has no actions or labels to anchor to, so those arms are left out."
        yield Notice("no-anchoring", message)
    if len({cell.step for cell in planned if cell.role is not Role.GIVEN} - {None}) > 1:
        yield Notice(
            "several-checkpoints",
            "Each checkpoint has its own verdicts, and the last one's are primary. To pick "
            "another after seeing them inflates false positives.",
        )
    if skipped := dict.fromkeys(name for cell in evidence.cells for name in cell.skipped):
        yield Notice(
            "missing-pairs",
            f"These measures were skipped for some cells, whose codes lack the pairs that they "
            f"need: {', '.join(skipped)}. {how_to_add_pairs}",
        )


@dataclass(frozen=True, eq=False)
class Conclusions:
    """One data set's part of a report. The fields are those of ``Results`` and ``Models``."""

    data: Prepared
    rows: Sequence[Row]
    findings: Sequence[Finding]
    warnings: Sequence[Notice]
    facts: dict[str, Any]
    failures: Mapping[str, str]
    comparison: Comparison | None
    identities: Mapping[str, str]
    contest: Contest

    @property
    def doubt(self) -> tuple[bool, bool]:
        """Whether the leading code is degenerate, and whether it may have collapsed."""
        details = [found.details for found in with_primaries(self.findings) if found.primary]
        return any("degenerate" in d for d in details), any("low_rank" in d for d in details)


def _facts(scorer: Scorer, models: Models, failures: Mapping[str, str]) -> dict[str, Any]:
    """What was read, split and dropped, and where the trained weights are."""
    data, store = scorer.data, scorer.data.store
    facts = describe(data.dataset)
    facts["dropped"] |= data.pairings.dropped()
    facts["facts"] |= {
        "triple rule": data.pairings.rule,
        "test triples scored": len(scorer.samples().starts("test")),
        **models.facts,
    }
    if models.weights is not None:
        facts["weights"] = {
            cell.label: store.path(key).relative_to(store.root.parent).as_posix()
            for cell, key in models.weights.items()
            if store.has(key) and data.label(cell.label) not in failures
        }
    return facts


def conclude(
    scored: Sequence[ScoredCell],
    failures: Mapping[str, str],
    models: Models,
    source: CodeSource,
    scorer: Scorer,
) -> Conclusions:
    """Answer the questions, and rank the models that came trained.

    A question that was not asked is still answered where its measures and arms happen to exist.
    The order of the cells decides the primary subject, unless they are ranked.
    """
    data, planned, advice = scorer.data, models.cells, source.how_to_add_pairs
    first_levels = [cell for cell in scored if cell.primary_level]
    evidence = Evidence(first_levels, data.pairings, data.settings.scoring)
    compared = compared_cells(planned)
    contest, are_several = contest_of(compared, evidence, data), len(compared) > 1
    comparison = compare_models(contest, source.compare_by) if are_several else None
    if comparison:
        places = {compared[one["name"]]: at for at, one in enumerate(comparison["models"])}
        planned.sort(key=lambda cell: places.get(cell, len(places)))
    judged = [Subject.of(data.columns(cell.key)) for cell in planned if cell.gets_verdicts]
    lead, passed_over = _lead(judged[:1] if comparison else judged, evidence)
    identical = dict(_identical_runs(evidence.cells))
    warnings = [
        *filter(None, [passed_over]),
        *same_codes_warnings(contest.scored),
        *decoder_warnings(evidence),
        *audit_warnings(data.name, evidence),
        *_design_warnings(planned, evidence, scorer, advice),
        *identical,
        *unranked(comparison),
        *models.warnings,
    ]
    straddling = [_STRADDLING for notice in warnings if notice.code == STRADDLING][:1]
    caveats = " ".join([*identical.values(), *straddling, *models.caveats])
    findings = [
        found if found.estimate is None else replace(found, note=f"{found.note} {caveats}".strip())
        for found in _findings(judged, lead, evidence, scorer, advice)
    ]
    facts = _facts(scorer, models, failures)
    constant = next((cell for cell in evidence.hand_built if cell.key.family == CONSTANT), None)
    if compared and constant:
        facts[CONTEST] = store_contest(contest, constant, data.store)
    if data.settings.report.pictures:
        names = {Subject.of(cell.key): name for name, cell in contest.scored.items()}
        facts |= pictures(findings, source.with_frames(data), scorer.samples(), scored, names)
    rows = [*(row for cell in scored for row in cell.rows()), *models.rows]
    return Conclusions(
        data, rows, findings, warnings, facts, failures, comparison, models.identities, contest
    )
