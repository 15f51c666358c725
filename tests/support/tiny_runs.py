"""Tiny but real runs, which between them have rows for every exhibit of an audit."""

import torch

from lamaudit.api.run import run
from lamaudit.api.score import score
from lamaudit.data.worlds import simulate


def paper_run(folder):
    sizes = {"steps": 40, "batch": 16, "hidden_width": 16, "state_width": 8, "code_width": 8}
    return run(
        simulate(recordings=16, frames=12).dataset,
        out=folder,
        preset="paper",
        learning_rates=(1e-2, 2e-2),
        seeds=2,
        realisations=2,
        bootstrap_draws=100,
        workers=1,
        stack=32,
        **sizes,
    )


class Signs:
    """A quantised model: the sign of each feature's change."""

    codebook_size = 2

    def __call__(self, source, target):
        step = target - source
        return {"hard": torch.sign(step), "soft": step + 1, "ids": (step > 0).long()}


def score_run(folder):
    dataset = simulate(recordings=16, frames=12).dataset
    return score(dataset, model=Signs(), name="signs", out=folder, bootstrap_draws=100, workers=1)
