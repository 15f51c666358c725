"""From a cell's codes to its stored scores. It is the same however the cell was trained."""

from __future__ import annotations

import secrets
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from lamaudit.audit.cells import Cell
from lamaudit.audit.prepare import Prepared
from lamaudit.core.arrays import Indices
from lamaudit.core.hashing import digest
from lamaudit.core.results import Row, ScoredCell, Scores
from lamaudit.core.storage.store import Entry
from lamaudit.data.dataset import SPLITS
from lamaudit.measures.algebra.bounds import BOUNDS, RECONSTRUCTION, REPARAMETERISATION
from lamaudit.measures.algebra.errors import ALGEBRA, TRAINING_ALGEBRA
from lamaudit.measures.algebra.geometry import GEOMETRY
from lamaudit.measures.algebra.horizons import HORIZONS
from lamaudit.measures.algebra.separation import SEPARATION
from lamaudit.measures.codes import distinct_pairs
from lamaudit.measures.content.collapse import COLLAPSE
from lamaudit.measures.content.examples import EXAMPLES
from lamaudit.measures.content.readings import probed_transitions
from lamaudit.measures.content.responses import RESPONSES
from lamaudit.measures.content.robustness import ROBUSTNESS
from lamaudit.measures.content.shares import has_absolute_actions
from lamaudit.measures.measure import MeasureSpec
from lamaudit.measures.samples import Samples
from lamaudit.measures.settings import ScoringSettings
from lamaudit.models.objectives import OBJECTIVES
from lamaudit.models.stored_codes import Levels, lacking
from lamaudit.pairing.settings import TripleRule
from lamaudit.questions.question import Question

SCORING_VERSION = 9
"""Raise it when a measure's numbers change. Cells are then scored again, but not retrained."""

CODES_HASH = "codes_hash"
"""The item of a cell's scores that holds a hash of its first code level, as bytes."""

_ESSENTIAL = (ALGEBRA, COLLAPSE)
_DESCRIPTIVE = (HORIZONS, RECONSTRUCTION, BOUNDS, REPARAMETERISATION, GEOMETRY)
_FOR_PICTURES = (EXAMPLES,)
_FOR_NEGATIVES = (TRAINING_ALGEBRA, SEPARATION)


def measures_for(
    questions: Iterable[Question], objectives: Iterable[str], cells: Iterable[Cell] = ()
) -> tuple[MeasureSpec, ...]:
    """The measures of an audit on any route: those that describe a code, and its questions' own."""
    measures = [*_ESSENTIAL, *_DESCRIPTIVE, RESPONSES, *_FOR_PICTURES]
    names = {*objectives, *(cell.objective for cell in cells)} & OBJECTIVES.keys()
    if any(OBJECTIVES[name].reads_negatives for name in names):
        measures += _FOR_NEGATIVES
    asked = {question.name: question.measures + question.checks for question in questions}
    measures += sorted(chain(*asked.values()), key=lambda measure: measure.name)
    if asked.keys() & {"action-content", "informative"}:  # These probe the action, or the motion.
        measures.append(ROBUSTNESS)
    return tuple(dict.fromkeys(measures))


