"""``lamaudit run`` and ``demo``, as a user calls them."""

import csv
import json
import pickle
from dataclasses import replace

import numpy as np
import pytest

import lamaudit
from lamaudit.audit.cells import Cell
from lamaudit.audit.prepare import prepare
from lamaudit.audit.scoring import Scorer
from lamaudit.audit.settings import PRESETS, AuditSettings
from lamaudit.cli.main import main
from lamaudit.core.notices import Notice
from lamaudit.core.storage.store import Store
from lamaudit.data.formats.features_file import write_features
from lamaudit.data.worlds import simulate
from lamaudit.questions import ABOUT_THE_CODE
from lamaudit.sources.reference.source import reference_cells, weights_key

DATASET = simulate(recordings=16, frames=12).dataset
TINY = {"steps": 5, "batch": 16, "hidden_width": 8, "code_width": 8, "state_width": 4, "workers": 1}
FLAGS = [word for name, value in TINY.items() for word in (f"--{name.replace('_', '-')}", value)]


@pytest.fixture(autouse=True)
def no_drawing(monkeypatch, request):
    """Figures take most of a tiny run's time, and have tests of their own."""
    if "demo" not in request.node.name:
        monkeypatch.setattr("lamaudit.api.publish.render", lambda *_: None)


@pytest.fixture
def features(tmp_path):
    write_features(DATASET, tmp_path / "walk.npz")
    return tmp_path / "walk.npz"


def command(*words):
    return main([str(word) for word in words])


def weights(folder):
    return {path.name: path.stat().st_mtime_ns for path in (folder / "store/weights").iterdir()}


@pytest.mark.system
def test_a_run_keeps_the_public_contract_and_resumes(features, tmp_path, capsys):
    out = tmp_path / "out"
    assert command("run", features, "--out", out, "--seeds", 2, *FLAGS) == 0
    assert "reference models" in capsys.readouterr().out
    with (out / "results.csv").open(newline="", encoding="utf-8") as stream:
        header, *rows = csv.reader(stream)
    assert ",".join(header) == (
        "dataset,encoder,family,state,objective,variant,trained_on,scored_on,triple_rule,seed,"
        "realisation,level,split,horizon,task,measure,bin,low,high,value"
    )
    assert len({tuple(row[:-3]) for row in rows}) == len(rows)
    report = json.loads((out / "report.json").read_text())
    questions = [finding["question"] for finding in report["findings"] if finding["primary"]]
    assert questions == ["constraint", "certificate", "succession", "action", *ABOUT_THE_CODE]
    assert "pilot" in {warning["code"] for warning in report["warnings"]}

    before = weights(out)
    assert len(before) == 2 * 2 * 5
    results = lamaudit.run(features, out=out, config=out / "config.toml", seeds=3, horizons=[2])
    after = weights(out)
    assert len(after) == 3 * 2 * 5
    assert before.items() <= after.items()
    assert "seeds-extended" in {notice.code for notice in results.warnings}


@pytest.mark.system
def test_the_paper_preset_runs_every_analysis_and_chooses_on_validation(tmp_path):
    paper = AuditSettings(**PRESETS["paper"])
    # A seed has 16 arms of the first family, 9 for each other family and for the other triple
    # rule, 12 variants of the repair objective, and 8 without the covariance penalty.
    assert len(reference_cells(paper, "post")) == 3 * (16 + 3 * 9 + 12 + 8)
    blind = replace(DATASET, name="blind", action=None)
    few = {"seeds": 1, "realisations": 1, "questions": ["constraint", "certificate", "action"]}
    results = lamaudit.run(DATASET, out=tmp_path, preset="paper", **few, **TINY)
    assert not results.failures
    for column, count in (("family", 8), ("objective", 7), ("variant", 1 + 12 + 2 + 3 + 1)):
        assert len({getattr(row, column) for row in results.rows}) == count
    trials = [
        r for r in results.rows if r.variant.startswith("learning") and r.family == "additive"
    ]
    assert {row.split for row in trials} == {"val"}
    best = min((row for row in trials if row.scored_on == "real"), key=lambda row: row.value)
    chosen = results.datasets[0]["facts"]["learning rate chosen for additive, learned state"]
    assert best.variant == f"learning_rate={chosen:g}"

    anchored = {**few, "objectives": ["algebra", "anchor"], "states": "fixed"}
    results = lamaudit.run(DATASET, blind, out=tmp_path, **anchored, **TINY)
    assert {row.dataset for row in results.rows if row.objective == "anchor"} == {DATASET.name}
    assert "no-anchoring" in {notice.code for notice in results.warnings}


def test_the_test_split_never_reaches_the_weights(tmp_path):
    test = (DATASET.recording_split == "test")[DATASET.state_recording]
    other = np.where(test[:, None], 5 * DATASET.features[::-1], DATASET.features)
    trained = []
    for name, dataset in (("one", DATASET), ("other", replace(DATASET, features=other))):
        lamaudit.run(dataset, out=tmp_path / name, seeds=1, questions="certificate", **TINY)
        trained.append(
            {path.read_bytes() for path in (tmp_path / name / "store/weights").iterdir()}
        )
    assert len(trained[0]) == 4
    assert trained[0] == trained[1]


