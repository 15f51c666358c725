"""Route 2: lamaudit calls the user's recipe for every arm and seed."""

from __future__ import annotations

from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from lamaudit.audit.baselines import Task
from lamaudit.audit.cells import Cell, design_cells
from lamaudit.audit.prepare import Prepared
from lamaudit.audit.scoring import Evaluation
from lamaudit.core.arrays import Array, Indices
from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest
from lamaudit.core.notices import Notice
from lamaudit.core.results import Results
from lamaudit.core.store import Entry, Store
from lamaudit.jobs.run import Job
from lamaudit.models.observations import Observations, observations
from lamaudit.models.stored_codes import agree
from lamaudit.sources.arms import anchors_for, at_checkpoints, audit_arms, training_states
from lamaudit.sources.encoding import (
    ENCODING_VERSION,
    WITNESS_PAIRS,
    CodeCache,
    Encoder,
    device_of,
    entry_levels,
    weights_of,
)
from lamaudit.sources.scoring import announce, cell_scores, cell_task, own_evaluation
from lamaudit.sources.settings import RecipeSettings
from lamaudit.sources.user_recipe import UserRecipe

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

    def _at_checkpoints(self, device: str) -> Generator[object, None, None]:
        """One model a stage. With one more or fewer, none is known to be of its step."""
        count = 0
        with closing(self.recipe.models(*self._arguments(), self.options, device)) as models:
            for count, model in enumerate(models, start=1):
                if count > len(self.stages):
                    break
                yield model
        if count != len(self.stages):
            amount = "more" if count > len(self.stages) else "fewer"
            raise InputError(
                f"yielded {amount} models than the {len(self.stages)} of --checkpoints",
                "Yield the model after each step that is in `checkpoints`, and at no other.",
                self.recipe.code.label,
            )

    def _trained(self, device: str) -> Generator[object, None, None]:
        if self._has_checkpoints:
            yield from self._at_checkpoints(device)
        else:
            yield self.recipe.model(*self._arguments(), self.options, device)

    @property
    def _has_checkpoints(self) -> bool:
        return bool(self.settings.checkpoints) and self.cell.objective != "untrained"

    def __call__(
        self, store: Store, missing: tuple[str, ...], device: str
    ) -> Iterator[tuple[str, Entry]]:
        exam = self.evaluation.exam(self.cell.realisation, self.cell.triple_rule)
        wanted = {name: task.store_key for name, task in self.stages if task.store_key in missing}
        # What was stored at a checkpoint counts only once its run has ended as it should.
        ended, scores = f"ended/{digest([name for name, _ in self.stages])}", {}
        if not self._has_checkpoints or store.intact(ended):
            for identity, key in wanted.items():
                restore = partial(self._restored, store, identity, device)
                if (levels := CodeCache(store, identity).get(exam.pairs, restore)) is not None:
                    scores[key] = cell_scores(exam, levels)
        if len(scores) < len(wanted):
            with closing(self._trained(device)) as models:
                for model, (identity, task) in zip(models, self.stages, strict=True):
                    if identity in wanted and task.store_key not in scores:
                        encoder = self._encoder(model, device)
                        self._keep(store, identity, encoder, exam.pairs)
                        levels = CodeCache(store, identity).complete(exam.pairs, encoder)
                        scores[task.store_key] = cell_scores(exam, levels)
            store.write(ended, Entry())
        yield from scores.items()


def audit_recipe(
    prepared: Prepared, recipe: UserRecipe, family: str, settings: RecipeSettings, store: Store
) -> Results:
    """Train what is missing, score it, and conclude."""
    dataset, pairings = prepared.dataset, prepared.pairings
    anchors = anchors_for(settings.objectives, dataset)
    inputs, inputs_hash = observations(dataset, recipe.pixels, settings.cache_dir)
    evaluation = own_evaluation(prepared, settings)
    trained = recipe.options(dict(settings), settings.checkpoints)
    weights: dict[Task, str] = {}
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
        weights |= {task: f"weights/{identity}" for identity, task in stages}

    announce(tasks, "cell", evaluation, store)
    title = f"Training {family} on {dataset.name}"
    part = audit_arms(tasks, jobs, evaluation, settings.questions, store, settings, title)
    part.warnings += dict.fromkeys(warnings)
    part.datasets[0]["weights"] = {
        task.label: store.path(key).relative_to(store.root.parent).as_posix()
        for task, key in weights.items()
        if store.has(key) and store.has(task.store_key)
    }
    return part
