"""``lamaudit bench`` and ``report``, as a user runs them, on a small copy of dots-v1."""

import json
import re
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import lamaudit
from lamaudit.bench import dots, export
from lamaudit.bench.ranking import ranked
from lamaudit.bench.result import baselines, read_result
from lamaudit.bench.suite import WORLDS, open_suite
from lamaudit.cli.main import main
from lamaudit.data.load import load_dataset

MODELS = """
import torch, lamaudit

def place(frames):
    weights = (frames[:, 0] - frames[:, 1:].amax(1) - 0.1).clamp(min=0) + 1e-9
    weights, axis = weights / weights.sum((1, 2), keepdim=True), torch.linspace(-1, 1, 32)
    return torch.stack([weights.sum(1) @ axis, weights.sum(2) @ axis], 1)

def tracker(source, target):
    return place(target) - place(source)

def signs(source, target):
    return (tracker(source, target) > 0).long()

def broken(source, target):
    raise ValueError("no such layer")

for model in (tracker, signs, broken):
    model.pixels = lamaudit.Pixels((32, 32))
"""


@pytest.fixture(scope="module", autouse=True)
def small_suite():
    """Its test scenes are the real ones, so that the baselines can be set against it."""
    with pytest.MonkeyPatch.context() as patch:
        small = replace(dots.DESIGN, scenes=(40, 15, 60), replayed=3)
        patch.setitem(WORLDS, "dots-v1", (small, dots.Dots))
        patch.setattr(dots, "SIDE", 32)
        patch.setattr(export, "SIDE", 32)
        yield


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder with the models, and with the results of two of them in `one` and `two`."""
    home = tmp_path_factory.mktemp("bench")
    (home / "m.py").write_text(MODELS)
    for out, model in (("one", "tracker"), ("two", "signs")):
        lamaudit.bench(model=f"{model}={home}/m.py:{model}", out=home / out, **settings(home))
    return home


def settings(home):
    return {"suite": "dots-v1", "workers": 1, "cache_dir": home / "cache"}


def test_the_result_describes_itself(home):
    result = json.loads((home / "one/result.json").read_text())
    assert (result["format"], result["suite"], result["model"]) == (1, "dots-v1", "tracker")
    assert result["interval"][0] < result["score"] < result["interval"][1]
    assert result["tasks"]["clean"]["score"] > 0.98 > 0.6 > result["tasks"]["camera"]["score"]
    assert result["parts"]["action"] > 0.98 and set(result["parts"]) == {"action", "scene", "both"}
    assert result["code"] == {"level": "", "width": 2, "tokens": False}
    assert result["trained_on_episodes"] == "unknown" and result["departures"]
    # The signs of a uniform action explain three quarters of it.
    signs = read_result(home / "two/result.json")
    assert signs.code.tokens and signs.tasks["clean"].score == pytest.approx(0.75, abs=0.04)
    assert lamaudit.load(home / "one").table().loc["tracker", "score"] == result["score"]


def test_a_report_ranks_folders_and_files_by_paired_differences(home, tmp_path, capsys):
    shutil.copy(home / "one/result.json", sent := tmp_path / "sent.json")
    assert main(["report", str(home / "two"), str(sent), "--out", str(tmp_path / "both")]) == 0
    lines = capsys.readouterr().out.splitlines()
    assert len(lines) <= 24 and max(map(len, lines[:-1])) <= 80
    assert list(lamaudit.load(tmp_path / "both").table().index) == ["tracker", "signs"]
    page = (tmp_path / "both/report.html").read_text()
    shown = re.sub(r"<style>.*?</style>|<details.*?</details>|<[^>]+>", " ", page, flags=re.DOTALL)
    assert len(shown.split()) <= 900 and "pixel difference" in shown and "data:image/jpeg" in page

    one, two = (read_result(home / name / "result.json") for name in ("one", "two"))
    by_scene = np.mean(
        [
            np.subtract(two.explained[t], one.explained[t]) / np.mean(one.variance[t])
            for t in one.tasks
        ],
        axis=0,
    )
    paired = stats.ttest_1samp(by_scene, 0).confidence_interval()
    assert ranked([one, two])[1].difference_interval == pytest.approx(paired, abs=0.005)


def test_other_suites_and_changed_results_are_refused(home, tmp_path):
    text = (home / "one/result.json").read_text()
    faults = {
        "holds results of arm-v1": baselines("arm-v1")[0].text(),
        "was changed": re.sub(r'\n "score": [\d.]+', '\n "score": 0.99', text),
        "not valid JSON": text[:-40],
        "not a result of bench": "[]",
        "newer lamaudit": text.replace('"format": 1', '"format": 2'),
    }
    for message, content in faults.items():
        (tmp_path / "r.json").write_text(content)
        with pytest.raises(lamaudit.InputError, match=message):
            lamaudit.report(home / "one", tmp_path / "r.json", out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_several_models_leave_no_stale_result_and_one_may_fail(home, tmp_path):
    out = shutil.copytree(home / "one", tmp_path / "out")
    models = [f"<b>|x={home}/m.py:tracker", f"broken={home}/m.py:broken"]
    results = lamaudit.bench(model=models, out=out, **settings(home))
    assert "no such layer" in results.failures["broken"]
    assert not (out / "result.json").exists() and (out / "replaced/1/report.json").exists()
    assert read_result(out / "models/b-x.json").model == "<b>|x"
    assert "<b>|x" not in (out / "report.html").read_text()


@pytest.mark.system
def test_a_model_of_features_gets_them(home, tmp_path):
    lamaudit.bench(model=lambda a, b: b - a, encoder="pixels", out=tmp_path, **settings(home))
    result = read_result(tmp_path / "result.json")
    assert (result.encoder, result.code.width) == ("pixels", 768)
    assert result.tasks["clean"].score > 0.9


def test_a_file_of_codes_scores_as_its_model_does(home, tmp_path):
    lamaudit.bench(suite="dots-v1", export="queries", out=tmp_path / "q")
    frames, pairs = np.load(tmp_path / "q/frames.npy"), pd.read_csv(tmp_path / "q/queries.csv")
    exec(MODELS, own := {})
    places = own["place"](torch.from_numpy(frames).permute(0, 3, 1, 2) / 255).numpy()
    np.save(file := tmp_path / "mine.npy", places[pairs.target] - places[pairs.source])
    lamaudit.bench(suite="dots-v1", codes=file, out=tmp_path / "out")
    mine, live = (read_result(one / "result.json") for one in (tmp_path / "out", home / "one"))
    assert mine.model == "mine" and mine.score == pytest.approx(live.score, abs=1e-3)
    np.save(file, np.random.default_rng(0).permutation(np.load(file)))
    with pytest.raises(lamaudit.InputError, match="out of order"):
        lamaudit.bench(suite="dots-v1", codes=file, out=tmp_path / "out")


def test_the_episodes_are_a_data_set_of_other_scenes(tmp_path):
    export.write_episodes("dots-v1", tmp_path, 12)
    data, design = load_dataset(tmp_path), dots.DESIGN
    walks = [design.episode_actions(design.scene("episode", number)) for number in range(12)]
    assert data.action == pytest.approx(np.concatenate(walks), abs=1e-6) and not data.warnings
    assert not set(data.recordings) & set(open_suite("dots-v1").dataset.recordings)
    with pytest.raises(lamaudit.InputError, match="is not empty"):
        lamaudit.bench(suite="dots-v1", export="queries", out=tmp_path)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ({}, "one of --model"),
        ({"model": "m.py:f", "codes": "a.npy"}, "one of --model"),
        ({"codes": "a.npy", "checkpoint": "a.pt"}, "does not go with --codes"),
        ({"model": "m.py:f", "suite": "arm-v2"}, "--suite cannot be"),
    ],
)
def test_flags_that_do_not_fit_are_refused(given, message, tmp_path):
    with pytest.raises(lamaudit.InputError, match=message):
        lamaudit.bench(out=tmp_path / "out", **given)
