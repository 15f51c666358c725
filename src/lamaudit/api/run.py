"""``lamaudit run``."""

from __future__ import annotations

from functools import partial
from pathlib import Path
from typing import Any

from lamaudit.api.datasets import prepare_datasets, read_datasets, source_words
from lamaudit.api.provenance import provenance
from lamaudit.api.publish import publish
from lamaudit.core.folder import open_run_folder
from lamaudit.core.results import Results
from lamaudit.core.settings import resolve
from lamaudit.data.load import Source
from lamaudit.study.audit import audit_reference
from lamaudit.study.conclude import combine
from lamaudit.study.protocol import departures, each_part, note_seeds, seed_warnings
from lamaudit.study.settings import PRESETS, AuditSettings

_SUBJECT = (
    "This audits lamaudit's reference models, trained on your data. "
    "It says nothing about any model of yours."
)


def run(
    *data: Source, out: str | Path, config: str | Path | None = None, **settings: Any
) -> Results:
    """Audit what the algebraic errors show on some data, and write the report to ``out``.

    It trains {unconstrained, constrained} x {real, destroyed pairings} for each seed. A repeated
    call trains only what is missing.

    Args:
        data: Features files, folders of recordings, Hub ids, or iterables of episodes.
        config: A TOML file of settings.
        settings: Any flag of ``lamaudit run``, such as ``seeds=6`` or ``preset="paper"``.
    """
    chosen = resolve(AuditSettings, settings, config, PRESETS)
    datasets = read_datasets(data, chosen)
    with open_run_folder(out, chosen) as folder:
        prepared = prepare_datasets(datasets, chosen, folder.store)
        planned = note_seeds(folder.path, chosen.seeds)
        parts = each_part(partial(audit_reference, one, chosen, folder.store) for one in prepared)
        results = combine(parts, "run", _SUBJECT)
        results.warnings += seed_warnings(chosen.seeds, planned)
        results.provenance = {
            **provenance(["run", *source_words(data), "--out", out], chosen, PRESETS),
            "planned_seeds": planned,
            "departures": departures(chosen, parts),
        }
        return publish(results, folder.path)
