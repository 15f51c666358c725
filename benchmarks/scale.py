"""Time and peak memory of an audit as the data grows, each size in a process of its own.

python benchmarks/scale.py [--sizes 2000 20000 200000 1000000] [--single 100000] [--width 128]
"""

import argparse
import json
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from lamaudit.api.datasets import read_datasets
from lamaudit.api.publish import publish
from lamaudit.audit.flow import Audit, Part, run_audit
from lamaudit.audit.prepare import encoded_datasets, prepare
from lamaudit.audit.settings import AuditSettings
from lamaudit.core.storage.folder import open_run_folder
from lamaudit.sources.reference.source import ReferenceModels

STAGES = ("Reading", "Pairing", "Cells", "Findings", "Report")


def write_walks(path, transitions, recordings, width):
    rng = np.random.default_rng(0)
    steps = rng.standard_normal((recordings, transitions // recordings + 1, width), np.float32)
    frames = np.cumsum(steps, axis=1)
    pre, post = frames[:, :-1].reshape(-1, width), frames[:, 1:].reshape(-1, width)
    recording = np.repeat(np.arange(recordings), transitions // recordings)
    np.savez(path, pre=pre, post=post, recording=recording, action=post[:, :4] - pre[:, :4])


def peak_bytes():
    """On Linux, ru_maxrss also counts what the parent held when it started this process."""
    status = Path("/proc/self/status")
    if status.exists():
        return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def audit(folder, block):
    """Two seeds of 100 steps: a step's time does not depend on the size of the data."""
    settings = AuditSettings(
        seeds=2, steps=100, states="learned", workers=1, block_transitions=block or None
    )
    marks = [time.time()]

    def timed(value):
        marks.append(time.time())
        return value

    datasets = timed(read_datasets([folder / "walks.npz"], settings))
    with open_run_folder(folder / "run") as run:
        (dataset,) = encoded_datasets(datasets[0], settings, on_frames=False)
        timed(prepare(dataset, settings, run.store))
        part = Part(dataset, ReferenceModels(settings), settings, is_encoded=True)
        audit = Audit("run", "A benchmark.", [part])
        timed(run_audit(audit, run.store))
        # With every cell stored, what is left is the scaling, the bootstrap and the findings.
        timed(publish(timed(run_audit(audit, run.store)), run.path))
    scores = sum(path.stat().st_size for path in (folder / "run/store/scores").iterdir())
    print(json.dumps([np.diff(marks).tolist(), peak_bytes(), scores]))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="*", default=[2000, 20_000, 200_000, 1_000_000])
    parser.add_argument("--single", type=int, nargs="*", default=[100_000])
    parser.add_argument("--width", type=int, default=128)
    parser.add_argument("--audit", nargs=2, help=argparse.SUPPRESS)
    asked = parser.parse_args()
    if asked.audit:
        return audit(Path(asked.audit[0]), int(asked.audit[1]))
    print(f"| Transitions | Recordings | {' | '.join(STAGES)} | Peak memory | Stored scores |")
    print("|---" * (len(STAGES) + 4) + "|")
    cases = [(size, size // 50) for size in asked.sizes] + [(size, 1) for size in asked.single]
    for transitions, recordings in cases:
        with tempfile.TemporaryDirectory() as folder:
            write_walks(Path(folder) / "walks.npz", transitions, recordings, asked.width)
            block = transitions // 10 if recordings == 1 else 0
            words = [sys.executable, __file__, "--audit", folder, str(block)]
            done = subprocess.run(words, stdout=subprocess.PIPE, check=True)
        seconds, peak, scores = json.loads(done.stdout)
        times = " | ".join(f"{value:.1f} s" for value in seconds)
        sizes = f"{peak / 1e9:.2f} GB | {scores / 1e6:.1f} MB"
        print(f"| {transitions:,} | {recordings:,} | {times} | {sizes} |", flush=True)


if __name__ == "__main__":
    main()
