"""CPU time and memory of reading features files, and of reading frames from a long video.

Run: python benchmarks/reading.py
"""

import resource
import tempfile
import time
import tracemalloc
from pathlib import Path

import av
import numpy as np

from lamaudit.data.load import load_dataset
from lamaudit.data.media.video import VideoTrack

WIDTH = 128


def features_file(path, transitions, length):
    shape = (transitions // length, length + 1, WIDTH)
    states = np.random.default_rng(0).random(shape, np.float32)
    recording = np.repeat(np.arange(len(states)), length)
    pre, post = (part.reshape(-1, WIDTH) for part in (states[:, :-1], states[:, 1:]))
    np.savez(path, pre=pre, post=post, recording=recording)


def time_features(folder):
    print(f"transitions  per recording  CPU s  peak heap MB  file MB  ({WIDTH} float32 features)")
    for transitions, length in ((10**5, 100), (10**6, 100), (10**6, 10**6)):
        path = folder / "features.npz"
        features_file(path, transitions, length)
        tracemalloc.start()
        load_dataset(path)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        start = time.process_time()
        load_dataset(path)
        seconds, size = time.process_time() - start, path.stat().st_size
        print(f"{transitions:11} {length:14} {seconds:6.1f} {peak / 1e6:13.0f} {size / 1e6:8.0f}")


def long_video(path, frames):
    noise = np.random.default_rng(0).integers(0, 256, (240, 320, 3), np.uint8)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 30, options={"g": "30", "preset": "ultrafast"})
        stream.height, stream.width = noise.shape[:2]
        for number in range(frames):
            frame = av.VideoFrame.from_ndarray(np.roll(noise // 8, number, axis=1), format="rgb24")
            container.mux(stream.encode(frame))
        container.mux(stream.encode())


def time_video(folder, frames=6000):
    long_video(folder / "long.mp4", frames)
    track = VideoTrack(folder / "long.mp4", frames)
    for wanted in (range(15, frames, 300), range(frames)):
        start = time.process_time()
        count = sum(1 for _ in track.read(wanted))
        seconds = time.process_time() - start
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
        print(f"{count} of {frames} frames: {seconds:.2f} CPU s, process peak {peak:.0f} MB")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        time_video(Path(scratch))
        time_features(Path(scratch))
