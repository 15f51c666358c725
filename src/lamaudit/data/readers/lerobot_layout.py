"""Where a LeRobot data set keeps its episodes. The files are trusted over the declarations."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from lamaudit.data.files import find, laid_out_as, read_json
from lamaudit.data.readers.parquet import open_parquet

DATA_TEMPLATES = (
    "data/chunk-{episode_chunk}/episode_{episode_index}.parquet",
    "data/chunk-{chunk_index}/file-{file_index}.parquet",
    "data/episode_{episode_index}.parquet",
)
VIDEO_TEMPLATES = (
    "videos/chunk-{episode_chunk}/{video_key}/episode_{episode_index}.mp4",
    "videos/{video_key}/chunk-{chunk_index}/file-{file_index}.mp4",
    "videos/{video_key}/chunk-{episode_chunk}/episode_{episode_index}.mp4",
    "videos/{video_key}/episode_{episode_index}.mp4",
)
_ROLES = {"camera": "key|cam|view", "chunk": "chunk", "file": "file", "episode": ""}

Episodes = dict[int, dict[str, Any]]
"""The declared episodes, with column names normalised as by ``column_name``."""


@dataclass(frozen=True)
class Files:
    """Files by episode or, if episodes share them, by chunk and file number."""

    by_episode: dict[int, str]
    shared: dict[tuple[int, int], str]

    def holding(self, episode: int, row: Mapping[str, Any], prefix: str) -> str | None:
        """An episode's file, going by its row in the episode table."""
        if self.by_episode:
            return self.by_episode.get(episode)
        file = row.get(column_name(f"{prefix}/file_index"))
        if file is None:
            return next(iter(self.shared.values())) if len(self.shared) == 1 else None
        return self.shared.get((int(row.get(column_name(f"{prefix}/chunk_index")) or 0), int(file)))


def column_name(name: str) -> str:
    """Writers spell ``data/file_index`` with a slash or an underscore."""
    return name.replace("/", "_")


def _pattern(template: str) -> re.Pattern[str]:
    pattern, used = "", set()
    for place, piece in enumerate(re.split(r"\{(\w*)[^}]*\}", template.replace("\\", "/"))):
        if place % 2 == 0:
            pattern += re.escape(piece)
            continue
        role = next(role for role, sign in _ROLES.items() if re.search(sign, piece))
        body = "[^/]+" if role == "camera" else "[0-9]{1,18}"
        pattern += body if role in used else f"(?P<{role}>{body})"
        used.add(role)
    return re.compile(pattern)


def match_files(names: Iterable[str], declared: object, usual: Iterable[str]) -> dict[str, Files]:
    """The files that fit the declared template, else a usual one, by camera (data has none)."""
    names = list(names)
    for template in (str(declared).removeprefix("./"), *usual):
        found: dict[str, Files] = {}
        for match in filter(None, map(_pattern(template).fullmatch, names)):
            parts = match.groupdict()
            files = found.setdefault(parts.get("camera", ""), Files({}, {}))
            if "episode" in parts and "file" not in parts:
                files.by_episode[int(parts["episode"])] = match.string
            else:
                files.shared[int(parts.get("chunk", 0)), int(parts.get("file", 0))] = match.string
        if found:
            return found
    return {}


def read_info(root: Path) -> dict[str, Any]:
    """``meta/info.json``, with ``features`` and ``fps`` in their documented types."""
    path = root / "meta" / "info.json"
    with laid_out_as("LeRobot's info.json", path):
        info = dict(read_json(path))
        features = {name: dict(value) for name, value in (info.get("features") or {}).items()}
        fps = float(info.get("fps") or 0)
        return {**info, "features": features, "fps": fps if 0 < fps < 1e6 else None}


def read_episodes(root: Path) -> Episodes:
    """The episode table: every shard of v3's, or v2's lines, or nothing."""
    rows = []
    for shard in find(root / "meta" / "episodes", "*.parquet"):
        with open_parquet(shard) as file:
            wanted = [name for name in file.schema_arrow.names if not name.startswith("stats")]
            rows += file.read(wanted, use_threads=False).to_pylist()
    lines = root / "meta" / "episodes.jsonl"
    with laid_out_as("LeRobot's table of episodes", root / "meta"):
        if not rows and lines.exists():
            rows = read_json(lines)
        return {
            int(row["episode_index"]): {column_name(name): value for name, value in row.items()}
            for row in rows
        }


def declared_names(feature: Mapping[str, Any]) -> list[str]:
    """A feature's dimension names, which come as a list, a nested list or a dictionary."""

    def flat(names: object) -> list[str]:
        if isinstance(names, dict):
            numbered = all(isinstance(value, int) for value in names.values())
            return sorted(names, key=names.__getitem__) if numbered else flat(list(names.values()))
        if isinstance(names, list):
            return [name for inner in names for name in flat(inner)]
        return [] if names is None else [str(names)]

    return flat(feature.get("names"))


def is_depth(feature: Mapping[str, Any]) -> bool:
    """Whether a camera is marked as a depth map, in any of the places where versions put that."""
    notes = (feature, feature.get("info"), feature.get("video_info"))
    marks = ("is_depth_map", "video.is_depth_map")
    return any(isinstance(note, dict) and note.get(mark) for note in notes for mark in marks)
