"""Data sets for an audit of the user's own model."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from lamaudit.api.datasets import prepare_datasets, read_datasets
from lamaudit.audit.prepare import Prepared
from lamaudit.audit.settings import StudySettings
from lamaudit.core.errors import InputError
from lamaudit.core.notices import Notice
from lamaudit.core.progress import say
from lamaudit.core.store import Store
from lamaudit.data.dataset import Dataset
from lamaudit.data.load import Source

_PIXEL_SPACE = (
    "Step sizes are matched, and the references built, in the `pixels` space (frames reduced to "
    "16 x 16). Choose other features with --encoder."
)


def read_own(sources: Sequence[Source], settings: StudySettings) -> list[Dataset]:
    """Read every source. A loaded data set would silently keep its own test recordings."""
    if settings.test_recordings and any(isinstance(source, Dataset) for source in sources):
        remedy = "Pass test_recordings when you load it, or give its path."
        raise InputError("a data set that is already loaded cannot be split again", remedy)
    return read_datasets(sources, settings)


def prepare_own(
    datasets: Sequence[Dataset], settings: StudySettings, store: Store, on_frames: bool
) -> list[Prepared]:
    """The pairings. A model that reads frames needs no encoder, so none is downloaded for it."""
    prepared = []
    for dataset in datasets:
        chosen = settings
        if on_frames and dataset.features is None and not settings.encoder:
            say(_PIXEL_SPACE)
            warnings = (*dataset.warnings, Notice("pixel-space", _PIXEL_SPACE))
            dataset = replace(dataset, warnings=warnings)
            chosen = settings.model_copy(update={"encoder": ("pixels",)})
        prepared += prepare_datasets([dataset], chosen, store)
    return prepared
