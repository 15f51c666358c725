"""One repetition of a world: a fresh split, scored by the product's measures and rules."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from lamaudit.audit.conclusions import answer
from lamaudit.audit.settings import StudySettings
from lamaudit.core.arrays import Indices
from lamaudit.core.hashing import random_stream
from lamaudit.core.index import Subject
from lamaudit.core.results import Finding, Row, ScoredCell, Scores
from lamaudit.data.dataset import Dataset
from lamaudit.data.settings import SplitSettings
from lamaudit.data.transitions.splits import assign_splits
from lamaudit.measures.codes import Codes, distinct_pairs
from lamaudit.measures.content.collapse import COLLAPSE
from lamaudit.measures.measure import Measure, MeasureSpec
from lamaudit.measures.references import FEATURES
from lamaudit.measures.samples import Samples
from lamaudit.pairing.pairings import Pairings
from lamaudit.questions import QUESTIONS
from lamaudit.questions.question import Evidence

from .case import GIVEN, Case, Model, Training, World
from .worlds import RECORDINGS, with_transitions

SIZES = {"max_triples": 1200, "succession_transitions": 500, "bootstrap_draws": 200}
"""Smaller than the defaults, to save time."""


def _some_recordings(dataset: Dataset, world: World, rng: np.random.Generator) -> Dataset:
    """The transitions of as many recordings as the world asks for, drawn at random."""
    order = rng.permutation(len(dataset.recordings))
    count = rng.integers(*world.recordings, endpoint=True) if world.recordings else RECORDINGS
    return with_transitions(dataset, np.isin(dataset.recording, order[:count]))


def _split_anew(dataset: Dataset, world: World, seed: int) -> Dataset:
    used = np.unique(dataset.recording) if world.recordings else np.arange(len(dataset.recordings))
    names = [dataset.recordings[one] for one in used]
    groups = [str(group) for group in dataset.recording_group[used]]
    split = np.full(len(dataset.recordings), "train")
    split[used] = assign_splits(names, SplitSettings(split_seed=seed), groups=groups)[0]
    return replace(dataset, recording_split=split)


class Repetition:
    """No two repetitions share a split, a seed or a destroyed pairing.

    Args:
        real: The data set to build the world on, unless it is simulated.
        settings: Settings of the audit, such as ``seeds``.
    """

    def __init__(self, world: World, number: int, real: Dataset | None, **settings: int) -> None:
        dataset = world.simulate(number) if world.simulate else real
        assert dataset is not None
        rng = random_stream("calibration", world.name, number)
        self.dataset = world.change(
            _split_anew(_some_recordings(dataset, world, rng), world, number), rng
        )
        self.settings = StudySettings(**{**SIZES, **world.settings, **settings})
        self.pairings = Pairings(self.dataset, self.settings.pairing)
        self._seeds = range(
            self.settings.design.seeds * number, self.settings.design.seeds * (number + 1)
        )
        self._samples = cache(self._draw_samples)
        self._measure, self._on_features = cache(self._build), cache(self._score_features)
        self._scores = cache(self._score)

    def _draw_samples(self, seed: int) -> Samples:
        return Samples.of(self.pairings, self.settings.scoring, seed)

    def _build(self, spec: MeasureSpec, seed: int) -> tuple[Measure, Indices]:
        measure = spec.build(self._samples(seed), self.settings.scoring)
        return measure, distinct_pairs([measure.pairs()])

    def _score_features(self, spec: MeasureSpec) -> Scores:
        measure, _ = self._measure(spec, self._seeds[0])
        return measure.on_features() if hasattr(measure, "on_features") else Scores()

    def _score(self, model: Model, pairing: str, seed: int, spec: MeasureSpec) -> Scores:
        # Only the algebraic errors read the destroyed test pairs, which differ from seed to seed.
        measure, pairs = self._measure(spec, seed if spec.name == "algebra" else self._seeds[0])
        assert self.dataset.features is not None
        training = Training(
            self.dataset,
            self.dataset.features.astype(np.float64),
            self._samples(seed).steps("train", pairing),
            seed,
            random_stream("calibration cell", model.__name__, pairing, seed),
        )
        codes = model(training)(pairs[:, 0], pairs[:, 1])
        codes = codes if isinstance(codes, Codes) else Codes(pairs, codes)
        return measure.score(codes) if spec.applies(codes) else Scores()

    def _cells(self, case: Case, specs: Sequence[MeasureSpec]) -> list[ScoredCell]:
        def joined(key: Row, parts: Sequence[Scores]) -> ScoredCell:
            scores = Scores()
            for part in parts:
                scores.extend(part)
            return ScoredCell(key._replace(dataset=self.dataset.name), scores)

        features = Row(family=FEATURES, objective="reference")
        cells = [joined(features, [self._on_features(spec) for spec in specs])]
        for (objective, pairing), model in case.arms.items():
            arm = Row(
                family="model",
                objective=objective,
                trained_on=pairing,
                triple_rule=self.pairings.rule,
            )
            given = (objective, pairing) == GIVEN
            for seed in self._seeds[:1] if given else self._seeds:
                scores = [self._scores(model, pairing or "real", seed, spec) for spec in specs]
                cells.append(joined(arm._replace(seed="" if given else str(seed)), scores))
        return cells

    def findings(self, case: Case, questions: Sequence[str] = ()) -> dict[str, Finding]:
        """The main finding on each of these questions; by default, on all of the case's."""
        asked = [QUESTIONS[name] for name in questions or case.truths]
        specs = [
            COLLAPSE,
            *(spec for question in asked for spec in question.measures + question.checks),
        ]
        cells = self._cells(case, list(dict.fromkeys(specs)))
        evidence, subject = (
            Evidence(cells, self.pairings, self.settings.scoring),
            Subject.of(cells[-1].key),
        )
        return {each.name: next(iter(answer(each, subject, evidence))) for each in asked}
