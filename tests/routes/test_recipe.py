import random
import sys
import textwrap

import numpy as np
import pytest
import safetensors.torch
import torch
from support.own_models import (
    ALGEBRA,
    RAISES,
    REFUTED,
    SURVIVES,
    bent,
    bent_recipe,
    numbers,
    pairing_of,
    value,
    warning_codes,
    world,
)

import lamaudit
from lamaudit.cli.main import main
from lamaudit.core.errors import InputError, Unfinished
from lamaudit.data.formats.features_file import write_features
from lamaudit.questions import ABOUT_THE_CODE

pytestmark = pytest.mark.usefixtures("no_rendering")
CHEAP = {"questions": "certificate", "seeds": 1, "workers": 1}
AGAIN = {**CHEAP, "resume": True}

LOGGED = """
import pathlib, torch

class Model(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(16, 4)

    def forward(self, source, target):
        return self.layer(torch.cat([source, target], 1))

def train(data, objective, seed, steps=3):
    with open(pathlib.Path(__file__).with_name("calls"), "a") as log:
        print(objective, steps, file=log)
    model = Model()
    with torch.no_grad():
        model.layer.bias += steps * len(objective) * data[0]["target"].sum()
    return model
"""


def recipe_file(folder, text):
    (folder / "mine.py").write_text(textwrap.dedent(text))
    return f"{folder / 'mine.py'}:train"


def trainings(folder):
    return sum(not line.endswith(" 0") for line in (folder / "calls").read_text().splitlines())


@pytest.mark.parametrize(
    ("amounts", "constraint", "certificate"),
    [
        (SURVIVES, "lowers", "survives"),
        (REFUTED, "lowers", "refuted"),
        (RAISES, "raises", "unresolved"),
    ],
)
def test_verdicts_follow_the_codes(tmp_path, amounts, constraint, certificate):
    results = lamaudit.run(world(), recipe=bent_recipe(amounts), out=tmp_path, seeds=3, **ALGEBRA)
    assert results.verdicts == {
        "constraint": constraint,
        "certificate": certificate,
        "succession": "not-tested",
        "action": "not-tested",
        **dict.fromkeys(ABOUT_THE_CODE, "not-tested"),
    }
    assert {(row.family, row.state) for row in results.rows if row.seed} == {("recipe", "")}
    assert "no-untrained-model" in warning_codes(results)
    assert not {"identical-arms", "identical-seeds"} & warning_codes(results)


def test_succession_is_learned_only_where_the_twin_lacks_the_cue(tmp_path):
    def recipe(data, objective, seed, steps=1):
        batch = data.batch(range(len(data)))
        dynamics = torch.linalg.lstsq(batch["source"], batch["target"], driver="gels").solution
        dynamics *= steps > 0

        def model(source, target):
            surprise = (target - source @ dynamics).norm(dim=1, keepdim=True)
            return torch.cat([surprise, torch.sin(9 * source + seed)], dim=1)

        return model

    data = world(dynamics="controlled", recordings=40, frames=24, nuisance=0)
    settings = {"questions": "succession", "seeds": 3, "workers": 1, "succession_transitions": 200}
    results = lamaudit.run(data, recipe=recipe, out=tmp_path, **settings)
    assert results.verdicts["succession"] == "learned"


def test_a_recipe_sees_training_recordings_alone_and_destroyed_where_the_arm_says(tmp_path):
    dataset, seen = world(), {}

    def recipe(data, objective, seed):
        seen[objective, pairing_of(data)] = data
        return bent(0.1)

    objectives = ["repair", "algebra+anchor"]
    settings = {**CHEAP, "questions": ["certificate", "action"], "objectives": objectives}
    lamaudit.run(dataset, recipe=recipe, out=tmp_path, **settings)
    for data in seen.values():
        states = np.concatenate(list(data.states.values()))
        assert set(dataset.recording_split[dataset.state_recording[states]]) == {"train"}
    real, twin = seen["unconstrained", "real"], seen["repair", "destroyed"]
    assert np.array_equal(real.states["source"], twin.states["source"])
    assert (real.states["target"] != twin.states["target"]).all()
    assert set(real[0]) == {"source", "target", "a", "b", "c"}
    assert "negative_c" in twin[0] and "anchor" in seen["algebra+anchor", "real"][0]
    batch = next(iter(torch.utils.data.DataLoader(twin, batch_size=5)))
    assert batch["c"].dtype == torch.float32
    assert np.array_equal(batch["c"], dataset.features[twin.states["c"][:5]])


def test_nothing_trains_again_under_resume(tmp_path):
    spec, out = recipe_file(tmp_path, LOGGED), tmp_path / "out"
    first = lamaudit.run(world(), recipe=spec, out=out, **CHEAP)
    assert trainings(tmp_path) == 2
    assert lamaudit.run(world(), recipe=spec, out=out, **AGAIN).rows == first.rows
    calls = (tmp_path / "calls").read_text()
    lamaudit.run(world(), recipe=spec, out=out, max_triples=20, **AGAIN)
    assert (tmp_path / "calls").read_text() == calls

    # New pairs come from the stored weights, and give what a new training gives.
    longer = lamaudit.run(world(), recipe=spec, out=out, horizons=[4], **AGAIN)
    assert trainings(tmp_path) == 2
    anew = lamaudit.run(world(), recipe=spec, out=tmp_path / "new", horizons=[4], **CHEAP)
    assert numbers(longer) == pytest.approx(numbers(anew), rel=1e-3, abs=1e-5)

    for file in first.datasets[0]["weights"].values():
        assert set(safetensors.torch.load_file(out / file)) == {"layer.weight", "layer.bias"}


