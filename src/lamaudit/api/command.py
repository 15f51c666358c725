"""What every command does around its work: the run folder, its seeds, provenance, the report."""

from __future__ import annotations

import itertools
import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

from lamaudit.api.provenance import provenance
from lamaudit.api.publish import publish
from lamaudit.core.errors import InputError
from lamaudit.core.formatting import counted
from lamaudit.core.notices import Notice
from lamaudit.core.results import Results, Role
from lamaudit.core.settings import Settings
from lamaudit.core.storage import upgrade
from lamaudit.core.storage.files import read_record, write_record, writing
from lamaudit.core.storage.folder import open_run_folder
from lamaudit.core.storage.results_io import REPORT_FILE, ROWS_FILE, stored_report
from lamaudit.core.storage.store import Store
from lamaudit.core.terminal.progress import say
from lamaudit.models.settings import COVARIANCE_WEIGHT
from lamaudit.stats import FULL_SEEDS

S = TypeVar("S", bound=Settings)

_RECORD = "store/folder.json"
_FORMAT = 1
_REPLACED = "replaced"


@dataclass(frozen=True)
class FolderRecord:
    """What a run folder keeps from its first command.

    Attributes:
        commands: The commands whose results it holds. ``collect`` counts as ``plan``.
        planned_seeds: The seeds that were asked for before any result was seen.
        covariance_weight: That of its first training.
        has_former_defaults: Whether its policy study was begun under ``upgrade.policy_defaults``.
    """

    commands: list[str]
    planned_seeds: int | None
    covariance_weight: float | None
    has_former_defaults: bool

    @classmethod
    def of(cls, folder: Path) -> FolderRecord:
        # In this order, because another shard may write the record, and then weights, meanwhile.
        implied = upgrade.folder_record(folder)
        stored = implied | (read_record(folder / _RECORD, _FORMAT) or {})
        return cls(**{name: stored[name] for name in implied})


def with_folders_weight(settings: S, out: str | Path) -> tuple[S, list[Notice]]:
    """The settings at the covariance weight of the folder ``out``, unless the user chose one.

    Otherwise a repeat would train every learned state again, and report on other models.

    Returns:
        The settings, and a notice if that changed them.
    """
    weight = FolderRecord.of(Path(out).expanduser()).covariance_weight
    if "covariance_weight" in settings.chosen() or weight in (None, COVARIANCE_WEIGHT):
        return settings, []
    message = (
        f"This folder was made with --covariance-weight {weight:g}, and keeps it. To train the "
        f"learned states again at the default, give --covariance-weight {COVARIANCE_WEIGHT:g}."
    )
    say(message)
    return settings.changed(covariance_weight=weight), [Notice("covariance-weight-kept", message)]


def _seed_warnings(results: Results, seeds: int, planned: int) -> Iterator[Notice]:
    """Too few seeds behind the verdicts, or a number that was changed after the first look."""
    trained = (found for found in results.findings if found.role is not Role.GIVEN)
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
        provenance: What it takes to repeat it.
        warnings: Notices that ``publish`` adds to the results.
    """

    folder: Path
    store: Store
    provenance: dict[str, Any]
    _record: FolderRecord
    _named: Path
    _draws_page: bool
    warnings: list[Notice] = field(default_factory=list)
    _seeds: int | None = None

    def _write_record(self) -> None:
        write_record(self.folder / _RECORD, _FORMAT, asdict(self._record))

    def will_train(self, seeds: int) -> None:
        """Record the seeds and the covariance weight before any result, if the folder is new."""
        weight, planned = self._record.covariance_weight, self._record.planned_seeds or seeds
        if weight is None:
            weight = self.provenance.get("settings", {}).get("covariance_weight", COVARIANCE_WEIGHT)
        self._record = replace(self._record, planned_seeds=planned, covariance_weight=weight)
        self._seeds, self.provenance["planned_seeds"] = seeds, planned
        self._write_record()

    def publish(self, results: Results) -> Results:
        """Write the results, with the command's provenance, and their report.

        Returns:
            The results as they were stored.
        """
        warnings = [*results.warnings, *self.warnings]
        if self._seeds is not None:
            warnings += _seed_warnings(results, self._seeds, self.provenance["planned_seeds"])
        results = replace(
            results, warnings=warnings, provenance=results.provenance | self.provenance
        )
        _keep_other_results(self.folder, results)
        stored = publish(results, self.folder, self._draws_page)
        return (
            replace(stored, folder=self._named) if self._named.absolute() == self.folder else stored
        )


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
    name, named = "plan" if words[0] == "collect" else str(words[0]), Path(out).expanduser()
    values = {} if settings is None else settings.flat()
    with open_run_folder(out, values.get("shard") is not None) as folder:
        record = FolderRecord.of(folder.path)
        if name not in (commands := record.commands or [name]):
            other = f"`lamaudit {commands[0]}`"
            cause = f"holds the results of another command, {other}, which would be replaced"
            raise InputError(cause, "Give --out a new or empty folder.", named)
        made = provenance(words, settings, presets)
        record = replace(record, commands=commands)
        run = Command(folder.path, folder.store, made, record, named, values.get("page", True))
        yield run
        run._write_record()
