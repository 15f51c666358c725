import json
from dataclasses import fields, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import save_file
from support.recordings import chain, codes, load, saved, write_table

from lamaudit.core.errors import InputError
from lamaudit.data import large_arrays, limits
from lamaudit.data.formats.features_file import write_features
from lamaudit.data.transitions.chains import find_following


def assert_same(one, other):
    for field in fields(one):
        if field.name not in ("name", "frames", "facts"):
            a, b = getattr(one, field.name), getattr(other, field.name)
            assert np.array_equal(a, b), field.name


def test_the_real_file_keeps_its_values_and_matches_its_source(shared_data):
    dataset, stored = (
        load(shared_data / "cr5_features.npz"),
        np.load(shared_data / "cr5_features.npz"),
    )
    assert dataset.features.dtype == np.float16 and len(dataset.features) == 1757 + 81
    assert np.array_equal(dataset.features[dataset.source], stored["pre"])
    assert np.array_equal(dataset.features[dataset.target], stored["post"])
    source = load(shared_data / "lerobot_v21_cr5", gap=10)
    for name in ("recordings", "recording_split", "source", "target", "following", "action"):
        assert np.array_equal(getattr(source, name), getattr(dataset, name)), name


@pytest.mark.parametrize("gap", [1, 2, 7])
def test_windows_chain_by_their_equal_rows(tmp_path, gap):
    dataset = load(saved(tmp_path, chain([20, 9, 3], gap)))
    assert np.all(dataset.end - dataset.start == gap)
    first = np.flatnonzero(dataset.following >= 0)
    assert len(first) == sum(max(0, length - gap) for length in (20, 9, 3))
    assert np.array_equal(dataset.target[first], dataset.source[dataset.following[first]])


def test_a_resting_robot_does_not_shorten_the_gap(tmp_path):
    states = np.random.default_rng(0).normal(size=(40, 3))
    states[10:22] = states[10]
    dataset = load(saved(tmp_path, {"pre": states[:-4], "post": states[4:], "recording": [0] * 36}))
    assert dataset.following.tolist() == [*range(4, 36), -1, -1, -1, -1]


def test_segments_follow_in_order_despite_a_chance_repeat(tmp_path):
    arrays = chain([8, 8])
    arrays["post"] = arrays["post"] + 1
    arrays["post"][0] = arrays["pre"][7]
    assert load(saved(tmp_path, arrays)).following[:8].tolist() == [1, 2, 3, 4, 5, 6, 7, -1]


def test_equal_rows_are_one_state_only_within_a_recording(tmp_path):
    pre, post = [[0.0, 1], [2, 2], [0, 1]], [[2.0, 2], [-0.0, 1], [2, 2]]
    dataset = load(saved(tmp_path, {"pre": pre, "post": post, "recording": ["a", "a", "b"]}))
    assert (dataset.source.tolist(), dataset.target.tolist()) == ([0, 1, 2], [1, 0, 3])


@given(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 12), st.integers(1, 5)), min_size=1))
def test_no_transition_continues_two(rows):
    recording, start, span = np.array(sorted(rows)).T
    end = start + span
    following = find_following(recording, start.astype(float), end.astype(float))
    first = np.flatnonzero(following >= 0)
    assert len(set(following[first])) == len(first) and np.all(following[first] > first)
    assert np.array_equal(recording[first], recording[following[first]])
    joined = {(recording[i], end[i]) for i in first if start[following[i]] == end[i]}
    assert joined == set(zip(recording, end, strict=True)) & set(zip(recording, start, strict=True))


def test_the_order_of_recordings_does_not_matter(tmp_path):
    arrays = chain([6] * 12)
    interleaved = np.arange(72).reshape(12, 6)[::-1].T.ravel()
    mixed = {key: value[interleaved] for key, value in arrays.items()}
    assert_same(load(saved(tmp_path, arrays)), load(saved(tmp_path, mixed, "mixed.npz")))


@pytest.mark.parametrize(
    "settings",
    [
        {"gap": 3},
        {"gap": 4, "stride": 2},
        {"gap": 4, "stride": 3},
        {"gap": 2, "block_transitions": 5},
    ],
)
def test_an_extracted_file_reads_back_as_its_source(tmp_path, settings):
    rng = np.random.default_rng(0)
    episodes = [
        {
            "id": f"e{n}",
            "frames": rng.normal(size=(30, 5)).round(n % 2) * (n != 3),
            "group": f"g{n // 2}",
            "actions": rng.normal(size=(30, 2)),
        }
        for n in range(12)
    ]
    source = replace(load(episodes, split_seed=3, **settings), encoder="mine")
    write_features(source, tmp_path / "f.npz")
    again = load(tmp_path / "f.npz")
    assert_same(source, again)
    assert again.facts["test_set"] == "drawn"


def test_an_edited_extract_keeps_the_edited_values(tmp_path):
    write_features(load(saved(tmp_path, chain([6] * 4))), tmp_path / "f.npz")
    arrays = dict(np.load(tmp_path / "f.npz"))
    arrays["post"] = arrays["post"][::-1]
    dataset = load(saved(tmp_path, arrays))
    assert np.array_equal(dataset.features[dataset.target], arrays["post"])
    assert np.array_equal(dataset.features[dataset.source], arrays["pre"])


