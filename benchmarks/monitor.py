"""The time of a Monitor's call, against the time inside the model's own calls.

    python benchmarks/monitor.py FEATURES [--frames RECORDINGS --gap N]

A call may take 1.5 times the model's time, plus a second. The clock is this process's CPU time on
one thread, so that other work on the machine does not count.
"""

import argparse
import time

import torch
from torch import nn

import lamaudit
from lamaudit.jobs.devices import one_thread


class Timed(nn.Module):
    def __init__(self, network, pixels=None):
        super().__init__()
        self.network, self.pixels, self.seconds, self.pairs = network, pixels, 0.0, 0

    def forward(self, source, target):
        start = time.process_time()
        code = self.network(torch.cat([source, target], dim=1))
        self.seconds += time.process_time() - start
        self.pairs += len(code)
        return code


def mlp(code):
    return Timed(nn.Sequential(nn.LazyLinear(256), nn.GELU(), nn.Linear(256, code)))


def convolutional(side):
    layers = [part for _ in range(3) for part in (nn.LazyConv2d(32, 4, 2), nn.GELU())]
    network = nn.Sequential(*layers, nn.Flatten(), nn.LazyLinear(32))
    return Timed(network, lamaudit.Pixels((side, side)))


def measure(name, monitor, model, calls=3):
    monitor(model)
    model.seconds, model.pairs, start = 0.0, 0, time.process_time()
    for _ in range(calls):
        monitor(model)
    whole, own = (time.process_time() - start) / calls, model.seconds / calls
    print(f"| {name} | {model.pairs // calls:,} | {own:.2f} | {whole:.2f} | {1.5 * own + 1:.2f} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("features")
    parser.add_argument("--frames")
    parser.add_argument("--gap", type=int, default=5)
    given = parser.parse_args()
    print("| Model | Pairs | In the model (s) | A call (s) | Allowed (s) |\n|---|--:|--:|--:|--:|")
    with one_thread():
        on_features = lamaudit.Monitor(given.features)
        for width in (32, 256, 8192):
            measure(f"MLP, code of {width:,}", on_features, mlp(width))
        if given.frames:
            on_frames = lamaudit.Monitor(given.frames, gap=given.gap, workers=1)
            measure("Convolutional, 64 pixels", on_frames, convolutional(64))
