"""``lamaudit run``."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from lamaudit.api.audits import audit_each, prepare_datasets, read_datasets, source_words
from lamaudit.api.command import command
from lamaudit.api.covariance_weight import with_folders_weight
from lamaudit.audit.settings import PRESETS, AuditSettings
from lamaudit.core.errors import InputError
from lamaudit.core.notices import Notice
from lamaudit.core.progress import say
from lamaudit.core.results import Results
from lamaudit.core.settings import Settings, flag, resolve
from lamaudit.data.load import Source
from lamaudit.models.pixel.designs import PixelSettings, design_named
from lamaudit.sources.learning_rates import tuned_reference_models
from lamaudit.sources.method import method_code
from lamaudit.sources.recipe import RecipeModels, own_arguments
from lamaudit.sources.reference import ReferenceModels
from lamaudit.sources.settings import OWN_PRESETS, MethodSettings, RecipeSettings, RunFlags
from lamaudit.sources.user_recipe import UserRecipe
from lamaudit.usercode.user_code import UserCode

_SUBJECT = (
    "This audits lamaudit's reference models, trained on your data. "
    "It says nothing about any model of yours."
)
_RECIPE_SUBJECT = "This audits the models that your recipe, {name}, trains on your data."
_METHOD_SUBJECT = (
    "This audits lamaudit's small pixel model with {title}'s bottleneck and loss, trained on your "
    "data. It is not the published {title}."
)

Presets = Mapping[str, Mapping[str, Any]]


def _run_reference(data: Sequence[Source], out: str | Path, settings: AuditSettings) -> Results:
    notices: list[Notice] = []
    if "learned" in settings.states:
        settings, notices = with_folders_weight(settings, out)
    ReferenceModels(settings).check_sizes()
    datasets = read_datasets(data, settings)
    with command(["run", *source_words(data), "--out", out], out, settings, PRESETS) as run:
        prepared = prepare_datasets(datasets, settings, run.store)
        run.will_train(settings.seeds)
        run.warnings += notices
        models = partial(tuned_reference_models, settings=settings)
        return run.publish(audit_each(prepared, models, "run", _SUBJECT))


def _without_algebraic_loss(settings: RecipeSettings, label: str) -> RecipeSettings:
    if settings.has_algebraic_loss and "objectives" in settings.model_fields_set:
        remedy = "Give it a parameter named objective, or leave out --objectives."
        raise InputError(f"cannot be told to train on {settings.objectives[0]}", remedy, label)
    chosen = {name: getattr(settings, name) for name in settings.model_fields_set}
    return resolve(RecipeSettings, {**chosen, "objectives": "unconstrained"})


def _run_recipe(
    data: Sequence[Source],
    code: UserCode,
    named: Sequence[object],
    subject: str,
    out: str | Path,
    settings: RecipeSettings,
    presets: Presets = OWN_PRESETS,
) -> Results:
    """Audit a recipe. ``named`` is its flag and value, and ``subject`` may hold ``{name}``."""
    recipe = UserRecipe.of(code, list(own_arguments(settings).values()))
    if not recipe.takes_objective:
        settings = _without_algebraic_loss(settings, recipe.code.label)
    family = settings.family(recipe.code.label)
    for notice in recipe.unused(dict(settings)):
        say(f"Warning: {notice.message}")
    datasets = read_datasets(data, settings)
    with command(["run", *source_words(data), *named, "--out", out], out, settings, presets) as run:
        prepared = prepare_datasets(datasets, settings, run.store, recipe.pixels is not None)
        run.will_train(settings.seeds)
        recipe = replace(recipe, code=recipe.code.identified(run.store))
        source = RecipeModels(recipe, family, settings)
        run.provenance["recipe"] = recipe.code.identity
        results = audit_each(prepared, lambda _: source, "run", subject.format(name=family))
        return run.publish(results)


def _run_method(
    data: Sequence[Source],
    method: str,
    out: str | Path,
    given: Mapping[str, Any],
    config: str | Path | None,
) -> Results:
    design = design_named(method)
    presets = {name: {**one, "objectives": design.objective} for name, one in OWN_PRESETS.items()}
    settings = resolve(MethodSettings, given, config, presets)
    code, subject = method_code(method, settings), _METHOD_SUBJECT.format(title=design.title)
    return _run_recipe(data, code, ["--method", method], subject, out, settings, presets)


def _refuse_unfit(given: Mapping[str, Any], fitting: type[Settings]) -> None:
    """Refuse a flag that is for another kind of run."""
    for name in sorted(given.keys() & RunFlags.model_fields.keys() - fitting.model_fields.keys()):
        cause, remedy = "is for the reference models, not a recipe", "Leave it out."
        if name in MethodSettings.model_fields:
            cause = "needs --recipe" if name in RecipeSettings.model_fields else "needs --method"
        elif fitting is MethodSettings and name in PixelSettings.model_fields:
            remedy = f"With --method, write --recipe-args {name}={given[name]}."
        raise InputError(f"{flag(name)} {cause}", remedy)


def run(
    *data: Source,
    out: str | Path,
    recipe: str | Callable[..., Any] | None = None,
    method: str | None = None,
    config: str | Path | None = None,
    **settings: Any,
) -> Results:
    """Audit what the algebraic errors show on some data, and write the report to ``out``.

    It trains {unconstrained, constrained} x {real, destroyed pairings} for each seed; a recipe
    with no algebraic loss trains once on each pairing. A repeated call trains only what is missing.

    Args:
        data: Features files, folders of recordings, Hub ids, or iterables of episodes.
        recipe: Your ``train(data, seed) -> model``, or ``train(data, objective, seed)`` if it has
            an algebraic loss, or ``FILE.py:NAME`` of it. Without one, lamaudit's reference models
            are audited.
        method: In place of a recipe, lamaudit's small pixel model in a published design: ``lapa``,
            ``adaworld``, ``alam``, ``ac-lam``, ``dlam`` or ``rotvla``.
        config: A TOML file of settings.
        settings: Any flag of ``lamaudit run``, such as ``seeds=6`` or ``preset="paper"``.
    """
    if method is not None:
        if recipe is not None:
            raise InputError("--method and --recipe cannot both be given", "Leave one out.")
        _refuse_unfit(settings, MethodSettings)
        return _run_method(data, method, out, settings, config)
    _refuse_unfit(settings, AuditSettings if recipe is None else RecipeSettings)
    if recipe is None:
        return _run_reference(data, out, resolve(AuditSettings, settings, config, PRESETS))
    chosen, code = resolve(RecipeSettings, settings, config, OWN_PRESETS), UserCode.of(recipe)
    named = ["--recipe", recipe if code.spec else "FILE.py:NAME"]
    return _run_recipe(data, code, named, _RECIPE_SUBJECT, out, chosen)
