"""What every command does around its work: the run folder, its seeds, provenance, the report."""

from __future__ import annotations

import itertools
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lamaudit.api.covariance_weight import record_weight
from lamaudit.api.provenance import provenance
from lamaudit.api.publish import publish
from lamaudit.core.errors import InputError
from lamaudit.core.files import read_record, write_record, writing
from lamaudit.core.folder import open_run_folder
from lamaudit.core.formatting import counted
from lamaudit.core.notices import Notice
from lamaudit.core.progress import say
from lamaudit.core.results import Results
from lamaudit.core.results_io import REPORT_FILE, ROWS_FILE, stored_report
from lamaudit.core.settings import Settings
from lamaudit.core.store import Store
from lamaudit.jobs.settings import ExecutionSettings
from lamaudit.stats import FULL_SEEDS

_SEEDS_FILE = "store/.seeds.json"
_SEEDS_FORMAT = 1
_REPLACED = "replaced"


def _seed_warnings(results: Results, seeds: int, planned: int) -> Iterator[Notice]:
    """Too few seeds behind the verdicts, or a number that was changed after the first look."""
    trained = (found for found in results.findings if found.key.get("objective") != "given")
    used = min((found.seeds for found in trained if found.primary and found.seeds), default=seeds)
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


def _command_name(provenance: Mapping[str, Any]) -> str | None:
    """The command that a record of provenance names. ``collect`` carries on from ``plan``."""
    name = next(iter(str(provenance.get("command", "")).split()[1:]), None)
    return "plan" if name == "collect" else name


def _refuse_another_commands_folder(folder: Path, name: str | None) -> None:
    seeds = read_record(folder / _SEEDS_FILE, _SEEDS_FORMAT) or {}
    owners = [
        _command_name(stored_report(folder).get("provenance", {})),
        seeds.get("command"),
        "plan" if (folder / "plan.json").is_file() else None,
    ]
    # The first release let commands share a folder, so there may be several.
    if any(owners) and name not in owners:
        owner = next(filter(None, owners))
        cause = f"holds the results of another command, `lamaudit {owner}`, which would be replaced"
        raise InputError(cause, "Give --out a new or empty folder.", folder)


def _keep_other_results(folder: Path, results: Results) -> None:
    """Copy aside the stored results if they are about another model or other data."""
    old = stored_report(folder)
    if not old or not (folder / ROWS_FILE).is_file():
        return
    before = {dataset.get("name") for dataset in old.get("datasets", ())}
    now = {dataset.get("name") for dataset in results.datasets}
    if before <= now and old.get("subject", "") == results.subject:
        return
    spares = (folder / _REPLACED / str(number) for number in itertools.count(1))
    spare = next(spare for spare in spares if not spare.exists())
    with writing(spare):
        spare.mkdir(parents=True)
        for name in (ROWS_FILE, REPORT_FILE):
            shutil.copyfile(folder / name, spare / name)
    say(f"The earlier results are kept in {spare}; `lamaudit report` on it rebuilds their report.")


@dataclass
class Command:
    """A command that has its run folder open.

    Attributes:
        provenance: What it takes to repeat it. Entries may be added until ``publish``.
        warnings: Notices that ``publish`` adds to the results.
    """

    folder: Path
    store: Store
    provenance: dict[str, Any]
    _settings: Settings | None
    _named: Path
    warnings: list[Notice] = field(default_factory=list)
    _seeds: int | None = None

    def will_train(self, seeds: int) -> None:
        """Record the seeds and the covariance weight before any result, if the folder is new."""
        record_weight(self.folder, self._settings)
        record = read_record(self.folder / _SEEDS_FILE, _SEEDS_FORMAT)
        if record is None:
            # A copy without its dotfiles still has the number in its report.
            planned = stored_report(self.folder).get("provenance", {}).get("planned_seeds", seeds)
            record = {"planned": planned, "command": _command_name(self.provenance)}
            write_record(self.folder / _SEEDS_FILE, _SEEDS_FORMAT, record)
        self._seeds, self.provenance["planned_seeds"] = seeds, int(record["planned"])

    def publish(self, results: Results) -> Results:
        """Write the results and their report, and return them as stored."""
        if self._seeds is not None:
            results.warnings += _seed_warnings(
                results, self._seeds, self.provenance["planned_seeds"]
            )
        results.warnings += self.warnings
        results.provenance |= self.provenance
        _keep_other_results(self.folder, results)
        stored = publish(results, self.folder)
        if self._named.absolute() == self.folder:
            stored.folder = self._named
        return stored


@contextmanager
def command(
    words: Sequence[object],
    out: str | Path,
    settings: Settings | None = None,
    presets: Mapping[str, Mapping[str, Any]] | None = None,
) -> Iterator[Command]:
    """Open the run folder ``out`` for a command. The other arguments are as for ``provenance``.

    Raises:
        InputError: The folder holds the user's own files, or the work of another command.
    """
    record, named = provenance(words, settings, presets), Path(out).expanduser()
    sharded = isinstance(settings, ExecutionSettings) and settings.shard is not None
    with open_run_folder(out, sharded) as folder:
        _refuse_another_commands_folder(named, _command_name(record))
        yield Command(folder.path, folder.store, record, settings, named)
