"""What LIBERO, MuJoCo and a cluster's nodes do, with stand-ins for them."""

import os
import sys
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from support import reaching

from lamaudit.core.errors import InputError
from lamaudit.core.storage.store import Store
from lamaudit.policy import steps
from lamaudit.policy.arms import PolicyArm
from lamaudit.policy.benchmarks import gl, libero
from lamaudit.policy.benchmarks.load import load_benchmark
from lamaudit.policy.benchmarks.protocol import Demonstration, Observation
from lamaudit.policy.settings import STANDARD_ARMS, PolicySettings
from lamaudit.policy.study import design_study


class Joints:
    """An arm whose seven joints add up its actions, with an expert that moves at random."""

    def reset_for_demonstration(self, attempt):
        self.rng, self.joints, self.steps = np.random.default_rng(attempt), np.zeros(7), 0

    def observe(self):
        images = self.rng.integers(0, 256, (2, 16, 16, 3), np.uint8)
        return Observation(images, np.append(self.joints, [0, 0]))

    def expert_action(self):
        return self.rng.uniform(-1, 1, 7)

    def step(self, action):
        self.joints, self.steps = self.joints + action, self.steps + 1
        return self.steps == 20

    def close(self):
        pass


def as_libero_records(attempt):
    """Like LIBERO's create_dataset.py: act, then store the action beside what is seen."""
    arm, rows = Joints(), []
    arm.reset_for_demonstration(attempt)
    for _ in range(20):
        arm.step(action := arm.expert_action())
        rows.append((*arm.observe(), action))
    return Demonstration(*map(np.stack, zip(*rows, strict=True)))


def assert_actions_make_their_transitions(benchmark_object, folder):
    sizes = {"demos": 4, "pretrain_demos": 2, "probe_demos": 2, "gap": 3}
    study, store = design_study(benchmark_object, PolicySettings(**sizes)), Store(folder)
    store.write(study.demonstrations_key("wave"), steps.demonstrate(study, "wave", store, "cpu"))
    data, pairings = steps.read_frames(study, store, ["train"] * 4)
    dataset = pairings.dataset
    moved = (data.proprio[dataset.target] - data.proprio[dataset.source])[:, :7]
    assert moved == pytest.approx(dataset.action.reshape(-1, 3, 7).sum(1), abs=1e-5)


def test_official_files_give_each_transition_the_actions_that_made_it(tmp_path):
    libero.write_demonstrations(tmp_path / "wave_demo.hdf5", map(as_libero_records, range(4)))
    official = libero.Libero("libero_goal", ("wave",), tmp_path)
    assert_actions_make_their_transitions(official, tmp_path / "store")


def test_so_do_scripted_demonstrations_and_the_files_that_they_leave(tmp_path, monkeypatch):
    monkeypatch.setattr(libero, "ScriptedLiberoSimulator", lambda *_: Joints())
    scripted = libero.ScriptedLibero("libero_goal", ("wave",), tmp_path, 16)
    assert_actions_make_their_transitions(scripted, tmp_path / "store")
    left = libero.Libero("libero_goal", ("wave",), tmp_path / "4-at-16px")
    assert_actions_make_their_transitions(left, tmp_path / "store")


def test_only_the_cells_that_read_a_transitions_actions_depend_on_their_timing():
    before = design_study(reaching.Reaching(), PolicySettings())
    after = replace(before, benchmark=reaching.Reaching())
    after.benchmark.observes_after_action = True
    for name in STANDARD_ARMS:
        arm = PolicyArm.named(name)
        kept = before.policy_key(arm, 0, "reach") == after.policy_key(arm, 0, "reach")
        assert kept == ("anchor" not in name)
        assert not arm.pretrained or before.scores_key(arm, 0) != after.scores_key(arm, 0)


ASKING_LIBERO = """
import os

assert input("A folder of your own for data sets? ") == "N"


def get_assets_path():
    folder = os.path.join(os.path.dirname(__file__), "assets")
    if "HF_HUB_OFFLINE" not in os.environ:
        os.makedirs(folder, exist_ok=True)
    return folder
"""
ONE_SUITE = """
from types import SimpleNamespace


def get_benchmark_dict():
    return {"libero_goal": lambda: SimpleNamespace(get_task_names=lambda: ["wave"])}
"""


@pytest.fixture
def fresh_libero(tmp_path, monkeypatch):
    """The folder of a LIBERO that was never imported, and has no assets yet."""
    package = tmp_path / "libero" / "libero"
    package.mkdir(parents=True)
    (package.parent / "__init__.py").touch()
    (package / "__init__.py").write_text(ASKING_LIBERO)
    (package / "benchmark.py").write_text(ONE_SUITE)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    yield package
    for name in ("libero", "libero.libero", "libero.libero.benchmark"):
        sys.modules.pop(name, None)


def load_for_slurm(folder):
    return load_benchmark("libero-goal", PolicySettings(demo_folder=".", executor="slurm"), folder)


def test_a_fresh_libero_is_answered_and_gets_its_assets_before_any_job(fresh_libero, capsys):
    before = dict(os.environ)
    assert load_for_slurm(fresh_libero).tasks == ("wave",)
    assert (fresh_libero / "assets").is_dir()
    assert capsys.readouterr().out == ""
    assert dict(os.environ) == before  # The jobs inherit no choice of renderer.


def test_assets_that_cannot_be_had_are_named(fresh_libero, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(InputError, match="assets are not on this machine"):
        load_for_slurm(fresh_libero)


@pytest.fixture
def choose_on(monkeypatch):
    """Chooses as a new process would, where EGL lists these GPUs and may use those that are 1."""

    def choose(gpus):
        def fault(choice):
            number = int(choice["MUJOCO_EGL_DEVICE_ID"])
            if choice["MUJOCO_GL"] == "osmesa" or gpus[number : number + 1] == [1]:
                return None
            refused = "ImportError: Cannot initialize a EGL device display."
            return refused if number < len(gpus) else "RuntimeError: must be an integer between"

        monkeypatch.setattr(gl, "_fault", fault)
        gl.use_headless_gl.__wrapped__("metaworld")
        return os.environ["MUJOCO_GL"], os.environ["MUJOCO_EGL_DEVICE_ID"]

    monkeypatch.setattr(gl, "find_spec", lambda name: True)
    monkeypatch.setattr(sys, "platform", "linux")
    with mock.patch.dict(os.environ, clear=True):
        yield choose


@pytest.mark.parametrize(
    ("visible", "gpus", "chosen"),
    [
        ("2", [1, 1, 1, 1], "2"),
        ("2", [1], "0"),
        ("0", [0, 0, 0, 1], "3"),
        ("MIG-8c3f2a10", [0, 1], "1"),
        ("", [1], "0"),
    ],
)
def test_a_node_renders_on_its_gpu_whatever_the_login_node_chose(choose_on, visible, gpus, chosen):
    assert choose_on([])[0] == "osmesa"
    os.environ["CUDA_VISIBLE_DEVICES"] = visible
    assert choose_on(gpus) == ("egl", chosen)
    assert os.environ["PYOPENGL_PLATFORM"] == "egl"


def test_the_users_own_choice_of_renderer_is_kept(choose_on):
    choose_on([1, 1])
    os.environ["MUJOCO_EGL_DEVICE_ID"] = "1"
    assert choose_on([1, 1]) == choose_on([1, 1]) == ("egl", "1")
    os.environ["MUJOCO_GL"] = "osmesa"
    assert choose_on([1, 1])[0] == choose_on([1, 1])[0] == "osmesa"
