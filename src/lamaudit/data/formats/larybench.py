"""LARYBench's regression lists as a data set, with one recording for each episode."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from lamaudit.core.arrays import Floats
from lamaudit.core.errors import InputError, unknown_name
from lamaudit.core.hashing import digest
from lamaudit.core.terminal.progress import tracked
from lamaudit.data.dataset import Dataset
from lamaudit.data.files import check_content, decoding
from lamaudit.data.formats.larybench_lists import (
    Pair,
    PairList,
    is_list,
    list_paths,
    lists_in,
    located,
    read_list,
)
from lamaudit.data.layout.description import Layout
from lamaudit.data.layout.unused_settings import review_settings
from lamaudit.data.media.frames import TrackFrames
from lamaudit.data.media.images import FolderTrack
from lamaudit.data.names import subset
from lamaudit.data.read_log import ReadLog, some
from lamaudit.data.recording import Recording, Unreadable, unreadable
from lamaudit.data.sampling import Chosen, choose_recordings
from lamaudit.data.settings import DataSettings
from lamaudit.data.transitions.assemble import Payload, TransitionRows, assemble

FORMAT = "LARYBench lists"

_POSE = ("x", "y", "z", "roll", "pitch", "yaw")
_SIDES = ("left", "right")
_ACTION_NAMES = {
    **dict.fromkeys(("calvin", "vlabench", "vlabench_15", "vlabench_30"), (*_POSE, "gripper")),
    "agibotbeta": (
        *(f"{side}_{axis}" for side in _SIDES for axis in "xyz"),
        *(f"{side}_q{axis}" for side in _SIDES for axis in "xyzw"),
        *("right_gripper", "left_gripper"),
    ),
    "robocoin": tuple(f"{side}_{axis}" for side in _SIDES for axis in _POSE),
}


@dataclass(frozen=True, eq=False)
class ListedTrack(FolderTrack):
    """The frames of an episode that its pairs name, under their own numbers."""

    names: Mapping[int, str]

    def _paths(self, numbers: Iterable[int]) -> list[Path]:
        try:
            return [self.folder / self.names[number] for number in numbers]
        except KeyError as number:
            raise InputError(
                f"LARYBench lists only the two ends of each pair, and frame {number} is needed",
                "Use a model without `frame_stack`, and --clip-length 1 for a video encoder.",
                self.folder,
            ) from None

    def fingerprint(self) -> str:
        return digest(sorted(self.names), self.part_fingerprint(sorted(self.names)))


@dataclass
class _Episode:
    """The distinct pairs of one episode by their frame numbers, and the splits that list them."""

    folder: Path
    pairs: dict[tuple[int, int], Pair] = field(default_factory=dict)
    splits: set[str] = field(default_factory=set)

    def track(self) -> ListedTrack:
        pairs = self.pairs.values()
        paths = {pair.start: pair.source for pair in pairs} | {p.end: p.target for p in pairs}
        names = {number: path.rpartition("/")[2] for number, path in paths.items()}
        folder = located(self.folder, "images", paths[min(paths)]).parent
        return ListedTrack(folder, max(names) + 1, names)


def recognises(path: Path) -> bool:
    """Whether this is a list, or a folder of them."""
    return bool(lists_in(path)) if path.is_dir() else is_list(path)


def _splits_of_lists(lists: Sequence[PairList], choice: str | None, log: ReadLog) -> dict[str, str]:
    """Our split for each of LARYBench's that is used. It reports on ``val``, so that is test."""
    present = {one.split for one in lists}
    if len(present) == 1:
        return dict.fromkeys(present, "")
    splits = {"train": "train", "val": "test", "seen_train": "train", "seen_val": "test"}
    if "unseen" not in present:
        return splits
    if choice not in (None, "seen", "unseen"):
        raise unknown_name("official split", choice, ("seen", "unseen"))
    log.facts["official_split"] = choice or "seen"
    return splits | {"seen_val": "val", "unseen": "test"} if choice == "unseen" else splits


def _episodes(
    lists: Sequence[PairList], settings: DataSettings, log: ReadLog
) -> dict[str, _Episode]:
    splits = _splits_of_lists(lists, settings.official_split, log)
    log.facts["lists"] = ", ".join(one.table.path.name for one in lists if one.split in splits)
    episodes: dict[str, _Episode] = {}
    for one in lists:
        log.drop("comment lines and repeated headers", len(one.table.skipped))
        if one.split not in splits:
            log.drop("unseen pairs, which --official-split unseen tests on", len(one.pairs))
            continue
        folder = one.folder(settings.videos, alone=len(lists) == 1)
        for pair in one.pairs:
            episode = episodes.setdefault(pair.episode, _Episode(folder))
            log.drop("repeated pairs", (pair.start, pair.end) in episode.pairs)
            episode.pairs.setdefault((pair.start, pair.end), pair)
            episode.splits.add(splits[one.split])
    return episodes


def _splits(episodes: Sequence[_Episode], log: ReadLog) -> list[str]:
    """Each episode's split. Lists that share an episode were split by pair, and count as one."""
    shared = [episode.splits for episode in episodes if len(episode.splits) > 1]
    mixed = set().union(*shared)
    if shared:
        log.warn(
            "unusable-splits",
            f"LARYBench puts pairs of one episode in several lists, in {len(shared):,} of "
            f"{len(episodes):,} episodes. Those lists were joined and split anew by episode, so "
            "the test pairs are not LARYBench's.",
        )
    return ["" if episode.splits & mixed else min(episode.splits) for episode in episodes]


