"""Light jobs that record every start, and a driver that runs them as a process of its own."""

import json
import os
import resource
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

from lamaudit.core.errors import LamauditError, Unfinished
from lamaudit.core.storage.folder import open_run_folder
from lamaudit.core.storage.store import Entry
from lamaudit.jobs.run import Job, run_jobs
from lamaudit.jobs.settings import ExecutionSettings

TESTS = Path(__file__).resolve().parents[1]


def until(condition, seconds=90):
    """The first true value of ``condition()``."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return value


def is_alive(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout.strip()[:1] not in ("", "Z")


def values(number, size=100):
    return np.random.default_rng(number).normal(size=size)


class Bench:
    """Job N makes ``STAGE/N``. It waits while ``hold-N`` exists, and fails if ``break-N`` does."""

    def __init__(self, root):
        self.root = Path(root)
        self.out = self.root / "run"

    def job(self, number, stage="cell", size=100, cost=1.0):
        key = f"{stage}/{number}"

        def work(store, missing, device):
            with (self.root / "starts").open("a") as log:
                log.write(f"{key} {os.getpid()}\n")
            until(lambda: not (self.root / f"hold-{number}").exists())
            if (self.root / f"break-{number}").exists():
                raise FloatingPointError("the loss is not finite")
            yield key, Entry({"values": values(number, size)})

        return Job((key,), f"{stage} {number}", work, cost)

    def jobs(self, count, **options):
        return [self.job(number, **options) for number in range(count)]

    def hold(self, *numbers):
        for number in numbers:
            (self.root / f"hold-{number}").touch()

    def let_go(self):
        for path in self.root.glob("hold-*"):
            path.unlink()

    def _starts(self):
        log = self.root / "starts"
        return [line.split() for line in log.read_text().splitlines()] if log.exists() else []

    def started(self):
        return [key for key, _ in self._starts()]

    def pid(self, key):
        """The process that last started ``key``, once one has."""
        return int(until(lambda: dict(self._starts()).get(key)))

    def files(self):
        """The bytes of every stored entry."""
        paths = (self.out / "store").glob("*/[!.]*.safetensors")
        return {f"{path.parent.name}/{path.stem}": path.read_bytes() for path in paths}

    def run(self, count, stages=("cell",), size=100, **given):
        """Dependent stages of ``count`` jobs, as a command would run them."""
        settings = ExecutionSettings(**{"device": "cpu", "workers": 1, **given})
        with open_run_folder(self.out, settings.shard is not None) as folder:
            for stage in stages:
                jobs = self.jobs(count, stage=stage, size=size)
                last = stage == stages[-1]
                failures = run_jobs(jobs, folder.store, settings, stage, prerequisite=not last)
                assert all(folder.store.has(j.keys[0]) or j.keys[0] in failures for j in jobs)
        return failures

    def spawn(self, count, **options):
        """``run`` in another process."""
        arguments = str(self.root), json.dumps({"count": count, **options})
        return subprocess.Popen(
            [sys.executable, "-c", "import support.jobs as jobs; jobs.main()", *arguments],
            env={**os.environ, "PYTHONPATH": os.pathsep.join([str(TESTS), *sys.path])},
            stderr=subprocess.PIPE,
            text=True,
        )


def main():
    options = json.loads(sys.argv[2])
    if limit := options.pop("largest_file", None):
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit))
    # A test run in the background inherits a Ctrl-C that is ignored.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        sys.exit(1 if Bench(sys.argv[1]).run(**options) else 0)
    except Unfinished as error:
        print(error, file=sys.stderr)
    except LamauditError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(130)
