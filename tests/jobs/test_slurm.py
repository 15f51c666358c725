"""The Slurm executor, against real slurmctld and slurmd."""

import os
import shutil
import signal

import numpy as np
import pytest
from support.jobs import Bench, is_alive, until
from support.slurm import queue_is_empty, slurm, stub_programs, submissions

from lamaudit.api.status import status
from lamaudit.core.errors import InputError, Unfinished
from lamaudit.core.storage.store import Entry, Store
from lamaudit.jobs.run import Job, run_jobs
from lamaudit.jobs.settings import ExecutionSettings
from lamaudit.jobs.slurm_commands import SlurmUnreachable

pytestmark = [pytest.mark.system, pytest.mark.usefixtures("cluster")]


def states(bench):
    return {job.label: job.state for job in status(bench.out).jobs}


def slurm_id(bench, label):
    detail = next(job.detail for job in status(bench.out).jobs if job.label == label)
    return detail.removeprefix("Slurm job ").partition(":")[0]


def detach(bench, count, **options):
    with pytest.raises(Unfinished, match="on Slurm"):
        bench.run(count, executor="slurm", detach=True, **options)


def test_one_array_gives_the_bytes_of_a_local_run(bench, tmp_path):
    (remote := Bench(tmp_path / "Ada's $HOME; é")).root.mkdir()
    before = submissions()
    assert remote.run(5, executor="slurm", max_jobs=2) == {}
    bench.run(5)
    assert remote.files() == bench.files() and len(bench.files()) == 5
    assert len(submissions() - before) == 1
    assert len({remote.pid(key) for key in remote.files()}) == 2
    assert not list(remote.out.rglob("parcels"))


def test_a_job_gets_its_settings_its_arrays_and_no_network(tmp_path):
    table = np.arange(300_000.0)

    def work(store, missing, device):
        shown = slurm("scontrol", "show", "job", os.environ["SLURM_JOB_ID"]).split()
        seen = {"job": shown, "device": device, "offline": os.environ["HF_HUB_OFFLINE"]}
        yield "seen", Entry({"sum": table.sum()}, seen)

    resources = {"partition": "main", "gpus": 1, "time_limit": 1, "memory": 0.5}
    settings = ExecutionSettings(executor="slurm", device="cpu", sbatch="nice=5", **resources)
    assert run_jobs([Job(("seen",), "probe", work)], Store(tmp_path), settings, "probe") == {}
    entry = Store(tmp_path).read("seen")
    asked = {
        "Partition=main",
        "TimeLimit=00:01:00",
        "MinMemoryNode=512M",
        "NodeList=node2",
        "Nice=5",
    }
    assert asked <= set(entry.meta["job"])
    assert (entry.meta["device"], entry.meta["offline"]) == ("cpu", "1")
    assert entry.arrays["sum"] == table.sum()


def test_detached_runs_pass_through_stages_and_submit_each_once(bench):
    before, stages = submissions(), ("features", "cell")
    bench.hold(0, 1, 2)
    detach(bench, 3, stages=stages)
    until(lambda: sorted(states(bench).values()) == ["queued", "running", "running"])
    detach(bench, 3, stages=stages)
    assert len(submissions() - before) == 1
    bench.let_go()
    until(queue_is_empty)
    detach(bench, 3, stages=stages)
    assert bench.run(3, stages=stages, executor="slurm") == {}
    assert len(submissions() - before) == 2
    assert sorted(bench.started()) == sorted(bench.files()) and len(bench.files()) == 6


def test_a_detached_failure_is_reported_before_it_is_tried_again(bench):
    (bench.root / "break-1").touch()
    detach(bench, 2)
    until(queue_is_empty)
    assert states(bench) == {"cell 0": "done", "cell 1": "failed"}
    failures = bench.run(2, executor="slurm", detach=True)
    assert list(failures) == ["cell/1"] and "Traceback" in failures["cell/1"]
    (bench.root / "break-1").unlink()
    assert bench.run(2, executor="slurm") == {}
    assert sorted(bench.started()) == ["cell/0", "cell/1", "cell/1"]


def test_an_early_stages_failure_is_not_resubmitted_while_a_later_stage_runs(bench):
    options = {"stages": ("trial", "cell"), "executor": "slurm", "detach": True}
    (bench.root / "break-0").touch()
    for _ in options["stages"]:
        with pytest.raises(Unfinished):
            bench.run(1, **options)
        until(queue_is_empty)
    assert list(bench.run(1, **options)) == ["cell/0"]
    assert bench.started() == ["trial/0", "cell/0"] and not list(bench.out.rglob("parcels"))


