"""Cloning a model's codes, in the pixel world, with codes whose worth is known."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from support import reaching

import lamaudit
from lamaudit.cli.main import main
from lamaudit.core.errors import InputError
from lamaudit.core.storage.results_io import read_results
from lamaudit.core.storage.store import Entry, Store
from lamaudit.data import pixel_world
from lamaudit.measures.fitting.ridge import ridge_from_few
from lamaudit.policy import steps
from lamaudit.policy.arms import ALL_LABELS, CODES, FEW_LABELS, RANDOM, PolicyArm
from lamaudit.policy.benchmarks.pixel_world import PixelWorld
from lamaudit.policy.code_map import fit_map
from lamaudit.policy.demonstrations import Demonstrations
from lamaudit.policy.findings import Reading
from lamaudit.policy.labelling import cloning_targets
from lamaudit.policy.networks.code_policy import CodePolicy
from lamaudit.policy.networks.convolutional import ConvolutionalPolicy
from lamaudit.policy.reading import measure_reading
from lamaudit.policy.settings import PolicySettings
from lamaudit.policy.study import design_study

EXAMPLE = Path(__file__).parents[2] / "examples" / "pixel_world_codes.py"
SMALL = {"seeds": 1, "demos": 60, "epochs": 12, "labels": 8, "episodes": 30, "workers": 1}
TINY = {**SMALL, "demos": 2, "epochs": 1, "episodes": 1, "arms": ()}

SCALED = """
import pathlib, lamaudit
def load(path):
    scale = float(pathlib.Path(path).read_text())
    model = lambda source, target: scale * (target - source).flatten(1)
    model.pixels = lamaudit.Pixels((4, 4))
    return model
