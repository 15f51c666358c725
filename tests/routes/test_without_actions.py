"""Picking a model without actions: by the motion in its frames, or by its own decoder."""

import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from support.own_models import unmixed_world, value

import lamaudit
from lamaudit.api.adapter_gap import at_trained_gap, settings_by_model, with_adapters_gaps
from lamaudit.core.errors import InputError
from lamaudit.core.settings import resolve
from lamaudit.data import pixel_world
from lamaudit.data.load import load_dataset
from lamaudit.data.settings import DataSettings
from lamaudit.report.opening import Opening
from lamaudit.sources.settings import ScoreSettings

pytest.importorskip("cv2")
pytestmark = pytest.mark.usefixtures("no_rendering")

DATA = {"max_triples": 150, "workers": 1, "bootstrap_draws": 200}
BY_MOTION = "motion_probe_few_labels"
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
HIDDEN = load_dataset("pixel-world", DataSettings(max_recordings=30, action="none"))


def score(out, data=HIDDEN, model=MODELS, **settings):
    return lamaudit.score(data, model=model, out=out, held_out=True, page=False, **settings)


@pytest.fixture(scope="module")
def by_motion(tmp_path_factory):
    return score(tmp_path_factory.mktemp("motion"), **ASKED)


def test_a_wide_code_that_is_the_motion_has_not_collapsed(tmp_path):
    def widened(encode):
        return on_frames(lambda a, b: encode(a, b).repeat(1, 8))

    models = {
        "agent": widened(MODELS["agent"]),
        "level": widened(lambda a, b: (b - a)[:, 2, 0, :2]),
    }
    found = score(tmp_path, model=models, **ASKED).comparison["models"]
    assert {one["name"] for one in found if "code-collapse" in one["warnings"]} == {"level"}


def test_the_agent_is_picked_before_a_background_that_changes_more_pixels(by_motion):
    found = by_motion.comparison
    assert (found["by"], found["best"], found["tied"]) == (BY_MOTION, "agent", [])
    assert standings(by_motion)["half"] == "worse"
    assert Opening(by_motion).pick[0].startswith("Keep agent if the agent makes most of the motion")
    for measure in ("motion_probe", "motion_share"):
        assert value(by_motion, measure, family="agent") > 0.6
        assert value(by_motion, measure, family="background") < 0.1
    assert by_motion.verdicts["action-content"] == by_motion.verdicts["transfer"] == "not-tested"
    told = next(one for one in by_motion.findings if one.question == "informative")
    assert "reads the motion" in told.summary
    assert all("lamaudit bench" in text for text in (told.note, found["note"]))


def test_the_monitor_gives_the_numbers_on_which_score_chose(by_motion):
    monitor = lamaudit.Monitor(HIDDEN, **ASKED)
    logged = monitor(MODELS["agent"])
    assert logged[BY_MOTION] == pytest.approx(by_motion.comparison["models"][0]["validation"])
    assert logged["pick_score"] > 0.6 > 0.1 > monitor(MODELS["background"])["pick_score"]
    assert {"motion_gain", "motion_share", "motion_probe_things"} <= logged.keys()


def with_decoder(used):
    """Its decoder goes this share of the way to the target, and so gains 1 - (1 - used)^2."""

    def model(a, b):
        return used * (b - a)

    model.predict = lambda source, code: source + code
    return model


def test_on_features_alone_decoders_rank_if_every_model_has_one(tmp_path):
    data = replace(unmixed_world(), action=None, action_names=())
    models = {"half": with_decoder(0.5), "most": with_decoder(0.9)}
    asked = DATA | {"questions": "leakage"}
    found = score(tmp_path, data, models, **asked).comparison
    assert (found["by"], found["best"]) == ("own_decoder_gain", "most")
    for split in ("validation", "test"):
        assert [one[split] for one in found["models"]] == pytest.approx([0.99, 0.75])
    lost = score(tmp_path, data, models, compare_by="own_decoder_gain_lost", **asked).comparison
    monitor = lamaudit.Monitor(data, compare_by="own_decoder_gain_lost", **asked)
    assert monitor(models["most"])["pick_score"] == pytest.approx(lost["models"][0]["validation"])
    models["bare"] = lambda a, b: b - a
    assert score(tmp_path, data, models, **asked).comparison["why_none"] == "no-measure"
    with pytest.raises(InputError, match="no decoder"):
        monitor(models["bare"])


