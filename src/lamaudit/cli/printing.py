"""What the commands that audit nothing print. Each ``print_`` function returns the exit status."""

from __future__ import annotations

import json
import shlex
import sys
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

from lamaudit.core.formatting import MINUS, counted, one_line, percent
from lamaudit.core.results import Results, Role
from lamaudit.core.terminal.progress import printable, say

if TYPE_CHECKING:
    from lamaudit.api.encode import Encoded
    from lamaudit.data.dataset import Dataset
    from lamaudit.jobs.status import Status
    from lamaudit.sources.check.checks import Check
    from lamaudit.sources.plan.plan import Plan

SEEDS_JSON_FORMAT = 1
_CELLS_SHOWN, _JOBS_SHOWN = 12, 10
_FACTS_SHOWN_APART = ("format", "idle_share", "idle_measured_on", "test_set", "recordings_left_out")


def encodable(text: str) -> str:
    """The text, with escapes for the characters that standard output's encoding lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def _sizes(part: dict[str, Any]) -> str:
    nouns = (noun for noun in ("recording", "transition", "triple") if f"{noun}s" in part)
    return ", ".join(counted(part[f"{noun}s"], noun) for noun in nouns)


def _motion(motion: dict[str, Any]) -> str:
    if "median" not in motion:
        return f"not measured: {motion.get('why_not', 'the sample has scene cuts or blank frames')}"
    return (
        f"{percent(motion['median'])} of the frame's side a transition (one in ten: over "
        f"{percent(motion['ninth_decile'])}), in a sample of {motion['measured']}; camera "
        f"{', '.join(motion['cameras'].values())}"
    )


def _entries(summary: dict[str, Any]) -> Iterator[tuple[str, object]]:
    facts = summary["facts"]
    yield "read", _sizes(summary)
    for split, part in summary["splits"].items():
        yield split, _sizes(part) + (f" ({facts.get('test_set')})" if split == "test" else "")
    for name, value in facts.items():
        if name not in _FACTS_SHOWN_APART and value:
            yield name.replace("_", " "), value
    for name in ("encoder", "feature_size", "action_size", "labels"):
        if summary[name]:
            yield name.replace("_", " "), summary[name]
    if "idle_share" in facts:
        yield (
            "idle",
            f"{percent(facts['idle_share'])} of transitions, by {facts['idle_measured_on']}",
        )
    if motion := summary.get("motion"):
        yield "motion", _motion(motion)
    if pairing := summary.get("pairing"):
        yield "swap keeps", f"{_sizes(pairing)} (rule {pairing['triple_rule']})"
    for reason, count in summary["dropped"].items():
        yield "dropped", f"{reason}: {count:,}"


def print_inspection(summary: dict[str, Any], as_json: bool) -> int:
    """Print what ``inspect`` found in the data."""
    if as_json:
        print(json.dumps(summary, indent=2))
        return 0
    entries = list(_entries(summary))
    width = max(len(name) for name, _ in entries)
    print(one_line(f"{summary['name']}: {summary['facts'].get('format', 'data')}"))
    for name, value in entries:
        print(f"  {one_line(name):{width}}  {one_line(str(value))}")
    for warning in summary["warnings"]:
        print(one_line(f"Warning ({warning['code']}): {warning['message']}"))
    return 0


def print_checks(checks: Sequence[Check]) -> int:
    """Print what ``check`` tried. The status is 1 if anything failed."""
    for each in checks:
        mark = "FAIL" if not each.passed else "NOTE" if each.is_note else "ok  "
        print(printable(f"{mark}  {each.name}: {each.message}"))
    return 0 if all(each.passed for each in checks) else 1


def _say_doubts(read: Dataset | Encoded) -> None:
    for notice in read.warnings:
        say(f"Warning: {notice.message}")
    for reason, count in read.dropped.items():
        say(f"Left out: {reason} ({count:,})")


def print_encoding(written: Encoded) -> int:
    """Print what ``encode`` wrote, and how to give it to LARYBench if that is what it is for."""
    _say_doubts(written)
    shape = " x ".join(map(str, next(iter(written.levels.values())))) or "1"
    lines = [
        f"Wrote {counted(written.transitions, 'code')} of size {shape} to {written.folder}: "
        f"{', '.join(written.files)}."
    ]
    if written.larybench:
        folder = shlex.quote(str(written.folder.absolute()))
        lines += [
            "LARYBench's probe needs a training list and a val list. Run it in its checkout:",
            f"  cp -i {folder}/*_la_*.csv data/",
            f"  LARY_LA_DIR={folder} python -m lary.cli regress {written.larybench} "
            "--model-type mlp",
        ]
    print(printable("\n".join(lines)))
    return 0


def print_extraction(dataset: Dataset, out: str) -> int:
    """Print what ``extract`` wrote to the file ``out``, and what it left out."""
    assert dataset.features is not None
    _say_doubts(dataset)
    summary = (
        f"Wrote {out}: {counted(len(dataset.source), 'transition')} of "
        f"{counted(len(dataset.recordings), 'recording')}, {dataset.features.shape[1]:,} features "
        f"a state ({dataset.encoder or 'as they came'})."
    )
    print(printable(summary))
    return 0


def print_plan(plan: Plan, out: str) -> int:
    """Print the work that a plan in the folder ``out`` asks for."""
    cells = list(plan.cells.values())
    new = sum(not cell.existing and Role.of(cell.objective) is not Role.UNTRAINED for cell in cells)
    lines = [
        f"Plan {plan.identity}: {counted(len(cells), 'cell')}, {counted(new, 'new training run')}, "
        f"and up to {max(cell.rows for cell in cells):,} pairs to encode for each."
    ]
    for cell in cells[:_CELLS_SHOWN]:
        work = f"train on {cell.train or 'your own samples'}"
        if cell.existing or Role.of(cell.objective) is Role.UNTRAINED:
            work = "no training"
        files = " and ".join(part.queries for part in (cell, *cell.additions))
        lines.append(f"  {cell.name}: {work}; encode {files}")
    if added := [cell.additions[-1] for cell in cells if cell.additions]:
        lines.append(
            f"Queries were added after this plan first went out, such as {added[0].queries} "
            f"({added[0].rows:,} pairs). plan.json lists them under each cell's `added`. A model "
            "that is already trained needs only to encode them."
        )
    example = next(iter(cells[0].codes.values()))
    lines += [
        f"plan.json lists every cell, and the file for its codes, such as {example}.",
        f"When they are there: {shlex.join(['lamaudit', 'collect', out])}",
    ]
    print(printable("\n".join(lines)))
    return 0


def _contrasts_as_json(results: Results) -> str:
    """The first contrast at the top level, and all of them under ``contrasts``."""
    records = [found.details for found in results.findings]
    warnings = [asdict(notice) for notice in results.warnings]
    document = {
        "format": SEEDS_JSON_FORMAT,
        **records[0],
        "contrasts": records,
        "warnings": warnings,
    }
    return json.dumps(document, indent=2, allow_nan=False)


def _contrasts_as_text(results: Results) -> str:
    lines = []
    for found in results.findings:
        lines.append(one_line(f"{found.subject}: {found.verdict}"))
        for text in (found.summary, found.note):
            lines += [f"  {line}" for line in textwrap.wrap(one_line(text), 96)]
    if results.folder is not None:
        lines.append(one_line(f"Report: {results.folder / 'report.html'}"))
    return encodable("\n".join(lines).replace(MINUS, "-"))


def print_contrasts(results: Results, as_json: bool) -> int:
    """Print the findings of ``seeds``."""
    print(_contrasts_as_json(results) if as_json else _contrasts_as_text(results), flush=True)
    for notice in results.warnings:
        say(f"Warning: {notice.message}")
    return 0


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


def _status_lines(found: Status) -> Iterator[str]:
    for stage in dict.fromkeys(job.stage for job in found.jobs):
        counts = found.counts(stage)
        others = [f"{n} {state}" for state, n in counts.items() if n and state != "done"]
        yield ", ".join([f"{stage}: {counts['done']} of {sum(counts.values())} jobs done", *others])
        for state in ("running", "queued", "failed"):
            jobs = [job for job in found.jobs if (job.stage, job.state) == (stage, state)]
            for job in jobs[:_JOBS_SHOWN]:
                headline = job.detail.partition("\n")[0]
                yield f"  {state:8}{job.label}{': ' if headline else ''}{headline}"
            if len(jobs) > _JOBS_SHOWN:
                yield f"  {state:8}and {len(jobs) - _JOBS_SHOWN} more (see --json)"
    yield _next_step(found)


def print_status(found: Status, as_json: bool) -> int:
    """Print the state of a folder's jobs."""
    if as_json:
        print(json.dumps(found.to_json(), indent=2))
    else:
        print(printable("\n".join(_status_lines(found))))
    return 0
