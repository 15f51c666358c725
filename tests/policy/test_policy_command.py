import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from support import reaching

from lamaudit.api.policy import policy
from lamaudit.cli.main import main
from lamaudit.core.errors import InputError
from lamaudit.core.settings import resolve
from lamaudit.core.storage.results_io import read_results
from lamaudit.policy import steps
from lamaudit.policy.arms import ALGEBRA, PLAIN, RANDOM
from lamaudit.policy.benchmarks import gl
from lamaudit.policy.networks.backbones import small_backbone
from lamaudit.policy.settings import PolicySettings
from lamaudit.policy.study import design_study

EXAMPLE = f"{reaching.EXAMPLE}:Reaching"
SMALL = {
    "seeds": 1,
    "steps": 60,
    "batch": 16,
    "epochs": 8,
    "demos": 16,
    "pretrain_demos": 8,
    "probe_demos": 4,
    "episodes": 20,
    "max_steps": 40,
    "workers": 1,
    "device": "cpu",
}
ARMS = ("random-init", "no-images", "unconstrained", "algebra", "algebra-destroyed")


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("policy")
    torch.manual_seed(0)
    save_file(small_backbone(3).state_dict(), folder / "<b>mine_$.safetensors")
    settings = {**SMALL, "arms": ARMS, "backbone": str(folder / "<b>mine_$.safetensors")}
    return policy(EXAMPLE, out=folder / "run", **settings), settings


def value(results, measure, objective, trained_on="", scored_on=""):
    wanted = (measure, objective, trained_on, scored_on)
    rows = results.rows
    (found,) = (
        r.value for r in rows if (r.measure, r.objective, r.trained_on, r.scored_on) == wanted
    )
    return found


def test_a_task_that_needs_eyes_is_solved_with_them_alone(study):
    results, _ = study
    assert not results.failures
    assert value(results, "expert_success", "reference") == 1
    assert value(results, "success", "random-init") > 0.6
    assert value(results, "success", "given") > 0.6
    assert value(results, "success", "no-images") < 0.3


def test_each_arm_starts_from_its_own_pretraining(study):
    results, _ = study
    plain, algebra, destroyed = (
        value(results, "additivity", *arm, "real")
        for arm in (("unconstrained", "real"), ("algebra", "real"), ("algebra", "destroyed"))
    )
    assert algebra < plain / 2
    assert algebra != destroyed
    assert len({row.value for row in results.rows if row.measure == "final_cloning_loss"}) == 6


def test_the_report_has_every_exhibit(study):
    results, _ = study
    names = {
        path.stem for kind in ("tables", "figures") for path in results.folder.glob(f"{kind}/*")
    }
    assert names >= {
        f"policy_{name}"
        for name in ("success", "gains", "content", "transfer", "dissociation", "rollout")
    }
    page = (results.folder / "report.html").read_text()
    assert "9 of 11" in page
    assert "9 of 9" in page
    assert "The checkpoint is the last" in page
    assert "&lt;b&gt;mine_$" in page
    assert "<b>mine" not in page
    assert "pilot" in {notice.code for notice in results.warnings}


def test_a_rerun_repeats_only_what_is_missing_and_a_failure_spares_the_rest(
    study, tmp_path, monkeypatch
):
    results, settings = study
    shutil.copytree(results.folder, tmp_path / "run")
    for step in ("rollouts", "scores"):
        shutil.rmtree(tmp_path / "run" / "store" / step)
    monkeypatch.setattr("lamaudit.api.publish.render", lambda *given: None)
    monkeypatch.setattr(steps, "clone_behaviour", lambda *given: 1 / 0)
    monkeypatch.setattr(steps, "pretrain", lambda *given: 1 / 0)
    arms = {"arms": ("algebra", "anchor"), "backbone": ()}
    again = policy(EXAMPLE, out=tmp_path / "run", resume=True, **{**settings, **arms})
    assert list(again.failures) == ["Anchoring, seed 0"]
    kept = {row for row in results.rows if (row.objective, row.trained_on) == ALGEBRA[:2]}
    assert {row for row in again.rows if row.objective != "reference"} == kept


