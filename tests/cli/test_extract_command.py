import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
from support.slurm import private_cluster, submissions

from lamaudit.api.extract import extract
from lamaudit.cli.main import main
from lamaudit.data.load import load_dataset

QUICK = ["--max-recordings", "2", "--encoder", "pixels", "--workers", "1"]


@pytest.fixture
def run(shared_data):
    def run(out, *more):
        return main(["extract", str(shared_data / "pusht_zarr"), "--out", str(out), *QUICK, *more])

    return run


def test_the_file_reads_back_as_what_was_extracted(shared_data, tmp_path):
    out = tmp_path / "new" / "f.npz"
    made = extract(
        shared_data / "pusht_zarr", out=out, encoder="pixels", max_recordings=2, workers=1
    )
    read = load_dataset(out)
    assert (read.encoder, read.recordings) == ("pixels", made.recordings)
    assert np.array_equal(read.features[read.target], made.features[made.target])
    assert np.array_equal(read.action, made.action)


def test_only_our_own_file_is_replaced_and_only_when_asked(run, tmp_path, capsys):
    ours, theirs = tmp_path / "ours.npz", tmp_path / "theirs.npz"
    assert run(ours) == run(ours) == 0
    first = ours.read_bytes()
    assert run(ours, "--gap", "20") == 2 and "--overwrite" in capsys.readouterr().err
    assert ours.read_bytes() == first
    assert run(ours, "--gap", "20", "--overwrite") == 0 and ours.read_bytes() != first
    np.savez(theirs, pre=[1])
    assert run(theirs, "--overwrite") == 2 and np.load(theirs)["pre"].tolist() == [1]
    assert sorted(tmp_path.iterdir()) == [ours, theirs]


def test_bad_destinations_are_refused_before_any_work(run, tmp_path, capsys):
    (tmp_path / "file").touch()
    assert run(tmp_path / "f.csv") == run(tmp_path / "file" / "f.npz") == 2
    assert run(tmp_path / "f.npz", "--encoder", "a/b") == 2
    assert "Reading" not in capsys.readouterr().err
    assert run(tmp_path / "f.npz", "--cache-dir", str(tmp_path / "file")) == 2


def test_a_corrupt_video_is_named_and_can_be_skipped(shared_data, tmp_path, capsys):
    source, data = shared_data / "lerobot_v21_cr5", tmp_path / "data"
    episodes = [*source.rglob("episode_00000[01].*"), *source.glob("meta/*")]
    for file in episodes:
        (data / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, data / file.relative_to(source))
    video = next(data.rglob("episode_000001.mp4"))
    content = bytearray(video.read_bytes())
    third = len(content) // 3
    content[third : 2 * third] = bytes(third)
    video.write_bytes(content)
    words = ["extract", str(data), "--out", str(tmp_path / "f.npz"), *QUICK[2:]]
    assert main(words) == 2 and "episode_000001.mp4" in capsys.readouterr().err
    assert main([*words, "--skip-unreadable"]) == 0
    assert set(np.load(tmp_path / "f.npz")["recording"]) == {"episode_000000"}


@pytest.mark.system
def test_a_second_run_needs_neither_torch_nor_the_hub(shared_data, tmp_path, monkeypatch):
    data, out = str(shared_data / "pusht_zarr"), str(tmp_path / "f.npz")
    words = ["extract", data, "--out", out, "--max-recordings", "1", "--gap", "40"]
    assert main(words) == 0
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    script = (
        "import json, sys; from lamaudit.cli.main import main; "
        "assert main(json.loads(sys.argv[1])) == 0; assert 'torch' not in sys.modules"
    )
    assert subprocess.run([sys.executable, "-c", script, json.dumps(words)]).returncode == 0


@pytest.mark.system
def test_slurm_gives_the_features_of_a_local_run(shared_data, tmp_path):
    data, settings = shared_data / "lerobot_v21_cr5", {"gap": 80, "max_recordings": 2}
    local = extract(data, out=tmp_path / "a.npz", cache_dir=tmp_path / "a", workers=1, **settings)
    settings.update(executor="slurm", max_jobs=1)
    with private_cluster():
        remote = extract(data, out=tmp_path / "b.npz", cache_dir=tmp_path / "b", **settings)
        assert submissions()
    assert np.array_equal(remote.features, local.features)
