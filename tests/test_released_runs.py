"""Run folders of the first release give the same results, and repeating them trains nothing.

The fixtures are never regenerated. Each was made by the command in its ``report.json``, from
``features.npz`` and the files in ``code``; the plan's cells were trained by ``code/recipe.py``.
"""

import json
import shlex
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from support.released import is_corrected, released_rows, under_released_names

import lamaudit
from lamaudit.cli.main import main
from lamaudit.core.storage.results_io import read_results

FORMAT_1 = Path(__file__).parent / "fixtures" / "format_1"

VERDICTS = {
    "recipe": {
        "constraint": "lowers",
        "certificate": "unresolved",
        "succession": "unresolved",
        "action": "unresolved",
    },
    "score": {
        "constraint": "not-tested",
        "certificate": "not-tested",
        "succession": "not-tested",
        "action": "not-tested",
    },
    "plan": {
        "constraint": "lowers",
        "certificate": "unresolved",
        "succession": "unresolved",
        "action": "unresolved",
    },
    "policy": {"policy-constraint": "unresolved", "policy-decodability": "unresolved"},
}
# The policy study's frozen features are pixels, and nearly constant ones blew the probe up.
CORRECTED_ON_PIXELS = {"action_r2_source"}
# The parts of a store that only training, or a simulator, can fill.
TRAINED = ("weights", "demonstrations", "pretrained", "policy", "rollouts")


@pytest.fixture(autouse=True)
def in_a_copy(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FORMAT_1, tmp_path / "copy"))
    monkeypatch.setattr(sys, "path", list(sys.path))


def stored_report(folder):
    return json.loads(Path(folder, "report.json").read_text(encoding="utf-8"))


def entries(folder):
    """When each entry of the folder's store was written, by key."""
    paths = Path(folder, "store").glob("*/*.safetensors")
    return {(path.parent.name, path.stem): path.stat().st_mtime_ns for path in paths}


def repeat_command(name):
    command = stored_report(FORMAT_1 / name)["provenance"]["command"]
    words = shlex.split(command.replace(" --device cpu", "") if name == "plan" else command)[1:]
    assert main([*words, *["--resume"] * (name in ("recipe", "policy"))]) == 0


def assert_released_results(name):
    """The folder has every released row and verdict. It may have more."""
    released, now = released_rows(FORMAT_1 / name), under_released_names(read_results(name).rows)
    assert len(released) > 20
    released = {key: value for key, value in released.items() if not is_corrected(key)}
    assert released.keys() - now.keys() == set()
    corrected = CORRECTED_ON_PIXELS if name == "policy" else set()
    changed = {
        key: (value, now[key])
        for key, value in released.items()
        if key[-1] not in corrected
        and not np.isclose(now[key], value, rtol=1e-4, atol=1e-6, equal_nan=True)
    }
    assert changed == {}
    findings = stored_report(name)["findings"]
    verdicts = {found["question"]: found["verdict"] for found in findings if found["primary"]}
    assert {question: verdicts.get(question) for question in VERDICTS[name]} == VERDICTS[name]


@pytest.mark.parametrize("name", VERDICTS)
def test_the_report_is_rebuilt_from_what_was_stored(name):
    results = lamaudit.report(name)
    assert under_released_names(results.rows).keys() == released_rows(FORMAT_1 / name).keys()
    assert [(found.question, found.verdict) for found in results.findings] == [
        (found["question"], found["verdict"])
        for found in stored_report(FORMAT_1 / name)["findings"]
    ]
    assert Path(name, "report.html").is_file()
    jobs = lamaudit.status(name).jobs
    assert jobs and {job.state for job in jobs} == {"done"}


@pytest.mark.parametrize("name", VERDICTS)
@pytest.mark.usefixtures("no_rendering")
def test_repeating_the_command_trains_nothing_and_gives_the_same_results(name):
    before = entries(name)
    Path(name, "results.csv").unlink()
    repeat_command(name)
    after = entries(name)
    assert before and before.items() <= after.items()
    assert [key for key in after.keys() - before.keys() if key[0] in TRAINED] == []
    assert_released_results(name)


@pytest.mark.parametrize("name", VERDICTS)
@pytest.mark.usefixtures("no_rendering")
def test_scoring_the_stored_models_and_codes_again_gives_the_same_results(name):
    shutil.rmtree(Path(name, "store/scores"))
    Path(name, "results.csv").unlink()
    before = entries(name)
    repeat_command(name)
    # Training again would write its weights again.
    assert before.items() <= entries(name).items()
    assert_released_results(name)


@pytest.mark.usefixtures("no_rendering")
def test_a_released_plan_still_serves_a_training_job():
    plan = lamaudit.Plan("plan")
    assert len(plan.cells) == 15
    cell = plan.cell("algebra-real-seed0")
    batch = next(iter(cell.training_data().batches(1, 8, 0)))
    assert len(batch["source"]) == len(batch["target"]) == 8
    assert cell.pairs.shape == (cell.rows, 2)
    [returned] = Path("plan/codes").glob(f"{cell.name}.*")
    returned.unlink()
    assert len(lamaudit.collect("plan", workers=1).failures) == 1
    cell.save(np.sin(cell.pairs @ np.arange(1, 9).reshape(2, 4)), step=cell.steps)
    assert lamaudit.collect("plan", workers=1).failures == {}