@dataclass(frozen=True, eq=False)
class Scorer:
    """The measures of an audit, on one data set."""

    data: Prepared
    measures: Sequence[MeasureSpec]
    _last: dict[tuple[int, TripleRule], MeasureSet] = field(default_factory=dict, init=False)
    _token: str = field(default_factory=secrets.token_hex, init=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return _received, (self._token, self.data, self.measures)

    def samples(self, realisation: int = 0, rule: TripleRule | None = None) -> Samples:
        """The triples and transitions to score, by default under the data's own triple rule."""
        return Samples.of(self.data.pairings, self.data.settings.scoring, realisation, rule)

    def recordings_used(self) -> dict[str, dict[str, int]]:
        """For each split, the recordings behind its ``triples``, its ``probes``, and ``any``."""
        samples, counts = self.samples(), {}
        for split in SPLITS:
            used = {"triples": samples.starts(split), "probes": probed_transitions(samples, split)}
            used["any"] = np.concatenate([*used.values(), samples.transitions(split)])
            owners = {kind: samples.dataset.recording[chosen] for kind, chosen in used.items()}
            counts[split] = {kind: len(np.unique(each)) for kind, each in owners.items()}
        return counts

    def key(self, model: str, realisation: int, rule: TripleRule) -> str:
        """The store key of a cell's scores, given a hash of what decides its codes."""
        settings = self.data.settings.scoring
        measures = {
            measure.name: [getattr(settings, name) for name in measure.settings]
            for measure in self.measures
        }
        limits = settings.max_triples, settings.max_pairs
        data = self.data.annotated, has_absolute_actions(self.data.dataset)
        scoring: tuple[object, ...] = (SCORING_VERSION, data, limits, measures)
        if (motion := self.data.dataset.motion) is not None:
            scoring += (digest(motion),)
        return f"scores/{digest(model, scoring, realisation, rule)}"

    def measure_set(self, realisation: int = 0, rule: TripleRule | None = None) -> MeasureSet:
        """The measures, built for one destroyed pairing and triple rule. The last are kept."""
        draw = realisation, rule or self.data.pairings.rule
        if draw not in self._last:
            self._last.clear()
            settings = self.data.settings.scoring
            self._last[draw] = MeasureSet(self.measures, self.samples(*draw), settings)
        return self._last[draw]


_last_received: dict[str, Scorer] = {}


def _received(token: str, data: Prepared, measures: Sequence[MeasureSpec]) -> Scorer:
    """A worker's copy of a scorer. Its jobs share one, so what no model changes is fitted once."""
    if token not in _last_received:
        _last_received.clear()
        _last_received[token] = Scorer(data, measures)
    return _last_received[token]


class MeasureSet:
    """The measures for one destroyed pairing and triple rule, and the pairs that they need."""

    def __init__(
        self, measures: Iterable[MeasureSpec], samples: Samples, settings: ScoringSettings
    ) -> None:
        self._measures = {spec: spec.build(samples, settings) for spec in measures}

    @cached_property
    def pairs(self) -> Indices:
        """(P, 2) every state pair that a measure needs."""
        return distinct_pairs(measure.pairs() for measure in self._measures.values())

    @cached_property
    def pairs_without_decoder(self) -> Indices:
        """Those of ``pairs`` that are needed of a model that decodes no steps."""
        measures = self._measures.items()
        return distinct_pairs(one.pairs() for spec, one in measures if spec is not RECONSTRUCTION)

    @cached_property
    def essential_pairs(self) -> Indices:
        """Those of ``pairs`` without which a cell cannot be scored at all."""
        measures = self._measures.items()
        return distinct_pairs(measure.pairs() for spec, measure in measures if spec in _ESSENTIAL)

    def fit_shared(self) -> None:
        """Make the fits that no model changes, which ``take`` otherwise makes as it needs them."""
        for measure in self._measures.values():
            if hasattr(measure, "fit_shared"):
                measure.fit_shared()

    def on_features(self) -> Scores:
        """What the frozen features give with no model, for the measures that can say."""
        scores = Scores()
        for measure in self._measures.values():
            if hasattr(measure, "on_features"):
                scores.extend(measure.on_features())
        return scores

    def score(self, levels: Levels) -> Entry:
        """The result of ``take``, as the store keeps it."""
        scored, skipped = self.take(levels)
        level, first = next(iter(levels.items()))
        hashed = digest(first.pairs, first.values).encode()
        scored[level].items[CODES_HASH] = np.frombuffer(hashed, np.uint8)
        return scores_entry(scored, skipped)

    def take(self, levels: Levels) -> tuple[dict[str, Scores], list[str]]:
        """Measure a model's first code level in full, and the others in brief.

        Returns:
            The scores by level, and the measures skipped since the codes lack their pairs.
        """
        first = next(iter(levels.values()))
        usable = {spec: measure for spec, measure in self._measures.items() if spec.applies(first)}
        if first.decoded is None:
            usable.pop(RECONSTRUCTION, None)
        skipped = []
        if len(lacking([levels], self.pairs)):
            skipped = [spec for spec in usable if len(lacking([levels], usable[spec].pairs()))]
        scored = {level: Scores() for level in levels}
        for level, codes in levels.items():
            for spec, measure in usable.items():
                if spec not in skipped and (codes is first or spec.every_level):
                    scored[level].extend(measure.score(codes))
        return scored, [spec.name for spec in skipped]


def scores_entry(levels: Mapping[str, Scores], skipped: Sequence[str] = ()) -> Entry:
    """The scores of each code level, as the store keeps them."""
    arrays = {
        f"{number}/{name}": values
        for number, scores in enumerate(levels.values())
        for name, values in scores.items.items()
    }
    rows = [
        [{name: cell for name, cell in row._asdict().items() if cell != ""} for row in scores.rows]
        for scores in levels.values()
    ]
    return Entry(arrays, {"levels": list(levels), "rows": rows, "skipped": list(skipped)})


def read_scores(entry: Entry, key: Row) -> list[ScoredCell]:
    """The inverse of ``scores_entry``, for the cell with the key columns ``key``."""
    scored, skipped = [], tuple(entry.meta["skipped"])
    for number, level in enumerate(entry.meta["levels"]):
        scores, prefix = Scores([Row(**row) for row in entry.meta["rows"][number]]), f"{number}/"
        for name, values in entry.arrays.items():
            if name.startswith(prefix):
                scores.items[name.removeprefix(prefix)] = values
        scored.append(ScoredCell(key._replace(level=level), scores, number == 0, skipped))
    return scored
