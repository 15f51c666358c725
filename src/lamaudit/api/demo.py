"""``lamaudit demo``."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from lamaudit.api.audits import audit_each, prepare_datasets, read_datasets
from lamaudit.api.command import command
from lamaudit.audit.prepare import Prepared, prepare
from lamaudit.audit.settings import AuditSettings, DemoSettings
from lamaudit.audit.source import CodeSource
from lamaudit.core.results import Results, with_primaries
from lamaudit.core.settings import resolve
from lamaudit.data.settings import PIXEL_WORLD
from lamaudit.data.worlds import simulate
from lamaudit.measures.references import exact_potentials
from lamaudit.questions import ABOUT_THE_CODE, QUESTIONS
from lamaudit.sources.demo_models import demo_models
from lamaudit.sources.model_list import named_models
from lamaudit.sources.reference import ReferenceModels
from lamaudit.sources.settings import ScoreSettings
from lamaudit.sources.trained import TrainedModels

_SUBJECT = (
    "This audits small models in three simulated worlds whose truth is known. In 'shuffled' every "
    "frame is drawn afresh, so there is no order to learn. In 'clock' a point turns on a circle. "
    "In 'pixel-world' a red dot acts while the background moves by itself; its two models were "
    "chosen to show that the one with the lower error can miss the action."
)
_SMALL = {
    **{"batch": 128, "hidden_width": 64, "code_width": 8, "states": "fixed", "stack": 12},
    "questions": [name for name in QUESTIONS if name not in ABOUT_THE_CODE],
}
_PIXELS = {
    **{"nuisance": 0.1, "max_recordings": 200, "encoder": "pixels", "held_out": True},
    **{"max_triples": 300, "encode_batch": 256, "questions": ABOUT_THE_CODE},
}
_CLOCK = {
    "objectives": ("repair",),
    "swap": "uniform",
    "repair_hinge": "triple",
    "algebra_weight": 1.0,
    "learning_rate": 1e-2,
}
_CLOCK_DEPARTURE = "In 'clock', impostors are drawn uniformly and the hinge acts on each triple."


def _as_asked(results: Results, worlds: list[Prepared]) -> None:
    """Keep each world's own questions, and no ranking: the models were chosen to differ."""
    asked = {(data.dataset.name, name) for data in worlds for name in data.settings.questions}
    kept = [one for one in results.findings if (one.key["dataset"], one.question) in asked]
    results.findings, results.comparison = with_primaries(kept), None


def demo(
    *, out: str | Path = "runs/demo", config: str | Path | None = None, **settings: Any
) -> Results:
    """Audit small models in three simulated worlds. It needs no data and no network.

    Args:
        config: A TOML file of settings.
        settings: Any flag of ``lamaudit demo``, such as ``seeds=6``.
    """
    chosen = resolve(DemoSettings, settings, config)
    shuffled, clock = simulate("exchangeable"), simulate("clock", nuisance=0)
    plain, repaired = (
        resolve(AuditSettings, {**_SMALL, **own, **chosen.model_dump()}) for own in ({}, _CLOCK)
    )
    scoring = resolve(ScoreSettings, _PIXELS | chosen.model_dump(exclude={"steps"}))
    sources: dict[str, CodeSource] = {
        "shuffled": ReferenceModels(plain, potentials=exact_potentials(shuffled)),
        "clock": ReferenceModels(repaired),
    }
    with command(["demo", "--out", out], out, chosen) as run:
        (pixels,) = prepare_datasets(read_datasets([PIXEL_WORLD], scoring), scoring, run.store)
        worlds = [
            prepare(replace(shuffled.dataset, name="shuffled"), plain, run.store),
            prepare(replace(clock.dataset, name="clock"), repaired, run.store),
            pixels,
        ]
        run.will_train(chosen.seeds)
        models = named_models(demo_models(pixels, chosen), scoring)
        sources[pixels.name] = TrainedModels(models, scoring)
        results = audit_each(worlds, lambda data: sources[data.name], "demo", _SUBJECT)
        _as_asked(results, worlds)
        results.provenance["departures"].append(_CLOCK_DEPARTURE)
        return run.publish(results)
