"""The audit: what a command declares, and the one function that runs it in stages.

resolve    the features, the pairings and the cells         ``prepare``, ``CodeSource.resolve``
train, encode and measure   whatever the store lacks        ``jobs.measure``
conclude   findings, warnings and the pick                  ``conclusions``
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

from lamaudit.audit.cells import Cell
from lamaudit.audit.comparison import require_measurable
from lamaudit.audit.conclusions import Conclusions, conclude
from lamaudit.audit.hand_built import hand_built_groups
from lamaudit.audit.jobs import announce, data_tasks, group_tasks, measure, score_at_once
from lamaudit.audit.motion import wants_motion, with_motion
from lamaudit.audit.own_gaps import compare_across_gaps, on_shared_recordings
from lamaudit.audit.prepare import Prepared, encoded_datasets, prepare, sampled
from lamaudit.audit.scoring import Scorer, measures_for
from lamaudit.audit.settings import StudySettings
from lamaudit.audit.source import CodeSource
from lamaudit.core.comparison import every_comparison, joined_comparisons
from lamaudit.core.errors import Unfinished
from lamaudit.core.notices import Notice
from lamaudit.core.results import Results, Role, with_primaries
from lamaudit.core.storage.store import Store
from lamaudit.core.terminal.progress import say, working
from lamaudit.data.dataset import Dataset
from lamaudit.data.transitions.splits import with_unseen_validation
from lamaudit.measures.content.motion import MOTION
from lamaudit.questions import QUESTIONS


@dataclass(frozen=True, eq=False)
class Part:
    """Some models on one data set. Each of several ``--encoder`` makes a part of its own of it.

    Attributes:
        settings: They name the questions, too.
        variant: What sets it apart from other parts on a data set of its name, such as its gap.
        is_encoded: The data set has its features and its final splits already.
        came_trained: The models were trained before the splits were made.
    """

    dataset: Dataset
    models: CodeSource
    settings: StudySettings
    variant: str = ""
    is_encoded: bool = False
    came_trained: bool = False

    def datasets(self) -> list[Dataset]:
        """The data set under each encoder."""
        if self.is_encoded:
            return [self.dataset]
        dataset = sampled(self.dataset, self.settings, lambda: self.models.context)
        # Asking loads the models, which a data set with features does not call for.
        on_frames = dataset.features is None and self.models.reads_frames
        pixels = self.models.pixels if on_frames else ()
        encoded = encoded_datasets(dataset, self.settings, on_frames, pixels)
        if not self.came_trained:
            return encoded
        return [with_unseen_validation(one, self.settings.reading) for one in encoded]


@dataclass(frozen=True, eq=False)
class Audit:
    """All that a command wants done.

    Attributes:
        kind: As in ``Results``. A ``score`` trains nothing, so it departs from no protocol.
        subject: What is audited, in a sentence or two.
        departures: Where it departs from the paper, beyond what the settings show.
        warnings: Those that the command has for the reader.
        provenance: What identifies its models.
        is_illustration: Its models were chosen for their outcome. They are not ranked, and only
            the questions that a part asks are reported for it.
        has_own_gaps: Its parts hold different models, each at its own gap, to be ranked as one.
    """

    kind: str
    subject: str
    parts: Sequence[Part]
    departures: Sequence[str] = ()
    warnings: Sequence[Notice] = ()
    provenance: Mapping[str, Any] = field(default_factory=dict)
    is_illustration: bool = False
    has_own_gaps: bool = False


def _scorer(
    data: Prepared, source: CodeSource, cells: Sequence[Cell], came_trained: bool
) -> Scorer:
    """The measures for these cells, on the data with its motion where they need that."""
    design = data.settings.design
    questions = [QUESTIONS[name] for name in design.questions]
    measures = measures_for(questions, design.objectives, cells)
    if came_trained and wants_motion(data.dataset, data.settings, source.compare_by):
        frames = source.with_frames(data).frames
        data = replace(data, pairings=with_motion(data.pairings, data.settings, frames))
    measures += (MOTION,) * (data.dataset.motion is not None)
    if source.compare_by:
        require_measurable(source.compare_by, data.dataset, measures)
    return Scorer(data, measures)


@working("Preparing the measures")
def _audit_part(data: Prepared, source: CodeSource) -> Conclusions:
    if source.scores_while_resolving:
        scorer = _scorer(data, source, (), came_trained=True)
        say(f"{data.name}: {source.describe_cost(0, len(scorer.measure_set().pairs))}.")
        models = source.resolve_and_score(data, partial(score_at_once, scorer))
        tasks = group_tasks(models.groups, scorer)
    else:
        models = source.resolve(data)
        came_trained = any(cell.role is Role.GIVEN for cell in models.cells)
        scorer = _scorer(data, source, models.cells, came_trained)
        announce(tasks := group_tasks(models.groups, scorer), source, scorer)
    data = scorer.data
    tasks += group_tasks(hand_built_groups(data, models.groups), scorer)
    tasks += data_tasks(models.cells, scorer)
    scored, failures = measure(tasks, data, f"Auditing {data.name}")

    with working("Answering the questions"):
        found = conclude(scored, failures, models, source, scorer)
    return replace(found, facts={**found.facts, "recordings_used": scorer.recordings_used()})


def _attempt(work: Callable[[], Conclusions]) -> Conclusions | Unfinished:
    try:
        return work()
    except Unfinished as error:
        return error


def each_part(parts: Iterable[Callable[[], Conclusions]]) -> list[Conclusions]:
    """Do the work of every part. A shard or a detached run does its share of all of them."""
    attempts = [(work, _attempt(work)) for work in parts]
    # Other shards may have ended the earlier parts meanwhile, and the last to end must report.
    look_again = bool(attempts) and not isinstance(attempts[-1][1], Unfinished)
    outcomes = [
        _attempt(work) if look_again and isinstance(outcome, Unfinished) else outcome
        for work, outcome in attempts
    ]
    if unfinished := [outcome for outcome in outcomes if isinstance(outcome, Unfinished)]:
        raise max(unfinished, key=lambda error: error.exit_status)
    return [outcome for outcome in outcomes if not isinstance(outcome, Unfinished)]


def _warnings(parts: Sequence[Conclusions]) -> list[Notice]:
    """Each warning once. One that holds at some variants only names its own."""
    common = set.intersection(*(set(part.warnings) for part in parts))
    named = (
        replace(notice, message=f"At {part.data.variant}: {notice.message}")
        if part.data.variant and notice not in common
        else notice
        for part in parts
        for notice in part.warnings
    )
    return list(dict.fromkeys(named))


def _provenance(audit: Audit, parts: Sequence[Conclusions]) -> dict[str, Any]:
    record = dict(audit.provenance)
    if identities := {name: one for part in parts for name, one in part.identities.items()}:
        record["model"] = identities
    if audit.kind != "score":
        rules = {part.data.pairings.rule for part in parts}
        record["departures"] = [*parts[0].data.settings.departures(rules), *audit.departures]
    return record


def _ranked_as_one(audit: Audit, parts: Sequence[Conclusions]) -> list[Conclusions]:
    """The parts, with one comparison for each encoder, held by the part of its first model."""
    encoders, ranked = len(parts) // len(audit.parts), list[Conclusions]()
    for group in (parts[first::encoders] for first in range(encoders)):
        contests = [(part.data, part.contest) for part in group]
        found = compare_across_gaps(contests, audit.parts[0].models.compare_by)
        first = found["models"][0]["family"]
        lead, *rest = sorted(
            group, key=lambda part: all(e["family"] != first for e in part.contest.entries.values())
        )
        ranked += [replace(lead, comparison=found), *(replace(p, comparison=None) for p in rest)]
    return ranked


def _results(audit: Audit, parts: Sequence[Conclusions]) -> Results:
    """One report from all parts. The first whose leading code is not degenerate is primary."""
    findings = [
        finding
        for part in sorted(parts, key=lambda part: part.doubt)
        for finding in part.findings
        if not audit.is_illustration or finding.question in part.data.settings.design.questions
    ]
    findings.sort(key=lambda finding: list(QUESTIONS).index(finding.question))
    comparisons = every_comparison(*(part.comparison for part in parts))
    return Results(
        audit.kind,
        audit.subject,
        rows=[row for part in parts for row in part.rows],
        findings=with_primaries(findings),
        warnings=[*_warnings(parts), *audit.warnings],
        datasets=[part.facts for part in parts],
        failures={cell: why for part in parts for cell, why in part.failures.items()},
        provenance=_provenance(audit, parts),
        comparison=None if audit.is_illustration else joined_comparisons(comparisons),
    )


def run_audit(audit: Audit, store: Store) -> Results:
    """Train, encode and measure what ``store`` lacks, and answer the audit's questions.

    A cell that fails is listed in ``failures``, and the others are used.

    Raises:
        Unfinished: A detached or sharded run has left work to others.
    """
    with working("Preparing the data"):
        resolved = [
            (prepare(dataset, part.settings, store, part.variant), part.models)
            for part in audit.parts
            for dataset in part.datasets()
        ]
        if audit.has_own_gaps:
            shared = on_shared_recordings([data for data, _ in resolved])
            resolved = [(data, models) for data, (_, models) in zip(shared, resolved, strict=True)]
    parts = each_part(partial(_audit_part, *each) for each in resolved)
    return _results(audit, _ranked_as_one(audit, parts) if audit.has_own_gaps else parts)
