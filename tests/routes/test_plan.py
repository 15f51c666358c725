import csv
import json
import pickle
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from support.own_models import (
    ALGEBRA,
    RAISES,
    REFUTED,
    SURVIVES,
    bent,
    bent_codes,
    bent_recipe,
    hand_in,
    numbers,
    value,
    warning_codes,
    world,
)
from support.usercode import load_object

import lamaudit
from lamaudit.cli.main import main
from lamaudit.core.errors import InputError
from lamaudit.data.formats.features_file import write_features

pytestmark = pytest.mark.usefixtures("no_rendering")
CHEAP = {"questions": "certificate", "seeds": 1}
TWIN, BASELINE = "algebra-destroyed-seed0", "unconstrained-real-seed0"


@pytest.fixture
def plan(tmp_path):
    made = lamaudit.plan(world(), out=tmp_path / "plan", **CHEAP)
    hand_in(made, REFUTED)
    return made


def collect(plan, **settings):
    return lamaudit.collect(plan.folder, workers=1, **settings)


def file_of(plan, name=TWIN):
    return plan.folder / plan.cell(name).codes[""]


@pytest.mark.parametrize(
    ("amounts", "constraint", "certificate"),
    [
        (SURVIVES, "lowers", "survives"),
        (REFUTED, "lowers", "refuted"),
        (RAISES, "raises", "unresolved"),
    ],
)
def test_collected_codes_give_the_verdicts_and_numbers_of_a_recipe(
    tmp_path, amounts, constraint, certificate
):
    plan = lamaudit.plan(world(), out=tmp_path / "plan", seeds=3, **ALGEBRA)
    hand_in(plan, amounts)
    results = collect(plan)
    assert (results.verdicts["constraint"], results.verdicts["certificate"]) == (
        constraint,
        certificate,
    )
    if amounts is SURVIVES:
        recipe = bent_recipe(amounts)
        by_recipe = lamaudit.run(world(), recipe=recipe, out=tmp_path / "run", seeds=3, **ALGEBRA)
        trained = {key: found for key, found in numbers(results).items() if "untrained" not in key}
        assert trained == pytest.approx(numbers(by_recipe), rel=1e-4, abs=1e-6)


def test_the_plain_files_are_enough_for_another_framework(tmp_path, capsys):
    write_features(world(), data := tmp_path / "features.npz")
    folder = tmp_path / "plan"
    assert (
        main(
            ["plan", str(data), "--out", str(folder), "--questions", "certificate", "--seeds", "1"]
        )
        == 0
    )
    assert "2 new training runs" in capsys.readouterr().out
    data.unlink()
    folder = shutil.move(folder, tmp_path / "moved")

    def table(name):
        with (folder / name).open() as stream:
            return list(csv.DictReader(stream))

    record, states = json.loads((folder / "plan.json").read_text()), table("states.csv")
    assert record["format"] == 1
    features = np.load(folder / "features.npy")
    assert main(["collect", str(folder), "--workers", "1"]) == 1
    for cell in record["cells"]:
        for row in table(cell["train"]):
            source, target = states[int(row["source"])], states[int(row["target"])]
            assert (source["split"], source["recording"]) == ("train", target["recording"])
            follows = int(target["frame"]) == int(source["frame"]) + 1
            assert follows == (cell["trained_on"] == "real")
        pairs = np.array([[int(r["source"]), int(r["target"])] for r in table(cell["queries"])])
        offset = 0.5 if cell["trained_on"] == "real" else 0
        np.save(folder / cell["codes"][""], features[pairs[:, 1]] - features[pairs[:, 0]] + offset)
    assert main(["collect", str(folder), "--workers", "1"]) == 0
    assert "certificate: refuted" in capsys.readouterr().out


def test_missing_and_diverged_cells_are_listed_and_the_rest_is_used(tmp_path):
    plan = lamaudit.plan(world(), out=tmp_path, questions="certificate", seeds=4)
    hand_in(plan, REFUTED)
    file_of(plan).unlink()
    broken = file_of(plan, "unconstrained-real-seed1")
    np.save(broken, np.load(broken) * np.nan)
    results = collect(plan)
    missing, diverged = results.failures.values()
    assert file_of(plan).name in missing and "NaN" in diverged
    (found,) = (each for each in results.findings if each.primary and each.estimate)
    assert list(found.details["by_seed"]) == ["2", "3"]


class Trap:
    def __reduce__(self):
        return pytest.fail, ("the file was unpickled",)


