"""The audit of the reference models on one data set."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace

from lamaudit.audit.baselines import baseline_jobs
from lamaudit.audit.cells import Cell, reference_cells
from lamaudit.audit.conclusions import conclude, gather
from lamaudit.audit.prepare import Prepared
from lamaudit.audit.scoring import MEASURES, Evaluation, Scored, measures_for
from lamaudit.audit.settings import AuditSettings
from lamaudit.core.arrays import Floats
from lamaudit.core.errors import InputError
from lamaudit.core.notices import Notice
from lamaudit.core.results import Results
from lamaudit.core.store import Store
from lamaudit.jobs.run import run_jobs
from lamaudit.jobs.settings import devices
from lamaudit.models.examples import anchor_targets
from lamaudit.sources.reference import ReferenceTraining, scaled_inputs
from lamaudit.sources.reference_cost import announce

_GPU_STACK = 32


def _measures(settings: AuditSettings) -> tuple[str, ...]:
    unasked = {"probe", "succession"} - set(measures_for(settings.questions))
    if not settings.repair_sweep and "repair" not in settings.objectives:
        unasked |= {"separation", "training-algebra"}
    return tuple(name for name in MEASURES if name not in unasked)


def _trials(cells: Sequence[Cell], rates: Sequence[float]) -> list[Cell]:
    """For each architecture, its unconstrained model of seed 0 under each learning rate."""
    architectures = dict.fromkeys((cell.family, cell.state) for cell in cells)
    return [
        Cell(family, state, "unconstrained", "real", cells[0].triple_rule, 0, 0).varied(
            f"learning_rate={rate:g}", learning_rate=rate
        )
        for family, state in architectures
        for rate in dict.fromkeys(rates)
    ]


def _choose_rates(trials: Sequence[Cell], scored: Sequence[Scored]) -> dict[tuple[str, str], float]:
    """The rate with the least validation reconstruction error. One that diverged is out."""
    errors = {
        (cell.key.family, cell.key.state, cell.key.variant): error
        for cell in scored
        if (error := cell.value("reconstruction", "real", "val")) is not None
    }
    tried = [trial for trial in trials if (trial.family, trial.state, trial.variant) in errors]
    tried.sort(key=lambda trial: errors[trial.family, trial.state, trial.variant], reverse=True)
    return {(trial.family, trial.state): dict(trial.changes)["learning_rate"] for trial in tried}


def audit_reference(
    prepared: Prepared,
    settings: AuditSettings,
    store: Store,
    potentials: Mapping[str, Floats] | None = None,
) -> Results:
    """Train what is missing, score it, and conclude.

    Args:
        potentials: Named (S, d) tables whose exact difference codes are scored beside the models.
    """
    dataset = prepared.dataset
    name = dataset.name + (f" with {dataset.encoder}" if dataset.encoder else "")
    cells, warnings = reference_cells(settings, prepared.pairings.rule), []
    anchors = anchor_targets(dataset) if any("anchor" in c.objective for c in cells) else None
    if anchors is None and any("anchor" in cell.objective for cell in cells):
        cells = [cell for cell in cells if "anchor" not in cell.objective]
        message = f"{name} has no actions or labels to anchor to, so those arms were not trained."
        warnings.append(Notice("no-anchoring", message))
    training = ReferenceTraining(
        settings,
        {
            state: scaled_inputs(prepared, state, settings.state_width, store)
            for state in settings.states
        },
        anchors,
        settings.stack or (1 if devices(settings)[0] == "cpu" else _GPU_STACK),
        settings.cuda_graphs,
    )
    evaluation = Evaluation(prepared, settings, _measures(settings))
    trials = _trials(cells, settings.learning_rates)
    selection = Evaluation(prepared, settings, ("reconstruction",))
    trial_tasks, trial_jobs = training.jobs(trials, selection)
    tried: list[Scored] = []
    rates: dict[tuple[str, str], float] = {}
    if trials:
        if not len(evaluation.queries().transitions("val")):
            remedy = "Give the data a validation split, or leave out --learning-rates."
            raise InputError("has no validation transitions to choose a rate on", remedy, name)
        if not all(store.has(task.store_key) for task in trial_tasks):
            planned = trial_jobs + training.jobs(cells, evaluation)[1]
            announce(name, len(trials) + len(cells), planned, store, settings)
        failed = run_jobs(trial_jobs, store, settings, "Choosing learning rates", prerequisite=True)
        tried, diverged = gather(trial_tasks, failed, store, selection)
        warnings += [Notice("rate-excluded", f"{cell}: {why}") for cell, why in diverged.items()]
        rates = _choose_rates(trials, tried)
        cells = [
            replace(
                cell, changes=(*cell.changes, ("learning_rate", rates[cell.family, cell.state]))
            )
            if (cell.family, cell.state) in rates
            else cell
            for cell in cells
        ]

    tasks, jobs = training.jobs(cells, evaluation)
    draws = [(cell.realisation, cell.triple_rule) for cell in cells]
    for task, job in baseline_jobs(evaluation, draws, potentials):
        tasks.append(task)
        jobs.append(job)
    announce(name, len(cells), jobs, store, settings)
    failed = run_jobs(jobs, store, settings, f"Training and scoring on {dataset.name}")
    scored, failures = gather(tasks, failed, store, evaluation)

    part = conclude(scored, evaluation, settings.questions, planned=[c.key for c in cells])
    part.rows += [row for cell in tried for row in cell.rows() if row.split == "val"]
    part.warnings += warnings
    part.failures = failures
    for (family, state), rate in sorted(rates.items()):
        part.datasets[0]["facts"][f"learning rate chosen for {family}, {state} state"] = rate
    return part
