"""The time of a Monitor's call, against the time inside the model's own calls.

    python benchmarks/monitor.py FEATURES [--max-pairs N] [--frames RECORDINGS --gap N]

Each time is the median of three calls after a first. Run it on a machine that does nothing else.
"""

import argparse
import time
from collections import Counter

import torch
from torch import nn

import lamaudit

# Outside the model, whose attributes a Monitor puts back after a call.
SPENT = Counter()


class Timed(nn.Module):
    def __init__(self, network, pixels=None):
        super().__init__()
        self.network, self.pixels = network, pixels

    def forward(self, source, target):
        start = time.perf_counter()
        code = self.network(torch.cat([source, target], dim=1))
        SPENT.update(seconds=time.perf_counter() - start, pairs=len(code))
        return code


def mlp(code):
    return Timed(nn.Sequential(nn.LazyLinear(256), nn.GELU(), nn.Linear(256, code)))


def convolutional(side):
    layers = [part for _ in range(3) for part in (nn.LazyConv2d(32, 4, 2), nn.GELU())]
    network = nn.Sequential(*layers, nn.Flatten(), nn.LazyLinear(32))
    return Timed(network, lamaudit.Pixels((side, side)))


def measure(name, monitor, model):
    monitor(model)
    calls = []
    for _ in range(3):
        SPENT.clear()
        start = time.perf_counter()
        monitor(model)
        calls.append((time.perf_counter() - start, SPENT["seconds"]))
    whole, own = sorted(calls)[1]
    print(f"| {name} | {SPENT['pairs']:,} | {own:.2f} | {whole:.2f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features")
    parser.add_argument("--frames")
    parser.add_argument("--gap", type=int, default=5)
    parser.add_argument("--max-pairs", type=int, default=5000)
    given = parser.parse_args()
    print("| Model | Pairs | In the model (s) | A call (s) |\n|---|--:|--:|--:|")
    on_features = lamaudit.Monitor(given.features, max_pairs=given.max_pairs)
    for width in (32, 256, 8192):
        measure(f"MLP, code of {width:,}", on_features, mlp(width))
    if given.frames:
        on_frames = lamaudit.Monitor(given.frames, gap=given.gap, max_pairs=given.max_pairs)
        measure("Convolutional, 64 pixels", on_frames, convolutional(64))
