"""From a cell's codes to its stored scores. It is the same however the cell was trained."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from lamaudit.audit.prepare import Prepared
from lamaudit.audit.settings import ScoringSettings
from lamaudit.core.arrays import Indices
from lamaudit.core.hashing import digest
from lamaudit.core.results import Row, Scores
from lamaudit.core.store import Entry
from lamaudit.measures.algebra import Algebra
from lamaudit.measures.bounds import Bounds, Reconstruction, Reparameterisation
from lamaudit.measures.codes import Codes, Measure, distinct_pairs
from lamaudit.measures.collapse import Collapse
from lamaudit.measures.geometry import Geometry
from lamaudit.measures.horizons import Horizons
from lamaudit.measures.probes import Probe
from lamaudit.measures.samples import Samples
from lamaudit.measures.separation import Separation
from lamaudit.measures.succession import Succession
from lamaudit.pairing.settings import TripleRule

SCORING_VERSION = 1
"""Raise it when a measure's numbers change. Cells are then scored again, but not retrained."""


def succession_measure(queries: Samples, settings: ScoringSettings) -> Succession:
    return Succession(queries.dataset, np.flatnonzero(queries.pairings.kept), settings)


MEASURES: dict[str, Callable[[Samples, ScoringSettings], Measure]] = {
    "algebra": lambda queries, _: Algebra(queries),
    "training-algebra": lambda queries, _: Algebra(queries, ("train",)),
    "collapse": lambda queries, _: Collapse(queries),
    "horizons": lambda queries, settings: Horizons(queries, settings.horizons),
    "reconstruction": lambda queries, _: Reconstruction(queries),
    "bounds": lambda queries, _: Bounds(queries),
    "reparameterisation": lambda queries, _: Reparameterisation(queries),
    "geometry": lambda queries, _: Geometry(queries),
    "separation": lambda queries, _: Separation(queries),
    "probe": lambda queries, _: Probe(queries),
    "succession": succession_measure,
}
_AT_EVERY_LEVEL = ("algebra", "collapse", "probe")


def measures_for(questions: tuple[str, ...]) -> tuple[str, ...]:
    """The measures that some questions read."""
    further = {"action": "probe", "succession": "succession"}
    return ("algebra", "collapse", *(further[name] for name in further if name in questions))


@dataclass(frozen=True, eq=False)
class Scored:
    """The scores of one code level of one cell. ``key`` holds the cell's key columns."""

    key: Row
    scores: Scores
    deciding: bool = True

    def value(self, measure: str, scored_on: str = "", split: str = "test") -> float | None:
        wanted = (measure, scored_on, split, "")
        rows = self.scores.rows
        found = (
            row for row in rows if (row.measure, row.scored_on, row.split, row.horizon) == wanted
        )
        return next((row.value for row in found), None)

    def rows(self) -> list[Row]:
        """Its lines of ``results.csv``, with a realisation only where one enters."""
        own = {name: text for name, text in self.key._asdict().items() if name != "value" and text}
        rows = [row._replace(**own) for row in self.scores.rows]
        if self.key.trained_on == "destroyed":
            return rows
        return [
            row if row.scored_on == "destroyed" else row._replace(realisation="") for row in rows
        ]


def scores_entry(levels: Mapping[str, Scores]) -> Entry:
    """Scores as the store keeps them."""
    arrays = {
        f"{number}/{name}": values
        for number, scores in enumerate(levels.values())
        for name, values in scores.items.items()
    }
    rows = [
        [[row.measure, row.split, row.scored_on, row.horizon, row.value] for row in scores.rows]
        for scores in levels.values()
    ]
    return Entry(arrays, {"levels": list(levels), "rows": rows})


def read_scores(entry: Entry, key: Row) -> list[Scored]:
    """The inverse of ``scores_entry``. The first level decides the verdicts."""
    scored = []
    for number, (level, lines) in enumerate(
        zip(entry.meta["levels"], entry.meta["rows"], strict=True)
    ):
        scores, prefix = Scores(), f"{number}/"
        for measure, split, scored_on, horizon, value in lines:
            scores.add(measure, value, split, scored_on=scored_on, horizon=horizon)
        for name, values in entry.arrays.items():
            if name.startswith(prefix):
                scores.items[name.removeprefix(prefix)] = values
        scored.append(Scored(key._replace(level=level), scores, deciding=number == 0))
    return scored


@dataclass(frozen=True, eq=False)
class Evaluation:
    """The measures of a study, on one data set."""

    prepared: Prepared
    settings: ScoringSettings
    measures: tuple[str, ...] = tuple(MEASURES)

    def queries(self, realisation: int = 0, rule: TripleRule | None = None) -> Samples:
        return Samples(self.prepared.pairings, realisation, rule, self.settings.max_triples)

    def identity(self, realisation: int, rule: TripleRule) -> str:
        """A hash of all that decides the scores, apart from the codes."""
        chosen = ("max_triples", "horizons", "succession_tolerance", "succession_transitions")
        values = [getattr(self.settings, name) for name in chosen]
        data = self.prepared.annotated
        return digest(SCORING_VERSION, data, self.measures, values, realisation, rule)

    def exam(self, realisation: int, rule: TripleRule) -> Exam:
        queries = self.queries(realisation, rule)
        return Exam({name: MEASURES[name](queries, self.settings) for name in self.measures})


class Exam:
    """The measures for one realisation and triple rule, and the ``pairs`` that they need."""

    def __init__(self, measures: Mapping[str, Measure]) -> None:
        self._measures = measures
        self.pairs: Indices = distinct_pairs(measure.pairs() for measure in measures.values())

    def pairs_of(self, measure: str) -> Indices:
        return self._measures[measure].pairs()

    def score(self, levels: Mapping[str, Codes]) -> dict[str, Scores]:
        """Score the codes of ``pairs``: the first level in full, and the others in brief."""
        scored: dict[str, Scores] = {}
        for level, codes in levels.items():
            scores = Scores()
            for name, measure in self._measures.items():
                if not scored or name in _AT_EVERY_LEVEL:
                    scores.extend(measure.score(codes))
            scored[level] = scores
        return scored
