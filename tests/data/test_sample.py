"""The sample that trained models are scored on: what is opened for it, and what it holds."""

import gc
import re
import sys
import tempfile
from collections import Counter

import h5py
import numpy as np
import pytest
import zarr
from PIL import Image
from support.recordings import (
    chain,
    codes,
    episode_columns,
    load,
    number_of,
    numbered_frames,
    saved,
    write_frames,
    write_hdf5,
    write_lerobot_v3,
    write_table,
    write_video,
)

import lamaudit
from lamaudit.api.datasets import read_datasets
from lamaudit.audit.prepare import encoded_datasets, sampled
from lamaudit.core.storage.file_rows import FileRows
from lamaudit.data.load import load_dataset
from lamaudit.data.media.frames import frames_key
from lamaudit.data.read_log import Sampling
from lamaudit.data.transitions import cutting
from lamaudit.pairing.context import Timeline
from lamaudit.sources.settings import ScoreSettings

SMALL = Sampling({"train": 72, "val": 24, "test": 24}, stretch=6)
OPENED = Counter()


def count_opens(event, arguments):
    if event == "open" and "/filmed/" in str(arguments[0]) and str(arguments[0]).endswith(".png"):
        OPENED[str(arguments[0])] += 1


sys.addaudithook(count_opens)


@pytest.fixture(autouse=True)
def small_sample(monkeypatch):
    for module in ("audit.prepare", "api.datasets"):
        monkeypatch.setattr(
            f"lamaudit.{module}.sampling_of", lambda given: SMALL if given.takes_a_sample else None
        )


def sample(source, context=0, **given):
    settings = ScoreSettings(**given)
    return sampled(read_datasets([source], settings)[0], settings, lambda: context)


def walks(recordings, length, width=6):
    steps = np.random.default_rng(0).normal(size=(recordings, length + 1, width))
    return (steps.cumsum(axis=1) + 10 * steps[:, :1]).astype(np.float32)


def table(states):
    return {
        "pre": np.concatenate(states[:, :-1]),
        "post": np.concatenate(states[:, 1:]),
        "action": np.concatenate(np.diff(states, axis=1))[:, :2],
        "recording": np.repeat([f"r{n}" for n in range(len(states))], states.shape[1] - 1),
    }


def by_place(dataset, values):
    """Each transition's value, by its recording and its start."""
    places = zip(np.array(dataset.recordings)[dataset.recording], dataset.start, strict=True)
    return dict(zip(places, values.tolist(), strict=True))


def write_format(kind, root, count, length):
    """Recording n shows the numbers from ``length * n`` on."""
    frames = numbered_frames(0, count * length)
    if kind == "lerobot":
        rows = [episode_columns(n, length) for n in range(count)]
        stretches = [(0, length * n / 10, length * (n + 1) / 10) for n in range(count)]
        write_lerobot_v3(root, rows, [range(count * length)], stretches)
    elif kind == "zarr":
        store = zarr.open_group(str(root), mode="w")
        store["data/img"], store["meta/episode_ends"] = frames, length * np.arange(1, count + 1)
    elif kind == "hdf5":
        root.mkdir()
        with h5py.File(root / "set.hdf5", "w") as file:
            for n, own in enumerate(np.split(frames, count)):
                file[f"data/demo_{n}/obs/image"] = own
    for n in range(count):
        if kind == "folders":
            write_frames(root / f"episode_{n}", length, length * n)
        elif kind == "videos":
            write_video(root / f"episode_{n}.mp4", length, length * n, preset="ultrafast")
    return root


@pytest.mark.parametrize("kind", ["folders", "videos", "hdf5", "zarr", "lerobot"])
def test_only_the_sampled_recordings_are_opened(kind, tmp_path, monkeypatch):
    root, cut, plain = write_format(kind, tmp_path / "set", 60, 10), [], cutting._cut
    monkeypatch.setattr(cutting, "_cut", lambda *given: cut.append(1) or plain(*given))
    dataset = sample(root, gap=1, action="none")
    assert len(dataset.recordings) <= 20 and len(cut) <= 40
    assert len(dataset.sample.splits) == 60
    for number, name in enumerate(dataset.recordings):
        wanted, first = dataset.state_frames(number), 10 * int(name.rpartition("_")[2])
        shown = [number_of(views[0]) for views in dataset.frames.read(number, wanted)]
        assert shown == (first + wanted).tolist()
        assert frames_key(dataset.frames, number, wanted) != frames_key(
            dataset.frames, 0 if number else 1, wanted
        )


