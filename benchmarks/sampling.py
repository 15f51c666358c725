"""What `score` costs as the data grows tenfold past its sample, and what a repeat costs.

    python benchmarks/sampling.py [--kinds short folders rlds ...] [--data FOLDER]

Each command runs in a process of its own, with one worker and an empty cache, and draws no page.
The times are CPU seconds. `short`, `long`, `compressed` and `parquet` are features files; the
others have small frames. `--data` keeps the data that is written, for the next time.
"""

import argparse
import io
import json
import os
import struct
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np

SIDE, FRAMES = 32, 40
SHAPES = {
    "short": (10_000, 4),
    "long": (5, 20_000),
    "compressed": (400, 100),
    "parquet": (400, 100),
}
FILMED = ("folders", "videos", "hdf5", "zarr", "lerobot", "rlds", "python")


def write_features(kind, folder, recordings, length, width=64):
    steps = np.random.default_rng(0).standard_normal((recordings, length + 1, width), np.float32)
    states = np.cumsum(steps, axis=1)
    pre, post = states[:, :-1].reshape(-1, width), states[:, 1:].reshape(-1, width)
    names = np.repeat([f"r{number}" for number in range(recordings)], length)
    arrays = {"pre": pre, "post": post, "action": post[:, :4] - pre[:, :4]}
    if kind != "parquet":
        save = np.savez_compressed if kind == "compressed" else np.savez
        return save(folder / "data.npz", **arrays, recording=names)
    import pyarrow as pa
    import pyarrow.parquet as pq

    lists = {k: pa.FixedSizeListArray.from_arrays(v.ravel(), v.shape[1]) for k, v in arrays.items()}
    return pq.write_table(pa.table({**lists, "recording": names}), folder / "data.parquet")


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


def field(number, content):
    """A field of a protocol buffer that holds bytes."""
    size, length = len(content), bytearray()
    while size > 127:
        length.append(size & 127 | 128)
        size >>= 7
    return bytes([number << 3 | 2, *length, size]) + content


def write_rlds(root, count):
    from PIL import Image

    from lamaudit.data.containers.tfrecord import _masked_checksum

    action = {"tensor": {"dtype": "float32", "shape": {"dimensions": ["2"]}}}
    step = {"featuresDict": {"features": {"image": {"image": {}}, "action": action}}}
    steps = {"steps": {"sequence": {"feature": step}}}
    (root / "features.json").write_text(json.dumps({"featuresDict": {"features": steps}}))
    (root / "dataset_info.json").write_text("{}")
    for number, (frames, actions) in enumerate(map(episode, range(count))):
        images = [io.BytesIO() for _ in frames]
        for frame, image in zip(frames, images, strict=True):
            Image.fromarray(frame).save(image, "JPEG")
        features = {
            b"steps/image": field(1, b"".join(field(1, image.getvalue()) for image in images)),
            b"steps/action": field(2, field(1, actions.astype("<f4").tobytes())),
        }
        entries = (field(1, field(1, key) + field(2, value)) for key, value in features.items())
        record = field(1, b"".join(entries))
        with (root / f"set-train.tfrecord-{number // 50:05}-of-{count // 50:05}").open(
            "ab"
        ) as file:
            for part in (struct.pack("<Q", len(record)), record):
                file.write(part + struct.pack("<I", _masked_checksum(part)))


def write_filmed(kind, root, count):
    import h5py
    import pyarrow as pa
    import pyarrow.parquet as pq
    import zarr
    from PIL import Image

    root.mkdir()
    if kind == "python":
        (root / "count").write_text(str(count))
        return
    if kind == "rlds":
        write_rlds(root, count)
        return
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


def written(kind, folder, times):
    if not folder.exists():
        partial = Path(tempfile.mkdtemp(dir=folder.parent))
        if kind in FILMED:
            write_filmed(kind, partial / "data", 300 * times)
        else:
            write_features(kind, partial, SHAPES[kind][0] * times, SHAPES[kind][1])
        partial.rename(folder)
    return next(folder.iterdir())


def score(data, out):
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
    given = {"held_out": True, "workers": 1, "page": False, "out": out}
    if data.is_dir():
        model.pixels, given["gap"] = lamaudit.Pixels((SIDE, SIDE)), 1

    def source():
        if not (data / "count").exists():
            return data
        return ((n, *episode(n), 10) for n in range(int((data / "count").read_text())))

    lamaudit.score(source(), model=model, **given)
    first = {"seconds": time.process_time(), "peak": peak_bytes(), **counts}
    first |= {"opens": opened.total(), "images": len(opened)}
    opened.clear()
    lamaudit.score(source(), model=model, **given)
    print(
        json.dumps(
            {
                **first,
                "again": time.process_time() - first["seconds"],
                "opens_again": opened.total(),
            }
        )
    )


def measured(kind, times, kept):
    with tempfile.TemporaryDirectory() as name:
        data, cache = (
            written(kind, Path(kept or name, f"{kind}-{times}"), times),
            Path(name, "cache"),
        )
        words, variables = (
            [sys.executable, __file__, "--score", data, Path(name, "out")],
            {"LAMAUDIT_CACHE": str(cache)},
        )
        done = subprocess.run(words, stdout=subprocess.PIPE, check=True, env=os.environ | variables)
        stored = sum(file.stat().st_size for file in cache.rglob("*") if file.is_file())
    return {**json.loads(done.stdout), "cache": stored}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kinds", nargs="+", default=[*SHAPES, *FILMED])
    parser.add_argument("--data", type=Path)
    parser.add_argument("--score", type=Path, nargs=2, help=argparse.SUPPRESS)
    asked = parser.parse_args()
    if asked.score:
        return score(*asked.score)
    print(
        "| Data | Seconds | Ratio | Peak MB | Cache MB | Repeat, s | Pairs |\n" + "|---" * 7 + "|"
    )
    for kind in asked.kinds:
        one, ten = measured(kind, 1, asked.data), measured(kind, 10, asked.data)

        def both(key, unit=1, digits=0, one=one, ten=ten):
            return f"{one[key] / unit:,.{digits}f}, {ten[key] / unit:,.{digits}f}"

        cells = [kind, both("seconds", 1, 1), f"{ten['seconds'] / one['seconds']:.2f}"]
        cells += [both("peak", 1e6), both("cache", 1e6), both("again", 1, 1), both("pairs")]
        print(f"| {' | '.join(cells)} |", flush=True)
        if ten["images"]:
            print("{images:,} images opened {opens:,} times; {opens_again} again".format(**ten))


if __name__ == "__main__":
    main()
