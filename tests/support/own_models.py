"""Hand-built models and recipes whose errors are known, and a small world to audit them in."""

from dataclasses import replace

import numpy as np
import torch

from lamaudit.data.worlds import simulate

ALGEBRA = {"questions": ["constraint", "certificate"], "workers": 1}

# How far each arm's code is bent away from an exact difference.
SURVIVES = {"unconstrained-real": 0.3, "algebra-real": 0.05, "algebra-destroyed": 1.5}
REFUTED = {"unconstrained-real": 0.3, "algebra-real": 0.05, "algebra-destroyed": 0.06}
RAISES = {"unconstrained-real": 0.1, "algebra-real": 0.6, "algebra-destroyed": 1.5}


def world(**changes):
    return simulate(**{"recordings": 24, "frames": 12, **changes}).dataset


def unmixed_world():
    """Its first four features are what the agent controls, and the other four a nuisance."""
    simulated = simulate(recordings=24, frames=12)
    features = np.hstack([simulated.controllable, simulated.nuisance]).astype(np.float32)
    return replace(simulated.dataset, features=features)


def bent(amount, seed=0):
    def model(source, target):
        return target - source + amount * torch.sin(5 * source * target + 7 * source + seed)

    return model


def pairing_of(data):
    """In a simulated world, a state's true successor is the next state."""
    real = np.array_equal(data.states["target"], data.states["source"] + 1)
    return "real" if real else "destroyed"


def bent_recipe(amounts):
    def recipe(data, objective, seed):
        return bent(amounts.get(f"{objective}-{pairing_of(data)}", 1.0), seed)

    return recipe


def bent_codes(cell, amounts):
    source, target = (cell.plan.observations()(states) for states in cell.pairs.T)
    amount = amounts.get(f"{cell.objective}-{cell.trained_on}", 1.0)
    return bent(amount, cell.seed)(source, target).numpy()


def hand_in(plan, amounts):
    """As another framework would: one plain array a cell, under the planned name."""
    for cell in plan.cells.values():
        np.save(plan.folder / cell.codes[""], bent_codes(cell, amounts))


def value(results, measure, **key):
    wanted = {"measure": measure, "horizon": "", **key}
    (found,) = (
        row.value
        for row in results.rows
        if all(getattr(row, name) == text for name, text in wanted.items())
    )
    return found


def warning_codes(results):
    return {notice.code for notice in results.warnings}


def numbers(results):
    """Every row, whatever the model is called."""
    rows = (
        row if row.objective == "reference" else row._replace(family="") for row in results.rows
    )
    return {row.key: row.value for row in rows}
