"""Several trained models: the best, those tied with it, and how they are named."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from support.own_models import unmixed_world, value

import lamaudit
from lamaudit.audit.comparison import step_in_name
from lamaudit.cli.main import main
from lamaudit.core.errors import InputError
from lamaudit.core.settings import resolve
from lamaudit.data.formats.features_file import write_features
from lamaudit.report.audit.comparison import choice
from lamaudit.report.opening import Opening
from lamaudit.report.render import page_html
from lamaudit.report.sections import sections
from lamaudit.sources.settings import ScoreSettings
from lamaudit.sources.trained.names import named_models
from lamaudit.stats.bootstrap import Resampling
from lamaudit.stats.ranking import differences_from_best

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


def standings(results):
    return {one["name"]: one["standing"] for one in results.comparison["models"]}


def test_the_table_comes_first_and_its_best_has_the_verdicts(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    write_features(unmixed_world(), tmp_path / "f.npz")
    Path("m.py").write_text(MODELS)
    for step, nuisance in {100: "3", 20: "9", 300: "0", 400: "unreadable"}.items():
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
    assert "Warnings: the code is constant or nearly so in another model" in printed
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
    assert "the code is constant or nearly so in some model" in Opening(results).warnings


def test_the_choice_is_made_on_validation_and_collected_codes_are_compared(tmp_path):
    plan = lamaudit.plan(
        unmixed_world(), out=tmp_path, queries_only=True, models=["val", "test", "absent"], **CHEAP
    )
    data = plan.dataset
    for name in ("val", "test"):
        source, target = plan.cell(name).pairs.T
        step = data.features[target] - data.features[source]
        spoilt = ~np.isin(data.recording_split[data.state_recording[source]], ["train", name])
        codes = step[:, :4] + spoilt[:, None] * step[:, 4:]
        plan.cell(name).save(codes if name == "val" else np.hstack([codes, codes]))
    results = lamaudit.collect(tmp_path, workers=1)
    assert standings(results) == {"val": "best", "test": "better on test", "absent": "failed"}
    assert results.comparison["tied"] == ["test"]


def test_without_actions_a_copy_of_the_target_does_not_win(tmp_path):
    models = {
        "copy": lambda a, b: b,
        "part": lambda a, b: (b - a)[:, :2],
        "most": lambda a, b: torch.tanh(b - a)[:, :6],
    }
    data = replace(unmixed_world(), action=None, action_names=())
    settings = {**CHEAP, "questions": ["informative", "leakage"]}
    results = lamaudit.score(data, model=models, out=tmp_path, **settings)
    assert results.comparison["by"] == "fitted_decoder_gain"
    assert standings(results) == {"most": "best", "part": "worse", "copy": "copies the state"}
    results = lamaudit.score(data, model=models, out=tmp_path, compare_by="state_share", **settings)
    assert standings(results)["copy"] == "worse"
    assert "rank with actions or labels if you can" in choice(results.comparison)
    for by, message in {"probe_linear": "neither actions", "state": "unknown measure"}.items():
        with pytest.raises(InputError, match=message):
            lamaudit.score(data, model=models, out=tmp_path, compare_by=by, **settings)


def test_with_actions_the_probe_from_few_labels_ranks_and_a_copy_is_passed_over(tmp_path):
    models = {
        "copy": lambda a, b: torch.cat([(b - a)[:, :4], 5 * b], dim=1),
        "part": lambda a, b: (b - a)[:, :2],
        "whole": lambda a, b: (b - a)[:, :4],
    }
    settings = {**CHEAP, "questions": ["action-content", "leakage"]}
    results = lamaudit.score(unmixed_world(), model=models, out=tmp_path, **settings)
    assert results.comparison["by"] == "probe_few_labels"
    assert standings(results) == {"whole": "best", "part": "worse", "copy": "copies the state"}
    assert "if you can" not in choice(results.comparison)


@pytest.mark.parametrize(("recordings", "models"), [(5, 2), (12, 8)])
def test_equal_models_are_seldom_separated_and_a_clear_loss_is_found(recordings, models):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(recordings), 5)
    resampling, separated, found = Resampling(groups, 200), 0, 0
    for _ in range(200):
        # Recordings differ far more than models do, which only pairing removes.
        by_recording = 10 * rng.normal(size=recordings) + rng.normal(size=(models, recordings))
        best, *others = (resampling.means(row[groups]) for row in by_recording)
        equal = differences_from_best(best, dict(enumerate(others)), resampling, True)
        separated += any(one.standing == "worse" for one in equal.values())
        higher = differences_from_best(best - 6, dict(enumerate(others)), resampling, False)
        found += higher[0].standing == "worse"
    assert separated <= 5 and found >= 180


@pytest.mark.parametrize(
    ("name", "step"),
    [
        ("epoch=3-step=500.ckpt", 500),
        ("LAM_400k.ckpt", 400_000),
        ("vae.1000.pt", 1000),
        ("checkpoint-20/model.safetensors", 20),
        ("0.pt", 0),
        ("last.ckpt", None),
        ("seed_1.pt", None),
        ("beta_0.01.pt", None),
    ],
)
def test_steps_are_read_from_names(name, step):
    assert step_in_name(name) == step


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
