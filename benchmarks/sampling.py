"""What `score` costs as the data grows tenfold past its sample, and what a repeat costs.

    python benchmarks/sampling.py [--kinds short long folders videos hdf5 zarr lerobot]

Each command runs in a process of its own, with one worker and an empty cache, and draws no page.
The times are CPU seconds. `short` and `long` are features files; the others have small frames.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

SIDE, FRAMES = 32, 40
RECORDINGS = {"short": 10_000, "long": 5}
FILMED = ("folders", "videos", "hdf5", "zarr", "lerobot")


def write_features(path, recordings, length, width=64):
    steps = np.random.default_rng(0).standard_normal((recordings, length + 1, width), np.float32)
    states = np.cumsum(steps, axis=1)
    pre, post = states[:, :-1].reshape(-1, width), states[:, 1:].reshape(-1, width)
    names = np.repeat([f"r{number}" for number in range(recordings)], length)
    np.savez(path, pre=pre, post=post, recording=names, action=post[:, :4] - pre[:, :4])


def episode(number):
    """Frames of 4 x 4 cells whose colours walk at random, and two of the steps as the action."""
    rng = np.random.default_rng(number)
    walk = 128 + 30 * rng.normal(size=(4, 4, 3)) + 4 * rng.normal(size=(FRAMES, 4, 4, 3)).cumsum(0)
    frames = walk.clip(0, 255).astype(np.uint8).repeat(SIDE // 4, 1).repeat(SIDE // 4, 2)
    return frames, np.diff(walk[:, 0, :2, 0], axis=0, append=walk[-1:, 0, :2, 0])


def write_video(path, frames):
    import av

    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream("mpeg4", 10, options={"g": "10"})
        stream.height = stream.width = SIDE
        stream.codec_context.thread_count = 1
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        container.mux(stream.encode())


def write_filmed(kind, root, count):
    import h5py
    import pyarrow as pa
    import pyarrow.parquet as pq
    import zarr
    from PIL import Image

    root.mkdir()
    if kind == "zarr":
        store, parts = (
            zarr.open_group(str(root), mode="w"),
            zip(*map(episode, range(count)), strict=True),
        )
        frames, store["data/action"] = map(np.concatenate, parts)
        chunks = (FRAMES, SIDE, SIDE, 3)
        zarr.array(frames, chunks=chunks, store=str(root / "data/img"))
        store["meta/episode_ends"] = FRAMES * np.arange(1, count + 1)
        return
    if kind == "lerobot":
        (root / "meta").mkdir()
        (root / "data/chunk-000").mkdir(parents=True)
        (root / "meta/info.json").write_text(json.dumps({"codebase_version": "v2.1", "fps": 10}))
    for number, (frames, actions) in enumerate(map(episode, range(count))):
        name = f"episode_{number:06d}"
        if kind == "folders":
            (root / name).mkdir()
            for at, frame in enumerate(frames):
                Image.fromarray(frame).save(root / name / f"{at:04}.bmp")
        elif kind == "videos":
            write_video(root / f"{name}.mp4", frames)
        elif kind == "hdf5":
            with h5py.File(root / f"task_{number // 50}.hdf5", "a") as file:
                file[f"data/demo_{number}/obs/image"] = frames
                file[f"data/demo_{number}/actions"] = actions
        else:
            write_video(root / f"videos/chunk-000/observation.images.top/{name}.mp4", frames)
            rows = {"frame_index": range(FRAMES), "action": actions.tolist()}
            pq.write_table(pa.table(rows), root / f"data/chunk-000/{name}.parquet")


def write(kind, folder, times):
    if kind in FILMED:
        write_filmed(kind, folder / "data", 300 * times)
        return folder / "data"
    write_features(folder / "data.npz", RECORDINGS[kind] * times, 4 if kind == "short" else 20_000)
    return folder / "data.npz"


def score(data):
    """Run the command twice in this process, and print what each run took."""
    from scale import peak_bytes

    import lamaudit

    counts, opened = Counter(), Counter()

    def model(source, target):
        counts["pairs"] += len(source)
        return (target - source)[..., ::8, ::8].flatten(1) if source.ndim > 2 else target - source

    def count_opens(event, arguments):
        if event == "open" and str(arguments[0]).endswith(".bmp"):
            opened[str(arguments[0])] += 1

    sys.addaudithook(count_opens)
    given = {"held_out": True, "workers": 1, "page": False, "out": data.with_name("out")}
    if data.is_dir():
        model.pixels, given["gap"] = lamaudit.Pixels((SIDE, SIDE)), 1
    lamaudit.score(data, model=model, **given)
    first = {"seconds": time.process_time(), "peak": peak_bytes(), **counts}
    first |= {"opens": opened.total(), "images": len(opened)}
    opened.clear()
    lamaudit.score(data, model=model, **given)
    print(
        json.dumps(
            {
                **first,
                "again": time.process_time() - first["seconds"],
                "opens_again": opened.total(),
            }
        )
    )


def measured(kind, times):
    with tempfile.TemporaryDirectory() as name:
        data, cache = write(kind, Path(name), times), Path(name, "cache")
        words, variables = (
            [sys.executable, __file__, "--score", data],
            {"LAMAUDIT_CACHE": str(cache)},
        )
        done = subprocess.run(words, stdout=subprocess.PIPE, check=True, env=os.environ | variables)
        stored = sum(file.stat().st_size for file in cache.rglob("*") if file.is_file())
    return {**json.loads(done.stdout), "cache": stored}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="+", default=[*RECORDINGS, *FILMED])
    parser.add_argument("--score", type=Path, help=argparse.SUPPRESS)
    asked = parser.parse_args()
    if asked.score:
        return score(asked.score)
    print(
        "| Data | Seconds | Ratio | Peak MB | Cache MB | Repeat, s | Pairs |\n" + "|---" * 7 + "|"
    )
    for kind in asked.kinds:
        one, ten = measured(kind, 1), measured(kind, 10)

        def both(key, unit=1, digits=0, one=one, ten=ten):
            return f"{one[key] / unit:,.{digits}f}, {ten[key] / unit:,.{digits}f}"

        cells = [kind, both("seconds", 1, 1), f"{ten['seconds'] / one['seconds']:.2f}"]
        cells += [both("peak", 1e6), both("cache", 1e6), both("again", 1, 1), both("pairs")]
        print(f"| {' | '.join(cells)} |", flush=True)
        if ten["images"]:
            print("{images:,} images opened {opens:,} times; {opens_again} again".format(**ten))


if __name__ == "__main__":
    main()