def test_cancelled_jobs_fail_by_name_and_the_next_run_makes_them(bench):
    bench.hold(0, 1, 2)
    run = bench.spawn(3, executor="slurm")
    victim, _ = bench.pid("cell/0"), bench.pid("cell/1")
    slurm("scancel", slurm_id(bench, "cell 2"))
    slurm("scancel", slurm_id(bench, "cell 0"))
    until(lambda: not is_alive(victim), 20)
    bench.let_go()
    said = run.communicate(timeout=90)[1]
    assert run.returncode == 1 and "Failed in cell 0: Slurm job" in said and "was cancelled" in said
    assert states(bench) == {"cell 0": "failed", "cell 1": "done", "cell 2": "failed"}
    assert bench.run(3, executor="slurm") == {}
    assert bench.started().count("cell/1") == 1


def test_a_killed_task_is_submitted_once_more_and_then_fails(bench):
    bench.hold(0)
    run = bench.spawn(1, executor="slurm")
    for attempt in (1, 2):
        until(lambda attempt=attempt: len(bench.started()) == attempt)
        os.kill(bench.pid("cell/0"), signal.SIGKILL)
    run.communicate(timeout=90)
    (job,) = status(bench.out).jobs
    assert run.returncode == 1 and job.state == "failed" and len(bench.started()) == 2
    assert "ended as FAILED" in job.detail and "Killed" in job.detail


def test_jobs_outlive_a_killed_command_and_the_next_one_takes_over(bench):
    before = submissions()
    bench.hold(0, 1)
    run = bench.spawn(2, executor="slurm")
    assert "Submitted" in run.stderr.readline()
    run.kill()
    run.communicate()
    watcher = bench.spawn(2, executor="slurm")
    assert "started" in watcher.stderr.readline()
    watcher.send_signal(signal.SIGINT)
    watcher.communicate(timeout=90)
    bench.let_go()
    assert bench.run(2, executor="slurm") == {}
    assert len(submissions() - before) == 1 and len(bench.started()) == 2


def test_ctrl_c_cancels_what_the_command_submitted(bench):
    run = bench.spawn(3, executor="slurm", partition="closed")
    assert "Submitted" in run.stderr.readline()
    assert set(states(bench).values()) == {"queued"}
    run.send_signal(signal.SIGINT)
    run.communicate(timeout=90)
    assert run.returncode == 130 and queue_is_empty()
    assert set(states(bench).values()) == {"waiting"}


def test_a_submission_that_was_cut_short_is_cancelled_and_made_again(bench):
    detach(bench, 2, partition="closed")
    next(bench.out.rglob("submitted.json")).unlink()
    assert bench.run(2, executor="slurm") == {}
    assert queue_is_empty() and len(bench.started()) == 2


def test_jobs_cancelled_between_two_commands_are_submitted_again(bench):
    detach(bench, 2, partition="closed")
    slurm("scancel", "--partition=closed")
    assert set(states(bench).values()) == {"failed"}
    assert bench.run(2, executor="slurm") == {}


def test_nothing_is_submitted_again_while_slurm_cannot_be_asked(bench, tmp_path, monkeypatch):
    detach(bench, 2, partition="closed")
    before = submissions()
    with monkeypatch.context() as patch:
        (tmp_path / "broken.conf").write_text("not a configuration\n")
        patch.setenv("SLURM_CONF", str(tmp_path / "broken.conf"))
        with pytest.raises(SlurmUnreachable):
            bench.run(2, executor="slurm")
        assert set(states(bench).values()) == {"queued"}
    detach(bench, 2)
    assert submissions() == before
    slurm("scancel", "--partition=closed")


@pytest.mark.parametrize(
    ("settings", "cause"),
    [({"partition": "absent"}, "invalid partition"), ({"gpus": 2}, "node configuration")],
)
def test_a_refused_submission_is_bad_input_and_leaves_nothing(bench, settings, cause):
    with pytest.raises(InputError, match=cause):
        bench.run(2, executor="slurm", **settings)
    assert set(states(bench).values()) == {"waiting"}
    assert not list(bench.out.rglob("parcels"))


def shown_to_a_job(folder, **given):
    """What scontrol says of a lone job from within, and the job's environment."""

    def work(store, missing, device):
        shown = slurm("scontrol", "show", "job", os.environ["SLURM_JOB_ID"]).split()
        yield "seen", Entry({}, {"job": shown, "variables": list(os.environ)})

    settings = ExecutionSettings(executor="slurm", device="cpu", **given)
    assert run_jobs([Job(("seen",), "probe", work)], Store(folder), settings, "probe") == {}
    seen = Store(folder).read("seen").meta
    return set(seen["job"]), set(seen["variables"])


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ("mem-per-gpu=100M", {"TresPerNode=gres:gpu:1", "MemPerTres=gres:gpu:100"}),
        ("cpus-per-gpu=1", {"TresPerNode=gres:gpu:1", "CpusPerTres=gres:gpu:1"}),
        ("gres=lscratch:50", {"TresPerNode=gres:gpu:1,gres:lscratch:50"}),
    ],
)
def test_other_options_do_not_drop_the_gpu(tmp_path, option, expected):
    shown, _ = shown_to_a_job(tmp_path, gpus=1, sbatch=option)
    assert expected <= {word.replace("gres/", "gres:") for word in shown}


