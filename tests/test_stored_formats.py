"""What format 1 stored still opens. The fixtures are never regenerated.

They were made from ``simulate(recordings=12, frames=10)``, with the settings in ``config.toml``.
The rendered page, tables and figures are left out, since ``report`` makes them again.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from support.released import under_released_names

import lamaudit
from lamaudit.cli.main import main

FORMAT_1 = Path(__file__).parent / "fixtures" / "format_1"
FEATURES = FORMAT_1 / "features.npz"


@pytest.fixture
def folder(tmp_path):
    return Path(shutil.copytree(FORMAT_1 / "run", tmp_path / "run"))


def weights(folder):
    return {path.name: path.stat().st_mtime_ns for path in (folder / "store/weights").iterdir()}


def test_the_features_file_opens():
    found = lamaudit.inspect(FEATURES)
    assert (found["recordings"], found["transitions"], found["triples"]) == (12, 108, 96)


def test_the_run_folder_opens_whole(folder):
    stored = json.loads((folder / "report.json").read_text(encoding="utf-8"))
    lines = (folder / "results.csv").read_text(encoding="utf-8").splitlines()
    results = lamaudit.report(folder)
    assert [found.verdict for found in results.findings] == [
        found["verdict"] for found in stored["findings"]
    ]
    assert len(under_released_names(results.rows)) == len(lines) - 1
    assert (folder / "report.html").is_file()


@pytest.mark.usefixtures("no_rendering")
def test_its_cells_are_found_again_and_the_same_settings_give_the_same_errors(
    folder, tmp_path, monkeypatch
):
    monkeypatch.setattr("lamaudit.api.publish.render", lambda *_: None)
    before, config = weights(folder), FORMAT_1 / "run/config.toml"
    stored = lamaudit.run(FEATURES, out=folder, config=config)
    assert weights(folder) == before
    fresh = lamaudit.run(FEATURES, out=tmp_path / "fresh", config=config, covariance_weight=0)
    old, new = (
        {row.key: row.value for row in results.rows if row.measure == "additivity"}
        for results in (stored, fresh)
    )
    assert len(old) > 20
    assert new == pytest.approx(old, rel=1e-3)


@pytest.mark.parametrize("file", ["report.json", ".lamaudit.json"])
def test_a_newer_folder_is_refused(folder, file, capsys):
    record = json.loads((folder / file).read_text(encoding="utf-8"))
    (folder / file).write_text(json.dumps({**record, "format": 99}))
    assert main(["report", str(folder)]) == 2
    assert "newer" in capsys.readouterr().err


def test_a_newer_features_file_is_refused(tmp_path):
    with np.load(FEATURES) as stored:
        [version] = [name for name in stored if "format" in name]
        np.savez(tmp_path / "newer.npz", **{**stored, version: 99})
    with pytest.raises(lamaudit.InputError, match="newer"):
        lamaudit.inspect(tmp_path / "newer.npz")
