"""Which of ``score``'s measures predicts the success of a policy that is cloned on the codes.

    python -m benchmarks.predicting_success train clone score publish --out DIR

Each step resumes, and keeps what it makes in DIR, so ``score`` can be repeated alone. ``publish``
writes results.json and the study's tables in docs/evidence.md; without ``--out`` it starts from
that file. analysis.py has the rule that sets the defaults.
"""

import argparse
from pathlib import Path

import torch

from lamaudit.jobs.devices import one_thread

from .cloning import clone
from .design import RUNS, SETTINGS
from .models import train_run
from .publish import publish
from .scoring import score


def train(out, setting):
    for run in RUNS:
        train_run(out, setting, run)


STEPS = {"train": train, "clone": clone, "score": score}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="+", choices=[*STEPS, "publish"])
    parser.add_argument("--out", type=Path, help="The folder of the models.")
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=SETTINGS)
    given = parser.parse_args()
    steps = [STEPS[name] for name in given.steps if name in STEPS]
    if steps and given.out is None:
        parser.error("only publish can do without --out")
    torch.set_flush_denormal(True)
    with one_thread():
        for step in steps:
            for name in given.settings:
                step(given.out, SETTINGS[name])
    if "publish" in given.steps:
        publish(given.out)
