"""``lamaudit inspect``."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from lamaudit.audit.settings import PRESETS, AuditSettings
from lamaudit.core.errors import InputError
from lamaudit.core.notices import Notice
from lamaudit.core.settings import resolve
from lamaudit.core.storage.files import write_bytes
from lamaudit.data.dataset import Dataset
from lamaudit.data.load import Source, load_dataset
from lamaudit.data.media.thumbnails import contact_sheet_png, is_contact_sheet
from lamaudit.data.near_copies import with_near_copies_grouped
from lamaudit.data.summary import describe, idle_share, pixel_changes
from lamaudit.features.distance import distances_moved
from lamaudit.measures.targets import with_jitter_named
from lamaudit.pairing.pairings import Pairings


def _write_contact_sheet(dataset: Dataset, path: Path) -> None:
    if dataset.frames is None:
        remedy = "Give the recordings themselves, or leave out --contact-sheet."
        raise InputError("has no frames to show", remedy, dataset.name)
    if path.suffix.lower() != ".png":
        raise InputError("is not named .png", "Give a name such as frames.png.", path)
    if path.exists() and not is_contact_sheet(path):
        raise InputError("exists, and is no contact sheet", "Choose another name.", path)
    write_bytes(path, contact_sheet_png(dataset))


def _motion(dataset: Dataset) -> tuple[dict[str, Any], list[Notice]]:
    if dataset.frames is None or not len(dataset.source):
        return {}, []
    try:
        found, warnings = distances_moved(dataset)
    except InputError as error:  # Such as for want of OpenCV. The rest is still worth telling.
        return {"motion": {"why_not": str(error)}}, []
    return {"motion": found}, warnings


def inspect(
    data: Source,
    *,
    config: str | Path | None = None,
    contact_sheet: str | Path | None = None,
    **settings: Any,
) -> dict[str, Any]:
    """Say what was read, dropped and doubted. Encodes nothing, and works on tiny sets too.

    Args:
        data: A path, a Hub id, or an iterable of episodes.
        config: A TOML file of settings, such as a run's.
        contact_sheet: A PNG file to write, with a few frames as they are read. It shows a wrong
            camera, orientation or colour at a glance.
        **settings: Those of ``run``; the data and pairing settings have an effect.

    Returns:
        JSON values: ``recordings``, ``transitions``, ``triples``, ``dropped`` (reason to count),
        ``warnings``, ``splits``, ``test_names`` and ``facts``. Where the data has features,
        ``pairing`` tells what the successor swap keeps, and ``dropped`` includes the rest. Where
        it has frames, ``motion`` tells how far things move at this gap, in frame sides.
    """
    chosen = resolve(AuditSettings, settings, config, PRESETS)
    dataset = load_dataset(data, chosen.reading)
    if contact_sheet is not None:
        _write_contact_sheet(dataset, Path(contact_sheet).expanduser())
    if dataset.features is not None:
        dataset = with_jitter_named(with_near_copies_grouped(dataset, chosen.reading))
    moved, about_gap = _motion(dataset)
    summary = describe(dataset.with_warnings(*about_gap)) | moved
    summary["test_names"] = dataset.recordings_in("test")
    if "idle_share" not in summary["facts"] and dataset.frames is not None:
        summary["facts"]["idle_share"] = idle_share(pixel_changes(dataset))
        summary["facts"]["idle_measured_on"] = "a sample of frames"
    if dataset.features is not None:
        pairings = Pairings(dataset, chosen.pairing)
        summary["dropped"].update(pairings.dropped())
        summary["pairing"] = {
            "triple_rule": pairings.rule,
            "transitions": int(pairings.kept.sum()),
            "triples": len(pairings.starts()),
        }
    return summary