def contents(folder):
    return {path: (path.stat().st_mtime_ns, path.is_file()) for path in folder.rglob("*")}


def test_stored_cells_need_resume_or_fresh_and_a_refusal_changes_nothing(tmp_path):
    spec, out = recipe_file(tmp_path, LOGGED), tmp_path / "out"
    lamaudit.run(world(), recipe=spec, out=out, **CHEAP)
    before = contents(out)
    with pytest.raises(InputError, match=r"holds \d cells of mine.py:train.*--resume.*--fresh"):
        lamaudit.run(world(), recipe=spec, out=out, **CHEAP)
    recipe_file(tmp_path, LOGGED + "# edited\n")
    with pytest.raises(InputError, match="has changed"):
        lamaudit.run(world(), recipe=spec, out=out, **AGAIN)
    assert contents(out) == before and trainings(tmp_path) == 2
    recipe_file(tmp_path, LOGGED)
    for count in (4, 6):
        results = lamaudit.run(world(), recipe=spec, out=out, fresh=True, **CHEAP)
        assert trainings(tmp_path) == count
    assert "fresh" not in results.provenance["command"] + (out / "config.toml").read_text()
    lamaudit.run(world(), recipe=spec, out=out, **AGAIN)
    assert trainings(tmp_path) == 6


@pytest.mark.parametrize("fresh", [False, True])
def test_shards_that_start_together_share_their_cells(tmp_path, fresh):
    def shard(share):
        settings = {**CHEAP, "seeds": 3, "shard": share, "fresh": fresh}
        return lamaudit.run(world(), recipe=spec, out=tmp_path / "out", **settings)

    spec = recipe_file(tmp_path, LOGGED)
    for rounds in range(1, 2 + fresh):
        with pytest.raises(Unfinished):
            shard("1/2")
        assert not shard("2/2").failures and trainings(tmp_path) == 6 * rounds
    if not fresh:
        with pytest.raises(InputError, match="--resume"):
            shard("1/2")


def test_weights_that_do_not_make_the_model_are_not_trusted(tmp_path):
    text = LOGGED.replace("1))", "1)) + self.offset").replace(
        "    return model", "    model.offset = steps\n    return model"
    )
    spec = recipe_file(tmp_path, text)
    lamaudit.run(world(), recipe=spec, out=tmp_path / "out", **CHEAP)
    lamaudit.run(world(), recipe=spec, out=tmp_path / "out", horizons=[4], **AGAIN)
    assert trainings(tmp_path) == 4


def test_fresh_sees_what_no_file_shows(tmp_path):
    verdicts = [
        lamaudit.run(
            world(), recipe=bent_recipe(amounts), out=tmp_path, fresh=True, **CHEAP
        ).verdicts
        for amounts in (REFUTED, SURVIVES)
    ]
    # Without the constrained model on real pairings, a certificate cannot survive.
    assert [each["certificate"] for each in verdicts] == ["refuted", "unresolved"]


def test_a_cell_that_raises_or_diverges_fails_alone(tmp_path, capsys):
    spec = recipe_file(
        tmp_path,
        """
        def train(data, objective, seed):
            if (objective, seed) == ("algebra", 1):
                raise KeyError("my own slip")
            return lambda a, b: (b - a + len(objective)) / (seed - 2)
        """,
    )
    write_features(world(), tmp_path / "f.npz")
    flags = ["--questions", "certificate", "--seeds", "3", "--workers", "1"]
    command = ["run", str(tmp_path / "f.npz"), "--recipe", spec, "--out", str(tmp_path / "o")]
    assert main([*command, *flags]) == 1
    results = lamaudit.report(tmp_path / "o")
    raised, *diverged = results.failures.values()
    assert "my own slip" in raised and 'mine.py", line 4' in raised
    assert len(diverged) == 2 and all("NaN or infinity" in reason for reason in diverged)
    assert {row.seed for row in results.rows} == {"", "0", "1"}


def test_global_generators_are_seeded_for_each_cell_and_then_restored(tmp_path):
    draws = {}

    def draw():
        return random.random(), np.random.rand(), torch.rand(1).item()  # noqa: NPY002

    def recipe(data, seed, *, objective):
        draws[objective, seed] = draw()
        return bent(0.1)

    before = random.getstate(), torch.get_rng_state()
    results = lamaudit.run(world(), recipe=recipe, out=tmp_path, **{**CHEAP, "seeds": 2})
    assert before[0] == random.getstate() and torch.equal(before[1], torch.get_rng_state())
    assert draws["algebra", 0] == draws["unconstrained", 0]
    assert not set(draws["algebra", 0]) & set(draws["algebra", 1])
    assert {"identical-arms", "identical-seeds"} <= warning_codes(results)


