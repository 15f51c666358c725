"""LARYBench's lists as a data set, and our files for its probe."""

import json
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from support import lary
from support.upstream import given_path

import lamaudit
from lamaudit.cli.main import main
from lamaudit.data.dataset import SPLITS
from lamaudit.data.formats.larybench_lists import lists_in, read_list
from lamaudit.data.load import load_dataset
from lamaudit.data.read_log import ReadLog, Sampling
from lamaudit.data.settings import DataSettings


@pytest.fixture(autouse=True)
def no_data_dir(monkeypatch):
    monkeypatch.delenv("DATA_DIR", raising=False)


def read(path, **settings):
    return load_dataset(path, DataSettings(**settings))


def codes_of(data):
    return {notice.code for notice in data.warnings}


@pytest.mark.parametrize("name", lary.LAYOUTS)
def test_each_pair_has_its_frames_and_its_chunk_and_no_episode_is_in_two_splits(tmp_path, name):
    train, *_ = lary.write_lists(tmp_path, name)
    data, (_, _, gap, width) = read(train), lary.LAYOUTS[name]
    assert (len(data.recordings), len(data.source), data.facts["gap"]) == (8, 32, gap)
    assert len(data.action_names) == width and "action_0" not in data.action_names
    chunks = data.action.reshape(32, gap, width)
    for at, recording in enumerate(data.recording):
        ends = data.frames.read(recording, [int(data.start[at]), int(data.end[at])])
        for (frame,), place in zip(ends, chunks[at, [0, -1], :2], strict=True):
            assert (frame == lary.picture(place)).all()
    relative = read(train, relative_actions=True).action.reshape(chunks.shape)
    assert relative[:, -1] == pytest.approx(chunks[:, -1] - chunks[:, 0])
    assert set(data.recording_split) == {"train", "val", "test"}
    assert ("unusable-splits" in codes_of(data)) == (name == "vlabench")
    if name != "vlabench":
        tested = {one.partition("/")[0] for one in data.recordings_in("test")}
        assert tested == {"val_stride5" if name == "calvin" else "task_1"}


def test_the_unseen_list_is_counted_or_tested_on_and_a_held_out_list_is_read_alone(tmp_path):
    train, val, _ = lary.write_lists(tmp_path, "robocoin")
    assert list(read(tmp_path).dropped.values()) == [16]
    unseen = read(train, official_split="unseen")
    for number, split in enumerate(("train", "val", "test")):
        assert {one.partition("/")[0] for one in unseen.recordings_in(split)} == {f"task_{number}"}
    assert len(read(val).recordings) == 4
    lary.write_lists(tmp_path, "calvin")
    with pytest.raises(lamaudit.InputError, match="several data sets"):
        read(tmp_path)


def test_the_files_are_found_as_larybench_finds_them_and_never_in_the_other_split(
    tmp_path, monkeypatch
):
    train, val = lary.write_lists(tmp_path, "calvin")
    expected, root = read(val), tmp_path / "elsewhere"
    frames = expected.frames.fingerprint(1)
    root.mkdir()
    shutil.move(tmp_path / "regression", root)
    with pytest.raises(lamaudit.InputError, match="--videos, or in DATA_DIR"):
        read(val)
    with pytest.raises(lamaudit.InputError, match="train_stride5/images"):
        read(train, videos=root / "regression/calvin/val_stride5")
    # Its lists of codes leave out `images` and `actions`; a spreadsheet adds the rest.
    text = val.read_text().replace("images/", "").replace("actions/", "")
    saved = val.with_name("val_la_calvin_5_dinov2.csv")
    saved.write_text(text.replace(",", ";").replace("/", "\\"), encoding="utf-16")
    monkeypatch.setenv("DATA_DIR", str(root))
    for found in (read(val), read(saved), read(val, videos=root / "regression")):
        assert found.recordings == expected.recordings
        assert (found.action == expected.action).all()
        assert found.frames.fingerprint(1) == frames


def test_a_sample_keeps_the_actions_and_the_splits_of_its_episodes(tmp_path):
    train, _ = lary.write_lists(tmp_path, "calvin", episodes=20, pairs=2)
    whole, log = read(train), ReadLog(sampling=Sampling(dict.fromkeys(SPLITS, 4), 2))
    sample = load_dataset(train, log=log)
    same = np.isin(np.array(whole.recordings)[whole.recording], sample.recordings)
    assert len(sample.recordings) == 6 and (sample.action == whole.action[same]).all()
    assert set(sample.recordings_in("test")) < set(whole.recordings_in("test"))


