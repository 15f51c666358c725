"""What is kept under a nuisance, for models whose weaknesses are known by construction."""

import numpy as np
import pytest
import torch

import lamaudit
from lamaudit.measures.content.robustness import KEPT

SIDE = 32


def episodes(with_actions=True):
    """A red and a blue line that the action moves, before a fixed green cross and a texture."""
    rng = np.random.default_rng(0)
    for _ in range(40):
        actions, frames = rng.integers(-2, 3, (8, 2)), np.empty((9, SIDE, SIDE, 3), np.uint8)
        frames[:] = rng.integers(60, 120, (SIDE, SIDE, 1))
        frames[:, 2], frames[:, :, 2] = (0, 200, 0), (0, 200, 0)
        places = (rng.integers(13, 21, 2) + np.pad(actions.cumsum(0), ((1, 0), (0, 0)))).clip(4, 29)
        for frame, (x, y) in zip(frames, places, strict=True):
            frame[:, x], frame[y] = (200, 0, 0), (0, 0, 200)
        yield {
            "frames": frames,
            **({"actions": 1.0 * np.diff(places, axis=0)} if with_actions else {}),
        }


def lines(frames, colour):
    """The column and the row with the most pixels of one pure colour, however bright."""
    pure = (frames[:, colour] > 0) & (frames.sum(1) == frames[:, colour])
    return torch.stack([pure.sum(1).argmax(1), pure.sum(2).argmax(1)], 1).float()


def place(frames):
    return torch.stack([lines(frames, 0)[:, 0], lines(frames, 2)[:, 1]], 1)


def in_the_frame(a, b):
    return place(b) - place(a)


def beside_the_cross(a, b):
    return in_the_frame(a, b) - lines(b, 1) + lines(a, 1)


def as_tokens(a, b):
    return in_the_frame(a, b).long() + 10


def with_brightness(a, b):
    """It also takes the mean brightness, and the place of all that is colourful, for motion."""
    colourful = [(one.amax(1) - one.amin(1) > 0.2) & (one.amin(1) > 0) for one in (a, b)]
    drift = (colourful[1].float() - colourful[0].float()).sum(1) @ torch.arange(SIDE).float()
    brightening = (b - a).mean((1, 2, 3)).round(decimals=2)
    return beside_the_cross(a, b) + (drift / 30 + 100 * brightening)[:, None]


def lost_in_the_dark(a, b):
    return beside_the_cross(a, b) / (b[:, 1].amax((1, 2)) > 0.7)[:, None]


def of_the_source(a, b):
    return place(a)


MODELS = (
    beside_the_cross,
    in_the_frame,
    as_tokens,
    with_brightness,
    lost_in_the_dark,
    of_the_source,
)
for model in MODELS:
    model.pixels = lamaudit.Pixels((SIDE, SIDE))


def kept(data, models, out, **settings):
    named = {model.__name__: model for model in models}
    settings = {"questions": "action-content", "gap": 1, "workers": 1, "page": False, **settings}
    results = lamaudit.score(data, model=named, out=out, pictures=False, **settings)
    assert not results.failures
    rows = [row for row in results.rows if row.measure.startswith("kept_")]
    return {name: {row.measure: row for row in rows if row.family == name} for name in named}


@pytest.fixture(scope="module")
def scored(tmp_path_factory):
    out = tmp_path_factory.mktemp("kept")
    return out, kept(list(episodes()), MODELS, out)


def test_a_code_that_is_robust_by_construction_keeps_all(scored):
    rows = scored[1]["beside_the_cross"]
    assert [rows[name].value for name in KEPT.values()] == pytest.approx([1, 1, 1])


def test_a_code_loses_under_the_nuisances_that_it_is_open_to(scored):
    # Each frame moves by -1, 0 or 1 with variance 1/2, so a step gets 1 beside the action's 2.
    for model in ("in_the_frame", "as_tokens"):
        distractor, shake, light = (scored[1][model][name] for name in KEPT.values())
        assert (distractor.value, light.value) == pytest.approx((1, 1))
        assert shake.low < 0.5 < shake.high < 0.8
    bright = scored[1]["with_brightness"]
    assert bright[KEPT["light"]].high < 0.3 and bright[KEPT["distractor"]].high < 0.8


def test_there_is_no_number_where_nothing_is_read_or_the_code_is_not_finite(scored):
    assert scored[1]["of_the_source"] == {}
    rows = scored[1]["lost_in_the_dark"]
    assert rows["kept_not_finite"].value == 1 and KEPT["light"] not in rows


def test_scoring_again_reads_the_stored_codes(scored, monkeypatch):
    monkeypatch.setattr("lamaudit.sources.trained.altered.AlteredFrames.__getitem__", None)
    again = kept(list(episodes()), [in_the_frame], scored[0], bootstrap_draws=300)["in_the_frame"]
    before = scored[1]["in_the_frame"][KEPT["shake"]]
    assert again[KEPT["shake"]].value == before.value and again[KEPT["shake"]].low != before.low


@pytest.mark.system
def test_without_actions_the_motion_stands_in(tmp_path):
    pytest.importorskip("cv2")
    rows = kept(list(episodes(with_actions=False)), MODELS[:2], tmp_path, questions="informative")
    assert rows["beside_the_cross"][KEPT["shake"]].value == pytest.approx(1)
    assert rows["in_the_frame"][KEPT["shake"]].high < 0.9
