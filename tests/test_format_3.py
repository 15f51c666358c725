"""What version 0.3.0 stored in its new formats opens whole, and repeating it computes nothing anew.

The fixtures are never regenerated. Each was made by the command in its ``report.json`` or
``encoded.json``, from format 2's ``features.npz``, ``code`` and ``checkpoints``. ``bench`` is the
``result.json`` of format 2's ``on_frames`` on ``dots-v1``.
"""

import csv
import json
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import lamaudit
from lamaudit.cli.main import main

FIXTURES = Path(__file__).parent / "fixtures"
COSTLY = {"early": "store/codes", "late": "store/codes", "recipe": "store/weights"}

pytestmark = pytest.mark.usefixtures("no_rendering")


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FIXTURES / "format_3", tmp_path / "copy"))
    shutil.copy(FIXTURES / "format_2/features.npz", ".")
    for inputs in ("code", "checkpoints"):
        shutil.copytree(FIXTURES / "format_2" / inputs, inputs)
    monkeypatch.setattr(sys, "path", list(sys.path))


def stored(path):
    return json.loads((FIXTURES / "format_3" / path).read_text(encoding="utf-8"))


def written(folder):
    return {path: path.stat().st_mtime_ns for path in Path(folder).rglob("*") if path.is_file()}


@pytest.mark.parametrize("name", COSTLY)
def test_it_opens_whole(name):
    with Path(name, "results.csv").open(newline="", encoding="utf-8") as stream:
        rows = [(row["measure"], float(row["value"] or "nan")) for row in csv.DictReader(stream)]
    results = lamaudit.load(name)
    assert len(rows) > 20
    np.testing.assert_equal([(row.measure, row.value) for row in results.rows], rows)
    assert [(one.question, one.verdict, one.summary) for one in results.findings] == [
        (one["question"], one["verdict"], one["summary"])
        for one in stored(f"{name}/report.json")["findings"]
    ]


@pytest.mark.parametrize("name", ["late", "recipe"])
def test_repeating_its_command_trains_and_encodes_nothing(name):
    before = written(Path(name, COSTLY[name]))
    command = shlex.split(stored(f"{name}/report.json")["provenance"]["command"])[1:]
    assert main([*command, *["--resume"] * (name == "recipe")]) == 0
    assert before and written(Path(name, COSTLY[name])) == before
    assert not Path("recipe-calls.txt").exists()


def test_two_folders_of_score_are_ranked_together():
    comparison = lamaudit.report("early", "late", out="both").comparison
    assert len(comparison["models"]) == 2 and not comparison["others"]
    assert all(one["test"] is not None for one in comparison["models"])


def test_a_result_of_bench_is_ranked():
    lamaudit.report("bench/result.json", out="ranked")
    assert f"{stored('bench/result.json')['score']:.2f}" in Path("ranked/report.html").read_text(
        encoding="utf-8"
    )


def test_a_folder_of_codes_is_known_to_be_finished():
    before = np.load("encoded/codes.npy")
    assert main(shlex.split(stored("encoded/encoded.json")["provenance"]["command"])[1:]) == 0
    assert len(before) > 100
    np.testing.assert_allclose(np.load("encoded/codes.npy"), before, atol=1e-6)
