"""Jobs that train and score the reference models."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass

from lamaudit.audit.baselines import Task
from lamaudit.audit.cells import Cell
from lamaudit.audit.prepare import Prepared, cached, values_of
from lamaudit.audit.scoring import Evaluation, scores_entry
from lamaudit.core.arrays import Array, Floats
from lamaudit.core.hashing import digest
from lamaudit.core.store import Entry, Store
from lamaudit.jobs.devices import one_thread
from lamaudit.jobs.run import Job
from lamaudit.models.examples import TrainingRun, training_examples
from lamaudit.models.reference.scaling import Scaling, fit_scaling
from lamaudit.models.settings import StackSpec, TrainingSettings
from lamaudit.sources.reference_cost import cell_seconds

TRAINING_VERSION = 1
"""Raise it when the same settings come to give other weights. A test pins both."""

_OWN_TO_A_CELL = {"algebra_weight": 0.0, "repair_margin": 1.0}


def scaled_inputs(prepared: Prepared, state: str, width: int, store: Store) -> Floats:
    """The table that a kind of state reads. Its scaling is stored, as part of the models."""

    def fitted() -> Entry:
        parts = asdict(fit_scaling(prepared.dataset, state, width))
        return Entry({name: part for name, part in parts.items() if part is not None})

    key = f"scaling/{digest(TRAINING_VERSION, prepared.real, state, width)}"
    assert prepared.dataset.features is not None
    with one_thread():
        return Scaling(**cached(store, key, fitted).arrays).apply(prepared.dataset.features)


def weights_key(prepared: Prepared, cell: Cell, settings: TrainingSettings) -> str:
    """A hash of what decides a cell's weights, and of nothing else."""
    objective, values = cell.objective, values_of(settings, TrainingSettings)
    used = ["hidden_width", "state_width", "code_width"]
    data: object = prepared.real
    if cell.family == "quantised":
        used += ["code_tokens", "codebook_size"]
    if objective != "untrained":
        used += ["steps", "batch", "learning_rate", "weight_decay"]
        data = (data, cell.triple_rule)
    if "algebra" in objective or objective == "repair":
        used.append("algebra_weight")
    if objective == "repair":
        used += ["repair_margin", "repair_hinge", "repair_negatives"]
    if objective == "repair" or cell.trained_on == "destroyed":
        data = (data, prepared.destroyed, cell.realisation)
    if "anchor" in objective:
        used.append("anchor_weight")
        data = (data, prepared.dataset.action, prepared.dataset.label)
    arm = (cell.family, cell.state, objective, cell.trained_on, cell.seed)
    return f"weights/{digest(TRAINING_VERSION, data, arm, {name: values[name] for name in used})}"


@dataclass(frozen=True)
class _Member:
    cell: Cell
    settings: TrainingSettings
    weights: str
    scores: str


@dataclass(frozen=True, eq=False)
class _TrainAndScore:
    """The work of one stack. Codes are not stored: the weights give them faster than a disk."""

    recipe: StackSpec
    members: Sequence[_Member]
    evaluation: Evaluation
    inputs: Floats
    anchors: Array | None
    cuda_graphs: bool

    def _run(self, member: _Member) -> TrainingRun:
        cell, settings = member.cell, member.settings
        examples = training_examples(
            self.evaluation.prepared.pairings,
            cell.trained_on or "real",
            cell.realisation,
            cell.triple_rule,
            settings.repair_negatives if cell.objective == "repair" else None,
        )
        return TrainingRun(cell.seed, examples, settings.algebra_weight, settings.repair_margin)

    def __call__(
        self, store: Store, missing: tuple[str, ...], device: str
    ) -> Iterator[tuple[str, Entry | Exception]]:
        from lamaudit.models.encode import encode, observe_features
        from lamaudit.models.reference.network import ReferenceModel
        from lamaudit.models.reference.trainer import train

        diverged: dict[str, Exception] = {}
        if todo := {one.weights: one for one in self.members if one.weights in missing}:
            runs = [self._run(member) for member in todo.values()]
            trained = train(self.recipe, runs, self.inputs, self.anchors, device, self.cuda_graphs)
            for (key, member), outcome in zip(todo.items(), trained, strict=True):
                if isinstance(outcome, Exception):
                    diverged[key] = outcome
                    yield key, outcome
                else:
                    yield key, Entry(outcome, {"cell": member.cell.label})
        for key, member in {
            one.scores: one for one in self.members if one.scores in missing
        }.items():
            if member.weights in diverged:
                yield key, diverged[member.weights]
                continue
            exam = self.evaluation.exam(member.cell.realisation, member.cell.triple_rule)
            model = ReferenceModel(store.read(member.weights).arrays, device)
            try:
                codes = encode(
                    model, observe_features(self.inputs, device), exam.pairs, device=device
                )
            except FloatingPointError as error:
                yield key, error
                continue
            yield key, scores_entry(exam.score(codes))


@dataclass(frozen=True, eq=False)
class ReferenceTraining:
    """All that the reference cells of one data set share."""

    settings: TrainingSettings
    inputs: Mapping[str, Floats]
    anchors: Array | None
    stack: int
    cuda_graphs: bool

    def jobs(self, cells: Sequence[Cell], evaluation: Evaluation) -> tuple[list[Task], list[Job]]:
        """One task a cell, and one job for each stack of cells that can train together."""
        base = values_of(self.settings, TrainingSettings)
        stacks: dict[StackSpec, dict[str, list[_Member]]] = defaultdict(lambda: defaultdict(list))
        tasks = []
        for cell in cells:
            settings = TrainingSettings(**{**base, **dict(cell.changes)})
            weights = weights_key(evaluation.prepared, cell, settings)
            scores = (
                f"scores/{digest(weights, evaluation.identity(cell.realisation, cell.triple_rule))}"
            )
            shared = settings.model_copy(update=_OWN_TO_A_CELL)
            recipe = StackSpec(cell.family, cell.state, cell.objective, shared)
            stacks[recipe][weights].append(_Member(cell, settings, weights, scores))
            tasks.append(Task(scores, cell.key, cell.label))

        jobs = []
        for recipe, by_weights in stacks.items():
            runs, inputs = list(by_weights.values()), self.inputs[recipe.state]
            anchors = self.anchors if "anchor" in recipe.objective else None
            for first in range(0, len(runs), self.stack):
                together = runs[first : first + self.stack]
                members = [member for run in together for member in run]
                keys = dict.fromkeys(key for one in members for key in (one.weights, one.scores))
                more = f" and {len(together) - 1} more" if len(together) > 1 else ""
                work = _TrainAndScore(
                    recipe, members, evaluation, inputs, anchors, self.cuda_graphs
                )
                cost = len(together) * cell_seconds(recipe, inputs.shape[1])
                jobs.append(Job(tuple(keys), members[0].cell.label + more, work, cost))
        return tasks, jobs
