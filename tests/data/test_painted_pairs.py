"""Painted frames go in under random layouts, rates and gaps; the right pairs must come out,
with the actions that caused them.
"""

import json
from dataclasses import dataclass

import numpy as np
import pytest
import zarr
from support.recordings import (
    all_shown,
    encoded,
    load,
    numbered,
    write,
    write_arrays,
    write_frames,
    write_hdf5,
    write_lerobot_v3,
    write_table,
    write_video,
)

APART = 200
"""Frame f of episode e is painted with the number 200 e + f."""


@dataclass
class Episode:
    """``length`` steps at 10 a second, filmed ``pace`` times as fast. ``steps`` were logged.

    The action that follows a frame holds that frame's number. No action follows the last frame,
    whose row may hold a ``filler``.
    """

    number: int
    length: int
    steps: np.ndarray
    pace: int
    filler: float | None

    def painted(self, steps):
        return APART * self.number + self.pace * np.asarray(steps)

    @property
    def film(self):
        return [APART * self.number + frame for frame in range(self.pace * self.length)]

    @property
    def frames(self):
        return np.stack([numbered(number) for number in self.painted(self.steps)])

    @property
    def actions(self):
        actions = np.stack([self.painted(self.steps), -self.steps], 1).astype(np.float32)
        if self.filler is not None:
            actions = actions.astype(np.result_type(self.filler))
            actions[-1] = self.filler
        return actions

    def arrivals(self, placeholder):
        """In each row, the action that led to its frame."""
        return np.concatenate([np.full((1, 2), placeholder), self.actions[:-1]])

    def stacks(self, rng):
        """In each row, the last few frames."""
        count, grey, first, newest_first = rng.integers(2, 5), *rng.integers(2, size=3)
        frames = self.frames[..., :1] if grey else self.frames
        ages = range(count) if newest_first else range(count - 1, -1, -1)
        rows = np.concatenate([frames[(self.steps - age).clip(0)] for age in ages], axis=3)
        return np.moveaxis(rows, 3, 1) if first else rows

    def rows(self, rng):
        order = rng.permutation(len(self.steps))
        columns = {"frame_index": self.steps, "timestamp": self.steps / 10, "action": self.actions}
        shuffled = {key: values[order].tolist() for key, values in columns.items()}
        return {"episode_index": [self.number] * len(order), **shuffled}


def joined(episodes, name):
    return np.concatenate([getattr(episode, name) for episode in episodes])


def camera(episode, rng):
    """Pixels, or PNG files as padded strings or padded rows of bytes."""
    files = np.array([encoded(frame) for frame in episode.frames])
    return [episode.frames, files, files.view(np.uint8).reshape(len(files), -1)][rng.integers(3)]


def lerobot_v2(root, episodes, rng):
    write(root / "meta/info.json", {"fps": 10})
    for each in episodes:
        name = f"episode_{each.number:06d}"
        write_table(root / f"data/chunk-000/{name}.parquet", each.rows(rng))
        write_video(root / f"videos/chunk-000/top/{name}.mp4", each.film, fps=10 * each.pace)


def lerobot_v3(root, episodes, rng):
    cut = rng.integers(1, len(episodes))
    files, stretches = (episodes[:cut], episodes[cut:]), []
    for file, members in enumerate(files):
        edges = np.cumsum([0, *(each.length / 10 for each in members)])
        stretches += [(file, edges[n], edges[n + 1]) for n in range(len(members))]
    videos = [joined(members, "film").tolist() for members in files]
    rows = [each.rows(rng) for each in episodes]
    write_lerobot_v3(root, rows, videos, stretches, 10 * episodes[0].pace, data_files=2)


def step_table(root, episodes, rng):
    columns = {
        "episode_id": [each.number for each in episodes for _ in each.steps],
        "step_idx": joined(episodes, "steps"),
        "action": joined(episodes, "actions").tolist(),
        "image": [encoded(frame) for frame in joined(episodes, "frames")],
    }
    write_table(root / "steps.parquet", columns)


def hdf5_groups(root, episodes, rng):
    group = rng.choice(["traj_{}", "{}", "data/demo_{}", "tasks/open top/ep{:03d}", "take {}b"])
    key, seed = rng.choice(["obs", "obs/sensor_data/cam_0/rgb", "pixels"]), rng.integers(99)
    for each in episodes:
        frames = camera(each, np.random.default_rng(seed))
        arrays = {key: frames, "actions": each.actions, "step": each.steps}
        write_hdf5(root / "a.h5", {f"{group.format(each.number)}/{k}": arrays[k] for k in arrays})
    write_hdf5(root / "a.h5", {"meta/mean": np.zeros(2)})


