"""``lamaudit score``."""

from __future__ import annotations

import os
from functools import partial
from pathlib import Path
from typing import Any

from lamaudit.api.datasets import source_words
from lamaudit.api.own_data import prepare_own, read_own
from lamaudit.api.provenance import provenance
from lamaudit.api.publish import publish
from lamaudit.audit.conclusions import combine
from lamaudit.audit.protocol import each_part
from lamaudit.core.errors import InputError
from lamaudit.core.folder import open_run_folder
from lamaudit.core.notices import Notice
from lamaudit.core.results import Results
from lamaudit.core.settings import resolve
from lamaudit.data.dataset import Dataset
from lamaudit.data.load import Source
from lamaudit.models.protocol import Model, pixels_of
from lamaudit.sources.given import SUBJECT
from lamaudit.sources.scoring import family_name, note_unknown_overlap
from lamaudit.sources.settings import OWN_PRESETS, ScoreSettings
from lamaudit.sources.trained import audit_trained, trial_device, trying
from lamaudit.sources.trained_loading import trained_models


def _by_gap(data: Source, settings: ScoreSettings) -> dict[str, Dataset]:
    """The data set under each variant."""
    if not settings.gaps:
        return {"": read_own([data], settings)[0]}
    refusal = InputError(
        "--gaps needs recordings that can be cut into windows anew",
        "Give the path of the recordings, without --segments; a features file is already cut.",
    )
    if not isinstance(data, str | os.PathLike):
        raise refusal
    datasets = {}
    for gap in dict.fromkeys(settings.gaps):
        (dataset,) = read_own([data], settings.model_copy(update={"gap": gap}))
        if dataset.facts.get("cut_by") != "windows" or dataset.facts["format"] == "features file":
            raise refusal
        datasets[f"gap={gap}"] = dataset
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

    Nothing is retrained, so no question gets a verdict. A repeated call encodes only the pairs
    that are missing.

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
    family = family_name(chosen.name, models[0].label)
    datasets = _by_gap(data, chosen)
    with trying(models[0].label, "loading it"):
        on_frames = pixels_of(models[0].load(trial_device(chosen))[0]) is not None
    with open_run_folder(out, chosen) as folder:
        audits = [
            (variant, partial(audit_trained, one, models, family, chosen, folder.store, variant))
            for variant, dataset in datasets.items()
            for one in prepare_own([dataset], chosen, folder.store, on_frames)
        ]
        parts = each_part(audit for _, audit in audits)
        shared = set.intersection(*(set(part.warnings) for part in parts))
        for (variant, _), part in zip(audits, parts, strict=True):
            part.warnings = [
                Notice(each.code, f"At {variant}: {each.message}")
                if variant and each not in shared
                else each
                for each in part.warnings
            ]
        results = combine(parts, "score", SUBJECT.format(name=family))
        if not (chosen.test_recordings or chosen.held_out):
            note_unknown_overlap(results, "the model was")
        if {"seeds", "realisations"} & settings.keys():
            message = "Nothing is trained, so --seeds and --realisations did nothing."
            results.warnings.append(Notice("unused-settings", message))
        named = model if isinstance(model, str) else "FILE.py:NAME"
        words = ["score", *source_words([data]), "--model", named, "--out", out]
        results.provenance = {
            **provenance(words, chosen, OWN_PRESETS),
            "model": {each.variant or family: each.identity for each in models},
        }
        return publish(results, folder.path)