def test_a_gpu_reserved_through_sbatch_is_never_left_idle(bench, monkeypatch):
    monkeypatch.setattr("lamaudit.jobs.slurm_commands._ENVIRONMENT", {"CUDA_VISIBLE_DEVICES": "-1"})
    failures = bench.run(1, executor="slurm", device="auto", sbatch="gres=gpu:a100:1")
    assert "--device cuda is not available" in failures["cell/0"] and not bench.started()


def test_flags_override_variables_and_an_enclosing_job_is_not_inherited(tmp_path, monkeypatch):
    overriding = {"PARTITION": "closed", "TIMELIMIT": "9", "JOB_NAME": "x", "ARRAY_INX": "4-5"}
    for name, value in {**overriding, "MEM_PER_CPU": "9", "ACCOUNT": "lab"}.items():
        monkeypatch.setenv(f"SBATCH_{name}", value)
    for name in ("SLURM_JOB_ID", "SLURM_ARRAY_JOB_ID", "SLURM_ARRAY_TASK_ID"):
        monkeypatch.setenv(name, "77777")
    before = dict(os.environ)
    shown, variables = shown_to_a_job(tmp_path, partition="main", time_limit=2, memory=0.5)
    assert {"Partition=main", "TimeLimit=00:02:00", "MinMemoryNode=512M", "Account=lab"} <= shown
    assert "SLURM_ARRAY_TASK_ID" not in variables and os.environ == before


@pytest.mark.parametrize("detached", [False, True])
def test_a_job_that_would_never_start_is_cancelled_and_refused(bench, detached):
    with pytest.raises(InputError, match=r"Partition(TimeLimit|Config).*Lower --time-limit"):
        bench.run(2, executor="slurm", partition="brief", detach=detached)
    assert queue_is_empty() and set(states(bench).values()) == {"waiting"}
    assert bench.run(2, executor="slurm", partition="brief", time_limit=5) == {}


def test_a_job_found_unable_to_start_is_submitted_with_the_new_settings(bench, capsys):
    detach(bench, 1, partition="closed")
    assert "Slurm gives the reason: PartitionDown" in capsys.readouterr().err
    slurm("scontrol", "update", f"job={slurm_id(bench, 'cell 0')}", "partition=brief")
    until(lambda: "PartitionTimeLimit" in status(bench.out).jobs[0].detail)
    assert bench.run(1, executor="slurm") == {} and queue_is_empty()


def test_a_completed_job_s_files_may_appear_late(bench, monkeypatch):
    detach(bench, 2)
    until(queue_is_empty)
    before, entry = submissions(), Store(bench.out / "store").path("cell/0")
    hidden = entry.rename(bench.root / "hidden")
    assert states(bench) == {"cell 0": "running", "cell 1": "done"}
    detach(bench, 2)
    with monkeypatch.context() as patch:
        patch.setattr("lamaudit.jobs.slurm_commands._SECONDS_FOR_FILES_TO_APPEAR", 0)
        assert states(bench)["cell 0"] == "failed"
    hidden.rename(entry)
    assert bench.run(2, executor="slurm") == {} and submissions() == before


def test_a_purged_time_out_is_tried_again_and_a_purged_cancellation_is_not(bench, monkeypatch):
    # This squeue forgets a task as soon as it ends.
    forgetful = f'{shutil.which("squeue")} "$@" | grep -Ev "TIMEOUT|CANCELLED"; true'
    stub_programs(bench.root / "bin", monkeypatch, squeue=forgetful)
    bench.hold(0, 1)
    run = bench.spawn(2, executor="slurm")
    bench.pid("cell/0"), bench.pid("cell/1")
    slurm("scancel", slurm_id(bench, "cell 1"))
    slurm("scontrol", "update", f"job={slurm_id(bench, 'cell 0')}", "endtime=now+1")
    until(lambda: len(bench.started()) == 3)
    bench.let_go()
    said = run.communicate(timeout=90)[1]
    assert sorted(bench.started()) == ["cell/0", "cell/0", "cell/1"]
    assert list(bench.files()) == ["cell/0"] and "was cancelled" in said


def test_a_job_queued_by_an_earlier_version_is_submitted_again(bench):
    detach(bench, 1, sbatch="hold")
    [pickled] = bench.out.rglob("*_submitted.pkl")
    # The first release's tasks began in this module, which is gone.
    pickled.write_bytes(b"clamaudit.core.executors.sbatch\n_run_task\n.")
    next(bench.out.rglob("*.slurm.json")).write_text(
        f'{{"format": 1, "array": "{pickled.parent.name}", "task": 0, "retried": false}}'
    )
    slurm("scontrol", "release", slurm_id(bench, "cell 0"))
    assert bench.run(1, executor="slurm") == {}
    assert "lamaudit.core.executors" in next(pickled.parent.glob("*_log.out")).read_text()
