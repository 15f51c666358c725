"""Completing a reader's layout: by the user's word, and else from a sample of the recordings."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from lamaudit.core.errors import InputError
from lamaudit.data.layout.action_offset import find_action_offset
from lamaudit.data.layout.description import Layout
from lamaudit.data.layout.stacks import find_stack, newest_frame
from lamaudit.data.media.frames import file_states
from lamaudit.data.media.images import FolderTrack
from lamaudit.data.names import subset
from lamaudit.data.notes import Notes
from lamaudit.data.read_log import some
from lamaudit.data.recording import Collection, Recording, Unreadable
from lamaudit.data.settings import DataSettings

_SAMPLE = 32


def _stacks_and_offset(
    name: str, layout: Layout, sample: Sequence[Recording], settings: DataSettings
) -> list[int]:
    """Each camera's frame stack, and last the action offset."""
    filmed = [recording.tracks for recording in sample if recording.tracks]
    for track in (track for tracks in filmed for track in tracks):
        if isinstance(track, FolderTrack):
            with suppress(Unreadable):  # What is left is a download that lacks its content.
                next(track.read([0]))
    stacks = layout.frame_stack * (len(layout.camera) if len(layout.frame_stack) == 1 else 1)
    if not stacks:
        found = enumerate(layout.camera)
        stacks = tuple(find_stack(camera, (each[n] for each in filmed)) for n, camera in found)
    elif layout.camera and len(stacks) != len(layout.camera):
        cause = (
            f"--frame-stack has {len(stacks)} numbers, but the cameras are {some(layout.camera)}"
        )
        raise InputError(cause, "Give one number, or one a camera.")
    for tracks in filmed[:1] if settings.frame_stack else ():
        for track, stack in zip(tracks, stacks, strict=True):
            for row in track.read(range(min(1, track.length))):
                newest_frame(row, stack)
    if (offset := layout.action_offset) is None:
        offset = find_action_offset(name, sample, replace(layout, frame_stack=stacks))
    return [*stacks, offset]


def settle_layout(
    name: str, collection: Collection, settings: DataSettings, notes: Notes
) -> Collection:
    """The collection with a layout that leaves nothing open."""
    layout = collection.layout.overridden(settings)
    names = subset(collection.recordings, settings.max_recordings, settings.split_seed)
    sample: dict[str, Recording] = {}
    for key in names[:: len(names) // _SAMPLE + 1]:
        # It is opened again, and reported, when it is cut.
        with suppress(Unreadable):
            sample[key] = collection.recordings[key]()
    recordings = list(sample.values())
    signals = [(one.actions, one.pose, one.features, one.steps_per_frame) for one in recordings]
    tracks = [(track, range(track.length)) for one in recordings for track in one.tracks]
    *stacks, offset = notes.get(
        ["layout", repr(layout), settings.frame_stack, signals],
        partial(file_states, tracks),
        partial(_stacks_and_offset, name, layout, recordings, settings),
    )
    layout = replace(layout, frame_stack=tuple(stacks), action_offset=offset)
    opened = {key: partial(replace, recording) for key, recording in sample.items()}
    return replace(collection, layout=layout, recordings={**collection.recordings, **opened})
