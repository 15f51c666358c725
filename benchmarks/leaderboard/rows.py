"""The rows of the leaderboard: how each is made, and a sentence on it."""

from functools import partial

import numpy as np

import lamaudit
from lamaudit.bench.export import queries
from lamaudit.bench.result import read_result
from lamaudit.bench.suite import open_suite
from lamaudit.models.pixel.designs import DESIGNS

from . import plain, pretrained, trained

ORACLE = "true action"

PLAIN = {
    "optical flow": (plain.optical_flow, "OpenCV's DIS flow of red less green, on an 8 x 8 grid."),
    "mean motion": (plain.mean_motion, "The six numbers of flow that score uses without actions."),
    "pixel difference": (plain.pixel_difference, "The target less the source, at 16 x 16."),
    "target copy": (plain.target_copy, "The target at 16 x 16."),
    "source copy": (plain.source_copy, "The source at 16 x 16."),
    "constant": (plain.constant, "The same code for every pair."),
    "noise": (plain.noise, "Eight random numbers a pair."),
}

# Each is built from the folder of episodes.
TRAINED = {
    "inverse model": (
        trained.inverse_model,
        "A small network at 96 pixels, trained on true actions.",
    ),
    **{
        f"{design.title} design": (
            partial(trained.design, method=method),
            f"lamaudit's small {method} at 32 pixels, one seed; not the published model.",
        )
        for method, design in DESIGNS.items()
    },
}
UNTRAINED = {
    "untrained": (
        partial(trained.design, method="adaworld", steps=0),
        "The AdaWorld design before training.",
    )
}

_TOKENS = "The change of {}'s patch tokens on a 4 x 4 grid, in bfloat16."
PRETRAINED = {
    name: (build, _TOKENS.format(model))
    for name, build, model in (
        ("DINOv2-small", pretrained.dinov2_small, "facebook/dinov2-small"),
        ("DINOv2-base", pretrained.dinov2_base, "facebook/dinov2-base"),
        ("V-JEPA 2", pretrained.vjepa2, "facebook/vjepa2-vitl-fpc64-256"),
    )
}

EVERY = {ORACLE: (None, "The action itself."), **PLAIN, **UNTRAINED, **TRAINED, **PRETRAINED}


def episodes(suite, work):
    folder = work / suite / "episodes"
    lamaudit.bench(suite=suite, export="episodes", out=folder)
    return folder


def model_of(name, suite, work):
    build = EVERY[name][0]
    if name in PLAIN:
        return build
    return build() if name in PRETRAINED else build(episodes(suite, work))


def true_actions(suite, work):
    """A file of codes."""
    opened, path = open_suite(suite), work / suite / "actions.npy"
    path.parent.mkdir(parents=True, exist_ok=True)
    rows = np.searchsorted(opened.pairs[:, 1], queries(opened)[:, 1])
    np.save(path, opened.actions[rows])
    return path


def run(name, suite, work, model=None, **settings):
    """One row's result, from ``lamaudit.bench``."""
    if name == ORACLE:
        settings |= {"codes": true_actions(suite, work), "name": name}
    else:
        settings["model"] = {name: model or model_of(name, suite, work)}
    out = work / suite / "runs" / name
    trained_on = "yes" if name in TRAINED else "no"
    lamaudit.bench(suite=suite, trained_on_episodes=trained_on, out=out, workers=1, **settings)
    return read_result(out / "result.json").model_copy(update={"about": EVERY[name][1]})
