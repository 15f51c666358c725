"""``lamaudit.Monitor``: a few numbers about a model, cheap enough to log while it trains."""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lamaudit.api.datasets import read_datasets
from lamaudit.audit.comparison import require_measurable
from lamaudit.audit.motion import defaults_for, wants_motion, with_motion
from lamaudit.audit.picking import Candidate, default_measures
from lamaudit.audit.prepare import encoded_datasets, sampled
from lamaudit.audit.scoring import MeasureSet, measures_for
from lamaudit.core.arrays import Indices
from lamaudit.core.errors import InputError
from lamaudit.core.results import Scores
from lamaudit.core.settings import resolve
from lamaudit.core.terminal.progress import say
from lamaudit.data.dataset import Dataset
from lamaudit.data.load import Source
from lamaudit.data.transitions.splits import with_unseen_validation
from lamaudit.jobs.devices import one_thread
from lamaudit.measures.codes import Codes
from lamaudit.measures.content.collapse import COLLAPSE
from lamaudit.measures.content.motion import MOTION
from lamaudit.measures.content.responses import OWN_GAIN, OWN_GAIN_LOST
from lamaudit.measures.headlines import HEADLINES
from lamaudit.measures.references import constant_code
from lamaudit.measures.samples import Samples
from lamaudit.models.protocol import Model, context_of
from lamaudit.pairing.pairings import Pairings
from lamaudit.questions import QUESTIONS
from lamaudit.sources.live_model import LiveEncoder, has_decoder
from lamaudit.sources.settings import OWN_PRESETS, MonitorSettings
from lamaudit.usercode.user_code import seeded

PICK_SCORE = "pick_score"
_TWICE = {"test": "val"}


class _ValidationTwice(Samples):
    """The samples of ``score``, with those of validation in place of the test split's."""

    def starts(self, split: str) -> Indices:
        return super().starts(_TWICE.get(split, split))

    def transitions(self, split: str) -> Indices:
        return super().transitions(_TWICE.get(split, split))

    def probed(self, split: str) -> Indices:
        return super().probed(_TWICE.get(split, split))


def _without_test_split(dataset: Dataset) -> Dataset:
    """The data with its test recordings in no split, so that no measure can reach them."""
    split = dataset.recording_split
    return replace(dataset, recording_split=np.where(split == "test", "", split))


class Monitor:
    """Measures a model while it trains: ``monitor(model)`` gives a flat dict of numbers.

    They are the numbers that ``score`` gets on the validation recordings, and ``pick_score`` is
    the one on which it chooses. The test recordings are never shown to the model, so they stay fit
    for ``score``. A call writes no report, and leaves the model and the random generators as they
    were.

    Args:
        data: A features file, a folder of recordings, a Hub id, or an iterable of episodes.
        config: A TOML file of settings.
        settings: The flags of ``lamaudit score`` that say how to read and encode, such as
            ``gap=10``. ``max_pairs`` and ``questions`` set what a call costs, and ``compare_by``
            what ``pick_score`` is.

    Attributes:
        training_recordings: The recordings that the model may train on.
    """

    def __init__(self, data: Source, *, config: str | Path | None = None, **settings: Any) -> None:
        chosen = resolve(MonitorSettings, settings, config, OWN_PRESETS)
        with seeded(0):
            (self._read,) = read_datasets([data], chosen)
        self._settings = chosen
        self._prepare(context=0)

    def _prepare(self, context: int) -> None:
        """Take the sample and build the measures, for models with at most this context."""
        read, chosen, self._context = self._read, self._settings, context
        with seeded(0):
            used = sampled(read, chosen, lambda: context)
            (dataset,) = encoded_datasets(used, chosen, on_frames=True)
        dataset = with_unseen_validation(dataset, chosen.reading)
        has_features = read.features is not None or bool(chosen.features.encoder)
        self.training_recordings = dataset.training_recordings()
        self._dataset = _without_test_split(dataset)
        pairings, by = Pairings(self._dataset, chosen.pairing), chosen.comparison.compare_by
        if wants_motion(dataset, chosen, by):
            pairings = with_motion(pairings, chosen, dataset.frames)
        samples = _ValidationTwice.of(pairings, chosen.scoring)
        if not len(samples.starts("val")):
            remedy = "Use longer recordings, or a shorter gap."
            raise InputError("has no usable triple in its validation split", remedy, dataset.name)
        asked = measures_for((QUESTIONS[name] for name in chosen.design.questions), ())
        asked += (MOTION,) * (pairings.dataset.motion is not None)
        if by:
            require_measurable(by, pairings.dataset, asked)
        for notice in pairings.dataset.warnings[len(dataset.warnings) :]:
            say(f"Warning: {notice.message}")
        self._defaults = defaults_for(pairings.dataset)
        specs = dict.fromkeys(one.measure for one in HEADLINES.values() if one.measure in asked)
        self._measures = MeasureSet((*specs, COLLAPSE), samples, chosen.scoring)
        self._pairs = self._measures.pairs
        self._codes = LiveEncoder(self._dataset, chosen, has_features)
        self._constant = self._scores(constant_code(self._pairs))
        self._names = list(self._numbers(self._constant))

    def _scores(self, codes: Codes) -> Scores:
        with one_thread():  # As in score, so that the sums run in the same order.
            return self._measures.take({"": codes})[0][""]

    def _numbers(self, scores: Scores) -> dict[str, float]:
        # Some loggers refuse the brackets of a name like probe_linear[gripper].
        numbers = {row.measure.replace("[", "_").rstrip("]"): row.value for row in scores.rows}
        for name, headline in HEADLINES.items():
            if (value := headline.value(scores, "val")) is not None:
                numbers[name] = value
        candidate, by = Candidate(scores, self._constant), self._settings.comparison.compare_by
        measures = [by] if by else default_measures([candidate], self._defaults)
        if taken := list(filter(candidate.has, measures)):
            numbers[PICK_SCORE] = max(map(candidate.merit, taken))
        return numbers

    def _of_decoder(self) -> list[str]:
        """The numbers that rest on a model's own decoder."""
        by = self._settings.comparison.compare_by or self._defaults[0]
        return [OWN_GAIN, OWN_GAIN_LOST] + [PICK_SCORE] * (HEADLINES[by].needs == "decoder")

    def __call__(self, model: Model) -> dict[str, float]:
        """The model's numbers now, by their names in ``results.csv``.

        If its codes are not finite, every number is NaN, and the training is not interrupted.
        """
        if self._dataset.sample and context_of(model) > self._context:
            self._prepare(context_of(model))
        by = self._settings.comparison.compare_by
        if by and HEADLINES[by].needs == "decoder" and not has_decoder(model):
            remedy = "Give it `predict(source, code)`, or choose another measure."
            raise InputError(f"the model has no decoder, which compare_by={by!r} needs", remedy)
        try:
            codes, widths = self._codes(model, self._pairs)
        except FloatingPointError:
            return dict.fromkeys([*self._names, *self._of_decoder() * has_decoder(model)], math.nan)
        numbers = self._numbers(self._scores(codes)) | widths
        if has_decoder(model):  # Its numbers are missing where its predictions are not finite.
            numbers = dict.fromkeys(self._of_decoder(), math.nan) | numbers
        self._names = list(numbers)
        return numbers
