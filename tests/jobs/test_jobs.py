import importlib.util
import os
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from support.jobs import Bench, is_alive, values
from threadpoolctl import threadpool_info, threadpool_limits

from lamaudit.core.errors import InputError
from lamaudit.core.storage.store import Entry, Store
from lamaudit.jobs import settings as execution
from lamaudit.jobs.run import Job, run_jobs
from lamaudit.jobs.settings import ExecutionSettings
from lamaudit.jobs.slurm_commands import balance

ONE, TWO = (ExecutionSettings(device="cpu", workers=count) for count in (1, 2))


def test_worker_counts_give_the_same_bytes(bench, tmp_path):
    (pooled := Bench(tmp_path / "pooled")).root.mkdir()
    assert bench.run(5) == pooled.run(5, workers=2) == {}
    assert bench.files() == pooled.files()
    assert np.array_equal(Store(bench.out / "store").read("cell/3").arrays["values"], values(3))
    workers = {pooled.pid(key) for key in pooled.files()}
    assert len(workers - {os.getpid()}) == 2 and not any(map(is_alive, workers))


def test_finished_jobs_start_nothing_and_need_no_device(bench):
    bench.run(2)
    assert bench.run(2, device="cuda:99", workers=2) == {}
    bench.run(3)
    assert bench.started() == ["cell/0", "cell/1", "cell/2"]


def test_the_costliest_job_goes_first(bench):
    jobs = [bench.job(number, cost=cost) for number, cost in enumerate([1, 5, 3])]
    run_jobs(jobs, Store(bench.out), ONE, "cells")
    assert bench.started() == ["cell/1", "cell/2", "cell/0"]


def test_workers_go_on_while_this_process_does_its_own_job(tmp_path):
    others = [f"cell/{number}" for number in range(4)]

    def note(store, missing, device):
        yield missing[0], Entry({}, {"pid": os.getpid()})

    def outlast(store, missing, device):
        for _ in range(6000):
            if all(map(store.has, others)):
                yield from note(store, missing, device)
                return
            time.sleep(0.01)

    jobs = [Job(("cell/own",), "own", outlast, here=True), *(Job((k,), k, note) for k in others)]
    store = Store(tmp_path)
    assert run_jobs(jobs, store, TWO, "cells") == {}
    assert store.read("cell/own").meta["pid"] == os.getpid()
    (worker,) = {store.read(key).meta["pid"] for key in others}  # Two cores, two processes.
    assert worker != os.getpid()


def test_ctrl_c_in_its_own_job_ends_the_workers_beside_it(tmp_path):
    def hang(store, missing, device):
        yield "cell/begun", Entry({}, {"pid": os.getpid()})
        time.sleep(600)

    def interrupt(store, missing, device):
        for _ in range(6000):
            if store.has("cell/begun"):
                raise KeyboardInterrupt
            time.sleep(0.01)
        yield from ()

    jobs = [Job(("cell/own",), "own", interrupt, here=True), Job(("cell/begun",), "hang", hang)]
    with pytest.raises(KeyboardInterrupt):
        run_jobs(jobs, store := Store(tmp_path), TWO, "cells")
    assert not is_alive(store.read("cell/begun").meta["pid"])


def test_cpus_use_what_a_gpu_has_made_while_it_makes_the_next(tmp_path, monkeypatch):
    monkeypatch.setattr(execution, "find_devices", lambda wanted: ["mps"])
    monkeypatch.setattr(execution, "available_cpus", lambda: 2)

    def first(store, missing, device):
        yield "weights/a", Entry({}, {"device": device})
        yield "weights/b", FloatingPointError("training diverged")

    def second(store, missing, device):
        for _ in range(3000):
            if store.has("scores/a"):
                yield "weights/c", Entry({}, {"device": device})
                return
            time.sleep(0.01)

    def score(store, missing, device):
        weights = store.read(missing[0].replace("scores", "weights"))
        yield missing[0], Entry({}, {"devices": [weights.meta["device"], device]})

    jobs = [Job((f"scores/{name}",), name, score, 9, f"weights/{name}") for name in "abc"]
    jobs += [Job(("weights/a", "weights/b"), "ab", first, 2), Job(("weights/c",), "c", second)]
    store = Store(tmp_path)
    failures = run_jobs(jobs, store, ExecutionSettings(), "cells")
    assert list(failures) == ["weights/b", "scores/b"] and "diverged" in failures["scores/b"]
    assert [store.read(f"scores/{name}").meta["devices"] for name in "ac"] == [["mps", "cpu"]] * 2


def test_work_is_given_the_missing_keys_and_can_read_what_it_yielded(tmp_path):
    store = Store(tmp_path)
    store.write("b", Entry())

    def work(store, missing, device):
        yield "a", Entry({}, {"missing": missing, "device": device})
        yield "c", store.read("a")

    assert run_jobs([Job(("a", "b", "c"), "chain", work)], store, ONE, "chain") == {}
    assert store.read("c").meta == {"missing": ["a", "c"], "device": "cpu"}


