"""How often each verdict is false, and how often a clear truth is found.

    python -m benchmarks.calibration --out DIR [--data NAME=FEATURES ...] [--zoo FEATURES]

Finished repetitions are kept in DIR, so the command resumes. Use a new DIR after changing the code.
The zoo's networks and their truths are kept in DIR-zoo.
"""

from __future__ import annotations

import argparse
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import NamedTuple

from lamaudit.core.hashing import digest
from lamaudit.core.storage.folder import open_run_folder
from lamaudit.core.storage.store import Entry, Store
from lamaudit.data.dataset import Dataset
from lamaudit.data.load import load_dataset
from lamaudit.jobs.run import Job, run_jobs
from lamaudit.jobs.settings import ExecutionSettings

from .case import Case, World
from .cases import CASES
from .cases_zoo import ZOO, back_to_back, zoo_cases
from .rates import Tally, misses, pooled, tables
from .repetition import Repetition
from .worlds import real_features

SIMULATED = "simulated"
# Rules and cases are designed on repetitions below this number, and measured on those from it on.
FIRST_REPETITION = 2000


class Line(NamedTuple):
    """One question, asked of one case on one data set."""

    question: str
    case: Case
    data: str

    def key(self, number: int) -> str:
        names = (self.question, self.case.name, self.case.world.name, self.data)
        return f"repetitions/{digest(*names, number)}"


def repeat(
    lines: Mapping[str, Line],
    number: int,
    real: Dataset | None,
    store: Store,
    missing: Iterable[str],
    device: str,
) -> Iterator[tuple[str, Entry]]:
    """One repetition of the lines of one world, which share its scored cells."""
    started = time.process_time()
    repetition = Repetition(next(iter(lines.values())).case.world, number, real)
    for key in missing:
        case, question = lines[key].case, lines[key].question
        finding, part = repetition.findings(case, [question])[question], case.truths[question].part
        verdict = finding.details[part]["verdict"] if part else finding.verdict
        seconds, started = time.process_time() - started, time.process_time()
        outcome = {"verdict": verdict, "estimate": finding.estimate, "seconds": seconds}
        yield key, Entry({}, outcome)


def jobs_of(numbers: Mapping[Line, range], real: Mapping[str, Dataset]) -> list[Job]:
    """One job for each repetition of each world."""
    shared: dict[tuple[int, World, str], dict[str, Line]] = defaultdict(dict)
    for line, repetitions in numbers.items():
        for number in repetitions:
            shared[number, line.case.world, line.data][line.key(number)] = line
    return [
        Job(
            tuple(lines),
            f"{world.name}, {data}, repetition {number}",
            partial(repeat, lines, number, real.get(data)),
        )
        for (number, world, data), lines in sorted(shared.items(), key=lambda item: item[0][0])
    ]


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    add = parser.add_argument
    add("--out", required=True, help="A folder for the repetitions.")
    add("--data", nargs="*", default=[], metavar="NAME=FEATURES", help="Real features files.")
    add("--zoo", metavar="FEATURES", help="Pixel features at --stride 1, to train networks on.")
    add("--whole", action="store_true", help="Keep all their columns, not 24 principal ones.")
    add("--questions", nargs="*", help="Ask only these.")
    add("--cases", default="", help="Run only the cases whose names hold this text.")
    add("--share", type=float, default=1.0, help="Run this share of the repetitions.")
    add("--first", type=int, default=FIRST_REPETITION, help="Give 0 while designing.")
    add("--workers", type=int, default=1)
    return parser.parse_args()


def main() -> int:
    given = parse_arguments()
    files = (one.split("=", 1) for one in given.data)
    real = {name: real_features(path, given.whole) for name, path in files}
    cases, named = list(CASES), list(real)
    if given.zoo:
        dense = load_dataset(given.zoo)
        cases += zoo_cases(dense, Path(f"{given.out}-zoo"))
        real[ZOO] = back_to_back(dense)
    numbers = {
        Line(question, case, data): range(
            given.first, given.first + max(1, round(given.share * case.repetitions))
        )
        for case in cases
        for data in ([SIMULATED] if case.world.simulate else [case.data] if case.data else named)
        for question in case.truths
        if given.cases in case.name and question in (given.questions or case.truths)
    }
    execution = ExecutionSettings(workers=given.workers, device="cpu")
    with open_run_folder(given.out, execution) as folder:
        if failures := run_jobs(jobs_of(numbers, real), folder.store, execution, "Calibrating"):
            print(*dict.fromkeys(failures.values()), sep="\n")
            return 1
        outcomes = {
            line: [folder.store.read(line.key(number)).meta for number in repetitions]
            for line, repetitions in numbers.items()
        }
    tallies = [
        Tally(
            line.question,
            line.case.name,
            line.data,
            line.case.truths[line.question],
            Counter(run["verdict"] for run in runs),
        )
        for line, runs in outcomes.items()
    ]
    worlds = [
        SIMULATED if data == SIMULATED else f"{ZOO}, " * (data == ZOO) + case.world.name
        for _, case, data in outcomes
    ]
    seconds = sum(run["seconds"] for runs in outcomes.values() for run in runs)
    missed = misses(tallies)
    print(
        tables(tallies), pooled(tallies, worlds), f"CPU time: {seconds / 60:.1f} minutes", sep="\n"
    )
    print(*missed or ["Every required rate is met."], sep="\n")
    return 1 if missed else 0


if __name__ == "__main__":
    raise SystemExit(main())
