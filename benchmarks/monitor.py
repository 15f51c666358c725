"""The time of a Monitor's call, against the time inside the model's own calls.

    python benchmarks/monitor.py FEATURES [--frames RECORDINGS --gap N]

The clock is this process's CPU time on one thread, so that other work on the machine does not
count.
"""

import argparse
import time
from collections import Counter

import torch
from torch import nn

import lamaudit
from lamaudit.jobs.devices import one_thread

# Outside the model, whose attributes a Monitor puts back after a call.
SPENT = Counter()


class Timed(nn.Module):
    def __init__(self, network, pixels=None):
        super().__init__()
        self.network, self.pixels = network, pixels

    def forward(self, source, target):
        start = time.process_time()
        code = self.network(torch.cat([source, target], dim=1))
        SPENT.update(seconds=time.process_time() - start, pairs=len(code))
        return code


def mlp(code):
    return Timed(nn.Sequential(nn.LazyLinear(256), nn.GELU(), nn.Linear(256, code)))


def convolutional(side):
    layers = [part for _ in range(3) for part in (nn.LazyConv2d(32, 4, 2), nn.GELU())]
    network = nn.Sequential(*layers, nn.Flatten(), nn.LazyLinear(32))
    return Timed(network, lamaudit.Pixels((side, side)))


def measure(name, monitor, model):
    monitor(model)
    SPENT.clear()
    start = time.process_time()
    monitor(model)
    whole = time.process_time() - start
    print(f"| {name} | {SPENT['pairs']:,} | {SPENT['seconds']:.2f} | {whole:.2f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features")
    parser.add_argument("--frames")
    parser.add_argument("--gap", type=int, default=5)
    given = parser.parse_args()
    print("| Model | Pairs | In the model (s) | A call (s) |\n|---|--:|--:|--:|")
    with one_thread():
        on_features = lamaudit.Monitor(given.features)
        for width in (32, 256, 8192):
            measure(f"MLP, code of {width:,}", on_features, mlp(width))
        if given.frames:
            on_frames = lamaudit.Monitor(given.frames, gap=given.gap, workers=1)
            measure("Convolutional, 64 pixels", on_frames, convolutional(64))
