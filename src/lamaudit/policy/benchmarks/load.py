"""From what was typed to a benchmark, checked before any work starts."""

from __future__ import annotations

import math
from numbers import Real
from pathlib import Path
from typing import Any

from lamaudit.core.errors import InputError, require, unknown_name
from lamaudit.core.settings import flag
from lamaudit.data.pixel_world import SIDE
from lamaudit.data.settings import PIXEL_WORLD
from lamaudit.policy.benchmarks.gl import use_headless_gl
from lamaudit.policy.benchmarks.libero import Libero, ScriptedLibero, choose_tasks
from lamaudit.policy.benchmarks.libero_simulator import fetch_assets
from lamaudit.policy.benchmarks.metaworld import DEFAULT_TASK, HORIZON, MetaWorld
from lamaudit.policy.benchmarks.own import OwnBenchmark
from lamaudit.policy.benchmarks.pixel_world import PixelWorld
from lamaudit.policy.benchmarks.protocol import Benchmark
from lamaudit.policy.settings import BENCHMARK_PRESETS, PolicySettings

_LIBERO_SUITES = ("libero-goal", "libero-spatial")
_LIBERO_TASKS = 10
_MEMBERS = ("name", "tasks", "fingerprint", "demonstrations", "simulator")


def _check_rendering(extra: str, settings: PolicySettings) -> None:
    # What a login node can render says nothing of the nodes, whose first jobs check for themselves.
    if settings.execution.executor == "local":
        use_headless_gl(extra)


def _metaworld(settings: PolicySettings) -> MetaWorld:
    if settings.rollouts.max_steps >= HORIZON:
        raise InputError(
            f"a Meta-World episode has at most {HORIZON - 1} steps", "Lower --max-steps."
        )
    _check_rendering("metaworld", settings)
    known = require("metaworld", "metaworld").ALL_V3_ENVIRONMENTS
    for task in settings.task:
        if task not in known:
            raise unknown_name("Meta-World task", task, known)
    return MetaWorld(settings.task or (DEFAULT_TASK,), settings.image_size)


def _libero(name: str, settings: PolicySettings, out: Path) -> Libero:
    if settings.scripted_demos == (settings.demo_folder is not None):
        raise InputError(
            f"{name} needs one source of demonstrations",
            "Give --demo-folder with the official HDF5 files, or --scripted-demos for a trial.",
        )
    suite = name.replace("-", "_")
    tasks = choose_tasks(suite, settings.task)
    _check_rendering("libero", settings)
    fetch_assets()
    if settings.demo_folder is None:
        return ScriptedLibero(suite, tasks, out.absolute() / "demonstrations", settings.image_size)
    return Libero(suite, tasks, Path(settings.demo_folder).expanduser().absolute())


def opened(source: Any) -> Any:
    """The user's benchmark as an ``OwnBenchmark``. One that is built in stays as it is."""
    if isinstance(source, str) and ".py" not in source:
        if source not in BENCHMARK_PRESETS:
            raise unknown_name("benchmark", source, [*BENCHMARK_PRESETS, "FILE.py:NAME"])
        return source
    known = isinstance(source, Libero | MetaWorld | PixelWorld | OwnBenchmark)
    return source if known else OwnBenchmark.of(source)


def _users(source: str | Benchmark, settings: PolicySettings) -> Benchmark:
    benchmark: Any = opened(source)
    made, where = benchmark.itself() if isinstance(benchmark, OwnBenchmark) else (source, None)
    if lacking := [member for member in _MEMBERS if not hasattr(made, member)]:
        remedy = f"A benchmark has {', '.join(_MEMBERS)}; see docs/policy.md."
        raise InputError(f"the benchmark lacks {', '.join(lacking)}", remedy, where)
    tasks = benchmark.tasks
    if isinstance(tasks, str) or not tasks or not all(isinstance(t, str) and t for t in tasks):
        raise InputError(f"its tasks are {tasks!r}", "Give a list of names.", where)
    for task in settings.task:
        if task not in tasks:
            raise unknown_name("task", task, tasks, where)
    checked: Benchmark = benchmark
    return checked


def count_tasks(source: str | Benchmark, settings: PolicySettings) -> int:
    """How many tasks will run. For the built-in benchmarks it needs no simulator."""
    if source in _LIBERO_SUITES:
        return len(settings.task) or _LIBERO_TASKS
    if source in ("metaworld", PIXEL_WORLD):
        return len(settings.task) or 1
    tasks = _users(source, settings).tasks
    return len(settings.task or tasks)


def steps_a_second(source: str | Benchmark) -> float | None:
    """A benchmark's ``fps``, if it has one. For the built-in ones it needs no simulator."""
    built_in = {PIXEL_WORLD: PixelWorld, "metaworld": MetaWorld}
    fps = getattr(built_in.get(source, Libero) if isinstance(source, str) else source, "fps", None)
    if fps is not None and not (isinstance(fps, Real) and 0 < float(fps) < math.inf):
        raise InputError(f"the benchmark's fps is {fps!r}", "Give its steps a second, as a number.")
    return None if fps is None else float(fps)


def load_benchmark(source: str | Benchmark, settings: PolicySettings, out: Path) -> Benchmark:
    """A built-in benchmark by name, the user's as ``FILE.py:NAME``, or the object given."""
    if source == PIXEL_WORLD:
        if settings.image_size != SIDE:
            raise InputError(
                f"{PIXEL_WORLD}'s frames have {SIDE} pixels a side", "Leave out --image-size."
            )
        source = PixelWorld(settings.world.nuisance_strength)
    elif settings.world.nuisance is not None:
        raise InputError(f"--nuisance is for {PIXEL_WORLD} alone", "Leave it out.")
    if source in _LIBERO_SUITES:
        return _libero(str(source), settings, out)
    for name in ("demo_folder", "scripted_demos"):
        if getattr(settings, name):
            raise InputError(f"{flag(name)} is for LIBERO alone", "Leave it out.")
    return _metaworld(settings) if source == "metaworld" else _users(source, settings)
