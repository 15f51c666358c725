"""What a suite measures of a code: the action read from it, its parts, and its responses."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from lamaudit.bench.design import CHANGING, DRAWS_ALONE, GRID, GRID_ACTIONS, TASKS, alone
from lamaudit.bench.suite import Suite
from lamaudit.core.arrays import Floats
from lamaudit.measures.codes import Codes
from lamaudit.measures.content.steps import centred, energy
from lamaudit.measures.fitting.probe import Probe
from lamaudit.measures.fitting.ridge import Ridge


@dataclass(frozen=True)
class Measured:
    """One code on one suite.

    Attributes:
        variance: By task, (scenes, dimensions) the summed squares of each scene's actions.
        explained: The same, less the squared errors of the probe from the code and the source.
        explained_alone: That of the probe from the code alone.
        parts: The shares of the code's variance: ``action``, ``scene`` and ``both``.
        responses: For each nuisance that changes, its effect on the code over an action's.
    """

    variance: dict[str, Floats]
    explained: dict[str, Floats]
    explained_alone: dict[str, Floats]
    parts: dict[str, float]
    responses: dict[str, float | None]


def variance_parts(grid: Floats) -> dict[str, float]:
    """The shares of variance in (scenes, actions, width) codes; all zero for a constant.

    They are the variance components of a two-way analysis of variance. Plain sums of squares would
    credit noise with one part in ``actions`` for the scene, and one in ``scenes`` for the action.
    """
    scenes, actions, _ = grid.shape
    grid = grid - grid.mean(axis=(0, 1))
    of_scene, of_action = grid.mean(axis=1, keepdims=True), grid.mean(axis=0, keepdims=True)
    both = energy(grid - of_scene - of_action).sum() / ((scenes - 1) * (actions - 1))
    parts = {
        "action": max(0, energy(of_action).sum() / (actions - 1) - both / scenes),
        "scene": max(0, energy(of_scene).sum() / (scenes - 1) - both / actions),
        "both": both,
    }
    return {name: float(part / (sum(parts.values()) or 1)) for name, part in parts.items()}


def _spread(codes: Floats) -> float:
    """The SD of (scenes, repeats, width) codes within a scene."""
    return float(np.sqrt((codes - codes[:, :1]).var(axis=1, ddof=1).sum(axis=1).mean()))


def _read_actions(suite: Suite, code: Floats) -> Floats:
    """(2, P, dimensions) the action as read from the code and the source, and from the code alone.

    The source is the simulator's own state, which is the same for every model and which no
    nuisance disturbs. So a code that is relative to the scene can be read, and a score under a
    nuisance is the code's and not the probe's. Each dimension has a probe of its own, so that one
    which the code lacks scores zero, and is not overfitted for the sake of the others.
    """
    rows = {"train": suite.use == "train", "val": suite.use == "val"}
    rows["test"] = np.isin(suite.use, TASKS)

    def split(values: Floats) -> dict[str, Floats]:
        return {name: values[chosen] for name, chosen in rows.items()}

    inputs, read = Ridge(split(code)), np.zeros((2, *suite.actions.shape))
    if inputs.is_constant:
        return read
    state, dimensions = suite.sources[suite.dataset.recording], suite.actions.shape[1]
    # The pose also goes by itself, since networks learn more slowly beside idle inputs.
    sources = [Ridge(split(known), by_column=True) for known in (state[:, :dimensions], state)]
    for at in range(dimensions):
        probe = Probe(split(suite.actions[:, [at]]))
        guesses = probe.with_networks(probe.ridge(inputs), inputs)
        read[1, rows["test"], at] = probe.blend(guesses)["test"].mean(axis=0)[:, 0]
        for source in sources:
            guesses += probe.with_networks(probe.ridge(inputs, source), source, inputs)
        read[0, rows["test"], at] = probe.blend(guesses)["test"].mean(axis=0)[:, 0]
    return read


def measure(suite: Suite, codes: Codes) -> Measured:
    """Fit the probe on the clean training scenes, and measure the codes of ``suite.pairs``."""
    use, scenes = suite.use, suite.design.scenes[-1]
    code = centred(codes, {"train": suite.pairs[use == "train"], "all": suite.pairs})["all"]
    squares = suite.actions**2

    def by_scene(values: Floats) -> dict[str, Floats]:
        shape = (scenes, -1, values.shape[1])
        return {task: values[use == task].reshape(shape).sum(axis=1) for task in TASKS}

    explained = [squares - (suite.actions - read) ** 2 for read in _read_actions(suite, code)]
    grid = code[use == GRID].reshape(-1, len(GRID_ACTIONS), code.shape[1])
    to_action, responses = _spread(grid), {}
    for name in CHANGING:
        to_nuisance = _spread(code[use == alone(name)].reshape(len(grid), DRAWS_ALONE, -1))
        responses[name] = to_nuisance / to_action if to_action else None
    with_source, without = map(by_scene, explained)
    return Measured(by_scene(squares), with_source, without, variance_parts(grid), responses)
