"""A suite as files: its training episodes, and its queries for another framework."""

from __future__ import annotations

from contextlib import closing
from pathlib import Path

import numpy as np

from lamaudit.bench.design import EPISODES, SIDE, Design, Scene, Shot, World
from lamaudit.bench.suite import WORLDS, Suite
from lamaudit.core.arrays import Indices
from lamaudit.core.errors import InputError
from lamaudit.core.hashing import random_stream
from lamaudit.core.memory import require_disk
from lamaudit.core.storage.files import (
    atomic_path,
    is_partial,
    read_record,
    sweep_partials,
    write_record,
    write_text,
)
from lamaudit.core.terminal.progress import progress

FRAMES_FILE, QUERIES_FILE = "frames.npy", "queries.csv"
_MARKER, _FORMAT = ".suite.json", 1
_REPEATS = 32


def queries(suite: Suite) -> Indices:
    """(Q, 2) the suite's pairs. A few come twice, which shows codes that are out of order."""
    again = random_stream("repeated queries").permutation(len(suite.pairs))[:_REPEATS]
    return np.vstack([suite.pairs, suite.pairs[again]])


def _take(folder: Path, suite: str, what: str) -> None:
    """Mark a folder as this export's. One that holds anything else is refused."""
    fields = {"suite": suite, "export": what}
    is_ours = read_record(folder / _MARKER, _FORMAT) == {"format": _FORMAT, **fields}
    if not is_ours and (folder.is_file() or not all(map(is_partial, folder.glob("*")))):
        raise InputError("is not empty", "Give --out a new or empty folder.", folder)
    write_record(folder / _MARKER, _FORMAT, fields)
    sweep_partials(folder)


def write_queries(suite: Suite, folder: Path) -> str:
    """Write every frame, and the pairs to encode. Returns what to do with them, in words."""
    count, name, pairs = len(suite.dataset.state_frame), suite.design.name, queries(suite)
    _take(folder, name, "queries")
    shape = (count, SIDE, SIDE, 3)
    require_disk(int(np.prod(shape)), folder, "writing the frames", "Put --out on a larger disk.")
    with atomic_path(folder / FRAMES_FILE) as path, path.open("wb") as stream:
        header = {"descr": "|u1", "fortran_order": False, "shape": shape}
        np.lib.format.write_array_header_1_0(stream, header)
        stream.writelines(frame.tobytes() for frame in suite.pictures(range(count)))
    write_text(folder / QUERIES_FILE, "source,target\n" + "".join(f"{a},{b}\n" for a, b in pairs))
    return (
        f"Wrote {count:,} RGB frames to {folder / FRAMES_FILE}. Each of the {len(pairs):,} lines "
        f"of {QUERIES_FILE} names two of them. Save one code a line with numpy.save, and run: "
        f"lamaudit bench --suite {name} --codes FILE.npy --out DIR"
    )


def _write_episode(design: Design, world: World, scene: Scene, path: Path) -> None:
    world.reset(scene)
    actions, frames = design.episode_actions(scene), [world.frame(scene, Shot())]
    for action in actions:
        world.step(action)
        frames.append(world.frame(scene, Shot()))
    with atomic_path(path) as temporary:
        # At one frame a second, the default gap is one step.
        np.savez_compressed(temporary, image=frames, action=actions.astype(np.float32), fps=1)


def write_episodes(name: str, folder: Path, count: int = EPISODES) -> str:
    """Write the episodes that the folder lacks. Their scenes are clean, and in no pair."""
    design, build = WORLDS[name]
    _take(folder, name, "episodes")
    scenes = (design.scene("episode", number) for number in range(count))
    missing = [scene for scene in scenes if not (folder / f"{scene.name}.npz").exists()]
    with progress(f"Writing the episodes of {name}", len(missing)) as bar:
        for task in dict.fromkeys(scene.task for scene in missing):
            with closing(build(task)) as world:
                for scene in (scene for scene in missing if scene.task == task):
                    _write_episode(design, world, scene, folder / f"{scene.name}.npz")
                    bar.advance()
    return f"Wrote {count} episodes of {name} to {folder}. Any command reads that folder as data."
