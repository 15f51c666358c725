"""Which files of codes have come back to a plan, and whether they belong together."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest
from lamaudit.core.notices import Notice
from lamaudit.data.read_log import some
from lamaudit.models.compositions import OWN, named_composition
from lamaudit.sources.plan.codes_file import SUFFIXES, read_codes
from lamaudit.sources.plan.files import CODES_FOLDER
from lamaudit.sources.plan.plan import Plan, PlanCell

_PLANNED_NAME = re.compile(r".+\.([0-9a-f]{10})")


@dataclass(frozen=True, eq=False)
class Arrival:
    """A file that is sound in itself. ``content`` is a hash of its arrays."""

    cell: PlanCell
    step: str
    path: Path
    content: str
    shapes: dict[str, tuple[int, ...]]
    composition: str
    steps: int | None


def _arrival(cell: PlanCell, step: str, composition: str | None) -> Arrival | None:
    planned = cell.plan.folder / cell.codes[step]
    paths = [path for suffix in SUFFIXES if (path := planned.with_suffix(suffix)).exists()]
    if not paths:
        return None
    if len(paths) > 1:
        raise InputError("is there as both .npy and .npz", "Remove one of them.", paths[0])
    found = read_codes(path := paths[0], cell.pairs)
    shapes = {level: codes.values.shape[1:] for level, codes in found.levels.items()}
    chosen = composition or found.told("composition") or "additive"
    if chosen == OWN:
        remedy = "Name an object with the same compose and invert: --composition FILE.py:NAME."
        raise InputError("came from a model with a composition of its own", remedy, path)
    if ":" not in chosen or not composition:
        sample = next(iter(found.levels.values())).values[:1].astype(float)
        try:
            named_composition(chosen, found.arrays.get("rotation_identity")).compose(sample, sample)
        except InputError as error:
            raise InputError(error.cause, error.remedy, path) from error
        except ValueError as error:
            remedy = "Give it the shape of one rotation."
            raise InputError("its rotation_identity does not fit", remedy, path) from error
    content = digest(list(found.arrays.items()))
    return Arrival(cell, step, path, content, shapes, chosen, found.told("steps"))


def _require_alike(arrivals: Sequence[Arrival]) -> None:
    """Runs of one plan are one architecture. An existing run may differ in size, and is flagged."""
    new = [each for each in arrivals if not each.cell.existing]
    for group, part in ((arrivals, "levels"), (arrivals, "composition"), (new, "code shape")):
        described: list[object] = [
            {
                "levels": list(each.shapes),
                "composition": each.composition,
                "code shape": list(each.shapes.values()),
            }[part]
            for each in group
        ]
        usual = max(described, key=described.count, default=None)
        for each, own in zip(group, described, strict=True):
            if own != usual:
                other = group[described.index(usual)].path.name
                cause = f"has the {part} {own}, where {other} has {usual}"
                raise InputError(cause, "Encode every cell in the same way.", each.path)


def find_arrivals(plan: Plan, composition: str | None) -> list[Arrival]:
    """The planned files that are there. One that is wrong stops the collection."""
    found = [
        arrival
        for cell in plan.cells.values()
        for step in cell.codes
        if (arrival := _arrival(cell, step, composition)) is not None
    ]
    _require_alike(found)
    return found


def strays(plan: Plan) -> Iterator[Notice]:
    """Refuse codes of another plan, and warn of any other file that is not read."""
    planned = [Path(file) for cell in plan.cells.values() for file in cell.codes.values()]
    stems, unread = {file.stem for file in planned}, []
    for path in sorted((plan.folder / CODES_FOLDER).glob("[!.]*")):
        if path.stem in stems and path.suffix in SUFFIXES:
            continue
        if (named := _PLANNED_NAME.fullmatch(path.stem)) and named[1] != plan.identity:
            cause = f"was encoded for the plan {named[1]}, and this is {plan.identity}"
            remedy = "Move it away, and encode this plan's queries; renaming it would mislead."
            raise InputError(cause, remedy, path)
        unread.append(path.name)
    if unread:
        yield Notice(
            "unread-codes",
            f"Not read, since plan.json names no such file: {some(unread)}. "
            f"A cell's file is named like {planned[0].name}, or ends in .npz.",
        )


def mismatches(arrivals: Sequence[Arrival]) -> Iterator[str]:
    """How the runs that are compared differ in more than their arm, as far as the files tell."""
    by_step = defaultdict(list)
    for each in arrivals:
        if each.cell.objective != "untrained":
            by_step[each.step].append(each)
        elif each.steps:
            yield f"{each.cell.name} is not untrained: it took {each.steps:,} steps"
    for step, compared in by_step.items():
        planned = int(step) if step else compared[0].cell.steps
        told = {each.cell.name: each.steps for each in compared if each.steps is not None}
        if len({*told.values(), planned} - {None}) > 1:
            listed = some(f"{name} {n:,}" for name, n in told.items() if n != planned)
            yield f"the steps differ ({f'planned {planned:,}; ' if planned else ''}{listed})"
    if len({str(each.shapes) for each in arrivals}) > 1:
        yield "an existing run has codes of another shape than the rest"
