"""The study as jobs, in three stages: demonstrations, pretraining, policies."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from functools import partial

from lamaudit.core.errors import InputError, LamauditError
from lamaudit.core.store import Entry, Store
from lamaudit.jobs.run import Job, run_jobs
from lamaudit.policy import steps
from lamaudit.policy.steps import embed_instruction, held_out_splits, score_arm
from lamaudit.policy.study import Study

Step = Callable[[Store, str], Entry]


def _in_order(
    chain: Mapping[str, Step], store: Store, missing: tuple[str, ...], device: str
) -> Iterator[tuple[str, Entry]]:
    return ((key, step(store, device)) for key, step in chain.items() if key in missing)


def _job(label: str, chain: dict[str, Step]) -> Job:
    return Job(tuple(chain), label, partial(_in_order, chain))


def _by_label(jobs: list[Job], failures: Mapping[str, str]) -> dict[str, str]:
    return {job.label: failures[key] for job in jobs for key in job.keys[::-1] if key in failures}


def _prepare(study: Study, store: Store) -> None:
    """Everything that can show bad input, before any training."""
    settings, jobs = study.settings, []
    for task in study.tasks:
        # Not a job: a cluster's nodes may have no network to fetch the language model over.
        if settings.policy == "transformer" and not store.intact(study.instruction_key(task)):
            embedding = embed_instruction(study.instruction(task), settings.language_model)
            store.write(study.instruction_key(task), Entry({"embedding": embedding}))
        chain: dict[str, Step] = {
            study.demonstrations_key(task): partial(steps.demonstrate, study, task),
            study.trial_key(task): partial(steps.try_simulator, study, task),
        }
        jobs.append(_job(task, chain))
    failures = run_jobs(jobs, store, settings, "Demonstrations", prerequisite=True, fail_fast=True)
    for task, reason in _by_label(jobs, failures).items():
        if "\n" in reason:
            raise LamauditError(f"{task}: {reason}")
        raise InputError(reason, "Nothing was trained.")


def run_stages(study: Study, store: Store) -> dict[str, str]:
    """Make every missing entry. Gives the reason for each cell that failed."""
    _prepare(study, store)
    settings = study.settings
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
    failures = run_jobs(pretraining, store, settings, "Pretraining", prerequisite=True)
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
    ]
    failures |= run_jobs(policies, store, settings, "Fine-tuning and rollouts")
    return _by_label(pretraining + policies, failures)
