"""An error in the user's code is shown with its own frames, and without lamaudit's."""

import re
from pathlib import Path

import pytest
from support.own_models import world

from lamaudit.cli.main import main
from lamaudit.core.storage.results_io import read_results
from lamaudit.core.terminal.tracebacks import error_text
from lamaudit.data.formats.features_file import write_features
from lamaudit.stats.effect import Effect

SOURCE = """
import lamaudit

def slip():
    return {}["absent"]

def model(source, target):
    return slip()

def late(source, target):
    return slip() if len(source) > 300 else target - source

def builder():
    slip()

def train(data, objective, seed):
    lamaudit.constraint_loss(model, data.batch([0, 1]), "algebra")
"""
AUDIT = "f.npz --out out --questions certificate --workers 1"


@pytest.mark.usefixtures("no_rendering")
@pytest.mark.parametrize(
    ("command", "status", "functions"),
    [
        ("check mine.py:model", 2, ["model", "slip"]),
        ("check mine.py:train", 2, ["train", "model", "slip"]),
        ("check broken.py:model", 2, ["<module>", "slip"]),
        (f"score {AUDIT} --model mine.py:model", 2, ["model", "slip"]),
        (f"score {AUDIT} --model mine.py:builder", 2, ["builder", "slip"]),
        (f"score {AUDIT} --model mine.py:late", 1, ["late", "slip"]),
        (f"run {AUDIT} --seeds 1 --recipe mine.py:train", 1, ["train", "model", "slip"]),
    ],
)
def test_every_route_shows_it_once(tmp_path, monkeypatch, capsys, command, status, functions):
    monkeypatch.chdir(tmp_path)
    write_features(world(), tmp_path / "f.npz")
    Path("mine.py").write_text(SOURCE)
    Path("broken.py").write_text(SOURCE + "slip()\n")
    assert main(command.split()) == status
    stored = read_results("out").failures.values() if status == 1 else ()
    for text in ("".join(capsys.readouterr()), *stored):
        assert re.findall(r'File ".*", line \d+, in (.*)', text) == functions
        assert 'return {}["absent"]' in text and "KeyError: 'absent'" in text


def test_an_error_of_lamaudits_own_keeps_its_frames():
    with pytest.raises(ValueError) as caught:
        Effect.of([])
    inside = caught.value.with_traceback(caught.tb.tb_next)
    assert re.findall(r", in (.*)", error_text(inside)) == ["of", "__init__", "__post_init__"]
