"""Asking trained models which inputs they take, before any of the data is decoded."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest
from lamaudit.core.storage.store import Entry, Store
from lamaudit.features.cache import cache_folder
from lamaudit.jobs.trial import Trial, Tried, run_trials
from lamaudit.models.protocol import Pixels, declared_context, pixels_of
from lamaudit.sources.settings import ScoreSettings
from lamaudit.sources.trained.loading import LastBuilt, Trained
from lamaudit.sources.trained.trial import trying


class Declared(NamedTuple):
    """What a model says that it takes."""

    pixels: Pixels | None
    context: int


def _declared(checkpoints: Sequence[Trained], built: LastBuilt, device: str) -> Entry:
    """Ask a model at its first checkpoint that loads."""
    errors = []
    for trained in checkpoints:
        try:
            with trying(trained.label, "loading it"):
                model = built.model(trained, device).model
                pixels, context = pixels_of(model), declared_context(model)
            return Entry(meta={"pixels": pixels and vars(pixels), "context": context})
        except InputError as error:
            errors.append(error)
    raise errors[0]


def _identity_of_all(checkpoints: Sequence[Trained]) -> str:
    return digest([trained.identity_with_weights for trained in checkpoints])


def declared_inputs(
    models: Mapping[str, Sequence[Trained]], settings: ScoreSettings, built: LastBuilt
) -> list[Declared]:
    """What each of the user's own models takes, if it loads.

    An adapter takes frames and no context. It is not asked, since it is slow to load.
    """
    trials = [
        Trial(name, partial(_identity_of_all, each), partial(_declared, each, built))
        for name, each in reversed(list(models.items()))  # The first stays built for its trial.
        if not isinstance(each[0].source, str)
    ]
    store = Store(cache_folder(settings.features.cache_dir) / "features")
    outcomes = run_trials(trials, store, settings.execution, "Asking models for their inputs")
    errors = [outcome for outcome in outcomes if not isinstance(outcome, Tried)]
    if len(errors) == len(models):
        raise errors[-1]
    said = [one.entry.meta for one in outcomes if isinstance(one, Tried)]
    return [Declared(one["pixels"] and Pixels(**one["pixels"]), one["context"]) for one in said]


def all_take_frames(
    models: Mapping[str, Sequence[Trained]], settings: ScoreSettings, built: LastBuilt
) -> bool:
    """Whether no model needs frozen features."""
    return all(one.pixels for one in declared_inputs(models, settings, built))
