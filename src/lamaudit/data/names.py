"""The names of recordings: their order, seeded draws among them, and how people refer to them."""

from __future__ import annotations

import hashlib
import json
import re
import unicodedata
from collections.abc import Iterable, Iterator

from lamaudit.core.errors import InputError
from lamaudit.data.read_log import some

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".webp", ".tif", ".tiff")
VIDEO_SUFFIXES = (".mp4", ".mov", ".mkv", ".avi", ".webm", ".m4v", ".mpg", ".mpeg", ".mts", ".wmv")
_NUMBERS = re.compile(r"([0-9]{1,30})")


def natural(name: object) -> tuple[list[str | int], str]:
    """A sort key under which ``demo_2`` comes before ``demo_10``."""
    parts = _NUMBERS.split(text := str(name))
    parts[1::2] = map(int, parts[1::2])
    return parts, text


def shuffled(names: Iterable[str], purpose: str, seed: int) -> list[str]:
    """The names in a seeded order, which does not depend on the order they came in."""
    # The order of ``digest(purpose, seed, name)``, at a fifth of its cost.
    start = json.dumps([purpose, seed])[:-1]
    return sorted(
        names, key=lambda name: hashlib.sha256(f"{start}, {json.dumps(name)}]".encode()).digest()
    )


def subset(names: Iterable[str], limit: int | None, seed: int) -> list[str]:
    """At most ``limit`` names, in natural order. A larger limit keeps those of a smaller one."""
    chosen = names if limit is None else shuffled(names, "subset", seed)[:limit]
    return sorted(chosen, key=natural)


def folded(name: str) -> str:
    """A typed name without its case and typography."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def _tails(name: str) -> Iterator[str]:
    """The ends of a path, longest first, without case or a video's suffix."""
    plain = folded(name).replace("\\", "/").strip("/")
    parts = (plain.rpartition(".")[0] if plain.endswith(VIDEO_SUFFIXES) else plain).split("/")
    return ("/".join(parts[start:]) for start in range(len(parts)))


class NameIndex:
    """Finds the recording meant by a name, by the end of its path, or by its number alone."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = set(names)
        self._whole: dict[str, list[str]] = {}
        self._partial: dict[str | int, list[str]] = {}
        for name in sorted(self._names):
            whole, *ends = _tails(name)
            self._whole.setdefault(whole, []).append(name)
            number = re.fullmatch(r"\D*([0-9]{1,18})", (ends or [whole])[-1])
            for key in (*ends, *([int(number[1])] if number else ())):
                self._partial.setdefault(key, []).append(name)

    def find(self, written: str, where: object = None) -> str | None:
        """The one recording that fits, or None."""
        if written in self._names:
            return written
        tails = list(_tails(written))
        number = re.fullmatch(r"([0-9]{1,18})(\.0)?", tails[0])
        readings = (
            self._whole.get(tails[0]),
            self._partial.get(tails[0]),
            *(self._whole.get(tail) for tail in tails[1:]),
            self._partial.get(int(number[1])) if number else None,
        )
        matches = next(filter(None, readings), [])
        if len(matches) > 1:
            raise InputError(
                f"{written!r} could be {some(matches)}", "Write the whole name.", where
            )
        return matches[0] if matches else None
