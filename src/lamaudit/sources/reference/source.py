"""The reference models as a code source: lamaudit trains them on the frozen features."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import product

from lamaudit.audit.cells import Cell, design_cells
from lamaudit.audit.hand_built import hand_built
from lamaudit.audit.prepare import Prepared, cached
from lamaudit.audit.settings import AuditSettings
from lamaudit.audit.source import CellGroup, CodeSource, Models, Request
from lamaudit.core.arrays import Array, Floats
from lamaudit.core.formatting import counted
from lamaudit.core.hashing import digest
from lamaudit.core.results import Role, variant_text
from lamaudit.core.storage import upgrade
from lamaudit.core.storage.store import Entry, Store
from lamaudit.jobs.devices import one_thread
from lamaudit.jobs.job import Job
from lamaudit.jobs.settings import devices, spare_workers
from lamaudit.measures.references import difference_code
from lamaudit.models.examples import TrainingRun
from lamaudit.models.objectives import OBJECTIVES, objective_named
from lamaudit.models.observations import Observations
from lamaudit.models.reference.cost import training_seconds
from lamaudit.models.reference.scaling import Scaling, fit_scaling
from lamaudit.models.settings import StackSpec, TrainingSettings
from lamaudit.models.stored_codes import Levels, with_first
from lamaudit.pairing.pairings import Pairings
from lamaudit.pairing.settings import TripleRule
from lamaudit.sources.encoding import cell_examples
from lamaudit.sources.reference.stacks import require_room, split_into_stacks, time_in_words

TRAINING_VERSION = 1
"""Raise it when the same settings come to give other weights. A test pins both."""

_SCORING_SECONDS = 1.0
_REPAIR_SWEEP = tuple(product((0.03, 0.1, 0.3, 1.0), (0.1, 0.3, 1.0)))


def _repair_variants(settings: AuditSettings, state: str, rule: TripleRule) -> Iterator[Cell]:
    design = settings.design.changed(objectives=("repair",), questions=("succession",))
    for cell in design_cells(design, settings.reference.families[0], state, rule):
        if cell.role is Role.UNTRAINED:
            continue
        yield cell.varied(variant_text(hinge="triple"), repair_hinge="triple")
        if cell.trained_on == "real":
            point = replace(cell, point_of_sweep=True)
            yield point.varied(variant_text(negatives="matched"), repair_negatives="matched")
            for weight, margin in _REPAIR_SWEEP:
                name = variant_text(weight=f"{weight:g}", margin=f"{margin:g}")
                yield point.varied(name, algebra_weight=weight, repair_margin=margin)


def reference_cells(settings: AuditSettings, rule: TripleRule) -> list[Cell]:
    """The reference models' grid. It varies one factor at a time around the first family."""
    design, grid = settings.design, settings.reference
    main = next(name for name in design.objectives if OBJECTIVES[name].constrained)
    basic = design.changed(objectives=(main,))
    first, *others = dict.fromkeys(grid.families)
    is_guarded = settings.training.stops_gradient or settings.training.covariance_weight > 0
    cells = []
    for state in dict.fromkeys(grid.states):
        cells += design_cells(design, first, state, rule)
        for family in others:
            cells += design_cells(basic, family, state, rule)
        if grid.both_triple_rules:
            cells += design_cells(basic, first, state, "pre" if rule == "post" else "post")
        if grid.both_covariance_weights and state == "learned" and is_guarded:
            cells += [
                cell.varied(
                    variant_text(covariance_weight=0),
                    collapse_guard="covariance",
                    covariance_weight=0.0,
                )
                for cell in design_cells(basic, first, state, rule)
                if cell.role is Role.TRAINED
            ]
        if grid.repair_sweep:
            cells += _repair_variants(settings, state, rule)
    return cells


