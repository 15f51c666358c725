"""Kills, Ctrl-C, full disks, damaged files and rival runs, on real processes."""

import errno
import fcntl
import os
import signal
import subprocess
import sys

import pytest
from support.jobs import TESTS, Bench, is_alive, until

from lamaudit.api.status import status
from lamaudit.core.storage.files import StorageError, atomic_path, partial_name, sweep_partials
from lamaudit.core.storage.store import Store
from lamaudit.jobs.run import Job, run_jobs
from lamaudit.jobs.settings import ExecutionSettings


def uninterrupted(bench, count, **options):
    (other := Bench(bench.root / "uninterrupted")).root.mkdir()
    other.run(count, **options)
    assert len(other.files()) == count
    return other.files()


def leftovers(bench):
    return list(bench.out.rglob(".partial-*"))


@pytest.mark.parametrize("workers", [1, 2])
@pytest.mark.parametrize(("blow", "exit_status"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_stopped_run_leaves_no_worker_and_resumes(bench, workers, blow, exit_status):
    bench.hold(2, 3)
    run = bench.spawn(5, workers=workers)
    busy = [bench.pid(f"cell/{2 + worker}") for worker in range(workers)]
    run.send_signal(blow)
    said = run.communicate(timeout=60)[1]
    assert run.returncode == exit_status and "Traceback" not in said
    until(lambda: not any(map(is_alive, busy)), 30)
    assert status(bench.out).counts()["done"] == 2 and status(bench.out).counts()["waiting"] == 3
    bench.let_go()
    assert bench.run(5) == {}
    assert bench.files() == uninterrupted(bench, 5)
    assert bench.started().count("cell/0") == bench.started().count("cell/1") == 1


def test_a_kill_in_the_middle_of_a_write_leaves_nothing_readable(bench):
    size, caught = 4_000_000, []
    while not caught:
        bench.out.joinpath("store/cell/0.safetensors").unlink(missing_ok=True)
        run = bench.spawn(1, size=size)
        while run.poll() is None and not list(bench.out.glob("store/cell/.partial-*")):
            pass
        run.kill()
        run.communicate()
        caught = list(bench.out.glob("store/cell/.partial-*"))
    assert bench.files() == {}
    assert bench.run(1, size=size) == {} and not leftovers(bench)
    assert bench.files() == uninterrupted(bench, 1, size=size)


@pytest.mark.parametrize("kills", [1, 2])
def test_a_killed_worker_is_replaced_once_and_then_its_job_fails_by_name(bench, kills):
    bench.hold(0)
    run = bench.spawn(4, workers=2)
    for attempt in range(1, kills + 1):
        until(lambda attempt=attempt: bench.started().count("cell/0") == attempt)
        os.kill(bench.pid("cell/0"), signal.SIGKILL)
    bench.let_go()
    said = run.communicate(timeout=60)[1]
    expected = uninterrupted(bench, 4)
    if kills == 2:
        del expected["cell/0"]
        assert "cell 0 lost its worker twice" in said
    assert run.returncode == kills - 1 and bench.files() == expected


def test_the_children_of_a_dead_worker_are_ended(bench):
    def work(store, missing, device):
        child = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(600)"])
        (bench.root / f"child-{child.pid}").touch()
        os._exit(7)

    jobs, settings = [Job(("a",), "a", work), bench.job(0)], ExecutionSettings(workers=2)
    assert "exited with status 7" in run_jobs(jobs, Store(bench.out), settings, "cells")["a"]
    children = [int(path.name.split("-")[1]) for path in bench.root.glob("child-*")]
    assert len(children) == 2
    until(lambda: not any(map(is_alive, children)), 30)


STARTS_CHILDREN = """
import os, subprocess, sys, time
from lamaudit.jobs.run import Job, run_jobs
from lamaudit.jobs.settings import ExecutionSettings
from lamaudit.core.storage.store import Store

def work(store, missing, device):
    forked = os.fork()
    if not forked:
        time.sleep(600)
    without_variables = subprocess.Popen(["/bin/sleep", "600"], env={}).pid
    time.sleep(3)
    orphan = subprocess.check_output("sleep 600 >/dev/null & echo $!", shell=True, text=True)
    latest = subprocess.Popen(["sleep", "600"], start_new_session=True).pid
    print(earlier, forked, without_variables, orphan.strip(), latest, flush=True)
    time.sleep(600)

earlier = subprocess.Popen(["sleep", "600"]).pid
time.sleep(0.05)
run_jobs([Job(("a",), "a", work)], Store(sys.argv[1]), ExecutionSettings(workers=1), "cells")
"""


def test_a_killed_command_ends_its_own_job_s_children_and_no_others(tmp_path):
    environment = {**os.environ, "PYTHONPATH": str(TESTS.parent / "src")}
    command = [sys.executable, "-c", STARTS_CHILDREN, tmp_path]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment) as run:
        earlier, *children = map(int, run.stdout.readline().split())
        try:
            assert len(children) == 4 and all(map(is_alive, children))
            run.kill()
            until(lambda: not any(map(is_alive, children)), 20)
            assert is_alive(earlier)
        finally:
            run.kill()
            for pid in filter(is_alive, [earlier, *children]):
                os.kill(pid, signal.SIGKILL)


@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_without_flock_what_a_killed_job_left_blocks_nothing(bench, monkeypatch, code):
    bench.run(1)
    Store(bench.out / "store").path("cell/0").unlink()
    locks = list(bench.out.rglob("*.lock"))
    assert len(locks) == 2
    for path in locks:
        path.write_text("4242\nanother-node\n")

    def flock(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", flock)
    found = status(bench.out)
    assert not found.in_use and found.counts()["waiting"] == 1
    assert bench.run(1) == {} and len(bench.files()) == 1


@pytest.mark.parametrize("workers", [1, 2])
def test_a_write_that_finds_no_room_stops_the_run_and_loses_nothing(bench, workers):
    bench.run(2, size=300_000)
    finished = bench.files()
    run = bench.spawn(5, size=300_000, workers=workers, largest_file=1_000_000)
    said = run.communicate(timeout=60)[1]
    assert run.returncode == 1 and "Free some space" in said and "Traceback" not in said
    assert bench.files() == finished
    assert bench.run(5, size=300_000) == {} and not leftovers(bench)
    assert bench.files() == uninterrupted(bench, 5, size=300_000)


@pytest.mark.skipif(sys.platform != "linux", reason="/dev/full is Linux's")
def test_a_full_device_keeps_the_old_file(tmp_path):
    (target := tmp_path / "report.html").write_text("old")
    refusal = pytest.raises(StorageError, match=r"report\.html.*No space left")
    with refusal, atomic_path(target) as partial:
        partial.symlink_to("/dev/full")
        partial.write_text("new")
    assert target.read_text() == "old" and list(tmp_path.iterdir()) == [target]


def test_damaged_entries_alone_are_made_again(bench):
    bench.run(4)
    sound, store = bench.files(), Store(bench.out / "store")
    store.path("cell/0").write_bytes(sound["cell/0"][:-1])
    store.path("cell/1").write_bytes(sound["cell/1"][:-8] + bytes(8))
    store.path("cell/2").write_bytes(b"")
    assert bench.run(4) == {}
    assert bench.files() == sound and bench.started()[4:] == ["cell/0", "cell/1", "cell/2"]


def test_a_second_run_on_one_folder_waits_and_repeats_nothing(bench):
    bench.hold(1)
    first = bench.spawn(3)
    bench.pid("cell/1")
    second = bench.spawn(4)
    assert "another run is using this folder" in second.stderr.readline()
    bench.let_go()
    for run in (first, second):
        run.communicate(timeout=60)
        assert run.returncode == 0
    assert bench.started() == ["cell/0", "cell/1", "cell/2", "cell/3"]
    assert bench.files() == uninterrupted(bench, 4)


def test_a_sweep_spares_live_and_recent_writes(tmp_path):
    live, recent, old = (
        tmp_path / name
        for name in (partial_name(), ".partial-00000000-1-00000001", ".partial-00000000-1-00000002")
    )
    for path in (live, recent, old, users := tmp_path / ".partial-notes"):
        path.touch()
    for path in (old, users):
        os.utime(path, (0, 0))
    sweep_partials(tmp_path)
    assert set(tmp_path.iterdir()) == {live, recent, users}