@pytest.mark.parametrize(("recordings", "length"), [(400, 4), (60, 40), (7, 900)])
def test_a_sample_is_part_of_the_whole_with_its_splits_and_contexts(recordings, length, tmp_path):
    path = saved(tmp_path, table(walks(recordings, length)))
    whole, part = load_dataset(path), sample(path, context=3)
    for split, wanted in SMALL.transitions.items():
        assert abs(len(part.transitions_in(split)) - wanted) <= 8
        assert set(part.recordings_in(split)) <= set(whole.recordings_in(split))
    assert part.training_recordings() == whole.training_recordings()
    assert np.mean(part.following >= 0) > 0.7

    def contents(data):
        timeline, ends = Timeline(data), (data.source, data.target)
        states = np.column_stack(
            [*ends, timeline.context(*ends, 3), timeline.context(*ends[::-1], 3)]
        )
        return by_place(data, np.c_[data.features[states, 0], data.action])

    assert contents(part).items() <= contents(whole).items()
    assert by_place(part, part.action) == by_place(sample(path), sample(path).action)
    assert by_place(part, part.action) == by_place(sample(whole), sample(whole).action)


def test_every_transition_has_the_same_chance(tmp_path):
    path = saved(tmp_path, chain([12, 60] * 10))
    whole = load_dataset(path)
    parts = [sample(whole, split_seed=seed) for seed in range(60)]
    lengths = dict(zip(whole.recordings, np.bincount(whole.recording), strict=True))
    shares = np.concatenate(
        [
            (p.start + 0.5) / np.array([lengths[name] for name in p.recordings])[p.recording]
            for p in parts
        ]
    )
    assert np.histogram(shares, 2, (0, 1))[0] / len(shares) == pytest.approx(0.5, abs=0.04)
    train = whole.recordings_in("train")
    taken = Counter(np.array(p.recordings)[at] for p in parts for at in p.recording)
    rates = [taken[name] / lengths[name] for name in train]
    assert max(rates) < 2 * min(rates)


def test_sliding_windows_are_sampled_as_chains(tmp_path):
    part = sample(saved(tmp_path, chain([300] * 30, gap=10)))
    assert np.mean(part.following >= 0) > 0.75


def test_small_data_and_no_sample_are_used_whole(tmp_path):
    small = saved(tmp_path, table(walks(15, 10)), "small.npz")
    large = saved(tmp_path, table(walks(16, 10)), "large.npz")
    assert sample(large).sample is not None
    for path, part in ((small, sample(small)), (large, sample(large, sample=False))):
        whole = load_dataset(path)
        assert part.sample is None and part.warnings == whole.warnings and part.facts == whole.facts
        assert np.array_equal(part.features, whole.features)
        assert np.array_equal(part.recording_split, whole.recording_split)


def test_named_recordings_alone_are_held_out(tmp_path):
    named = {f"r{n}" for n in range(0, 200, 5)}
    (names := tmp_path / "unseen.txt").write_text("\n".join(named))
    part = sample(saved(tmp_path, table(walks(200, 12))), test_recordings=names)
    for split in ("val", "test"):
        assert set() < set(part.recordings_in(split)) <= named
    assert part.training_recordings() == {f"r{n}" for n in range(200)} - named


def test_near_copies_share_a_split_though_their_stretches_differ(tmp_path):
    states = walks(24, 120)
    states[12:] = states[:12] + 0.02 * np.random.default_rng(1).normal(size=states[:12].shape)
    drawn = sample(saved(tmp_path, table(states)))
    (part,) = encoded_datasets(drawn, ScoreSettings(), on_frames=False)

    def straddling(data):
        split = dict(zip(data.recordings, data.recording_split, strict=True))
        pairs = [(split.get(f"r{n}"), split.get(f"r{n + 12}")) for n in range(12)]
        return [pair for pair in pairs if None not in pair and pair[0] != pair[1]]

    assert straddling(drawn) and not straddling(part) and "near-copies" in codes(part)


def write_with_copies(kind, root, count=60, length=5):
    """From number 45 on, the recordings repeat the first ones."""
    states = np.tile(walks(45, length - 1), (2, 1, 1))[:count]
    names = [f"episode_{n:06d}" for n in range(count)]
    rows = np.concatenate(states)
    root.mkdir()
    if kind == "features":
        return saved(root, table(states))
    if kind == "episodes":
        return [{"id": name, "frames": own} for name, own in zip(names, states, strict=True)]
    if kind == "zarr":
        store = zarr.open_group(str(root), mode="w")
        store["data/state"], store["meta/episode_ends"] = rows, length * np.arange(1, count + 1)
    elif kind == "table":
        write_table(root / "t.parquet", {"episode": np.repeat(names, length), "state": list(rows)})
    elif kind == "lerobot":  # In one lossy video, the copies' frames differ.
        columns = [
            {
                **episode_columns(n, length),
                "action": own[:, :2].tolist(),
                "observation.state": own.tolist(),
            }
            for n, own in enumerate(states)
        ]
        stretches = [(0, length * n / 10, length * (n + 1) / 10) for n in range(count)]
        write_lerobot_v3(root, columns, [np.arange(count * length) % (45 * length)], stretches)
    elif kind == "hdf5":
        write_hdf5(root / "set.h5", {f"demo_{n}/state": own for n, own in enumerate(states)})
    for n in range(count) if kind == "folders" else ():
        rng = np.random.default_rng(n % 45)
        (root / names[n]).mkdir()
        for time in range(length):  # Files of many sizes, as compression gives them.
            frame = rng.integers(256, size=(4 + n % 45 % 9, 4, 3), dtype=np.uint8)
            Image.fromarray(frame).save(root / names[n] / f"{time}.bmp")
    return root


