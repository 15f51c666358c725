"""``lamaudit encode``: the right code in each row, and nothing lost or replaced."""

import json

import numpy as np
import pandas as pd
import pytest
import torch

import lamaudit

STATES = np.random.default_rng(0).normal(size=(3, 101, 4)).astype(np.float32)
NAMES = ["=first, one", "ep10", "ep2"]


@pytest.fixture
def data(tmp_path):
    ends = {"pre": STATES[:, :-1].reshape(-1, 4), "post": STATES[:, 1:].reshape(-1, 4)}
    np.savez(tmp_path / "data.npz", recording=np.repeat(NAMES, 100), **ends)
    return tmp_path / "data.npz"


def difference(source, target):
    return target - source


def expected(folder):
    """The difference for each row of the index."""
    index = pd.read_csv(folder / "index.csv")
    assert list(index.row) == list(range(300))
    recording = [NAMES.index(name.removeprefix("'")) for name in index.recording]
    return STATES[recording, index.end] - STATES[recording, index.start]


class Levels(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.dropout = torch.nn.Dropout(0.5)

    def forward(self, source, target):
        step = self.dropout(target - source)
        return {"ids": step.argmax(1), "grid": step.reshape(-1, 2, 2), "../b": 2 * step}


def test_each_level_has_the_code_of_the_pair_that_the_index_names(data, tmp_path):
    out = tmp_path / "out"
    written = lamaudit.encode(data, model=Levels().train(), out=out, encode_batch=7)
    assert written.levels == {"grid": (2, 2), "../b": (4,), "ids": ()}
    assert (np.load(out / "codes.npy") == expected(out).reshape(300, 2, 2)).all()
    assert (np.load(out / "codes...%2Fb.npy") == 2 * expected(out)).all()
    assert (np.load(out / "ids.npy") == expected(out).argmax(1)).all()
    assert '"\'=first, one"' in (out / "index.csv").read_text()
    assert json.loads((out / "encoded.json").read_text())["format"] == 1


def test_a_stopped_run_shows_no_codes_and_goes_on_where_it_was(data, tmp_path, monkeypatch):
    from lamaudit.sources.export.layouts import ArrayLayout

    out, write, firsts = tmp_path / "out", ArrayLayout.write, []

    def stopping(layout, folder, first, block):
        firsts.append(first)
        write(layout, folder, first, block)
        if len(firsts) == 2:
            raise KeyboardInterrupt

    monkeypatch.setattr(ArrayLayout, "write", stopping)
    with pytest.raises(KeyboardInterrupt):
        lamaudit.encode(data, model=difference, out=out, encode_batch=8)
    assert not list(out.glob("*.npy"))
    with pytest.raises(lamaudit.InputError, match="another model"):
        lamaudit.encode(data, model=lambda a, b: a - b, out=out)
    for _ in range(2):
        lamaudit.encode(data, model=difference, out=out, encode_batch=8)
    assert firsts == [0, 128, 128, 256]
    assert (np.load(out / "codes.npy") == expected(out)).all()
    (out / "codes.npy").unlink()
    lamaudit.encode(data, model=difference, out=out)
    assert (np.load(out / "codes.npy") == expected(out)).all()


def test_other_codes_are_replaced_only_if_asked_and_the_user_s_files_never(data, tmp_path):
    out = tmp_path / "out"
    with pytest.raises(lamaudit.InputError, match="did not write"):
        lamaudit.encode(data, model=difference, out=tmp_path, overwrite=True)
    lamaudit.encode(data, model=Levels(), out=out)
    (out / "notes.txt").write_text("mine")
    with pytest.raises(lamaudit.InputError, match="--overwrite"):
        lamaudit.encode(data, model=difference, out=out)
    lamaudit.encode(data, model=difference, out=out, overwrite=True)
    assert [path.name for path in out.glob("*.npy")] == ["codes.npy"]
    for name in ("ids.npy", "index.csv"):
        (out / name).write_text("mine")
        with pytest.raises(lamaudit.InputError, match=f"{name}: is not as lamaudit encode wrote"):
            lamaudit.encode(data, model=Levels(), out=out, overwrite=True)
    assert {(out / name).read_text() for name in ("notes.txt", "ids.npy", "index.csv")} == {"mine"}
    assert np.load(out / "codes.npy").shape == (300, 4)


def test_a_random_code_and_one_that_is_not_finite_are_refused(data, tmp_path):
    with pytest.raises(lamaudit.InputError, match="--allow-nondeterministic"):
        lamaudit.encode(data, model=lambda a, b: b + torch.randn_like(b), out=tmp_path / "a")
    odd = float(STATES[2, 1, 0])
    with pytest.raises(lamaudit.InputError, match="NaN or infinity"):
        lamaudit.encode(data, model=lambda a, b: b / (a[:, :1] - odd), out=tmp_path / "b")
    assert not list(tmp_path.glob("*/*.npy"))
