"""``lamaudit check``."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import Any

from lamaudit.core.errors import InputError
from lamaudit.core.settings import resolve
from lamaudit.core.terminal.progress import say
from lamaudit.jobs.devices import confined_to
from lamaudit.jobs.settings import ExecutionSettings, devices
from lamaudit.models.protocol import Pixels, declared_context, pixels_of
from lamaudit.sources.check.checks import Check, model_checks
from lamaudit.sources.check.recipe_checks import recipe_checks
from lamaudit.sources.check.trial_data import Trial, likely_widths, make_trial
from lamaudit.sources.encoding import PairEncoder
from lamaudit.sources.recipe.arguments import fixed_arguments
from lamaudit.sources.recipe.function import UserRecipe
from lamaudit.sources.settings import CheckSettings
from lamaudit.sources.trained.loading import Trained, trained_models
from lamaudit.sources.trained.trial import trying
from lamaudit.usercode.user_code import parameters


def _is_recipe(found: Any) -> bool:
    named = parameters(found) if callable(found) and not inspect.isclass(found) else {}
    if list(named)[2:3] == ["context"] or (declared_context(found) and "seed" not in named):
        return False
    needed = [name for name, must in named.items() if must]
    # A model needs two arguments, neither of them a seed.
    takes_seed = "seed" in list(named)[1:] and ("seed" in needed or len(needed) == 1)
    return takes_seed or len(needed) >= 3 or (len(named) >= 3 and "objective" in named)


def _tried(
    checks: Callable[[Trial], Iterable[Check]],
    label: str,
    pixels: Pixels | None,
    model: object,
    settings: CheckSettings,
) -> list[Check]:
    """The checks at the first width of features that runs."""
    if settings.feature_size and (pixels or settings.data):
        say("Warning: --feature-size has no effect with --data, or on a model that takes frames.")
    if settings.cameras > 1 and (settings.data or not pixels):
        say("Warning: --cameras has no effect with --data, or on a model that takes features.")
    known = pixels or settings.data or settings.feature_size
    widths = [settings.feature_size or 0] if known else likely_widths(model)
    errors = []
    for width in widths:
        trial = make_trial(settings, pixels, width)
        try:
            with trying(
                label, f"on inputs shaped {tuple(trial.observations(trial.pairs[0]).shape[1:])}, it"
            ):
                return list(checks(trial))
        except InputError as error:
            errors.append(error)
    # A wrong width makes torch raise a RuntimeError. Any other error is the one to show.
    shown = next((one for one in errors if type(one.__cause__) is not RuntimeError), errors[0])
    hint = "" if known else f" Feature sizes tried: {widths}; set yours with --feature-size."
    raise InputError(shown.cause, shown.remedy + hint, shown.where) from shown.__cause__


def _checks(trained: Trained, settings: CheckSettings, device: str) -> list[Check]:
    code, label = trained.source, trained.label
    if not isinstance(code, str) and trained.checkpoint is None and _is_recipe(code.load()):
        own = fixed_arguments(settings.arguments.recipe_args)
        recipe = UserRecipe.of(code, [own])
        objective = settings.objectives[0] if recipe.takes_objective else "unconstrained"
        if "steps" not in recipe.takes:
            say(f"{label} has no `steps` parameter, so it trains in full, several times.")
        of_recipe = partial(recipe_checks, recipe, own=own, objective=objective, device=device)
        return _tried(of_recipe, label, recipe.pixels, None, settings)
    if settings.arguments.recipe_args:
        raise InputError("is a model, and --recipe-args is for a recipe", "Leave it out.", label)
    with trying(label, "loading it"):
        wrap = trained.load(device)
        model = wrap().model
        pixels = pixels_of(model)

    def checks(trial: Trial) -> Iterable[Check]:
        encoder = PairEncoder(wrap(), trial.observations)
        with encoder.model.running():
            return list(model_checks(encoder, trial))

    return _tried(checks, label, pixels, model, settings)


def check(target: str | Any, *, config: str | Path | None = None, **settings: Any) -> list[Check]:
    """Try a model or a recipe on tiny data, and return what passed and what did not.

    Args:
        target: ``FILE.py:NAME``, an adapter's name, or the model or recipe itself.
        config: A TOML file of settings.
        settings: Any flag of ``lamaudit check``, such as ``feature_size=384``.

    Raises:
        InputError: It cannot be loaded, it raises, or what it returns is no batch of codes.
    """
    chosen = resolve(CheckSettings, settings, config)
    trained, *others = trained_models(target, chosen.loading)
    if others:
        raise InputError("several checkpoints were given", "Check one at a time.")
    device = devices(resolve(ExecutionSettings, {"device": chosen.device}))[0]
    with confined_to(device), trained.running():
        return _checks(trained, chosen, device)
