"""Route 3, first half: write down what to train and to encode elsewhere."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

from lamaudit.audit.cells import Cell, design_cells
from lamaudit.audit.prepare import Prepared
from lamaudit.core.errors import InputError
from lamaudit.core.hashing import digest, random_stream
from lamaudit.models.observations import frames_digest
from lamaudit.sources.arms import anchors_for, at_checkpoints, training_states
from lamaudit.sources.plan.files import CODES_FOLDER, PLAN_FILE, PlanFiles, read_plan
from lamaudit.sources.scoring import own_evaluation
from lamaudit.sources.settings import PlanSettings

REPEATED_QUERIES = 32
"""The last queries repeat earlier ones, by which ``collect`` sees that rows are in order."""

_IDENTIFYING = {"realisations", "steps", "repair_negatives", "own_sampler", "queries_only"}


def _cells(prepared: Prepared, settings: PlanSettings) -> list[Cell]:
    rule = prepared.pairings.rule
    if settings.queries_only:
        return [Cell("", "", "given", "", rule, 0, 0)]
    cells = design_cells(settings, "", "", rule)
    # A run that exists costs nothing, and may let another question be answered.
    of_seed = {cell.seed: cell for cell in cells if cell.trained_on == "real"}
    for objective, seed in product(settings.existing, of_seed):
        cells.append(replace(of_seed[seed], objective=objective))
    return sorted(dict.fromkeys(cells), key=lambda cell: cell.seed)


def _name(cell: Cell, crossed: bool) -> str:
    if cell.objective == "given":
        return cell.objective
    drawn = str(cell.realisation) if crossed and cell.trained_on == "destroyed" else ""
    return "-".join(filter(None, (cell.objective, cell.trained_on + drawn, f"seed{cell.seed}")))


def _training_file(files: PlanFiles, prepared: Prepared, cell: Cell, settings: PlanSettings) -> str:
    transition, states = training_states(prepared.pairings, cell, settings)
    name = f"destroyed-{cell.realisation}" if cell.trained_on == "destroyed" else "real"
    if cell.objective == "repair":
        name += f"-negatives-{cell.realisation}"
    return files.write_table(f"train/{name}.csv", {"transition": transition, **states})


def _earlier_plan(folder: Path, identity: str) -> dict[str, Any]:
    """A plan may grow by seeds and arms. Any other change would orphan runs that have begun."""
    if not (folder / PLAN_FILE).exists():
        return {}
    earlier = read_plan(folder)
    if earlier["identity"] != identity:
        remedy = "Give --out a new folder. Only seeds, arms and checkpoints can be added in place."
        raise InputError("holds a plan for other data, queries or settings", remedy, folder)
    return earlier


def write_plan(
    prepared: Prepared, settings: PlanSettings, folder: Path, origin: Mapping[str, Any]
) -> None:
    """Write the plan. ``origin`` says where the data and the command came from."""
    dataset, rule = prepared.dataset, prepared.pairings.rule
    evaluation, cells = own_evaluation(prepared, settings), _cells(prepared, settings)
    frames = None if dataset.frames is None else frames_digest(dataset)
    chosen = settings.model_dump(mode="json", include=_IDENTIFYING)
    identity = digest(evaluation.identity(0, rule), frames, chosen)[:10]
    anchors = anchors_for((cell.objective for cell in cells), dataset)
    earlier = _earlier_plan(folder, identity)
    files = PlanFiles(folder, earlier.get("files", {}))
    # Once existing, always so: its codes may be there, and must keep their caveats.
    declared = set(earlier.get("existing", ()))
    described = files.write_dataset(dataset)
    if anchors is not None:
        files.write("anchors.npy", lambda stream: np.save(stream, anchors))

    @cache
    def queries(realisation: int) -> dict[str, Any]:
        pairs = evaluation.exam(realisation, rule).pairs
        again = random_stream("repeated queries").choice(len(pairs), REPEATED_QUERIES)
        source, target = np.concatenate([pairs, pairs[again]]).T
        name = f"queries/{realisation}.csv"
        files.write_table(name, {"source": source, "target": target})
        return {"queries": name, "rows": len(source)}

    listed, steps = [], settings.steps or max(settings.checkpoints, default=None)
    for cell in cells:
        name, untrained = _name(cell, settings.realisations > 0), cell.objective == "untrained"
        if cell.trained_on == "real" and cell.objective in settings.existing:
            declared.add(name)
        existing = settings.queries_only or name in declared
        from_lists = not (existing or settings.own_sampler)
        codes = {
            str(step or ""): f"{CODES_FOLDER}/{name}{f'-step{step}' if step else ''}.{identity}.npy"
            for step in at_checkpoints(cell, settings.checkpoints)
        }
        listed.append(
            {
                "name": name,
                **{key: getattr(cell, key) for key in ("objective", "trained_on", "seed")},
                "realisation": cell.realisation,
                "existing": existing,
                "steps": 0 if untrained else steps,
                "train": _training_file(files, prepared, cell, settings) if from_lists else None,
                **queries(cell.realisation),
                "codes": codes,
            }
        )
    record = {"identity": identity, "cells": listed, "dataset": described, "frames": frames}
    record["existing"] = sorted(declared)
    files.write_plan({**record, **origin, "settings": settings.model_dump(mode="json")})
