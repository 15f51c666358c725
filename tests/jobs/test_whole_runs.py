"""``lamaudit run`` itself under each executor, and after faults, against one plain run."""

import json
import shutil
import subprocess
import sys

import av
import numpy as np
import pytest
from support.jobs import TESTS, until
from support.slurm import queue_is_empty, submissions

from lamaudit.api.status import status
from lamaudit.cli.main import main

SMALL = "--seeds 2 --questions constraint certificate --bootstrap-draws 100 --device cpu"
REFERENCE = f"{SMALL} --steps 20 --states learned"


def command(data, out, options):
    return ["run", *map(str, data), "--out", str(out), *options.split()]


def numbers(out):
    found = (out / "results.csv").read_text()
    assert found.count(",additivity,") >= 8
    return found


def weights(out):
    return {path.name: path.read_bytes() for path in out.glob("store/weights/[!.]*")}


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    walks = np.random.default_rng(0).normal(size=(16, 21, 12)).cumsum(axis=1).astype(np.float32)
    pre, post = walks[:, :-1].reshape(-1, 12), walks[:, 1:].reshape(-1, 12)
    path = tmp_path_factory.mktemp("data") / "walks.npz"
    np.savez(path, pre=pre, post=post, recording=np.repeat(np.arange(16), 20))
    return [path]


@pytest.fixture(scope="module")
def plain(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("plain")
    assert main(command(data, out, f"{REFERENCE} --workers 1")) == 0
    return out


@pytest.mark.system  # It loads torch in five processes.
def test_two_workers_killed_and_resumed_equal_one_uninterrupted(data, plain, tmp_path):
    words = command(data, tmp_path, f"{REFERENCE} --workers 2")
    run = subprocess.Popen([sys.executable, "-m", "lamaudit", *words], stderr=subprocess.PIPE)
    until(lambda: weights(tmp_path))
    run.kill()
    run.communicate(timeout=60)  # It returns once no worker holds the pipe.
    assert 0 < len(weights(tmp_path)) < len(weights(plain))
    assert status(tmp_path).counts()["running"] == 0
    assert main(words) == 0
    assert weights(tmp_path) == weights(plain) and numbers(tmp_path) == numbers(plain)


def test_damaged_cells_are_made_again(data, plain, tmp_path):
    out = shutil.copytree(plain, tmp_path / "copy")
    for kind in ("weights", "scores", "candidates"):
        path = min((out / "store" / kind).iterdir())
        path.write_bytes(path.read_bytes()[:-20])
    path = max((out / "store" / "weights").iterdir())
    path.write_bytes(path.read_bytes()[:-4] + b"oops")
    assert main(command(data, out, f"{REFERENCE} --workers 1")) == 0
    assert numbers(out) == numbers(plain)
    # Weights are read only to be scored, so damaged ones are made again when that is needed.
    shutil.rmtree(out / "store" / "scores")
    assert main(command(data, out, f"{REFERENCE} --workers 1")) == 0
    assert weights(out) == weights(plain) and numbers(out) == numbers(plain)


def test_the_last_shard_writes_the_report(data, plain, tmp_path):
    assert main(command(data, tmp_path, f"{REFERENCE} --workers 1 --shard 2/2")) == 0
    assert not (tmp_path / "report.json").exists() and status(tmp_path).counts()["waiting"]
    assert main(command(data, tmp_path, f"{REFERENCE} --workers 1 --shard 1/2")) == 0
    assert numbers(tmp_path) == numbers(plain)


def test_a_report_names_every_cell_that_diverged(data, tmp_path):
    assert main(command(data, tmp_path, f"{REFERENCE} --workers 1 --algebra-weight 1e39")) == 1
    assert status(tmp_path).counts()["failed"] == 2  # Stacks of two cells.
    failed = json.loads((tmp_path / "report.json").read_text())["failures"]
    assert len(failed) == 4 and all("algebra" in label for label in failed)
    for name in ("report.json", "report.html"):
        assert all(label in (tmp_path / name).read_text() for label in failed)
    assert "4 cells failed" in (tmp_path / "summary.md").read_text()
    findings = json.loads((tmp_path / "report.json").read_text())["findings"]
    assert {finding["verdict"] for finding in findings if finding["primary"]} == {"not-tested"}
    assert ",unconstrained," in numbers(tmp_path)


@pytest.mark.system
@pytest.mark.usefixtures("cluster")
def test_a_detached_slurm_run_equals_a_local_one(data, plain, tmp_path):
    words = command(data, tmp_path, f"{REFERENCE} --executor slurm --max-jobs 2 --detach")
    before = submissions()
    assert main(words) == main(words) == 0
    until(queue_is_empty, 300)
    assert main(words) == 0 and len(submissions() - before) == 1
    assert weights(tmp_path) == weights(plain) and numbers(tmp_path) == numbers(plain)


@pytest.mark.system
@pytest.mark.usefixtures("cluster")
def test_a_recipe_on_slurm_equals_a_local_one(data, tmp_path):
    recipe = ["--recipe", f"{TESTS.parent / 'examples' / 'recipe.py'}:train"]
    for name, options in {"local": "--workers 1", "slurm": "--executor slurm --max-jobs 2"}.items():
        assert main(command(data, tmp_path / name, f"{SMALL} --steps 10 {options}") + recipe) == 0
    assert list(tmp_path.glob("slurm/store/.jobs/*/submitted.json"))
    assert weights(tmp_path / "slurm") == weights(tmp_path / "local") != {}
    assert numbers(tmp_path / "slurm") == numbers(tmp_path / "local")


def write_video(path, seed):
    frames = np.random.default_rng(seed).integers(0, 256, (12, 32, 32, 3), dtype=np.uint8)
    with av.open(str(path), "w") as video:
        stream = video.add_stream("mpeg4", rate=10, width=32, height=32)
        for frame in frames:
            video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="rgb24")))
        video.mux(stream.encode())


@pytest.mark.system
@pytest.mark.usefixtures("cluster")
def test_features_extracted_on_slurm_equal_local_ones(tmp_path):
    (videos := tmp_path / "videos").mkdir()
    for seed in range(6):
        write_video(videos / f"{seed}.mp4", seed)
    before = submissions()
    for name, options in {"local": "--workers 1", "slurm": "--executor slurm --max-jobs 2"}.items():
        places = ["--out", f"{tmp_path / name}.npz", "--cache-dir", str(tmp_path / name)]
        flags = f"--encoder pixels --gap 2 --device cpu {options}".split()
        assert main(["extract", str(videos), *places, *flags]) == 0
    assert len(submissions() - before) == 1
    local, remote = (np.load(tmp_path / f"{name}.npz") for name in ("local", "slurm"))
    assert len(local["pre"]) == 30 and local["pre"].std() > 0
    assert all(np.array_equal(local[name], remote[name]) for name in ("pre", "post", "recording"))
