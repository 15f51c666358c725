"""Picking a model without actions: by the motion in its frames, or by its own decoder."""

import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from support.own_models import value

import lamaudit
from lamaudit.core.errors import InputError
from lamaudit.data import pixel_world
from lamaudit.data.load import load_dataset
from lamaudit.data.settings import DataSettings

pytest.importorskip("cv2")
pytestmark = pytest.mark.usefixtures("no_rendering")

DATA = {"max_triples": 150, "workers": 1, "bootstrap_draws": 200}
ASKED = DATA | {"questions": ["informative", "leakage"]}


def on_frames(encode):
    encode.pixels = lamaudit.Pixels((32, 32))
    return encode


def place(frames):
    red = (frames[:, 0] - frames[:, 2]).clamp(min=0) ** 2
    axis = torch.arange(32.0)
    return torch.stack([red.sum(1) @ axis, red.sum(2) @ axis], 1) / (
        red.sum((1, 2))[:, None] + 1e-6
    )


MODELS = {
    "background": on_frames(lambda a, b: (b - a)[:, 2, 0, :8]),
    "copy": on_frames(lambda a, b: place(b)),
    "half": on_frames(lambda a, b: (place(b) - place(a))[:, :1]),
    "agent": on_frames(lambda a, b: place(b) - place(a)),
}


def standings(results):
    return {one["name"]: one["standing"] for one in results.comparison["models"]}


WORLD = load_dataset("pixel-world", DataSettings(max_recordings=30))
HIDDEN = replace(WORLD, action=None, action_names=())


def score(out, data=HIDDEN, model=MODELS, **settings):
    return lamaudit.score(data, model=model, out=out, held_out=True, page=False, **settings)


@pytest.fixture(scope="module")
def by_motion(tmp_path_factory):
    return score(tmp_path_factory.mktemp("motion"), **ASKED)


def test_the_agent_is_picked_before_a_background_that_changes_more_pixels(by_motion):
    found = by_motion.comparison
    assert (found["by"], found["best"], found["tied"]) == ("motion_probe", "agent", [])
    assert standings(by_motion)["half"] == "worse"
    for measure in ("motion_probe", "motion_share"):
        assert value(by_motion, measure, family="agent") > 0.6
        assert value(by_motion, measure, family="background") < 0.1
    assert by_motion.verdicts["action-content"] == by_motion.verdicts["transfer"] == "not-tested"
    told = next(one for one in by_motion.findings if one.question == "informative")
    assert "reads the motion" in told.summary
    assert all("lamaudit bench" in text for text in (told.note, found["note"]))


def test_with_actions_motion_is_measured_only_where_it_is_to_rank(by_motion, tmp_path):
    asked = DATA | {
        "questions": "action-content",
        "data": WORLD,
        "model": {"agent": MODELS["agent"]},
    }
    assert not any("motion" in row.measure for row in score(tmp_path, **asked).rows)
    both = score(tmp_path, compare_by="motion_gain", **asked)
    assert value(both, "probe_linear", family="agent") > 0.9
    hidden = value(by_motion, "motion_gain", family="agent")
    assert value(both, "motion_gain", family="agent") == pytest.approx(hidden)


def test_without_opencv_no_model_is_best_and_the_way_to_get_it_is_told(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "cv2", None)
    results = score(tmp_path, **ASKED | {"questions": "informative"})
    found = results.comparison
    assert (found["best"], found["why_none"]) == (None, "no-measure")
    assert "pip install" in found["note"] and "[motion]" in found["note"]
    with pytest.raises(InputError, match=r"\[motion\]"):
        score(tmp_path, compare_by="motion_probe", **ASKED)


def test_transitions_with_a_black_frame_are_left_out_and_counted(tmp_path):
    def episodes():
        for number in range(20):
            frames = np.stack(
                [pixel_world.render(s, 0) for s in pixel_world.demonstration(number)[0]]
            )
            frames[5] = 0
            yield f"e{number}", frames, None, 1

    two = {name: MODELS[name] for name in ("half", "agent")}
    results = score(tmp_path, episodes(), two, questions="informative", workers=1)
    (told,) = (one.message for one in results.warnings if one.code == "motion-left-out")
    assert "transitions hold a scene cut or a blank frame" in told
    assert value(results, "motion_probe", family="agent") > 0.6
