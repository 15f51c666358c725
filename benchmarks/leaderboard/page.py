"""The leaderboard that ends docs/bench.md, from the shipped results and from ``checks.json``."""

import json
from pathlib import Path

import jinja2

from lamaudit.bench.ranking import Ranked
from lamaudit.bench.result import baselines
from lamaudit.bench.suite import WORLDS
from lamaudit.core.formatting import span, two_decimals
from lamaudit.models.adapters.load import ADAPTERS
from lamaudit.report.bench import markdown_table, scores_table
from lamaudit.report.exhibits import Table

CHECKS = Path(__file__).with_name("checks.json")
PAGE = Path(__file__).parents[2] / "docs" / "bench.md"
HEADING = "## Leaderboard\n"


def _table(columns, rows):
    return "\n".join(markdown_table(Table("", "", "", columns, rows)))


def _suite(name):
    results = sorted(baselines(name), key=lambda one: -one.score)
    table = scores_table([Ranked(one, False) for one in results])
    rows = [
        [row[0] + " †" * (one.trained_on_episodes == "yes"), *row[1:]]
        + [two_decimals(value) for value in (one.alone, *one.parts.values())]
        for one, row in zip(results, table.rows, strict=True)
    ]
    return _table([*table.columns, "alone", *results[0].parts], rows)


def _success(found):
    def shown(values):
        return f"{two_decimals(values[0])} ({span(values[1:], two_decimals)})"

    rows = [
        [name, one["suite"], str(one["models"]), span(one["scores"], two_decimals)]
        + [shown(one[column]) for column in ("score", "clean", "alone")]
        for name, one in found.items()
    ]
    return _table(
        ["Models of", "Suite", "Runs", "Their scores", "Main score", "clean", "alone"], rows
    )


def _shares(found):
    exact = {one.model: one.parts for one in baselines("arm-v1")}
    rows = [
        [name, *map(two_decimals, (exact[name]["action"], action, exact[name]["scene"], state))]
        for name, (action, state) in found.items()
    ]
    return _table(["Code", "action", "`transfer_share`", "scene", "`state_share`"], rows)


def text():
    """The whole page, with all from the leaderboard's heading on written anew."""
    above = PAGE.read_text(encoding="utf-8").partition(HEADING)[0]
    found = json.loads(CHECKS.read_text())
    source = Path(__file__).with_name("page.md.jinja").read_text(encoding="utf-8")
    template = jinja2.Template(source, trim_blocks=True, keep_trailing_newline=True)
    other = found["renderer"]
    return above + template.render(
        suites={name: _suite(name) for name in WORLDS},
        about={one.model: one.about for suite in WORLDS for one in baselines(suite)},
        adapters=ADAPTERS,
        versions=next(one for one in baselines("arm-v1") if one.model == "constant").versions,
        success=_success(found["success"]),
        renderers={
            f"With `MUJOCO_GL={other['gl']}`, on {other['renderer']}": other,
            "With fourfold anti-aliasing, which the suite turns off": found["antialiasing"],
        },
        intervals=found["intervals"],
        shares=_shares(found["shares"]),
    )
