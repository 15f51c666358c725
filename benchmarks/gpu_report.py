"""Try lamaudit on this machine's GPU, and write what happened to one small file.

    python benchmarks/gpu_report.py [--out gpu-report.md] [--only PATTERN ...]

It runs the `cuda` tests and each whole command, several at a time, and then the benchmarks, one at
a time. It needs no network and no data. A step that fails or hangs does not stop the others, and
the file is written again after each. The exit status is 1 unless every step passed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path

import psutil
from small_commands import COMMANDS

ROOT = Path(__file__).resolve().parents[1]
BENCHMARKS = ROOT / "benchmarks"
SECONDS = 460
CHECKS_SHARE = 0.55
"""The tests and commands may take this much of the time. The benchmarks have the rest."""
MACHINE = """
import os, platform, torch, lamaudit
print(f"lamaudit {lamaudit.__version__}, Python {platform.python_version()}, "
      f"torch {torch.__version__}, CUDA {torch.version.cuda}, {os.cpu_count()} cores")
print(torch.cuda.device_count(), "x", torch.cuda.get_device_name())
"""
INPUTS = """
from small_commands import write_encoder, write_features
write_features("wide.npz", controllable=192, nuisance=192)
write_encoder("dinov2-small", layers=12, width=384)
"""


@dataclass
class Step:
    """One run of Python.

    Attributes:
        shown: Characters to keep from the end of the output, if it passes.
        shown_on_failure: The same, if it does not.
    """

    name: str
    arguments: list[str]
    shown: int = 0
    shown_on_failure: int = 4000
    outcome: str = "not run"
    seconds: float = 0.0
    output: str = ""

    def run(self, folder, deadline):
        """Run in a folder, and stop by a time of ``time.monotonic``."""
        start = time.monotonic()
        if start >= deadline:
            return
        # Not a pipe, which a process that outlives the step would hold open.
        with tempfile.TemporaryFile() as log:
            process = subprocess.Popen(
                [sys.executable, *map(str, self.arguments)],
                cwd=folder,
                env=environment(folder),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
            try:
                status = process.wait(deadline - start)
                self.outcome = f"failed ({status})" if status else "passed"
            except subprocess.TimeoutExpired:
                self.outcome = "out of time"
                kill(process)
            log.seek(0)
            output = log.read().decode(errors="replace").strip()
        kept = self.shown if self.outcome == "passed" else self.shown_on_failure
        self.output, self.seconds = output[max(0, len(output) - kept) :], time.monotonic() - start
        print(f"{self.name}: {self.outcome}, {self.seconds:.0f} s", flush=True)


def kill(process):
    """End a process, and the workers that it started."""
    for child in psutil.Process(process.pid).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.kill()
    process.kill()
    process.wait()


def environment(folder):
    inherited = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
    paths = [ROOT / "src", BENCHMARKS, *(Path(path).resolve() for path in inherited)]
    return {
        **os.environ,
        "PYTHONPATH": os.pathsep.join(map(str, paths)),
        "PYTHONUNBUFFERED": "1",
        "HF_HUB_OFFLINE": "1",
        "LAMAUDIT_CACHE": str(Path(folder, "cache")),
        # Other projects' plugins can clash with the tests' names.
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
        "COLUMNS": "200",
    }


def checks():
    """The `cuda` tests and the whole commands.

    Each file of tests has a process of its own, since one fault can break a CUDA context for good.
    """
    pytest = ["-m", "pytest", "-m", "cuda", "-q", "--tb=short", "-p", "no:cacheprovider"]
    for path in sorted((ROOT / "tests").rglob("test_*.py")):
        if "pytest.mark.cuda" in path.read_text(encoding="utf-8"):
            name = path.relative_to(ROOT).as_posix()
            yield Step(name, [*pytest, path], shown=300, shown_on_failure=12_000)
    for name in COMMANDS:
        yield Step(f"command {name}", [BENCHMARKS / "small_commands.py", name, name])


def benchmarks():
    yield Step("benchmark inputs", ["-c", INPUTS])
    for line in (
        "commands.py run wide.npz --out wide",
        "policy_step.py --steps 30",
        "extraction.py pixel-world --gap 1 --max-recordings 150 --encoder ./dinov2-small",
        "training.py --steps 100 --widths 1024",
        "policy_step.py --steps 30 --no-cuda-graphs",
        "policy_step.py --steps 30 --precision bfloat16",
    ):
        script, *words = line.split()
        yield Step(f"benchmark {line}", [BENCHMARKS / script, *words, "--device", "cuda:0"], 1200)


def as_markdown(steps):
    lines = ["# lamaudit on a GPU", "", "| Step | Outcome | Seconds |", "|---|---|--:|"]
    lines += [f"| {step.name} | {step.outcome} | {step.seconds:.0f} |" for step in steps]
    for step in steps:
        if step.output:
            indented = [f"    {line}" for line in step.output.splitlines()]
            lines += ["", f"## {step.name}: {step.outcome}", "", *indented]
    return "\n".join(lines) + "\n"


def report(together, alone, out, seconds, at_once):
    """Run some steps side by side and then others one by one. Returns whether all passed."""
    start, steps = time.monotonic(), [*together, *alone]

    def write():
        out.write_text(as_markdown(steps), encoding="utf-8")

    write()
    first_deadline = start + seconds * (CHECKS_SHARE if alone else 1)
    with tempfile.TemporaryDirectory() as folder:
        with ThreadPoolExecutor(at_once) as pool:
            for _ in pool.map(lambda step: step.run(folder, first_deadline), together):
                write()
        for step in alone:
            step.run(folder, min(start + seconds, time.monotonic() + seconds / 4))
            write()
    return all(step.outcome == "passed" for step in steps)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--out", type=Path, default=Path("gpu-report.md"))
    parser.add_argument("--only", nargs="+", default=["*"], help="Such as 'command run*'.")
    parser.add_argument("--seconds", type=float, default=SECONDS, help="The limit for everything.")
    parser.add_argument(
        "--at-once",
        type=int,
        default=min(6, max(1, psutil.cpu_count() // 2)),
        help="Tests and commands side by side. Give 1 for a GPU in exclusive-process mode.",
    )
    given = parser.parse_args()
    together, alone = (
        [step for step in steps if any(fnmatch(step.name, pattern) for pattern in given.only)]
        for steps in (checks(), benchmarks())
    )
    if not together and not alone:
        parser.error("--only matches no step")
    machine = Step("machine", ["-c", MACHINE], shown=1000)
    passed = report([machine, *together], alone, given.out, given.seconds, given.at_once)
    print(f"Wrote {given.out}.")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
