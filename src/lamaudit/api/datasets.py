"""From what the user names to data sets with features, checked before anything slow starts."""

from __future__ import annotations

import os
from collections.abc import Sequence
from dataclasses import replace

from lamaudit.audit.prepare import Prepared, prepare
from lamaudit.audit.settings import StudySettings
from lamaudit.core.errors import InputError
from lamaudit.core.store import Store
from lamaudit.data.dataset import Dataset
from lamaudit.data.load import Source, load_dataset
from lamaudit.data.transitions.splits import require_auditable
from lamaudit.features.extract import with_features
from lamaudit.jobs.settings import devices


def source_words(sources: Sequence[Source]) -> list[str]:
    """The sources as a command line would name them."""
    return [str(one) if isinstance(one, str | os.PathLike) else "DATA" for one in sources]


def read_datasets(sources: Sequence[Source], settings: StudySettings) -> list[Dataset]:
    """Read every source, refuse what is too small to audit, and give each its own name."""
    if not sources:
        raise InputError("no data was given", "Name a features file or a folder of recordings.")
    if settings.device != "auto":
        devices(settings)
    datasets: dict[str, Dataset] = {}
    for source in sources:
        dataset = load_dataset(source, settings)
        require_auditable(dataset)
        name, copy = dataset.name, 1
        while name in datasets:
            copy += 1
            name = f"{dataset.name}-{copy}"
        datasets[name] = replace(dataset, name=name)
    return list(datasets.values())


def prepare_datasets(
    datasets: Sequence[Dataset], settings: StudySettings, store: Store
) -> list[Prepared]:
    """Each data set under each encoder, with its pairings."""
    return [
        prepare(encoded, settings, store)
        for dataset in datasets
        for encoded in with_features(dataset, settings, settings)
    ]