def shuffled(codes):
    return np.random.default_rng(0).permutation(codes)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path, codes: np.save(path, codes[:-1]), "needs .* rows"),
        (lambda path, codes: np.save(path, codes.T), "needs .* rows"),
        (lambda path, codes: np.save(path, codes[:, :3]), "code shape"),
        (lambda path, codes: np.save(path, shuffled(codes)), "out of order"),
        (lambda path, codes: np.save(path, codes.astype(str)), "real numbers"),
        (lambda path, codes: np.save(path, np.array([Trap()])), "never unpickled"),
        (lambda path, codes: path.write_bytes(pickle.dumps(Trap())), "never unpickled"),
        (lambda path, codes: path.write_bytes(path.read_bytes()[:500]), "cut short"),
        (lambda path, codes: path.write_bytes(b""), "cut short"),
        (lambda path, codes: np.savez(path.with_suffix(".npz"), codes=codes), "both"),
        (lambda path, codes: path.rename(path.with_name(f"{TWIN}.0123456789.npy")), "the plan 01"),
    ],
)
def test_wrong_codes_are_refused(plan, spoil, message):
    spoil(file_of(plan), np.load(file_of(plan)))
    with pytest.raises(InputError, match=message):
        collect(plan)


def test_a_file_that_was_saved_for_another_cell_is_refused(plan):
    for name in plan.cells:
        file_of(plan, name).unlink()
    saved = plan.cell(BASELINE).encode(bent(0.3))
    shutil.copy(saved, file_of(plan).with_suffix(".npz"))
    with pytest.raises(InputError, match="renamed"):
        collect(plan)


@pytest.mark.parametrize("name", ["plan.json", "queries/0.csv"])
def test_an_edited_plan_is_refused(plan, name):
    path = plan.folder / name
    path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert not collect(plan).failures
    path.write_text(path.read_text().replace("1", "0"))
    with pytest.raises(InputError, match="not as lamaudit wrote it"):
        collect(plan)


def test_a_newer_plan_is_refused(plan):
    (plan.folder / "plan.json").write_text('{"format": 99}')
    with pytest.raises(InputError, match="newer lamaudit"):
        collect(plan)


def test_a_plan_can_gain_seeds_and_cannot_otherwise_change(plan):
    collect(plan)
    larger = lamaudit.plan(world(), out=plan.folder, questions="certificate", seeds=2)
    results = collect(larger)
    assert len(results.failures) == 2 and "seeds-extended" in warning_codes(results)
    with pytest.raises(InputError, match="other data, queries or settings"):
        lamaudit.plan(world(), out=plan.folder, swap="uniform", **CHEAP)


def test_existing_runs_make_the_audit_one_new_run_and_are_flagged(tmp_path):
    existing = ["unconstrained", "algebra"]
    plan = lamaudit.plan(world(), out=tmp_path, existing=existing, steps=100, **CHEAP)
    assert [name for name, cell in plan.cells.items() if cell.train] == [TWIN]
    for cell in plan.cells.values():
        cell.save(bent_codes(cell, SURVIVES), step=900 if cell.existing else 100)
    results = collect(plan)
    assert results.verdicts["certificate"] == "survives"
    assert {"existing-runs", "mismatched-cells", "training-overlap-unknown"} <= warning_codes(
        results
    )
    (note,) = (f.note for f in results.findings if f.primary and f.question == "certificate")
    assert "Overlap" in note and "planned 100" in note and "conditional" in note


def test_checkpoints_come_back_one_file_each(tmp_path):
    plan = lamaudit.plan(world(), out=tmp_path, checkpoints=[10, 20], **CHEAP)
    for cell in plan.cells.values():
        for step, amounts in ((10, SURVIVES), (20, REFUTED)):
            cell.save(bent_codes(cell, amounts), step=step)
    results = collect(plan)
    found = [f for f in results.findings if f.key.get("measure") == "additivity"]
    assert [(f.key["variant"], f.verdict) for f in found] == [
        ("step=20", "refuted"),
        ("step=10", "unresolved"),
    ]
    assert "mismatched-cells" not in warning_codes(results)
    with pytest.raises(InputError, match="checkpoint step"):
        cell.save(bent_codes(cell, amounts), step=15)


def test_a_plan_of_queries_scores_as_score_does(tmp_path):
    class Model:
        codebook_size, composition = 3, "scaled-additive"

        def embed(self, observation):
            return observation[:, :3]

        def __call__(self, source, target):
            ids = (target - source).clamp(-1, 1).round()
            return {"ids": ids.long() + 1, "hard": ids, "soft": torch.tanh(target - source)}

    asked = {"questions": ["certificate", "action"], "held_out": True, "name": "mine"}
    plan = lamaudit.plan(world(), out=tmp_path / "plan", queries_only=True, **asked)
    plan.cell("given").encode(Model())
    scored = lamaudit.score(world(), model=Model(), out=tmp_path / "score", workers=1, **asked)
    results = collect(plan)
    assert results.kind == "score" and numbers(results) == pytest.approx(numbers(scored))
    assert {row.level for row in results.rows if row.family == "mine"} == {"hard", "soft"}
    assert "training-overlap-unknown" not in warning_codes(results)


