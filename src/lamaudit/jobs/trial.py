"""Trying the user's code before a stage that rests on it: in this process, or as Slurm jobs."""

from __future__ import annotations

import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from lamaudit.core.errors import InputError, LamauditError
from lamaudit.core.hashing import digest
from lamaudit.core.storage.folder import forget_stage, when_run_is_over
from lamaudit.core.storage.store import Entry, Store
from lamaudit.core.terminal.progress import working
from lamaudit.core.terminal.tracebacks import error_text
from lamaudit.jobs.devices import confined_to
from lamaudit.jobs.gpus import context_is_broken
from lamaudit.jobs.run import Job, run_jobs
from lamaudit.jobs.settings import ExecutionSettings, devices


@dataclass(frozen=True)
class Trial:
    """Work whose outcome no later command may reuse.

    Attributes:
        identity: Gives a hash of what is tried, by which a detached run finds its job again.
        work: Takes the device.
    """

    label: str
    identity: Callable[[], str]
    work: Callable[[str], Entry]


class Tried(NamedTuple):
    """What a trial gave, and the ``hardware`` that it ran on."""

    entry: Entry
    hardware: str


def hardware(device: str) -> str:
    """The kind of a device. Two of one kind round alike."""
    if not device.startswith("cuda"):
        return device
    import torch

    return str(torch.cuda.get_device_name(device))


def _here(trial: Trial, device: str) -> Tried | InputError:
    try:
        with confined_to(device):
            return Tried(trial.work(device), hardware(device))
    except InputError as error:
        return error


def _as_job(
    trial: Trial, store: Store, missing: tuple[str, ...], device: str
) -> Iterator[tuple[str, Entry]]:
    outcome = _here(trial, device)
    if isinstance(outcome, Tried):
        meta = {"gave": outcome.entry.meta, "hardware": outcome.hardware}
        yield missing[0], Entry(outcome.entry.arrays, meta)
    else:
        remedy = outcome.remedy + error_text(outcome).removeprefix(str(outcome))
        not_finite = isinstance(outcome.__cause__, FloatingPointError)
        refusal = [outcome.cause, remedy, outcome.where]
        yield missing[0], Entry(meta={"refusal": refusal, "not_finite": not_finite})


def _read(entry: Entry) -> Tried | InputError:
    if "refusal" not in entry.meta:
        return Tried(Entry(entry.arrays, entry.meta["gave"]), entry.meta["hardware"])
    error = InputError(*entry.meta["refusal"])
    error.__cause__ = FloatingPointError() if entry.meta["not_finite"] else None
    return error


def _forget(keys: Sequence[str], store: Store, title: str) -> None:
    forget_stage(title)
    for key in keys:
        store.path(key).unlink(missing_ok=True)


def run_trials(
    trials: Sequence[Trial],
    store: Store,
    execution: ExecutionSettings,
    title: str,
    *,
    in_workers: bool = False,
) -> list[Tried | LamauditError]:
    """What each trial gave, or the ``InputError`` that it raised, or why its job failed.

    Under Slurm they run as jobs, since a login node has no GPU and is not for computing. A detached
    run keeps their outcomes from one call to the next, until it is over. They also run as jobs once
    one of them has broken this process's CUDA context, or ``in_workers`` if they are long.

    Raises:
        Unfinished: A detached run has submitted them.
    """
    if execution.executor == "slurm" or in_workers:
        return _as_jobs(trials, store, execution, title)
    device, outcomes = devices(execution)[0], list[Tried | LamauditError]()
    for number, trial in enumerate(trials):
        if device.startswith("cuda") and context_is_broken():
            return outcomes + _as_jobs(trials[number:], store, execution, title)
        with working(f"{title}, now on [{trial.label}], {number + 1} of {len(trials)}"):
            outcomes.append(_here(trial, device))
    return outcomes


def _as_jobs(
    trials: Sequence[Trial], store: Store, execution: ExecutionSettings, title: str
) -> list[Tried | LamauditError]:
    on_slurm = trials if execution.executor == "slurm" else []
    lasting = [f"trials/{digest(trial.label, trial.identity())}" for trial in on_slurm]
    keys = lasting if execution.detach else [f"trials/{secrets.token_hex(12)}" for _ in trials]
    jobs = [
        Job((key,), trial.label, partial(_as_job, trial))
        for key, trial in zip(keys, trials, strict=True)
    ]
    failures = run_jobs(jobs, store, execution, title, prerequisite=True)
    outcomes: list[Tried | LamauditError] = [
        LamauditError(failures[key]) if key in failures else _read(store.read(key)) for key in keys
    ]
    when_run_is_over(partial(_forget, [*keys, *lasting], store, title))
    return outcomes
