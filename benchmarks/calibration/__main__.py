"""Error rates and power of the succession test, on worlds whose truth is known.

    python -m benchmarks.calibration --out DIR [--plot FILE.svg] [--workers N]

Finished repetitions are kept in DIR, so the command resumes. Use a new DIR after changing the code.
"""

from __future__ import annotations

import argparse
import time
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

from lamaudit.core.folder import open_run_folder
from lamaudit.core.hashing import digest
from lamaudit.core.store import Entry, Store
from lamaudit.jobs.run import Job, run_jobs
from lamaudit.jobs.settings import ExecutionSettings

from .cases import CASES, Case
from .repetition import SEEDS, TINY, audit

REPETITIONS = {"null": 100, "positive": 50, "grid": 20}
# The test was designed on repetitions below this number.
FIRST_REPETITION = 1000


def repeat(
    case: Case, number: int, store: Store, keys: Iterable[str], device: str
) -> Iterator[tuple[str, Entry]]:
    started = time.process_time()
    finding = audit(case, number)
    outcome = {"verdict": finding.verdict, "seconds": time.process_time() - started}
    for key in keys:
        yield key, Entry({}, {**outcome, **finding.details})


def jobs_of(case: Case, share: float) -> list[Job]:
    count = max(1, round(share * REPETITIONS[case.kind]))
    return [
        Job(
            (f"repetitions/{digest(case.name, number, SEEDS, TINY.model_dump())}",),
            f"{case.name}, repetition {number}",
            partial(repeat, case, number),
        )
        for number in range(FIRST_REPETITION, FIRST_REPETITION + count)
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", required=True, help="A folder for the repetitions.")
    parser.add_argument("--plot", type=Path, help="Where to write the power plot, as SVG.")
    parser.add_argument("--share", type=float, default=1.0, help="Run this share of repetitions.")
    parser.add_argument("--workers", type=int, default=1)
    arguments = parser.parse_args()

    jobs = {case: jobs_of(case, arguments.share) for case in CASES}
    execution = ExecutionSettings(workers=arguments.workers, device="cpu")
    with open_run_folder(arguments.out, execution) as folder:
        every = [job for own in jobs.values() for job in own]
        if failures := run_jobs(every, folder.store, execution, "Calibrating"):
            print(*failures.values(), sep="\n")
            return 1
        outcomes = {
            case: [folder.store.read(job.keys[0]).meta for job in own] for case, own in jobs.items()
        }
    from .rates import misses, power_plot, tables

    print(tables(outcomes))
    if arguments.plot:
        arguments.plot.write_bytes(power_plot(outcomes))
    missed = misses(outcomes)
    print(*missed or ["Every required rate is met."], sep="\n")
    return 1 if missed else 0


if __name__ == "__main__":
    raise SystemExit(main())
