"""Under Slurm, the user's models and encoders run on the nodes alone."""

import pytest
from support.jobs import until
from support.slurm import queue_is_empty

from lamaudit.api.status import status
from lamaudit.cli.main import main

pytestmark = [pytest.mark.system, pytest.mark.usefixtures("cluster")]

MINE = """
import os, pathlib, torch, lamaudit

def on_a_node():
    job = os.environ["SLURM_JOB_ID"]
    with open(pathlib.Path(__file__).with_name("builds"), "a") as log:
        print(job, file=log)

def load():
    on_a_node()
    layer = torch.nn.Linear(48, 4)
    def model(source, target):
        return layer((target - source).flatten(1))
    model.pixels = lamaudit.Pixels((4, 4))
    return model

def broken():
    on_a_node()
    return lambda source, target: {}["absent"]

class Encoder:
    def __init__(self):
        on_a_node()
    def __call__(self, frames):
        return frames[:, ::8, ::8].float()
"""
DATA = "pixel-world --max-recordings 8 --cache-dir cache --device cpu"
SCORE = f"score {DATA} --questions transfer --max-triples 20"
SLURM = "--executor slurm --max-jobs 1"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "mine.py").write_text(MINE)


def detached(command, result, calls):
    for _ in range(calls):
        assert not result.exists()
        assert main(f"{command} {SLURM} --detach".split()) == 0
        until(queue_is_empty, 300)
    assert result.exists()


def test_a_detached_score_equals_a_local_one_and_keeps_no_trial(tmp_path, monkeypatch):
    # Its stages: asking for the inputs, features, the trial, and scoring.
    detached(f"{SCORE} --model mine.py:load --out far", tmp_path / "far/results.csv", 5)
    assert len((tmp_path / "builds").read_text().split()) == 3
    assert not list(tmp_path.glob("**/trials/*")) and not status("far").counts()["waiting"]
    monkeypatch.setenv("SLURM_JOB_ID", "0")
    assert main(f"{SCORE} --model mine.py:load --out near --workers 1".split()) == 0
    assert (tmp_path / "far/results.csv").read_text() == (tmp_path / "near/results.csv").read_text()


def test_a_model_that_raises_on_a_node_is_bad_input_with_its_traceback(capsys):
    assert main(f"{SCORE} --model mine.py:broken --encoder pixels --out o {SLURM}".split()) == 2
    assert 'return lambda source, target: {}["absent"]' in capsys.readouterr().err


def test_an_encoder_is_tried_once_in_a_detached_extraction(tmp_path):
    detached(f"extract {DATA} --encoder mine.py:Encoder --out f.npz", tmp_path / "f.npz", 3)
    assert not list(tmp_path.glob("**/trials/*"))