def test_selection_by_rollouts_is_named(tmp_path):
    words = ["policy", EXAMPLE, "--out", str(tmp_path), "--arms", "random-init", "--seeds", "1"]
    words += ["--keep-epoch", "best-rollouts", "--select-episodes", "4", "--episodes", "2"]
    assert (
        main([*words, "--epochs", "2", "--demos", "2", "--max-steps", "2", "--workers", "1"]) == 0
    )
    results = read_results(tmp_path)
    assert value(results, "kept_epoch", "random-init") == 0
    assert "best rollout success" in results.subject
    codes = {notice.code for notice in results.warnings}
    assert codes >= {"checkpoint-selection", "success-floor", "expert-fails"}


@pytest.mark.parametrize(
    ("change", "redone"),
    [
        ({"simulators": 4, "workers": 3, "success_margin": 0.1, "seeds": 9}, ""),
        ({"cuda_graphs": False}, ""),
        ({"precision": "bfloat16"}, "pretrained scores policy rollouts plain reference"),
        ({"probe_demos": 3}, "scores"),
        ({"episodes": 7}, "rollouts"),
        ({"epochs": 2}, "policy rollouts reference"),
        ({"keep_epoch": "best-rollouts"}, "policy rollouts reference"),
        ({"backbone_transfer": "partial"}, "pretrained scores policy rollouts plain"),
        ({"code_map": "linear"}, ""),
        ({"algebra_weight": 0.5}, "pretrained scores policy rollouts"),
        ({"gap": 2}, "pretrained scores policy rollouts plain"),
    ],
)
def test_a_setting_changes_only_the_keys_that_it_should(change, redone):
    def keys(study):
        return {
            "pretrained": study.pretrained_key(ALGEBRA, 0),
            "scores": study.scores_key(ALGEBRA, 0),
            "policy": study.policy_key(ALGEBRA, 0, "reach"),
            "rollouts": study.rollouts_key(ALGEBRA, 0, "reach"),
            "plain": study.pretrained_key(PLAIN, 0),
            "reference": study.policy_key(RANDOM, 0, "reach"),
        }

    first = design_study(reaching.Reaching(), PolicySettings())
    before, after = keys(first), keys(replace(first, settings=PolicySettings(**change)))
    assert {name for name in before if before[name] != after[name]} == set(redone.split())


@pytest.mark.parametrize(
    ("given", "settings", "message"),
    [
        ("metawrld", {}, "Did you mean 'metaworld'"),
        ("libero-goal", {}, "one source of demonstrations"),
        ("metaworld", {"scripted_demos": True}, "for LIBERO alone"),
        ("metaworld", {"max_steps": 600}, "at most 499 steps"),
        (EXAMPLE, {"task": "push"}, "unknown task 'push'"),
        (f"{reaching.EXAMPLE}:Table", {}, "lacks name, tasks"),
        (EXAMPLE, {"backbone": "absent.safetensors"}, "absent.safetensors: cannot be read"),
        (EXAMPLE, {"gap": 40}, "Lower --gap"),
        (reaching.Reaching(reaching.Cropped), {}, r"simulator gives uint8 images \(1, 23"),
    ],
)
def test_bad_input_stops_the_study_before_any_training(tmp_path, given, settings, message):
    with pytest.raises(InputError, match=message):
        policy(given, out=tmp_path, **{**SMALL, **settings})
    assert not list(tmp_path.glob("store/p*/*"))


def test_the_cost_of_table_iv_is_told_without_libero(tmp_path, capsys):
    words = ["policy", "libero-goal", "--preset", "paper", "--cost-only"]
    assert main([*words, "--out", str(tmp_path / "run")]) == 0
    printed = capsys.readouterr().out
    assert f"{8 * 13 * 10:,} fine-tunings" in printed
    assert f"{8 * 13 * 10 * (50 + 11 * 20):,} episodes" in printed
    assert not (tmp_path / "run").exists()


def settings_of(monkeypatch, benchmark, out, **given):
    """What a study would run with."""
    seen = []
    monkeypatch.setattr(
        "lamaudit.api.policy.describe_cost", lambda *given: seen.append(given) or ""
    )
    monkeypatch.setattr("lamaudit.api.policy.named_models", lambda *_: {})
    policy(benchmark, out=out, cost_only=True, **given)
    return seen[0][-1].flat()