def test_every_container_gives_the_same_data(tmp_path, monkeypatch):
    arrays = {**chain([5] * 6), "action": np.arange(60, dtype=np.float32).reshape(30, 2)}
    plain = load(saved(tmp_path, arrays))
    numbers = {key: value for key, value in arrays.items() if key != "recording"}
    names = json.dumps(arrays["recording"].tolist())
    save_file(numbers, tmp_path / "f.safetensors", metadata={"recording": names})
    write_table(tmp_path / "f.parquet", {key: list(value) for key, value in arrays.items()})
    np.savez_compressed(tmp_path / "packed.npz", **arrays)
    odd = {"pre": np.asfortranarray(arrays["pre"]), "post": arrays["post"].astype(">f4")}
    saved(tmp_path, {**arrays, **odd, "recording": arrays["recording"].astype("S")}, "odd.npz")
    monkeypatch.setattr(large_arrays, "MAPPED_BYTES", 0)
    monkeypatch.setattr("lamaudit.core.storage.file_rows._BLOCK_BYTES", 100)
    for name in ("features.npz", "f.safetensors", "f.parquet", "packed.npz", "odd.npz"):
        mapped = load(tmp_path / name)
        assert isinstance(mapped.features, np.memmap)
        assert_same(plain, mapped)


def test_bfloat16_is_widened_exactly(tmp_path):
    tensors = {
        "pre": {"dtype": "BF16", "shape": [1, 2], "data_offsets": [0, 4]},
        "post": {"dtype": "BF16", "shape": [1, 2], "data_offsets": [4, 8]},
        "recording": {"dtype": "U8", "shape": [1], "data_offsets": [8, 9]},
    }
    header = json.dumps(tensors).encode()
    values = bytes.fromhex("803f 20c0 4940 0000 07")
    (tmp_path / "f.safetensors").write_bytes(len(header).to_bytes(8, "little") + header + values)
    assert load(tmp_path / "f.safetensors").features.tolist() == [[1, -2.5], [3.140625, 0]]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"post": None}, "has no 'post'"),
        ({"post": np.zeros((12, 3))}, r"'post' \(12, 3\)"),
        ({"pre": np.zeros((12, 2, 2))}, "Pool or flatten"),
        ({"action": np.zeros((11, 2))}, "lengths differ.*'action'"),
        (
            {"pre": np.where(np.arange(48).reshape(12, 4) == 21, np.nan, 0)},
            "'pre' holds NaN.*row 5",
        ),
        ({"action": np.full(12, np.inf)}, "'action' holds NaN or infinity"),
        ({"pre": np.full((12, 4), 1e200)}, "too large for float32"),
        ({"recording": np.array(["a"] * 12, object)}, "never unpickled"),
        ({"split": ["train"] * 11 + ["test"]}, "'r2' has more than one split"),
        ({"split": ["tset"] * 12}, "Did you mean 'test'"),
        ({"split": np.repeat(["train", "val", "test"], 4), "group": [1] * 12}, "straddles"),
        ({"start": np.arange(12), "end": np.arange(12)}, "do not describe intervals"),
        ({"lamaudit_format": 2}, "newer lamaudit"),
    ],
)
def test_bad_arrays_name_their_fault(tmp_path, change, message):
    arrays = {k: v for k, v in {**chain([4, 4, 4]), **change}.items() if v is not None}
    with pytest.raises(InputError, match=rf"{message}"):
        load(saved(tmp_path, arrays))


@pytest.mark.parametrize("mapped_bytes", [0, 1 << 28])
def test_damage_is_noticed(tmp_path, monkeypatch, mapped_bytes):
    monkeypatch.setattr(large_arrays, "MAPPED_BYTES", mapped_bytes)
    path = saved(tmp_path, chain([400] * 3))
    content = path.read_bytes()
    for damaged in (content[:-100], content[:300] + bytes([content[300] ^ 1]) + content[301:]):
        path.write_bytes(damaged)
        with pytest.raises(InputError, match=r"features\.npz: cannot be read"):
            load(path)


def test_a_misspelt_key_is_pointed_out(tmp_path):
    dataset = load(saved(tmp_path, {**chain([4]), "actions": np.zeros(4)}))
    assert "did you mean action?" in dataset.warnings[0].message


def test_input_past_a_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setitem(limits.LIMITS, "transitions", 10)
    for source in (saved(tmp_path, chain([11])), [{"frames": np.ones((99, 2)), "fps": 1}]):
        with pytest.raises(InputError, match="past the limit of 10"):
            load(source)


def test_shuffled_rows_are_pointed_out_unless_they_carry_times(tmp_path):
    arrays, order = chain([30] * 4), np.random.default_rng(0).permutation(120)
    plain = load(saved(tmp_path, arrays))
    mixed = {key: value[order] for key, value in arrays.items()}
    assert codes(load(saved(tmp_path, mixed))) - codes(plain) == {"rows-out-of-order"}
    assert_same(plain, load(saved(tmp_path, {**mixed, "start": order % 30, "end": order % 30 + 1})))
