"""``lamaudit status DIR``."""

from __future__ import annotations

import argparse
import json
from collections.abc import Iterator
from typing import TYPE_CHECKING

from lamaudit.core.progress import printable

if TYPE_CHECKING:
    from lamaudit.jobs.status import Status

_LISTED = 10


def configure(parser: argparse.ArgumentParser) -> None:
    """Add the command's arguments."""
    parser.add_argument("folder", metavar="DIR", help="The folder that --out named.")
    parser.add_argument("--json", action="store_true", help="Print every job, with tracebacks.")


def _next_step(found: Status) -> str:
    counts = found.counts()
    if found.in_use:
        return "A command is working on this folder."
    if not found.jobs:
        return "No job has been started in this folder."
    if counts["running"] or counts["queued"]:
        return "Jobs are under way. Repeat the run's command when they have ended."
    if counts["failed"] or counts["waiting"]:
        return "Nothing is running. Repeat the run's command to carry on."
    return "Every job so far is done. If there is no report yet, repeat the run's command."


def _lines(found: Status) -> Iterator[str]:
    for stage in dict.fromkeys(job.stage for job in found.jobs):
        counts = found.counts(stage)
        others = [f"{n} {state}" for state, n in counts.items() if n and state != "done"]
        yield ", ".join([f"{stage}: {counts['done']} of {sum(counts.values())} jobs done", *others])
        for state in ("running", "queued", "failed"):
            jobs = [job for job in found.jobs if (job.stage, job.state) == (stage, state)]
            for job in jobs[:_LISTED]:
                headline = job.detail.partition("\n")[0]
                yield f"  {state:8}{job.label}{': ' if headline else ''}{headline}"
            if len(jobs) > _LISTED:
                yield f"  {state:8}and {len(jobs) - _LISTED} more (see --json)"
    yield _next_step(found)


def execute(arguments: argparse.Namespace) -> int:
    """Print the state of the folder's jobs."""
    from lamaudit.api.status import status

    found = status(arguments.folder)
    if arguments.json:
        print(json.dumps(found.to_json(), indent=2))
    else:
        print(printable("\n".join(_lines(found))))
    return 0