@pytest.mark.parametrize("suite", ["libero-goal", "libero-spatial"])
def test_only_the_paper_and_a_released_folder_choose_on_the_evaluation(
    suite, tmp_path, monkeypatch, capsys
):
    def protocol(out, **given):
        values = settings_of(monkeypatch, suite, out, **given)
        return values["keep_epoch"], values["backbone_transfer"]

    assert protocol(tmp_path) == protocol(tmp_path, preset="quick") == ("last", "whole")
    assert protocol(tmp_path, preset="paper") == ("best-rollouts", "partial")
    (tmp_path / "store/policy").mkdir(parents=True)  # As a release left an unfinished study.
    assert protocol(tmp_path) == ("best-rollouts", "partial")
    assert "give --backbone-transfer whole --keep-epoch last." in capsys.readouterr().err
    assert protocol(tmp_path, keep_epoch="last") == ("last", "partial")
    assert settings_of(monkeypatch, suite, tmp_path, model="lapa")["gap"] == 10
    assert "a gap of 0.6 s, but this folder keeps --gap 10." in capsys.readouterr().err


@pytest.mark.parametrize(
    ("benchmark", "model", "given", "gap", "chunk"),
    [
        ("libero-goal", "lapa", {}, 12, 4),
        ("libero-goal", "lapa", {"gap": 10}, 10, 4),
        ("libero-goal", "univla", {}, 10, 4),
        ("pixel-world", "lapa", {}, 1, 1),
        ("metaworld", "mine=adaworld", {}, 2, 2),
        (EXAMPLE, "alam", {}, 5, 4),
    ],
)
def test_an_adapter_brings_its_gap(tmp_path, monkeypatch, benchmark, model, given, gap, chunk):
    values = settings_of(monkeypatch, benchmark, tmp_path, model=model, **given)
    assert (values["gap"], values["chunk"]) == (gap, chunk)


def test_an_adapter_s_gap_that_cannot_be_used_is_asked_for(tmp_path, monkeypatch):
    for model, message in (("lapa", "give the benchmark an `fps`"), (["alam", "adaworld"], "one")):
        with pytest.raises(InputError, match=message):
            settings_of(monkeypatch, EXAMPLE, tmp_path, model=model)
    quick = reaching.Reaching()
    quick.fps = 30
    with pytest.raises(InputError, match="lapa's own gap is 18 frames here"):
        policy(quick, model="lapa", out=tmp_path, **{**SMALL, "demos": 2, "episodes": 1})


@pytest.mark.system
def test_a_missing_gl_library_gives_the_remedy(monkeypatch):
    monkeypatch.setenv("MUJOCO_GL", "egl")
    monkeypatch.setenv("__EGL_VENDOR_LIBRARY_FILENAMES", "no-driver.json")
    gl.use_headless_gl.cache_clear()
    with pytest.raises(InputError, match=r"cannot render here \(egl: .*apt-get install libegl1"):
        gl.use_headless_gl("metaworld")


@pytest.mark.system
def test_the_crossed_arms_run_in_meta_world(tmp_path):
    sizes = {"demos": 2, "pretrain_demos": 2, "probe_demos": 2, "steps": 10, "epochs": 1}
    results = policy("metaworld", out=tmp_path, preset="quick", episodes=2, workers=2, **sizes)
    assert not results.failures
    assert value(results, "expert_success", "reference") == 1
    assert len([row for row in results.rows if row.measure == "success"]) == 4
    assert results.verdicts["policy-gain-from-pairing"] == "unresolved"


@pytest.mark.system
def test_a_meta_world_start_is_the_same_whatever_ran_before():
    from lamaudit.policy.benchmarks.metaworld import MetaWorldSimulator

    def moved(start, number):
        start(number)
        for _ in range(40):
            simulator.step(simulator.expert_action())
        return simulator.observe().images

    simulator = MetaWorldSimulator("pick-place-v3", 64)
    first, demonstrated = moved(simulator.reset, 3), moved(simulator.reset_for_demonstration, 3)
    assert np.array_equal(first, moved(simulator.reset, 3))
    assert not np.array_equal(first, demonstrated)
    simulator.close()


@pytest.mark.parametrize(
    ("release", "keep_epoch", "checkpoint"),
    [("format_1", "last", []), ("format_2", "best-rollouts", ["step=200.safetensors"])],
)
def test_a_stored_config_gives_its_epoch_and_its_weights(release, keep_epoch, checkpoint):
    config = Path(__file__).parents[1] / "fixtures" / release / "policy" / "config.toml"
    settings = resolve(PolicySettings, {}, config)
    assert settings.cloning.keep_epoch == keep_epoch
    assert [path.name for path in settings.labelling.checkpoint] == checkpoint