def test_an_own_composition_must_be_named_again(tmp_path):
    (tmp_path / "mine.py").write_text(
        "class Ratio:\n"
        "    def __call__(self, a, b): return (b - a).exp()\n"
        "    def compose(self, ab, bc): return ab * bc\n"
        "    def invert(self, ab): return 1 / ab\n"
        "model = Ratio()\n"
    )
    plan = lamaudit.plan(world(), out=tmp_path / "plan", queries_only=True, **CHEAP)
    plan.cell("given").encode(load_object(spec := f"{tmp_path / 'mine.py'}:model"))
    with pytest.raises(InputError, match="--composition"):
        collect(plan)
    results = collect(plan, composition=spec)
    assert value(results, "additivity", objective="given", scored_on="real") < 1e-5


def test_an_own_sampler_gets_the_plans_swap_and_no_test_recording(tmp_path):
    plan = lamaudit.plan(world(), out=tmp_path, own_sampler=True, swap="uniform", **CHEAP)
    real, twin, name = plan.cell(BASELINE), plan.cell(TWIN), min(plan.training_recordings)
    assert real.successor(name, 3, 2, length=12) == 5
    assert twin.successor(name, 3, 2, length=12) in (7, 9, 11)
    assert real.successor(name, 0, 6, length=12) is twin.successor(name, 0, 6, length=12) is None
    with pytest.raises(InputError, match="leaks"):
        real.successor(plan.dataset.recordings[-1], 3, 2, length=12)
    matched = lamaudit.plan(world(), out=tmp_path.with_name("matched"), own_sampler=True, **CHEAP)
    with pytest.raises(InputError, match="matched impostor"):
        matched.cell(TWIN).successor(name, 3, 2, length=12)


def test_an_existing_run_stays_so_when_the_plan_is_made_again(tmp_path):
    hand_in(lamaudit.plan(world(), out=tmp_path, existing="unconstrained", **CHEAP), REFUTED)
    plan = lamaudit.plan(world(), out=tmp_path, questions="certificate", seeds=2)
    assert [name for name, cell in plan.cells.items() if cell.existing] == [BASELINE]
    assert {"existing-runs", "training-overlap-unknown"} <= warning_codes(collect(plan))


def test_a_plan_that_is_out_survives_new_measures(tmp_path):
    settings = {"seeds": 2, "objectives": "algebra", "out": tmp_path / "plan"}
    first = lamaudit.plan(world(), questions=["constraint", "certificate"], **settings)
    hand_in(first, REFUTED)
    asked = (first.folder / "queries/0.csv").read_bytes()

    plan = lamaudit.plan(world(), questions=["constraint", "certificate", "succession"], **settings)
    assert plan.identity == first.identity
    assert (plan.folder / "queries/0.csv").read_bytes() == asked
    results = collect(plan)
    (succession,) = (found for found in results.findings if found.question == "succession")
    assert (results.verdicts["certificate"], succession.verdict) == ("refuted", "not-tested")
    assert "adds just those queries" in succession.note

    cell = plan.cell(TWIN)
    (addition,) = cell.additions
    assert len({*map(tuple, addition.pairs)} & {*map(tuple, cell.pairs)}) <= 32
    addition.save(-bent_codes(addition, REFUTED))
    with pytest.raises(InputError, match="does not come from the model"):
        collect(plan)

    whole = lamaudit.plan(
        world(), questions=plan.settings.design.questions, **{**settings, "out": tmp_path / "whole"}
    )
    for made in (plan, whole):
        for cell in made.cells.values():
            for part in (cell, *cell.additions):
                np.save(made.folder / part.codes[""], bent_codes(part, REFUTED))
                (made.folder / part.codes[""]).with_suffix(".npz").unlink(missing_ok=True)
    assert numbers(collect(plan)) == pytest.approx(numbers(collect(whole)), nan_ok=True)


def test_a_released_plan_gains_queries_and_keeps_its_codes(tmp_path, monkeypatch):
    monkeypatch.chdir(
        shutil.copytree(Path(__file__).parents[1] / "fixtures/format_1", tmp_path / "f")
    )
    released = lamaudit.Plan("plan")
    assert main([*shlex.split(released.record["command"])[1:], "--horizons", "3", "5"]) == 0
    plan = lamaudit.Plan("plan")
    assert (plan.identity, plan.record["format"]) == (released.identity, 2)
    assert all(cell.codes == released.cell(name).codes for name, cell in plan.cells.items())
    results = collect(plan)
    assert not results.failures and "missing-pairs" in warning_codes(results)
    assert results.verdicts["constraint"] == "lowers"
