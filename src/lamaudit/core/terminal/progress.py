"""Progress on stderr: a bar on a terminal, occasional plain lines anywhere else."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from contextvars import ContextVar
from typing import TypeVar

T = TypeVar("T")

_SECONDS_BETWEEN_LINES = 5.0
_QUIET_SECONDS = 3.0
_hidden_by: ContextVar[Bar | None] = ContextVar("progress_hidden_by", default=None)


def printable(text: str) -> str:
    """Text with control characters spelled out, so that a name cannot steer the terminal."""
    return "".join(c if c.isprintable() or c in "\n\t" else ascii(c)[1:-1] for c in text)


def say(text: str) -> None:
    """Print one plain line."""
    _stages.last_line = time.monotonic()
    print(printable(text), file=sys.stderr, flush=True)


def duration(seconds: float) -> str:
    """Seconds in words, such as ``3 min 05 s``."""
    minutes, rest = divmod(round(seconds), 60)
    if minutes >= 60:
        return f"{minutes // 60} h {minutes % 60:02d} min"
    return f"{minutes} min {rest:02d} s" if minutes else f"{rest} s"


class Bar:
    """Work done out of ``total``, in any unit that is proportional to time."""

    def __init__(self, total: float, show: Callable[[Bar], None] = lambda bar: None) -> None:
        self.total, self.done, self.note = total, 0.0, ""
        self._show, self._started = show, time.monotonic()
        self._part: tuple[str, Bar] | None = None

    def advance(self, amount: float = 1.0, note: str | None = None) -> None:
        """Count ``amount`` as done; ``note`` is shown beside the time left."""
        self.done += amount
        self.note = self.note if note is None else note
        self._show(self)

    @contextmanager
    def part(self, title: str, total: float) -> Iterator[Bar]:
        """A bar for a long step of this work. Meanwhile this one says where the step stands."""
        earlier, self._part = self._part, (title, Bar(total, lambda _: self._show(self)))
        try:
            yield self._part[1]
        finally:
            self._part = earlier

    @property
    def share(self) -> float:
        """The share that is done, from 0 to 1."""
        return min(1.0, round(self.done / self.total, 9)) if self.total > 0 else 1.0

    def __str__(self) -> str:
        if part := self._part:
            return ", ".join(filter(None, [self.note, f"{part[0]}: {part[1]}"]))
        elapsed = time.monotonic() - self._started
        if self.share == 1:
            timing = f"took {duration(elapsed)}"
        elif self.share > 0:
            timing = f"about {duration(elapsed * (1 / self.share - 1))} left"
        else:
            timing = f"{duration(elapsed)} so far"
        return ", ".join(
            filter(None, [f"{int(100 * self.share)}%" * (self.share > 0), self.note, timing])
        )


class _Stages:
    """The stages under way. After a long silence, the innermost says where it stands."""

    def __init__(self) -> None:
        self.open: list[tuple[str, Bar | None]] = []
        self.began = self.last_line = 0.0

    def report(self) -> None:
        """Say where the innermost stage stands, if a line is due and it has no bar of its own."""
        now = time.monotonic()
        # Lines thin out on long runs: a day's log gets a few hundred.
        if now - self.last_line >= max(_SECONDS_BETWEEN_LINES, (now - self.began) / 50):
            for title, bar in self.open[-1:]:
                if bar is not None and bar.share < 1:
                    say(f"{title}: {bar}")

    def _watch(self, ended: threading.Event) -> None:
        while not ended.wait(0.5):
            with suppress(OSError, ValueError):  # The stream was closed.
                self.report()

    @contextmanager
    def stage(self, title: str, bar: Bar | None) -> Iterator[None]:
        ended = threading.Event()
        watcher = threading.Thread(target=self._watch, args=(ended,), daemon=True)
        if not self.open:
            self.began = self.last_line = time.monotonic()
            watcher.start()
        self.open.append(own := (title, bar))
        try:
            yield
        finally:
            self.open.remove(own)
            ended.set()
            if watcher.is_alive() and watcher is not threading.current_thread():
                watcher.join()


_stages = _Stages()


@contextmanager
def working(title: str) -> Iterator[None]:
    """A stage of unknown length. It says nothing unless it has been silent for some seconds."""
    with nullcontext() if _hidden_by.get() else _stages.stage(title, Bar(1)):
        yield


@contextmanager
def _plain_lines(title: str, total: float) -> Iterator[Bar]:
    say(f"{title}: started")
    with _stages.stage(title, bar := Bar(total, lambda _: _stages.report())):
        yield bar
    say(f"{title}: {bar}")


@contextmanager
def _terminal_bar(title: str, total: float) -> Iterator[Bar]:
    from rich.console import Console
    from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn

    display = Progress(
        SpinnerColumn(),
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.fields[state]}", markup=False),
        console=Console(stderr=True),
        refresh_per_second=4,
        redirect_stdout=sys.stdout.isatty(),
    )
    task = display.add_task(printable(title), total=1.0, state="")
    with display, _stages.stage(title, None):
        yield Bar(total, lambda bar: display.update(task, completed=bar.share, state=str(bar)))
    _stages.last_line = time.monotonic()


@contextmanager
def hidden_progress(showing: Bar | None = None) -> Iterator[None]:
    """Show no bar that starts inside the block, except as a part of one that is ``showing``."""
    token = _hidden_by.set(showing or Bar(1))
    try:
        yield
    finally:
        _hidden_by.reset(token)


@contextmanager
def progress(title: str, total: float) -> Iterator[Bar]:
    """Show the progress of one stage, with the time left."""
    if showing := _hidden_by.get():
        with showing.part(title, total) as bar:
            yield bar
        return
    display = _terminal_bar if sys.stderr.isatty() else _plain_lines
    with display(title, total) as bar, hidden_progress(bar):
        yield bar


def tracked(title: str, items: Iterable[T], total: int) -> Generator[T, None, None]:
    """The items, with a bar from the moment that going through them turns out to be slow."""
    rest, patience = iter(items), time.monotonic() + _QUIET_SECONDS
    for item in rest:
        yield item
        total -= 1
        if total and time.monotonic() > patience:
            break
    else:
        return
    with progress(title, total) as bar:
        for item in rest:
            yield item
            bar.advance(1)