def test_no_cell_inherits_a_model_that_the_file_holds(tmp_path):
    text = """
    import torch
    frozen, trained = torch.nn.Linear(8, 4), torch.nn.Linear(8, 4)
    def train(data, objective, seed):
        trained.bias.data += objective == "algebra"
        return lambda a, b: frozen(b) - trained(a)
    """
    results = lamaudit.run(world(), recipe=recipe_file(tmp_path, text), out=tmp_path / "o", **CHEAP)
    ((cell, reason),) = results.failures.items()
    assert "algebra" in cell and "changes a network outside it" in reason


def test_checkpoints_are_variants_and_the_last_decides(tmp_path):
    class Model(torch.nn.Module):
        amount = 2.0

        def forward(self, source, target):
            assert not self.training
            return bent(self.amount)(source, target)

    def recipe(data, objective, seed, steps, checkpoints):
        model = Model()
        for step in range(1, steps + 1):
            assert model.training and torch.is_grad_enabled()
            model.amount = (RAISES if step < 5 else REFUTED)[f"{objective}-{pairing_of(data)}"]
            if step in checkpoints:
                yield model
        return model

    settings = {**ALGEBRA, "seeds": 1, "checkpoints": [5, 2]}
    results = lamaudit.run(world(), recipe=recipe, out=tmp_path, **settings)
    found = [
        f
        for f in results.findings
        if (f.question, f.key.get("measure")) == ("constraint", "additivity")
    ]
    assert [(f.key["variant"], f.verdict, f.primary) for f in found] == [
        ("step=5", "lowers", True),
        ("step=2", "raises", False),
    ]
    untrained = value(results, "additivity", objective="untrained", scored_on="real")
    assert found[0].details["untrained"] == untrained > 0.5
    assert "conditional on these training runs" in found[0].note and found[0].recording_interval


@pytest.mark.parametrize(
    ("recipe", "settings", "message"),
    [
        (lambda source, target: source, {}, "does not take data"),
        (lambda data, objective, steps: None, {}, "does not take data"),
        (lambda data, objective, seed, depth: None, {}, "needs the parameter 'depth'"),
        (bent_recipe({}), {"checkpoints": [5]}, "does not take `checkpoints`"),
        (bent_recipe({}), {"families": "quantised"}, "--families is for the reference models"),
        (bent_recipe({}), {"name": "swap"}, "references"),
        (None, {"checkpoints": [5]}, "--checkpoints needs --recipe"),
    ],
)
def test_what_cannot_work_is_refused_before_training(tmp_path, recipe, settings, message):
    with pytest.raises(InputError, match=message):
        lamaudit.run(world(), recipe=recipe, out=tmp_path, workers=1, **settings)


@pytest.mark.parametrize(("yields", "message"), [(3, "more models"), (1, "fewer models")])
def test_checkpoints_that_cannot_be_told_apart_fail_the_cell(tmp_path, yields, message):
    def recipe(data, objective, seed, checkpoints):
        yield from map(bent, range(yields))
        return bent(1)

    # The second call must not take up what the first stored on its way.
    for _ in range(2):
        results = lamaudit.run(world(), recipe=recipe, out=tmp_path, checkpoints=[2, 5], **AGAIN)
        assert len(results.failures) == 4
        assert all(message in reason for reason in results.failures.values())
        assert not [row for row in results.rows if row.seed]


def test_a_repair_is_scored_with_its_reconstruction(tmp_path):
    def recipe(data, objective, seed):
        model = bent(0)
        model.embed, model.decode = (lambda state: state), (lambda code, state: code + 0.5)
        return model

    results = lamaudit.run(world(), recipe=recipe, out=tmp_path, objectives="repair", **CHEAP)
    key = {"objective": "repair", "split": "test", "scored_on": "real"}
    assert value(results, "reconstruction", **key) == pytest.approx(0.25, rel=1e-4)


def test_fresh_runs_an_edited_helper_and_chdir_moves_nothing(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", list(sys.path))
    for folder in ("scripts", "src"):
        (tmp_path / folder).mkdir()
    text = """
    import os, sys
    def train(data, objective, seed):
        os.chdir(os.path.dirname(__file__))
        sys.path.append(os.path.abspath("../src"))
        print(objective, 1, file=open("calls", "a"))
        from bending import POWER
        return lambda a, b: (b - a) ** POWER
    """
    spec, errors = recipe_file(tmp_path / "scripts", text), []
    for power, choice in ((1, "resume"), (1, "resume"), (3, "fresh")):
        (tmp_path / "src/bending.py").write_text(f"POWER = {power}")
        results = lamaudit.run(world(), recipe=spec, out="out", **CHEAP, **{choice: True})
        errors.append(value(results, "additivity", objective="unconstrained", scored_on="real"))
    assert errors[0] == errors[1] < 1e-6 < errors[2] and trainings(tmp_path / "scripts") == 4
    assert (tmp_path / "out/results.csv").is_file() and not (tmp_path / "scripts/out").exists()
