import os
import sys
from types import SimpleNamespace

import pytest

from lamaudit.core.errors import InputError
from lamaudit.core.settings import resolve
from lamaudit.core.storage.store import Store
from lamaudit.jobs.devices import available_cpus, cpu_quota
from lamaudit.jobs.run import run_jobs
from lamaudit.jobs.settings import ExecutionSettings, devices, sbatch_options


def chosen(**given):
    return devices(resolve(ExecutionSettings, given))


def pretend_torch(monkeypatch, gpus=0, mps=False):
    cuda = SimpleNamespace(is_available=lambda: gpus > 0, device_count=lambda: gpus)
    backends = SimpleNamespace(mps=SimpleNamespace(is_available=lambda: mps))
    torch = SimpleNamespace(cuda=cuda, backends=backends, __version__="2")
    monkeypatch.setitem(sys.modules, "torch", torch)


def test_each_gpu_gets_a_worker(monkeypatch):
    pretend_torch(monkeypatch, gpus=3)
    assert chosen() == chosen(device="cuda") == ["cuda:0", "cuda:1", "cuda:2"]
    assert chosen(device="cuda:0,2", workers=3) == ["cuda:0", "cuda:2", "cuda:0"]
    assert chosen(device="cpu") == ["cpu"] * available_cpus()
    pretend_torch(monkeypatch, mps=True)
    assert chosen() == ["mps"]


@pytest.mark.parametrize(("device", "gpus"), [("cuda", 0), ("cuda:2", 2), ("mps", 1)])
def test_an_absent_device_is_bad_input(monkeypatch, device, gpus):
    pretend_torch(monkeypatch, gpus)
    with pytest.raises(InputError, match=f"--device {device} is not available.*cpu"):
        chosen(device=device)


def test_slurm_jobs_may_use_a_gpu_that_the_login_node_lacks():
    assert chosen(executor="slurm", gpus=1) == chosen(executor="slurm", device="cuda") == ["cuda"]
    assert chosen(executor="slurm") == ["cpu"]


@pytest.mark.parametrize(
    ("given", "variables", "device", "options"),
    [
        ({"sbatch": "gres=gpu:a100:1"}, {}, "cuda", {"gres": "gpu:a100:1"}),
        ({"sbatch": "--gres=lscratch:5,gpu"}, {}, "cuda", {"gres": "lscratch:5,gpu"}),
        ({"sbatch": "gpus-per-node=1", "gpus": 1}, {}, "cuda", {"gres": None}),
        ({"sbatch": "tres-per-task=gres/gpu=1"}, {}, "cuda", {"gres": None}),
        ({"sbatch": "gres=gpu:0"}, {}, "cpu", {}),
        ({"sbatch": "gres=gpumem:10G"}, {}, "cpu", {}),
        ({"sbatch": "gres=gpu:1", "device": "cpu"}, {}, "cpu", {"gres": "gpu:1"}),
        ({"sbatch": "gpu-bind=closest", "gpus": 2}, {}, "cuda", {"gres": "gpu:2"}),
        ({"sbatch": "gres=lscratch:5", "device": "cuda"}, {}, "cuda", {"gres": "gpu:1,lscratch:5"}),
        ({"sbatch": "cpus-per-gpu=4", "gpus": 1}, {}, "cuda", {"cpus-per-task": None}),
        ({}, {"SBATCH_GPUS": "1"}, "cuda", {"gpus": "1", "gres": None}),
        ({"gpus": 1}, {"SBATCH_GRES": "gpu:4,tmp:1"}, "cuda", {"gres": "gpu:1,tmp:1"}),
        ({"memory": 1}, {"SBATCH_MEM_PER_CPU": "9G"}, "cpu", {"mem": "1024M", "mem-per-cpu": None}),
    ],
)
def test_a_job_trains_on_a_gpu_however_it_was_reserved(
    monkeypatch, given, variables, device, options
):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    settings = ExecutionSettings(executor="slurm", **given)
    assert devices(settings) == [device]
    assert {name: sbatch_options(settings).get(name) for name in options} == options


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"shard": "0/4"}, "from 1 to N"),
        ({"shard": "5/4"}, "from 1 to N"),
        ({"shard": "2"}, "from 1 to N"),
        ({"device": "gpu"}, "--device cannot be"),
        ({"workers": "0"}, "--workers cannot be"),
        ({"detach": True}, "--detach needs --executor slurm"),
        ({"gpus": "1"}, "--gpus needs --executor slurm"),
        ({"executor": "slurm", "shard": "1/2"}, "other schedulers"),
        ({"executor": "slurm", "device": "cuda:1"}, "Slurm chooses"),
        ({"executor": "slurm", "sbatch": "qos=a\necho"}, "NAME=VALUE"),
        ({"executor": "slurm", "sbatch": "job-name=a"}, "sets job-name itself"),
    ],
)
def test_contradictions_are_refused(given, cause):
    with pytest.raises(InputError, match=cause):
        resolve(ExecutionSettings, given)


def test_a_machine_without_slurm_says_so(bench, monkeypatch):
    monkeypatch.setenv("PATH", str(bench.root))
    with pytest.raises(InputError, match="login node"):
        run_jobs(bench.jobs(2), Store(bench.out), ExecutionSettings(executor="slurm"), "cells")


@pytest.mark.parametrize(
    ("files", "cpus"),
    [
        ({"cpu.max": "250000 100000\n"}, 3),
        ({"cpu.max": "max 100000\n"}, None),
        ({"cpu/cpu.cfs_quota_us": "50000\n", "cpu/cpu.cfs_period_us": "100000\n"}, 1),
        ({"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, None),
        ({}, None),
    ],
)
def test_container_quotas(tmp_path, files, cpus):
    (tmp_path / "cpu").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    assert cpu_quota(tmp_path) == cpus


def test_an_allocation_bounds_the_workers(monkeypatch):
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "1")
    assert chosen(device="cpu") == ["cpu"]
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "9999")
    assert available_cpus() <= os.cpu_count()