def a_file_each(root, episodes, rng):
    name = rng.choice(["episode_{}", "run{}/data", "a/b/c/d/{}/log"])
    is_hdf5, seed = rng.integers(2), rng.integers(99)
    for each in episodes:
        frames = camera(each, np.random.default_rng(seed))
        arrays = {"image": frames, "action": each.actions, "frame_index": each.steps}
        path = root / f"{name.format(each.number)}.{'h5' if is_hdf5 else 'npz'}"
        (write_hdf5 if is_hdf5 else write_arrays)(path, arrays)


def npy_files(root, episodes, rng):
    name = rng.choice(["ep_{0}/{1}", "{1}/episode{0}", "{1}/{0:03d}", "traj{0}_{1}", "{1}_{0}"])
    for each in episodes:
        write_arrays(root / f"{name.format(each.number, 'obs')}.npy", each.frames)
        write_arrays(root / f"{name.format(each.number, 'actions')}.npy", each.actions)


def flat_buffer(root, episodes, rng):
    lengths = np.array([each.length for each in episodes])
    ends, rows = lengths.cumsum(), np.arange(lengths.sum())
    marks = [
        {"done": np.isin(rows, ends - 1)},
        {"terminals": np.isin(rows, ends[::2] - 1), "timeouts": np.isin(rows, ends[1::2] - 1)},
        {"is_first": np.isin(rows, ends - lengths)},
        {"episode_starts": np.isin(rows, ends - lengths)},
        {"episode_starts": ends - lengths},
        {"episode_ends": ends},
        {"episode_ends": ends - 1},
        {"ep_len": lengths},
        {"episode_index": np.repeat(np.arange(len(ends)), lengths)},
        {"timestep": joined(episodes, "steps")},
    ]
    arrays = {"obs": joined(episodes, "frames"), "actions": joined(episodes, "actions")}
    arrays |= marks[rng.integers(len(marks))]
    if kind := rng.integers(3):
        (write_hdf5, write_arrays)[kind - 1](root / f"buffer.{('h5', 'npz')[kind - 1]}", arrays)
    for key in () if kind else arrays:
        write_arrays(root / f"{key}.npy", arrays[key])


def a_file_a_step(root, episodes, rng):
    spans = [[1000 * each.number, 1000 * each.number + each.length - 1] for each in episodes]
    write_arrays(root / "ep_start_end_ids.npy", rng.permutation(spans))
    for each in episodes:
        for step, frame, action in zip(each.steps, each.frames, each.actions, strict=True):
            path = root / f"episode_{1000 * each.number + step:07d}.npz"
            write_arrays(path, {"rgb_static": frame, "rel_actions": action})


def videos_beside(root, episodes, rng):
    file, video = [
        ("episode_{}", "episode_{}_front"),
        ("data/episode{}", "videos/front/episode_{:06d}"),
        ("day/{}/log", "day/{}/recordings/MP4/24400334"),
        ("demo_{}", "videos/{}/0"),
    ][rng.integers(4)]
    suffix, writer = [("h5", write_hdf5), ("npz", write_arrays)][rng.integers(2)]
    for each in episodes:
        clock = 1_700_000_000_000 + 100 * each.steps
        arrays = {"action": each.actions, "timestamp": clock}
        writer(root / f"{file.format(each.number)}.{suffix}", arrays)
        write_video(root / f"{video.format(each.number)}.mp4", each.film, fps=10 * each.pace)


def replay_buffer(root, episodes, rng):
    group = zarr.open_group(str(root / "replay_buffer.zarr"), mode="w")
    group["meta/episode_ends"] = np.cumsum([each.length for each in episodes])
    group["data/action"] = joined(episodes, "actions")
    group["data/timestamp"] = joined(episodes, "steps") / 10
    for each in episodes:
        write_video(root / f"videos/{each.number}/0.mp4", each.film, fps=10 * each.pace)


def agents_replay(root, episodes, rng):
    """Dreamer's, DrQ-v2's and TD-MPC2's episodes."""
    camera, mark, placeholder = [
        ("image", "is_first", 0),
        ("observation", "discount", 0),
        ("obs", "terminated", np.nan),
    ][rng.integers(3)]
    seed = rng.integers(99)
    for each in episodes:
        marks = {"is_first": each.steps == 0, "discount": np.ones(each.length)}
        marks["terminated"] = np.where(each.steps == 0, np.nan, 0)
        arrays = {camera: each.stacks(np.random.default_rng(seed)), mark: marks[mark]}
        arrays |= {"action": each.arrivals(placeholder), "reward": np.zeros(each.length)}
        write_arrays(root / f"20250101T000000_{each.number}_{each.length}.npz", arrays)


