"""The report of ``bench``: the user's models among the baselines."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from lamaudit.bench.design import CAMERA, CHANGING, CLEAN, LIGHT, LOOK, TASKS, UNSEEN
from lamaudit.bench.ranking import Ranked, beats_a_constant, own_results, ranked
from lamaudit.bench.result import MODELS_FOLDER, RESULT_FILE, Result, baselines
from lamaudit.core.formatting import MISSING, count, counted, span, two_decimals
from lamaudit.core.results import Results
from lamaudit.report.exhibits import Faint, Gallery, Section, Strong, Table
from lamaudit.report.latex import paragraph_tex, table_tex
from lamaudit.report.methods import listed
from lamaudit.report.outputs import METHODS_FILE, PAGE_FILE, SUMMARY_FILE, write_outputs
from lamaudit.report.render import template
from lamaudit.report.summary import escape

_UNDER = {
    "unseen": "in tasks that the probe never saw",
    "distractor": "with moving distractors",
    "camera": "with a shaken camera",
    "light": "under changing light",
    "look": "in a new look",
}
_WORTH_SAYING, _FEWEST_BASELINES = 0.1, 3


def _minus(row: Ranked) -> str:
    if row.difference is None or row.difference_interval is None:
        return MISSING
    half = two_decimals(row.difference_interval[1] - row.difference)
    return f"{'+' * (round(row.difference, 2) > 0)}{two_decimals(row.difference)} ±{half}"


def _named(rows: Sequence[Ranked]) -> str:
    names = [row.result.model for row in rows]
    return listed(names if len(names) <= 3 else [*names[:2], f"{len(names) - 2} more"])


def _name(row: Ranked) -> str:
    return (Strong if row.is_own else Faint)(row.result.model)


def scores_table(rows: Sequence[Ranked], minus: str = "") -> Table:
    """The ranking. ``minus`` heads a column of paired differences, if there is to be one."""
    cells = [
        [
            _name(row),
            two_decimals(row.result.score),
            span(row.result.interval, two_decimals),
            *[_minus(row)] * bool(minus),
            *(two_decimals(row.result.tasks[task].score) for task in TASKS),
        ]
        for row in rows
    ]
    return Table(
        "bench",
        f"The action read from each code, on {rows[0].result.suite}",
        "A task's score is the R² of the action, read from the code and the source by a probe that "
        "was fitted on clean pairs, or zero if that is negative. The main score is their mean. "
        "Intervals are at 95%, over scenes; differences are paired by scene.",
        ["Model", "Score", "Interval", *[minus] * bool(minus), *TASKS],
        cells,
        bars=[row.result.parts if any(row.result.parts.values()) else {} for row in rows],
    )


def details_table(rows: Sequence[Ranked]) -> Table:
    """What each code is made of, and what it responds to."""
    first = rows[0].result
    cells = [
        [
            _name(row),
            count(row.result.code.width),
            *map(two_decimals, [row.result.alone, *row.result.parts.values()]),
            *(two_decimals(row.result.responses.get(name)) for name in CHANGING),
            *(two_decimals(row.result.dimensions.get(name)) for name in first.dimensions),
            row.result.trained_on_episodes,
        ]
        for row in rows
    ]
    columns: list[str | tuple[str, str]] = ["Model", "Width", "Code alone"]
    columns += [("Made of", name) for name in first.parts]
    columns += [("Response to", name) for name in CHANGING]
    columns += [("Clean score of", name) for name in first.dimensions]
    return Table(
        "bench_codes",
        "What each code is made of, and what it responds to",
        "Code alone is the main score without the source. The parts are the shares of the code's "
        "variance that go with the action, the scene, and both together; noise counts as both. A "
        "response is how far a nuisance alone moves the code, over how far the actions do.",
        [*columns, "Trained on the episodes"],
        cells,
    )


@dataclass(frozen=True)
class Board:
    """What the page, the terminal and ``summary.md`` say."""

    results: Results

    @cached_property
    def own(self) -> list[Result]:
        """The user's models, the best first."""
        return own_results(self.results)

    @cached_property
    def rows(self) -> list[Ranked]:
        return ranked(self.own, baselines(self.own[0].suite))

    @property
    def table(self) -> Table:
        return scores_table(self.rows, "Minus yours" if len(self.own) == 1 else "Minus best")

    @property
    def verdict(self) -> str:
        """The main score of the user's best model, in a sentence."""
        best = self.own[0]
        told = f"{two_decimals(best.score)} ({span(best.interval, two_decimals)}) on {best.suite}"
        if beats_a_constant(best):
            return f"{best.model} scores {told}."
        if len(self.own) > 1:
            return f"The best, {best.model}, scores {told}: it is not shown to beat a constant."
        return f"{best.model} scores {told}, and is not shown to beat a constant."

    def _standing(self) -> Iterator[str]:
        others = [row for row in self.rows if row.difference is not None]
        if len(self.own) > 1:
            tied = [row for row in others if row.is_own and not row.side]
            yield f"It is not shown to beat {_named(tied)}." if tied else "It beats your others."
        sides = [row.side for row in others if not row.is_own]
        level = [row for row in others if not row.is_own and not row.side]
        if sides:
            rest = f", and cannot be told from {_named(level)}" if level else ""
            beaten = counted(sides.count(-1), "baseline")
            yield f"It is above {beaten} and below {sides.count(1)}{rest}."

    def _diagnosis(self) -> Iterator[str]:
        best = self.own[0]
        clean, weakest = best.tasks[CLEAN], min(_UNDER, key=lambda task: best.tasks[task].r2)
        if (weak := best.tasks[weakest]).interval[1] < clean.interval[0]:
            fall = f"{two_decimals(clean.score)} on clean pairs to {two_decimals(weak.score)}"
            yield f"It falls from {fall} {_UNDER[weakest]}."
        if (scene := best.parts["scene"]) > 0.5:
            yield f"{scene:.0%} of its variance is the scene, as in a copy of a frame."
        if best.alone < best.score / 2 and best.score > _WORTH_SAYING:
            yield f"Without the source it scores only {two_decimals(best.alone)}."
        missed = [name for name, score in best.dimensions.items() if score < _WORTH_SAYING / 2]
        if missed and clean.score > _WORTH_SAYING:
            yield f"It misses the action's {listed(missed)}."

    @property
    def reading(self) -> list[str]:
        """Where the best model stands, and where it is weak."""
        return [*(self._standing() if beats_a_constant(self.own[0]) else ()), *self._diagnosis()]

    @property
    def warnings(self) -> list[str]:
        found = [f"{one.model}: {sentence}" for one in self.own for sentence in one.departures]
        if len({one.frames for one in self.own}) > 1:
            found.append("These models saw frames from different renderers.")
        return found

    @property
    def failed(self) -> list[str]:
        return [f"{name} failed." for name in self.results.failures]

    @property
    def method(self) -> str:
        best = self.own[0]
        return (
            f"We scored the codes on the suite {best.suite} of lamaudit "
            f"{best.versions.get('lamaudit', '')}. A probe, fitted on clean pairs, reads the "
            "action from the code and the source's true state. Actions are drawn independently of "
            f"the scene. The main score is the mean over {len(TASKS)} tasks of the action's R², "
            "with a negative one counted as zero. Intervals are at 95%, over "
            f"{len(best.variance[CLEAN])} test scenes, and hold neither the variance of training "
            "seeds nor that of the probe."
        )

    @property
    def galleries(self) -> list[Gallery]:
        if not (pictures := self.results.datasets[0]["pictures"]):
            return []
        replays = "A row is one scene, and a column one action. The source shows faintly."
        return [
            Gallery("The same actions in every scene", replays, pictures["replays"]),
            Gallery("The tasks", "Each picture is a source and its target.", pictures["tasks"], 3),
        ]

    def brief_table(self, most: int) -> Table:
        """At most so many rows for a terminal: the user's models first, then the best baselines."""
        own = [row for row in self.rows if row.is_own][: max(most - _FEWEST_BASELINES, 1)]
        others = [row for row in self.rows if not row.is_own][: most - len(own)]
        rows = [row for row in self.rows if row in own or row in others]
        table, first_task = scores_table(rows, "minus best"), 4
        cells = []
        for row, (name, score, _, *rest) in zip(rows, table.rows, strict=True):
            half = two_decimals(row.result.interval[1] - row.result.score)
            cells.append([Strong(f"* {name}") if row.is_own else name, score, f"±{half}", *rest])
        columns = [*table.columns[:2], "95%", *table.columns[3:]]
        # For one model, the sentences say what the differences do.
        minor = [first_task - 1] * (len(self.own) == 1)
        minor += [first_task + TASKS.index(task) for task in (UNSEEN, LIGHT, LOOK, CAMERA)]
        return replace(table, columns=columns, rows=cells, minor=minor)

    def numbers(self, with_baselines: bool) -> list[dict[str, Any]]:
        """The rows of ``Results.table``."""
        return [
            {
                "model": one.model,
                **dict(zip(("score", "low", "high"), (one.score, *one.interval), strict=True)),
                **{name: task.score for name, task in one.tasks.items()},
                "alone": one.alone,
                **one.parts,
            }
            for one in (row.result for row in self.rows if row.is_own or with_baselines)
        ]


