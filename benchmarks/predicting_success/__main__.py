"""Which of ``score``'s measures predicts the success of a policy that is cloned on the codes.

    python -m benchmarks.predicting_success run --out DIR [--settings 0 1]
    python -m benchmarks.predicting_success publish --out DIR

``run`` resumes, and goes round by round through all settings. ``publish`` writes models.csv from
the finished rounds; without ``--out`` it starts from that file. It then writes the figures that
reports show, and the tables of docs/predicting-success.md.
"""

import argparse
from pathlib import Path

from lamaudit.jobs.devices import one_thread

from .design import ROUNDS, SETTINGS
from .trials import run_round

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=("run", "publish"))
    parser.add_argument("--out", type=Path, help="The folder of the models and their results.")
    parser.add_argument("--settings", type=int, nargs="+", default=range(len(SETTINGS)))
    given = parser.parse_args()
    if given.step == "publish":
        from .publish import publish

        publish(given.out)
    elif given.out is None:
        parser.error("run needs --out")
    else:
        with one_thread():
            for runs in ROUNDS:
                for at in given.settings:
                    run_round(given.out, SETTINGS[at], runs)
