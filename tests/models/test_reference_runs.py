"""The reference models in a run: the guards against collapse, stacks, and sizes that cannot fit."""

import shutil
from pathlib import Path

import pytest
import torch

import lamaudit
from lamaudit.audit.settings import PRESETS, AuditSettings
from lamaudit.cli.main import main
from lamaudit.core.errors import InputError
from lamaudit.core.settings import resolve
from lamaudit.data.worlds import simulate
from lamaudit.jobs import settings as execution
from lamaudit.measures.content.collapse import effective_rank
from lamaudit.models.examples import TrainingRun, training_examples
from lamaudit.models.reference.cost import training_seconds
from lamaudit.models.reference.network import ReferenceModel
from lamaudit.models.reference.scaling import fit_scaling
from lamaudit.models.reference.trainer import train
from lamaudit.models.settings import StackSpec, TrainingSettings
from lamaudit.pairing.pairings import Pairings
from lamaudit.sources.reference import stacks as reference_stacks
from lamaudit.sources.reference.source import reference_cells

FORMAT_1 = Path(__file__).parents[1] / "fixtures" / "format_1"
FEATURES = FORMAT_1 / "features.npz"
TINY = {
    "seeds": 1,
    "steps": 3,
    "batch": 16,
    "hidden_width": 8,
    "state_width": 4,
    "code_width": 8,
    "states": "learned",
    "questions": "constraint",
    "workers": 1,
    "device": "cpu",
}


@pytest.fixture(autouse=True)
def no_figures(monkeypatch):
    monkeypatch.setattr("lamaudit.api.publish.render", lambda *_: None)


@pytest.fixture
def on_a_gpu(monkeypatch):
    """Stacks are planned as for a GPU, though they train here."""
    monkeypatch.setattr(reference_stacks, "devices", lambda _: ["cuda:0"])
    monkeypatch.setattr(reference_stacks, "_device_memory", lambda _: 80e9)


def weights(folder):
    return {path.name for path in (folder / "store/weights").iterdir()}


def kept(results):
    return [
        notice.message for notice in results.warnings if notice.code == "covariance-weight-kept"
    ]


def additivity(results):
    return {row.key: row.value for row in results.rows if row.measure == "additivity"}


def test_a_released_folder_stays_without_the_penalty_until_it_is_asked_for(tmp_path):
    folder = Path(shutil.copytree(FORMAT_1 / "run", tmp_path / "run"))
    before, given = weights(folder), {"config": FORMAT_1 / "run/config.toml", "workers": 1}
    repeated = lamaudit.run(FEATURES, out=folder, **given)
    assert weights(folder) == before
    assert "made with --covariance-weight 0," in kept(repeated)[0]
    assert repeated.provenance["settings"]["covariance_weight"] == 0

    asked = lamaudit.run(FEATURES, out=folder, covariance_weight=0.04, **given)
    assert weights(folder) > before and not kept(asked)
    old, new = additivity(repeated), additivity(asked)
    changed = {
        (row.state, row.objective) for row in asked.rows if old.get(row.key) != new.get(row.key)
    }
    assert changed == {("learned", "unconstrained"), ("learned", "algebra")}
    assert additivity(lamaudit.run(FEATURES, out=folder, **given)) == old


@pytest.mark.parametrize(("given", "weight"), [({}, 0.04), ({"covariance_weight": 0.5}, 0.5)])
def test_a_new_folder_keeps_its_weight(tmp_path, given, weight):
    first = lamaudit.run(FEATURES, out=tmp_path, **TINY, **given)
    before, again = weights(tmp_path), lamaudit.run(FEATURES, out=tmp_path, **TINY)
    assert weights(tmp_path) == before
    assert again.provenance["settings"]["covariance_weight"] == weight
    assert (len(kept(first)), len(kept(again))) == (0, len(given))
    assert f"penalty of weight {weight}" in " ".join(again.provenance["departures"])


def test_both_weights_show_the_model_without_the_penalty_as_a_variant(tmp_path):
    both = lamaudit.run(FEATURES, out=tmp_path, **TINY, both_covariance_weights=True)
    before, without = (
        weights(tmp_path),
        lamaudit.run(FEATURES, out=tmp_path, **TINY, covariance_weight=0),
    )
    assert weights(tmp_path) == before

    def folds(results):
        found = [one for one in results.findings if one.question == "constraint"]
        return {(one.key.get("variant", ""), one.estimate) for one in found}

    assert {("covariance_weight=0", fold) for _, fold in folds(without)} < folds(both)
    assert not folds(without) & folds(both)


def test_the_stop_gradient_trains_models_of_its_own_and_takes_no_weight(tmp_path):
    penalised = lamaudit.run(FEATURES, out=tmp_path, **TINY)
    before, guard = weights(tmp_path), {"collapse_guard": "stop-gradient"}
    stopped = lamaudit.run(FEATURES, out=tmp_path, **TINY, **guard)
    assert len(weights(tmp_path) - before) == 2
    assert additivity(stopped) != additivity(penalised)
    departures = " ".join(stopped.provenance["departures"])
    assert "stop-gradient" in departures and "penalty" not in departures
    with pytest.raises(InputError, match="--covariance-weight has no effect"):
        resolve(AuditSettings, {**guard, "covariance_weight": 0.5})


@pytest.mark.parametrize(("given", "variants"), [({}, 24), ({"covariance_weight": 0}, 0)])
def test_the_paper_preset_has_both_weights(given, variants):
    cells = reference_cells(
        resolve(AuditSettings, {"preset": "paper", **given}, None, PRESETS), "post"
    )
    assert sum(cell.variant == "covariance_weight=0" for cell in cells) == variants