def original(name, distinct=45):
    return int(re.search(r"\d+$", name)[0]) % distinct


@pytest.mark.parametrize(
    "kind", ["features", "episodes", "zarr", "table", "hdf5", "lerobot", "folders"]
)
def test_no_held_out_recording_has_a_copy_outside_the_sample(kind, tmp_path):
    given = {} if kind == "features" else {"gap": 1}
    given |= {"observation": "state"} if kind in ("zarr", "table", "hdf5") else {}
    given |= {"action_offset": 0} if kind == "lerobot" else {}
    source = write_with_copies(kind, tmp_path / "set")
    part, whole = sample(source, **given), load(source, **given)
    assert part.training_recordings() == whole.training_recordings()
    val, test = ({*map(original, part.recordings_in(split))} for split in ("val", "test"))
    assert val and test and not val & test
    assert not (val | test) & {*map(original, part.training_recordings())}
    assert "near-copies" in codes(part)


def test_a_sample_of_little_but_copies_keeps_its_splits_and_gets_a_caveat(tmp_path):
    path = saved(tmp_path, table(np.tile(walks(20, 6), (12, 1, 1))))
    part = sample(path)
    assert part.training_recordings() == load(path).training_recordings()
    assert "near-copies-across-splits" in codes(part)
    (names := tmp_path / "unseen.txt").write_text("\n".join(f"r{n}" for n in range(12)))
    assert "near-copies-across-splits" in codes(sample(path, test_recordings=names))


def test_packed_features_are_sampled_from_a_copy_that_goes_with_them(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(scratch := tmp_path / "tmp"))
    scratch.mkdir()
    arrays = table(walks(40, 10))
    np.savez_compressed(tmp_path / "packed.npz", **arrays)
    write_table(tmp_path / "f.parquet", {k: list(v) for k, v in arrays.items()}, row_group_size=90)
    for name in ("packed.npz", "f.parquet"):
        (read,) = read_datasets([tmp_path / name], ScoreSettings())
        assert isinstance(read.features, FileRows) and list(scratch.iterdir())
        assert np.array_equal(sample(read).features, sample(saved(tmp_path, arrays)).features)
    del read
    gc.collect()
    assert not list(scratch.iterdir())


def test_features_that_are_not_finite_are_refused_in_a_sample(tmp_path):
    arrays = table(walks(100, 10))
    arrays["post"][3::10] = np.nan
    with pytest.raises(lamaudit.InputError, match="'post' holds NaN or infinity, first in row 3 "):
        sample(saved(tmp_path, arrays))


@pytest.mark.usefixtures("no_rendering")
def test_score_opens_each_sampled_image_once_and_a_repeat_opens_none(tmp_path, monkeypatch):
    root, shown = tmp_path / "filmed", []
    for number, walk in enumerate(walks(50, 23, 48)):
        (root / f"e{number}").mkdir(parents=True)
        for time, frame in enumerate((128 + 4 * walk).clip(0, 255).astype(np.uint8)):
            Image.fromarray(frame.reshape(4, 4, 3)).save(root / f"e{number}/{time:02}.png")

    def model(source, target):
        shown.append(len(source))
        return (target - source)[:, :, 0].flatten(1)

    def score():
        OPENED.clear(), shown.clear()
        given = {"gap": 1, "held_out": True, "questions": "informative", "workers": 1}
        return lamaudit.score(root, model=model, out=tmp_path / "out", **given)

    model.pixels = lamaudit.Pixels((4, 4))
    first = score()
    assert set(OPENED.values()) == {1} and len(OPENED) < 400
    used = first.datasets[0]["recordings_used"]
    assert [used[split]["any"] for split in SMALL.transitions] == [12, 4, 4]
    assert first.datasets[0]["facts"]["sample"].endswith("of the 50 recordings")
    assert score().rows == first.rows and not OPENED

    plan = lamaudit.plan(root, gap=1, queries_only=True, out=tmp_path / "plan", workers=1)
    assert len(plan.dataset.source) == first.datasets[0]["transitions"]
    assert lamaudit.Plan(tmp_path / "plan").with_frames.recordings == plan.dataset.recordings
    assert len(lamaudit.Monitor(root, gap=1, workers=1).training_recordings) == 30

    name, frame = plan.dataset.recordings[0], plan.dataset.state_frame[0]
    Image.new("RGB", (4, 4), "red").save(root / f"{name}/{frame:02}.png")
    with pytest.raises(lamaudit.InputError, match="was not made from"):
        lamaudit.Plan(tmp_path / "plan").with_frames  # noqa: B018
