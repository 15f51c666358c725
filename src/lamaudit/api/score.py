"""``lamaudit score``."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from lamaudit.api.audits import audit_each, prepare_datasets, read_datasets, source_words
from lamaudit.api.command import command
from lamaudit.core.errors import InputError
from lamaudit.core.notices import Notice
from lamaudit.core.results import Results, variant_text
from lamaudit.core.settings import resolve
from lamaudit.data.dataset import Dataset
from lamaudit.data.load import Source
from lamaudit.models.protocol import Model, pixels_of
from lamaudit.sources.settings import OWN_PRESETS, ScoreSettings
from lamaudit.sources.trained import SUBJECT, TrainedModels, trial_device, trying
from lamaudit.sources.trained_loading import trained_models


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
        (dataset,) = read_datasets([data], settings.model_copy(update={"gap": gap}))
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
    """Score a trained model on real and destroyed pairings, and write the report to ``out``.

    Nothing is retrained, so only the questions about what the code carries get a verdict. A
    repeated call encodes only the pairs that are missing.

    Args:
        data: A features file, a folder of recordings, a Hub id, or an iterable of episodes.
        model: ``FILE.py:NAME``, an adapter's name, a model, or a function that builds one.
        config: A TOML file of settings.
        settings: Any flag of ``lamaudit score``, such as ``test_recordings="unseen.txt"``.
    """
    if isinstance(settings.get("checkpoint"), os.PathLike):
        settings["checkpoint"] = [settings["checkpoint"]]
    chosen = resolve(ScoreSettings, settings, config, OWN_PRESETS)
    models = trained_models(model, chosen, chosen.cache_dir)
    source = TrainedModels(models, chosen.family(models[0].label), chosen)
    datasets = _by_gap(data, chosen)
    with trying(models[0].label, "loading it"):
        on_frames = pixels_of(models[0].load(trial_device(chosen))[0]) is not None
    named = model if isinstance(model, str) else "FILE.py:NAME"
    words = ["score", *source_words([data]), "--model", named, "--out", out]
    with command(words, out, chosen, OWN_PRESETS) as run:
        prepared = [
            replace(one, variant=variant)
            for variant, dataset in datasets.items()
            for one in prepare_datasets([dataset], chosen, run.store, on_frames)
        ]
        results = audit_each(
            prepared, lambda _: source, "score", SUBJECT.format(name=source.family)
        )
        if {"seeds", "realisations"} & settings.keys():
            message = "Nothing is trained, so --seeds and --realisations did nothing."
            results.warnings.append(Notice("unused-settings", message))
        run.provenance["model"] = {each.variant or source.family: each.identity for each in models}
        return run.publish(results)
