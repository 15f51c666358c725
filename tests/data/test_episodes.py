import pickle
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image
from support.recordings import codes, load, numbered_frames, shown, write_video

from lamaudit.core.errors import InputError


def test_each_kind_of_episode(tmp_path):
    frames = numbered_frames(0, 5)
    episodes = [
        ("array", frames, None, 2),
        {"id": "floats", "frames": frames.transpose(0, 3, 1, 2) / 255, "fps": 2},
        SimpleNamespace(id="lazy", frames=map(Image.fromarray, frames), fps=2),
        {"id": "video", "frames": write_video(tmp_path / "a.mp4", 5, fps=2)},
    ]
    dataset = load(iter(episodes))
    assert len(pickle.dumps(dataset.frames)) < frames.nbytes / 10
    assert [shown(dataset, name) for name in dataset.recordings] == [[(0, 2), (2, 4)]] * 4


def test_a_subset_of_a_stream_is_that_of_a_list():
    def stream(order):
        return ((f"e{n}", numbered_frames(10 * n, 3), None, 2) for n in order)

    forward, backward = (load(stream(o), max_recordings=4) for o in (range(20), range(19, -1, -1)))
    assert forward.recordings == backward.recordings and len(forward.recordings) == 4
    for name in forward.recordings:
        assert shown(backward, name) == [(10 * int(name[1:]), 10 * int(name[1:]) + 2)]


def test_mixed_rates_pool_their_actions():
    episodes = [(fps, np.ones((fps + 1, 2)), np.arange(fps), fps) for fps in (2, 4)]
    dataset = load(episodes)
    assert dataset.action.tolist() == [[0, 1], [0.5, 2.5]] and "pooled-actions" in codes(dataset)


def test_absolute_actions_are_noticed_without_a_pose():
    steps = np.random.default_rng(0).normal(size=(10, 300, 3))
    assert not codes(load([(n, each, each, 2) for n, each in enumerate(steps)]))
    episodes = [(n, each, each.cumsum(0), 2) for n, each in enumerate(steps)]
    assert codes(load(episodes)) == {"absolute-actions"}
    relative = load(episodes, relative_actions=True)
    assert np.allclose(relative.action[0], [0, 0, 0, *steps[0, 1]])


@pytest.mark.parametrize(
    ("episodes", "message"),
    [
        ([], "no episodes"),
        ([{"images": []}], "episode 0: has no frames"),
        ([("a", np.ones((5, 2)))] * 2, "two episodes have the id 'a'"),
        ([("a", np.ones((5, 2)), np.ones(9))], "features has 5, actions has 9"),
        ([("a", np.ones((5, 2)), None, 0)], "frame rate 0"),
        ([("a", np.full((5, 2), np.nan))], "recording a: the observation holds NaN"),
        ([("a", np.ones((5, 2))), ("b", np.ones((5, 3)))], "a has 2, b has 3"),
        ([("a", [np.ones((8, 8, 3)), np.ones((8, 9, 3))])], "change size"),
    ],
)
def test_bad_episodes_name_their_fault(episodes, message):
    with pytest.raises(InputError, match=message):
        load(episodes, gap=2)
