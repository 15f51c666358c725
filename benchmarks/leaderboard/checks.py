"""Checks of the suites themselves. Each returns what the page shows."""

import json
import os
from functools import partial
from unittest.mock import patch

import numpy as np
import torch

import lamaudit
from lamaudit.bench import arm
from lamaudit.bench.design import TASKS
from lamaudit.bench.ranking import SMALLEST_SCORE
from lamaudit.bench.result import baselines, interval, numbers
from lamaudit.bench.scoring import measure
from lamaudit.bench.suite import WORLDS, open_suite
from lamaudit.measures.codes import Codes

from ..predicting_success.analysis import rank_correlation
from ..predicting_success.design import RUNS, SETTINGS
from ..predicting_success.models import load_models
from . import rows

ARM = arm.DESIGN.name
DRAWS, NOISE_WIDTHS = 100, (2, 8, 32, 128) * 5
STUDIED = {"pixel-world": "dots-v1", "meta-world": ARM}
RENDERED = ("optical flow", "pixel difference", "inverse model", "AdaWorld design")
SHARED = (
    "mean motion",
    "pixel difference",
    "target copy",
    "source copy",
    "inverse model",
    "AdaWorld design",
    "LAPA design",
)


def _rendered_again(work, name, samples):
    """The suite from a cache of its own, and how its frames differ from the usual ones."""
    usual, cache = open_suite(ARM), work / name / "cache"
    with patch.dict(WORLDS, {ARM: (arm.DESIGN, partial(arm.Arm, samples=samples))}):
        other = open_suite(ARM, cache)
    every = range(len(usual.dataset.state_frame))
    both = zip(usual.pictures(every), other.pictures(every), strict=True)
    changed = np.mean([(one != two).any(axis=2).mean() for one, two in both])
    found = {
        "gl": os.environ["MUJOCO_GL"],
        "pixels changed": round(float(changed), 4),
        "models": {},
    }
    shipped = {one.model: one for one in baselines(ARM)}
    for row in RENDERED if changed else ():
        model = rows.model_of(row, ARM, work)
        now, before = rows.run(row, ARM, work / name, model, cache_dir=cache), shipped[row]
        by_task = (abs(now.tasks[task].score - before.tasks[task].score) for task in TASKS)
        found["models"][row] = [round(now.score - before.score, 4), round(max(by_task), 4)]
    return found | {"renderer": other.versions["renderer"]}


def renderer(work):
    """Run it with another ``MUJOCO_GL`` than the rows had."""
    return _rendered_again(work, "renderer", samples=0)


def antialiasing(work):
    return _rendered_again(work, "antialiasing", samples=4)


def shares(work):
    """The shares that ``score`` estimates from the episodes of arm-v1."""
    models = {name: rows.model_of(name, ARM, work) for name in SHARED}
    results = lamaudit.score(
        rows.episodes(ARM, work),
        model=models,
        out=work / "shares",
        questions=("transfer", "leakage"),
        held_out=True,
        page=False,
        pictures=False,
        workers=1,
    )
    table = results.table()[["transfer_share", "state_share"]].round(3)
    return {name: table.loc[name].tolist() for name in SHARED}


def intervals(work):
    """How often an interval holds the truth, and how often noise is said to beat a constant.

    For the first, a row's test scenes stand for all scenes, and as many are drawn from them.
    """
    rng, held = np.random.default_rng(0), []
    for row in (one for one in baselines(ARM) if 0.05 < one.score < 1):
        scenes = len(row.variance["clean"])
        for drawn in rng.integers(scenes, size=(DRAWS, scenes)):
            again = {
                name: {task: np.take(values, drawn) for task, values in getattr(row, name).items()}
                for name in ("explained", "variance")
            }
            low, high = interval(row.model_copy(update=again).replicates(), scenes)
            held.append(low <= row.score <= high)
    suite, found = open_suite(ARM), []
    for width in NOISE_WIDTHS:
        codes = Codes(suite.pairs, rng.normal(size=(len(suite.pairs), width)))
        found.append(numbers(measure(suite, codes), suite.design.action_names))
    return {
        "draws": len(held),
        "held": round(float(np.mean(held)), 3),
        "noises": len(found),
        "highest": max(one["score"] for one in found),
        "above": sum(one["interval"][0] > SMALLEST_SCORE for one in found),
    }


class InEveryView(torch.nn.Module):
    """A model of several cameras, which gets the suite's one frame for each."""

    def __init__(self, model):
        super().__init__()
        self.model, self.pixels, self.views = model, model.pixels, len(model.mean) // 3

    def forward(self, source, target):
        return self.model(*(frames.repeat(1, self.views, 1, 1) for frames in (source, target)))


def success(work, study):
    """Spearman's correlation of the scores with the success of the closed-loop study's models.

    Args:
        study: The folder that ``benchmarks.predicting_success`` wrote.
    """
    found = {}
    for name, suite in STUDIED.items():
        setting, out = SETTINGS[name], work / "success" / name
        models, last = load_models(study, setting, RUNS), f"-{setting.checkpoints[-1]}"
        models = {one: InEveryView(model) for one, model in models.items() if one.endswith(last)}
        table = lamaudit.bench(suite=suite, model=models, out=out, workers=1).table()
        solved = json.loads((study / name / "success.json").read_text())
        rates = np.array(
            [np.mean([solved[one][by] for by in ("linear", "mlp")]) for one in table.index]
        )
        found[name] = {
            "suite": suite,
            "models": len(table),
            "scores": [table.score.min(), table.score.max()],
        }
        for column in ("score", "clean", "alone"):
            estimate, ends = rank_correlation(table[column].to_numpy(), rates, list(table.index))
            found[name][column] = np.round([estimate, *ends], 3).tolist()
    return found
