"""``lamaudit score``."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from lamaudit.api.adapter_gap import at_trained_gap
from lamaudit.api.command import command
from lamaudit.api.datasets import read_datasets, source_words, with_folders_sampling
from lamaudit.audit.flow import Audit, Part, run_audit
from lamaudit.core.errors import InputError
from lamaudit.core.notices import Notice
from lamaudit.core.results import Results, variant_text
from lamaudit.core.settings import resolve
from lamaudit.data.dataset import Dataset
from lamaudit.data.load import Source
from lamaudit.models.protocol import Model
from lamaudit.sources.settings import OWN_PRESETS, ScoreSettings
from lamaudit.sources.trained.names import (
    listed_checkpoints,
    listed_models,
    model_words,
    named_models,
)
from lamaudit.sources.trained.source import TrainedModels, subject


def _by_gap(data: Source, settings: ScoreSettings) -> dict[str, Dataset]:
    """The data set under each variant."""
    if not settings.gaps:
        return {"": read_datasets([data], settings)[0]}
    refusal = InputError(
        "--gaps needs recordings that can be cut into windows anew",
        "Give the path of the recordings, without --segments; a features file is already cut.",
    )
    if not isinstance(data, str | os.PathLike):
        raise refusal
    datasets = {}
    for gap in dict.fromkeys(settings.gaps):
        (dataset,) = read_datasets([data], settings.changed(gap=gap))
        if dataset.facts.get("cut_by") != "windows" or dataset.facts["format"] == "features file":
            raise refusal
        datasets[variant_text(gap=gap)] = dataset
    return datasets


def score(
    data: Source,
    *,
    model: str | Model | Any,
    out: str | Path,
    config: str | Path | None = None,
    **settings: Any,
) -> Results:
    """Say what the codes of trained models carry, and write the report to ``out``.

    With several models or checkpoints, ``Results.comparison`` says which is best. Nothing is
    retrained, and a repeated call encodes only the pairs that are missing.

    Args:
        data: A features file, a folder of recordings, a Hub id, or an iterable of episodes.
        model: ``FILE.py:OBJECT``, an adapter's name, a model, or a function that builds one; or a
            list of these, or a dict of them by name.
        config: A TOML file of settings.
        settings: Any flag of ``lamaudit score``, such as ``test_recordings="unseen.txt"``.
    """
    if "checkpoint" in settings:
        settings["checkpoint"] = listed_checkpoints(settings["checkpoint"])
    chosen = with_folders_sampling(resolve(ScoreSettings, settings, config, OWN_PRESETS), out)
    chosen, gap_flags = at_trained_gap([one for _, one in listed_models(model)], chosen, out)
    models = named_models(model, chosen)
    source = TrainedModels(models, chosen)
    parts = [
        Part(one, source, chosen, variant, came_trained=True)
        for variant, one in _by_gap(data, chosen).items()
    ]
    warnings = []
    if source.compare_by and sum(map(len, models.values())) == 1:
        message = "There is one model, so --compare-by did nothing."
        warnings.append(Notice("unused-settings", message))
    audit = Audit("score", subject(list(models)), parts, warnings=warnings)
    words = ["score", *source_words([data]), *model_words(model), "--out", out, *gap_flags]
    with command(words, out, chosen, OWN_PRESETS) as run:
        return run.publish(run_audit(audit, run.store))
