"""``lamaudit bench``."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from lamaudit.api.adapter_record import adapters_used
from lamaudit.api.command import command
from lamaudit.bench.entries import Entries
from lamaudit.bench.export import write_episodes, write_queries
from lamaudit.bench.pictures import pictures
from lamaudit.bench.ranking import KIND, as_results
from lamaudit.bench.settings import BenchSettings
from lamaudit.bench.suite import open_suite
from lamaudit.core.errors import InputError
from lamaudit.core.results import Results
from lamaudit.core.settings import resolve
from lamaudit.jobs.settings import devices
from lamaudit.models.protocol import Model
from lamaudit.sources.trained.names import listed_checkpoints, model_words, named_models


def _export(settings: BenchSettings, folder: Path) -> str:
    if settings.export == "episodes":
        return write_episodes(settings.suite, folder)
    return write_queries(open_suite(settings.suite, settings.features.cache_dir), folder)


def bench(
    *,
    model: str | Model | Any = None,
    out: str | Path,
    config: str | Path | None = None,
    **settings: Any,
) -> Results:
    """Score trained models on a fixed suite, and write the report to ``out``.

    ``result.json`` there has one model's scores; several models have a file each in ``models/``.
    ``Results.table()`` has the same numbers. With ``export``, only ``Results.subject`` is set.

    Args:
        model: As for ``score``. Leave it out with ``codes`` or ``export``.
        config: A TOML file of settings.
        settings: Any flag of ``lamaudit bench``, such as ``suite="dots-v1", checkpoint="last.pt"``.
    """
    if "checkpoint" in settings:
        settings["checkpoint"] = listed_checkpoints(settings["checkpoint"])
    if isinstance(settings.get("codes"), os.PathLike):
        settings["codes"] = [settings["codes"]]
    chosen = resolve(BenchSettings, settings, config)
    if (model is not None) == bool(chosen.codes or chosen.export):
        cause = "bench takes one of --model, --codes and --export"
        raise InputError(cause, "To score a model, give --model FILE.py:OBJECT.")
    if chosen.export:
        return Results(KIND, _export(chosen, Path(out).expanduser()))
    models = {} if chosen.codes else named_models(model, chosen.as_for_score())
    if chosen.execution.device != "auto":
        devices(
            chosen.execution
        )  # Refuses a device that is not there, before anything is rendered.
    words = ["bench", *(model_words(model) if models else ()), "--out", out]
    with command(words, out, chosen) as run:
        run.provenance |= adapters_used(models)
        suite = open_suite(chosen.suite, chosen.features.cache_dir)
        entries = Entries(suite, chosen, run.provenance["versions"])
        own, failures = (
            entries.of_models(models, run.store) if models else (entries.of_files(chosen.codes), {})
        )
        return run.publish(as_results(own, pictures(suite), failures))
