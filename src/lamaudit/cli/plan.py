"""``lamaudit plan``."""

from __future__ import annotations

import argparse
import shlex

from lamaudit.cli.options import add_settings, given_settings
from lamaudit.sources.settings import PlanSettings

_CELLS_SHOWN = 12


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA", help="A features file, or recordings.")
    parser.add_argument("--out", required=True, metavar="DIR", help="The folder for the plan.")
    add_settings(parser, PlanSettings)


def execute(arguments: argparse.Namespace) -> int:
    from lamaudit.api.plan import plan
    from lamaudit.core.formatting import counted
    from lamaudit.core.progress import printable

    made = plan(arguments.data, out=arguments.out, **given_settings(arguments, PlanSettings))
    cells = list(made.cells.values())
    new = sum(not cell.existing and cell.objective != "untrained" for cell in cells)
    lines = [
        f"Plan {made.identity}: {counted(len(cells), 'cell')}, {counted(new, 'new training run')}, "
        f"and up to {max(cell.rows for cell in cells):,} pairs to encode for each."
    ]
    for cell in cells[:_CELLS_SHOWN]:
        work = f"train on {cell.train or 'your own samples'}"
        if cell.existing or cell.objective == "untrained":
            work = "no training"
        lines.append(f"  {cell.name}: {work}; encode {cell.queries}")
    example = next(iter(cells[0].codes.values()))
    lines += [
        f"plan.json lists every cell, and the file for its codes, such as {example}.",
        f"When they are there: {shlex.join(['lamaudit', 'collect', arguments.out])}",
    ]
    print(printable("\n".join(lines)))
    return 0
