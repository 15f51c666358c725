"""``lamaudit inspect``."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from lamaudit.audit.settings import PRESETS, AuditSettings
from lamaudit.core.settings import resolve
from lamaudit.data.load import Source, load_dataset
from lamaudit.data.near_copies import with_near_copies_grouped
from lamaudit.data.summary import describe
from lamaudit.data.transitions.idle import idle_share, pixel_changes
from lamaudit.pairing.pairings import Pairings


def inspect(data: Source, *, config: str | Path | None = None, **settings: Any) -> dict[str, Any]:
    """Say what was read, dropped and doubted. Encodes nothing, and works on tiny sets too.

    Args:
        data: A path, a Hub id, or an iterable of episodes.
        config: A TOML file of settings, such as a run's.
        **settings: Those of ``run``; the data and pairing settings have an effect.

    Returns:
        JSON values: ``recordings``, ``transitions``, ``triples``, ``dropped`` (reason to count),
        ``warnings``, ``splits``, ``test_names`` and ``facts``. Where the data has features,
        ``pairing`` tells what the successor swap keeps, and ``dropped`` includes the rest.
    """
    chosen = resolve(AuditSettings, settings, config, PRESETS)
    dataset = load_dataset(data, chosen)
    if dataset.features is not None:
        dataset = with_near_copies_grouped(dataset, chosen)
    summary = describe(dataset)
    splits = zip(dataset.recordings, dataset.recording_split, strict=True)
    summary["test_names"] = [name for name, split in splits if split == "test"]
    if "idle_share" not in summary["facts"] and dataset.frames is not None:
        summary["facts"]["idle_share"] = idle_share(pixel_changes(dataset))
        summary["facts"]["idle_measured_on"] = "a sample of frames"
    if dataset.features is not None:
        pairings = Pairings(dataset, chosen)
        summary["dropped"].update(pairings.dropped())
        summary["pairing"] = {
            "triple_rule": pairings.rule,
            "transitions": int(pairings.kept.sum()),
            "triples": len(pairings.starts()),
        }
    return summary
