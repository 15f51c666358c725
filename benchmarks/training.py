"""Time the default grid under lamaudit's trainer and under a plain PyTorch loop, in one run.

python benchmarks/training.py [--steps 3000] [--widths 384 1024] [--device cuda]
"""

import argparse
import tempfile
import time
from functools import partial
from itertools import product

import numpy as np
import torch
from plain_loop import PlainModel, train_plain
from torch.utils.flop_counter import FlopCounterMode

from lamaudit.core.store import Entry, Store
from lamaudit.data.worlds import simulate
from lamaudit.jobs.run import Job, run_jobs
from lamaudit.jobs.settings import ExecutionSettings, devices
from lamaudit.models.examples import TrainingRun, batch_order, training_examples
from lamaudit.models.reference.scaling import fit_scaling
from lamaudit.models.reference.trainer import train
from lamaudit.models.settings import StackSpec, TrainingSettings
from lamaudit.pairing.pairings import PAIRINGS, Pairings
from lamaudit.sources.reference_cost import cell_seconds

ARMS = list(product(("learned", "fixed"), ("unconstrained", "algebra")))
SIDE = 1024


def finish(device):
    if device.startswith("cuda"):
        torch.cuda.synchronize(device)


def in_workers(works, execution):
    """Run (cost, warm_up, work) in the product's pool; seconds from first start to last end."""

    def timed(warm_up, work, store, missing, device):
        warm_up(device=device)
        start = time.time()
        work(device=device)
        finish(device)
        yield missing[0], Entry(meta={"span": [start, time.time()]})

    jobs = [
        Job((f"timed/{number}",), str(number), partial(timed, warm_up, work), cost)
        for number, (cost, warm_up, work) in enumerate(works)
    ]
    with tempfile.TemporaryDirectory() as folder:
        store = Store(folder)
        if failed := run_jobs(jobs, store, execution, "Timing"):
            raise SystemExit(next(iter(failed.values())))
        starts, ends = zip(*(store.read(job.keys[0]).meta["span"] for job in jobs), strict=True)
    return max(ends) - min(starts)


def multiply(times, device):
    import torch

    matrix = torch.ones(SIDE, SIDE, device=device)
    for _ in range(times):
        matrix @ matrix


def product_rate(execution):
    """Float32 operations a second in large matrix products, with every worker busy."""
    works = [(1, partial(multiply, 2), partial(multiply, 20))] * (8 * len(devices(execution)))
    return len(works) * 20 * 2 * SIDE**3 / in_workers(works, execution)


def time_plain(tables, runs, steps, device):
    start = time.time()
    for (state, objective), run in product(ARMS, runs):
        order = np.stack(list(batch_order(len(run.examples.pair), steps, 256, run.seed)))
        arrays = [
            torch.from_numpy(a).to(device) for a in (tables[state], run.examples.triple, order)
        ]
        model = PlainModel(tables[state].shape[1], state == "learned").to(device)
        train_plain(model, *arrays, constrained=objective == "algebra")
    finish(device)
    return time.time() - start


def time_ours(tables, runs, steps, execution, cuda_graphs):
    """Seconds for the grid, and the operations in the matrix products that it really does."""
    size = 1 if devices(execution)[0] == "cpu" else len(runs)
    works, operations = [], 0
    for state, objective in ARMS:
        full, brief = (
            StackSpec("additive", state, objective, TrainingSettings(steps=count))
            for count in (steps, 1)
        )
        for first in range(0, len(runs), size):
            stack = (runs[first : first + size], tables[state])
            with FlopCounterMode(display=False) as counter:
                train(brief, *stack)
            operations += steps * counter.get_total_flops()
            work = partial(train, full, *stack, cuda_graphs=cuda_graphs)
            cost = cell_seconds(full, tables[state].shape[1])
            works.append((cost, partial(train, brief, *stack), work))
    return in_workers(works, execution), operations


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--widths", type=int, nargs="+", default=[384, 1024])
    parser.add_argument("--device", default="auto")
    parser.add_argument("--cuda-graphs", action="store_true")
    asked = parser.parse_args()
    execution = ExecutionSettings(device=asked.device)
    device, rate = devices(execution)[0], product_rate(execution)
    print(f"Matrix products on {', '.join(devices(execution))}: {rate / 1e9:.0f} GFLOP/s")
    print("| Width | Plain loop | lamaudit | Speed-up | Share of the matrix-product rate |")
    print("|---|---|---|---|---|")
    for width in asked.widths:
        dataset = simulate(controllable=width // 2, nuisance=width // 2).dataset
        pairings = Pairings(dataset)
        runs = [
            TrainingRun(seed, training_examples(pairings, pairing, seed))
            for seed, pairing in product(range(6), PAIRINGS)
        ]
        tables = {
            state: fit_scaling(dataset, state, 64).apply(dataset.features)
            for state in ("learned", "fixed")
        }
        time_plain(tables, runs[:1], 3, device)
        plain = time_plain(tables, runs, asked.steps, device)
        ours, operations = time_ours(tables, runs, asked.steps, execution, asked.cuda_graphs)
        share = operations / ours / rate
        print(f"| {width} | {plain:.1f} s | {ours:.1f} s | {plain / ours:.2f} | {share:.0%} |")


if __name__ == "__main__":
    main()
