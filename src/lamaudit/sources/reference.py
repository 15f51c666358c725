"""The reference models as a code source: lamaudit trains them on the frozen features."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from itertools import product

from lamaudit.audit.cells import Cell, design_cells
from lamaudit.audit.hand_built import hand_built
from lamaudit.audit.prepare import Prepared, cached, values_of
from lamaudit.audit.settings import AuditSettings
from lamaudit.audit.source import CellGroup, CodeSource, Request
from lamaudit.core.arrays import Array, Floats
from lamaudit.core.hashing import digest
from lamaudit.core.results import variant_text
from lamaudit.core.store import Entry
from lamaudit.jobs.devices import one_thread
from lamaudit.jobs.settings import devices
from lamaudit.measures.references import difference_code
from lamaudit.models.examples import TrainingRun, training_examples
from lamaudit.models.objectives import OBJECTIVES, objective_named
from lamaudit.models.reference.scaling import Scaling, fit_scaling
from lamaudit.models.settings import StackSpec, TrainingSettings
from lamaudit.models.stored_codes import Levels
from lamaudit.pairing.pairings import Pairings
from lamaudit.pairing.settings import TripleRule
from lamaudit.sources.reference_cost import cell_seconds, time_in_words

TRAINING_VERSION = 1
"""Raise it when the same settings come to give other weights. A test pins both."""

_GPU_STACK = 32
_REPAIR_SWEEP = tuple(product((0.03, 0.1, 0.3, 1.0), (0.1, 0.3, 1.0)))
# The cells of a stack may differ in these, so they are blanked out of what a stack shares.
_OWN_TO_A_CELL = {"algebra_weight": 0.0, "repair_margin": 1.0}


def _repair_variants(settings: AuditSettings, state: str, rule: TripleRule) -> Iterator[Cell]:
    design = settings.model_copy(update={"objectives": ("repair",), "questions": ("succession",)})
    for cell in design_cells(design, settings.families[0], state, rule):
        if cell.objective == "untrained":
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
    main = next(name for name in settings.objectives if OBJECTIVES[name].constrained)
    basic = settings.model_copy(update={"objectives": (main,)})
    first, *others = dict.fromkeys(settings.families)
    cells = []
    for state in dict.fromkeys(settings.states):
        cells += design_cells(settings, first, state, rule)
        for family in others:
            cells += design_cells(basic, family, state, rule)
        if settings.both_triple_rules:
            cells += design_cells(basic, first, state, "pre" if rule == "post" else "post")
        if settings.repair_sweep:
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
    objective, values = objective_named(cell.objective), values_of(settings, TrainingSettings)
    used = ["hidden_width", "state_width", "code_width", *objective.settings]
    inputs: object = data.real
    if cell.family == "quantised":
        used += ["code_tokens", "codebook_size"]
    if cell.objective != "untrained":
        used += ["steps", "batch", "learning_rate", "weight_decay"]
        inputs = (inputs, cell.triple_rule)
    if objective.reads_negatives or cell.trained_on == "destroyed":
        inputs = (inputs, data.destroyed, cell.realisation)
    if objective.anchored:
        inputs = (inputs, data.dataset.action, data.dataset.label)
    arm = (cell.family, cell.state, cell.objective, cell.trained_on, cell.seed)
    chosen = {name: values[name] for name in used}
    return f"weights/{digest(TRAINING_VERSION, inputs, arm, chosen)}"


@dataclass(frozen=True, eq=False)
class _StackEncoding:
    """Trains the cells of one stack together. Their weights are stored, and their codes are not."""

    spec: StackSpec
    weights: Mapping[Cell, str]
    settings: Mapping[Cell, TrainingSettings]
    pairings: Pairings
    inputs: Floats
    anchors: Array | None
    cuda_graphs: bool

    def _run(self, cell: Cell) -> TrainingRun:
        settings, reads_negatives = (
            self.settings[cell],
            objective_named(cell.objective).reads_negatives,
        )
        examples = training_examples(
            self.pairings,
            cell.trained_on or "real",
            cell.realisation,
            cell.triple_rule,
            settings.repair_negatives if reads_negatives else None,
        )
        assert cell.seed is not None
        return TrainingRun(cell.seed, examples, settings.algebra_weight, settings.repair_margin)

    def _train(self, request: Request) -> dict[str, Exception]:
        """Train and store the weights that are missing. Returns the errors, by store key."""
        from lamaudit.models.reference.trainer import train

        store, diverged = request.store, {}
        cells = {self.weights[cell]: cell for cell in request.cells}
        if missing := {key: cell for key, cell in cells.items() if not store.intact(key)}:
            runs = [self._run(cell) for cell in missing.values()]
            trained = train(
                self.spec, runs, self.inputs, self.anchors, request.device, self.cuda_graphs
            )
            for (key, cell), outcome in zip(missing.items(), trained, strict=True):
                if isinstance(outcome, Exception):
                    diverged[key] = outcome
                else:
                    store.write(key, Entry(outcome, {"cell": cell.label}))
        return dict(diverged)

    def __call__(self, request: Request) -> Iterator[tuple[Cell, Levels | Exception]]:
        from lamaudit.models.encode import encode, observe_features
        from lamaudit.models.reference.network import ReferenceModel

        diverged, device = self._train(request), request.device
        for cell in request.cells:
            if (key := self.weights[cell]) in diverged:
                yield cell, diverged[key]
                continue
            model = ReferenceModel(request.store.read(key).arrays, device)
            try:
                observe = observe_features(self.inputs, device)
                yield cell, encode(model, observe, request.pairs(cell), device=device)
            except FloatingPointError as error:
                yield cell, error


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

    def groups(self, data: Prepared) -> list[CellGroup]:
        cells = data.trainable(reference_cells(self.settings, data.pairings.rule))
        return self.stacks(data, cells) + [
            hand_built(data, f"{name}-difference", partial(difference_code, table), identity=table)
            for name, table in self.potentials.items()
        ]

    def _settings_of(self, cell: Cell) -> TrainingSettings:
        values = values_of(self.settings, TrainingSettings)
        if rate := self.learning_rates.get((cell.family, cell.state)):
            values["learning_rate"] = rate
        return TrainingSettings(**{**values, **dict(cell.changes)})

    def stacks(self, data: Prepared, cells: Sequence[Cell]) -> list[CellGroup]:
        """The cells, in groups that can train together as one stacked model."""
        chosen = self.settings
        size = chosen.stack or (1 if devices(chosen)[0] == "cpu" else _GPU_STACK)
        inputs: dict[str, Floats] = {
            state: _scaled_inputs(data, state, chosen.state_width) for state in chosen.states
        }
        settings = {cell: self._settings_of(cell) for cell in cells}
        by_spec: dict[StackSpec, dict[str, list[Cell]]] = defaultdict(lambda: defaultdict(list))
        for cell, own in settings.items():
            spec = StackSpec(
                cell.family, cell.state, cell.objective, own.model_copy(update=_OWN_TO_A_CELL)
            )
            by_spec[spec][weights_key(data, cell, own)].append(cell)
        groups = []
        for spec, by_weights in by_spec.items():
            keys, table = list(by_weights), inputs[spec.state]
            anchors = data.anchors if objective_named(spec.objective).anchored else None
            for first in range(0, len(keys), size):
                stacked = keys[first : first + size]
                weights = {cell: key for key in stacked for cell in by_weights[key]}
                of_cells = {cell: settings[cell] for cell in weights}
                encode = _StackEncoding(
                    spec, weights, of_cells, data.pairings, table, anchors, chosen.cuda_graphs
                )
                trained = [data.store.has(key) for key in stacked]
                cost = sum(cell_seconds(spec, table.shape[1], trained=done) for done in trained)
                groups.append(CellGroup(weights, encode, cost))
        return groups

    def describe_cost(self, data: Prepared, seconds: float, pairs: int) -> str:
        return time_in_words(seconds, self.settings)
