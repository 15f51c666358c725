"""A recipe as a code source: lamaudit calls the user's training function for every arm and seed."""

from __future__ import annotations

import copy
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import product
from typing import Any

from lamaudit.audit.cells import Cell, design_cells
from lamaudit.audit.prepare import Prepared
from lamaudit.audit.scoring import SCORING_VERSION
from lamaudit.audit.source import CellGroup, CodeSource, Models, Request
from lamaudit.core.arrays import Array
from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest
from lamaudit.core.notices import Notice
from lamaudit.core.results import Role, variant_text
from lamaudit.core.storage.store import Entry, Store
from lamaudit.models.compositions import OWN
from lamaudit.models.objectives import objective_named
from lamaudit.models.observations import Observations, observations
from lamaudit.models.stored_codes import Levels, agree, lacking
from lamaudit.models.tokens import with_tokens
from lamaudit.pairing.pairings import Pairings
from lamaudit.questions import QUESTIONS
from lamaudit.sources.encoding import (
    ENCODING_VERSION,
    FINGERPRINT_PAIRS,
    CodeCache,
    PairEncoder,
    entry_levels,
    training_states,
    weights_of,
)
from lamaudit.sources.recipe.arguments import fixed_arguments, swept_arguments
from lamaudit.sources.recipe.function import UserRecipe
from lamaudit.sources.settings import RecipeSettings

_ASKED_BY = digest(SCORING_VERSION, list(QUESTIONS))
"""Tells codes that this version of lamaudit asked for from those of an earlier one."""

_NO_UNTRAINED_MODEL = (
    "The recipe has no parameter named steps, so there is no untrained model (the recipe at "
    "steps=0) to set against the trained ones. Without it, succession cannot be called learned."
)
_SEVERAL_SETTINGS = (
    "Each setting of --sweep has its own verdicts, and the first one's are primary. To pick "
    "another after seeing them inflates false positives."
)


def own_arguments(settings: RecipeSettings) -> dict[str, dict[str, Any]]:
    """The recipe's own arguments at each setting of the sweep, by the setting's variant."""
    fixed = fixed_arguments(settings.arguments.recipe_args)
    swept = swept_arguments(settings.arguments.sweep)
    flagged = {name for name, value in settings.recipe_options().items() if value is not None}
    if twice := (fixed.keys() & swept[0].keys()) | (flagged & {*fixed, *swept[0]}):
        remedy = "Give it once: by its flag, in --recipe-args or in --sweep."
        raise InputError(f"the recipe's {min(twice)} is given twice", remedy)
    if clashing := swept[0].keys() & {"step", "gap"}:
        cause = f"{min(clashing)} cannot be swept, since it names another part of a variant"
        raise InputError(cause, "Give the parameter another name.")
    return {
        variant_text(**{name: str(value) or "''" for name, value in one.items()}): fixed | one
        for one in swept
    }


