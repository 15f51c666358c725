"""The time to draw the report of `score`, for 1, 3 and 50 checkpoints.

    python benchmarks/drawing.py FOLDER

The checkpoints are scored into the folder, or taken from it if they are there. The clock is this
process's CPU time. The first drawing also imports matplotlib; each other time is a median.
"""

import argparse
import statistics
import time
from pathlib import Path

import torch

from lamaudit import report, score
from lamaudit.data.worlds import simulate

COUNTS, REPEATS = (1, 3, 50), 5


def load(path):
    """A model that mixes less of the nuisance into the action, the later its step."""
    nuisance = 3 / int(Path(path).read_text())
    return lambda a, b: torch.tanh((b - a)[:, :4] + nuisance * (b - a)[:, 4:8])


def scored(folder, count):
    out = folder / f"of_{count}"
    if not (out / "report.json").exists():
        files = [folder / f"step={step}.pt" for step in range(1, count + 1)]
        for step, file in enumerate(files, start=1):
            file.write_text(str(step))
        data = simulate(recordings=40, frames=30).dataset
        settings = {"held_out": True, "workers": 1, "page": False}
        score(data, model=load, checkpoint=files, out=out, **settings)
    return out


def seconds(folder):
    start = time.process_time()
    report(folder)
    return time.process_time() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    folder.mkdir(parents=True, exist_ok=True)
    folders = [scored(folder, count) for count in COUNTS]
    print(f"1 checkpoint, the first time: {seconds(folders[0]):.2f} s")
    rounds = [list(map(seconds, folders)) for _ in range(REPEATS)]
    medians = dict(zip(COUNTS, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    print(*(f"{count}: {median:.2f} s" for count, median in medians.items()), sep="\n")
    print(f"50 over 3: {medians[50] / medians[3]:.2f}")
