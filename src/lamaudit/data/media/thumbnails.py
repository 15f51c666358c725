"""Small pictures of a data set's frames, for the report and for a contact sheet."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, PngImagePlugin

from lamaudit.core.arrays import Array
from lamaudit.core.hashing import random_stream
from lamaudit.data.dataset import Dataset, Frames
from lamaudit.data.media.frames import noted

_SHEET_MARK = ("Software", "lamaudit")
_HEIGHT, _WIDEST, _GAP, _LABEL = 112, 224, 3, 14
_SHEET_ROWS = 8


def _small(frame: Image.Image) -> Image.Image:
    scale = min(_HEIGHT / frame.height, _WIDEST / frame.width)
    size = max(1, round(frame.width * scale)), max(1, round(frame.height * scale))
    # A tiny frame is enlarged without blur, so that it shows what a model sees.
    return frame.resize(size, Image.Resampling.NEAREST if scale > 1 else Image.Resampling.LANCZOS)


def joined(pictures: Sequence[Image.Image], *, down: bool = False) -> Image.Image:
    """The pictures from left to right, or from top to bottom, with a white gap between them."""
    along, across = ([one.size[axis] for one in pictures] for axis in (int(down), int(not down)))
    size = sum(along) + _GAP * (len(along) - 1), max(across)
    whole, place = Image.new("RGB", size[::-1] if down else size, "white"), 0
    for picture, length in zip(pictures, along, strict=True):
        whole.paste(picture, (0, place) if down else (place, 0))
        place += length + _GAP
    return whole


def thumbnail(views: Iterable[Array]) -> Image.Image:
    """One moment as a small picture, from a (height, width, 3) frame of each camera."""
    return joined([_small(Image.fromarray(view)) for view in views], down=True)


def _packed_thumbnails(frames: Frames, recording: int, numbers: list[int]) -> list[str]:
    packed = []
    for views in frames.read(recording, numbers):
        thumbnail(views).save(stream := io.BytesIO(), "PNG", compress_level=1)
        packed.append(base64.b64encode(stream.getvalue()).decode())
    return packed


def _unpacked(text: str) -> Image.Image:
    return Image.open(io.BytesIO(base64.b64decode(text)), formats=("PNG",)).convert("RGB")


def thumbnails(dataset: Dataset, states: Iterable[int]) -> dict[int, Image.Image]:
    """A small picture of each state, with its cameras one above the other."""
    assert dataset.frames is not None
    wanted = np.unique(list(states))
    found: dict[int, Image.Image] = {}
    for recording in np.unique(dataset.state_recording[wanted]).tolist():
        own = wanted[dataset.state_recording[wanted] == recording]
        numbers = np.unique(dataset.state_frame[own]).tolist()
        work = partial(_packed_thumbnails, dataset.frames, recording, numbers)
        packed = noted(dataset.frames, "thumbnails", recording, numbers, work)
        small = dict(zip(numbers, map(_unpacked, packed), strict=True))
        found |= {int(state): small[dataset.state_frame[state]] for state in own}
    return found


def _labelled(picture: Image.Image, text: str) -> Image.Image:
    label = Image.new("RGB", (picture.width, _LABEL), "white")
    # Pillow's smallest default font has Latin letters alone.
    ImageDraw.Draw(label).text((1, 1), text.encode("ascii", "replace").decode(), fill="black")
    return joined([label, picture], down=True)


def is_contact_sheet(path: Path) -> bool:
    """Whether ``contact_sheet_png`` made this file, so that it may be replaced."""
    with suppress(OSError), Image.open(path) as picture:
        return _SHEET_MARK in picture.info.items()
    return False


def contact_sheet_png(dataset: Dataset) -> bytes:
    """A PNG with a row for each of up to eight recordings, drawn at random with a fixed seed.

    A row has the recording's first state, the source and target of its middle transition, and its
    last state.
    """
    spans = list(dataset.by_recording())
    drawn = random_stream("contact sheet").permutation(len(spans))[:_SHEET_ROWS]
    rows = []
    for span in (spans[number] for number in sorted(drawn)):
        middle = (span.start + span.stop) // 2
        states = {
            "first": dataset.source[span.start],
            "source": dataset.source[middle],
            "target": dataset.target[middle],
            "last": dataset.target[span.stop - 1],
        }
        small = thumbnails(dataset, states.values())
        cells = [
            _labelled(small[state], f"{role}: frame {dataset.state_frame[state]}")
            for role, state in states.items()
        ]
        rows.append(_labelled(joined(cells), dataset.recordings[dataset.recording[middle]]))
    stream, notes = io.BytesIO(), PngImagePlugin.PngInfo()
    notes.add_text(*_SHEET_MARK)
    joined(rows, down=True).save(stream, "PNG", pnginfo=notes)
    return stream.getvalue()
