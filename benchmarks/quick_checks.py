"""How often the quick checks refuse a sound model, and how often they miss a faulty one.

python benchmarks/quick_checks.py [SEEDS]

The networks have random weights, and see frames of the pixel world.
"""

import sys
from collections import Counter
from itertools import product

import torch
from torch import nn

import lamaudit
from lamaudit.data.load import load_dataset
from lamaudit.data.settings import DataSettings
from lamaudit.models.observations import observations
from lamaudit.sources.encoding import PairEncoder

PRECISIONS = ("float32", "bfloat16", "autocast")
CODES = ("continuous", "quantised", "tokens")
FAULTS = (None, "sampling", "batch statistics", "attention across the batch")


class Network(nn.Module):
    """A small vision transformer, whose code is the difference of two frames' tokens."""

    def __init__(self, precision, code, fault):
        super().__init__()
        self.autocasts, self.code, self.fault = precision == "autocast", code, fault
        self.patches = nn.Conv2d(3, 32, 8, stride=8)
        self.norm = nn.BatchNorm2d(32, track_running_stats=fault != "batch statistics")
        layer = nn.TransformerEncoderLayer(32, 4, 64, batch_first=fault != FAULTS[-1])
        self.layers = nn.TransformerEncoder(layer, 4, enable_nested_tensor=False)
        self.codebook = nn.Parameter(torch.randn(64, 32))
        self.to(torch.bfloat16 if precision == "bfloat16" else torch.float32)

    def see(self, frames):
        return self.layers(self.norm(self.patches(frames)).flatten(2).mT)

    def forward(self, source, target):
        with torch.autocast("cpu", torch.bfloat16, enabled=self.autocasts):
            change = self.see(target) - self.see(source)
            if self.fault == "sampling":
                change = change + 0.01 * torch.randn_like(change)
            ids = (change @ self.codebook.T).argmax(dim=-1)
        return {"continuous": change, "quantised": self.codebook[ids], "tokens": ids}[self.code]


def main(seeds=5):
    dataset = load_dataset("pixel-world", DataSettings(max_recordings=8))
    frames, _ = observations(dataset, lamaudit.Pixels((16, 16)))
    pairs, refused = dataset.pairs(torch.arange(len(dataset.source)).numpy()), Counter()
    for seed, precision, code, fault in product(range(int(seeds)), PRECISIONS, CODES, FAULTS):
        torch.manual_seed(seed)
        found = PairEncoder(Network(precision, code, fault), frames).fault(pairs[seed:])
        refused[fault, precision] += found is not None
    for fault in FAULTS:
        counts = ", ".join(f"{name} {refused[fault, name]}" for name in PRECISIONS)
        print(f"{fault or 'sound'}: refused {counts}, of {int(seeds) * len(CODES)} each")


if __name__ == "__main__":
    main(*sys.argv[1:])
