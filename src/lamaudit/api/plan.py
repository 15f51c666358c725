"""``lamaudit plan``."""

from __future__ import annotations

import os
from pathlib import Path
from typing import Any

from lamaudit.api.command import command
from lamaudit.api.datasets import read_datasets, source_words, with_folders_sampling
from lamaudit.audit.prepare import encoded_datasets, prepare, sampled
from lamaudit.core.settings import resolve
from lamaudit.data.load import Source
from lamaudit.data.settings import PIXEL_WORLD
from lamaudit.data.transitions.splits import may_have_seen_validation, with_unseen_validation
from lamaudit.sources.plan.files import PLAN_FILE
from lamaudit.sources.plan.plan import Plan
from lamaudit.sources.plan.planning import write_plan
from lamaudit.sources.settings import OWN_PRESETS, PlanSettings
from lamaudit.sources.trained.names import require_usable_name


def _located(data: Source) -> str | None:
    """The source, named so that a job in another folder finds it."""
    if not isinstance(data, str | os.PathLike):
        return None
    path = Path(data).expanduser()
    return str(path.absolute() if path.exists() and data != PIXEL_WORLD else data)


def _keeps_its_splits(folder: Path) -> bool:
    """Whether the folder holds a plan that is out with validation recordings that were seen."""
    if not (folder / PLAN_FILE).exists():
        return False
    earlier = Plan(folder)
    return may_have_seen_validation(earlier.dataset, earlier.settings.reading)


def plan(
    data: Source, *, out: str | Path, config: str | Path | None = None, **settings: Any
) -> Plan:
    """Write which frames pair with which in each run, and which pairs to encode afterwards.

    Train anywhere, put each cell's codes in ``out/codes``, and finish with ``collect``.

    Args:
        data: A features file, a folder of recordings, a Hub id, or an iterable of episodes.
        config: A TOML file of settings.
        settings: Any flag of ``lamaudit plan``, such as ``questions="certificate"``.
    """
    chosen = with_folders_sampling(resolve(PlanSettings, settings, config, OWN_PRESETS), out)
    chosen.naming.family("")  # Refuses a --name that the report has another use for.
    for name in chosen.models:
        require_usable_name(name)
    datasets, words = read_datasets([data], chosen), ["plan", *source_words([data]), "--out", out]
    with command(words, out, chosen, OWN_PRESETS) as run:
        dataset = sampled(datasets[0], chosen, lambda: chosen.context)
        (dataset,) = encoded_datasets(dataset, chosen, on_frames=True)
        if chosen.queries_only and not _keeps_its_splits(run.folder):
            dataset = with_unseen_validation(dataset, chosen.reading)
        prepared = prepare(dataset, chosen, run.store)
        made = run.provenance
        origin = {"source": _located(data), "command": made["command"], "made": made["versions"]}
        paths = {name: getattr(chosen.reading, name) for name in ("videos", "segments")}
        located = {name: path.absolute() for name, path in paths.items() if path}
        write_plan(prepared, chosen.changed(**located), run.folder, origin)
    return Plan(run.folder, None if origin["source"] else datasets[0])