@pytest.mark.parametrize("settings", [ONE, TWO])
def test_each_kind_of_failure_has_its_reason_and_harms_no_other_key(tmp_path, settings):
    def stack(store, missing, device):
        yield "sound", Entry()
        yield "diverged", FloatingPointError("the loss is NaN")
        yield "later", Entry()
        raise KeyError("oops")

    def bad_input(store, missing, device):
        raise InputError("is corrupt", "Fetch it again.", "a.mp4")

    jobs = [
        Job(("sound", "diverged", "later", "lost"), "stack", stack),
        Job(("video",), "video", bad_input),
        Job(("exit",), "exit", lambda *_: sys.exit(3)),
        Job(("idle",), "idler", lambda *_: []),
    ]
    failures = run_jobs(jobs, store := Store(tmp_path), settings, "cells")
    assert store.intact("sound") and store.intact("later")
    assert failures.pop("diverged") == "FloatingPointError: the loss is NaN"
    assert failures.pop("video") == "a.mp4: is corrupt. Fetch it again."
    assert failures.pop("exit").startswith("SystemExit: 3")
    assert "idler ended without" in failures.pop("idle")
    lost = failures.pop("lost")
    assert lost.startswith("KeyError: 'oops'\n\nTraceback") and "in stack" in lost
    assert not failures


def test_fail_fast_stops_quietly_at_the_first_failure(bench, capsys):
    (bench.root / "break-1").touch()
    failures = run_jobs(bench.jobs(4), Store(bench.out), ONE, "cells", fail_fast=True)
    assert list(failures) == ["cell/1"] and bench.started() == ["cell/0", "cell/1"]
    assert "Failed" not in capsys.readouterr().err


@pytest.mark.parametrize("settings", [ONE, TWO])
def test_jobs_have_one_thread_and_the_caller_keeps_its_own(tmp_path, settings, monkeypatch):
    def counts():
        return {library["num_threads"] for library in threadpool_info()}

    def job(key):
        return Job((key,), key, lambda *_: [(key, Entry({}, {"threads": max(counts())}))])

    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    with threadpool_limits(2):
        before = counts()
        run_jobs([job("a"), job("b")], Store(tmp_path), settings, "threads")
        assert counts() == before and 2 in before and os.environ["OMP_NUM_THREADS"] == "2"
    assert Store(tmp_path).read("a").meta == {"threads": 1}


def test_a_large_array_is_saved_once_and_writes_to_it_stay_private(tmp_path):
    table = np.zeros((600, 600))

    def job(key):
        def work(store, missing, device):
            table[0, 0] += 1
            copies = len(list(store.root.rglob("*.npy")))
            yield key, Entry({}, {"sum": table.sum(), "copies": copies})

        return Job((key,), key, work)

    run_jobs(map(job, "abcd"), store := Store(tmp_path), TWO, "sharing")
    assert [store.read(key).meta for key in "abcd"] == [{"sum": 1, "copies": 1}] * 4
    assert not list(tmp_path.rglob("*.npy"))


def test_a_job_that_cannot_be_sent_names_the_remedy(tmp_path):
    lock = threading.Lock()
    jobs = [Job((key,), key, lambda *_: [lock]) for key in "ab"]
    with pytest.raises(InputError, match="--workers 1"):
        run_jobs(jobs, Store(tmp_path), TWO, "cells")


def test_a_script_needs_no_main_guard(tmp_path):
    (tmp_path / "script").mkdir()
    (tmp_path / "script" / "beside.py").write_text("def answer(): return 42\n")
    (tmp_path / "numpy.py").write_text("raise ImportError('the working folder shadows numpy')\n")
    (tmp_path / "script" / "audit.py").write_text(
        "from beside import answer\n"
        "from lamaudit.jobs.settings import ExecutionSettings\n"
        "from lamaudit.jobs.run import Job, run_jobs\n"
        "from lamaudit.core.storage.store import Entry, Store\n"
        "print('top level')\n"
        "work = lambda store, keys, device: [(keys[0], Entry({}, {'answer': answer()}))]\n"
        "jobs = [Job((key,), key, work) for key in 'ab']\n"
        "print(run_jobs(jobs, Store('out'), ExecutionSettings(workers=2, device='cpu'), 'x'))\n"
    )
    done = subprocess.run([sys.executable, "script/audit.py"], cwd=tmp_path, capture_output=True)
    assert done.stdout.decode().splitlines() == ["top level", "{}"]
    assert Store(tmp_path / "out").read("b").meta == {"answer": 42}


def test_code_loaded_from_a_file_off_the_import_path_reaches_workers(tmp_path, monkeypatch):
    (tmp_path / "far.py").write_text(
        "from lamaudit.core.storage.store import Entry\n"
        "def answer(): return 42\n"
        "class Work:\n"
        "    def __call__(self, store, keys, device): yield keys[0], Entry({}, {'n': answer()})\n"
    )
    spec = importlib.util.spec_from_file_location("far", tmp_path / "far.py")
    monkeypatch.setitem(sys.modules, "far", far := importlib.util.module_from_spec(spec))
    spec.loader.exec_module(far)
    jobs = [Job((key,), key, far.Work()) for key in "ab"]
    assert run_jobs(jobs, store := Store(tmp_path / "out"), TWO, "cells") == {}
    assert store.read("b").meta == {"n": 42}


def test_slurm_tasks_get_even_loads(bench):
    jobs = [bench.job(number, cost=cost) for number, cost in enumerate([1, 1, 6, 2, 2])]
    assert [sum(job.cost for job in task) for task in balance(jobs, 2)] == [6, 6]
    free = [bench.job(number, cost=0) for number in range(3)]
    assert [len(task) for task in balance(free, 9)] == [1, 1, 1]
