"""Which action caused a step, which frame of a stack is now, and which settings had a say."""

import shlex

import numpy as np
import pytest
from scipy.signal import lfilter
from support.recordings import (
    all_shown,
    chain,
    codes,
    encoded,
    load,
    numbered_frames,
    saved,
    write_arrays,
    write_hdf5,
    write_table,
    write_video,
)

from lamaudit.cli.main import main
from lamaudit.core.errors import InputError
from lamaudit.core.settings import flag
from lamaudit.data.formats.features_file import write_features
from lamaudit.data.load import load_dataset
from lamaudit.data.settings import DataSettings


def walks(smoothness=0.0, delay=0, size=2):
    """(12, 41, size) commands, and the places that they lead through after a delay."""
    noise = np.random.default_rng(0).normal(size=(12, 41, size))
    commands = lfilter([1], [1, -smoothness], noise, axis=1)
    commands[:, 0] = 0
    moves = np.pad(commands, ((0, 0), (1 + delay, 0), (0, 0)))[:, :41]
    return commands, moves.cumsum(1)


def filmed(places):
    """A blob at each place, on a surface that wraps around."""
    axis = np.arange(32)
    across, down = np.moveaxis(np.exp(2 * np.cos((axis - places[..., None]) / 5.1) - 2), -2, 0)
    return (255 * down[:, :, None] * across[:, None]).astype(np.uint8)


@pytest.mark.parametrize("seen_by", ["state", "camera"])
@pytest.mark.parametrize(
    ("smoothness", "kind"), [(0, "moves"), (0.8, "moves"), (0, "targets"), (0, "choices")]
)
def test_an_unknown_layout_whose_actions_come_a_row_late_is_refused(seen_by, smoothness, kind):
    actions, places = walks(smoothness)
    if kind == "targets":
        actions = actions + places
    if kind == "choices":
        actions = np.random.default_rng(0).integers(4, size=(12, 41, 1))
        moves = np.array([[2, 0], [0, 2], [0, -2], [-2, 0]])[actions[..., 0]]
        places = moves.cumsum(1) - moves
    seen = list(places if seen_by == "state" else map(filmed, places))
    right = load(list(zip(range(12), seen, actions, strict=True)), gap=1)
    assert np.array_equal(right.action[:40], actions[0, :40])
    late = list(zip(range(12), seen, np.roll(actions, 1, axis=1), strict=True))
    with pytest.raises(InputError, match="--action-offset 1"):
        load(late, gap=1)
    assert np.array_equal(load(late, gap=1, action_offset=1).action, right.action)
    assert np.array_equal(load(late, gap=1, action_offset=0).action[1:40], actions[0, :39])


@pytest.mark.parametrize("delay", [0, 1, 3])
@pytest.mark.parametrize("smoothness", [0, 0.9])
def test_a_command_may_lead_the_motion_and_open_with_zeros(tmp_path, delay, smoothness):
    actions, places = walks(smoothness, delay)
    for e in range(12):
        arrays = {"observation": places[e], "action": actions[e], "reward": np.zeros(41)}
        write_arrays(tmp_path / f"{e}.npz", arrays)
    assert np.array_equal(load(tmp_path, gap=1).action, actions[:, :40].reshape(-1, 2))


def test_a_controller_that_reacts_to_the_last_step_is_not_taken_for_its_cause():
    noise = np.random.default_rng(0).normal(size=(41, 12, 2))
    places = [50 * noise[0]]
    for push in noise[1:]:
        places.append(0.8 * places[-1] + push)
    episodes = [(e, path, -0.2 * path) for e, path in enumerate(np.stack(places, 1))]
    assert "action_offset" not in load(episodes, gap=1).facts


def test_a_replay_buffer_may_hold_smooth_commands_that_lead_the_motion(tmp_path):
    actions, places = (values[:, 1:] for values in walks(smoothness=0.9, delay=1))
    for e, late in enumerate(np.pad(actions[:, :39], ((0, 0), (1, 0), (0, 0)))):
        arrays = {"observation": places[e], "action": late, "reward": [0] * 40}
        write_arrays(tmp_path / f"{e}.npz", arrays | {"discount": [1] * 40})
    assert np.array_equal(load(tmp_path, gap=1).action, actions[:, :39].reshape(-1, 2))


def test_a_robot_that_starts_at_rest_beside_a_discount_is_asked_about(tmp_path):
    for e, actions in enumerate(walks(smoothness=0.8)[0] * (np.arange(41) > 2)[:, None]):
        arrays = {"observation": actions.cumsum(0) - actions, "action": actions}
        write_arrays(tmp_path / f"{e}.npz", arrays | {"reward": [0] * 41, "discount": [1] * 41})
    with pytest.raises(InputError, match=r"at rest.*--action-offset 0"):
        load(tmp_path, gap=1)


def test_a_replay_buffer_whose_motion_denies_its_layout_is_refused(tmp_path):
    actions, places = walks()
    for e in range(12):
        arrays = {"observation": places[e], "action": actions[e]}
        write_arrays(
            tmp_path / f"{e}.npz", arrays | dict.fromkeys(("reward", "discount"), [0] * 41)
        )
    with pytest.raises(InputError, match=r"placeholder.*--action-offset 0"):
        load(tmp_path, gap=1)


@pytest.mark.parametrize("filler", [np.nan, np.iinfo(np.int64).min, None])
def test_a_filler_is_an_error_only_where_it_is_used(tmp_path, filler):
    choices = [[0], [2], [1], [0], [2], [1], filler and [filler]]
    columns = {"episode_id": [0] * 7, "state": [[float(n)] for n in range(7)], "action": choices}
    write_table(tmp_path / "steps.parquet", columns)
    one_hot = load(tmp_path, gap=3, one_hot_actions=True)
    assert np.array_equal(one_hot.action, np.tile(np.eye(3)[[0, 2, 1]].ravel(), (2, 1)))
    with pytest.raises(InputError, match="first in row 6"):
        load(tmp_path, gap=3, action_offset=1)