def test_what_cannot_be_done_or_read_says_why(tmp_path):
    train, val = lary.write_lists(tmp_path, "calvin")
    with pytest.raises(lamaudit.InputError, match=r"--stride can have no effect.*already cut"):
        read(train, stride=2)
    with pytest.raises(lamaudit.InputError, match="only the two ends of each pair"):
        list(read(train).frames.read(0, [4, 5]))
    chunk = next((tmp_path / "regression").glob("calvin/val*/actions/ep_2/*.npy"))
    np.save(chunk, np.zeros((7, 5)))
    with pytest.raises(lamaudit.InputError, match=r"shape \(7, 5\), for a pair 5 frames apart"):
        read(train)
    assert read(train, skip_unreadable=True).dropped == {"unreadable recordings": 1}
    val.write_text("src_img,tgt_img,action\nd/action_start.png,d/action_end.png,Forward_Up\n")
    with pytest.raises(lamaudit.InputError, match=r"line 2.*Only LARYBench's regression lists"):
        read(val)


@pytest.mark.system
def test_score_credits_the_step_and_not_a_copy_of_the_source(tmp_path, no_rendering):
    train, _ = lary.write_lists(tmp_path, "calvin", episodes=16, pairs=10)
    models = {"step": lary.step, "copy": lary.copy}
    results = lamaudit.score(
        train, model=models, out=tmp_path / "o", questions="action-content", workers=1
    )
    rows = {(row.family, row.measure): row.value for row in results.rows if row.split == "test"}
    # The absolute chunk is mostly the pose, so LARYBench's probe would prefer the copy.
    assert rows["copy", "probe_linear"] > 0.7 > 0.3 > rows["step", "probe_linear"]
    assert rows["copy", "action_without_target"] > 0.7
    assert rows["step", "action_gain"] > 0.03 > abs(rows["copy", "action_gain"])


def test_encode_writes_a_file_for_each_row_of_every_list(tmp_path, capsys):
    lists, out = lary.write_lists(tmp_path, "robocoin"), tmp_path / "codes"
    model = f"{lary.__file__}:step"
    assert main(["encode", str(lists[0]), "--model", f"trained={model}", "--out", str(out)]) == 0
    assert "--model model-trained --dataset robocoin --stride 10" in capsys.readouterr().out
    for path, split in zip(lists, lary.LAYOUTS["robocoin"][1], strict=True):
        written = pd.read_csv(out / f"{split}_la_robocoin_10_model-trained.csv")
        assert written.drop(columns="la_path").equals(pd.read_csv(path))
        for row in written.itertuples():
            chunk = np.load(tmp_path / "regression/robocoin_10" / row.action)[:, :2]
            assert np.load(out / row.la_path)["tokens"] == pytest.approx(chunk[-1] - chunk[0])
    assert set(pd.read_csv(out / "index.csv").file) >= set(written.la_path)


@pytest.mark.release
@pytest.mark.parametrize("name", lary.LAYOUTS)
def test_larybench_s_own_loader_reads_our_codes_beside_the_same_actions(tmp_path, name):
    checkout, python = given_path("LAMAUDIT_LARYBENCH_CHECKOUT"), "LAMAUDIT_UPSTREAM_PYTHON"
    root, out = tmp_path / "d", tmp_path / "codes"
    root.mkdir()
    train, *_ = lary.write_lists(root, name)
    written = lamaudit.encode(train, model={"my_trained": lary.step}, out=out)
    script = Path(lary.__file__).with_name("larybench_side.py")
    words = [given_path(python), "-B", "-I", script, checkout, root, out]
    subprocess.run([*words, *written.larybench.split()], check=True)
    theirs = json.loads((out / "loaded.json").read_text())
    every = {"official_split": "unseen"} if len(lary.LAYOUTS[name][1]) == 3 else {}
    ours, relative = read(train, **every), read(train, relative_actions=True, **every)
    assert len(theirs) == len(ours.source)
    for row in theirs:
        at = next(
            at
            for at, recording in enumerate(ours.recording)
            if row["source"]
            .replace("images/", "")
            .endswith(f"/{ours.recordings[recording]}/frame_{int(ours.start[at]):06d}.png")
        )
        assert row["absolute"] == pytest.approx(ours.action[at])
        assert row["relative"] == pytest.approx(relative.action[at, -len(ours.action_names) :])
        assert row["tokens"] == pytest.approx(row["relative"][:2])


@pytest.mark.release
def test_larybench_s_own_lists_are_read_whole():
    paths = lists_in(given_path("LAMAUDIT_LARYBENCH_CHECKOUT"))
    regression = [path for path in paths if not path.name.startswith("libero")]
    assert regression
    for path in regression:
        listed, theirs = read_list(path), pd.read_csv(path)
        assert [pair.action for pair in listed.pairs] == list(theirs.action)
        folders = theirs.src_img.str.rpartition("/")[0]
        assert len({pair.episode for pair in listed.pairs}) == folders.nunique()
        assert len({pair.end - pair.start for pair in listed.pairs}) == 1