def _scaled_inputs(data: Prepared, state: str, width: int) -> Floats:
    """(S, D) the table that a kind of state reads. Its scaling is stored, as part of the models."""

    def fitted() -> Entry:
        parts = asdict(fit_scaling(data.dataset, state, width))
        return Entry({name: part for name, part in parts.items() if part is not None})

    key = f"scaling/{digest(TRAINING_VERSION, data.real, state, width)}"
    assert data.dataset.features is not None
    with one_thread():
        return Scaling(**cached(data.store, key, fitted).arrays).apply(data.dataset.features)


def weights_key(data: Prepared, cell: Cell, settings: TrainingSettings) -> str:
    """The store key of a cell's weights: a hash of what decides them, and of nothing else."""
    objective, values = objective_named(cell.objective), settings.flat()
    used = ["hidden_width", "state_width", "code_width", *objective.settings]
    inputs: object = data.real
    if cell.family == "quantised":
        used += ["code_tokens", "codebook_size"]
    if cell.role is Role.TRAINED:
        used += ["steps", "batch", "learning_rate", "weight_decay"]
        inputs = (inputs, cell.triple_rule)
        if cell.state == "learned":
            used.append("collapse_guard" if settings.stops_gradient else "covariance_weight")
    if objective.reads_negatives or cell.trained_on == "destroyed":
        inputs = (inputs, data.destroyed, cell.realisation)
    if objective.anchored:
        inputs = (inputs, data.dataset.action, data.dataset.label)
    arm = (cell.family, cell.state, cell.objective, cell.trained_on, cell.seed)
    chosen = upgrade.for_key({name: values[name] for name in used})
    return f"weights/{digest(TRAINING_VERSION, inputs, arm, chosen)}"


@dataclass(frozen=True, eq=False)
class _StackEncoding:
    """Trains the cells of one stack together. Their weights are stored, and their codes are not.

    Attributes:
        weights: The store key of each cell's weights.
        specs: What to train under each of those keys.
    """

    weights: Mapping[Cell, str]
    specs: Mapping[str, StackSpec]
    pairings: Pairings
    inputs: Floats
    anchors: Array | None
    cuda_graphs: bool

    def _run(self, cell: Cell) -> TrainingRun:
        settings = self.specs[self.weights[cell]].settings
        examples = cell_examples(self.pairings, cell, settings.repair_negatives)
        assert cell.seed is not None
        return TrainingRun(
            cell.seed, examples, settings.algebra_weight, settings.repair_margin, cell.objective
        )

    def train(
        self, store: Store, missing: Sequence[str], device: str
    ) -> Iterator[tuple[str, Entry | Exception]]:
        """Train the weights with these store keys, and yield each or the error that stopped it."""
        from lamaudit.models.reference.trainer import train

        cells = {key: cell for cell, key in self.weights.items()}
        runs, spec = [self._run(cells[key]) for key in missing], self.specs[missing[0]]
        trained = train(spec, runs, self.inputs, self.anchors, device, self.cuda_graphs)
        for key, outcome in zip(missing, trained, strict=True):
            if isinstance(outcome, Exception):
                yield key, outcome
            else:
                yield key, Entry(outcome, {"cell": cells[key].label})

    def _store_weights(self, request: Request) -> dict[str, Exception]:
        """Train and store the weights that are missing. Returns the errors, by store key."""
        store, diverged = request.store, {}
        keys = dict.fromkeys(self.weights[cell] for cell in request.cells)
        if missing := [key for key in keys if not store.intact(key)]:
            for key, outcome in self.train(store, missing, request.device):
                if isinstance(outcome, Exception):
                    diverged[key] = outcome
                else:
                    store.write(key, outcome)
        return diverged

    def __call__(self, request: Request) -> Iterator[tuple[Cell, Levels | Exception]]:
        from lamaudit.models.encode import encode, observe_features
        from lamaudit.models.reference.network import ReferenceModel
        from lamaudit.models.responses import responses

        diverged, device = self._store_weights(request), request.device
        for cell in request.cells:
            if (key := self.weights[cell]) in diverged:
                yield cell, diverged[key]
                continue
            model = ReferenceModel(request.store.read(key).arrays, device)
            try:
                observe = observe_features(self.inputs, device)
                levels = encode(model, observe, request.pairs(cell), device=device)
                found = responses(model, Observations(self.inputs), request.couples, device=device)
                yield cell, with_first(levels, responses=found)
            except FloatingPointError as error:
                yield cell, error


