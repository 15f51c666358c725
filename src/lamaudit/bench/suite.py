"""A suite as a data set: its frames, its pairs and what is true of each."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from pathlib import Path

import numpy as np

from lamaudit.bench import arm, dots
from lamaudit.bench.design import Design, Replay, Shot, World
from lamaudit.core.arrays import Array, Floats, Indices
from lamaudit.core.hashing import digest
from lamaudit.core.storage.store import Entry, Store
from lamaudit.core.terminal.progress import progress
from lamaudit.data.dataset import Dataset, Frames, Image
from lamaudit.features.cache import cache_folder

WORLDS: dict[str, tuple[Design, Callable[[str], World]]] = {
    arm.DESIGN.name: (arm.DESIGN, arm.Arm),
    dots.DESIGN.name: (dots.DESIGN, dots.Dots),
}

# Each picture stands for this many frames, so that a clip or a stack of frames repeats it and never
# reaches the target of another action.
_HELD = 1 << 25
_SAME_PLACE = 5e-4


def played(world: World, replay: Replay, shots: Iterable[Shot]) -> Iterator[tuple[Floats, Image]]:
    """The state and the frame of each shot. Every one starts from the replay's scene."""
    world.reset(replay.scene)
    saved = world.save()
    for shot in shots:
        world.restore(saved)
        if shot.action:
            world.step(np.array(shot.action))
        yield world.state, world.frame(replay.scene, shot)


@dataclass(frozen=True)
class _Pictures:
    """The frames of a suite, with one recording for each replay."""

    replays: Sequence[Replay]
    fingerprints: Sequence[str]
    cameras = ("camera",)

    def length(self, recording: int) -> int:
        return _HELD * (1 + len(self.replays[recording].targets))

    def fingerprint(self, recording: int) -> str:
        return self.fingerprints[recording]


@dataclass(frozen=True)
class _Drawn(_Pictures):
    """Frames that are quicker to draw than to read."""

    def read(self, recording: int, numbers: Sequence[int]) -> Iterator[tuple[Image, ...]]:
        replay = self.replays[recording]
        shots = [(replay.source, *replay.targets)[number // _HELD] for number in numbers]
        return ((frame,) for _, frame in played(dots.Dots(replay.scene.task), replay, shots))


@dataclass(frozen=True)
class _Stored(_Pictures):
    store: Store
    keys: Sequence[str]

    def read(self, recording: int, numbers: Sequence[int]) -> Iterator[tuple[Image, ...]]:
        frames = self.store.read(self.keys[recording]).arrays["frames"]
        return ((frames[number // _HELD],) for number in numbers)


@dataclass(frozen=True, eq=False)
class Suite:
    """The P pairs of a suite, in the order of its replays.

    Attributes:
        sources: (replays, numbers) the ``World.state`` of each replay's source.
        versions: The packages and the renderer behind its frames.
    """

    design: Design
    replays: Sequence[Replay]
    frames: Frames
    sources: Floats
    versions: dict[str, str]

    @cached_property
    def use(self) -> Array:
        """(P,) what each pair is for, as in ``Shot``."""
        return np.array([shot.use for replay in self.replays for shot in replay.targets])

    @cached_property
    def dataset(self) -> Dataset:
        """Its frames as states, its pairs as transitions, and its scenes as groups."""
        replays, nothing = self.replays, (0.0,) * len(self.design.action_names)
        shots = np.concatenate([np.arange(1 + len(replay.targets)) for replay in replays])
        target = np.flatnonzero(shots)
        names = [replay.scene.name for replay in replays]
        return Dataset(
            name=self.design.name,
            recordings=tuple(f"{one.scene.name} {one.source.nuisance}".strip() for one in replays),
            recording_split=np.array([replay.split for replay in replays]),
            recording_group=np.unique(names, return_inverse=True)[1],
            state_recording=np.cumsum(shots == 0) - 1,
            state_frame=_HELD * (shots + 1) - 1,
            source=target - shots[target],
            target=target,
            start=np.zeros(len(target)),
            end=np.ones(len(target)),
            following=np.full(len(target), -1),
            action=np.array([shot.action or nothing for one in replays for shot in one.targets]),
            action_names=self.design.action_names,
            frames=self.frames,
            facts={"format": "simulated"},
        )

    @property
    def actions(self) -> Floats:
        """(P, dimensions) the action of each pair."""
        assert self.dataset.action is not None
        return self.dataset.action

    @cached_property
    def pairs(self) -> Indices:
        """(P, 2) the numbers of each pair's source and target frame."""
        return self.dataset.pairs(np.arange(len(self.use)))

    def pictures(self, states: Iterable[int]) -> Iterator[Image]:
        """The frames with these numbers."""
        data = self.dataset
        for recording, own in groupby(states, lambda state: int(data.state_recording[state])):
            for (frame,) in self.frames.read(recording, data.state_frame[list(own)].tolist()):
                yield frame

    @property
    def departures(self) -> list[str]:
        """How it differs from the suite as published, in sentences."""
        if np.allclose(self.sources.mean(axis=0), self.design.mean_source, 0, _SAME_PLACE):
            return []
        return ["This version of the simulator places the scenes differently."]

    @property
    def identity(self) -> str:
        """A hash of its frames. Another renderer gives another."""
        return digest([self.frames.fingerprint(number) for number in range(len(self.replays))])


def _rendered(world: World, replay: Replay) -> Entry:
    shots = played(world, replay, (replay.source, *replay.targets))
    states, frames = map(np.stack, zip(*shots, strict=True))
    meta = {"versions": world.versions(), "fingerprint": digest(frames)}
    return Entry({"frames": frames, "states": states}, meta)


def _from_cache(design: Design, build: Callable[[str], World], store: Store) -> Suite:
    replays = list(design.replays())
    versions = digest(list(arm.package_versions().values()))
    keys = [f"{design.name}/{digest(versions, replay)}" for replay in replays]
    if missing := [pair for pair in zip(keys, replays, strict=True) if not store.intact(pair[0])]:
        with progress(f"Rendering {design.name}, once", len(missing)) as bar:
            for task in dict.fromkeys(replay.scene.task for _, replay in missing):
                with closing(build(task)) as world:
                    for key, replay in missing:
                        if replay.scene.task == task:
                            store.write(key, _rendered(world, replay))
                            bar.advance()
    sources, metas = [], []
    for entry in (store.read(key, mapped=True) for key in keys):
        sources.append(np.array(entry.arrays["states"][0]))
        metas.append(entry.meta)
    frames = _Stored(replays, [meta["fingerprint"] for meta in metas], store, keys)
    return Suite(design, replays, frames, np.array(sources), metas[0]["versions"])


def open_suite(name: str, cache_dir: Path | None = None) -> Suite:
    """One of ``WORLDS``. Frames that take a simulator are rendered once, and kept in the cache."""
    design, build = WORLDS[name]
    if build is not dots.Dots:
        return _from_cache(design, build, Store(cache_folder(cache_dir) / "suites"))
    replays, sources = list(design.replays()), []
    for replay in replays:
        (world := build(replay.scene.task)).reset(replay.scene)
        sources.append(world.state)
    frames = _Drawn(replays, [digest(name, replay) for replay in replays])
    return Suite(design, replays, frames, np.array(sources), {})
