"""The gap at which each model is scored: that of its adapter, unless another is asked for."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from pathlib import Path

from lamaudit.core.errors import InputError, unknown_name
from lamaudit.core.storage import upgrade
from lamaudit.core.terminal.progress import say
from lamaudit.models.adapters.load import ADAPTERS
from lamaudit.sources.settings import ScoreSettings

_USUAL_SECONDS = ScoreSettings.offered()["gap_seconds"].default


def _made_at_usual_gap(folder: Path) -> bool:
    stored = upgrade.score_settings(folder) or {}
    in_frames = stored.get("gap") or any(isinstance(one, int) for one in stored.get("gaps", ()))
    return not in_frames and stored.get("gap_seconds") == _USUAL_SECONDS


def _with_own_gaps(models: Iterable[object]) -> list[str]:
    """The adapters among these models whose makers state a gap."""
    known = [name for name, adapter in ADAPTERS.items() if adapter.gap or adapter.gap_seconds]
    return [one for one in models if isinstance(one, str) and one in known]


def _trained_at(name: str) -> str:
    frames, seconds = ADAPTERS[name].gap, ADAPTERS[name].gap_seconds
    gap = f"{frames} frames" if frames else f"{seconds:g} s"
    return f"{name}'s released model was trained at a gap of {gap}"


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
    name = next(iter(_with_own_gaps(models)), None)
    if name is None or settings.reading.gap or settings.shared_gaps or settings.reading.segments:
        return settings, []
    if "gap_seconds" not in settings.chosen():
        frames, seconds = ADAPTERS[name].gap, ADAPTERS[name].gap_seconds
        trained = _trained_at(name)
        if _made_at_usual_gap(Path(out).expanduser()):
            say(f"{trained}, but this folder keeps the {_USUAL_SECONDS:g} s that it was made with.")
        else:
            say(f"{trained}, which is used here. Choose another with --gap-seconds or --gap.")
            own = {"gap": frames} if frames else {"gap_seconds": seconds}
            return settings.changed(**own), []
    is_usual = settings.reading.gap_seconds == _USUAL_SECONDS
    return settings, ["--gap-seconds", str(_USUAL_SECONDS)] if is_usual else []


def trained_gap_in_steps(models: Iterable[object], fps: float | None) -> tuple[str, int] | None:
    """The adapter that has a gap of its own, and that gap in a simulator's steps.

    Raises:
        InputError: The gap is in seconds and ``fps`` is unknown, or two adapters' gaps differ.
    """
    gaps = {}
    for name in _with_own_gaps(models):
        frames, seconds = ADAPTERS[name].gap, ADAPTERS[name].gap_seconds
        if seconds and fps:
            frames = max(1, round(seconds * fps))
        if not frames:
            remedy = "Give that time in steps with --gap, or give the benchmark an `fps`."
            raise InputError(_trained_at(name), remedy)
        gaps[name] = frames
    if len(set(gaps.values())) > 1:
        cause = f"{' and '.join(gaps)} were trained at different gaps, and a study has one"
        raise InputError(cause, "Run a study for each, or choose a --gap for all.")
    for name, steps in gaps.items():
        say(f"{_trained_at(name)}, so this study has --gap {steps}.")
        return name, steps
    return None


def say_gap_is_kept(models: Iterable[object], steps: int) -> None:
    """Say that a policy study's folder goes on at its gap, if an adapter has another of its own."""
    for name in _with_own_gaps(models):
        if ADAPTERS[name].gap != steps:
            kept = f"this folder keeps --gap {steps}. To train anew, give --gap or a new --out."
            say(f"{_trained_at(name)}, but {kept}")


def _as_typed(frames: int | None, seconds: float | None) -> str:
    return str(frames) if frames else f"{seconds:g}s"


def with_adapters_gaps(models: Mapping[str, object], settings: ScoreSettings) -> ScoreSettings:
    """The settings, with a ``NAME=GAP`` for each adapter that was trained at another gap.

    Args:
        models: What is scored, by its name in the comparison.
    """
    common, added = _as_typed(settings.reading.gap, settings.reading.gap_seconds), []
    named = {str(one).rpartition("=")[0] for one in settings.gaps}
    for name, model in models.items():
        adapter = ADAPTERS.get(model) if isinstance(model, str) and name not in named else None
        if adapter and (adapter.gap or adapter.gap_seconds):
            own = _as_typed(adapter.gap, adapter.gap_seconds)
            added += [f"{name}={own}"] * (own != common)
    if not added:
        return settings
    say(f"The other released models keep the gaps that they were trained at: {' '.join(added)}.")
    return settings.changed(gaps=(*settings.gaps, *added))


def settings_by_model(names: Iterable[str], settings: ScoreSettings) -> dict[str, ScoreSettings]:
    """How each model's data is read: at its ``NAME=GAP``, or as the settings say."""
    found, given = dict.fromkeys(names, settings), dict[str, str]()
    for name, _, gap in (str(one).rpartition("=") for one in settings.gaps):
        if name not in found:
            raise unknown_name("model in --gaps", name, found)
        if given.setdefault(name, gap) != gap:
            remedy = "To try it at both, give it twice in --model, under two names."
            raise InputError(f"--gaps gives {name!r} two gaps", remedy)
        own = {"gap": None, "gap_seconds": float(gap[:-1])} if gap[-1] == "s" else {"gap": int(gap)}
        found[name] = settings.changed(**own)
    return found
