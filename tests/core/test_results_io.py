import csv
import io
import json
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support.gallery import AWKWARD_NAMES, finding, small_results

from lamaudit.core.errors import InputError
from lamaudit.core.results import Role, Row, variant_parts, variant_text
from lamaudit.core.storage.results_io import read_results, report_text, rows_text

CONTRACT = (
    "dataset,encoder,family,state,objective,variant,trained_on,scored_on,triple_rule,seed,"
    "realisation,level,split,horizon,task,measure,bin,low,high,value"
)


def store(results, folder):
    rows = rows_text(results.rows)
    (folder / "results.csv").write_bytes(rows.encode())
    (folder / "report.json").write_text(report_text(results, rows))
    return folder


def test_results_read_back_as_they_were(tmp_path):
    results = small_results()
    results.rows += [Row(dataset=name, value=1 / 3) for name in AWKWARD_NAMES]
    results.failures = {"cell": "it broke"}
    assert read_results(store(results, tmp_path)) == replace(results, folder=tmp_path)


@given(name=st.text("'=+-@ \t\r\n\",;a1é\u2028", max_size=6), value=st.floats(allow_nan=False))
@example(name="'=1", value=5e-324)
@example(name="a\rb", value=-0.0)
@example(name="'-1", value=math.inf)
def test_any_text_and_value_read_back_exactly(tmp_path_factory, name, value):
    results = replace(small_results(), rows=[Row(dataset=name, low=value, value=value)])
    read = read_results(store(results, tmp_path_factory.mktemp("rows")))
    assert (read.rows, read.warnings) == (results.rows, results.warnings)


def test_a_spreadsheet_sees_no_formula_and_numbers_stay_numbers():
    rows = [Row(dataset=name, seed="-1", value=-2.5) for name in ("=1+1", "@x", "+a", "-b", "\t=c")]
    text = rows_text(rows)
    assert text.splitlines()[0] == CONTRACT
    for line in csv.DictReader(io.StringIO(text)):
        assert (line["dataset"][0], line["seed"], line["value"]) == ("'", "-1", "-2.5")


def test_the_report_is_strict_json_with_flat_keys(tmp_path):
    results = small_results()
    details = {"curve": np.array([1.0, np.nan]), "n": np.int64(3)}
    results.findings = [finding(estimate=math.nan, seed_interval=(1, math.inf), details=details)]
    text = (store(results, tmp_path) / "report.json").read_text()
    report = json.loads(text, parse_constant=pytest.fail)
    (flat,) = report["findings"]
    assert report["format"] == 2
    assert (flat["question"], flat["dataset"], flat["primary"]) == ("constraint", "kitchen", True)
    assert (flat["estimate"], flat["seed_interval"]) == (None, [1, None])
    assert flat["details"] == {"curve": [1.0, None], "n": 3}
    assert report["warnings"] == [{"code": "pilot", "message": "Few seeds on kitchen."}]


def test_a_repeated_key_is_never_written():
    with pytest.raises(ValueError, match="seed=0, measure=m"):
        rows_text([Row(seed="0", measure="m", value=value) for value in (1, 2)])


@pytest.mark.parametrize(
    ("name", "old", "new", "message"),
    [
        ("report.json", '"format": 2', '"format": 3', "newer lamaudit .format 3"),
        ("report.json", '"findings"', '"other"', "is not a lamaudit report"),
        ("report.json", "}\n", "", "is not a lamaudit report"),
        ("results.csv", "horizon", "other", "horizon.*Repeat the command"),
        ("results.csv", "1.25", "1,25", "line 3: .*more cells"),
        ("results.csv", "1.25", "many", "line 3: .*many"),
        ("results.csv", ",1,", ",0,", "share the key"),
        ("results.csv", "1.25\n", "1.25\nTotal\n", "line 4: .*is empty"),
    ],
)
def test_a_damaged_or_newer_file_is_refused(tmp_path, name, old, new, message):
    path = store(small_results(), tmp_path) / name
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(InputError, match=message):
        read_results(tmp_path)


def test_changed_values_are_flagged_but_a_spreadsheets_format_is_not(tmp_path):
    results = small_results()
    results.rows += [Row(measure="m", bin="2", low=-0.5, high=0.75, value=0.5)]
    path = store(results, tmp_path) / "results.csv"
    saved = path.read_text().replace(",", ";").replace(".", ",").replace("\n", "\r\n")
    path.write_bytes(saved.encode("utf-8-sig"))
    assert read_results(tmp_path) == replace(results, folder=tmp_path)
    path.write_bytes(path.read_bytes().replace(b"1,25", b"1,3"))
    assert read_results(tmp_path).warnings[0].code == "results-changed"


@pytest.mark.parametrize("spelling", ["nan", "NaN", "", "NA", "#NUM!"])
def test_values_that_are_not_finite_survive_being_saved_again(tmp_path, spelling):
    results = small_results()
    results.rows += [Row(measure=str(value), value=value) for value in (math.nan, -math.inf)]
    path = store(results, tmp_path) / "results.csv"
    saved = path.read_text().replace(",nan\n", f",{spelling}\n").replace(",-inf\n", ",-Inf\n")
    path.write_text(saved.replace(",", ";").replace(".", ","))
    found = read_results(tmp_path)
    np.testing.assert_equal([row.value for row in found.rows], [0.25, 1.25, np.nan, -np.inf])
    assert [notice.code for notice in found.warnings] == ["pilot"]


def test_a_variant_gives_back_its_settings_though_a_value_holds_commas_and_equals_signs():
    parts = {"checkpoint": "step=3, best,2.pt", "gap": "10"}
    assert variant_parts(variant_text(**parts, step=None)) == parts
    assert variant_parts("a name, in words") == {}


def test_the_stored_objective_gives_the_role():
    stored = ("algebra", "untrained", "given", "reference")
    assert [Row(objective=word).role for word in stored] == list(Role)
