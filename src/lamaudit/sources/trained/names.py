"""The models of ``score``: their names, and which checkpoints belong to which."""

from __future__ import annotations

import glob
import os
from collections.abc import Mapping
from itertools import count
from pathlib import Path
from typing import Any

from lamaudit.core.errors import InputError
from lamaudit.measures.references import FEATURES, SWAP
from lamaudit.models.adapters.load import ADAPTERS
from lamaudit.sources.settings import ScoreSettings
from lamaudit.sources.trained.loading import Trained, trained_models


def require_usable_name(name: str) -> None:
    """Refuse a model's name that is blank, or that the results use for the data's own rows."""
    if not name.strip() or name in (FEATURES, SWAP):
        raise InputError(f"a model cannot be named {name!r}", "Give it another name.")


def _split_name(given: object) -> tuple[str | None, object]:
    """``NAME=FILE.py:OBJECT`` as its name and the rest. A name or a path may hold ``=`` too."""
    if not isinstance(given, str):
        return None, given
    splits = [(given[:at], given[at + 1 :]) for at, letter in enumerate(given) if letter == "="]
    for name, spec in [(None, given), *splits]:
        if spec in ADAPTERS or Path(spec.rpartition(":")[0]).expanduser().is_file():
            return name, spec
    return splits[0] if splits and os.sep not in splits[0][0] else (None, given)


def listed_models(model: object) -> list[tuple[str | None, object]]:
    """Each model of one, a list or a dict, with its name if it was given one."""
    listed: list[tuple[str | None, object]]
    if isinstance(model, Mapping):
        listed = [(str(name), one) for name, one in model.items()]
    else:
        listed = list(map(_split_name, model if isinstance(model, list | tuple) else [model]))
    if not listed:
        raise InputError("no model was given", "Name one, as in --model model.py:encode.")
    names = [name for name, _ in listed if name is not None]
    for name in names:
        require_usable_name(name)
        if names.count(name) > 1:
            raise InputError(f"two models are named {name!r}", "Give each a name of its own.")
    return listed


def model_words(model: object) -> list[str]:
    """The models as a command line would name them."""
    named = [
        (f"{name}=" if name else "") + (one if isinstance(one, str) else "FILE.py:NAME")
        for name, one in listed_models(model)
    ]
    return ["--model", *named]


def listed_checkpoints(checkpoint: Any) -> Any:
    """The ``checkpoint`` argument as it would be typed. A dict gives each model's by its name."""
    if not isinstance(checkpoint, Mapping):
        return [checkpoint] if isinstance(checkpoint, os.PathLike) else checkpoint
    return [
        f"{name}={path}"
        for name, paths in checkpoint.items()
        for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)
    ]


def _checkpoints_by_model(
    paths: tuple[Path, ...], names: list[str]
) -> dict[str | None, list[Path]]:
    """Each ``NAME=PATH`` under its name, and plain paths under None."""
    found: dict[str | None, list[Path]] = {}
    for path in paths:
        owners = [] if path.exists() else [one for one in names if str(path).startswith(f"{one}=")]
        owner = max(owners, key=len, default=None)
        own = Path(str(path).removeprefix(f"{owner}=") if owner else path).expanduser()
        # A shell does not expand a pattern that follows a name.
        matches = [] if own.exists() else sorted(glob.glob(str(own)))  # noqa: PTH207
        found.setdefault(owner, []).extend([Path(each) for each in matches] or [own])
    return found


def named_models(model: object, settings: ScoreSettings) -> dict[str, list[Trained]]:
    """Every checkpoint of every model, by the model's name. Nothing is loaded.

    A checkpoint without a name goes to each model that has none under its own.
    """
    listed = listed_models(model)
    names = [name for name, _ in listed if name]
    if settings.naming.name and (names or len(listed) > 1):
        raise InputError("--name is for one model", "Name each, as in --model NAME=FILE.py:OBJECT.")
    checkpoints = _checkpoints_by_model(settings.loading.checkpoint, names)
    if None in checkpoints and all(name and name in checkpoints for name, _ in listed):
        cause = "belongs to no model, since each has checkpoints under its name"
        raise InputError(cause, "Give it as NAME=PATH.", checkpoints[None][0])
    is_adapter = [isinstance(one, str) and one in ADAPTERS for _, one in listed]
    found: dict[str, list[Trained]] = {}
    for (name, one), adapter in zip(listed, is_adapter, strict=True):
        own: dict[str, Any] = {
            "checkpoint": tuple(checkpoints.get(name, checkpoints.get(None, ())))
        }
        if any(is_adapter) and not adapter:
            own |= {"checkout": None, "image_size": None}
        trained = trained_models(one, settings.loading.changed(**own), settings.features.cache_dir)
        if name is None:
            label = settings.naming.family(trained[0].label)
            numbered = (label if number == 1 else f"{label}-{number}" for number in count(1))
            name = next(each for each in numbered if each not in (*names, *found))
        found[name] = trained
    return found
