"""How a study stands to its plan, and to the paper's protocol."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from lamaudit.audit.settings import FULL_SEEDS, AuditSettings, StudySettings
from lamaudit.core.files import read_record, write_record
from lamaudit.core.formatting import counted
from lamaudit.core.notices import Notice
from lamaudit.core.results import Results
from lamaudit.jobs.run import Unfinished

_PLAN = "store/.seeds.json"
_PLAN_FORMAT = 1


def note_seeds(folder: Path, seeds: int) -> int:
    """The number of seeds that the folder's first run planned, which is recorded if it is this."""
    record = read_record(folder / _PLAN, _PLAN_FORMAT)
    if record is None:
        write_record(folder / _PLAN, _PLAN_FORMAT, {"planned": seeds})
    return int(record["planned"]) if record else seeds


def seed_warnings(results: Results, seeds: int, planned: int) -> Iterator[Notice]:
    """Too few seeds behind the verdicts, or a number that was changed after the first look."""
    used = min(
        (found.seeds for found in results.findings if found.primary and found.seeds), default=seeds
    )
    if used < FULL_SEEDS:
        yield Notice(
            "pilot",
            f"With {counted(used, 'seed')} this is a pilot: under {FULL_SEEDS}, the exact "
            "sign-flip p-value cannot reach 0.05.",
        )
    if seeds != planned:
        yield Notice(
            "seeds-extended" if seeds > planned else "seeds-reduced",
            f"This folder was planned with {counted(planned, 'seed')} and now reports {seeds}. "
            "Choosing the number after seeing results inflates false positives: report both.",
        )


def departures(settings: StudySettings, parts: Sequence[Results]) -> list[str]:
    """Where a study departs from the paper's protocol, in sentences."""
    rules = {facts["facts"]["triple rule"] for part in parts for facts in part.datasets}
    found = [
        "A verdict needs both a paired t interval over seeds and an interval over test recordings.",
        "Impostors keep a stated distance from the true successor and the source's predecessor.",
    ]
    if "post" in rules:
        found.append("Triples are (pre_i, post_i, post_i+1), the paper's second rule.")
    if settings.swap == "uniform":
        found.append("Impostors are drawn uniformly, without matching the step's size.")
    if not settings.realisations:
        found.append("Each seed has a destroyed pairing of its own, where the paper crosses 3 x 3.")
    if isinstance(settings, AuditSettings) and (settings.steps, settings.batch) != (3000, 256):
        found.append(
            f"Training takes {settings.steps:,} steps of batch {settings.batch}, "
            "where the paper takes 3,000 of 256."
        )
    return found


def _attempt(audit: Callable[[], Results]) -> Results | Unfinished:
    try:
        return audit()
    except Unfinished as error:
        return error


def each_part(audits: Iterable[Callable[[], Results]]) -> list[Results]:
    """Run every data set's audit. A shard or a detached run does its share of all of them."""
    attempts = [(audit, _attempt(audit)) for audit in audits]
    # Other shards may have ended the earlier parts meanwhile, and the last to end must report.
    look_again = bool(attempts) and isinstance(attempts[-1][1], Results)
    outcomes = [
        _attempt(audit) if look_again and isinstance(outcome, Unfinished) else outcome
        for audit, outcome in attempts
    ]
    if unfinished := [outcome for outcome in outcomes if isinstance(outcome, Unfinished)]:
        raise max(unfinished, key=lambda error: error.exit_status)
    return [outcome for outcome in outcomes if isinstance(outcome, Results)]
