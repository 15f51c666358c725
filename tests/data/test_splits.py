from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.recordings import chain, codes, load, saved, write

from lamaudit.core.errors import InputError
from lamaudit.data.formats.features_file import write_features
from lamaudit.data.read_log import ReadLog
from lamaudit.data.settings import SplitSettings
from lamaudit.data.transitions.splits import assign_splits, require_auditable

NAMES = [f"take_{number:03d}" for number in range(100)]


def test_shares_and_seeds():
    split, _ = assign_splits(NAMES)
    assert Counter(split.tolist()) == {"train": 60, "val": 15, "test": 25}
    assert not np.array_equal(split, assign_splits(NAMES, SplitSettings(split_seed=1))[0])


@given(st.lists(st.integers(0, 15), min_size=1, max_size=40), st.randoms())
def test_groups_stay_whole_in_any_order(labels, random):
    rows = [(name, str(label or "")) for name, label in zip(NAMES, labels, strict=False)]

    def drawn():
        names, groups = zip(*rows, strict=True)
        return dict(zip(names, assign_splits(names, groups=groups)[0], strict=True))

    first = drawn()
    random.shuffle(rows)
    assert drawn() == first
    units = {(group or name, first[name]) for name, group in rows}
    assert len(units) == len({unit for unit, _ in units})
    assert len(set(first.values())) == min(3, len(units))


def test_a_missing_split_is_carved_out_of_train():
    log, stated = ReadLog(), ["train"] * 75 + ["test"] * 25
    split, _ = assign_splits(NAMES, given=stated, log=log)
    assert Counter(split[:75].tolist()) == {"train": 60, "val": 15} and set(split[75:]) == {"test"}
    assert codes(log) == {"carved-split"} and log.facts["test_set"] == "given"


def test_official_splits_that_straddle_are_repaired_and_counted():
    log, stated = ReadLog(), ["test", "train", "val"] + ["train"] * 97
    groups = ["same", "same"] + [""] * 98
    split, _ = assign_splits(NAMES, groups=groups, given=stated, official=True, log=log)
    assert split[:4].tolist() == ["test", "test", "val", "train"]
    assert log.facts["recordings_moved_with_their_group"] == 1


def test_the_test_set_can_be_named(tmp_path):
    listed = write(tmp_path / "test.txt", "recording\r\ntake_007.mp4\r\n\r\n# also\r\n12\r\n")
    stated = ["test"] * 5 + ["train"] * 95
    split, _ = assign_splits(NAMES, SplitSettings(test_recordings=listed), given=stated)
    assert np.flatnonzero(split == "test").tolist() == [7, 12]
    write(listed, "take_007\ntake_1000")
    with pytest.raises(InputError, match="line 2: unknown recording 'take_1000'"):
        assign_splits(NAMES, SplitSettings(test_recordings=listed))


def test_a_subset_is_seeded_and_nested(tmp_path):
    path = saved(tmp_path, chain([3] * 30))
    five, nine = (load(path, max_recordings=count) for count in (5, 9))
    assert set(five.recordings) < set(nine.recordings)
    assert five.dropped == {"recordings past --max-recordings": 25}
    assert load(path, max_recordings=5, split_seed=1).recordings != five.recordings


@pytest.mark.parametrize(("lengths", "cause"), [([50] * 3, "recordings"), ([1] * 40, "triples")])
def test_a_tiny_set_reads_but_is_not_audited(tmp_path, lengths, cause):
    dataset = load(saved(tmp_path, chain(lengths)))
    assert "too-small-to-audit" in codes(dataset)
    with pytest.raises(InputError, match=f"too few {cause}"):
        require_auditable(dataset)


@pytest.mark.parametrize("gap", [1, 5])
def test_time_blocks_share_no_state(tmp_path, gap):
    dataset = load(saved(tmp_path, chain([1000], gap)), block_transitions=100)
    require_auditable(dataset)
    assert len(dataset.recordings) == 10 and "time-blocks" in codes(dataset)
    assert dataset.dropped == {"transitions between time blocks": 9 * gap}
    assert len(np.unique(dataset.features, axis=0)) == len(dataset.features)


def test_copies_of_a_recording_are_pointed_out(tmp_path):
    arrays = chain([10] * 8, width=16)
    assert "identical-recordings" not in codes(load(saved(tmp_path, arrays)))
    for key in ("pre", "post"):
        arrays[key][70:] = arrays[key][:10]
    assert "r7 = r0" in load(saved(tmp_path, arrays)).warnings[0].message


def test_one_extracted_recording_can_still_be_cut_into_blocks(tmp_path):
    write_features(load(saved(tmp_path, chain([400]))), tmp_path / "f.npz")
    dataset = load(tmp_path / "f.npz", block_transitions=20)
    assert Counter(dataset.recording_split.tolist()) == {"train": 12, "val": 3, "test": 5}
    assert "too-small-to-audit" not in codes(dataset)