"""


def success(results):
    return {r.variant or r.objective: r.value for r in results.rows if r.measure == "success"}


@pytest.fixture
def unrendered(monkeypatch):
    monkeypatch.setattr("lamaudit.api.publish.render", lambda *given: None)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    model = {"<b>Step": f"{EXAMPLE}:step", "background": f"{EXAMPLE}:background"}
    out = tmp_path_factory.mktemp("codes")
    return lamaudit.policy("pixel-world", model=model, out=out, **SMALL), model


@pytest.mark.system
def test_the_code_of_the_action_stands_in_for_labels_and_that_of_the_nuisance_does_not(study):
    results, _ = study
    rates = success(results)
    assert not results.failures
    assert min(rates["<b>Step"], rates["all-labels"]) > 0.5
    assert max(rates["background"], rates["few-labels"]) < 0.3
    primary = {found.question: found for found in results.findings if found.primary}
    assert primary["policy-codes"].estimate == pytest.approx(rates["<b>Step"] - rates["few-labels"])
    assert primary["policy-models"].subject == "Codes of background minus codes of <b>Step"
    assert "policy-pretraining" not in primary
    page = (results.folder / "report.html").read_text()
    assert "&lt;b&gt;Step" in page and "<b>Step" not in page


@pytest.mark.system
def test_no_pictures_removes_the_film_and_trains_nothing(study, tmp_path, monkeypatch):
    results, model = study
    out = shutil.copytree(results.folder, tmp_path / "run")
    assert list(out.glob("figures/policy_rollout*"))
    monkeypatch.setattr(steps, "clone_behaviour", lambda *given: 1 / 0)
    again = lamaudit.policy("pixel-world", model=model, out=out, pictures=False, **SMALL)
    assert again.rows == results.rows
    assert again.datasets[0]["film"] is None
    assert not list(out.glob("figures/policy_rollout*"))


def test_checkpoints_are_arms_known_by_content_and_a_bad_one_fails_alone(tmp_path, unrendered):
    (tmp_path / "mine.py").write_text(SCALED)
    paths = [tmp_path / name for name in ("a.txt", "nan.txt", "broken.txt")]
    words = ["policy", "--checkpoint", *map(str, paths), "pixel-world", "--workers", "1"]
    words += ["--model", f"m={tmp_path}/mine.py:load", "--arms", "few-labels", "--seeds", "1"]
    words += ["--demos", "3", "--epochs", "1", "--episodes", "1", "--out", str(tmp_path / "run")]
    for stored, scale in enumerate("12", start=1):
        for path, text in zip(paths, (scale, "nan", "?"), strict=True):
            path.write_text(text)
        assert main(words) == 1
        assert len(list(tmp_path.glob("run/store/targets/*"))) == stored
    results = read_results(tmp_path / "run")
    assert set(success(results)) == {"m/a.txt", "few-labels"}
    assert set(results.failures) == {"Codes of m/broken.txt", "Codes of m/nan.txt"}


def test_a_model_of_features_with_context_gets_both(tmp_path, unrendered):
    def surprise(source, target, context):
        assert context.shape == (len(source), 1, 16 * 16 * 3)
        return (target - 2 * source + context[:, 0])[:, ::50]

    surprise.context = 1
    results = lamaudit.policy("pixel-world", model=surprise, encoder="pixels", out=tmp_path, **TINY)
    assert list(success(results)) == ["surprise"]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"labels": 25}, "has 24 transitions, and 25 are to have labels"),
        ({"camera": 1}, "no camera 1"),
        ({"chunk": 2}, "Give --chunk 1"),
        ({"model": None, "arms": "all-labels", "checkpoint": "a.pt"}, "is for a --model"),
        ({"model": None, "checkpoint": "best-rollouts"}, "use --keep-epoch"),
        ({"checkpoint": "best-rollouts"}, "best-rollouts"),
        ({"model": None}, "neither --arms nor"),
    ],
)
def test_bad_input_is_refused_before_any_training(tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        given = {"model": f"{EXAMPLE}:step", **TINY, **settings}
        lamaudit.policy("pixel-world", out=tmp_path, **given)
    assert not list(tmp_path.glob("store/policy/*"))


@pytest.mark.parametrize("after", [False, True])
def test_a_label_holds_the_actions_between_its_frames(after):
    class Timed(reaching.Reaching):
        observes_after_action = after

    study = design_study(Timed(), PolicySettings(gap=3, labels=5))
    counting = np.arange(16, dtype=np.float32)[:, None]
    data = Demonstrations(counting, counting, counting, np.array([7, 2, 7]))
    every, chosen, actions = steps.labelled(study, data, "reach", seed=0)
    assert every.source.tolist() == [0, 1, 2, 3, 9, 10, 11, 12]
    assert np.array_equal(actions[..., 0], every.source[chosen, None] + after + np.arange(3))
    assert set(chosen) != set(steps.labelled(study, data, "reach", seed=1)[1])


def test_the_map_recovers_actions_from_a_rotated_scaled_and_shifted_code(monkeypatch):
    rng = np.random.default_rng(0)
    actions = rng.uniform(-1, 1, (100, 2, 3))
    loudness = np.geomspace(1, 0.02, 6)[:, None]
    targets = cloning_targets(
        1e3 * actions.reshape(100, 6) @ (loudness * rng.normal(size=(6, 90))) + 7
    )
    assert targets.shape == (100, 6) and np.abs(targets).max() <= 1
    data = Demonstrations.gather(PixelWorld(0).demonstrations("", 1), 1, "")
    proprio = rng.normal(size=(100, 2))
    to_actions = fit_map(targets, proprio, np.arange(32), actions[:32])
    policy = CodePolicy(ConvolutionalPolicy(data, 1), to_actions)
    monkeypatch.setattr(policy.of_codes, "act", lambda *_: torch.tensor(targets[32:, None]))
    taken = policy.act(None, torch.tensor(proprio[32:]), [])
    assert taken.numpy() == pytest.approx(actions[32:], abs=0.02)
    assert not cloning_targets(np.full((5, 3), 0.1)).any()


def turned(steps, angle):
    return (steps @ [1, 1j] * np.exp(1j * angle))[:, None].view(float)


@pytest.mark.parametrize("seed", range(5))
def test_a_kernel_is_chosen_for_a_code_that_needs_it_and_for_no_other(seed):
    rng, labels = np.random.default_rng(seed), np.arange(48)
    proprio, actions, noise = rng.uniform(-0.7, 0.7, (3, 300, 2))

    def fitted(code, wanted=actions):
        to_actions = fit_map(code := cloning_targets(code), proprio, labels, wanted[labels, None])
        return to_actions.name, to_actions(code, proprio)[:, 0]

    name, found = fitted(turned(actions, np.pi * proprio[:, 0]))
    assert name == "with the state" and np.square(found - actions).mean() < 0.1 * actions.var()
    name, found = fitted(np.hstack([np.cos(4 * actions), np.sin(4 * actions)]))
    assert name == "nonlinear" and np.square(found - actions).mean() < 0.2 * actions.var()
    # Where the state alone gives the action, a useless code must not get the credit.
    assert fitted(noise, np.sin(2 * proprio))[0] == "linear"
    name, found = fitted(code := actions + noise / 2)
    code, penalties = cloning_targets(code).astype(float), np.geomspace(10, 1e-8, 19)
    (expected,) = ridge_from_few(code[labels], actions[labels], [code], penalties)
    assert name == "linear" and found == pytest.approx(expected.clip(-1, 1), abs=1e-5)


def test_a_map_is_seen_to_miss_a_code_that_turns_with_what_only_the_frame_shows(tmp_path):
    settings = PolicySettings(gap=1, chunk=1, demos=100, seeds=1, arms=())
    study, store = design_study(PixelWorld(0), settings, ["mine"]), Store(tmp_path)
    store.write(study.demonstrations_key("reach"), steps.demonstrate(study, "reach", store, "cpu"))
    states, actions = (
        np.concatenate([one[:-1] for one in part])
        for part in zip(*map(pixel_world.demonstration, range(100)), strict=True)
    )

    def missed(code):
        (arm,) = study.arms
        store.write(study.targets_key(arm, "reach"), Entry({"targets": cloning_targets(code)}))
        found = measure_reading(study, arm, "reach", store, "cpu").arrays
        return Reading(**{name: value.item() for name, value in found.items()}).missed

    assert missed(actions * np.sign(states[:, 6:] - 0.3))
    assert not missed(actions) and not missed(states[:, :2])
    assert not missed(np.random.default_rng(0).normal(size=actions.shape))


@pytest.mark.parametrize(("arm", "expected"), [(PolicyArm(CODES), 0.5), (ALL_LABELS, 0.7 / 50)])
def test_a_code_s_loss_is_a_distance_which_quiet_axes_do_not_dilute(arm, expected):
    data = Demonstrations.gather(PixelWorld(0).demonstrations("", 1), 1, "")
    data = replace(data, actions=np.zeros((len(data.actions), 50), np.float32))
    study = design_study(PixelWorld(0), PolicySettings(chunk=1), ["mine"])
    policy = steps._network(study, None, data, arm, 0, "reach")
    images, proprio = torch.tensor(data.images), torch.tensor(data.proprio)
    missed = torch.tensor([0.3, 0.4] + [0.0] * 48)
    loss = policy.loss(images[:, None], proprio[:, None], policy(images, proprio) + missed)
    assert loss.item() == pytest.approx(expected, abs=1e-6)


def test_the_labels_enter_only_the_keys_of_the_arms_that_use_them():
    first = design_study(PixelWorld(0), PolicySettings(), ["mine"])
    second = replace(first, settings=PolicySettings(labels=7))
    arms = PolicyArm(CODES, variant="mine"), FEW_LABELS, ALL_LABELS, RANDOM
    before, after = ([one.policy_key(arm, 0, "reach") for arm in arms] for one in (first, second))
    assert [a != b for a, b in zip(before, after, strict=True)] == [True, True, False, False]
    assert before[2] == before[3]
