import argparse
import importlib
import os
import sys
import types
from pathlib import Path

import pytest
import safetensors.torch
import torch

from lamaudit.core.errors import InputError
from lamaudit.usercode.checkouts import borrowed
from lamaudit.usercode.checkpoints import Checkpoint


@pytest.mark.parametrize("ending", ["", "import absent_package"])
def test_borrowed_code_leaves_no_trace(tmp_path, monkeypatch, ending):
    (tmp_path / "__init__.py").write_text("import a_training_framework")
    (tmp_path / "net.py").write_text(
        "import os, sys\nfrom heavy.parts import VALUE\nsys.path.append('theirs')\n"
        f"os.environ.update(LAMAUDIT_OLD='theirs', LAMAUDIT_NEW='theirs')\n{ending}"
    )
    own = types.ModuleType("src")
    monkeypatch.setitem(sys.modules, "src", own)
    monkeypatch.setenv("LAMAUDIT_OLD", "ours")
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    before = dict(os.environ), list(sys.path), dict(sys.modules)
    try:
        with borrowed({"src": tmp_path}, {"heavy.parts": {"VALUE": 7}}):
            outcome = importlib.import_module("src.net").VALUE
    except InputError as error:
        outcome = "absent_package" in error.cause
    assert outcome == (True if ending else 7)
    assert (dict(os.environ), sys.path, sys.modules) == before
    assert not sys.dont_write_bytecode and not list(tmp_path.rglob("*.pyc"))


class Lenient(torch.nn.Linear):
    def load_state_dict(self, weights, **_):
        return super().load_state_dict(weights, strict=False)


WEIGHTS = {"weight": torch.ones(2, 3), "bias": torch.full((2,), 4.0)}
WRAPPED = {"model": {f"module.net.{key}": value for key, value in WEIGHTS.items()}}


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.pt", lambda path: torch.save({**WRAPPED, "epoch": 3}, path)),
        ("a.pth", lambda path: torch.save(WEIGHTS, path, _use_new_zipfile_serialization=False)),
        ("a.safetensors", lambda path: safetensors.torch.save_file(WEIGHTS, path)),
    ],
)
def test_usual_layouts_load(tmp_path, name, save):
    save(tmp_path / name)
    layer = Lenient(3, 2)
    Checkpoint.read(tmp_path / name, "a layer", ["model"], ["net."]).load_into(layer)
    assert layer(torch.ones(3)).tolist() == [7, 7]


def test_saved_arguments_load_or_ask_for_a_newer_torch(tmp_path):
    torch.save({**WRAPPED, "args": argparse.Namespace(lr=1)}, path := tmp_path / "a.pt")
    if hasattr(torch.serialization, "safe_globals"):
        Checkpoint.read(path, "a layer", ["model"], ["net."]).load_into(layer := Lenient(3, 2))
        assert layer(torch.ones(3)).tolist() == [7, 7]
    else:
        with pytest.raises(InputError, match=r"PyTorch 2\.5"):
            Checkpoint.read(path, "a layer", ["model"], ["net."])


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ({"weight": WEIGHTS["weight"]}, r"1 missing \(bias\)"),
        ({**WEIGHTS, "extra": torch.ones(1)}, r"1 unexpected \(extra\)"),
        ({**WEIGHTS, "bias": torch.ones(5)}, r"1 of another shape \(bias\)"),
        ([1, 2], "2 missing"),
    ],
)
def test_loading_is_strict_even_if_the_model_is_not(tmp_path, weights, message):
    torch.save(weights, tmp_path / "a.pt")
    with pytest.raises(InputError, match=message):
        Checkpoint.read(tmp_path / "a.pt", "a layer").load_into(Lenient(3, 2))


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_pickled_code_is_not_run(tmp_path):
    torch.save({**WEIGHTS, "hook": Touches(tmp_path / "ran")}, tmp_path / "a.pt")
    with pytest.raises(InputError, match="can run any code"):
        Checkpoint.read(tmp_path / "a.pt", "a layer")
    assert not (tmp_path / "ran").exists()


def test_damaged_files_are_named(tmp_path):
    torch.save(WEIGHTS, path := tmp_path / "a.pt")
    for content, message in [
        (path.read_bytes()[:-100], "not a whole"),
        (b"", "not a whole"),
        (b"version https://git-lfs.github.com/spec/v1\n", "git lfs pull"),
    ]:
        path.write_bytes(content)
        with pytest.raises(InputError, match=message):
            Checkpoint.read(path, "a layer")
