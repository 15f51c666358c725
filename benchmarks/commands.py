"""Where a whole command spends its time, and how idle the device is meanwhile.

    python benchmarks/commands.py run cr5_features.npz --out NEW_FOLDER

The arguments are those of ``lamaudit``. Twenty times a second this notes which stage the command is
in, and how busy the cores and the first GPU are. Run it on a machine that does nothing else.
"""

import shutil
import subprocess
import sys
import threading
import time
from collections import defaultdict

import psutil

STAGES = {
    "read_datasets": "reading",
    "with_features": "extracting features",
    "with_near_copies_grouped": "finding near-copies",
    "fill": "decoding frames",
    "with_motion": "measuring motion",
    "prepare": "pairing",
    "identify": "trying the models",
    "measure": "training, encoding and scoring",
    "run_jobs": "other jobs",
    "conclude": "findings",
    "compare_models": "findings",
    "pictures": "pictures",
    "publish": "report",
}
"""The stage that each of lamaudit's functions belongs to. The outermost one on the stack counts."""
_OTHER = "starting, and the rest"


def stage_of(thread):
    frame, stage = sys._current_frames().get(thread.ident), _OTHER
    while frame:
        if frame.f_globals.get("__name__", "").startswith("lamaudit."):
            stage = STAGES.get(frame.f_code.co_name, stage)
        frame = frame.f_back
    return stage


def memory_in_use():
    """Bytes held by this process and its children, with shared pages counted once."""
    total = 0
    for process in (psutil.Process(), *psutil.Process().children(recursive=True)):
        try:
            info = process.memory_full_info()
        except psutil.Error:
            continue
        total += getattr(info, "pss", info.uss)
    return total


class Sampler:
    """For each stage: its seconds, and of those the idle seconds of the cores and of the GPU."""

    def __init__(self):
        self.seconds = defaultdict(lambda: [0.0, 0.0, 0.0])
        self.gpu_busy, self.peak, self.done = float("nan"), 0, threading.Event()

    def follow_gpu(self, lines):
        for line in lines:
            self.gpu_busy = float(line) / 100

    def follow_memory(self):
        while not self.done.wait(2):
            self.peak = max(self.peak, memory_in_use())

    def follow_stages(self):
        last = time.perf_counter()
        while not self.done.wait(0.05):
            now, row = time.perf_counter(), self.seconds[stage_of(threading.main_thread())]
            row[0] += now - last
            row[1] += (now - last) * (1 - psutil.cpu_percent() / 100)
            if self.gpu_busy >= 0:
                row[2] += (now - last) * (1 - self.gpu_busy)
            last = now

    def table(self):
        total = [sum(column) for column in zip(*self.seconds.values(), strict=True)]
        yield "| Stage | Seconds | Share | Cores idle | GPU idle |\n|---|--:|--:|--:|--:|"
        for stage, (seconds, cores, gpu) in [*self.seconds.items(), ("all", total)]:
            on_gpu = f"{gpu / seconds:.0%}" if self.gpu_busy >= 0 else "no GPU"
            shares = f"{seconds / total[0]:.0%} | {cores / seconds:.0%} | {on_gpu}"
            yield f"| {stage} | {seconds:.1f} | {shares} |"
        yield f"\nPeak memory: {self.peak / 1e9:.2f} GB."


def main():
    sampler, query = Sampler(), None
    tasks = [sampler.follow_stages, sampler.follow_memory]
    if shutil.which("nvidia-smi"):
        words = "nvidia-smi --id=0 --query-gpu=utilization.gpu --format=csv,noheader,nounits"
        query = subprocess.Popen([*words.split(), "--loop-ms=100"], stdout=subprocess.PIPE)
        tasks.append(lambda: sampler.follow_gpu(query.stdout))
    threads = [threading.Thread(target=task, daemon=True) for task in tasks]
    for thread in threads:
        thread.start()
    try:
        from lamaudit.cli.main import main as lamaudit

        status = lamaudit(sys.argv[1:])
    finally:
        sampler.done.set()
        threads[0].join()
        if query:
            query.terminate()
    print(*sampler.table(), sep="\n")
    return status


if __name__ == "__main__":
    sys.exit(main())