def test_a_filler_before_a_segment_does_not_reach_its_mean(tmp_path):
    (tmp_path / "steps.csv").write_text("recording,start_frame,end_frame\na,2,5\n")
    episodes = [("a", np.arange(6.0)[:, None], [1, np.nan, 2, 3, 7, np.nan], 1)]
    assert load(episodes, segments=tmp_path / "steps.csv").action.tolist() == [[4]]


def stacked(count, grey=True):
    """(9, count, H, W, C) rows whose newest frames are numbered from 100."""
    frames = numbered_frames(101 - count, 8 + count)[..., : 1 if grey else 3]
    return np.stack([frames[age : age + 9] for age in range(count)], 1)


@pytest.mark.parametrize("route", ["hdf5", "python", "parquet"])
@pytest.mark.parametrize(
    "rows",
    [stacked(4)[..., 0], stacked(3)[..., 0], stacked(4), stacked(2, grey=False)],
    ids=lambda rows: str(rows.shape),
)
def test_a_stack_shows_its_newest_frame(tmp_path, route, rows):
    source = [("a", rows)]
    if route == "hdf5":
        source = write_hdf5(tmp_path / "a.h5", {"obs": rows})
    elif route == "parquet":
        source = tmp_path
        write_table(source / "a.parquet", {"episode_id": [0] * 9, "obs": rows.tolist()})
    assert all_shown(load(source, gap=4)) == [(100, 104), (104, 108)]


def test_a_stack_that_was_saved_as_rgba_pictures(tmp_path):
    files = [encoded(row) for row in np.moveaxis(stacked(4)[..., 0], 1, 3)]
    write_table(tmp_path / "a.parquet", {"episode_id": [0] * 9, "image": files})
    assert all_shown(load(tmp_path, gap=8)) == [(100, 108)]


def test_alpha_is_told_from_a_stack_or_else_asked_about():
    opaque = np.pad(numbered_frames(100, 9), [(0, 0)] * 3 + [(0, 1)], constant_values=255)
    assert all_shown(load([("a", opaque)], gap=8)) == [(100, 108)]
    thinned = [("a", stacked(4)[::4, ..., 0])]
    with pytest.raises(InputError, match="--frame-stack 4 for a stack"):
        load(thinned, gap=2)
    stack, alpha = (load(thinned, gap=2, frame_stack=count) for count in (4, 1))
    assert (all_shown(stack), all_shown(alpha)) == ([(100, 108)], [(97, 105)])
    assert stack.frames.fingerprint(0) != alpha.frames.fingerprint(0)
    with pytest.raises(InputError, match="does not hold 3 grey or colour frames"):
        load(thinned, gap=2, frame_stack=3)


def test_the_printed_layout_can_be_given_back(tmp_path, capsys):
    arrays = {"my obs": stacked(4)[:, ::-1, ..., 0], "action": [np.nan, *range(8)]}
    command = ["inspect", str(write_hdf5(tmp_path / "a.h5", arrays)), "--gap", "2"]
    assert main(command) == 0
    printed = capsys.readouterr().out
    (line,) = (line for line in printed.splitlines() if line.startswith("  layout"))
    assert "--action action --action-offset 1 --frame-stack -4" in line
    assert main([*command, *shlex.split(line)[1:]]) == 0 and capsys.readouterr().out == printed


WITHOUT_EFFECT_ON_VIDEOS = {
    "camera": "top",
    "action_offset": 1,
    "action_size": 2,
    "revision": "v1",
    "segment_unit": "frames",
    "segment_fps": 5,
    "segment_margin": 1,
    "annotation_level": "fine",
    "background": "rest",
    "overlaps": "drop",
    "official_split": "1",
    "nuisance": 0.1,
}


@pytest.mark.parametrize(("name", "value"), WITHOUT_EFFECT_ON_VIDEOS.items())
def test_a_setting_without_effect_is_refused(tmp_path, name, value):
    write_video(tmp_path / "a.mp4", 9)
    used = {"gap": 2, "fps": 10, "videos": tmp_path, "orientation": "flip"}
    with pytest.raises(InputError, match=f"^{flag(name)} can have no effect on videos"):
        load(tmp_path, **used, **{name: value})


def test_a_features_file_takes_only_the_settings_that_it_was_made_with(tmp_path):
    made_with = {"gap": 2, "action_offset": 1}
    write_features(load([("a", walks()[1][0], walks()[0][0])], **made_with), tmp_path / "f.npz")
    assert "unused-settings" in codes(load(tmp_path / "f.npz", **made_with))
    for source in (tmp_path / "f.npz", saved(tmp_path, chain([5]))):
        for other in ({"gap": 3}, {"action_offset": 2}, {"one_hot_actions": True}):
            with pytest.raises(InputError, match="no effect on a features file"):
                load(source, **other)
            assert "unused-settings" in codes(load_dataset(source, DataSettings(**other), False))


@pytest.mark.parametrize("name", ["action", "observation", "episode_column"])
def test_a_column_that_is_not_there_is_refused(tmp_path, name):
    video = write_video(tmp_path / "a.mp4", 9)
    features = saved(tmp_path, {**chain([5]), "action": np.zeros(5)})
    for source in (video, features, "pixel-world"):
        with pytest.raises(InputError, match=f"{flag(name)} names|unknown column"):
            load(source, max_recordings=2, **{name: "nonsense"})
