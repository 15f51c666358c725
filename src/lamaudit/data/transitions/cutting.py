"""Opening recordings one by one, cutting them into transitions, and checking their cameras."""

from __future__ import annotations

from collections import deque
from collections.abc import Container, Hashable, Sequence
from contextlib import closing, suppress
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from lamaudit.core.arrays import Array, Floats, Indices
from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest
from lamaudit.core.terminal.progress import tracked
from lamaudit.data.large_arrays import check_finite
from lamaudit.data.limits import check_limit
from lamaudit.data.media.faults import stillness, warn_of_stale_starts
from lamaudit.data.media.frames import file_states
from lamaudit.data.names import subset
from lamaudit.data.notes import Notes
from lamaudit.data.read_log import ReadLog, some
from lamaudit.data.recording import Collection, Recording, Unreadable
from lamaudit.data.sampling import Chosen, CopyCheck, choose_recordings
from lamaudit.data.settings import DataSettings
from lamaudit.data.transitions.segments import PAST_THE_END, WITHOUT_FRAMES, cut_segments
from lamaudit.data.transitions.timeline import FrameTimeline
from lamaudit.data.transitions.windows import cut_windows

_WINDOWS_IN_A_SHORT_RECORDING = 4
_VALUES_IN_A_PATH = 16
FEWER = "Use --max-recordings, or a larger --stride."


@dataclass(frozen=True, eq=False)
class Cut:
    """A recording's n transitions. ``features`` and ``pose`` are (n, 2, D): source and target."""

    recording: Recording
    frames: Indices
    label: Array | None
    features: Floats | None
    pose: Floats | None
    stillness: set[str]


