"""``lamaudit run``."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from lamaudit.api.datasets import prepare_datasets, read_datasets, source_words
from lamaudit.api.own_data import prepare_own, read_own
from lamaudit.api.provenance import provenance
from lamaudit.api.publish import publish
from lamaudit.audit.conclusions import combine
from lamaudit.audit.protocol import departures, each_part, note_seeds, seed_warnings
from lamaudit.audit.settings import PRESETS, AuditSettings, StudySettings
from lamaudit.core.errors import InputError
from lamaudit.core.folder import open_run_folder
from lamaudit.core.progress import say
from lamaudit.core.results import Results
from lamaudit.core.settings import flag, resolve
from lamaudit.core.store import Store
from lamaudit.data.load import Source
from lamaudit.sources.recipe import audit_recipe
from lamaudit.sources.reference_audit import audit_reference
from lamaudit.sources.scoring import family_name
from lamaudit.sources.settings import OWN_PRESETS, RecipeSettings, RunFlags
from lamaudit.sources.user_code import UserCode
from lamaudit.sources.user_recipe import UserRecipe

_SUBJECT = (
    "This audits lamaudit's reference models, trained on your data. "
    "It says nothing about any model of yours."
)
_RECIPE_SUBJECT = "This audits the models that your recipe, {name}, trains on your data."

Audits = Callable[[Store], Iterator[Callable[[], Results]]]


def _study(
    audits: Audits, subject: str, settings: StudySettings, out: str | Path, record: dict[str, Any]
) -> Results:
    with open_run_folder(out, settings) as folder:
        prepared = list(audits(folder.store))
        planned = note_seeds(folder.path, settings.seeds)
        parts = each_part(prepared)
        results = combine(parts, "run", subject)
        results.warnings += seed_warnings(results, settings.seeds, planned)
        results.provenance = {
            **record,
            "planned_seeds": planned,
            "departures": departures(settings, parts),
        }
        return publish(results, folder.path)


def _run_reference(data: Sequence[Source], out: str | Path, settings: AuditSettings) -> Results:
    datasets = read_datasets(data, settings)

    def audits(store: Store) -> Iterator[Callable[[], Results]]:
        for prepared in prepare_datasets(datasets, settings, store):
            yield partial(audit_reference, prepared, settings, store)

    record = provenance(["run", *source_words(data), "--out", out], settings, PRESETS)
    return _study(audits, _SUBJECT, settings, out, record)


def _run_recipe(
    data: Sequence[Source], given: object, out: str | Path, settings: RecipeSettings
) -> Results:
    recipe = UserRecipe.of(UserCode.of(given))
    family = family_name(settings.name, recipe.code.label)
    for notice in recipe.unused(dict(settings)):
        say(f"Warning: {notice.message}")
    datasets = read_own(data, settings)

    def audits(store: Store) -> Iterator[Callable[[], Results]]:
        for prepared in prepare_own(datasets, settings, store, recipe.pixels is not None):
            yield partial(audit_recipe, prepared, recipe, family, settings, store)

    named = given if recipe.code.spec else "FILE.py:NAME"
    words = ["run", *source_words(data), "--recipe", named, "--out", out]
    record = {**provenance(words, settings, OWN_PRESETS), "recipe": recipe.code.identity}
    return _study(audits, _RECIPE_SUBJECT.format(name=family), settings, out, record)


def run(
    *data: Source,
    out: str | Path,
    recipe: str | Callable[..., Any] | None = None,
    config: str | Path | None = None,
    **settings: Any,
) -> Results:
    """Audit what the algebraic errors show on some data, and write the report to ``out``.

    It trains {unconstrained, constrained} x {real, destroyed pairings} for each seed. A repeated
    call trains only what is missing.

    Args:
        data: Features files, folders of recordings, Hub ids, or iterables of episodes.
        recipe: Your ``train(data, objective, seed) -> model``, or ``FILE.py:NAME`` of it. Without
            one, lamaudit's reference models are audited.
        config: A TOML file of settings.
        settings: Any flag of ``lamaudit run``, such as ``seeds=6`` or ``preset="paper"``.
    """
    fitting = AuditSettings if recipe is None else RecipeSettings
    if unfit := settings.keys() & (RunFlags.model_fields.keys() - fitting.model_fields.keys()):
        cause = "needs --recipe" if recipe is None else "is for the reference models, not a recipe"
        raise InputError(f"{flag(min(unfit))} {cause}", "Leave it out.")
    if recipe is None:
        return _run_reference(data, out, resolve(AuditSettings, settings, config, PRESETS))
    return _run_recipe(data, recipe, out, resolve(RecipeSettings, settings, config, OWN_PRESETS))
