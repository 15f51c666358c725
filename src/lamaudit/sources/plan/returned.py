"""Which files of codes have come back to a plan, and whether they belong together."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from lamaudit.core.arrays import Indices
from lamaudit.core.errors import InputError
from lamaudit.core.notices import Notice
from lamaudit.core.results import Role
from lamaudit.data.read_log import some
from lamaudit.models.compositions import OWN, named_composition
from lamaudit.models.stored_codes import RESPONSE, Levels, codebook_of, holding, select, with_first
from lamaudit.sources.plan.codes_file import SUFFIXES, CodesFile, are_repeats, read_codes
from lamaudit.sources.plan.files import CODES_FOLDER
from lamaudit.sources.plan.plan import Plan, PlanCell
from lamaudit.sources.settings import CollectSettings

_PLANNED_NAME = re.compile(r".+\.([0-9a-f]{10})")


@dataclass(frozen=True, eq=False)
class ReturnedCodes:
    """The sound files of one cell at one checkpoint.

    Attributes:
        step: The checkpoint, or "" for the end of training.
        files: Each file's path, queries and hash; the first answers the cell's own queries.
        shapes: The shape of one code, by level.
        steps: How long the model trained, if the first file says.
        codebook: (tokens, entries a token), if the codes are quantised and the size is known.
    """

    cell: PlanCell
    step: str
    files: Sequence[tuple[Path, Indices, str]]
    shapes: dict[str, tuple[int, ...]]
    composition: str
    steps: int | None
    codebook: tuple[int, int] | None

    @property
    def path(self) -> Path:
        return self.files[0][0]


def _path(cell: PlanCell, step: str) -> Path | None:
    planned = cell.plan.folder / cell.codes[step]
    paths = [path for suffix in SUFFIXES if (path := planned.with_suffix(suffix)).exists()]
    if len(paths) > 1:
        raise InputError("is there as both .npy and .npz", "Remove one of them.", paths[0])
    return paths[0] if paths else None


def _composition(found: CodesFile, named: str | None, path: Path) -> str:
    """The composition that the user or the file names, once it is known to fit the codes."""
    chosen = named or found.scalar("composition") or "additive"
    if chosen == OWN:
        remedy = "Name an object with the same compose and invert: --composition FILE.py:NAME."
        raise InputError("came from a model with a composition of its own", remedy, path)
    if ":" not in chosen or not named:
        sample = next(iter(found.levels.values())).values[:1].astype(float)
        try:
            named_composition(chosen, found.arrays.get("rotation_identity")).compose(sample, sample)
        except InputError as error:
            raise InputError(error.cause, error.remedy, path) from error
        except ValueError as error:
            remedy = "Give it the shape of one rotation."
            raise InputError("its rotation_identity does not fit", remedy, path) from error
    return str(chosen)


def _require_same_model(first: CodesFile, added: CodesFile, path: Path) -> None:
    """Added queries repeat some of the first ones, and must get the same codes for them."""

    def layout(file: CodesFile) -> object:
        by_row = (name for name in file.arrays if not name.startswith(RESPONSE))
        shapes = {name: file.arrays[name].shape[1:] for name in by_row if file.arrays[name].ndim}
        return list(file.levels), shapes

    shared = holding([first.levels], next(iter(added.levels.values())).pairs)
    if layout(first) != layout(added) or not are_repeats(
        *(next(iter(select([one.levels], shared).values())).values for one in (added, first))
    ):
        cause = "does not come from the model that encoded this cell's first queries"
        raise InputError(cause, "Encode both with the same model, in the same way.", path)


def _returned(cell: PlanCell, step: str, settings: CollectSettings) -> ReturnedCodes | None:
    if (path := _path(cell, step)) is None:
        return None
    first = read_codes(path, cell.pairs)
    files = [(path, cell.pairs, first.content)]
    for addition in cell.additions:
        if (added_path := _path(addition, step)) is not None:
            added = read_codes(added_path, addition.pairs)
            _require_same_model(first, added, added_path)
            files.append((added_path, addition.pairs, added.content))
    shapes = {level: codes.values.shape[1:] for level, codes in first.levels.items()}
    composition = _composition(first, settings.composition, path)
    codebook = codebook_of(with_codebook_size(first.levels, settings.codebook_size))
    return ReturnedCodes(cell, step, files, shapes, composition, first.scalar("steps"), codebook)


def with_codebook_size(levels: Levels, size: int | None) -> Levels:
    """The codes, with the size from ``--codebook-size`` on their first level, if it was given."""
    return with_first(levels, codebook_size=size) if size else levels


def _require_alike(returned: Sequence[ReturnedCodes]) -> None:
    """Runs of one plan are one architecture. An existing run may differ in size, and is flagged."""
    new = [each for each in returned if not each.cell.existing]
    parts: list[tuple[str, Sequence[ReturnedCodes], list[object]]] = [
        ("levels", returned, [list(each.shapes) for each in returned]),
        ("composition", returned, [each.composition for each in returned]),
        ("code shape", new, [list(each.shapes.values()) for each in new]),
    ]
    for part, group, described in parts:
        usual = max(described, key=described.count, default=None)
        for each, own in zip(group, described, strict=True):
            if own != usual:
                other = group[described.index(usual)].path.name
                cause = f"has the {part} {own}, where {other} has {usual}"
                raise InputError(cause, "Encode every cell in the same way.", each.path)


def find_returned(plan: Plan, settings: CollectSettings) -> list[ReturnedCodes]:
    """The planned files that are there. One that is wrong stops the collection."""
    found = [
        one
        for cell in plan.cells.values()
        for step in cell.codes
        if (one := _returned(cell, step, settings)) is not None
    ]
    if plan.settings.models:
        for cell in plan.cells.values():
            _require_alike([one for one in found if one.cell is cell])
    else:
        _require_alike(found)
    return found


def unexpected_files(plan: Plan) -> Iterator[Notice]:
    """Refuse codes of another plan, and warn of any other file that is not read."""
    parts = (part for cell in plan.cells.values() for part in (cell, *cell.additions))
    planned = [Path(file) for part in parts for file in part.codes.values()]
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


def mismatches(returned: Sequence[ReturnedCodes]) -> Iterator[str]:
    """How the runs that are compared differ in more than their arm, as far as the files tell."""
    by_step = defaultdict(list)
    for each in returned:
        if Role.of(each.cell.objective) is not Role.UNTRAINED:
            by_step[each.step].append(each)
        elif each.steps:
            yield f"{each.cell.name} is not untrained: it took {each.steps:,} steps"
    for step, compared in by_step.items():
        planned = int(step) if step else compared[0].cell.steps
        reported = {each.cell.name: each.steps for each in compared if each.steps is not None}
        if len({*reported.values(), planned} - {None}) > 1:
            listed = some(f"{name} {n:,}" for name, n in reported.items() if n != planned)
            yield f"the steps differ ({f'planned {planned:,}; ' if planned else ''}{listed})"
    if len({str(each.shapes) for each in returned}) > 1:
        yield "an existing run has codes of another shape than the rest"
