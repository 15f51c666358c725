"""The command's exit loses nothing of the user's."""

import subprocess
import sys

import pytest

from lamaudit.data.formats.features_file import write_features
from lamaudit.data.worlds import simulate

MODEL = """
LOG = open("calls.txt", "w")

def model(source, target):
    LOG.write("called\\n")
    return target - source
"""


@pytest.mark.system
def test_a_log_that_the_model_left_open_is_flushed(tmp_path):
    (tmp_path / "mine.py").write_text(MODEL)
    write_features(simulate(recordings=16, frames=12).dataset, tmp_path / "f.npz")
    words = [sys.executable, "-m", "lamaudit", "score", "f.npz", "--model", "mine.py:model"]
    words += ["--questions", "leakage", "--no-page", "--out", "out"]
    subprocess.run(words, cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "calls.txt").read_text().startswith("called\n")
