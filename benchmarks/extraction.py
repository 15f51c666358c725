"""Extraction time against the encoder's own time.

    python benchmarks/extraction.py DATA [--gap 10] [--encoder facebook/dinov2-small]

Both sides run on one thread in this process, with the same loaded model. Extraction is everything
from the data set to its table of features, into an empty cache: decoding, resizing, hashing,
encoding and storing. The encoder's own time is that spent inside its forward passes, measured in
the same run, so that a machine whose speed drifts affects both alike. Loading the weights is
timed apart, since it does not grow with the data.
"""

import argparse
import resource
import tempfile
import time
from contextlib import contextmanager
from dataclasses import replace
from unittest import mock

import numpy as np

from lamaudit.core.settings import resolve
from lamaudit.data.load import load_dataset
from lamaudit.features import encoding
from lamaudit.features.extract import with_features
from lamaudit.features.settings import DEFAULT_ENCODER, ExtractSettings

TARGET = 1.15


class Stopwatch:
    """Wall-clock and CPU seconds, summed over its uses."""

    def __init__(self):
        self.seconds = np.zeros(2)

    @contextmanager
    def running(self):
        self.seconds -= time.perf_counter(), time.process_time()
        yield
        self.seconds += time.perf_counter(), time.process_time()


def measure(data, **given):
    """The number of states, and the seconds of each part."""
    watches = {name: Stopwatch() for name in ("open", "cold", "load", "encoder", "cached")}
    load, timed = encoding.loaded, {}

    def load_timed(*key):
        if key not in timed:
            with watches["load"].running():
                model = load(*key)
            timed[key] = replace(model, encode=watches["encoder"].running()(model.encode))
        return timed[key]

    with tempfile.TemporaryDirectory() as cache, mock.patch.object(encoding, "loaded", load_timed):
        settings = resolve(ExtractSettings, {**given, "cache_dir": cache, "workers": 1})
        with watches["open"].running():
            dataset = load_dataset(data, settings)
        for run in ("cold", "cached"):
            with watches[run].running():
                with_features(dataset, settings, settings)
    return len(dataset.state_frame), {name: watch.seconds for name, watch in watches.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("data")
    parser.add_argument("--gap", default=10)
    parser.add_argument("--max-recordings", default=12)
    parser.add_argument("--encoder", default=DEFAULT_ENCODER)
    parser.add_argument("--device", default="cpu")
    given = vars(parser.parse_args())
    states, seconds = measure(given.pop("data"), **given)
    extraction = seconds["cold"] - seconds["load"]
    print(f"{given['encoder']}, {states} states, {given['device']}\n{'':34}    wall     CPU")
    for name, (wall, cpu) in {
        "opening the data set, s": seconds["open"],
        "importing and loading the model, s": seconds["load"],
        "extraction, s": extraction,
        "the encoder's own time, s": seconds["encoder"],
        "a second, cached extraction, s": seconds["cached"],
        f"ratio (target: at most {TARGET})": extraction / seconds["encoder"],
        "ratio, with loading counted": seconds["cold"] / seconds["encoder"],
    }.items():
        print(f"{name:34}{wall:8.2f}{cpu:8.2f}")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.2f} GB")


if __name__ == "__main__":
    main()
