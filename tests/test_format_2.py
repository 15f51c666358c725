"""What version 0.2.0 stored opens whole, and repeating its commands trains nothing.

The fixtures are never regenerated. Each was made by the command in its ``report.json``. The plan
has two models and an addition of queries; the recipe is identified by the files that it used; the
run has a covariance weight; the score has two checkpoints; the policy study has a benchmark and a
model of the user's own, and keeps the epoch with the best rollouts.
"""

import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest
from support.released import is_corrected, released_rows, under_released_names

import lamaudit
from lamaudit.cli.main import main

FORMAT_2 = Path(__file__).parent / "fixtures" / "format_2"

# The parts of each folder that only training, a simulator or the user's model can fill.
COSTLY = {
    "run": ["store/weights"],
    "recipe": ["store/weights"],
    "method": ["store/weights"],
    "score": ["store/codes"],
    "plan": ["codes"],
    "policy": ["store/demonstrations", "store/pretrained", "store/policy", "store/rollouts"],
}


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FORMAT_2, tmp_path / "copy"))
    monkeypatch.setattr(sys, "path", list(sys.path))


def stored_report(name):
    return json.loads((FORMAT_2 / name / "report.json").read_text(encoding="utf-8"))


def written(name, part):
    """When each file in a part of the folder was written."""
    files = (path for path in Path(name, part).rglob("*") if path.is_file())
    return {path: path.stat().st_mtime_ns for path in files}


def assert_stored_results(name, results, scored_again=False):
    """The results have every stored row, and the stored verdicts and best model."""
    stored, rows = stored_report(name), released_rows(FORMAT_2 / name)
    rows = {key: value for key, value in rows.items() if not (scored_again and is_corrected(key))}
    values = under_released_names(results.rows)
    assert len(rows) > 20 and rows.keys() - values.keys() == set()
    assert {key: values[key] for key in rows} == pytest.approx(
        rows, rel=1e-4, abs=1e-6, nan_ok=True
    )
    assert results.failures == {}
    primary = {one["question"]: one["verdict"] for one in stored["findings"] if one["primary"]}
    assert primary and results.verdicts == primary
    if name in ("plan", "score"):
        # The plan asked for no measure that ranks today.
        leader = results.comparison["models"][0]["name"]
        assert leader == stored["comparison"]["best"]
        assert results.comparison["best"] == (None if scored_again and name == "plan" else leader)


@pytest.mark.parametrize("name", COSTLY)
def test_it_opens_whole(name):
    results = lamaudit.report(name)
    assert_stored_results(name, results)
    assert [(one.question, one.verdict, one.summary) for one in results.findings] == [
        (one["question"], one["verdict"], one["summary"]) for one in stored_report(name)["findings"]
    ]
    assert Path(name, "report.html").is_file()


@pytest.mark.parametrize("name", COSTLY)
@pytest.mark.usefixtures("no_rendering")
def test_repeating_its_command_trains_nothing(name):
    before = {part: written(name, part) for part in COSTLY[name]}
    assert all(before.values())
    Path(name, "results.csv").unlink()
    command = stored_report(name)["provenance"]["command"]
    if name == "plan":
        command = command.replace(" --device cpu", "")
    if name == "policy":
        command = command.replace("--checkpoint", "--keep-epoch").replace(
            "--weights", "--checkpoint"
        )
    assert main([*shlex.split(command)[1:], *["--resume"] * (name in ("recipe", "policy"))]) == 0
    assert {part: written(name, part) for part in COSTLY[name]} == before
    assert_stored_results(name, lamaudit.report(name), scored_again=True)
    if name == "recipe":
        assert not Path("recipe-calls.txt").exists()
    if name == "plan":
        assert [len(cell.additions) for cell in lamaudit.Plan(name).cells.values()] == [1, 1]
