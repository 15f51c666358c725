"""Near-copies of an episode are found and kept together, and distinct episodes are left alone."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree
from support.recordings import codes, load, saved

import lamaudit
from lamaudit.audit.prepare import encoded_datasets
from lamaudit.audit.settings import AuditSettings
from lamaudit.data.load import load_dataset
from lamaudit.data.near_copies import _nearest, find_near_copies, with_near_copies_grouped
from lamaudit.data.settings import DataSettings
from lamaudit.data.transitions.splits import with_unseen_validation
from lamaudit.data.worlds import sequences_dataset, simulate
from lamaudit.sources.settings import ScoreSettings


def tripled(noise, episodes=12):
    """Walks, each three times: with noise of this share of a step, and starting a frame later."""
    rng = np.random.default_rng(0)
    walks = rng.standard_normal((episodes, 22, 100)).cumsum(axis=1)
    copies = np.concatenate([walks[:, shift : shift + 20] for shift in range(3)])
    return copies + noise * rng.standard_normal(copies.shape)


@pytest.mark.parametrize("noise", [1e-4, 0.02, 0.2])
def test_drawn_splits_keep_copies_together(tmp_path, noise):
    frames = tripled(noise)
    names = np.repeat([f"take-{number}" for number in range(len(frames))], 19)
    ends = {"pre": frames[:, :-1].reshape(-1, 100), "post": frames[:, 1:].reshape(-1, 100)}
    np.savez(tmp_path / "f.npz", **ends, recording=names)
    grouped = with_near_copies_grouped(
        load_dataset(tmp_path / "f.npz", DataSettings()), DataSettings()
    )
    episode = np.array([int(name[5:]) % 12 for name in grouped.recordings])
    assert len({*zip(episode, grouped.recording_split, grouped.recording_group, strict=True)}) == 12
    assert len(set(grouped.recording_group)) == 12
    found = lamaudit.inspect(tmp_path / "f.npz")
    assert "near-copies" in {warning["code"] for warning in found["warnings"]}


def test_a_trained_model_s_splits_are_not_drawn_anew_where_a_monitor_may_have_sampled(tmp_path):
    rng = np.random.default_rng(0)
    walks = np.tile(rng.standard_normal((15, 81, 12)).cumsum(axis=1), (3, 1, 1))
    walks += 0.01 * rng.standard_normal(walks.shape)
    ends = {"pre": np.concatenate(walks[:, :-1]), "post": np.concatenate(walks[:, 1:])}
    data = load(saved(tmp_path, {**ends, "recording": np.arange(45).repeat(80)}))
    trained = set(data.recordings_in("train"))
    (scored,) = encoded_datasets(data, ScoreSettings(workers=1), on_frames=False)
    (audited,) = encoded_datasets(data, AuditSettings(workers=1), on_frames=False)
    assert trained <= set(scored.recordings_in("train"))
    assert not trained <= set(audited.recordings_in("train"))


def with_one_copy(folder, named=()):
    """Sixty walks, in which one that is drawn for test repeats one in train; and their names."""
    walks = np.random.default_rng(0).standard_normal((60, 9, 12)).cumsum(axis=1)

    def written():
        ends = {"pre": np.concatenate(walks[:, :-1]), "post": np.concatenate(walks[:, 1:])}
        return saved(folder, {**ends, "recording": np.arange(60).repeat(8)})

    data = load(written(), **dict(named))
    copy = data.recordings_in("val" if named else "test")[0]
    walks[int(copy)] = walks[int(data.recordings_in("train")[0])] + 0.01
    return written(), data, copy


def test_a_single_copy_moves_to_train_and_nothing_else_moves(tmp_path):
    path, before, copy = with_one_copy(tmp_path)
    after = with_near_copies_grouped(load(path), DataSettings())
    assert set(after.recordings_in("train")) == {*before.recordings_in("train"), copy}
    assert after.recordings_in("val") == before.recordings_in("val")
    assert codes(after) == {"near-copies"}


def test_a_drawn_validation_split_loses_its_copy_beside_named_test_recordings(tmp_path):
    (names := tmp_path / "unseen.txt").write_text("1\n2\n3\n")
    path, before, copy = with_one_copy(tmp_path, {"test_recordings": names})
    after = with_near_copies_grouped(load(path, test_recordings=names), DataSettings())
    assert set(after.recordings_in("val")) == set(before.recordings_in("val")) - {copy}
    assert after.recordings_in("test") == ["1", "2", "3"]


def test_a_named_test_recording_with_a_copy_in_train_is_neither_tested_nor_trained_on(tmp_path):
    path, before, copy = with_one_copy(tmp_path)
    (names := tmp_path / "unseen.txt").write_text("\n".join(before.recordings_in("test")))
    settings = DataSettings(test_recordings=names)
    after = with_near_copies_grouped(load_dataset(path, settings), settings)
    after = with_unseen_validation(after, settings)
    held_out = {*after.recordings_in("val"), *after.recordings_in("test")}
    assert held_out == set(before.recordings_in("test")) - {copy}
    assert copy not in after.training_recordings() and codes(after) == {"near-copies"}


def test_a_plan_of_an_earlier_release_keeps_its_splits(tmp_path):
    path, before, copy = with_one_copy(tmp_path)
    (old := tmp_path / "old").mkdir()
    (old / ".lamaudit.json").write_text(json.dumps({"format": 1, "revision": 2}))
    given = {"questions": "certificate", "queries_only": True, "workers": 1}
    kept, new = (lamaudit.plan(path, out=out, **given).dataset for out in (old, tmp_path / "new"))
    assert np.array_equal(kept.recording_split, before.recording_split)
    assert np.array_equal(kept.recording_group, before.recording_group)
    assert "near-copies" in codes(kept)
    assert copy in new.recordings_in("train")


def test_given_splits_that_hold_out_only_copies_put_a_caveat_on_every_number(tmp_path, monkeypatch):
    monkeypatch.setattr("lamaudit.api.publish.render", lambda *_: None)
    data = sequences_dataset("copies", tripled(0.02)[..., :12])
    kept = with_near_copies_grouped(data, DataSettings())
    assert np.array_equal(kept.recording_split, data.recording_split)
    results = lamaudit.score(
        data, model=lambda a, b: b - a, out=tmp_path, questions="certificate", workers=1
    )
    assert "near-copies-across-splits" in {notice.code for notice in results.warnings}
    (finding,) = (found for found in results.findings if found.question == "certificate")
    assert "Near-copies" in finding.note


@pytest.mark.parametrize("dynamics", ["exchangeable", "random-walk", "clock", "controlled"])
@pytest.mark.parametrize("nuisance", [0, 4])
def test_independent_episodes_are_no_copies(dynamics, nuisance):
    assert not len(find_near_copies(simulate(dynamics, nuisance=nuisance).dataset))


def test_real_demonstrations_are_no_copies_until_some_are_planted(shared_data):
    data = load_dataset(shared_data / "cr5_features.npz", DataSettings())
    assert not len(find_near_copies(data))
    features, rng = np.array(data.features, np.float32), np.random.default_rng(0)
    one, other = (np.flatnonzero(data.state_recording == number) for number in (3, 70))
    length = min(len(one), len(other))
    jitter = 0.1 * features.std(axis=0) * rng.standard_normal((length, features.shape[1]))
    features[other[:length]] = features[one[:length]] + jitter
    found = find_near_copies(replace(data, features=features))
    assert {frozenset(pair) for pair in found.tolist()} == {frozenset((3, 70))}


def test_the_nearest_recordings_are_those_that_a_tree_finds():
    means = 1000 + np.random.default_rng(0).standard_normal((300, 5), np.float32)
    expected = KDTree(means).query(means, k=5)[1][:, 1:]
    np.testing.assert_array_equal(np.sort(_nearest(means)), np.sort(expected))
