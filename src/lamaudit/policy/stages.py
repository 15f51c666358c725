"""The study as jobs, in stages: demonstrations, labelling with codes, pretraining, policies."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from lamaudit.core.arrays import Indices
from lamaudit.core.errors import InputError, LamauditError
from lamaudit.core.storage.store import Entry, Store
from lamaudit.jobs.run import Job, run_jobs
from lamaudit.policy import steps
from lamaudit.policy.arms import CODES, FEW_LABELS, PolicyArm
from lamaudit.policy.labelling import try_models
from lamaudit.policy.reading import measure_reading
from lamaudit.policy.steps import embed_instruction, held_out_splits, score_arm
from lamaudit.policy.study import Study
from lamaudit.sources.trained.loading import Trained

Step = Callable[[Store, str], Entry]


def _in_order(
    chain: Mapping[str, Step], store: Store, missing: tuple[str, ...], device: str
) -> Iterator[tuple[str, Entry]]:
    return ((key, step(store, device)) for key, step in chain.items() if key in missing)


def _job(label: str, chain: dict[str, Step]) -> Job:
    return Job(tuple(chain), label, partial(_in_order, chain))


def _by_label(jobs: list[Job], failures: Mapping[str, str]) -> dict[str, str]:
    return {job.label: failures[key] for job in jobs for key in job.keys[::-1] if key in failures}


def _require_codes_for_most_steps(study: Study, lengths: Indices, task: str) -> None:
    """The last steps of a demonstration have no target frame, so their actions are never cloned."""
    gap = study.settings.pretraining.gap
    if 2 * (lengths - gap).clip(0).sum() < lengths.sum():
        raise InputError(
            f"{study.adapter}'s own gap is {gap} frames here, so most steps of these "
            f"demonstrations of about {lengths.mean():.0f} would have no code",
            "Choose a shorter one with --gap.",
            task,
        )


def _prepare(study: Study, store: Store) -> None:
    """Everything that can show bad input, before any training."""
    settings, jobs = study.settings, []
    for task in study.tasks:
        # Not a job: a cluster's nodes may have no network to fetch the language model over.
        if settings.cloning.policy == "transformer" and not store.intact(
            study.instruction_key(task)
        ):
            embedding = embed_instruction(study.instruction(task), settings.cloning.language_model)
            store.write(study.instruction_key(task), Entry({"embedding": embedding}))
        chain: dict[str, Step] = {
            study.demonstrations_key(task): partial(steps.demonstrate, study, task),
            study.trial_key(task): partial(steps.try_simulator, study, task),
        }
        jobs.append(_job(task, chain))
    failures = run_jobs(
        jobs, store, settings.execution, "Demonstrations", prerequisite=True, fail_fast=True
    )
    for task, reason in _by_label(jobs, failures).items():
        if "\n" in reason:
            raise LamauditError(f"{task}: {reason}")
        raise InputError(reason, "Nothing was trained.")
    if any(arm.objective == CODES or arm == FEW_LABELS for arm in study.arms):
        for task in study.tasks:
            data = steps.stored_demonstrations(study, store, task, settings.cloning.demos)
            if study.adapter:
                _require_codes_for_most_steps(study, data.lengths, task)
            # This refuses more labels than there are transitions.
            steps.labelled(study, data, task, 0)


def _label(study: Study, models: Mapping[str, Trained], store: Store) -> dict[str, str]:
    """Give the demonstrations each model's codes. Gives the reason for each that failed."""
    ready, errors = try_models(study, models, store)
    jobs = []
    for (name, task), (identity, step) in ready.items():
        arm, study.codes[name, task] = PolicyArm(CODES, variant=name), identity
        chain: dict[str, Step] = {
            study.targets_key(arm, task): step,
            study.reading_key(arm, task): partial(measure_reading, study, arm, task),
        }
        jobs.append(_job(f"{arm.label}, {task}", chain))
    failures = run_jobs(
        jobs, store, study.settings.execution, "Labelling with codes", prerequisite=True
    )
    untried = {PolicyArm(CODES, variant=name).label: why for name, why in errors.items()}
    return untried | _by_label(jobs, failures)


def run_stages(study: Study, models: Mapping[str, Trained], store: Store) -> dict[str, str]:
    """Make every missing entry. Gives the reason for each cell that failed."""
    _prepare(study, store)
    settings = study.settings
    unlabelled = _label(study, models, store) if models else {}
    # Seed by seed, so that a run that is cut short is balanced.
    cells = [(arm, seed) for seed in range(settings.seeds) for arm in study.arms]
    pretraining = [
        _job(
            f"{arm.label}, seed {seed}",
            {
                study.pretrained_key(arm, seed): partial(steps.pretrain_arm, study, arm, seed),
                study.scores_key(arm, seed): partial(score_arm, study, arm, seed),
            },
        )
        for arm, seed in cells
        if arm.pretrained
    ]
    if pretraining:
        # This refuses a gap that is too long, once and before any training.
        steps.read_frames(study, store, held_out_splits(settings))
    failures = run_jobs(pretraining, store, settings.execution, "Pretraining", prerequisite=True)
    policies = [
        _job(
            f"{arm.label}, seed {seed}, {task}",
            {
                study.policy_key(arm, seed, task): partial(steps.fine_tune, study, arm, seed, task),
                study.rollouts_key(arm, seed, task): partial(
                    steps.roll_out, study, arm, seed, task
                ),
            },
        )
        for arm, seed in cells
        if not arm.pretrained or study.pretrained_key(arm, seed) not in failures
        for task in study.tasks
        if arm.objective != CODES or store.has(study.targets_key(arm, task))
    ]
    failures |= run_jobs(policies, store, settings.execution, "Fine-tuning and rollouts")
    return unlabelled | _by_label(pretraining + policies, failures)
