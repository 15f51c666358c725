import shutil
from dataclasses import replace

import pytest
from support.gallery import small_results

from lamaudit.api.publish import publish
from lamaudit.api.report import report
from lamaudit.cli.main import main
from lamaudit.core.errors import InputError
from lamaudit.core.storage.results_io import read_results


def stored(folder, *arguments, **more):
    return publish(small_results(*arguments, **more), folder).folder


def test_a_report_is_rebuilt_from_two_files_alone(tmp_path, capsys):
    first, copy = stored(tmp_path / "first"), tmp_path / "copy"
    assert "seeds = 2" in (first / "config.toml").read_text()
    copy.mkdir()
    for name in ("results.csv", "report.json"):
        shutil.copy(first / name, copy)
    assert main(["report", str(copy)]) == 0
    assert "constraint: lowers" in capsys.readouterr().out
    for name in ("report.html", "summary.md", "results.csv", "report.json"):
        assert (copy / name).read_bytes() == (first / name).read_bytes()


def test_without_the_page_the_numbers_are_stored_and_no_older_report_stays(tmp_path):
    stored(tmp_path, value=1)
    assert publish(small_results(value=2), tmp_path, page=False).rows[0].value == 2
    files = {path.name for path in tmp_path.rglob("[!.]*") if path.is_file()}
    assert files == {"results.csv", "report.json", "config.toml"}


def test_merging_keeps_every_row_and_one_primary_finding(tmp_path):
    untested = stored(tmp_path / "a", "kitchen", verdict="not-tested")
    merged = report(untested, stored(tmp_path / "b", "surgery"), out=tmp_path / "both")
    assert merged.rows == small_results("kitchen").rows + small_results("surgery").rows
    assert [(f.key["dataset"], f.primary) for f in merged.findings] == [
        ("kitchen", False),
        ("surgery", True),
    ]
    assert [notice.message[:2] for notice in merged.warnings] == ["a:", "b:"]
    assert report(untested, tmp_path / "b", out=tmp_path / "both").rows == merged.rows


def test_clashing_keys_are_told_apart_and_equal_ones_kept_once(tmp_path):
    first, same = stored(tmp_path / "a/run"), stored(tmp_path / "same")
    other = stored(tmp_path / "b/run", value=0.5)
    merged = report(first, other, out=tmp_path / "clash")
    assert [(row.dataset, row.value) for row in merged.rows if row.seed == "0"] == [
        ("kitchen (a/run)", 0.25),
        ("kitchen (b/run)", 0.5),
    ]
    assert len(merged.findings) == 2 and merged.warnings[-1].code == "renamed-on-merge"
    merged = report(first, same, out=tmp_path / "equal")
    assert (merged.rows, merged.findings) == (small_results().rows, small_results().findings)


def test_bad_requests_change_nothing(tmp_path):
    a, b, c = (stored(tmp_path / name, name) for name in "abc")
    for folders, out, message in [
        ([a, b], None, "Add --out"),
        ([a, b], a, "holds results of its own"),
        ([a, b], c, "holds results of its own"),
        ([a, b, a], tmp_path / "new", "named twice"),
        ([tmp_path / "absent"], None, "does not exist"),
        ([tmp_path], None, "report.json: cannot be read"),
    ]:
        with pytest.raises(InputError, match=message):
            report(*folders, out=out)
    assert read_results(c) == replace(small_results("c"), folder=c)
    assert not (tmp_path / "new").exists()


@pytest.mark.parametrize("kind", ["policy", "seeds"])
def test_other_studies_do_not_merge_with_audits(tmp_path, kind):
    path = stored(tmp_path / "b") / "report.json"
    path.write_text(path.read_text().replace('"kind": "run"', f'"kind": "{kind}"'))
    with pytest.raises(InputError, match="b: holds"):
        report(stored(tmp_path / "a"), tmp_path / "b", out=tmp_path / "both")
