"""Reports of earlier releases are read into today's fields."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.released import released_rows, under_released_names

from lamaudit.core.storage.results_io import read_results
from lamaudit.report.methods import methods_paragraph
from lamaudit.report.opening import Opening, headline
from lamaudit.report.sections import sections
from lamaudit.report.verdicts import evidence

FIXTURES = Path(__file__).parents[1] / "fixtures"
WITHOUT_COLUMNS = [one.parent for one in sorted(FIXTURES.glob("format_[12]/*/results.csv"))]


@pytest.mark.parametrize("folder", WITHOUT_COLUMNS)
def test_bins_and_intervals_move_into_columns_and_no_number_is_lost(folder):
    rows = read_results(folder).rows
    assert [row for row in rows if re.search(r"_(low|high|\d)$", row.measure)] == []
    np.testing.assert_equal(under_released_names(rows), released_rows(folder))


def test_released_rows_that_a_spreadsheet_saved_again_are_not_called_changed(tmp_path):
    path = Path(shutil.copytree(FIXTURES / "format_2" / "score", tmp_path / "s")) / "results.csv"
    before = read_results(path.parent)
    path.write_bytes(path.read_text(encoding="utf-8").replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_results(path.parent) == before


@pytest.mark.parametrize("name", ["run", "score"])
def test_the_first_release_shows_the_interval_that_it_stored(name):
    folder = FIXTURES / "format_1" / name
    stored = json.loads((folder / "report.json").read_text(encoding="utf-8"))["findings"]
    expected = [one["seed_interval"] or one["recording_interval"] for one in stored]
    assert any(expected)
    assert [
        one.interval and list(one.interval) for one in read_results(folder).findings
    ] == expected


@pytest.mark.parametrize(("release", "is_old"), [("format_1", True), ("format_2", False)])
def test_the_methods_and_captions_state_the_rule_that_made_the_verdicts(release, is_old):
    results = read_results(FIXTURES / release / "run")
    for text in (methods_paragraph(results), sections(results)[0].exhibits[0].caption):
        assert ("needed both" in text) == is_old


def test_an_old_summary_gives_its_headline_and_a_retired_warning_stays(tmp_path):
    path = Path(shutil.copytree(FIXTURES / "format_2" / "run", tmp_path / "run")) / "report.json"
    report = json.loads(path.read_text(encoding="utf-8"))
    beaten = "The model does no better than a plain difference, which gives 0.9."
    summary = f"It gains 0.5. A yes needs 0.02. {beaten}"
    report["findings"][0] |= {"verdict": "yes", "summary": summary, "details": {}}
    report["warnings"] = [{"code": "retired", "message": "Something was odd."}]
    path.write_text(json.dumps(report), encoding="utf-8")
    results = read_results(path.parent)
    assert headline(results.findings[0]) == f"It gains 0.5. {beaten}"
    assert Opening(results).warnings == ["Something was odd."]


@pytest.mark.parametrize("release", ["format_1", "format_2"])
def test_a_stored_policy_finding_keeps_its_seeds_and_its_interval_over_initial_states(release):
    folder = FIXTURES / release / "policy"
    stored = json.loads((folder / "report.json").read_text(encoding="utf-8"))["findings"][0]
    found = read_results(folder).findings[0]
    assert found.details["by_seed"] == {"0": stored["details"]["values"][0]}
    assert list(found.recording_interval) == stored["details"]["episode_interval"]
    assert "interval over initial states" in dict(evidence(found))
