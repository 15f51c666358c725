"""``lamaudit demo``."""

from __future__ import annotations

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from lamaudit.api.provenance import provenance
from lamaudit.api.publish import publish
from lamaudit.audit.conclusions import combine
from lamaudit.audit.prepare import prepare
from lamaudit.audit.protocol import departures, each_part, note_seeds, seed_warnings
from lamaudit.audit.settings import AuditSettings, DemoSettings
from lamaudit.core.folder import open_run_folder
from lamaudit.core.results import Results
from lamaudit.core.settings import resolve
from lamaudit.data.worlds import simulate
from lamaudit.measures.references import exact_potentials
from lamaudit.sources.reference_audit import audit_reference

_SUBJECT = (
    "This audits lamaudit's reference models in two simulated worlds whose truth is known. In "
    "'shuffled' every frame is drawn afresh, so there is no order to learn. In 'clock' a point "
    "turns on a circle, and the repair objective can learn that."
)
_SMALL = {"batch": 128, "hidden_width": 64, "code_width": 8, "states": "fixed", "stack": 12}
_CLOCK = {
    "objectives": ("repair",),
    "swap": "uniform",
    "repair_hinge": "triple",
    "algebra_weight": 1.0,
    "learning_rate": 1e-2,
}
_CLOCK_DEPARTURE = "In 'clock', impostors are drawn uniformly and the hinge acts on each triple."


def demo(
    *, out: str | Path = "runs/demo", config: str | Path | None = None, **settings: Any
) -> Results:
    """Audit small reference models in two simulated worlds. It needs no data and no network.

    Args:
        config: A TOML file of settings.
        settings: Any flag of ``lamaudit demo``, such as ``seeds=6``.
    """
    chosen = resolve(DemoSettings, settings, config)
    shuffled, clock = simulate("exchangeable"), simulate("clock", nuisance=0)
    worlds = (
        (replace(shuffled.dataset, name="shuffled"), exact_potentials(shuffled)),
        (clock.dataset, None),
    )
    audits = [
        resolve(AuditSettings, {**_SMALL, **own, **chosen.model_dump()}) for own in ({}, _CLOCK)
    ]
    with open_run_folder(out, chosen) as folder:
        planned, store = note_seeds(folder.path, chosen.seeds), folder.store
        parts = each_part(
            partial(audit_reference, prepare(dataset, audit, store), audit, store, potentials)
            for (dataset, potentials), audit in zip(worlds, audits, strict=True)
        )
        results = combine(parts, "demo", _SUBJECT)
        results.warnings += seed_warnings(results, chosen.seeds, planned)
        results.provenance = {
            **provenance(["demo", "--out", out], chosen),
            "departures": [*departures(audits[0], parts), _CLOCK_DEPARTURE],
        }
        return publish(results, folder.path)
