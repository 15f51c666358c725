"""The command's exit loses nothing of the user's."""

import subprocess
import sys

import pytest

MODEL = """
LOG = open("calls.txt", "w")

def model(source, target):
    LOG.write("called\\n")
    return target - source
"""


@pytest.mark.system
def test_a_log_that_the_model_left_open_is_flushed(tmp_path):
    (tmp_path / "mine.py").write_text(MODEL)
    words = [sys.executable, "-m", "lamaudit", "check", "mine.py:model"]
    subprocess.run(words, cwd=tmp_path, check=True, capture_output=True)
    assert (tmp_path / "calls.txt").read_text().startswith("called\n")
