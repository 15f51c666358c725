"""``lamaudit score``."""

from __future__ import annotations

import os
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from lamaudit.api.adapter_gap import at_trained_gap, settings_by_model, with_adapters_gaps
from lamaudit.api.adapter_record import adapters_used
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


def _cut_anew(data: Source, settings: ScoreSettings) -> Dataset:
    """The data set at one of several gaps."""
    if isinstance(data, str | os.PathLike):
        (dataset,) = read_datasets([data], settings)
        if dataset.facts.get("cut_by") == "windows" and dataset.facts["format"] != "features file":
            return dataset
    raise InputError(
        "--gaps needs recordings that can be cut into windows anew",
        "Give the path of the recordings, without --segments; a features file and LARYBench's "
        "lists are already cut. For adapters that were trained at different gaps, choose one for "
        "all with --gap.",
    )


def _parts(data: Source, source: TrainedModels, settings: ScoreSettings) -> list[Part]:
    """The data set at each gap, with the models that are scored there."""
    part = partial(Part, settings=settings, came_trained=True)
    if not settings.gaps:
        return [part(read_datasets([data], settings)[0], source)]
    if gaps := dict.fromkeys(settings.shared_gaps):
        cut = {gap: _cut_anew(data, settings.changed(gap=gap)) for gap in gaps}
        return [part(one, source, variant=variant_text(gap=gap)) for gap, one in cut.items()]
    read: dict[tuple[int | None, float], Dataset] = {}
    by_gap: dict[str, tuple[Dataset, list[str]]] = {}
    for name, own in settings_by_model(source.models, settings).items():
        if (gap := (own.reading.gap, own.reading.gap_seconds)) not in read:
            read[gap] = _cut_anew(data, own)
        by_gap.setdefault(variant_text(gap=read[gap].facts["gap"]), (read[gap], []))[1].append(name)
    if len(by_gap) == 1:
        return [part(read[gap], source)]
    return [
        part(dataset, replace(source, only=names), variant=variant)
        for variant, (dataset, names) in by_gap.items()
    ]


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
    given, asked = [one for _, one in listed_models(model)], chosen
    chosen, gap_flags = at_trained_gap(given, asked, out)
    models = named_models(model, chosen)
    if chosen is not asked:  # The gap was left to the adapters.
        chosen = with_adapters_gaps(dict(zip(models, given, strict=True)), chosen)
    source = TrainedModels(models, chosen)
    parts = _parts(data, source, chosen)
    warnings = []
    if source.compare_by and sum(map(len, models.values())) == 1:
        message = "There is one model, so --compare-by did nothing."
        warnings.append(Notice("unused-settings", message))
    own_gaps = len(parts) > 1 and not chosen.shared_gaps
    audit = Audit("score", subject(list(models)), parts, warnings=warnings, has_own_gaps=own_gaps)
    words = ["score", *source_words([data]), *model_words(model), "--out", out, *gap_flags]
    with command(words, out, chosen, OWN_PRESETS) as run:
        run.provenance |= adapters_used(models)
        return run.publish(run_audit(audit, run.store))
