"""Fill the leaderboard of ``lamaudit bench``, and write its page.

    python -m benchmarks.leaderboard rows page --out DIR [--suites dots-v1] [--models constant]

Each step resumes, and keeps what it makes in DIR. ``rows`` writes the results that the package
ships, and the checks write ``checks.json`` beside this file.
"""

import argparse
import json
import re
from pathlib import Path

from lamaudit.bench.result import LEADERBOARD
from lamaudit.bench.suite import WORLDS
from lamaudit.core.storage.files import write_text
from lamaudit.jobs.devices import one_thread

from . import checks, page, rows

CHECKS = {
    one.__name__: one
    for one in (checks.renderer, checks.antialiasing, checks.shares, checks.intervals)
}


def fill(work, suites, names):
    for suite in suites:
        for name in (name for name in names if name not in rows.PRETRAINED or suite == checks.ARM):
            result = rows.run(name, suite, work)
            write_text(
                LEADERBOARD / suite / f"{re.sub('[^a-z0-9]+', '-', name.lower())}.json",
                result.text(),
            )
            print(
                suite, name, result.score, [task.r2 for task in result.tasks.values()], flush=True
            )


def keep(name, found):
    kept = json.loads(page.CHECKS.read_text()) if page.CHECKS.exists() else {}
    lines = (f' "{key}": {json.dumps(one)}' for key, one in sorted((kept | {name: found}).items()))
    write_text(page.CHECKS, "{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("steps", nargs="+", choices=["rows", *CHECKS, "success", "page"])
    parser.add_argument("--out", type=Path, default="runs/leaderboard", help="The work folder.")
    parser.add_argument("--suites", nargs="+", choices=WORLDS, default=list(WORLDS))
    parser.add_argument("--models", nargs="+", choices=rows.EVERY, default=list(rows.EVERY))
    parser.add_argument("--study", type=Path, help="For success: the closed-loop study's folder.")
    given = parser.parse_args()
    with one_thread():
        for step in given.steps:
            if step == "rows":
                fill(given.out, given.suites, given.models)
            elif step == "page":
                write_text(page.PAGE, page.text())
            elif step == "success":
                keep(step, checks.success(given.out, given.study))
            else:
                keep(step, CHECKS[step](given.out))
