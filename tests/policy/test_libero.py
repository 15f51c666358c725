"""Short runs in the real LIBERO simulator."""

import h5py
import numpy as np
import pytest

from lamaudit import Pixels
from lamaudit.api.policy import policy
from lamaudit.core.errors import InputError
from lamaudit.policy.benchmarks.libero import Libero, ScriptedLibero, choose_tasks
from lamaudit.policy.benchmarks.libero_simulator import import_libero, open_suite
from lamaudit.policy.rollouts import open_evaluator

pytestmark = pytest.mark.libero

BOWL_ON_PLATE = "put_the_bowl_on_the_plate"


@pytest.fixture(scope="module", params=["libero-goal", "libero-spatial"])
def short_run(request, tmp_path_factory):
    out = tmp_path_factory.mktemp(request.param)
    return policy(request.param, out=out, preset="quick", scripted_demos=True, workers=1)


def values(results, measure):
    return [row.value for row in results.rows if row.measure == measure]


def test_the_expert_succeeds_through_the_evaluator_and_an_untaught_policy_does_not(short_run):
    assert not short_run.failures
    assert values(short_run, "expert_success") == [1.0]
    assert values(short_run, "success") == [0.0]
    assert short_run.datasets[0]["film"]["steps"][-1] == 200
    assert np.isfinite(values(short_run, "additivity") + values(short_run, "action_r2_code")).all()


def test_a_model_s_codes_are_cloned_and_rolled_out(tmp_path):
    def model(source, target):
        return (target - source).flatten(1)

    model.pixels = Pixels((8, 8))
    short = {"preset": "quick", "scripted_demos": True, "labels": 8, "episodes": 1, "workers": 1}
    results = policy("libero-goal", model=model, out=tmp_path, **short)
    assert not results.failures
    rolled_out = {row.objective for row in results.rows if row.measure == "success"}
    assert rolled_out >= {"codes", "few-labels", "all-labels"}


def test_the_whole_backbone_moves(short_run):
    (record,) = short_run.datasets[0]["transfers"]
    assert len(record["moved"]) == 30
    assert set(record["left"]) == {"head.weight", "head.bias"}
    assert "30 of 32" in (short_run.folder / "report.html").read_text()


def test_the_recorded_file_serves_as_an_official_one(short_run):
    (file,) = short_run.folder.glob("demonstrations/*/*/*_demo.hdf5")
    (task,) = short_run.datasets[0]["tasks"]
    benchmark = Libero(file.parent.name, (task,), file.parents[1])
    (first,) = benchmark.demonstrations(task, 1)
    with h5py.File(file) as opened:
        stored = opened["data/demo_0/obs/agentview_rgb"][0]
    with open_evaluator(benchmark, task, 1, 1, 300) as evaluator:
        seen = evaluator.look(0).images.astype(float)
    assert np.array_equal(stored, first.images[0, 0, ::-1])
    assert (
        np.abs(seen - first.images[0]).mean() < np.abs(seen - first.images[0, :, ::-1]).mean() / 3
    )


def test_observations_are_the_official_environments_whatever_ran_before(tmp_path):
    suite = open_suite("libero_goal")
    number = suite.get_task_names().index(BOWL_ON_PLATE)
    with h5py.File(tmp_path / f"{BOWL_ON_PLATE}_demo.hdf5", "w") as file:
        file["data/demo_0/obs/agentview_rgb"] = np.zeros((1, 128, 128, 3), np.uint8)
    benchmark = Libero("libero_goal", (BOWL_ON_PLATE,), tmp_path)
    assert benchmark.instruction(BOWL_ON_PLATE) == suite.get_task(number).language
    actions = np.random.default_rng(0).uniform(-1, 1, (4, 7))

    def ours(episode):
        simulator.reset(episode)
        for action in actions:
            simulator.step(action)
        return simulator.observe()

    simulator = benchmark.simulator(BOWL_ON_PLATE)
    first, other, again = ours(3), ours(4), ours(3)
    state = simulator._initial_states[3]
    simulator.close()
    assert np.array_equal(first.images, again.images)
    assert np.array_equal(first.proprio, again.proprio)
    assert not np.array_equal(first.images, other.images)

    official = import_libero("envs").OffScreenRenderEnv(
        bddl_file_name=suite.get_task_bddl_file_path(number)
    )
    official.seed(3)
    official.reset()
    official.set_init_state(state)
    for action in [*np.zeros((5, 7)), *actions]:
        seen, *_ = official.step(action)
    official.close()
    proprio = np.concatenate([seen["robot0_joint_pos"], seen["robot0_gripper_qpos"]])
    assert first.proprio == pytest.approx(proprio, abs=1e-5)
    images = np.stack([seen["agentview_image"], seen["robot0_eye_in_hand_image"]])[:, ::-1]
    # The furniture's place is drawn at random, so some pixels may differ.
    assert np.mean(first.images == images) > 0.8


@pytest.mark.parametrize("visible", ["", "MIG-8c3f2a10", "3"])
def test_the_simulator_renders_whatever_names_the_gpus(monkeypatch, tmp_path, visible):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    scripted = ScriptedLibero("libero_goal", (BOWL_ON_PLATE,), tmp_path, 32)
    with open_evaluator(scripted, BOWL_ON_PLATE, 1, 1, 300) as evaluator:
        assert evaluator.look(0).images.std() > 10


def test_tasks_go_by_name_or_number():
    assert choose_tasks("libero_goal", ["8", BOWL_ON_PLATE]) == (BOWL_ON_PLATE,)
    assert len(choose_tasks("libero_spatial", [])) == 10
    with pytest.raises(InputError, match=f"Did you mean '{BOWL_ON_PLATE}'"):
        choose_tasks("libero_goal", ["put_the_bowl_on_the_plat"])