def v_d4rl(root, episodes, rng):
    kinds = np.concatenate([[0, *[1] * (each.length - 2), 2] for each in episodes]).astype(float)
    arrays = {"observation": np.moveaxis(joined(episodes, "frames"), 3, 1), "step_type": kinds}
    arrays |= {"action": np.concatenate([each.arrivals(0) for each in episodes])}
    write_hdf5(root / "shard_1.hdf5", arrays | {"reward": 0 * kinds, "discount": kinds >= 0})


def json_logs(root, episodes, rng):
    file, video = [
        ("clip_{}", "clip_{}"),
        ("take{}/actions", "take{}/video"),
        ("annotation/train/{}", "videos/train/{}/0"),
        ("logs/run-{}b_actions", "videos/run-{}b"),
    ][rng.integers(4)]
    form = int(rng.integers(4))
    for each in episodes:
        columns = {"action": each.actions.tolist(), "timestamp": (each.steps / 10).tolist()}
        rows = [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]
        content = [columns, rows, {"task": "a", "steps": rows}, "\n".join(map(json.dumps, rows))]
        write(root / f"{file.format(each.number)}.json{'l' * (form == 3)}", content[form])
        write_video(root / f"{video.format(each.number)}.mp4", each.film, fps=10 * each.pace)


def a_file_a_column(root, episodes, rng):
    lengths = np.array([each.length for each in episodes])
    np.savez(root / "action.npz", joined(episodes, "actions"))
    np.savez(root / "ep_len.npz", lengths)
    np.savez(root / "ep_offset.npz", lengths.cumsum() - lengths)
    for each in episodes:
        write_video(root / f"pixels/ep_{each.number}.mp4", each.film)


def frame_folders(root, episodes, rng):
    first, pattern = rng.choice([0, 1, 500]), rng.choice(["{}.png", "img_{:05d}_cam2.png"])
    for each in episodes:
        start = APART * each.number - first
        write_frames(root / f"take{each.number}", each.steps + first, start, pattern)


# Each writer, whether its rows may have holes, and whether its video may be faster than they.
WRITERS = [
    (lerobot_v2, True, True),
    (lerobot_v3, True, True),
    (step_table, True, False),
    (hdf5_groups, True, False),
    (a_file_each, True, False),
    (npy_files, False, False),
    (flat_buffer, False, False),
    (a_file_a_step, True, False),
    (videos_beside, False, True),
    (replay_buffer, False, True),
    (agents_replay, False, False),
    (v_d4rl, False, False),
    (json_logs, False, True),
    (a_file_a_column, False, False),
    (frame_folders, True, False),
]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("writer", "holes", "faster"), WRITERS)
def test_the_pairs_that_come_out_are_the_right_ones(tmp_path, writer, holes, faster, seed):
    rng = np.random.default_rng([seed, len(writer.__name__)])
    pace, episodes = int(rng.integers(1, 4)) if faster else 1, []
    filler = [None, np.nan, np.iinfo(np.int64).min, np.int32(-(2**31))][seed]
    for number in range(rng.integers(2, 5)):
        length = int(rng.integers(12, 25))
        absent = rng.choice(np.arange(7, length - 1), rng.integers(3) * holes, replace=False)
        steps = np.setdiff1d(np.arange(length), absent)
        episodes.append(Episode(number, length, steps, pace, filler))
    writer(tmp_path, episodes, rng)
    gap, stride = int(rng.integers(1, 6)), int(rng.integers(1, 6))
    dataset = load(tmp_path, gap=gap, stride=stride)
    has_actions = writer is not frame_folders
    windows = [
        each.painted(range(start, start + gap + 1)).tolist()
        for each in episodes
        for start in range(0, each.length - gap, stride)
        if np.isin(
            np.arange(start, start + gap + 1)[:: 1 if has_actions else gap], each.steps
        ).all()
    ]
    assert len(dataset.recordings) == len(episodes)
    assert all_shown(dataset) == [(window[0], window[-1]) for window in windows]
    if has_actions:
        assert dataset.action[:, ::2].tolist() == [window[:-1] for window in windows]