def cut_all(
    name: str, collection: Collection, settings: DataSettings, log: ReadLog
) -> tuple[dict[str, Cut], Chosen | None]:
    """The recordings that give a transition, by name; or those of a sample, with that choice."""
    before = deepcopy(log)
    cuts, chosen, longest = _cut_each(name, collection, settings, log)
    gap_was_asked = settings.gap or settings.gap_seconds != DataSettings().gap_seconds
    if not cuts and longest > 1 and not gap_was_asked:
        vars(log).update(vars(before))
        gap = max(1, (longest - 1) // _WINDOWS_IN_A_SHORT_RECORDING)
        log.warn(
            "short-recordings",
            f"The default gap is longer than every recording (at most {longest} frames), so a gap "
            f"of {gap} was used. Choose one with --gap.",
        )
        cuts, chosen, _ = _cut_each(name, collection, settings.model_copy(update={"gap": gap}), log)
    if cuts:
        return _without_blanks(cuts, settings, log), chosen
    counts = ", ".join(f"{count} {reason}" for reason, count in log.dropped.items())
    remedy = f"Use a smaller gap: the longest recording has {longest} frames."
    if not longest:
        remedy = " ".join(["Check the files.", *(notice.message for notice in log.warnings)])
    raise InputError(f"gives no transition ({counts or 'no recordings'})", remedy, name)


def _without_blanks(cuts: dict[str, Cut], settings: DataSettings, log: ReadLog) -> dict[str, Cut]:
    """Leave out the recordings whose camera shows nothing, and warn of other faults of cameras."""
    blank = [name for name, cut in cuts.items() if "blank" in cut.stillness]
    if len(blank) == len(cuts):
        log.warn(
            "blank-recordings", "The camera is blank in every recording. Try another --camera."
        )
    else:
        log.leave_out(blank, "a picture", "blank-recordings")
        cuts = {name: cut for name, cut in cuts.items() if "blank" not in cut.stillness}
    if frozen := [name for name, cut in cuts.items() if "frozen" in cut.stillness]:
        message = f"The picture never changes in {len(frozen)} recordings: {some(frozen)}."
        log.warn("frozen-recordings", message)
    if not settings.skip_frames:
        opening = {name: cut.recording for name, cut in cuts.items() if not cut.frames[0, 0]}
        warn_of_stale_starts({name: r.tracks[0] for name, r in opening.items() if r.tracks}, log)
    return cuts


def _cut_each(
    name: str, collection: Collection, settings: DataSettings, log: ReadLog
) -> tuple[dict[str, Cut], Chosen | None, int]:
    """The cuts that are used, the sample that they make if any, and the longest recording."""
    names = subset(collection.recordings, settings.max_recordings, settings.split_seed)
    log.drop("recordings past --max-recordings", len(collection.recordings) - len(names))
    log.count("recordings_left_out", len(collection.recordings) - len(names))
    names = [key for key in names if log.only is None or key in log.only]
    opened: dict[str, Cut] = {}
    skipped: dict[str, str] = {}
    total, offset = 0, collection.layout.action_offset or 0
    without_fps = settings.model_copy(update={"fps": None})

    def count(keys: Sequence[str]) -> dict[str, int]:
        nonlocal total
        sizes = dict.fromkeys(keys, 0)
        with closing(tracked(f"Reading {name}", keys, len(keys))) as each:
            for key in each:
                try:
                    recording = collection.recordings[key]()
                    rates = without_fps if collection.partly_timed and recording.fps else settings
                    opened[key] = _cut(key, recording, offset, rates, log)
                except Unreadable as error:
                    if not settings.skip_unreadable:
                        raise
                    skipped[key] = f"{key} ({error.where}: {error.cause})"
                else:
                    sizes[key] = len(opened[key].frames)
                total += sizes[key]
                check_limit("transitions", total, name, FEWER)
        log.count("recordings_left_out", sum(not size for size in sizes.values()))
        return sizes

    chosen = None
    if collection.places is None:
        count(names)
    else:
        places = {key: collection.places[key] for key in names}
        check = CopyCheck(
            partial(_clues, collection, places), lambda key: _content(opened[key], log.notes)
        )
        official = collection.official
        chosen = choose_recordings(places, count, settings, log, official=official, check=check)
    cuts = {key: cut for key, cut in opened.items() if len(cut.frames)}
    log.drop("unreadable recordings", len(skipped))
    log.drop("recordings without a transition", len(opened) - len(cuts))
    if skipped:
        listed = some((skipped[key] for key in names if key in skipped), 50)
        log.warn("unreadable-recordings", f"Left out as unreadable: {listed}.")
    _review_lost_segments(total, settings.segments or name, log)
    lengths = (c.recording.length or 0 for c in opened.values() if c.recording.segments is None)
    used = chosen.names if chosen else names
    return {key: cuts[key] for key in used if key in cuts}, chosen, max(lengths, default=0)


def _clues(collection: Collection, names: Container[str]) -> dict[str, Hashable]:
    """The ``Collection.clue`` of those of these recordings that have one."""
    clues, stored = {}, [name for name in collection.recordings if name in names]
    for name in tracked("Looking for copies", stored, len(stored)):
        with suppress(InputError, OSError):  # It is reported if the sample needs it.
            if collection.clue and (clue := collection.clue(name)) is not None:
                clues[name] = clue
    return clues


def _content(cut: Cut, notes: Notes) -> str:
    """A hash of a recording's transitions, its numbers, and its robot's path or middle frames."""
    numbers = digest(cut.frames, cut.features, cut.recording.actions, cut.pose)
    # A path that repeats to the bit is one execution, though its video was encoded again.
    if cut.pose is not None and len(np.unique(cut.pose)) > _VALUES_IN_A_PATH:
        return numbers
    middle, tracks = cut.frames[len(cut.frames) // 2].tolist(), cut.recording.tracks
    shown = notes.get(
        "pictures",
        partial(file_states, [(track, middle) for track in tracks]),
        lambda: digest([list(track.read(middle)) for track in tracks]),
    )
    return digest(numbers, shown)


def _review_lost_segments(kept: int, where: object, log: ReadLog) -> None:
    """A few segments may miss their footage. If many do, the times are being misread."""
    remedy = "Check --segment-unit, --segment-fps and --fps, and that the footage is whole."
    for reason, fault, share, code in (
        (PAST_THE_END, "end after their video does", 0.2, "segments-past-the-end"),
        (WITHOUT_FRAMES, "start or end on a missing frame", 0.5, "segments-without-frames"),
    ):
        if lost := log.dropped.get(reason, 0):
            cause = f"{lost} of {lost + kept} segments {fault}"
            if lost > share * (lost + kept):
                raise InputError(cause, remedy, where)
            log.warn(code, f"{cause}, and were left out. {remedy}")


def _with_rates(name: str, recording: Recording, settings: DataSettings, log: ReadLog) -> Recording:
    """The recording at the rates that the settings give."""
    if settings.fps is not None:
        # Where several rows share a frame, the setting is the rate of the rows.
        fps = settings.fps / recording.steps_per_frame
        if recording.fps and abs(recording.fps / fps - 1) > 0.01:
            log.warn(
                "frame-rate-replaced",
                f"--fps {settings.fps:g} replaces the rate that the data gives, such as "
                f"{recording.fps:.4g} a second for {name}. Leave it out unless that is wrong.",
            )
        recording = replace(recording, fps=fps, times=None)
    if settings.segment_fps is not None and recording.segment_fps != 1:
        recording = replace(recording, segment_fps=settings.segment_fps)
    return recording


def _cut(name: str, recording: Recording, offset: int, settings: DataSettings, log: ReadLog) -> Cut:
    if settings.skip_unreadable:
        for track in recording.tracks:
            deque(track.read(range(track.length)), maxlen=0)
    timeline = FrameTimeline.of(recording, settings.skip_frames)
    recording = _with_rates(name, timeline.spread(recording), settings, log)
    if timeline.missing:
        log.count("missing_frames", timeline.missing)
        log.warn(
            "missing-frames",
            f"{name} lacks {timeline.missing} of its {timeline.length} numbered frames, and others "
            "may too. The rest keep their places; transitions that need one are left out.",
        )
    if recording.segments is None:
        start, end = cut_windows(recording, timeline, settings, log)
        label = np.full(len(start), recording.label) if recording.label else None
    else:
        start, end, label = cut_segments(name, recording, timeline, settings, log)
    frames = np.stack([start, end], axis=1)
    if recording.actions is not None:
        rows = frames * recording.steps_per_frame + offset
        covered = (rows[:, 0] >= 0) & (rows[:, 1] <= len(recording.actions))
        if timeline.missing:
            covered &= timeline.is_whole(start + offset, end + offset)
        log.drop("transitions without actions", np.count_nonzero(~covered))
        frames, label = frames[covered], None if label is None else label[covered]
        _refuse_used_fillers(name, recording.actions, rows[covered])
    features = pose = None
    if recording.features is not None:
        check_limit("numbers in one state", recording.features.shape[1], name, "Pool them first.")
        features = np.asarray(recording.features[frames])
        if not np.isfinite(features).all():
            check_finite(recording.features, "the observation", f"recording {name}", Unreadable)
    if recording.pose is not None and np.isfinite(recording.pose[frames]).all():
        pose = recording.pose[frames]
    log.count("variable_rate_videos", recording.times is not None)
    segments = None if recording.segments is None else ()
    light = replace(
        recording, numbers=None, times=None, features=None, pose=None, segments=segments
    )
    still = {stillness(track, frames, log.notes) for track in recording.tracks if len(frames)}
    return Cut(light, frames, label, features, pose, still)


def _refuse_used_fillers(name: str, actions: Floats, spans: Indices) -> None:
    """A row without an action is an error only within one of these (n, 2) spans of rows."""
    fillers = np.flatnonzero(~np.isfinite(actions).all(1))
    before, within = fillers.searchsorted(spans).T
    if len(used := fillers[before[before < within]]):
        cause = f"the action is empty or holds NaN or infinity, first in row {used.min()} (from 0)"
        remedy = (
            "The least integer counts as NaN. A transition needs that row: mend it, or check "
            "--action-offset and --skip-frames."
        )
        raise Unreadable(cause, remedy, f"recording {name}")