def test_a_cell_s_identity_holds_what_affects_it_and_no_more(tmp_path):
    def key(objective="algebra", trained_on="real", **changes):
        settings = AuditSettings(**changes)
        cell = Cell("additive", "learned", objective, trained_on, "post", 0, 0)
        return weights_key(prepare(DATASET, settings, Store(tmp_path)), cell, settings.training)

    assert key() == key(seeds=9, workers=2, repair_margin=3, swap_nearest=5, max_triples=50)
    assert len({key(), key(steps=9), key(algebra_weight=1), key(trained_on="destroyed")}) == 4
    assert key("unconstrained") == key("unconstrained", algebra_weight=1)
    assert key(trained_on="destroyed") != key(trained_on="destroyed", swap_nearest=5)


def test_diverged_cells_fail_by_name_and_the_rest_is_reported(features, tmp_path, capsys):
    words = ["--seeds", 1, "--states", "fixed", "--algebra-weight", 1e39, *FLAGS]
    assert command("run", features, "--out", tmp_path / "out", *words) == 1
    assert "2 cells failed" in capsys.readouterr().out
    results = lamaudit.report(tmp_path / "out")
    assert all("algebra" in cell for cell in results.failures)
    assert results.verdicts["constraint"] == results.verdicts["certificate"] == "not-tested"


@pytest.mark.parametrize(
    ("words", "told"),
    [
        (["--sedes", "3"], "--sedes"),
        (["--seeds", "many"], "--seeds cannot be 'many'"),
        (["--preset", "papr"], "Did you mean 'paper'"),
        (["--objectives", "anchor"], "algebra or repair"),
        (["--preset", "paper", "--learning-rate", "1e-5"], "no effect"),
        (["--config", "absent.toml"], "absent.toml"),
        (["--swap-min-distance", "50"], "usable triples"),
    ],
)
def test_bad_input_exits_2_before_training(features, tmp_path, capsys, words, told):
    assert command("run", features, "--out", tmp_path / "out", *words) == 2
    assert told in capsys.readouterr().err
    assert not (tmp_path / "out/store/weights").exists()


def test_flags_override_the_file_and_the_file_the_preset(features, tmp_path):
    config = tmp_path / "settings.toml"
    config.write_bytes(
        b'\xef\xbb\xbfpreset = "quick"\r\nseeds = 1\r\nsteps = 9\r\nstates = "fixed"'
    )
    settings = lamaudit.run(features, out=tmp_path / "out", config=config, **TINY).provenance
    chosen = [settings["settings"][name] for name in ("preset", "seeds", "steps", "states")]
    assert chosen == ["quick", 1, 5, ["fixed"]]


@pytest.mark.system
def test_the_demo_finds_the_truth_of_its_worlds(tmp_path):
    results = lamaudit.demo(out=tmp_path, paper=True, page=False)
    assert not (tmp_path / "report.html").exists()
    verdicts = {
        (found.key["dataset"], found.key["objective"]): found.verdict
        for found in results.findings
        if found.question == "succession"
    }
    assert verdicts["shuffled", "algebra"] == "not-learned"
    assert verdicts["clock", "repair"] == "learned"
    assert results.verdicts["certificate"] == "refuted"
    assert "not-tested" not in results.verdicts.values()
    assert "pilot" not in [notice.code for notice in results.warnings]


@pytest.mark.system
def test_the_demo_tells_its_story_on_one_screen(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    assert command("demo", "--out", tmp_path) == 0
    printed, results = capsys.readouterr().out, lamaudit.load(tmp_path)
    assert "Keep model A" in printed and len(printed.splitlines()) <= 20
    wide, narrow = (results.table().loc[name] for name in ("model A", "model B"))
    assert narrow.additivity < wide.additivity and narrow.action_gain < 0.02 < wide.action_gain
    rows = results.datasets[-1]["pictures"]["predictions"]
    assert [row["label"] for row in rows] == ["model A", "model B"]
    assert "chosen to show" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_one_large_feature_does_not_excuse_a_collapsed_code(tmp_path):
    ranks = []
    for scale in (1, 1000):
        scaled = replace(DATASET, features=DATASET.features * np.float32([scale] + [1] * 7))
        rows = lamaudit.run(scaled, out=tmp_path, seeds=1, questions="certificate", **TINY).rows
        wanted = ("input-features", "code_effective_rank")
        ranks += [row.value for row in rows if (row.family, row.measure) == wanted]
    assert ranks[0] > 3
    assert ranks[1] == pytest.approx(ranks[0], rel=1e-4)


def test_a_worker_keeps_one_scorer_for_its_jobs_and_never_takes_it_for_another(tmp_path):
    data = prepare(DATASET, AuditSettings(), Store(tmp_path))
    one, other = Scorer(data, ()), Scorer(replace(data, variant="gap=2"), ())
    first, second, third = (pickle.loads(pickle.dumps(each)) for each in (one, one, other))
    assert first.measure_set() is second.measure_set()
    assert (first.data.variant, third.data.variant) == ("", "gap=2")


def test_scores_are_not_reused_once_the_actions_count_as_absolute(tmp_path):
    both = DATASET, DATASET.with_warnings(Notice("absolute-actions", "They look like targets."))
    scorers = (Scorer(prepare(one, AuditSettings(), Store(tmp_path)), ()) for one in both)
    assert len({scorer.key("model", 0, "post") for scorer in scorers}) == 2
