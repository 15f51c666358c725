"""``lamaudit demo``."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path
from typing import Any

from lamaudit.api.command import command
from lamaudit.api.datasets import read_datasets
from lamaudit.audit.flow import Audit, Part, run_audit
from lamaudit.audit.settings import AuditSettings, DemoSettings
from lamaudit.core.results import Results
from lamaudit.core.settings import resolve
from lamaudit.core.terminal.progress import hidden_progress
from lamaudit.data.settings import PIXEL_WORLD
from lamaudit.data.worlds import simulate
from lamaudit.measures.references import exact_potentials
from lamaudit.questions import ABOUT_THE_CODE, QUESTIONS
from lamaudit.sources.demo_models import DemoModels
from lamaudit.sources.reference.source import ReferenceModels
from lamaudit.sources.settings import ScoreSettings
from lamaudit.stats import FULL_SEEDS

_STORY = (
    "Two small models learn to predict a red dot that acts over a drifting background. B has a "
    "narrow code, and a loss that makes its codes add up. They were chosen to show that a low "
    "additivity error can miss the action."
)
_PAPER_STORY = (
    "This audits small models in two simulated worlds whose truth is known. In 'shuffled' every "
    "frame is drawn afresh, so there is no order to learn. In 'clock' a point turns on a circle."
)
_STEPS, _PAPER_STEPS = 600, 1000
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


def _two_models(chosen: DemoSettings) -> Audit:
    scoring = resolve(ScoreSettings, _PIXELS | chosen.report.flat() | chosen.execution.flat())
    (pixels,) = read_datasets([PIXEL_WORLD], scoring)
    models = DemoModels(chosen.steps or _STEPS, chosen.seeds or 1, scoring)
    with hidden_progress():  # It takes a second or two.
        (encoded,) = Part(pixels, models, scoring).datasets()
    return Audit("score", _STORY, [Part(encoded, models, scoring, is_encoded=True)])


def _two_worlds(chosen: DemoSettings, seeds: int) -> Audit:
    shuffled, clock = simulate("exchangeable"), simulate("clock", nuisance=0)
    given = {**chosen.execution.flat(), "seeds": seeds, "steps": chosen.steps or _PAPER_STEPS}
    plain, repaired = (resolve(AuditSettings, {**_SMALL, **own, **given}) for own in ({}, _CLOCK))
    with_exact_codes = ReferenceModels(plain, potentials=exact_potentials(shuffled))
    parts = [
        Part(replace(shuffled.dataset, name="shuffled"), with_exact_codes, plain, is_encoded=True),
        Part(
            replace(clock.dataset, name="clock"),
            ReferenceModels(repaired),
            repaired,
            is_encoded=True,
        ),
    ]
    return Audit("demo", _PAPER_STORY, parts, [_CLOCK_DEPARTURE], is_illustration=True)


def demo(
    *, out: str | Path = "runs/demo", config: str | Path | None = None, **settings: Any
) -> Results:
    """Train two small models, and say which learned the action. It needs no data and no network.

    Args:
        config: A TOML file of settings.
        settings: Any flag of ``lamaudit demo``. ``paper=True`` runs the paper's audit instead.
    """
    chosen = resolve(DemoSettings, settings, config)
    seeds = chosen.seeds or FULL_SEEDS
    audit = _two_worlds(chosen, seeds) if chosen.paper else _two_models(chosen)
    with command(["demo", "--out", out], out, chosen) as run:
        if chosen.paper:
            run.will_train(seeds)
        return run.publish(replace(run_audit(audit, run.store), kind="demo"))
