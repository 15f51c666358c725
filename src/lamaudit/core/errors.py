"""The error family. The command line prints these without lamaudit's own traceback."""

from __future__ import annotations

import difflib
import importlib
import json
import shlex
from collections.abc import Iterable
from importlib import metadata
from types import ModuleType
from typing import Any
from urllib.parse import unquote, urlparse


class LamauditError(Exception):
    """Base of every error that lamaudit raises on purpose."""

    exit_status = 1


class InputError(LamauditError):
    """Bad input: says where, what is wrong, and what to do about it."""

    exit_status = 2

    def __init__(self, cause: str, remedy: str, where: object = None) -> None:
        self.cause, self.remedy = cause, remedy
        self.where = None if where is None else str(where)
        place = f"{self.where}: " if self.where else ""
        super().__init__(f"{place}{cause.rstrip('.')}. {remedy}")

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.cause, self.remedy, self.where)


class Unfinished(LamauditError):
    """A detached or sharded run has done its part, and other work is outstanding.

    Its exit status is 0, unless a job of this shard's own share ``failed``.
    """

    def __init__(self, message: str, failed: bool = False) -> None:
        super().__init__(message)
        self.exit_status = int(failed)


def unknown_name(kind: str, name: str, known: Iterable[str], where: object = None) -> InputError:
    """The error for a wrong name, which lists the right ones."""
    choices = sorted(known)
    close = difflib.get_close_matches(name, choices, n=1)
    hint = f"Did you mean {close[0]!r}? " if close else ""
    listed = ", ".join(choices[:60]) + (", ..." if len(choices) > 60 else "")
    return InputError(f"unknown {kind} {name!r}", f"{hint}Known: {listed or 'none'}.", where)


def install_command(extra: str) -> str:
    """The pip command that adds an extra, from wherever this copy was installed."""
    try:
        origin = json.loads(metadata.distribution("lamaudit").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        origin = {}
    url = origin.get("url", "")
    if "vcs_info" in origin:
        return "pip install " + shlex.quote(f"lamaudit[{extra}] @ git+{url}")
    if url.startswith("file:"):
        editable = "-e " if origin.get("dir_info", {}).get("editable") else ""
        return f"pip install {editable}" + shlex.quote(f"{unquote(urlparse(url).path)}[{extra}]")
    return f"pip install '.[{extra}]' in your lamaudit checkout"


def require(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say how to install it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise InputError(
            f"this needs the package {module!r}, which does not import ({error})",
            f"Run: {install_command(extra)}",
        ) from error
