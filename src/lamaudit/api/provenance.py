"""What it takes to repeat a run: the command, its settings, versions and hardware."""

from __future__ import annotations

import os
import platform
import re
import shlex
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import datetime, timezone
from importlib import metadata
from pathlib import Path
from typing import Any

import tomli_w

from lamaudit import __version__
from lamaudit.core.settings import Settings, flag

_PACKAGES = ("torch", "numpy", "scipy", "matplotlib", "transformers", "av", "mujoco")
# These say which part of the work one invocation does. Whoever repeats a study wants all of it.
_PARTIAL_RUNS = {"shard", "detach", "resume", "fresh", "page"}


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]


def _flag_words(name: str, value: Any) -> list[str]:
    if isinstance(value, bool):
        return [flag(name if value else f"no_{name}")]
    texts = [str(item) for item in _as_list(value)]
    if any(text.startswith("-") for text in texts):
        return [f"{flag(name)}={text}" for text in texts]
    return [flag(name), *texts]


def _flags(
    settings: Settings, values: Mapping[str, Any], preset: Mapping[str, Any] | None
) -> list[str]:
    words, chosen, fields = [], settings.chosen(), settings.offered()
    for name, value in values.items():
        if name not in chosen or value is None:
            continue
        default = (preset or {}).get(name, fields[name].default)
        # Without the presets, a value equal to the default may still have overridden a preset.
        implied = preset is not None or "preset" not in chosen
        if implied and _as_list(value) == _as_list(default):
            continue
        if value == []:  # No flag can say "none of them".
            return ["--config", "config.toml"]
        words += _flag_words(name, value)
    return words


def _hardware() -> dict[str, Any]:
    processor = platform.processor() or platform.machine()
    with suppress(OSError):
        if named := re.search(r"model name\s*: (.+)", Path("/proc/cpuinfo").read_text()):
            processor = named[1]
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    hardware = {"system": platform.platform(), "processor": processor, "cores": cores}
    with suppress(OSError, subprocess.SubprocessError):
        query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
        listed = subprocess.run(query, capture_output=True, text=True, timeout=5, check=True)
        hardware["gpus"] = ", ".join(listed.stdout.splitlines())
    return hardware


def _versions() -> dict[str, str]:
    versions = {"lamaudit": __version__, "python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def provenance(
    command_words: Sequence[object],
    settings: Settings | None = None,
    presets: Mapping[str, Mapping[str, Any]] | None = None,
) -> dict[str, Any]:
    """The record of a run, for ``Results.provenance``.

    Args:
        command_words: What follows ``lamaudit`` on the command line, without the settings.
        settings: The resolved settings. Those that were chosen join the command as flags.
        presets: Lets the command leave out the flags that its preset implies.
    """
    words, record = ["lamaudit", *map(str, command_words)], {}
    if settings is not None:
        values = {name: one for name, one in settings.flat().items() if name not in _PARTIAL_RUNS}
        preset = None if presets is None else presets[values.get("preset", "default")]
        words += _flags(settings, values, preset)
        record["settings"] = values
    return {
        "command": shlex.join(words),
        **record,
        "versions": _versions(),
        "hardware": _hardware(),
        "time": datetime.now(timezone.utc).isoformat(timespec="seconds"),
    }


def config_text(settings: Mapping[str, Any]) -> str:
    """Resolved settings as a file that ``--config`` reads."""
    unset = "".join(f"# {name} is not set\n" for name, value in settings.items() if value is None)
    values = tomli_w.dumps({name: value for name, value in settings.items() if value is not None})
    return f"# The settings of this run. Use them again with --config.\n{unset}{values}"
