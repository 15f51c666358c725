"""Example frames for the report. They are stored with the results, as small JPEG pictures."""

from __future__ import annotations

import base64
import io
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from lamaudit.core.arrays import Array, Indices
from lamaudit.core.formatting import number, percent
from lamaudit.core.hashing import random_stream
from lamaudit.core.index import Subject
from lamaudit.core.results import Finding, ScoredCell
from lamaudit.data.dataset import Dataset
from lamaudit.data.media.thumbnails import joined, thumbnail, thumbnails
from lamaudit.measures.codes import PREDICTIONS
from lamaudit.measures.content import examples
from lamaudit.measures.samples import Samples

_SWAPS = 6
_DIMENSIONS_SHOWN = 3
_DECODERS_SHOWN = 2


class _Tile(NamedTuple):
    """States to show side by side, the words under them, and any predicted frames to follow."""

    states: Sequence[int]
    caption: str
    frames: Sequence[Array] = ()


_Row = tuple[str, list[_Tile]]


def _where(dataset: Dataset, states: Sequence[int]) -> str:
    frames = ", ".join(str(dataset.state_frame[state]) for state in states)
    return f"{dataset.recordings[dataset.state_recording[states[0]]]}: frames {frames}"


def _swaps(samples: Samples) -> list[_Row]:
    dataset, real = samples.dataset, samples.steps("test")
    impostors = samples.steps("test", "destroyed")[:, 1]
    tiles = []
    for row in np.sort(random_stream("swap examples").permutation(len(real))[:_SWAPS]):
        states = [*real[row], impostors[row]]
        tiles.append(_Tile(states, _where(dataset, states)))
    return [("", tiles)]


def _action_in_words(dataset: Dataset, transition: int) -> str:
    """A transition's label, or the mean action over its steps in the dimensions that vary most."""
    if dataset.action is None:
        return "" if dataset.label is None else str(dataset.label[transition])
    names = dataset.action_names or tuple(map(str, range(dataset.action.shape[1])))
    steps = dataset.action.reshape(len(dataset.action), -1, len(names))
    spread = steps[:: max(1, len(steps) // 1000)].mean(axis=1).std(axis=0)
    shown = np.sort(np.argsort(-spread, kind="stable")[:_DIMENSIONS_SHOWN])
    mean = steps[transition].mean(axis=0)
    return ", ".join(f"{names[at]} = {number(float(mean[at]))}" for at in shown)


def _transitions(dataset: Dataset, row: Indices, notes: Sequence[str] = ()) -> list[_Tile]:
    tiles = []
    for place, transition in enumerate(row[row >= 0].tolist()):
        recording = dataset.recordings[dataset.recording[transition]]
        lines = (*notes[place : place + 1], recording, _action_in_words(dataset, transition))
        states = dataset.source[transition], dataset.target[transition]
        tiles.append(_Tile(states, "\n".join(filter(None, lines))))
    return tiles


def _of_code(dataset: Dataset, cell: ScoredCell) -> Iterator[tuple[str, list[_Row]]]:
    items = cell.scores.items
    if examples.ENTRIES in items:
        rows = zip(items[examples.ENTRY_USE], items[examples.ENTRIES], strict=True)
        yield (
            "entries",
            [
                (f"Entry {entry:.0f}: {percent(share)} of the pairs", _transitions(dataset, row))
                for (entry, share), row in rows
            ],
        )
    elif examples.AXES in items:
        notes = [f"percentile {at}" for at in examples.PERCENTILES]
        numbered = enumerate(items[examples.AXES], 1)
        yield "axes", [(f"Axis {n}", _transitions(dataset, row, notes)) for n, row in numbered]
    if examples.NEIGHBOURS in items:
        notes = ["a random pair", "nearest code", "second nearest", "third nearest"]
        rows_of_pairs = items[examples.NEIGHBOURS]
        yield "neighbours", [("", _transitions(dataset, row, notes)) for row in rows_of_pairs]


def _predictions(dataset: Dataset, pictured: Mapping[str, ScoredCell]) -> list[_Row]:
    """A row for each of the first few models that have a decoder."""
    rows = []
    for name, cell in pictured.items():
        items = cell.scores.items
        if set(PREDICTIONS) <= items.keys():
            tiles = [
                _Tile(
                    own, f"{_where(dataset, own)}\nThe other pair is {_where(dataset, other)}", made
                )
                for (own, other), made in zip(*(items[key] for key in PREDICTIONS), strict=True)
            ]
            rows.append((name, tiles))
    return rows[:_DECODERS_SHOWN]


def _pictured(
    findings: Sequence[Finding], scored: Sequence[ScoredCell], names: Mapping[Subject, str]
) -> dict[str, ScoredCell]:
    """By name, the first seed on real pairings of each subject, in the order of the findings."""
    real = [cell for cell in scored if cell.primary_level and cell.key.trained_on != "destroyed"]
    first = {Subject.of(cell.key): cell for cell in reversed(real)}
    return {
        names.get(Subject.of(finding), finding.subject)
        + (f", seed {cell.key.seed}" if cell.key.seed else ""): cell
        for finding in findings
        if (cell := first.pop(Subject.of(finding), None))
    }


def pictures(
    findings: Sequence[Finding],
    dataset: Dataset,
    samples: Samples,
    scored: Sequence[ScoredCell],
    names: Mapping[Subject, str],
) -> dict[str, object]:
    """Rows of captioned pictures, to go with the data set's facts; none if it has no frames.

    Args:
        names: The short names of the models that came trained.
    """
    if dataset.frames is None:
        return {}
    pictured = _pictured(findings, scored, names)
    first = next(iter(pictured), "")
    kinds = {"swap": _swaps(samples), "predictions": _predictions(dataset, pictured)}
    kinds |= _of_code(dataset, pictured[first]) if pictured else {}
    tiles = (tile for rows in kinds.values() for _, row in rows for tile in row)
    small = thumbnails(dataset, (state for tile in tiles for state in tile.states))

    def stored(tile: _Tile) -> dict[str, str]:
        stream = io.BytesIO()
        joined([*(small[state] for state in tile.states), *map(thumbnail, tile.frames)]).save(
            stream, "JPEG", quality=85
        )
        return {"jpeg": base64.b64encode(stream.getvalue()).decode(), "caption": tile.caption}

    shown = {
        kind: [{"label": label, "tiles": list(map(stored, row))} for label, row in rows]
        for kind, rows in kinds.items()
        if rows
    }
    return {"pictured_model": first, "pictures": shown}
