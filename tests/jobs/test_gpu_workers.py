"""Which process uses which GPU."""

import os
from functools import partial

import pytest
import torch
from support.stand_in.install import stand_in

from lamaudit.core.errors import LamauditError
from lamaudit.core.storage.store import Entry, Store
from lamaudit.jobs import gpus, slurm_commands
from lamaudit.jobs import settings as execution
from lamaudit.jobs.pickling import JobPickler
from lamaudit.jobs.run import Job, run_jobs
from lamaudit.jobs.settings import ExecutionSettings


def job(name, index=0, cost=1.0, needs="", weight=None):
    """Looks up ``index`` in a table of one row, and stores what it saw."""

    def work(store, missing, device):
        torch.ones(1, device=device)[torch.tensor([index], device=device)].item()
        seen = {"device": device, "gpus": torch.cuda.device_count(), "pid": os.getpid()}
        seen |= {"visible": os.environ.get("CUDA_VISIBLE_DEVICES")}
        yield name, Entry({}, seen | {"weight": weight is not None and str(weight.device)})

    return Job((name,), name, work, cost, needs)


def run(folder, jobs, **settings):
    """What each job saw, and the failures."""
    store = Store(folder)
    failures = run_jobs(jobs, store, ExecutionSettings(**settings), "cells")
    return {one.label: store.read(one.label).meta for one in jobs if store.has(one.label)}, failures


@pytest.mark.stand_in
def test_each_worker_sees_its_own_gpu_alone(tmp_path, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "GPU-a,GPU-b,GPU-c")
    monkeypatch.setattr(execution, "available_cpus", lambda: 3)
    with stand_in():
        make = partial(job, weight=torch.ones(1, device="cuda:1"))
        jobs = [make("a", cost=2), make("b"), job("c", needs="a"), job("d", needs="b")]
        seen, failures = run(tmp_path, jobs, device="cuda:2,0")
    assert not failures
    assert [(one["device"], one["gpus"], one["visible"]) for one in seen.values()] == [
        ("cuda:0", 1, "GPU-c"),
        ("cuda:0", 1, "GPU-a"),
        *[("cpu", 0, "")] * 2,
    ]
    assert seen["a"]["weight"] == "cuda:0"


@pytest.mark.cuda
def test_a_worker_with_a_broken_context_takes_no_further_job(tmp_path, monkeypatch):
    # One worker, so that the next job would meet the same context.
    monkeypatch.setattr("lamaudit.jobs.local._pool_devices", lambda *_: ["cuda:0"])
    jobs = [job("before", cost=3), job("bad", index=5, cost=2), job("after")]
    seen, failures = run(tmp_path, jobs)
    assert list(failures) == ["bad"] and "device-side assert" in failures["bad"]
    assert seen["before"]["pid"] != seen["after"]["pid"]


@pytest.mark.stand_in
@pytest.mark.parametrize("is_exclusive", [False, True])
def test_a_command_with_a_broken_context_takes_no_further_job(tmp_path, is_exclusive):
    with stand_in(locks=tmp_path if is_exclusive else None):
        seen, failures = run(tmp_path, [job("bad", index=5, cost=2), job("after")], workers=1)
    assert "device-side assert" in failures.pop("bad")
    if is_exclusive:
        assert "It was not started" in failures["after"]
    else:
        assert not failures and seen["after"]["pid"] != os.getpid()


@pytest.mark.stand_in
def test_a_slurm_task_with_a_broken_context_leaves_its_other_jobs(tmp_path, monkeypatch):
    monkeypatch.setattr(slurm_commands.signal, "signal", lambda *_: None)
    pickles, store = [tmp_path / "bad", tmp_path / "after"], Store(tmp_path / "store")
    for path, index in zip(pickles, (5, 0), strict=True):
        path.write_bytes(JobPickler(tmp_path).dumps(job(path.name, index)))
    with stand_in(), pytest.raises(LamauditError, match="broke its CUDA context"):
        slurm_commands._run_task(pickles, store, "cuda", list(slurm_commands.sys.path))


@pytest.mark.stand_in
@pytest.mark.parametrize("count", [1, 2])
def test_a_gpu_in_exclusive_process_mode_gets_one_process(tmp_path, monkeypatch, count):
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    monkeypatch.setattr(execution, "available_cpus", lambda: 2)
    with stand_in(count, locks=tmp_path):
        torch.ones(1, device="cuda:0")  # As when a model is tried before its stage.
        seen, failures = run(tmp_path, [job("scores", cost=2, needs="weights"), job("weights")])
    assert not failures
    assert {one["visible"] for one in seen.values()} == {None if count == 1 else "1"}


@pytest.mark.parametrize(
    ("modes", "expected"), [("Default", False), ("Default\nExclusive_Process", True), (None, False)]
)
def test_the_compute_mode_is_read_from_nvidia_smi(tmp_path, monkeypatch, modes, expected):
    monkeypatch.setenv("PATH", str(tmp_path))
    if modes:
        (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{modes}'")
        (tmp_path / "nvidia-smi").chmod(0o755)
    assert gpus.is_exclusive.__wrapped__() == expected
