"""``lamaudit.Monitor``: a few numbers about a model, cheap enough to log while it trains."""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from lamaudit.api.datasets import read_datasets
from lamaudit.audit.prepare import encoded_datasets
from lamaudit.audit.scoring import MeasureSet
from lamaudit.core.errors import InputError
from lamaudit.core.hashing import random_stream
from lamaudit.core.settings import resolve
from lamaudit.data.dataset import Dataset
from lamaudit.data.load import Source
from lamaudit.measures.codes import Codes
from lamaudit.measures.content.collapse import COLLAPSE
from lamaudit.measures.headlines import HEADLINES
from lamaudit.measures.references import constant_code
from lamaudit.measures.samples import Samples
from lamaudit.models.protocol import Model
from lamaudit.pairing.pairings import Pairings
from lamaudit.questions import QUESTIONS
from lamaudit.sources.live_model import LiveEncoder
from lamaudit.sources.settings import OWN_PRESETS, MonitorSettings
from lamaudit.usercode.user_code import seeded

_SHARE_FOR_PENALTIES = 0.2


def _without_test_split(dataset: Dataset) -> Dataset:
    """The data with each split moved down one, so that no measure can reach the test recordings.

    Measures fit on ``train``, choose on ``val`` and report on ``test``. Here they report on the
    validation recordings, and choose on a fifth of the training ones.
    """
    split, group = dataset.recording_split, dataset.recording_group
    training = np.unique(group[split == "train"])
    if len(training) < 2:
        cause = "has too few training recordings: a Monitor needs two independent ones"
        raise InputError(cause, "Give it more recordings.", dataset.name)
    count = max(1, round(_SHARE_FOR_PENALTIES * len(training)))
    choosing = np.isin(group, random_stream("monitor").choice(training, count, replace=False))
    roles = np.select([split == "test", split == "val", choosing], ["", "test", "val"], "train")
    return replace(dataset, recording_split=roles)


class Monitor:
    """Measures a model while it trains: ``monitor(model)`` gives a flat dict of numbers.

    They are the audit's own measures, on the validation recordings. The test recordings are never
    shown to the model, so they stay fit for ``score``. A call writes no report, and leaves the
    model and the random generators as they were.

    Args:
        data: A features file, a folder of recordings, a Hub id, or an iterable of episodes.
        config: A TOML file of settings.
        settings: The flags of ``lamaudit score`` that say how to read and encode, such as
            ``gap=10``. ``max_triples`` and ``questions`` set what a call costs.

    Attributes:
        training_recordings: The recordings that the model may train on.
    """

    def __init__(self, data: Source, *, config: str | Path | None = None, **settings: Any) -> None:
        chosen = resolve(MonitorSettings, settings, config, OWN_PRESETS)
        with seeded(0):
            (read,) = read_datasets([data], chosen)
            (dataset,) = encoded_datasets(read, chosen, on_frames=True)
        has_features = read.features is not None or bool(chosen.features.encoder)
        self.training_recordings = frozenset(dataset.recordings_in("train"))
        self._dataset = _without_test_split(dataset)
        samples = Samples.of(Pairings(self._dataset, chosen.pairing), chosen.scoring)
        if not len(samples.starts("test")):
            remedy = "Use longer recordings, or a shorter gap."
            raise InputError("has no usable triple in its validation split", remedy, dataset.name)
        asked = {
            measure for name in chosen.design.questions for measure in QUESTIONS[name].measures
        }
        specs = dict.fromkeys(one.measure for one in HEADLINES.values() if one.measure in asked)
        self._measures = MeasureSet((*specs, COLLAPSE), samples, chosen.scoring)
        self._pairs = self._measures.pairs
        self._codes = LiveEncoder(self._dataset, chosen, has_features)
        self._names: list[str] = []

    def _numbers(self, codes: Codes) -> dict[str, float]:
        rows = self._measures.take({"": codes})[0][""].rows
        # Some loggers refuse the brackets of a name like probe_linear[gripper].
        return {row.measure.replace("[", "_").rstrip("]"): row.value for row in rows}

    def __call__(self, model: Model) -> dict[str, float]:
        """The model's numbers now, by their names in ``results.csv``.

        If its codes are not finite, every number is NaN, and the training is not interrupted.
        """
        try:
            codes, widths = self._codes(model, self._pairs)
        except FloatingPointError:
            return dict.fromkeys(self._names or self._numbers(constant_code(self._pairs)), math.nan)
        numbers = self._numbers(codes) | widths
        self._names = list(numbers)
        return numbers
