"""The memory, disk and time that wide codes take, on each route that has them.

    python benchmarks/wide_codes.py score|recipe|plan FOLDER

It audits 600 transitions whose codes are 256 tokens of 1,024 numbers, in this process, with the
address space limited to 6 GB. FOLDER needs 8 GB of disk.
"""

import argparse
import resource
import time
from pathlib import Path

import torch

import lamaudit
from lamaudit.data.worlds import simulate

TOKENS, WIDTH = 256, 1024
GAINS = torch.randn(TOKENS, WIDTH, generator=torch.Generator().manual_seed(0))


def model(source, target):
    return torch.tanh(target - source).repeat(1, WIDTH // source.shape[1])[:, None] * GAINS


def recipe(data, objective, seed):
    return model


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("route", choices=["score", "recipe", "plan"])
    parser.add_argument("folder", type=Path)
    given = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_AS, (6 * 10**9, 6 * 10**9))
    data, shared = simulate(recordings=30, frames=21).dataset, {"out": given.folder, "workers": 1}
    if given.route == "score":
        results = lamaudit.score(data, model=model, **shared)
    elif given.route == "recipe":
        results = lamaudit.run(data, recipe=recipe, seeds=1, questions="certificate", **shared)
    else:
        lamaudit.plan(data, queries_only=True, **shared).cell("given").encode(model)
        results = lamaudit.collect(given.folder, workers=1)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    disk = sum(path.stat().st_size for path in given.folder.rglob("*") if path.is_file())
    print(f"{len(results.failures)} failures, {time.process_time():.0f} CPU-seconds")
    print(f"{peak / 1e9:.2f} GB of memory at the peak, {disk / 1e9:.2f} GB of disk")


if __name__ == "__main__":
    main()
