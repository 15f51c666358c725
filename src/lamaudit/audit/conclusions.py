"""From the scores of one data set's cells to its rows, findings and warnings."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

import numpy as np

from lamaudit.audit.baselines import FEATURES, Task
from lamaudit.audit.cells import CONSTRAINED
from lamaudit.audit.scoring import Evaluation, Scored, read_scores
from lamaudit.core.notices import Notice
from lamaudit.core.results import QUESTIONS, Finding, Results, Row
from lamaudit.core.store import Store
from lamaudit.data.summary import describe
from lamaudit.questions import succession
from lamaudit.questions.action import action_findings
from lamaudit.questions.algebra import algebra_findings
from lamaudit.questions.contrasts import Resampling
from lamaudit.questions.subjects import Subject, subject_name, subjects
from lamaudit.questions.warnings import data_warnings, model_warnings

_PRIMARY_COLUMNS = ("family", "state", "triple_rule", "objective", "variant")


def gather(
    tasks: Sequence[Task], failed: Mapping[str, str], store: Store, evaluation: Evaluation
) -> tuple[list[Scored], dict[str, str]]:
    """The stored scores of the tasks, and the reason for each one that failed, by name."""
    dataset = evaluation.prepared.dataset
    scored, failures = [], {}
    for task in tasks:
        if task.store_key in failed:
            name = ", ".join(filter(None, (dataset.name, dataset.encoder, task.label)))
            failures[name] = failed[task.store_key]
        else:
            key = task.key._replace(dataset=dataset.name, encoder=dataset.encoder)
            scored += read_scores(store.read(task.store_key), key)
    return scored, failures


def _succession_finding(
    subject: Subject, objective: str, variant: str, features: Scored | None, evaluation: Evaluation
) -> Iterator[Finding]:
    real, twin = (subject.arm(objective, pairing, variant) for pairing in ("real", "destroyed"))
    if seeds := [seed for seed in real if seed in twin]:
        untrained = subject.arm("untrained", variant=variant).values()
        yield succession.succession_finding(
            [real[seed][0].scores for seed in seeds],
            [[cell.scores for cell in twin[seed]] for seed in seeds],
            {
                "untrained": [cells[0].scores for cells in untrained],
                succession.FEATURES: [features.scores] if features else [],
            },
            key=subject.columns(objective, variant),
            subject=subject.describe(objective, variant),
            settings=evaluation.settings,
        )


def _findings(
    subject: Subject, features: Scored | None, evaluation: Evaluation, questions: Sequence[str]
) -> Iterator[Finding]:
    settings, group = evaluation.settings, evaluation.prepared.dataset.group
    queries = evaluation.queries(rule="pre" if subject.key.triple_rule == "pre" else "post")
    of_triples = Resampling(group[queries.starts("test")], settings.bootstrap_draws)
    of_pairs = Resampling(group[queries.transitions("test")], settings.bootstrap_draws)
    # A sweep's points have no twin. They are shown in a figure, and get no verdicts.
    arms = [
        (objective, variant)
        for objective, variant in subject.trained(*CONSTRAINED, "anchor", "algebra+anchor")
        if not variant or objective != "repair" or subject.arm(objective, "destroyed", variant)
    ]
    for objective, variant in arms:
        if objective in CONSTRAINED:
            yield from algebra_findings(subject, objective, variant, of_triples, features)
        if "action" in questions:
            yield from action_findings(
                subject, objective, variant, of_pairs, settings.action_margin
            )
    for objective, variant in [*arms, *subject.trained("unconstrained")]:
        if "succession" in questions:
            yield from _succession_finding(subject, objective, variant, features, evaluation)


def _why_untested(question: str, evaluation: Evaluation, questions: Sequence[str]) -> str:
    dataset = evaluation.prepared.dataset
    if question not in questions:
        return "It was left out of --questions."
    if question == "action" and dataset.action is None and dataset.label is None:
        return "The data has neither actions nor labels."
    if question == "action" and "probe" in evaluation.measures:
        if not len(evaluation.queries().transitions("val")):
            return "There are no validation transitions on which to choose the probe's penalty."
        if not len(evaluation.exam(0, evaluation.prepared.pairings.rule).pairs_of("probe")):
            return "The actions and labels do not vary."
    return "No seed has all the cells that it compares; see the failed or missing cells."


def conclude(
    scored: Sequence[Scored],
    evaluation: Evaluation,
    questions: Sequence[str] = QUESTIONS,
    untested: Mapping[str, str] | None = None,
    planned: Sequence[Row] = (),
) -> Results:
    """One data set's part of a report; ``combine`` makes the whole.

    Args:
        untested: The reason why a question has no finding, where the caller knows it.
        planned: The keys of all cells, scored or not. The first constrained one is primary.
    """
    pairings = evaluation.prepared.pairings
    dataset = pairings.dataset
    name = dataset.name + (f" with {dataset.encoder}" if dataset.encoder else "")
    features = next((cell for cell in scored if cell.key.family == FEATURES), None)
    part = Results("run", "", rows=[row for cell in scored for row in cell.rows()])
    part.warnings += [
        Notice(each.code, f"{dataset.name}: {each.message}") for each in dataset.warnings
    ]
    found = subjects(scored)
    for subject in found:
        part.findings += _findings(subject, features, evaluation, questions)
        part.warnings += model_warnings(subject, features)
    lead = next((key for key in planned if key.objective in CONSTRAINED), None)
    own = {name: getattr(lead, name) for name in _PRIMARY_COLUMNS} if lead else {}
    # The primary subject is fixed by the plan. Where its cells are missing, no other stands in.
    part.findings.sort(key=lambda finding: not own.items() <= finding.key.items())
    for question in QUESTIONS:
        answers = (each for each in part.findings if each.question == question)
        if not any(own.items() <= each.key.items() for each in answers):
            reason = (untested or {}).get(question)
            reason = reason or _why_untested(question, evaluation, questions)
            key = {"dataset": dataset.name, "encoder": dataset.encoder, **own}
            whose = found[0].name if found else name
            if lead:
                unscored = lead._replace(dataset=dataset.name, encoder=dataset.encoder)
                whose = Subject(lead, subject_name(unscored)).describe(lead.objective, lead.variant)
            summary = f"The {question} question was not tested."
            part.findings.insert(0, Finding(question, "not-tested", key, whose, summary, reason))

    test_groups = len(np.unique(dataset.group[pairings.starts("test")]))
    part.warnings += data_warnings(name, scored, features, test_groups)
    if dropped := pairings.dropped():
        listed = "; ".join(f"{count:,} {reason}" for reason, count in dropped.items())
        part.warnings.append(Notice("dropped", f"Left out of every arm on {name}: {listed}."))
    if dataset.label is not None and (unlabelled := int((dataset.label == "").sum())):
        message = (
            f"In {name}, {unlabelled:,} transitions have no label. A probe of labels leaves them "
            "out; anchoring to labels treats them as one more class."
        )
        part.warnings.append(Notice("unlabelled", message))
    facts = describe(dataset)
    facts["dropped"] |= dropped
    facts["facts"] |= {
        "triple rule": pairings.rule,
        "test triples scored": len(evaluation.queries().starts("test")),
    }
    part.datasets.append(facts)
    return part


def combine(parts: Sequence[Results], kind: str, subject: str) -> Results:
    """One report from its parts. Each question's first finding is the primary one."""
    whole = Results(kind, subject)
    for part in parts:
        whole.rows += part.rows
        whole.findings += part.findings
        whole.warnings += [notice for notice in part.warnings if notice not in whole.warnings]
        whole.datasets += part.datasets
        whole.failures |= part.failures
    whole.findings.sort(key=lambda finding: QUESTIONS.index(finding.question))
    questions = [finding.question for finding in whole.findings]
    whole.findings = [
        replace(finding, primary=questions.index(finding.question) == place)
        for place, finding in enumerate(whole.findings)
    ]
    return whole
