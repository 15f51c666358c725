"""A few repetitions of the calibration in benchmarks/, with real training."""

import importlib
from pathlib import Path

import pytest


@pytest.fixture
def audit(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).resolve().parents[2])
    cases = {
        case.name: case for case in importlib.import_module("benchmarks.calibration.cases").CASES
    }
    repetition = importlib.import_module("benchmarks.calibration.repetition")
    return lambda name, number=0: repetition.audit(cases[name], number)


@pytest.mark.parametrize("name", ["clock", "controlled, cue 0.9, 80 recordings"])
def test_a_clear_cue_is_learned(audit, name):
    finding = audit(name)
    assert (finding.verdict, finding.details["direction"]["verdict"]) == ("learned", "learned")


@pytest.mark.parametrize(
    "name", ["exchangeable frames", "heavy tails", "pre unlike post", "random walk, repair"]
)
def test_no_cue_is_not_learned(audit, name):
    finding = audit(name)
    assert finding.verdict in ("not-learned", "unresolved")
    assert all(abs(found["gain"]) < 0.06 for found in finding.details["statistics"].values())
