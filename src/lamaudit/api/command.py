"""What every command does around its work: the run folder, its seeds, provenance, the report."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from lamaudit.api.covariance_weight import record_weight
from lamaudit.api.provenance import provenance
from lamaudit.api.publish import publish
from lamaudit.core.files import read_record, write_record
from lamaudit.core.folder import open_run_folder
from lamaudit.core.formatting import counted
from lamaudit.core.notices import Notice
from lamaudit.core.results import Results
from lamaudit.core.settings import Settings
from lamaudit.core.store import Store
from lamaudit.jobs.settings import ExecutionSettings
from lamaudit.stats import FULL_SEEDS

_SEEDS_FILE = "store/.seeds.json"
_SEEDS_FORMAT = 1


def _seed_warnings(results: Results, seeds: int, planned: int) -> Iterator[Notice]:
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
    warnings: list[Notice] = field(default_factory=list)
    _seeds: int | None = None

    def will_train(self, seeds: int) -> None:
        """Record the seeds and the covariance weight before any result, if the folder is new."""
        record_weight(self.folder, self._settings)
        record = read_record(self.folder / _SEEDS_FILE, _SEEDS_FORMAT)
        if record is None:
            write_record(self.folder / _SEEDS_FILE, _SEEDS_FORMAT, record := {"planned": seeds})
        self._seeds, self.provenance["planned_seeds"] = seeds, int(record["planned"])

    def publish(self, results: Results) -> Results:
        """Write the results and their report, and return them as stored."""
        if self._seeds is not None:
            results.warnings += _seed_warnings(
                results, self._seeds, self.provenance["planned_seeds"]
            )
        results.warnings += self.warnings
        results.provenance |= self.provenance
        return publish(results, self.folder)


@contextmanager
def command(
    words: Sequence[object],
    out: str | Path,
    settings: Settings | None = None,
    presets: Mapping[str, Mapping[str, Any]] | None = None,
) -> Iterator[Command]:
    """Open the run folder ``out`` for a command. The other arguments are as for ``provenance``."""
    with open_run_folder(
        out, settings if isinstance(settings, ExecutionSettings) else None
    ) as folder:
        yield Command(folder.path, folder.store, provenance(words, settings, presets), settings)
