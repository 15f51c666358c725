"""The report's pictures show the frames that their captions name."""

import base64
import importlib
import io
import re

import numpy as np
import pytest
import torch
from PIL import Image

import lamaudit
from lamaudit.data.worlds import simulate
from lamaudit.measures.codes import Codes
from lamaudit.measures.content import examples
from lamaudit.measures.samples import Samples
from lamaudit.models.observations import arrange, as_frames
from lamaudit.pairing.pairings import Pairings


def episodes():
    """A frame's red is ten times its number, and its green 20 times its episode's."""
    rng = np.random.default_rng(0)
    for episode in range(10):
        frames = np.empty((20, 16, 16, 3), np.uint8)
        frames[..., 0], frames[..., 1] = 10 * np.arange(20)[:, None, None], 20 * episode
        frames[..., 2] = rng.integers(256, size=(20, 1, 1))
        yield {"name": f"take-{episode}", "frames": frames, "action": rng.normal(size=(20, 2))}


def model(source, target):
    step = (target - source).mean(dim=(2, 3))
    return {"code": step, "ids": (step[:, 2:] > 0).to(torch.long)}


def predict(source, code):
    return source + code[:, :, None, None]


model.predict = predict
model.pixels = lamaudit.Pixels((4, 4))
QUICK = {"gap": 1, "questions": "certificate", "workers": 1}


@pytest.fixture(autouse=True)
def no_drawing(monkeypatch):
    monkeypatch.setattr(
        importlib.import_module("lamaudit.report.figures"), "draw", lambda figure: (b"pdf", b"svg")
    )


def painted(tile, count):
    """The (frame, episode) of each frame in a picture."""
    picture = np.asarray(Image.open(io.BytesIO(base64.b64decode(tile["jpeg"]))), float)
    centres = [part[40:70, 40:70].mean(axis=(0, 1)) for part in np.array_split(picture, count, 1)]
    return [(round(red / 10), round(green / 20)) for red, green, _ in centres]


def test_pictures_show_the_right_frames_and_a_flag_leaves_them_out(tmp_path):
    results = lamaudit.score(list(episodes()), model=model, out=tmp_path, **QUICK)
    pictures = results.datasets[0]["pictures"]
    assert {"swap", "entries", "neighbours", "predictions"} <= set(pictures)
    for tile in pictures["swap"][0]["tiles"]:
        episode, *frames = map(int, re.findall(r"\d+", tile["caption"]))
        assert painted(tile, 3) == [(frame, episode) for frame in frames]
        assert frames[1] == frames[0] + 1 != frames[2]
    for tile in pictures["predictions"][0]["tiles"]:
        episode, source, target = map(int, re.findall(r"\d+", tile["caption"])[:3])
        assert painted(tile, 4) == [(source, episode), *[(target, episode)] * 3]
    for row in pictures["neighbours"]:
        first, *others = (painted(tile, 2)[0][1] for tile in row["tiles"])
        assert len(others) == 3 and first not in others
    assert "data:image/jpeg" in (tmp_path / "report.html").read_text()

    lamaudit.score(list(episodes()), model=model, out=tmp_path, pictures=False, **QUICK)
    written = [path for path in tmp_path.rglob("*") if path.is_file()]
    assert not [path for path in written if b"/9j/4" in path.read_bytes()]


def test_examples_follow_their_rules():
    dataset = simulate(controllable=2, nuisance=0).dataset
    measure = examples.Examples(Samples(Pairings(dataset)))
    pairs = measure.pairs()
    values = np.diff(dataset.features[pairs], axis=1)[:, 0] * [100, 1]
    items = measure.score(Codes(pairs, values, ids=1 * (values[:, :1] > 0))).items
    step = (dataset.features[dataset.target] - dataset.features[dataset.source]) * [100, 1]
    assert abs(np.sign(np.diff(step[items[examples.AXES][0], 0])).sum()) == 3
    for (entry, _), row in zip(items[examples.ENTRY_USE], items[examples.ENTRIES], strict=True):
        assert ((step[row, 0] > 0) == entry).all()
    for row in items[examples.NEIGHBOURS]:
        distances = np.linalg.norm(step[row] - step[row[0]], axis=1)
        assert (np.diff(distances) > 0).all() and distances[-1] < 0.3 * step[:, 0].std()


def test_a_contact_sheet_replaces_only_another(tmp_path):
    sheet = tmp_path / "frames.png"
    for _ in range(2):
        lamaudit.inspect(list(episodes()), gap=1, contact_sheet=sheet)
    picture = np.asarray(Image.open(sheet))
    assert [picture[80, 50 + 115 * column, 0] for column in range(4)] == [0, 90, 100, 190]
    Image.new("RGB", (2, 2)).save(sheet)
    with pytest.raises(lamaudit.InputError, match="no contact sheet"):
        lamaudit.inspect(list(episodes()), gap=1, contact_sheet=sheet)


@pytest.mark.parametrize("scale", ["unit", "signed", "imagenet", "byte"])
@pytest.mark.parametrize(("layout", "cameras"), [("chw", "channels"), ("hwc", "stacked")])
def test_a_prediction_is_shown_in_the_colours_of_the_frames(scale, layout, cameras):
    pixels = lamaudit.Pixels((4, 5), layout, scale, cameras)
    frames = np.random.default_rng(0).integers(256, size=(3, 2, 4, 5, 3), dtype=np.uint8)
    assert np.array_equal(as_frames(arrange(frames, pixels), pixels), frames)
