"""What version 0.2.0 stored opens whole, and repeating its commands trains nothing.

The fixtures are never regenerated. Each was made by the command in its ``report.json``. The plan
has two models and an addition of queries; the recipe is identified by the files that it used; the
run has a covariance weight.
"""

import json
import shlex
import shutil
import sys
from pathlib import Path

import pytest

import lamaudit
from lamaudit.cli.main import main

FORMAT_2 = Path(__file__).parent / "fixtures" / "format_2"


@pytest.mark.parametrize("name", ["run", "recipe", "plan"])
def test_it_opens_and_repeats_without_training(name, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FORMAT_2, tmp_path / "copy"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    stored = json.loads(Path(name, "report.json").read_text(encoding="utf-8"))
    weights = {path: path.stat().st_mtime_ns for path in Path(name).glob("store/weights/*")}
    before = lamaudit.report(name)
    assert [one.verdict for one in before.findings] == [f["verdict"] for f in stored["findings"]]

    assert main(shlex.split(stored["provenance"]["command"])[1:]) == 0
    after = lamaudit.report(name)
    assert weights == {path: path.stat().st_mtime_ns for path in Path(name).glob("store/weights/*")}
    assert not Path("recipe-calls.txt").exists()
    assert after.verdicts == before.verdicts
    values = {row[:-1]: row.value for row in after.rows}
    assert [values[row[:-1]] for row in before.rows] == pytest.approx(
        [row.value for row in before.rows], rel=1e-4, abs=1e-6, nan_ok=True
    )
    if name == "plan":
        assert after.comparison["best"] == stored["comparison"]["best"] is not None
        assert all(len(cell.additions) == 1 for cell in lamaudit.Plan(name).cells.values())
