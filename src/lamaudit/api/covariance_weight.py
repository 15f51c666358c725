"""A run folder keeps the ``--covariance-weight`` that it was made with.

The first release had no such penalty. Without this, repeating a command in one of its folders
would train every learned state again, and replace its results with those of another model.
"""

from __future__ import annotations

from pathlib import Path
from typing import TypeVar

from lamaudit.core.files import read_record, write_record
from lamaudit.core.notices import Notice
from lamaudit.core.progress import say
from lamaudit.core.settings import Settings
from lamaudit.models.settings import COVARIANCE_WEIGHT, TrainingSettings

S = TypeVar("S", bound=TrainingSettings)

_RECORD = "store/covariance_weight.json"
_FORMAT = 1
_TRAINED = ("store/weights", "store/pretrained")


def _made_with(folder: Path) -> float | None:
    """The folder's weight; None if it has none yet."""
    # In this order, because another shard may write the record, and then weights, meanwhile.
    trained = any((folder / part).is_dir() for part in _TRAINED)
    if record := read_record(folder / _RECORD, _FORMAT):
        return float(record["weight"])
    return 0.0 if trained else None


def with_folders_weight(settings: S, out: str | Path) -> tuple[S, list[Notice]]:
    """The settings at the weight of the folder ``out``, unless the user chose a weight.

    Returns:
        The settings, and a notice if that changed them.
    """
    if "covariance_weight" in settings.model_fields_set:
        return settings, []
    weight = _made_with(Path(out).expanduser())
    if weight is None or weight == settings.covariance_weight:
        return settings, []
    message = (
        f"This folder was made with --covariance-weight {weight:g}, and keeps it. To train the "
        f"learned states again at the default, give --covariance-weight {COVARIANCE_WEIGHT:g}."
    )
    say(message)
    kept = settings.model_copy(update={"covariance_weight": weight})
    return kept, [Notice("covariance-weight-kept", message)]


def record_weight(folder: Path, settings: Settings | None) -> None:
    """Record the folder's weight before anything is trained in it, unless it has a record."""
    if not (folder / _RECORD).is_file():
        weight = _made_with(folder)
        if weight is None:
            weight = getattr(settings, "covariance_weight", COVARIANCE_WEIGHT)
        write_record(folder / _RECORD, _FORMAT, {"weight": weight})