def test_each_model_is_ranked_at_its_own_gap_on_the_same_recordings(tmp_path):
    models = {
        "short": MODELS["background"],
        "long": MODELS["agent"],
        "broken": on_frames(lambda a, b: 0),
        "twin": on_frames(lambda a, b: place(b) - place(a)),
    }
    asked = DATA | {"questions": "transfer", "max_recordings": 30, "compare_by": "transfer_share"}
    own_gaps = {"long": "2s", "broken": 3, "twin": 2}
    results = score(tmp_path, "pixel-world", models, gaps=own_gaps, **asked)
    assert standings(results) == {
        "long": "best",
        "twin": "same codes",
        "short": "degenerate",
        "broken": "failed",
    }
    found = results.comparison
    for entry, gap in zip(found["models"], ["gap=2", "gap=2", "gap=1"], strict=False):
        own = value(results, "transfer_share", family=entry["name"], variant=gap)
        assert entry["test"] == pytest.approx(own)
    assert not found["others"] and "short: 1; long, twin: 2" in found["note"]
    assert (
        next(one for one in results.findings if one.question == "transfer").key["family"] == "long"
    )
    wrong = {"unknown model": ["lung=2"], "not both": ["long=2", 3], "cannot be": ["long=0s"]}
    for message, gaps in wrong.items():
        with pytest.raises(InputError, match=message):
            score(tmp_path, "pixel-world", models, gaps=gaps, **asked)


def test_at_own_gaps_the_table_and_the_pick_rest_on_the_same_recordings(tmp_path):
    rng, folder = np.random.default_rng(0), tmp_path / "episodes"
    folder.mkdir()
    for number in range(40):  # A third are too short for the long gap.
        steps = rng.standard_normal((40 if number % 3 else 7, 3))
        noise = rng.standard_normal(steps.shape) * (0.2 if number % 3 else 3)
        np.savez(folder / f"{number}.npz", state=steps.cumsum(0) - steps, action=steps + noise)
    models = {"short": lambda a, b: b - a, "long": lambda a, b: (b - a)[:, :2]}
    asked = DATA | {"questions": "action-content", "compare_by": "action_gain", "max_pairs": 150}
    results = score(tmp_path / "out", folder, models, gaps={"short": 1, "long": 4}, **asked)
    assert "unshared-recordings" in {notice.code for notice in results.warnings}
    short, long = (one["splits"] for one in results.datasets)
    assert all(short[at]["recordings"] == long[at]["recordings"] for at in ("val", "test"))
    for entry in results.comparison["models"]:
        assert entry["test"] == pytest.approx(value(results, "action_gain", family=entry["name"]))
    assert results.comparison["best"] == "short"  # It loses on the short, noisy recordings.


def test_adapters_bring_their_own_gaps(tmp_path):
    models = {"a": "adaworld", "mine": "m.py:load", "b": "alam", "c": "dreamdojo"}
    settings, _ = at_trained_gap(models.values(), resolve(ScoreSettings, {}), tmp_path)
    each = settings_by_model(models, with_adapters_gaps(models, settings))
    assert [one.reading.gap for one in each.values()] == [2, 2, 5, 2]


@pytest.mark.parametrize(("step", "warning"), [(0.0025, "little"), (0.02, None), (0.07, "much")])
def test_inspect_says_how_far_things_move(step, warning):
    def frames(start):
        states = [[start + 2 * step * t, 0, 0.9, 0.9, 0, 0, 0.3] for t in range(7)]
        return np.stack([pixel_world.render(np.array(state), 0) for state in states])

    found = lamaudit.inspect([(f"e{n}", frames(-0.5 + n / 30), None, 1) for n in range(4)], gap=6)
    assert found["motion"]["median"] == pytest.approx(6 * step, rel=0.3)
    told = {one["code"] for one in found["warnings"]} & {"little-motion", "much-motion"}
    assert told == ({f"{warning}-motion"} if warning else set())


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
