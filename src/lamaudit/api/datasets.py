"""Reading the data sets that a command names."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from lamaudit.audit.prepare import notes_of, sampling_of
from lamaudit.audit.settings import StudySettings
from lamaudit.core.errors import InputError
from lamaudit.core.memory import require_memory
from lamaudit.core.storage import upgrade
from lamaudit.core.terminal.progress import say
from lamaudit.data.dataset import Dataset
from lamaudit.data.load import Source, load_dataset
from lamaudit.data.read_log import ReadLog
from lamaudit.data.transitions.splits import require_auditable
from lamaudit.jobs.settings import devices

S = TypeVar("S", bound=StudySettings)


def source_words(sources: Sequence[Source]) -> list[str]:
    """The sources as a command line would name them."""
    return [str(one) if isinstance(one, str | os.PathLike) else "DATA" for one in sources]


def with_folders_sampling(settings: S, out: str | Path) -> S:
    """The settings with --no-sample if the folder ``out`` was made so, unless the user chose.

    Otherwise a repeat would encode other pairs, and report other numbers.
    """
    is_open = settings.takes_a_sample and "sample" not in settings.chosen()
    if not is_open or not upgrade.made_without_sample(Path(out).expanduser()):
        return settings
    say("This folder was made from all the data, and keeps to that. --sample reads less.")
    return settings.changed(sample=False)


def read_datasets(sources: Sequence[Source], settings: StudySettings) -> list[Dataset]:
    """Read every source, refuse what is too small to audit, and give each its own name."""
    if not sources:
        raise InputError("no data was given", "Name a features file or a folder of recordings.")
    if settings.reading.test_recordings and any(isinstance(source, Dataset) for source in sources):
        remedy = "Pass test_recordings when you load it, or give its path."
        raise InputError("a data set that is already loaded cannot be split again", remedy)
    if settings.execution.device != "auto":
        devices(settings.execution)  # Refuses a device that is not there, before the data is read.
    datasets: dict[str, Dataset] = {}
    draws = settings.scoring.bootstrap_draws
    for source in sources:
        log = ReadLog(sampling=sampling_of(settings), notes=notes_of(settings))
        dataset = load_dataset(source, settings.reading, len(sources) == 1, log)
        require_auditable(dataset)
        # Each draw holds a count for each test recording, and is copied twice.
        tested = len(dataset.recordings_in("test"))
        work = f"resampling {tested:,} test recordings {draws:,} times"
        require_memory(24 * tested * draws, work, "Lower --bootstrap-draws.")
        name, copy = dataset.name, 1
        while name in datasets:
            copy += 1
            name = f"{dataset.name}-{copy}"
        datasets[name] = replace(dataset, name=name)
    return list(datasets.values())