def markdown_table(table: Table) -> list[str]:
    """The lines of a table whose first column holds names."""
    titles = [one if isinstance(one, str) else " ".join(one) for one in table.columns]
    rows = [[escape(row[0]), *row[1:]] for row in table.rows]
    rule = ["---", *["--:"] * (len(titles) - 1)]
    return [f"| {' | '.join(cells)} |" for cells in (titles, rule, *rows)]


def result_files(own: Sequence[Result], alone: bool) -> dict[str, str]:
    """``result.json`` if there is one model ``alone``, and else a file for each."""
    if alone:
        return {RESULT_FILE: own[0].text()}
    files: dict[str, str] = {}
    for result in sorted(own, key=lambda result: result.model):
        stem = re.sub(r"[^a-z0-9]+", "-", result.model.lower()).strip("-")[-100:] or "model"
        names = (f"{MODELS_FOLDER}/{stem}{f'-{n}' * (n > 1)}.json" for n in range(1, len(own) + 1))
        files[next(name for name in names if name not in files)] = result.text()
    return files


def render(results: Results, folder: Path) -> None:
    """Write the results' files, the page, the summary, and the tables for a paper."""
    board = Board(results)
    table, details = board.table, details_table(board.rows)
    told = " ".join([board.verdict, *board.reading, *board.warnings, *board.failed])
    summary = ["# Summary", "", escape(told), "", *markdown_table(table), "", escape(board.method)]
    page = template("bench.html").render(
        results=results,
        board=board,
        main=Section("", "", [table], galleries=board.galleries),
        details=Section(details.title, "", [details]),
    )
    files = {
        **result_files(board.own, len(board.own) + len(board.failed) == 1),
        **{f"tables/{one.name}.tex": table_tex(one) for one in (table, details)},
        METHODS_FILE: paragraph_tex(board.method),
        SUMMARY_FILE: "\n".join(summary) + "\n",
        PAGE_FILE: page,
    }
    write_outputs(folder, files)
