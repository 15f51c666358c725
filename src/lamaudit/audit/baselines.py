"""What the data gives without any model: probes on its features, and the quality of the swap."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import partial

import numpy as np

from lamaudit.audit.scoring import Evaluation, scores_entry, succession_measure
from lamaudit.core.arrays import Floats
from lamaudit.core.hashing import digest
from lamaudit.core.results import Row, Scores
from lamaudit.core.store import Entry, Store
from lamaudit.jobs.run import Job
from lamaudit.measures.collapse import effective_rank
from lamaudit.measures.destruction import destruction
from lamaudit.measures.probes import Probe
from lamaudit.measures.references import difference_code
from lamaudit.measures.samples import at_most
from lamaudit.pairing.settings import TripleRule

FEATURES = "input-features"
SWAP = "swap"


@dataclass(frozen=True)
class Task:
    """A store key that will hold scores, with the key columns and the name of their owner."""

    store_key: str
    key: Row
    label: str


def _standardised(sample: Floats, rows: Floats) -> Floats:
    spread = sample.std(axis=0, dtype=np.float64)
    return np.asarray(rows / np.where(np.ptp(sample, axis=0) > 0, spread, np.inf))


def _feature_scores(evaluation: Evaluation) -> Scores:
    queries, scores = evaluation.queries(), Scores()
    features = queries.dataset.features
    assert features is not None
    steps = queries.steps("test")
    source, target = steps[at_most(np.arange(len(steps)), 1000, "rank")].T
    # In raw units one large column would make rich features look collapsed, and excuse any code.
    states, after = (_standardised(features[source], features[end]) for end in (source, target))
    scores.add("state_effective_rank", effective_rank(states))
    scores.add("code_effective_rank", effective_rank(after - states))
    if "probe" in evaluation.measures:
        scores.extend(Probe(queries).baselines())
    if "succession" in evaluation.measures:
        scores.extend(succession_measure(queries, evaluation.settings).on_features())
    return scores


def _swap_scores(evaluation: Evaluation, realisation: int, rule: TripleRule) -> Scores:
    return destruction(evaluation.queries(realisation, rule))


def _difference_scores(evaluation: Evaluation, potential: Floats) -> Scores:
    exam = evaluation.exam(0, evaluation.prepared.pairings.rule)
    return exam.score({"": difference_code(potential, exam.pairs)})[""]


def scoring_job(key: Row, identity: object, make: Callable[[], Scores]) -> tuple[Task, Job]:
    """A job that scores something which needs no training."""
    task = Task(
        f"scores/{digest(key.family, identity)}", key, f"{key.family} {key.realisation}".strip()
    )

    def work(store: Store, missing: tuple[str, ...], device: str) -> Iterator[tuple[str, Entry]]:
        yield task.store_key, scores_entry({"": make()})

    return task, Job((task.store_key,), task.label, work, cost=0.3)


def baseline_jobs(
    evaluation: Evaluation,
    draws: Iterable[tuple[int, TripleRule]],
    potentials: Mapping[str, Floats] | None = None,
) -> list[tuple[Task, Job]]:
    """Jobs for the features, for each (realisation, rule), and for exact difference codes."""
    rule = evaluation.prepared.pairings.rule
    reference, plain = Row(objective="reference"), evaluation.identity(0, rule)
    jobs = [
        scoring_job(
            reference._replace(family=FEATURES), plain, partial(_feature_scores, evaluation)
        )
    ]
    for realisation, its_rule in dict.fromkeys(draws):
        key = reference._replace(family=SWAP, triple_rule=its_rule, realisation=str(realisation))
        make = partial(_swap_scores, evaluation, realisation, its_rule)
        jobs.append(scoring_job(key, evaluation.identity(realisation, its_rule), make))
    for name, potential in (potentials or {}).items():
        key = reference._replace(family=f"{name}-difference", triple_rule=rule, realisation="0")
        make = partial(_difference_scores, evaluation, potential)
        jobs.append(scoring_job(key, (plain, potential), make))
    return jobs