@dataclass(frozen=True, eq=False)
class _Training:
    """One call of the recipe.

    Attributes:
        options: The recipe's keyword arguments.
        models: The cell of each checkpoint in order, or the run's only cell, with its hash.
    """

    recipe: UserRecipe
    cell: Cell
    options: Mapping[str, Any]
    models: Mapping[Cell, str]
    observations: Observations
    anchors: Array | None
    pairings: Pairings
    settings: RecipeSettings

    @property
    def _has_checkpoints(self) -> bool:
        return next(iter(self.models)).step is not None

    def _arguments(self) -> tuple[object, str, int]:
        from lamaudit.models.training_data import TrainingData

        transition, states = training_states(self.pairings, self.cell, self.settings.schedule)
        anchors = None if self.anchors is None else self.anchors[transition]
        objective = objective_named(self.cell.objective).name
        assert self.cell.seed is not None
        data = TrainingData(self.observations, states, anchors, self.recipe.context)
        return data, objective, self.cell.seed

    def _encoder(self, model: object, device: str) -> PairEncoder:
        wrapped = self.recipe.wrapped(model, device)
        return PairEncoder(wrapped, self.observations, self.settings.encoding)

    def _keep(self, cell: Cell, encoder: PairEncoder, request: Request) -> Levels:
        """Store a new model's weights, a fingerprint by which to know it again, and its codes."""
        store, identity, pairs = request.store, self.models[cell], request.pairs(cell)
        cache = CodeCache(store, identity, request.couples)
        cache.clear()
        fingerprint = encoder.entry(pairs[:FINGERPRINT_PAIRS])
        fingerprint.meta["asked_by"] = _ASKED_BY
        store.write(f"witness/{identity}", fingerprint)
        if weights := weights_of(encoder.model.model):
            store.write(f"weights/{identity}", Entry(weights, {"cell": self.cell.label}))
        return cache.complete(pairs, encoder)

    def _restored(self, store: Store, identity: str, device: str) -> PairEncoder | None:
        """The recipe's untrained model with the stored weights, if that gives the same codes."""
        keys = f"weights/{identity}", f"witness/{identity}"
        blank = self.recipe.untrained(self.options)
        if blank is None or not all(map(store.intact, keys)):
            return None
        import torch

        weights, fingerprint = map(store.read, keys)
        # Whatever goes wrong here, training again is the remedy.
        with suppress(Exception):
            model = self.recipe.model(*self._arguments(), blank, device)
            model.load_state_dict({key: torch.tensor(part) for key, part in weights.arrays.items()})
            encoder = self._encoder(model, device)
            if agree(entry_levels(fingerprint), encoder(fingerprint.arrays["pairs"])):
                return encoder
        return None

    def _without_training(self, cell: Cell, request: Request) -> Levels | None:
        """A finished cell's codes, from the stored ones or from its stored weights.

        A later version of lamaudit may ask for more pairs. That alone never costs a training run:
        where the model cannot be rebuilt, the codes that are stored are all that it gets.
        """
        store, identity = request.store, self.models[cell]
        cache = CodeCache(store, identity, request.couples)
        pairs, key = request.pairs(cell), f"witness/{identity}"
        levels = cache.get(pairs, partial(self._restored, store, identity, request.device))
        if levels is not None or not store.intact(key):
            return levels
        if store.read(key).meta.get("asked_by") == _ASKED_BY:
            return None
        levels = cache.stored(cache.held(pairs))
        return None if levels is None or len(lacking([levels], request.essential(cell))) else levels

    def _trained(self, device: str) -> Generator[object, None, None]:
        """Train, and yield one model for each of ``models``."""
        if not self._has_checkpoints:
            yield self.recipe.model(*self._arguments(), self.options, device)
            return
        count = 0
        with closing(self.recipe.models(*self._arguments(), self.options, device)) as models:
            for count, model in enumerate(models, start=1):
                if count > len(self.models):
                    break
                yield model
        # With one model too many or too few, none can be matched to its step.
        if count != len(self.models):
            amount = "more" if count > len(self.models) else "fewer"
            raise InputError(
                f"yielded {amount} models than the {len(self.models)} of --checkpoints",
                "Yield the model after each step that is in `checkpoints`, and at no other.",
                self.recipe.code.label,
            )

    def _yielded(self, request: Request, wanted: set[Cell]) -> Iterator[tuple[Cell, Levels]]:
        """Train, and give the codes of each wanted model that the recipe returns or yields."""
        with closing(self._trained(request.device)) as models:
            for model, cell in zip(models, self.models, strict=True):
                if cell in wanted:
                    yield cell, self._keep(cell, self._encoder(model, request.device), request)

    def _handed_over(self, request: Request, wanted: set[Cell]) -> Iterator[tuple[Cell, Levels]]:
        """The same for a recipe that calls ``on_checkpoint``. Its codes wait in the store."""
        awaited = {cell.step: cell for cell in self.models if cell in wanted}
        copies: dict[Cell, PairEncoder] = {}

        def encode(model: object, step: int) -> None:
            if (cell := awaited.pop(step, None)) is None:
                return
            encoder = self._encoder(model, request.device)
            self._keep(cell, encoder, request)
            # Scoring calls the model's own compose, whose weights must be those of this step.
            if encoder.model.composition.name == OWN:
                copies[cell] = self._encoder(copy.deepcopy(model), request.device)

        self.recipe.model(*self._arguments(), self.options, request.device, on_checkpoint=encode)
        if awaited:
            raise InputError(
                f"handed over no model at step {next(iter(awaited))}",
                "Call on_checkpoint(model, step) after every step, counting from 1, and train at "
                "least to the last of --checkpoints.",
                self.recipe.code.label,
            )
        for cell in filter(wanted.__contains__, self.models):
            cache = CodeCache(request.store, self.models[cell], request.couples)
            levels = cache.get(request.pairs(cell), partial(copies.pop, cell))
            assert levels is not None
            yield cell, levels

    def __call__(self, request: Request) -> Iterator[tuple[Cell, Levels]]:
        with self.recipe.code.running():
            for cell, levels in self._codes(request):
                yield cell, with_tokens(levels)

    def _codes(self, request: Request) -> Iterator[tuple[Cell, Levels]]:
        store, wanted = request.store, set(request.cells)
        # What was stored at a checkpoint counts only once its run has ended as it should.
        ended = f"ended/{digest(list(self.models.values()))}"
        if not self._has_checkpoints or store.intact(ended):
            for cell in request.cells:
                if (levels := self._without_training(cell, request)) is not None:
                    wanted.remove(cell)
                    yield cell, levels
        if not wanted:
            return
        calls_back = "on_checkpoint" in self.recipe.takes and self._has_checkpoints
        yield from (self._handed_over if calls_back else self._yielded)(request, wanted)
        store.write(ended, Entry())


