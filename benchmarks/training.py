"""Time the default grid under lamaudit's trainer and under a plain PyTorch loop, in one run.

python benchmarks/training.py [--steps 3000] [--widths 384 1024] [--device cuda] [--cpu-time]
"""

import argparse
import tempfile
import time
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import torch
from plain_loop import PlainModel, train_plain
from torch.utils.flop_counter import FlopCounterMode

from lamaudit.audit.settings import AuditSettings
from lamaudit.core.storage.store import Entry, Store
from lamaudit.data.worlds import simulate
from lamaudit.jobs.run import Job, run_jobs
from lamaudit.jobs.settings import devices
from lamaudit.models.examples import TrainingRun, batch_order, training_examples
from lamaudit.models.reference.cost import training_seconds
from lamaudit.models.reference.scaling import fit_scaling
from lamaudit.models.reference.trainer import train
from lamaudit.models.settings import StackSpec, TrainingSettings
from lamaudit.pairing.pairings import PAIRINGS, Pairings
from lamaudit.sources.reference.stacks import split_into_stacks

ARMS = list(product(("learned", "fixed"), ("unconstrained", "algebra")))
SIDE = 1024


def finish(device):
    if device.startswith("cuda"):
        torch.cuda.synchronize(device)


def in_workers(works, execution, cpu_time=False):
    """Run (cost, warm_up, work) in the product's pool; seconds from first start to last end.

    With ``cpu_time``, the CPU seconds of all the work instead.
    """
    clock = time.process_time if cpu_time else time.time

    def timed(warm_up, work, store, missing, device):
        warm_up(device=device)
        start = clock()
        work(device=device)
        finish(device)
        yield missing[0], Entry(meta={"span": [start, clock()]})

    jobs = [
        Job((f"timed/{number}",), str(number), partial(timed, warm_up, work), cost)
        for number, (cost, warm_up, work) in enumerate(works)
    ]
    with tempfile.TemporaryDirectory() as folder:
        store = Store(folder)
        if failed := run_jobs(jobs, store, execution, "Timing"):
            raise SystemExit(next(iter(failed.values())))
        starts, ends = zip(*(store.read(job.keys[0]).meta["span"] for job in jobs), strict=True)
    return sum(ends) - sum(starts) if cpu_time else max(ends) - min(starts)


def multiply(times, device):
    import torch

    matrix = torch.ones(SIDE, SIDE, device=device)
    for _ in range(times):
        matrix @ matrix


def product_rate(execution, cpu_time):
    """Float32 operations a second in large matrix products, with every worker busy."""
    works = [(1, partial(multiply, 2), partial(multiply, 20))] * (8 * len(devices(execution)))
    return len(works) * 20 * 2 * SIDE**3 / in_workers(works, execution, cpu_time)


def time_plain(tables, runs, steps, device, clock=time.time):
    start = clock()
    for (state, objective), run in product(ARMS, runs):
        order = np.stack(list(batch_order(len(run.examples.pair), steps, 256, run.seed)))
        arrays = [
            torch.from_numpy(a).to(device) for a in (tables[state], run.examples.triple, order)
        ]
        model = PlainModel(tables[state].shape[1], state == "learned").to(device)
        train_plain(model, *arrays, constrained=objective == "algebra")
    finish(device)
    return clock() - start


def time_ours(tables, runs, settings, cpu_time):
    """Seconds for the grid, and the operations in the matrix products that it really does."""
    cells = {
        f"{state} {objective} {number}": (state, replace(run, objective=objective))
        for (state, objective), (number, run) in product(ARMS, enumerate(runs))
    }
    full, brief = TrainingSettings(steps=settings.training.steps), TrainingSettings(steps=1)
    specs = {key: StackSpec("additive", s, run.objective, full) for key, (s, run) in cells.items()}
    widths = {state: table.shape[1] for state, table in tables.items()}
    works, operations, device = [], 0, devices(settings.execution)[0]
    for keys in split_into_stacks(specs, widths, settings):
        spec = specs[keys[0]]
        stack = [cells[key][1] for key in keys], tables[spec.state]
        one_step = partial(train, replace(spec, settings=brief), *stack)
        with FlopCounterMode(display=False) as counter:
            one_step()
        operations += settings.training.steps * counter.get_total_flops()
        cost = training_seconds([specs[key] for key in keys], widths[spec.state], device, True)
        work = partial(train, spec, *stack, cuda_graphs=settings.reference.cuda_graphs)
        works.append((cost, one_step, work))
    return in_workers(works, settings.execution, cpu_time), operations


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=3000)
    parser.add_argument("--widths", type=int, nargs="+", default=[384, 1024])
    parser.add_argument("--device", default="auto")
    parser.add_argument("--cuda-graphs", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument(
        "--cpu-time",
        action="store_true",
        help="Compare CPU seconds on one thread: for a busy machine.",
    )
    asked = parser.parse_args()
    clock = time.process_time if asked.cpu_time else time.time
    if asked.cpu_time:
        torch.set_num_threads(1)
    settings = AuditSettings(device=asked.device, steps=asked.steps, cuda_graphs=asked.cuda_graphs)
    execution = settings.execution
    device, rate = devices(execution)[0], product_rate(execution, asked.cpu_time)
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
        plain = time_plain(tables, runs, asked.steps, device, clock)
        ours, operations = time_ours(tables, runs, settings, asked.cpu_time)
        share = operations / ours / rate
        print(f"| {width} | {plain:.1f} s | {ours:.1f} s | {plain / ours:.2f} | {share:.0%} |")


if __name__ == "__main__":
    main()