def test_either_guard_keeps_the_state_from_collapsing():
    dataset = simulate(recordings=12, frames=16).dataset
    inputs = fit_scaling(dataset, "learned", 0).apply(dataset.features)
    run = TrainingRun(0, training_examples(Pairings(dataset), "real", 0))

    def rank(**guard):
        sizes = {"batch": 64, "hidden_width": 32, "state_width": 8, "code_width": 8}
        settings = TrainingSettings(**sizes, steps=200, learning_rate=0.01, **guard)
        [trained] = train(StackSpec("additive", "learned", "algebra", settings), [run], inputs)
        return effective_rank(ReferenceModel(trained).embed(torch.tensor(inputs)).numpy())

    assert rank(covariance_weight=0) < 3 < 6 < rank(covariance_weight=0.3)
    assert rank(collapse_guard="stop-gradient") > 3


def stack_sizes(**given):
    settings = AuditSettings(device="cpu", **given)
    specs = {
        str(number): StackSpec(cell.family, cell.state, cell.objective, settings.training)
        for number, cell in enumerate(reference_cells(settings, "post"))
    }
    stacks = reference_stacks.split_into_stacks(specs, {"learned": 384, "fixed": 64}, settings)
    return sorted(map(len, stacks))


def test_the_stacks_of_a_cpu_do_not_depend_on_the_workers():
    assert stack_sizes() == stack_sizes(workers=7) == [2] * 6 + [3] * 6 + [4] * 3 + [6] * 3


def test_a_gpu_stacks_all_arms_of_one_shape(on_a_gpu):
    assert stack_sizes() == [6, 6, 24, 24]
    assert stack_sizes(states="fixed", objectives=("algebra", "anchor")) == [6, 6, 24]
    assert max(stack_sizes(hidden_width=200_000)) < 6


def test_arms_stacked_as_on_a_gpu_give_the_same_errors(tmp_path, request):
    settings = {**TINY, "objectives": ("algebra", "repair", "composed-decoding")}
    apart = lamaudit.run(FEATURES, out=tmp_path / "apart", **settings)
    request.getfixturevalue("on_a_gpu")
    together = lamaudit.run(FEATURES, out=tmp_path / "together", **settings)
    assert len(lamaudit.status(tmp_path / "together").jobs) < len(
        lamaudit.status(tmp_path / "apart").jobs
    )
    assert additivity(together) == pytest.approx(additivity(apart), rel=1e-4)
    assert {one.key["objective"] for one in apart.findings if one.estimate} == set(
        settings["objectives"]
    )


@pytest.mark.system
def test_spare_cores_score_what_a_gpu_trains(tmp_path, monkeypatch, capfd):
    alone = lamaudit.run(FEATURES, out=tmp_path / "alone", **TINY)
    # To lamaudit, any device but "cpu" is a GPU; to torch, this one is the CPU.
    monkeypatch.setattr(execution, "find_devices", lambda wanted: ["cpu:0"])
    monkeypatch.setattr(execution, "available_cpus", lambda: 2)
    settings = {**TINY, "workers": None, "out": tmp_path / "shared"}
    assert additivity(lamaudit.run(FEATURES, **settings)) == pytest.approx(
        additivity(alone), rel=1e-4
    )
    labels = [job.label for job in lamaudit.status(settings["out"]).jobs]
    assert "training 2 models as one stack" in labels
    capfd.readouterr()
    lamaudit.run(FEATURES, **settings)
    assert "already done" in capfd.readouterr().err


def test_the_time_estimate_is_for_the_device_in_use(on_a_gpu):
    cells = [StackSpec("additive", "learned", "algebra", TrainingSettings())] * 24
    cpu, plain, graphed = (
        training_seconds(cells, 384, *how)
        for how in [("cpu", True), ("cuda", False), ("cuda", True)]
    )
    assert graphed < plain < cpu / 20
    assert reference_stacks.time_in_words(40, AuditSettings().execution) == "about 40 s on 1 GPU"


@pytest.mark.parametrize(
    ("command", "flags"),
    [
        ("run", "--bootstrap-draws 2000000000"),
        ("run", "--batch 1000000000"),
        ("run", "--batch 9000000"),
        ("run", "--hidden-width 100000000"),
        ("run", "--hidden-width 5000000"),
        ("run", "--state-width 200000"),
        ("run", "--code-width 8000000"),
        ("run", "--codebook-size 9000000 --families quantised"),
        ("run", "--workers 2000000000"),
        ("policy", "--batch 1000000000"),
        ("policy", "--hidden-width 9000000"),
        ("policy", "--chunk 1000000000"),
        ("policy", "--episodes 2000000000"),
    ],
)
def test_settings_that_cannot_fit_are_refused_at_once(
    command, flags, tmp_path, monkeypatch, capsys
):
    monkeypatch.setattr(reference_stacks, "host_memory", lambda: 6e9)
    data = str(FEATURES) if command == "run" else "metaworld"
    assert (
        main([command, data, "--out", str(tmp_path / "out"), "--device", "cpu", *flags.split()])
        == 2
    )
    assert flags.split()[0] in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_more_resamples_than_fit_are_refused_at_once(tmp_path, monkeypatch):
    monkeypatch.setattr("lamaudit.core.memory.host_memory", lambda: 1e7)
    with pytest.raises(lamaudit.InputError, match="Lower --bootstrap-draws"):
        lamaudit.run(FEATURES, out=tmp_path / "out", bootstrap_draws=1_000_000)
    assert not (tmp_path / "out").exists()
