"""Route 2: lamaudit calls the user's recipe for every arm and seed."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from lamaudit.core.arrays import Array, Indices
from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest
from lamaudit.core.jobs import Job
from lamaudit.core.notices import Notice
from lamaudit.core.results import Results
from lamaudit.core.store import Entry, Store
from lamaudit.models.observations import Observations, observations
from lamaudit.models.stored_codes import agree
from lamaudit.study.baselines import Task
from lamaudit.study.cells import Cell, design_cells
from lamaudit.study.evaluation import Evaluation
from lamaudit.study.prepare import Prepared
from lamaudit.study.routes.arms import anchors_for, at_checkpoints, audit_arms, training_states
from lamaudit.study.routes.encoding import (
    ENCODING_VERSION,
    WITNESS_PAIRS,
    CodeCache,
    Encoder,
    device_of,
    entry_levels,
    weights_of,
)
from lamaudit.study.routes.recipe import UserRecipe
from lamaudit.study.routes.scoring import announce, cell_scores, cell_task, own_evaluation
from lamaudit.study.routes.settings import RecipeSettings

_NO_ANCHOR = (
    "The recipe has no parameter named steps, so there is no untrained model (the recipe at "
    "steps=0), and no raw fold or share. The verdicts do not need one."
)


@dataclass(frozen=True, eq=False)
class _Training:
    """One call of the recipe. ``stages`` has a hash and a task for each model that is scored."""

    recipe: UserRecipe
    cell: Cell
    options: Mapping[str, Any]
    stages: list[tuple[str, Task]]
    observations: Observations
    anchors: Array | None
    evaluation: Evaluation
    settings: RecipeSettings

    def _arguments(self) -> tuple[object, str, int]:
        from lamaudit.models.training_data import TrainingData

        pairings = self.evaluation.prepared.pairings
        transition, states = training_states(pairings, self.cell, self.settings)
        anchors = None if self.anchors is None else self.anchors[transition]
        objective = self.cell.objective.replace("untrained", "unconstrained")
        return TrainingData(self.observations, states, anchors), objective, self.cell.seed

    def _encoder(self, model: object, device: str) -> Encoder:
        where = device_of(model, self.recipe.device(device))
        return Encoder(model, self.observations, where, self.settings.encode_batch)

    def _keep(self, store: Store, identity: str, encoder: Encoder, pairs: Indices) -> None:
        """Store a module's weights, with a few codes by which to know it again."""
        CodeCache(store, identity).clear()
        store.write(f"witness/{identity}", encoder.entry(pairs[:WITNESS_PAIRS]))
        if weights := weights_of(encoder.model):
            store.write(f"weights/{identity}", Entry(weights, {"cell": self.cell.label}))

    def _restored(self, store: Store, identity: str, device: str) -> Encoder | None:
        """The recipe's untrained model with the stored weights, if that gives the same codes."""
        keys = f"weights/{identity}", f"witness/{identity}"
        if (blank := self.recipe.untrained(self.options)) is None or not all(
            map(store.intact, keys)
        ):
            return None
        import torch

        weights, witness = map(store.read, keys)
        # Whatever goes wrong here, training again is the remedy.
        with suppress(Exception):
            model = self.recipe.model(*self._arguments(), blank, device)
            model.load_state_dict({key: torch.tensor(part) for key, part in weights.arrays.items()})
            encoder = self._encoder(model, device)
            if agree(entry_levels(witness), encoder(witness.arrays["pairs"])):
                return encoder
        return None

    def _trained(self, device: str) -> Generator[object, None, None]:
        call = (*self._arguments(), self.options, device)
        if not self.settings.checkpoints or self.cell.objective == "untrained":
            yield self.recipe.model(*call)
            return
        with closing(self.recipe.models(*call)) as models:
            for count in range(len(self.stages)):
                if (model := next(models, None)) is None:
                    cause = f"gave {count} models for {len(self.stages)} checkpoints"
                    remedy = "Yield the model after each step that is in `checkpoints`."
                    raise InputError(cause, remedy, self.recipe.code.label)
                yield model

    def __call__(
        self, store: Store, missing: tuple[str, ...], device: str
    ) -> Iterator[tuple[str, Entry | Exception]]:
        exam = self.evaluation.exam(self.cell.realisation, self.cell.triple_rule)
        to_train = set()
        for identity, task in self.stages:
            if task.store_key in missing:
                restore = partial(self._restored, store, identity, device)
                if (levels := CodeCache(store, identity).get(exam.pairs, restore)) is None:
                    to_train.add(identity)
                else:
                    yield task.store_key, cell_scores(exam, levels)
        if not to_train:
            return
        with closing(self._trained(device)) as models:
            for model, (identity, task) in zip(models, self.stages, strict=True):
                if identity in to_train:
                    encoder = self._encoder(model, device)
                    self._keep(store, identity, encoder, exam.pairs)
                    levels = CodeCache(store, identity).complete(exam.pairs, encoder)
                    yield task.store_key, cell_scores(exam, levels)


def audit_recipe(
    prepared: Prepared, recipe: UserRecipe, family: str, settings: RecipeSettings, store: Store
) -> Results:
    """Train what is missing, score it, and conclude."""
    dataset, pairings = prepared.dataset, prepared.pairings
    anchors = anchors_for(settings.objectives, dataset)
    inputs, inputs_hash = observations(dataset, recipe.pixels, settings.cache_dir)
    evaluation = own_evaluation(prepared, settings)
    trained = recipe.options(dict(settings), settings.checkpoints)
    weights: dict[str, str] = {}
    tasks, jobs, warnings = [], [], list(recipe.unused(dict(settings)))
    for cell in design_cells(settings, family, "", pairings.rule):
        options = recipe.untrained(trained) if cell.objective == "untrained" else trained
        if options is None:
            warnings.append(Notice("no-untrained-model", _NO_ANCHOR))
            continue
        anchored = anchors if "anchor" in cell.objective else None
        # Exactly what the recipe receives, so that nothing else makes it train again.
        data = (inputs_hash, training_states(pairings, cell, settings), anchored)
        call = (data, cell.objective, cell.seed, options)
        run = digest(ENCODING_VERSION, recipe.code.identity, call)
        stages = [
            (identity := digest(run, step), cell_task(stage, identity, evaluation))
            for step, stage in at_checkpoints(cell, settings.checkpoints).items()
        ]
        work = _Training(recipe, cell, options, stages, inputs, anchored, evaluation, settings)
        cost = 1 if cell.objective == "untrained" else 10
        jobs.append(Job(tuple(task.store_key for _, task in stages), cell.label, work, cost))
        tasks += [task for _, task in stages]
        weights |= {task.label: f"weights/{identity}" for identity, task in stages}

    announce(tasks, "cell", evaluation, store)
    title = f"Training {family} on {dataset.name}"
    part = audit_arms(tasks, jobs, evaluation, settings.questions, store, settings, title)
    part.warnings += dict.fromkeys(warnings)
    part.datasets[0]["weights"] = {
        label: store.path(key).relative_to(store.root.parent).as_posix()
        for label, key in weights.items()
        if store.has(key)
    }
    return part