@dataclass(frozen=True, eq=False)
class RecipeModels(CodeSource):
    """The models that a recipe trains.

    Attributes:
        identity: What stands for the recipe in the keys of its cells.
        family: Their name in the results.
    """

    recipe: UserRecipe
    identity: str
    family: str
    settings: RecipeSettings

    how_to_add_pairs = (
        "An earlier version of lamaudit trained these models, and they cannot be rebuilt from "
        "stored weights. Train them again with --fresh."
    )

    @property
    def reads_frames(self) -> bool:
        return self.recipe.pixels is not None

    def _warnings(self, cells: Sequence[Cell]) -> Iterator[Notice]:
        yield from self.recipe.unused(self.settings.recipe_options())
        if self.recipe.untrained({}) is None and any(one.role is Role.UNTRAINED for one in cells):
            yield Notice("no-untrained-model", _NO_UNTRAINED_MODEL)
        if self.settings.arguments.sweep:
            yield Notice("several-settings", _SEVERAL_SETTINGS)

    def resolve(self, data: Prepared) -> Models:
        recipe, settings, pairings = self.recipe, self.settings, data.pairings
        inputs, inputs_hash = observations(
            data.dataset, recipe.pixels, settings.features.cache_dir, recipe.context
        )
        cells = data.trainable(design_cells(settings.design, self.family, "", pairings.rule))
        groups, checkpoints = [], settings.schedule.checkpoints
        for (variant, own), planned in product(own_arguments(settings).items(), cells):
            cell, is_untrained = replace(planned, variant=variant), planned.role is Role.UNTRAINED
            trained = recipe.options(settings.recipe_options(), own, checkpoints)
            options = recipe.untrained(trained) if is_untrained else trained
            if options is None:
                continue
            anchors = data.anchors if objective_named(cell.objective).anchored else None
            # Exactly what the recipe receives, so that nothing else makes it train again.
            given = (inputs_hash, training_states(pairings, cell, settings.schedule), anchors)
            run = digest(
                ENCODING_VERSION, self.identity, (given, cell.objective, cell.seed, options)
            )
            models = {at: digest(run, at.step) for at in cell.at_checkpoints(checkpoints)}
            encode = _Training(recipe, cell, options, models, inputs, anchors, pairings, settings)
            last_first = dict(reversed(models.items()))
            groups.append(CellGroup(last_first, encode, cost=1 if is_untrained else 10))
        weights = {cell: f"weights/{one}" for group in groups for cell, one in group.models.items()}
        return Models(groups, list(self._warnings(cells)), weights=weights)
