"""The first half of a plan: writing down what to train and to encode elsewhere."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from itertools import count, product, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from lamaudit.audit.cells import Cell, design_cells
from lamaudit.audit.prepare import Prepared, prepare
from lamaudit.audit.scoring import Scorer, measures_for
from lamaudit.core.arrays import Indices, pair_numbers
from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest, random_stream
from lamaudit.core.results import Role
from lamaudit.core.storage import upgrade
from lamaudit.core.terminal.progress import say
from lamaudit.models.objectives import objective_named
from lamaudit.models.observations import frames_digest
from lamaudit.pairing.context import Timeline, context_states
from lamaudit.questions import QUESTIONS
from lamaudit.sources.encoding import training_states
from lamaudit.sources.plan.files import CODES_FOLDER, PLAN_FILE, PlanFiles
from lamaudit.sources.plan.plan import Plan
from lamaudit.sources.settings import PlanSettings

REPEATED_QUERIES = 32
"""The last queries repeat earlier ones, by which ``collect`` sees that rows are in order."""

_IDENTIFYING = {
    *("realisations", "steps", "repair_negatives", "own_sampler", "queries_only"),
    *("max_triples", "succession_tolerance", "succession_transitions", "context"),
}


def _cells(data: Prepared, settings: PlanSettings) -> list[Cell]:
    rule = data.pairings.rule
    if settings.queries_only:
        return [
            Cell(name, "", Role.GIVEN.value, "", rule, 0, 0) for name in settings.models or [""]
        ]
    cells = design_cells(settings.design, "", "", rule)
    # A run that exists costs nothing, and may let another question be answered.
    of_seed = {cell.seed: cell for cell in cells if cell.trained_on == "real"}
    for objective, seed in product(settings.existing, of_seed):
        cells.append(replace(of_seed[seed], objective=objective))
    if len(trainable := data.trainable(cells)) < len(set(cells)):
        say(f"Warning: {data.name} has no actions or labels, so the anchored arms are left out.")
    return sorted(trainable, key=lambda cell: cell.seed or 0)


def _name(cell: Cell, crossed: bool) -> str:
    if cell.role is Role.GIVEN:
        return cell.family or cell.objective
    drawn = str(cell.realisation) if crossed and cell.trained_on == "destroyed" else ""
    return "-".join(filter(None, (cell.objective, cell.trained_on + drawn, f"seed{cell.seed}")))


def _training_file(files: PlanFiles, data: Prepared, cell: Cell, settings: PlanSettings) -> str:
    transition, states = training_states(data.pairings, cell, settings.schedule)
    name = f"destroyed-{cell.realisation}" if cell.trained_on == "destroyed" else "real"
    if objective_named(cell.objective).reads_negatives:
        name += f"-negatives-{cell.realisation}"
    if settings.context:
        states |= context_states(states, Timeline(data.dataset), settings.context)
    return files.write_table(f"train/{name}.csv", {"transition": transition, **states})


def _design(data: Prepared, settings: PlanSettings, frames: str | None) -> str:
    """A hash of what a plan cannot change once it is out. No measure enters it."""
    chosen = upgrade.for_key({name: settings.flat()[name] for name in _IDENTIFYING})
    return digest(data.annotated, data.pairings.rule, frames, chosen)[:10]


def _earlier_plan(folder: Path, design: str, data: Prepared) -> dict[str, Any]:
    """The record of the plan that the folder holds, which must be of the same design."""
    if not (folder / PLAN_FILE).exists():
        return {}
    plan = Plan(folder)
    planned = plan.record["design"] or _design(
        prepare(plan.dataset, plan.settings, data.store), plan.settings, plan.record["frames"]
    )
    if planned != design:
        raise InputError(
            "holds a plan for other data, queries or settings",
            "Give --out a new folder. Only seeds, arms, checkpoints, questions and horizons can be "
            "added in place.",
            folder,
        )
    return plan.record


def _query_files(
    files: PlanFiles, realisation: int, needed: Indices, timeline: Timeline, context: int
) -> list[tuple[str, int]]:
    """The names and row counts of a realisation's query files, which together hold ``needed``.

    A file that is out is never changed. Pairs that no file has go into a new one, with a few from
    the first, by which ``collect`` sees that the same model encoded both.
    """

    def name(number: int) -> str:
        return f"queries/{realisation}{f'-added{number}' if number else ''}.csv"

    def write(number: int, pairs: Indices) -> None:
        again = random_stream("repeated queries").choice(len(pairs), REPEATED_QUERIES)
        source, target = np.concatenate([pairs, pairs[again]]).T
        earlier = timeline.context(source, target, context)
        files.write_table(name(number), {"source": source, "target": target, "context": earlier})

    def read(number: int) -> Indices:
        return files.read_pairs(name(number))

    if not (files.folder / name(0)).exists() or name(0) not in files.hashes:
        write(0, needed)
    tables = [read(number) for number in takewhile(lambda n: name(n) in files.hashes, count())]
    asked = pair_numbers(*np.concatenate(tables).T)
    if len(new := needed[~np.isin(pair_numbers(*needed.T), asked)]):
        shared = random_stream("shared queries").choice(len(tables[0]), REPEATED_QUERIES)
        write(len(tables), np.concatenate([new, tables[0][shared]]))
        tables.append(read(len(tables)))
    return [(name(number), len(table)) for number, table in enumerate(tables)]


def write_plan(
    data: Prepared, settings: PlanSettings, folder: Path, origin: Mapping[str, Any]
) -> None:
    """Write the plan, or extend the one that is there.

    Args:
        origin: Where the data and the command came from, for ``plan.json``.
    """
    dataset, cells = data.dataset, _cells(data, settings)
    questions = [QUESTIONS[name] for name in settings.design.questions]
    scorer = Scorer(data, measures_for(questions, settings.design.objectives, cells))
    frames = None if dataset.frames is None else frames_digest(dataset)
    design = _design(data, settings, frames)
    earlier = _earlier_plan(folder, design, data)
    identity, files = earlier.get("identity", design), PlanFiles(folder, earlier.get("files", {}))
    # Once existing, always so: its codes may be there, and must keep their caveats.
    declared = set(earlier.get("existing", ()))

    described = files.write_dataset(dataset)
    if any(objective_named(cell.objective).anchored for cell in cells):
        files.write("anchors.npy", lambda stream: np.save(stream, np.asarray(data.anchors)))

    @cache
    def queries(realisation: int) -> list[tuple[str, int]]:
        needed = scorer.measure_set(realisation).pairs
        return _query_files(files, realisation, needed, Timeline(dataset), settings.context)

    def codes(cell: Cell, stem: str) -> dict[str, str]:
        steps = [str(one.step or "") for one in cell.at_checkpoints(settings.schedule.checkpoints)]
        return {at: f"{CODES_FOLDER}/{stem}{at and '-step'}{at}.{identity}.npy" for at in steps}

    listed, steps = [], settings.schedule.steps or max(settings.schedule.checkpoints, default=None)
    for cell in cells:
        name = _name(cell, settings.design.realisations > 0)
        if cell.trained_on == "real" and cell.objective in settings.existing:
            declared.add(name)
        existing = settings.queries_only or name in declared
        from_lists = not (existing or settings.own_sampler)
        first, *added = (
            {"queries": file, "rows": rows, "codes": codes(cell, f"{name}-added{n}" if n else name)}
            for n, (file, rows) in enumerate(queries(cell.realisation))
        )
        listed.append(
            {
                "name": name,
                **{key: getattr(cell, key) for key in ("objective", "trained_on", "seed")},
                "realisation": cell.realisation,
                "existing": existing,
                "steps": 0 if cell.role is Role.UNTRAINED else steps,
                "train": _training_file(files, data, cell, settings) if from_lists else None,
                **first,
                **({"added": added} if added else {}),
            }
        )
    record = {"identity": identity, "design": design, "cells": listed, "dataset": described}
    record |= {"frames": frames, "existing": sorted(declared), "known_questions": list(QUESTIONS)}
    files.write_plan({**record, **origin, "settings": settings.flat()})
