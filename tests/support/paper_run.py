"""A tiny but real run of the paper preset, which has rows for every analysis."""

from lamaudit.api.run import run
from lamaudit.data.worlds import simulate


def paper_run(folder):
    sizes = {"steps": 5, "batch": 16, "hidden_width": 16, "state_width": 8, "code_width": 8}
    return run(
        simulate(recordings=16, frames=14).dataset,
        out=folder,
        preset="paper",
        seeds=2,
        realisations=2,
        bootstrap_draws=100,
        workers=1,
        stack=32,
        **sizes,
    )
