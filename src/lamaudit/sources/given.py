"""The audit of models that were given as they are, beside codes built by hand."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

from lamaudit.audit.baselines import Task, baseline_jobs, scoring_job
from lamaudit.audit.conclusions import conclude, gather
from lamaudit.audit.scoring import Evaluation, Scored
from lamaudit.core.arrays import Indices
from lamaudit.core.hashing import digest
from lamaudit.core.results import Results, Row, Scores
from lamaudit.core.store import Store
from lamaudit.jobs.run import Job, run_jobs
from lamaudit.jobs.settings import ExecutionSettings
from lamaudit.measures.codes import Codes
from lamaudit.measures.references import constant_code, difference_code, quantised_difference_code
from lamaudit.sources.given_findings import UNTESTED, add_intervals, given_findings
from lamaudit.sources.scoring import REFERENCES

SUBJECT = (
    "This scores {name} as it is, without retraining. Errors alone certify nothing, so every "
    "question is not-tested; the numbers are shown beside codes built by hand."
)


def joined(*variants: str) -> str:
    """Several variants as one."""
    return ",".join(filter(None, variants))


def given_task(family: str, variant: str, model: str, evaluation: Evaluation) -> Task:
    """Where the scores of a given model go, from a hash of it."""
    rule = evaluation.prepared.pairings.rule
    key = Row(family=family, objective="given", variant=variant, triple_rule=rule, realisation="0")
    label = ", ".join(filter(None, (family, variant)))
    return Task(f"scores/{digest(model, evaluation.identity(0, rule))}", key, label)


def _hand_built(evaluation: Evaluation, build: Callable[[Indices], Codes]) -> Scores:
    exam = evaluation.exam(0, evaluation.prepared.pairings.rule)
    return exam.score({"": build(exam.pairs)})[""]


def _reference_jobs(evaluation: Evaluation, models: Sequence[Scored]) -> Iterator[tuple[Task, Job]]:
    rule, features = evaluation.prepared.pairings.rule, evaluation.prepared.dataset.features
    assert features is not None
    constant, difference, quantised = REFERENCES

    def job(
        family: str, variant: str, under: Evaluation, build: Callable[[Indices], Codes]
    ) -> tuple[Task, Job]:
        key = Row(family=family, objective="reference", variant=variant, triple_rule=rule)
        identity = (under.identity(0, rule), variant)
        make = partial(_hand_built, under, build)
        return scoring_job(key._replace(realisation="0"), identity, make)

    yield job(constant, "", replace(evaluation, measures=("algebra", "collapse")), constant_code)
    yield job(difference, "", evaluation, partial(difference_code, features))
    sizes = [(cell.value("code_tokens") or 1, cell.value("codebook_size")) for cell in models]
    for tokens, size in dict.fromkeys((int(tokens), int(size)) for tokens, size in sizes if size):
        build = partial(
            quantised_difference_code,
            features,
            training=evaluation.queries().steps("train"),
            tokens=tokens,
            codebook_size=size,
        )
        yield job(quantised, f"codebook={tokens}x{size}", evaluation, build)


def audit_given(
    tasks: Sequence[Task],
    jobs: Sequence[Job],
    evaluation: Evaluation,
    questions: Sequence[str],
    store: Store,
    execution: ExecutionSettings,
    variant: str = "",
    missing: Mapping[str, str] | None = None,
) -> Results:
    """Score the models, then the references that suit them, and conclude.

    Args:
        variant: What sets this data set apart from others of its name, such as its gap.
        missing: The reason for each task's store key that has no job.
    """
    name, rule = evaluation.prepared.dataset.name, evaluation.prepared.pairings.rule
    failed = run_jobs(jobs, store, execution, f"Scoring on {name}", prerequisite=True)
    models, failures = gather(tasks, {**failed, **(missing or {})}, store, evaluation)

    planned = [*baseline_jobs(evaluation, [(0, rule)]), *_reference_jobs(evaluation, models)]
    failed = run_jobs([job for _, job in planned], store, execution, f"References on {name}")
    own = [
        replace(task, key=task.key._replace(variant=joined(variant, task.key.variant)))
        for task, _ in planned
    ]
    references, more_failures = gather(own, failed, store, evaluation)
    add_intervals([*models, *references], evaluation)

    untested = {question: why for question, why in UNTESTED.items() if models}
    part = conclude([*models, *references], evaluation, questions, untested)
    found = list(given_findings(models, references, evaluation))
    answered = {finding.question for finding in found}
    part.findings = found + [each for each in part.findings if each.question not in answered]
    part.failures = failures | more_failures
    return part
