"""``lamaudit demo``."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from lamaudit.api.audits import audit_each
from lamaudit.api.command import command
from lamaudit.audit.prepare import prepare
from lamaudit.audit.settings import AuditSettings, DemoSettings
from lamaudit.core.results import Results
from lamaudit.core.settings import resolve
from lamaudit.data.worlds import simulate
from lamaudit.measures.references import exact_potentials
from lamaudit.sources.reference import ReferenceModels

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
    plain, repaired = (
        resolve(AuditSettings, {**_SMALL, **own, **chosen.model_dump()}) for own in ({}, _CLOCK)
    )
    sources = {
        "shuffled": ReferenceModels(plain, potentials=exact_potentials(shuffled)),
        "clock": ReferenceModels(repaired),
    }
    with command(["demo", "--out", out], out, chosen) as run:
        prepared = [
            prepare(replace(world.dataset, name=name), sources[name].settings, run.store)
            for name, world in zip(sources, (shuffled, clock), strict=True)
        ]
        run.will_train(chosen.seeds)
        results = audit_each(prepared, lambda data: sources[data.name], "demo", _SUBJECT)
        results.provenance["departures"].append(_CLOCK_DEPARTURE)
        return run.publish(results)
