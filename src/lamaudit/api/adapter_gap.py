"""The gap at which a published model is scored when none is asked for."""

from __future__ import annotations

from collections.abc import Iterable
from pathlib import Path

from lamaudit.core.storage import upgrade
from lamaudit.core.terminal.progress import say
from lamaudit.models.adapters.load import ADAPTERS
from lamaudit.sources.settings import ScoreSettings

_USUAL_SECONDS = ScoreSettings.offered()["gap_seconds"].default


def _made_at_usual_gap(folder: Path) -> bool:
    stored = upgrade.score_settings(folder) or {}
    in_frames = stored.get("gap") or stored.get("gaps")
    return not in_frames and stored.get("gap_seconds") == _USUAL_SECONDS


def at_trained_gap(
    models: Iterable[object], settings: ScoreSettings, out: str | Path
) -> tuple[ScoreSettings, list[str]]:
    """The settings, with the gap that an adapter's model was trained at unless one was chosen.

    A folder that was made at the usual gap keeps it, so that its results stay what they were.

    Args:
        models: What is scored; an adapter by its name.

    Returns:
        The settings, and any flags that a repeat of the command needs and would leave out.
    """
    known = [name for name, adapter in ADAPTERS.items() if adapter.gap or adapter.gap_seconds]
    name = next((one for one in models if isinstance(one, str) and one in known), None)
    if name is None or settings.reading.gap or settings.gaps or settings.reading.segments:
        return settings, []
    if "gap_seconds" not in settings.chosen():
        frames, seconds = ADAPTERS[name].gap, ADAPTERS[name].gap_seconds
        gap = f"{frames} frames" if frames else f"{seconds:g} s"
        trained = f"{name}'s released model was trained at a gap of {gap}"
        if _made_at_usual_gap(Path(out).expanduser()):
            say(f"{trained}, but this folder keeps the {_USUAL_SECONDS:g} s that it was made with.")
        else:
            say(f"{trained}, which is used here. Choose another with --gap-seconds or --gap.")
            own = {"gap": frames} if frames else {"gap_seconds": seconds}
            return settings.changed(**own), []
    is_usual = settings.reading.gap_seconds == _USUAL_SECONDS
    return settings, ["--gap-seconds", str(_USUAL_SECONDS)] if is_usual else []