def _scored_apart(stack: _StackEncoding, seconds: float, workers: int) -> list[CellGroup]:
    """One group a cell, for CPU workers to score while the GPU trains the next stack.

    Args:
        seconds: The time that the GPU takes to train this stack.
    """
    label = f"training {counted(len(stack.specs), 'model')} as one stack"
    job, cost = Job(tuple(stack.specs), label, stack.train, seconds), _SCORING_SECONDS / workers
    return [
        CellGroup(
            {cell: key}, stack, cost, training=(job, key) if stack.specs[key].trains else None
        )
        for cell, key in stack.weights.items()
    ]


@dataclass(frozen=True, eq=False)
class ReferenceModels(CodeSource):
    """lamaudit's own small models, under every arm that the questions need.

    Attributes:
        learning_rates: The rate for each (family, state), where it is not the settings' own.
        potentials: Named (S, d) tables whose exact difference codes are scored beside the models.
    """

    settings: AuditSettings
    learning_rates: Mapping[tuple[str, str], float] = field(default_factory=dict)
    potentials: Mapping[str, Floats] = field(default_factory=dict)

    def resolve(self, data: Prepared) -> Models:
        cells = data.trainable(reference_cells(self.settings, data.pairings.rule))
        exact = [
            hand_built(data, f"{name}-difference", partial(difference_code, table), identity=table)
            for name, table in self.potentials.items()
        ]
        return Models(self.stacks(data, cells) + exact)

    def _spec_of(self, cell: Cell) -> StackSpec:
        values = self.settings.training.flat()
        if rate := self.learning_rates.get((cell.family, cell.state)):
            values["learning_rate"] = rate
        settings = TrainingSettings(**{**values, **dict(cell.changes)})
        return StackSpec(cell.family, cell.state, cell.objective, settings)

    def check_sizes(self) -> None:
        """Refuse settings that cannot fit in memory whatever the data, before any is read."""
        specs = {self._spec_of(cell) for cell in reference_cells(self.settings, "post")}
        require_room(specs, 1, self.settings.execution)

    def stacks(self, data: Prepared, cells: Sequence[Cell]) -> list[CellGroup]:
        """The cells, in groups that can train together as one stacked model."""
        chosen, device = self.settings.reference, devices(self.settings.execution)[0]
        width = self.settings.training.state_width
        inputs: dict[str, Floats] = {
            state: _scaled_inputs(data, state, width) for state in chosen.states
        }
        widths = {state: table.shape[1] for state, table in inputs.items()}
        keys: dict[Cell, str] = {}
        specs: dict[str, StackSpec] = {}
        for cell in cells:
            spec = self._spec_of(cell)
            keys[cell] = weights_key(data, cell, spec.settings)
            specs.setdefault(keys[cell], spec)

        groups = []
        for stack in split_into_stacks(specs, widths, self.settings):
            first, own_specs = specs[stack[0]], {key: specs[key] for key in stack}
            weights = {cell: key for cell, key in keys.items() if key in own_specs}
            anchors = data.anchors if objective_named(first.objective).anchored else None
            encode = _StackEncoding(
                weights, own_specs, data.pairings, inputs[first.state], anchors, chosen.cuda_graphs
            )
            untrained = [specs[key] for key in stack if not data.store.has(key)]
            seconds = training_seconds(untrained, widths[first.state], device, chosen.cuda_graphs)
            if spare := spare_workers(self.settings.execution):
                groups += _scored_apart(encode, seconds, spare)
            else:
                groups.append(CellGroup(weights, encode, seconds + len(weights) * _SCORING_SECONDS))
        return groups

    def describe_cost(self, seconds: float, pairs: int) -> str:
        return time_in_words(seconds, self.settings.execution)
