"""LIBERO's suites, with demonstrations in the official HDF5 layout.

The policy, augmentation, optimiser, schedule, initial states and five settling steps follow LIBERO
at commit 8f1084e. Unlike there, the last epoch is always among the checkpoints tried, and a reset
does not rebuild the scene. Cloning pairs actions and observations as stored, as LIBERO does, while
anchoring and the probe take the actions that led from a transition's source to its target.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager, redirect_stdout
from dataclasses import dataclass
from io import StringIO
from pathlib import Path
from typing import Any

import numpy as np

from lamaudit.core.errors import InputError, require, unknown_name
from lamaudit.core.hashing import file_digest
from lamaudit.core.storage.files import atomic_path
from lamaudit.policy.benchmarks.libero_simulator import (
    LiberoSimulator,
    ScriptedLiberoSimulator,
    open_suite,
)
from lamaudit.policy.benchmarks.protocol import Demonstration, record_expert

_VIEWS = ("obs/agentview_rgb", "obs/eye_in_hand_rgb")
_PROPRIO = {"obs/joint_states": 7, "obs/gripper_states": 2}
_EXPERT_STEPS = 200
_DOWNLOAD = "Give --demo-folder the folder that LIBERO's download_libero_datasets.py fills."


@contextmanager
def _opened(path: Path) -> Iterator[list[Any]]:
    """The groups ``data/demo_N`` of a file, in the order of their numbers."""
    try:
        with require("h5py", "libero").File(path, "r") as file:
            names = sorted(file["data"], key=lambda name: int(name.rpartition("_")[2]))
            yield [file["data"][name] for name in names]
    except (OSError, KeyError, ValueError, IndexError) as error:
        cause = f"is not a complete file of LIBERO demonstrations ({error})"
        raise InputError(cause, _DOWNLOAD, path) from error


def read_demonstrations(path: Path, count: int) -> Iterator[Demonstration]:
    """A file's first demonstrations. Frames are stored upside down, each after its action."""
    with _opened(path) as groups:
        for group in groups[:count]:
            yield Demonstration(
                np.stack([group[view][()][:, ::-1] for view in _VIEWS], axis=1),
                np.concatenate([group[part][()] for part in _PROPRIO], axis=1),
                group["actions"][()],
            )


def write_demonstrations(path: Path, demonstrations: Iterable[Demonstration]) -> None:
    """Write what a policy learns from, as the official files hold it."""
    with atomic_path(path) as partial, require("h5py", "libero").File(partial, "w") as file:
        data, total = file.create_group("data"), 0
        for number, (images, proprio, actions) in enumerate(demonstrations):
            group = data.create_group(f"demo_{number}")
            for camera, view in enumerate(_VIEWS):
                group[view] = images[:, camera, ::-1]
            edges = np.cumsum(list(_PROPRIO.values()))[:-1]
            for part, values in zip(_PROPRIO, np.split(proprio, edges, axis=1), strict=True):
                group[part] = values.astype(np.float64)
            group["actions"] = actions.astype(np.float64)
            group["dones"] = group["rewards"] = (np.arange(len(actions))[::-1] == 0).astype("u1")
            group.attrs["num_samples"] = len(actions)
            total += len(actions)
        data.attrs.update(num_demos=len(data), total=total, macros_image_convention="opengl")


def choose_tasks(suite: str, asked: Sequence[str]) -> tuple[str, ...]:
    """A suite's tasks by name or by LIBERO's number; all of them if none is asked for."""
    with redirect_stdout(StringIO()):
        names = open_suite(suite).get_task_names()
    known = {**{name: name for name in names}, **{str(n): name for n, name in enumerate(names)}}
    for task in asked:
        if task not in known:
            raise unknown_name(f"task of {suite}", task, known)
    return tuple(dict.fromkeys(known[task] for task in asked or names))


@dataclass(frozen=True)
class Libero:
    """Tasks of one suite, such as ``libero_goal``, whose files lie in ``folder``."""

    suite: str
    tasks: tuple[str, ...]
    folder: Path

    fps = 20
    initial_states = 50
    observes_after_action = True
    proprio_parts = tuple(_PROPRIO.values())

    @property
    def name(self) -> str:
        return self.suite.replace("_", "-")

    def instruction(self, task: str) -> str:
        return task.replace("_", " ")

    def _file(self, task: str) -> Path:
        for folder in (self.folder / self.suite, self.folder):
            if (path := folder / f"{task}_demo.hdf5").is_file():
                return path
        raise InputError(f"has no file {self.suite}/{task}_demo.hdf5", _DOWNLOAD, self.folder)

    def _image_size(self, task: str) -> tuple[int, int]:
        with _opened(self._file(task)) as groups:
            _, height, width, _ = groups[0][_VIEWS[0]].shape
        return height, width

    def fingerprint(self, task: str) -> str:
        return f"{self.suite} {task} {self._image_size(task)} {file_digest(self._file(task))}"

    def demonstrations(self, task: str, count: int) -> Iterator[Demonstration]:
        return read_demonstrations(self._file(task), count)

    def simulator(self, task: str) -> LiberoSimulator:
        return LiberoSimulator(self.suite, task, self._image_size(task))


@dataclass(frozen=True)
class ScriptedLibero(Libero):
    """The same, with files that a scripted expert records into ``folder``."""

    image_size: int

    observes_after_action = False

    def fingerprint(self, task: str) -> str:
        return f"{self.suite} {task} scripted {self.image_size}"

    def demonstrations(self, task: str, count: int) -> Iterator[Demonstration]:
        path = self.folder / f"{count}-at-{self.image_size}px" / self.suite / f"{task}_demo.hdf5"
        with closing(self.simulator(task)) as simulator:
            recorded = list(record_expert(simulator, count, _EXPERT_STEPS, task))
        # The file is read as an official one, where an action stands beside what follows it.
        official = (
            Demonstration(one.images[1:], one.proprio[1:], one.actions[:-1]) for one in recorded
        )
        write_demonstrations(path, official)
        return iter(recorded)

    def simulator(self, task: str) -> ScriptedLiberoSimulator:
        return ScriptedLiberoSimulator(self.suite, task, (self.image_size, self.image_size))
