"""The start and end columns of a table of segments: seconds, clock times or frames."""

from __future__ import annotations

import re
from contextlib import suppress
from dataclasses import replace

from lamaudit.core.errors import InputError
from lamaudit.core.tables import Table
from lamaudit.data.read_log import ReadLog

_UNIT_WORDS = {
    "frames": ("f", "frame", "frames", "idx", "index"),
    "seconds": ("s", "sec", "secs", "second", "seconds"),
    "milliseconds": ("ms", "msec", "millis", "milliseconds"),
    "minutes": ("min", "mins", "minute", "minutes"),
}
_PER_SECOND = {"seconds": 1.0, "milliseconds": 1000.0, "minutes": 1 / 60}
_ENDINGS = ["", *(f"_{word}" for words in _UNIT_WORDS.values() for word in words)]
_CLOCK = re.compile(
    r"(?:(?P<hours>\d{1,6}):)?(?P<minutes>\d{1,6}):(?P<seconds>[0-5]?\d(?:[.,]\d*)?)"
    r"(?:[:;](?P<frames>\d{1,3}))?\s*(?P<half>[ap]m)?",
    re.IGNORECASE,
)


def _headings(*words: str) -> tuple[str, ...]:
    stems = [f"{word}{time}" for word in words for time in ("", "_time", "_timestamp", "time")]
    leading = [f"{unit}_{word}" for word in words for unit in ("f", "frame", "t", "time")]
    return (*(stem + ending for stem in stems for ending in _ENDINGS), *leading)


START, END = _headings("start", "begin", "onset", "from"), _headings("end", "stop", "offset", "to")


def _named_unit(text: str) -> str | None:
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).lower())
    return next((unit for unit, known in _UNIT_WORDS.items() if set(known) & set(words)), None)


def _clock_seconds(cell: str, fps: float | None, where: str) -> float:
    found = _CLOCK.fullmatch(cell)
    if not found or (found["hours"] and int(found["minutes"]) > 59):
        raise InputError(f"{cell!r} is no time", "Write H:MM:SS.ss or M:SS.ss.", where)
    if found["half"] and not found["hours"]:
        raise InputError(f"{cell!r} is a time of day", "Write the time in the video.", where)
    if found["frames"] and not fps:
        remedy = "Give the rate at which it counts frames with --segment-fps."
        raise InputError(f"{cell!r} is a timecode", remedy, where)
    hours = int(found["hours"] or 0)
    if found["half"]:
        # A spreadsheet shows 0:00:05 as 12:00:05 AM.
        hours = hours % 12 + 12 * (found["half"].lower() == "pm")
    seconds = float(found["seconds"].replace(",", ".")) + int(found["frames"] or 0) / (fps or 1)
    return 3600 * hours + 60 * int(found["minutes"]) + seconds


def _stated_unit(table: Table, suffixes: set[str], asked: str | None) -> str | None:
    sources = {repr(table.heading(c)): _named_unit(table.heading(c)) for c in ("start", "end")}
    sources.update(
        {f"the values with {suffix!r}": _named_unit(suffix) for suffix in sorted(suffixes)}
    )
    stated = {unit: source for source, unit in {**sources, "--segment-unit": asked}.items() if unit}
    if len(stated) > 1:
        found = ", but ".join(f"{unit} by {source}" for unit, source in stated.items())
        raise InputError(f"the times are in {found}", "Use one unit.", table.path)
    return next(iter(stated), None)


def frame_numbers(table: Table, column: str) -> list[float]:
    """A column of frames. Being whole numbers, they settle what ``1,040`` means."""
    whole = []
    for decimal in ".,":
        with suppress(InputError):
            numbers = table.numbers(column, decimal)
            whole += [numbers] if all(number.is_integer() for number in numbers) else []
    return whole[0] if len(whole) == 1 else table.numbers(column)


def read_times(
    table: Table, unit: str | None, fps: float | None, log: ReadLog
) -> tuple[list[tuple[float, float]], bool]:
    """Each row's start and end, and whether they are frames rather than seconds."""
    cells = [
        cell for pair in zip(table.texts("start"), table.texts("end"), strict=True) for cell in pair
    ]
    clocks = {
        place: _clock_seconds(cell.removeprefix("'"), fps, table.where(place // 2))
        for place, cell in enumerate(cells)
        if ":" in cell
    }
    plain: dict[int, str] = {}
    suffixes: set[str] = set()
    for place, cell in enumerate(cells):
        if place not in clocks:
            found = re.fullmatch(r"(.*[\d.])\s*([A-Za-z]+)", cell)
            has_unit = found is not None and _named_unit(found[2]) is not None
            plain[place] = found[1] if found and has_unit else cell
            suffixes.update([found[2]] if found and has_unit else ())
    # Both columns as one, so that they agree on the decimal mark.
    both = replace(
        table,
        header=[f"{table.heading('start')} or {table.heading('end')}"],
        columns={"time": 0},
        rows=[[cell] for cell in plain.values()],
        lines=[table.lines[place // 2] for place in plain],
    )
    if plain and both.is_percent("time"):
        raise InputError("the times are percentages", "Write seconds or frames.", table.path)
    unit = _stated_unit(table, suffixes, unit) if plain else "seconds"
    read = frame_numbers if unit == "frames" else Table.numbers
    numbers = dict(zip(plain, read(both, "time") if plain else (), strict=True))
    if clocks and unit not in (None, "seconds"):
        place = next(iter(clocks))
        cause = f"{cells[place]!r} is a clock time, but other times are in {unit}"
        raise InputError(cause, "Write all times in one way.", table.where(place // 2))
    if unit is None:
        if not clocks and all(number.is_integer() for number in numbers.values()):
            _whole_numbers(table, list(plain.values()), log)
        unit = "seconds"
    log.facts["segment_unit"] = "clock times" if clocks else unit
    times = {**{p: n / _PER_SECOND.get(unit, 1) for p, n in numbers.items()}, **clocks}
    return [(times[2 * row], times[2 * row + 1]) for row in range(len(table))], unit == "frames"


def _whole_numbers(table: Table, cells: list[str], log: ReadLog) -> None:
    """Whole numbers may be frames. Only a decimal mark or the header's 'time' speaks against it."""
    marked = any(re.search(r"[.,]0{1,2}$|\.0+$", cell) for cell in cells)
    if not marked and "time" not in table.heading("start").lower():
        raise InputError(
            f"start and end are whole numbers, such as {cells[-1]}, which may be seconds or frames",
            "Pass --segment-unit seconds or --segment-unit frames, or name the columns "
            "start_seconds and end_seconds, or start_frame and end_frame.",
            table.path,
        )
    message = f"The whole numbers in {table.path.name} were read as seconds; see --segment-unit."
    log.warn("assumed-seconds", message)
