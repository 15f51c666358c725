"""Which of ``score``'s measures predicts the success of a policy that is cloned on the codes.

    python -m benchmarks.predicting_success train clone --out DIR [--settings pixel-world]

Each step resumes, and keeps what it makes in DIR.
"""

import argparse
from pathlib import Path

import torch

from lamaudit.jobs.devices import one_thread

from .cloning import clone
from .design import RUNS, SETTINGS
from .models import train_run


def train(out, setting):
    for run in RUNS:
        train_run(out, setting, run)


STEPS = {"train": train, "clone": clone}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="+", choices=STEPS)
    parser.add_argument("--out", type=Path, required=True, help="The folder of the models.")
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=SETTINGS)
    given = parser.parse_args()
    torch.set_flush_denormal(True)
    with one_thread():
        for step in given.steps:
            for name in given.settings:
                STEPS[step](given.out, SETTINGS[name])
