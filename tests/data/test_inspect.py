import json
import subprocess
import sys

import numpy as np
import pytest
from support.recordings import chain, numbered, saved, write

from lamaudit.api.inspect import inspect
from lamaudit.cli.main import main


def test_json_holds_the_public_keys(tmp_path, capsys):
    assert main(["inspect", str(saved(tmp_path, chain([12] * 20 + [1]))), "--json"]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["recordings"], summary["transitions"], summary["triples"]) == (21, 241, 220)
    assert summary["dropped"]["transitions with no possible impostor"] == 1
    assert (
        summary["warnings"] == [] and len(summary["test_names"]) == summary["test_recordings"] == 5
    )


def test_a_newcomer_is_told_the_camera_test_set_and_idleness(shared_data, capsys):
    assert main(["inspect", str(shared_data / "lerobot_v20_gr1")]) == 0
    text = " ".join(capsys.readouterr().out.split())
    for part in ("camera observation.images.ego_view", "test 1 recording,", "% of transitions"):
        assert part in text


@pytest.mark.parametrize("basis", ["the features", "the robot's state", "a sample of frames"])
def test_the_idle_share_of_a_known_pause(basis):
    position = np.array([0, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7])
    moving = {"frames": np.stack([numbered(n) for n in position]), "fps": 1}
    if basis == "the features":
        moving["frames"] = position[:, None]
    elif basis == "the robot's state":
        moving["state"] = position
    facts = inspect([moving])["facts"]
    assert (facts["idle_share"], facts["idle_measured_on"]) == (pytest.approx(0.3), basis)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("absent", "does not exist"),
        ("notes.pdf", "no known format"),
        ("", "Name a file in it: f.npz"),
    ],
)
def test_bad_input_exits_with_2(tmp_path, capsys, name, message):
    write(tmp_path / "notes.pdf", "text")
    saved(tmp_path, chain([3]), "f.npz")
    assert main(["inspect", str(tmp_path / name)]) == 2
    assert message in capsys.readouterr().err


def test_torch_is_not_loaded(tmp_path):
    script = "import sys, lamaudit.cli.main as m; m.main(); sys.exit('torch' in sys.modules)"
    path = saved(tmp_path, chain([5] * 5))
    done = subprocess.run([sys.executable, "-c", script, "inspect", path], capture_output=True)
    assert done.returncode == 0 and b"25 transitions" in done.stdout


def test_the_config_of_a_run_is_accepted(tmp_path):
    config = write(tmp_path / "run.toml", "seeds = 3\nmax_recordings = 4")
    assert inspect(saved(tmp_path, chain([5] * 9)), config=config)["recordings"] == 4
