"""``lamaudit run``."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from lamaudit.api.command import command, with_folders_weight
from lamaudit.api.datasets import read_datasets, source_words
from lamaudit.audit.flow import Audit, Part, run_audit
from lamaudit.audit.settings import PRESETS, AuditSettings
from lamaudit.core.errors import InputError
from lamaudit.core.notices import Notice
from lamaudit.core.results import Results
from lamaudit.core.settings import Settings, flag, resolve
from lamaudit.core.terminal.progress import say
from lamaudit.data.load import Source
from lamaudit.models.pixel.designs import PixelSettings, design_named
from lamaudit.sources.recipe.function import UserRecipe
from lamaudit.sources.recipe.method import method_recipe
from lamaudit.sources.recipe.source import RecipeModels, own_arguments
from lamaudit.sources.reference.learning_rates import TunedModels
from lamaudit.sources.settings import OWN_PRESETS, MethodSettings, RecipeSettings
from lamaudit.usercode.resuming import OwnCells, refuse_fresh
from lamaudit.usercode.user_code import UserCode

S = TypeVar("S", bound=Settings)

_SUBJECT = (
    "This audits lamaudit's reference models, trained on your data. "
    "It says nothing about any model of yours."
)
_RECIPE_SUBJECT = "This audits the models that your recipe, {name}, trains on your data."
_METHOD_SUBJECT = (
    "This audits lamaudit's small pixel model with {title}'s bottleneck and loss, trained on your "
    "data. It is not the published {title}."
)


def _run_reference(data: Sequence[Source], out: str | Path, settings: AuditSettings) -> Results:
    refuse_fresh(settings.resuming)
    notices: list[Notice] = []
    if "learned" in settings.reference.states and not settings.training.stops_gradient:
        settings, notices = with_folders_weight(settings, out)
    models = TunedModels(settings)
    models.check_sizes()
    parts = [Part(dataset, models, settings) for dataset in read_datasets(data, settings)]
    with command(["run", *source_words(data), "--out", out], out, settings, PRESETS) as run:
        run.will_train(settings.design.seeds)
        return run.publish(run_audit(Audit("run", _SUBJECT, parts, warnings=notices), run.store))


def _without_algebraic_loss(settings: RecipeSettings, label: str) -> RecipeSettings:
    design = settings.design
    if design.has_algebraic_loss and "objectives" in design.chosen():
        remedy = "Give it a parameter named objective, or leave out --objectives."
        raise InputError(f"cannot be told to train on {design.objectives[0]}", remedy, label)
    chosen = {name: getattr(design, name) for name in design.chosen()}
    return settings.changed(design=resolve(type(design), chosen | {"objectives": "unconstrained"}))


def _run_recipe(
    data: Sequence[Source],
    out: str | Path,
    settings: RecipeSettings,
    presets: Mapping[str, Mapping[str, Any]],
    code: UserCode,
    identity_in: Callable[[Path], str],
    named: Sequence[object],
    subject: str,
) -> Results:
    """Audit a recipe, be it the user's or a ``--method``.

    Args:
        identity_in: Gives what stands for the recipe in the keys of an open run folder.
        named: Its flag and that flag's value.
        subject: What is audited. It may hold ``{name}``.
    """
    recipe = UserRecipe.of(code, list(own_arguments(settings).values()))
    if not recipe.takes_objective:
        settings = _without_algebraic_loss(settings, code.label)
    family = settings.naming.family(code.label)
    for notice in recipe.unused(settings.recipe_options()):
        say(f"Warning: {notice.message}")
    datasets = read_datasets(data, settings)
    with command(["run", *source_words(data), *named, "--out", out], out, settings, presets) as run:
        models = RecipeModels(recipe, identity_in(run.folder), family, settings)
        run.will_train(settings.design.seeds)
        parts = [Part(dataset, models, settings) for dataset in datasets]
        provenance = {"recipe": models.identity}
        audit = Audit("run", subject.format(name=family), parts, provenance=provenance)
        return run.publish(run_audit(audit, run.store))


def _settings(
    kind: type[S],
    given: Mapping[str, Any],
    config: str | Path | None,
    presets: Mapping[str, Mapping[str, Any]],
) -> S:
    """The settings of one kind of run. A flag that is for another kind is refused as that."""
    of_method = MethodSettings.offered()
    for name in sorted(given.keys() & {*AuditSettings.offered(), *of_method} - {*kind.offered()}):
        cause, remedy = "is for the reference models, not a recipe", "Leave it out."
        if name in of_method:
            cause = "needs --recipe" if name in RecipeSettings.offered() else "needs --method"
        elif kind is MethodSettings and name in PixelSettings.model_fields:
            remedy = f"With --method, write --recipe-args {name}={given[name]}."
        raise InputError(f"{flag(name)} {cause}", remedy)
    return resolve(kind, given, config, presets)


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
    With a recipe, that takes ``resume=True``; ``fresh=True`` trains everything anew.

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
    if method is not None and recipe is not None:
        raise InputError("--method and --recipe cannot both be given", "Leave one out.")
    if method is not None:
        design = design_named(method)
        presets = {key: {**one, "objectives": design.objective} for key, one in OWN_PRESETS.items()}
        of_method = _settings(MethodSettings, settings, config, presets)
        refuse_fresh(of_method.resuming)
        ours, subject = method_recipe(method, of_method), _METHOD_SUBJECT.format(title=design.title)
        code, named = replace(UserCode.of(ours), label=method), ["--method", method]
        return _run_recipe(data, out, of_method, presets, code, ours.identity, named, subject)
    if recipe is None:
        return _run_reference(data, out, _settings(AuditSettings, settings, config, PRESETS))
    chosen, code = _settings(RecipeSettings, settings, config, OWN_PRESETS), UserCode.of(recipe)
    stored = OwnCells(code, ["witness"], chosen.resuming, chosen.execution)
    stored.decide(Path(out).expanduser())  # Refuses before anything is read or written.
    named = ["--recipe", str(recipe) if code.file else "FILE.py:NAME"]
    return _run_recipe(
        data, out, chosen, OWN_PRESETS, code, stored.identity, named, _RECIPE_SUBJECT
    )
