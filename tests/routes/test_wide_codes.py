"""Codes that are too wide to hold: exact errors from disk, and a reduction for the probes."""

import shutil
import zipfile
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from support.own_models import bent, numbers, value, warning_codes, world

import lamaudit
from lamaudit.core.hashing import digest
from lamaudit.core.storage.file_rows import FileRows, take_rows
from lamaudit.core.storage.npy_file import write_npz
from lamaudit.measures.reduction import WIDEST, reduced
from lamaudit.sources.plan.codes_file import read_arrays

pytestmark = pytest.mark.usefixtures("no_rendering")

QUICK = {"questions": ["certificate"], "max_triples": 20, "horizons": [2], "workers": 1}
TOKENS = 1100


def narrow(source, target):
    return bent(0.3)(source, target) + 0.2


def wide(source, target):
    """The narrow code in every token, at the same norm: each exact error is the narrow one's."""
    return narrow(source, target)[:, None].expand(-1, TOKENS, -1) / TOKENS**0.5


def errors(results):
    named = ("additivity", "reversibility", "code_energy")
    return {key: found for key, found in numbers(results).items() if key[-1].startswith(named)}


def test_a_wide_code_has_exact_errors_by_score_and_by_plan(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr("lamaudit.core.storage.file_rows._BLOCK_BYTES", 1 << 18)
    monkeypatch.setattr("lamaudit.sources.encoding._BLOCK_BYTES", 1 << 20)
    data = world()
    expected = lamaudit.score(data, model=narrow, out=tmp_path / "a", **QUICK)
    scored = lamaudit.score(data, model=wide, out=tmp_path / "b", **QUICK)
    assert errors(scored) == pytest.approx(errors(expected), rel=1e-5)
    assert value(scored, "code_width", objective="given") == 8 * TOKENS > WIDEST
    ranks = [value(one, "code_effective_rank", objective="given") for one in (scored, expected)]
    assert ranks[0] == pytest.approx(ranks[1], rel=0.02)
    assert "wide-code" in warning_codes(scored) - warning_codes(expected)
    stored = sum(path.stat().st_size for path in (tmp_path / "b/store/codes").rglob("*.*"))
    said = capsys.readouterr().err.split("The codes need about ")[-1].split()
    assert (float(said[0]), said[1]) == (pytest.approx(stored / 1e6, rel=0.03), "MB")

    plan = lamaudit.plan(data, out=tmp_path / "c", queries_only=True, **QUICK)
    plan.cell("given").encode(wide)
    assert numbers(lamaudit.collect(plan.folder, workers=1)) == pytest.approx(numbers(scored))


def test_a_full_disk_is_refused_before_the_encoding(tmp_path, monkeypatch):
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=10**6))
    with pytest.raises(lamaudit.InputError, match=r"needs about \d.* MB of disk, and 1.0 MB are"):
        lamaudit.score(world(), model=wide, out=tmp_path / "a", **QUICK)
    assert not (tmp_path / "a/store/codes").exists()

    seen = []

    def counting(source, target):
        seen.append(len(source))
        return wide(source, target)

    plan = lamaudit.plan(world(), out=tmp_path / "b", queries_only=True, **QUICK)
    with pytest.raises(lamaudit.InputError, match="of disk"):
        plan.cell("given").encode(counting)
    assert sum(seen) < 150
    assert not list((plan.folder / "codes").iterdir())


def test_the_reduction_is_linear_and_keeps_distances_under_one_loud_channel():
    rows = np.random.default_rng(0).normal(size=(40, 32, 1024)).astype(np.float32)
    rows[..., 0] *= 100
    sketch = reduced(rows)
    assert sketch.shape == (40, WIDEST)
    assert np.allclose(reduced(rows[:2] - 3 * rows[2:4]), sketch[:2] - 3 * sketch[2:4], atol=1e-3)
    whole, short = (torch.pdist(torch.tensor(one).flatten(1)) for one in (rows, sketch))
    assert (short / whole - 1).std() < 0.01
    assert abs((short / whole).mean() - 1) < 0.005


@pytest.mark.parametrize("dtype", ["<f2", ">f4", "u1"])
@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_a_wide_file_is_read_row_by_row_however_it_was_saved(tmp_path, save, dtype):
    codes = np.random.default_rng(0).integers(0, 9, (6, 3, 3000)).astype(dtype)
    with (path := tmp_path / "saved").open("wb") as stream:
        save(stream, codes) if save is np.save else save(stream, ids=np.arange(6), codes=codes)
    found, order = read_arrays(path)["codes"], np.array([11, 0, 3, 3])
    assert isinstance(found, FileRows)
    assert digest(found) == digest(codes)
    write_npz(tmp_path / "again.npz", {"codes": take_rows([found, found], order)})
    assert np.array_equal(np.load(tmp_path / "again.npz")["codes"], codes[order % 6])


def test_a_damaged_wide_file_is_refused_and_one_in_column_order_is_read(tmp_path):
    codes = np.random.default_rng(0).random((4, 9000))
    np.save(path := tmp_path / "codes.npy", np.asfortranarray(codes))
    assert np.array_equal(read_arrays(path)["codes"], codes)
    np.save(path, codes)
    path.write_bytes(path.read_bytes()[:-1])
    with pytest.raises(EOFError):
        read_arrays(path)
    np.savez(path := tmp_path / "codes.npz", codes=codes)
    path.write_bytes(path.read_bytes().replace(codes[2, 7].tobytes(), bytes(8)))
    with pytest.raises(zipfile.BadZipFile):
        read_arrays(path)
