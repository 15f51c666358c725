"""Several trained models: the best, those tied with it, and how they are named."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from support.own_models import unmixed_world, value

import lamaudit
from lamaudit.cli.main import main
from lamaudit.cli.summary import print_summary
from lamaudit.core.errors import InputError
from lamaudit.core.settings import resolve
from lamaudit.data.formats.features_file import write_features
from lamaudit.data.worlds import simulate
from lamaudit.report.audit.comparison import choice
from lamaudit.report.opening import Opening
from lamaudit.report.render import page_html
from lamaudit.report.sections import sections
from lamaudit.sources.settings import ScoreSettings
from lamaudit.sources.trained.names import named_models
from lamaudit.stats.bootstrap import Resampling
from lamaudit.stats.ranking import difference_from_best

pytestmark = pytest.mark.usefixtures("no_rendering")
CHEAP = {"questions": "transfer", "workers": 1, "held_out": True, "bootstrap_draws": 200}

MODELS = """
import torch

def load(path):
    nuisance = float(path.read_text())
    return lambda a, b: (b - a) * torch.tensor([1.0] * 4 + [nuisance] * 4)

def doubled(a, b):
    return 2 * (b - a)[:, :4]

def constant(a, b):
    return torch.ones(len(a), 3)
"""


def noise(a, b):
    return torch.sin(1e4 * (b - a).double().cumsum(1)).float()


def told(comparison):
    verdict, why = choice(comparison)
    return " ".join([verdict, *why])


def standings(results):
    return {one["name"]: one["standing"] for one in results.comparison["models"]}


def test_the_table_comes_first_and_its_best_has_the_verdicts(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_features(unmixed_world(), tmp_path / "f.npz")
    Path("m.py").write_text(MODELS)
    for step, nuisance in {100: "0.3", 20: "9", 300: "0", 400: "unreadable"}.items():
        Path(f"step={step}.pt").write_text(nuisance)
    command = (
        "score --out out --questions transfer --workers 1 --checkpoint <b>=step*.pt --held-out "
        "--compare-by transfer_share "
        "--model constant=m.py:constant <b>=m.py:load m.py:doubled f.npz"
    )
    assert main(command.split()) == 1
    results = lamaudit.report("out")
    comparison = json.loads(Path("out/report.json").read_text())["comparison"]
    assert comparison == results.comparison and comparison["by"] == "transfer_share"
    assert {comparison["best"], *comparison["tied"]} == {"<b>/step=300.pt", "m.py:doubled"}
    assert list(standings(results).items())[2:] == [
        ("<b>/step=100.pt", "worse"),
        ("<b>/step=20.pt", "worse"),
        ("constant", "degenerate"),
        ("<b>/step=400.pt", "failed"),
    ]
    best, _, worse, *_ = comparison["models"]
    own = value(results, "transfer_share", variant="checkpoint=step=100.pt")
    assert worse["test"] == pytest.approx(own)
    assert worse["difference"] == pytest.approx(own - best["test"])
    assert results.verdicts["transfer"] == "yes"

    printed = capsys.readouterr().out
    assert printed.index("<b>/step=20.pt") < printed.index("transfer: yes")
    assert "In constant, the code is constant or nearly so." in " ".join(printed.split())
    first = sections(results)[0]
    assert list(first.exhibits[1].panels[0].series[0].x) == [20, 100, 300]
    page = page_html(results, [first], {"checkpoints": b""})
    assert page.index("&lt;b&gt;/step=20.pt") < page.index('id="verdicts"')


def test_a_warning_names_every_checkpoint_that_has_the_fault(tmp_path):
    for name in "ab":
        (tmp_path / name).write_text(name)
    results = lamaudit.score(
        unmixed_world(),
        model=lambda path: lambda a, b: torch.ones(len(a), 3),
        checkpoint=[tmp_path / "a", tmp_path / "b"],
        out=tmp_path / "out",
        **CHEAP,
    )
    (message,) = (one.message for one in results.warnings if one.code == "constant-code")
    assert "checkpoint=a; checkpoint=b" in message
    assert Opening(results).problems == ["In every model, the code is constant or nearly so."]
    assert not Opening(results).health


def test_the_choice_is_made_on_validation_and_collected_codes_are_compared(tmp_path):
    plan = lamaudit.plan(
        unmixed_world(), out=tmp_path, queries_only=True, models=["val", "test", "absent"], **CHEAP
    )
    data = plan.dataset
    for name in ("val", "test"):
        source, target = plan.cell(name).pairs.T
        step = data.features[target] - data.features[source]
        spoilt = ~np.isin(data.recording_split[data.state_recording[source]], ["train", name])
        codes = step[:, :4] + 0.2 * spoilt[:, None] * step[:, 4:]
        plan.cell(name).save(codes if name == "val" else np.hstack([codes, codes]))
    results = lamaudit.collect(tmp_path, workers=1)
    assert standings(results) == {"val": "best", "test": "better on test", "absent": "failed"}
    assert results.comparison["tied"] == ["test"]


def test_features_alone_name_no_best_unless_a_measure_is_chosen(tmp_path):
    models = {
        "copy": lambda a, b: b,
        "constant": lambda a, b: torch.ones(len(a), 3),
        "part": lambda a, b: (b - a)[:, :2],
        "most": lambda a, b: torch.tanh(b - a)[:, :6],
    }
    data = replace(unmixed_world(), action=None, action_names=())
    settings = {**CHEAP, "questions": ["informative", "leakage"]}
    results = lamaudit.score(data, model=models, out=tmp_path, **settings)
    assert (results.comparison["best"], results.comparison["why_none"]) == (None, "no-measure")
    assert list(standings(results).values()) == [
        "copies the state",
        "degenerate",
        *["not measured"] * 2,
    ]
    assert "Any of these would decide" in told(results.comparison)
    refused = {"probe_linear": "neither actions", "motion_probe": "no motion", "state": "unknown"}
    refused["change_share"] = "does not predict a policy's success"
    for by, message in refused.items():
        with pytest.raises(InputError, match=message):
            lamaudit.score(data, model=models, out=tmp_path, compare_by=by, **settings)


def test_with_actions_the_probe_from_few_labels_ranks_and_a_leak_is_told_beside_it(tmp_path):
    models = {
        "copy": lambda a, b: torch.cat([(b - a)[:, :4], 5 * b], dim=1),
        "part": lambda a, b: (b - a)[:, :2],
        "whole": lambda a, b: (b - a)[:, :4],
    }
    settings = {**CHEAP, "questions": ["action-content", "leakage"]}
    results = lamaudit.score(unmixed_world(), model=models, out=tmp_path, **settings)
    assert results.comparison["by"] == "probe_few_labels"
    assert standings(results) == {"whole": "best", "part": "worse", "copy": "worse"}
    leaking = [one["name"] for one in results.comparison["models"] if one["leakage"] == "yes"]
    assert leaking == ["copy"]
    assert not results.comparison["note"]


def test_a_code_that_needs_the_scene_is_ranked_with_it_and_noise_is_never_best(tmp_path):
    data = simulate(recordings=60, frames=16, controllable=2, nuisance=0).dataset

    def flipped(a, b):
        return (b - a) * torch.sign(a[:, :1] - float(np.median(data.features[:, 0])))

    models = {"noise": noise, "size": lambda a, b: (b - a).abs(), "flipped": flipped}
    settings = {**CHEAP, "questions": "action-content"}
    found = lamaudit.score(data, model=models, out=tmp_path, **settings).comparison
    assert (found["best"], found["by"], found["tied"]) == ("flipped", "action_gain", [])
    assert "beyond the first frame" in told(found)


def test_where_none_beats_a_constant_none_is_best_and_the_terminal_says_why(tmp_path, capsys):
    models = {"noise": noise, "nuisance": lambda a, b: (b - a)[:, 4:]}
    results = lamaudit.score(unmixed_world(), model=models, out=tmp_path, **CHEAP)
    assert (results.comparison["best"], results.comparison["tied"]) == (None, [])
    assert set(standings(results).values()) == {"not above a constant"}
    print_summary(results)
    assert "No model is best. None beats a constant code" in capsys.readouterr().out


@pytest.mark.parametrize(("named", "best"), [(12, "steady"), (5, None)])
def test_the_choice_is_made_on_recordings_that_the_models_never_saw(tmp_path, named, best):
    data = unmixed_world()
    write_features(data, tmp_path / "f.npz")
    (tmp_path / "unseen.txt").write_text("\n".join(data.recordings[:named]))
    seen = torch.from_numpy(data.features[data.state_recording >= named])

    def model(on_seen, on_new):
        def encode(a, b):
            known = (a[:, None] == seen).all(2).any(1, keepdim=True)
            return (b - a)[:, :4] + torch.where(known, on_seen, on_new) * (b - a)[:, 4:]

        return encode

    models = {"memorised": model(0.0, 1.0), "steady": model(0.2, 0.2)}
    settings = {**CHEAP, "held_out": False, "test_recordings": tmp_path / "unseen.txt"}
    results = lamaudit.score(tmp_path / "f.npz", model=models, out=tmp_path / "out", **settings)
    assert results.comparison["best"] == best
    assert ("may have trained on the validation" in told(results.comparison)) == (best is None)
    splits = results.datasets[0]["splits"]
    assert splits["test"]["recordings"] == (8 if best else 5)


def test_only_a_plan_for_trained_models_takes_its_validation_from_the_named_recordings(tmp_path):
    data = unmixed_world()
    write_features(data, tmp_path / "f.npz")
    (tmp_path / "unseen.txt").write_text("\n".join(named := data.recordings[:9]))
    settings = {"test_recordings": tmp_path / "unseen.txt", "questions": "transfer"}
    training = lamaudit.plan(tmp_path / "f.npz", out=tmp_path / "a", seeds=1, **settings).dataset
    assert set(training.recordings_in("test")) == set(named)
    for _ in range(2):
        plan = lamaudit.plan(tmp_path / "f.npz", out=tmp_path / "b", queries_only=True, **settings)
        val, test = map(plan.dataset.recordings_in, ("val", "test"))
        assert (len(val), {*val, *test}) == (3, set(named))


def test_a_decoder_that_is_blank_is_named_on_the_first_screen(tmp_path, capsys):
    def with_decoder(predict):
        def model(a, b):
            return b - a

        model.predict = predict
        return model

    models = {
        "sound": with_decoder(lambda source, code: source + code / 2),
        "idle": with_decoder(lambda source, code: source),
        "blank": with_decoder(lambda source, code: torch.full_like(source, 9)),
    }
    ranked = lamaudit.score(unmixed_world(), model=models, out=tmp_path, **CHEAP)
    assert {one["name"]: one["warnings"] for one in ranked.comparison["models"]} == {
        "sound": [],
        "idle": ["decoder-ignores-code"],
        "blank": ["decoder-worse-than-source", "decoder-ignores-code"],
    }
    print_summary(ranked)
    printed = " ".join(capsys.readouterr().out.split())
    assert "In blank, the decoder is worse than repeating the source." in printed
    alone = lamaudit.score(unmixed_world(), model=models["blank"], out=tmp_path / "one", **CHEAP)
    print_summary(alone)
    printed, page = " ".join(capsys.readouterr().out.split()), page_html(alone, [], {})
    for fault in ("is worse than repeating the source", "ignores the code"):
        assert fault in printed and page.index(fault) < page.index('id="verdicts"')


@pytest.mark.parametrize("recordings", [5, 12])
def test_equal_models_are_seldom_separated_and_a_clear_loss_is_found(recordings):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(recordings), 5)
    resampling, separated, found = Resampling(groups, 200), 0, 0
    for _ in range(200):
        # Recordings differ far more than models do, which only pairing removes.
        by_recording = 10 * rng.normal(size=recordings) + rng.normal(size=(2, recordings))
        best, other = (resampling.means(row[groups]) for row in by_recording)
        separated += difference_from_best(best, other, resampling).standing == "worse"
        found += difference_from_best(best + 6, other, resampling).standing == "worse"
    assert separated <= 5 and found >= 180


def test_models_with_the_very_same_codes_are_not_ranked_against_each_other(tmp_path):
    models = {name: lambda a, b: (b - a)[:, :4] for name in "ab"}
    alone = lamaudit.score(unmixed_world(), model=models, out=tmp_path, **CHEAP)
    assert standings(alone) == {"a": "same codes", "b": "same codes"}
    assert alone.comparison["best"] is None and "very same codes" in told(alone.comparison)
    models["negated"] = lambda a, b: (a - b)[:, :4]
    results = lamaudit.score(unmixed_world(), model=models, out=tmp_path, **CHEAP)
    assert standings(results)["b"] == "same codes" and len(results.comparison["tied"]) == 1
    (warning,) = (one for one in results.warnings if one.code == "identical-checkpoints")
    assert warning.message.startswith("a and b give")


def test_names_may_be_left_out_and_paths_may_hold_an_equals_sign(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("lr=1").mkdir()
    for file in ("m.py", "lr=1/m.py"):
        Path(file).write_text(MODELS)
    settings = resolve(ScoreSettings, {})
    given = ["m.py:doubled", "lr=1/m.py:doubled", "beta=2=lr=1/m.py:doubled"]
    assert list(named_models(given, settings)) == ["m.py:doubled", "m.py:doubled-2", "beta=2"]
    for models, message in [
        (["a=m.py:load", "a=m.py:doubled"], "two models"),
        (["=m.py:load"], "cannot be named"),
        (["a=absent.py:load"], "no such file"),
        ([], "no model"),
    ]:
        with pytest.raises(InputError, match=message):
            named_models(models, settings)
