"""Videos that lie beside a file of actions and states, and belong to its episodes."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np

from lamaudit.core.arrays import Array, Indices
from lamaudit.data.layout.path_words import EPISODE, is_episode
from lamaudit.data.layout.video_rows import SLACK, Match, RowTimes, match_rows
from lamaudit.data.media.video import VideoTrack
from lamaudit.data.read_log import ReadLog
from lamaudit.data.recording import Recording, unreadable

_FILLER = ("", "video", "videos", "observations", "recordings", "mp4", "data")


def _identity(word: str) -> str | int:
    """An episode's number however it is spelled, or else its name."""
    found = EPISODE.search(word)
    return int(found[1]) if found else int(word) if word.isdecimal() and len(word) < 19 else word


def _without_episode(name: str, episode: str) -> str:
    """A name less the words of its episode's: ``pick_ep1_front`` less ``pick_ep1``."""
    name = EPISODE.sub("", name)
    for word in re.findall(r"[^_. -]+", EPISODE.sub("", episode)):
        name = re.sub(rf"(?<![^_. -]){re.escape(word)}(?![^_. -])", "", name, count=1)
    return name


def _likeness(one: str, other: str) -> int:
    """How many words two names share."""
    return len({*re.split(r"[_. -]", one)} & {*re.split(r"[_. -]", other)})


def find_beside(
    episodes: Mapping[str, Path], footage: Mapping[str, Path]
) -> dict[str, dict[str, Path]]:
    """The named footage of each episode, by camera. ``episodes`` gives each one's file.

    Footage belongs to the episode whose name or number is in its path; among several, to the one
    with which it shares the most folders, and then the most words.
    """
    words = {name: name.split("/") for name in episodes}
    counts = Counter(word for parts in words.values() for word in set(parts))
    known: dict[str | int, list[str]] = {}
    called = {}
    for name, parts in words.items():
        own = [word for word in parts if counts[word] < len(words)] or parts
        called[name] = own[-1]
        known.setdefault(_identity(own[-1]), []).append(name)
    # A file that is alone in its folder owns all the footage there.
    file = episodes[name]
    alone = len(episodes) == 1 and (
        file.is_dir() or [*file.parent.glob(f"*{file.suffix}")] == [file]
    )
    found: dict[str, dict[str, Path]] = {}
    best: dict[tuple[str, str], int] = {}
    for video, path in footage.items():
        parts, claims = video.split("/"), []
        for place, part in enumerate(parts):
            # A file's name may go on with its camera: pick_cube_front.mp4.
            heads = [part[: gap.start()] for gap in re.finditer(r"[_.-]", part)]
            for word in (part, *heads):
                for name in known.get(_identity(word), ()):
                    # In 7/1.mp4, the 1 counts the cameras of episode 7.
                    above = parts[place - 1] if place and part.isdecimal() else ""
                    if is_episode(above) and above not in episodes[name].parts:
                        continue
                    shared = len(set(parts) & set(episodes[name].parts))
                    alike = _likeness(part, called[name])
                    claims.append((shared, word == part, -place, len(word), alike, name, word))
        if not claims and alone and path.is_relative_to(file if file.is_dir() else file.parent):
            claims = [(0, False, 0, 0, 0, name, "")]
        if claims:
            _, _, place, _, alike, name, word = max(claims)
            # A camera's number may be the episode's as well.
            counted = [p for p in parts[1 - place :] if word and p.isdecimal()][-1:]
            rest = [p for p in parts if p not in (*episodes[name].parts, *words[name])]
            rest = [_without_episode(p, called[name]) if EPISODE.search(p) else p for p in rest]
            rest = [p for p in rest if p not in (word, *counted)] + counted
            rest = [re.sub(rf"^{re.escape(word)}[_.-]", "", p).strip("_.- ") for p in rest]
            camera = "/".join(part for part in rest if part.lower() not in _FILLER)
            if alike >= best.get((name, camera), 0):
                best[name, camera] = alike
                found.setdefault(name, {})[camera or "video"] = path
    return found


def row_numbers(rows: int, steps: Indices | None, clock: Array | None, frames: int) -> Indices:
    """The rows' frame numbers: by their counter, or by a clock whose gaps explain extra frames."""
    if steps is not None:
        # A counter that starts late, and ends with the video, lacks its first rows.
        return steps if steps[0] > 1 and steps[-1] + 1 == frames else steps - steps[0]
    if clock is not None and 2 < rows < frames and (ticks := np.diff(clock)).min() > 0:
        advance = np.rint(ticks / np.median(ticks)).clip(1).astype(np.int64)
        if advance.sum() + 1 == frames:
            return np.append(0, advance.cumsum())
    return np.arange(rows)


def join_beside(
    footage: Recording,
    path: Path,
    numbers: Indices,
    clock: Array | None,
    fps: float | None,
    log: ReadLog,
) -> tuple[Recording, Match]:
    """Footage with the frame of each of an episode's rows, and the rows' rate.

    Nothing says that such footage starts with the rows, so it must also last as long as they do.
    """
    (track,), count, rows = footage.tracks, footage.length or 0, len(numbers)
    if footage.numbers is not None and footage.numbers[-1] + 1 != count != rows:
        # Some images are missing, or were thinned out, and the others name their rows.
        frames = np.where(
            np.isin(numbers, footage.numbers), footage.numbers.searchsorted(numbers), -1
        )
        if np.count_nonzero(frames >= 0) == count:
            return replace(footage, fps=fps), Match(frames, numbers)
    if rows < numbers[-1] + 1 <= count <= numbers[-1] + 2 and count - rows <= SLACK + 1:
        # The video has the frames of the rows that are missing.
        return replace(footage, fps=fps or footage.fps), Match(numbers, numbers)
    if abs(count - rows) <= SLACK:
        frames = np.where(np.arange(rows) < count, np.arange(rows), -1)
        log.drop("video frames without a row", max(0, count - rows))
        return replace(footage, fps=fps or footage.fps), Match(frames, numbers)
    cause = f"the lengths differ: {rows} rows, {count} frames"
    if not isinstance(track, VideoTrack) or footage.fps is None:
        raise unreadable(cause, path)
    stamps = None
    if clock is not None and rows > 1 and (np.diff(clock) > 0).all():
        ticks = (clock - clock[0]).astype(float)
        # The clock may count in seconds, or in thousandths, millionths or billionths of them.
        stamps = ticks / 1000.0 ** np.rint(np.log10(ticks[-1] * footage.fps / count) / 3)
        fps = fps or round(float(np.median(np.diff(numbers) / np.diff(stamps))), 3)
    if fps is None and numbers[-1] - numbers[0] < rows:
        raise unreadable(f"{cause}, and the rows have no rate (give it with --fps)", path)
    match = match_rows(track, RowTimes(numbers, fps, stamps), path, log)
    if not match.reaches(count):
        raise unreadable(f"{cause}, which last {count / footage.fps:.1f} s and so longer", path)
    return replace(footage, fps=fps or footage.fps), match
