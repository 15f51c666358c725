"""Small recordings whose frames carry their own number, in each format."""

import io
import json
import struct
from fractions import Fraction

import av
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL import Image

from lamaudit.data.load import load_dataset
from lamaudit.data.settings import DataSettings


def load(source, **settings):
    return load_dataset(source, DataSettings(**settings))


def codes(dataset):
    return {notice.code for notice in dataset.warnings}


def numbered(number):
    """A frame with 12 stripes that spell the number in binary, under a white band."""
    frame = np.zeros((32, 96, 3), np.uint8)
    frame[:8] = 255
    frame[8:24] = np.repeat([255 * (number >> bit & 1) for bit in range(12)], 8)[None, :, None]
    return frame


def number_of(frame):
    assert frame.shape == (32, 96, 3) and frame.dtype == np.uint8
    assert frame[:6].mean() > 200 > 50 > frame[26:].mean(), "the frame is not upright"
    return sum(int(frame[16, 8 * bit + 4, 0] > 127) << bit for bit in range(12))


def numbered_frames(first, count):
    return np.stack([numbered(number) for number in range(first, first + count)])


def shown(dataset, recording, camera=0):
    """The numbers on the (source, target) frames of a recording's transitions."""
    recording = dataset.recordings.index(recording)
    rows = np.flatnonzero(dataset.recording == recording)
    pairs = dataset.state_frame[np.stack([dataset.source[rows], dataset.target[rows]], 1)]
    wanted = np.unique(pairs).tolist()
    frames = dataset.frames.read(recording, wanted)
    read = {n: number_of(views[camera]) for n, views in zip(wanted, frames, strict=True)}
    return [(read[source], read[target]) for source, target in pairs.tolist()]


def all_shown(dataset):
    """The numbers on the (source, target) frames of every transition."""
    return [pair for name in dataset.recordings for pair in shown(dataset, name)]


def encoded(frame, kind="png", **options):
    stream = io.BytesIO()
    Image.fromarray(np.ascontiguousarray(frame)).save(stream, kind, **options)
    return stream.getvalue()


def write_hdf5(path, arrays, **attributes):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "a") as file:
        file.attrs.update(attributes)
        for key, values in arrays.items():
            file[key] = values
    return path


def write_arrays(path, arrays):
    """An .npz file of named arrays, or an .npy file of one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez_compressed(path, **arrays) if isinstance(arrays, dict) else np.save(path, arrays)
    return path


def write_video(path, count, first=0, fps=10, codec="libx264", times=None, turns=0, **options):
    """``count`` frames numbered from ``first``, or frames with a list of numbers.

    ``times`` are in milliseconds. With ``turns``, frames are stored turned, as by a phone.
    """
    numbers = range(first, first + count) if isinstance(count, int) else count
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate=fps, options={"g": "12", **options})
        stream.height, stream.width = np.rot90(numbered(0), turns).shape[:2]
        stream.pix_fmt, stream.thread_count = "yuv420p", 1
        if times is not None:
            stream.codec_context.time_base = Fraction(1, 1000)
        for place, number in enumerate(numbers):
            image = np.ascontiguousarray(np.rot90(numbered(number), turns))
            frame = av.VideoFrame.from_ndarray(image, format="rgb24")
            frame.pts = place if times is None else int(times[place])
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    if turns:
        _mark_as_turned(path, turns)
    return path


def _mark_as_turned(path, turns):
    """Write the matrix of the MP4 track header (ISO 14496-12), which older PyAV cannot set."""
    content = bytearray(path.read_bytes())
    cos, sin = (round(part(turns * np.pi / 2)) << 16 for part in (np.cos, np.sin))
    struct.pack_into(">5i", content, content.rindex(b"tkhd") + 44, cos, sin, 0, -sin, cos)
    path.write_bytes(content)


def write_frames(folder, count, first=0, pattern="{:06d}.png"):
    """``count`` frames named from 0, or frames with a list of numbers in their names."""
    folder.mkdir(parents=True)
    for place in range(count) if isinstance(count, int) else count:
        Image.fromarray(numbered(first + place)).save(folder / pattern.format(place))


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def write_table(path, columns, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)


def episode_columns(episode, length):
    """The action of a row is (100 * episode + frame, -1): the number on that row's frame."""
    return {
        "episode_index": [episode] * length,
        "frame_index": list(range(length)),
        "action": [[100.0 * episode + frame, -1.0] for frame in range(length)],
    }


def write_lerobot_v2(root, lengths=(9, 12, 10), cameras=("observation.images.top",), **info):
    features = {camera: {"dtype": "video"} for camera in cameras}
    write(
        root / "meta/info.json",
        {"codebase_version": "v2.1", "fps": 10, "features": features, **info},
    )
    rows = [json.dumps({"episode_index": e, "length": n}) for e, n in enumerate(lengths)]
    write(root / "meta/episodes.jsonl", "\n".join(rows))
    for episode, length in enumerate(lengths):
        name = f"episode_{episode:06d}"
        write_table(root / f"data/chunk-000/{name}.parquet", episode_columns(episode, length))
        for place, camera in enumerate(cameras):
            path = root / f"videos/chunk-000/{camera}/{name}.mp4"
            write_video(path, length, 100 * episode + 1000 * place)
    return root


def write_lerobot_v3(root, rows, videos, stretches, video_fps=10, data_files=1):
    """Rows at 10 a second, with one camera.

    ``rows`` holds each episode's columns, ``videos`` the numbers on each video's frames, and
    ``stretches`` what the table says of each episode: its video, and its start and end in seconds.
    """
    write(root / "meta/info.json", {"codebase_version": "v3.0", "fps": 10})
    for file, episodes in enumerate(np.array_split(np.arange(len(rows)), data_files)):
        columns = {key: [value for e in episodes for value in rows[e][key]] for key in rows[0]}
        write_table(root / f"data/chunk-000/file-{file:03d}.parquet", columns)
    for file, numbers in enumerate(videos):
        write_video(root / f"videos/top/chunk-000/file-{file:03d}.mp4", numbers, fps=video_fps)
    names = [f"videos/top/{name}" for name in ("file_index", "from_timestamp", "to_timestamp")]
    table = dict(zip(names, map(list, zip(*stretches, strict=True)), strict=True))
    table["episode_index"] = list(range(len(rows)))
    table["length"] = [len(columns["action"]) for columns in rows]
    table["data/file_index"] = [0] * len(rows)
    write_table(root / "meta/episodes/chunk-000/file-000.parquet", table)
    return root


def chain(lengths, gap=1, width=4, seed=0):
    """The arrays of a features file: random states, with a window starting on each."""
    rng = np.random.default_rng(seed)
    states = [rng.normal(size=(length + gap, width)).astype(np.float32) for length in lengths]
    return {
        "pre": np.concatenate([each[:-gap] for each in states]),
        "post": np.concatenate([each[gap:] for each in states]),
        "recording": np.repeat([f"r{index}" for index in range(len(lengths))], lengths),
    }


def saved(folder, arrays, name="features.npz"):
    np.savez(folder / name, **arrays)
    return folder / name