def _chunk(folder: Path, pair: Pair) -> Floats:
    """(steps, A) the actions from a pair's source to its target."""
    check_content(path := located(folder, "actions", pair.action))
    with decoding("an array of numbers", path):
        values = np.load(path, allow_pickle=False).astype(np.float32)
    steps = pair.end - pair.start
    if not values.size or values.size % steps or (values.ndim > 1 and len(values) != steps):
        raise unreadable(f"has the shape {values.shape}, for a pair {steps} frames apart", path)
    if not np.isfinite(values).all():
        raise unreadable("holds NaN or infinity", path)
    return np.asarray(values.reshape(steps, -1))


def _opened(episode: _Episode, settings: DataSettings) -> list[Floats]:
    """An episode's actions in time order; none with ``--action none``."""
    if settings.skip_unreadable:
        track = episode.track()
        deque(track.read(sorted(track.names)), maxlen=0)
    pairs = [] if settings.action == ("none",) else sorted(episode.pairs.values())
    return [_chunk(episode.folder, pair) for pair in pairs]


def _chunks(
    name: str,
    episodes: Mapping[str, _Episode],
    splits: Mapping[str, str],
    settings: DataSettings,
    log: ReadLog,
) -> tuple[dict[str, list[Floats]], Chosen | None]:
    """The actions of each episode that is used, and the sample that those make, if any."""
    names = subset(episodes, settings.max_recordings, settings.split_seed)
    log.drop("recordings past --max-recordings", len(episodes) - len(names))
    chunks, skipped = {}, []

    def count(keys: Sequence[str]) -> dict[str, int]:
        with closing(tracked(f"Reading {name}", keys, len(keys))) as each:
            for key in each:
                try:
                    chunks[key] = _opened(episodes[key], settings)
                except Unreadable as error:
                    if not settings.skip_unreadable:
                        raise
                    skipped.append(f"{key} ({error.where}: {error.cause})")
        return {key: len(episodes[key].pairs) * (key in chunks) for key in keys}

    places = {key: (splits[key], "") for key in names if log.only is None or key in log.only}
    chosen = choose_recordings(places, count, settings, log, official=True)
    if not chunks:
        raise InputError(f"has no readable episode: {some(skipped, 2)}", "Check the files.", name)
    log.drop("unreadable recordings", len(skipped))
    log.count("recordings_left_out", len(episodes) - len(names) + len(skipped))
    if skipped:
        log.warn("unreadable-recordings", f"Left out as unreadable: {some(skipped, 50)}.")
    return {
        key: chunks[key] for key in (chosen.names if chosen else names) if key in chunks
    }, chosen


def _payload(name: str, chunks: Mapping[str, list[Floats]]) -> Payload:
    shapes = {chunk.shape: key for key, each in chunks.items() for chunk in each}
    if not shapes:
        return Payload()
    if len(shapes) > 1:
        found = some(f"{shape} in {key}" for shape, key in shapes.items())
        remedy = "List them apart, or pass --action none."
        raise InputError(f"the action chunks differ in shape: {found}", remedy, name)
    action = np.stack([chunk for each in chunks.values() for chunk in each])
    names = _ACTION_NAMES.get(name, ())
    if len(names) != action.shape[2]:
        names = tuple(f"action_{index}" for index in range(action.shape[2]))
    return Payload(action.reshape(len(action), -1), names)


def read(path: Path, settings: DataSettings, log: ReadLog) -> Dataset:
    """The pairs of a list, or of a folder of lists. No episode lies in two splits."""
    lists = [read_list(one) for one in list_paths(path)]
    name, episodes = lists[0].dataset, _episodes(lists, settings, log)
    gaps = sorted({end - start for one in episodes.values() for start, end in one.pairs})
    log.facts |= {"format": FORMAT, "gap": gaps[0] if len(gaps) == 1 else some(gaps)}
    used = {"videos", "skip_unreadable", "orientation", "channel_order"}
    used |= {"official_split"} & log.facts.keys() | ({"gap"} if [settings.gap] == gaps else set())
    # A published model brings its own gap.
    review_settings(settings, used, f"{FORMAT}, which are already cut", log, ("gap", "gap_seconds"))
    splits = dict(zip(episodes, _splits(list(episodes.values()), log), strict=True))
    chunks, chosen = _chunks(name, episodes, splits, settings, log)
    kept = [episodes[key] for key in chunks]
    frames = np.concatenate([sorted(episode.pairs) for episode in kept])
    rows = TransitionRows(
        names=list(chunks),
        splits=[splits[key] for key in chunks],
        groups=[""] * len(kept),
        origin=np.arange(len(kept)),
        recording=np.repeat(np.arange(len(kept)), [len(episode.pairs) for episode in kept]),
        frames=frames,
        times=frames.astype(float),
        row=np.arange(len(frames)),
    )
    layout = Layout(camera=("images",), frame_stack=(1,)).overridden(settings)
    shown = TrackFrames(layout, tuple(Recording(tracks=(one.track(),)) for one in kept))
    payload = _payload(name, chunks)
    return assemble(name, rows, payload, settings, log, official=True, frames=shown, chosen=chosen)
