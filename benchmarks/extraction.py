"""Extraction time against the encoder's own time, and against decoding alone.

    python benchmarks/extraction.py DATA [--gap 10] [--encoder facebook/dinov2-small]
    python benchmarks/extraction.py DATA --stand-in 2 5 10

One worker runs in this process. Extraction is everything from the data set to its table of
features, into an empty cache: decoding, resizing, hashing, encoding and storing. The encoder's own
time is that spent inside its forward passes, measured in the same run, so that a machine whose
speed drifts affects both alike. Loading the weights is timed apart, since it does not grow with
the data.

A stand-in takes DINOv2's input in batches of 64, and sleeps for the given milliseconds a frame, as
a host does that waits for a GPU. It shows how well decoding overlaps with a device.
"""

import argparse
import resource
import tempfile
import time
from contextlib import contextmanager
from dataclasses import dataclass, replace
from unittest import mock

import numpy as np

from lamaudit.core.settings import resolve
from lamaudit.data.load import load_dataset
from lamaudit.features import encoding, extract
from lamaudit.features.encoders.preprocessing import Preprocessing
from lamaudit.features.encoders.protocol import Loaded
from lamaudit.features.extract import with_features
from lamaudit.features.settings import DEFAULT_ENCODER, ExtractSettings
from lamaudit.jobs.devices import available_cpus

TARGET = 1.15
OVERLAP_TARGET = 1.2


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
            dataset = load_dataset(data, settings.reading)
        for run in ("cold", "cached"):
            with watches[run].running():
                with_features(dataset, settings.features, settings.execution)
    return len(dataset.state_frame), {name: watch.seconds for name, watch in watches.items()}


@dataclass(frozen=True)
class StandIn:
    """An encoder that uses no core."""

    seconds_a_frame: float
    label = identity = "stand-in"
    clip_length, files, cached_as = 1, (), "stand-in"

    def load(self, device):
        def encode(clips):
            time.sleep(self.seconds_a_frame * len(clips))
            return clips[:, 0, 0, :128].reshape(len(clips), -1).astype(np.float32)

        return Loaded(Preprocessing(256, 224, "bicubic"), encode, batch=64)


def stand_in_seconds(dataset, milliseconds, threads):
    """The wall time of one extraction, with this many threads decoding (0: the model's own)."""
    with (
        tempfile.TemporaryDirectory() as cache,
        mock.patch.object(extract, "choose_encoders", return_value=[StandIn(milliseconds / 1e3)]),
        mock.patch.object(encoding, "spare_cores", return_value=threads),
        (watch := Stopwatch()).running(),
    ):
        settings = resolve(ExtractSettings, {"cache_dir": cache, "workers": 1, "device": "cpu"})
        with_features(dataset, settings.features, settings.execution)
    return watch.seconds[0]


def show_overlap(data, speeds, **given):
    dataset, cores = load_dataset(data, resolve(ExtractSettings, given).reading), available_cpus()
    frames = len(dataset.state_frame) * len(dataset.frames.cameras)
    stand_in_seconds(dataset, 0, cores)  # Reads the videos' indices.
    print(f"{frames} frames, {cores} cores; target: a ratio of at most {OVERLAP_TARGET}")
    print("ms a frame  model alone  decoding alone  in line  overlapped  ratio")
    for speed in speeds:
        model, decoding = frames * speed / 1e3, stand_in_seconds(dataset, 0, cores)
        in_line, both = (stand_in_seconds(dataset, speed, threads) for threads in (0, cores))
        ratio = both / max(model, decoding)
        print(f"{speed:10g}{model:13.2f}{decoding:16.2f}{in_line:9.2f}{both:12.2f}{ratio:7.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.split("\n")[0])
    parser.add_argument("data")
    parser.add_argument("--gap", default=10)
    parser.add_argument("--max-recordings", default=12)
    parser.add_argument("--encoder", default=DEFAULT_ENCODER)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--stand-in", type=float, nargs="+", metavar="MS")
    given = vars(parser.parse_args())
    if speeds := given.pop("stand_in"):
        show_overlap(given.pop("data"), speeds, **given)
        return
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
