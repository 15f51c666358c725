"""How long the reference cells will take."""

from __future__ import annotations

from collections.abc import Sequence

from lamaudit.core.formatting import counted
from lamaudit.core.progress import duration, say
from lamaudit.core.store import Store
from lamaudit.jobs.run import Job
from lamaudit.jobs.settings import ExecutionSettings, devices
from lamaudit.models.settings import StackSpec

# Round figures for one core of a recent server. The progress bar soon replaces them.
_OPERATIONS_A_SECOND = 60e9
_STEP_OVERHEAD = 0.6e-3
_SCORING = 1.0


def step_operations(recipe: StackSpec, input_width: int) -> float:
    """Floating-point operations in the matrix products of one plain step, forward and back."""
    sizes = recipe.settings
    hidden, code, learned = sizes.hidden_width, sizes.code_width, recipe.state == "learned"
    state = sizes.state_width if learned else input_width
    corners, pairs = (3, 4) if "algebra" in recipe.objective else (2, 1)
    if recipe.objective == "repair":
        corners, pairs = 5, 8
    # A layer costs 6 operations a weight and item, or 4 where its input needs no gradient.
    embed = 4 * input_width * hidden + 6 * hidden * state if learned else 0
    relate = (6 if learned else 4) * 2 * state * hidden + 6 * hidden * code
    conditioned = recipe.family == "source-conditioned"
    decode = 6 * (2 * state + code) * hidden if conditioned else 6 * code * state
    return sizes.batch * (corners * embed + pairs * relate + decode)


def cell_seconds(recipe: StackSpec, input_width: int) -> float:
    """A rough time to train and score one cell on one CPU core."""
    step = step_operations(recipe, input_width) / _OPERATIONS_A_SECOND + _STEP_OVERHEAD
    return _SCORING + (0 if recipe.objective == "untrained" else recipe.settings.steps * step)


def announce(
    name: str, cells: int, jobs: Sequence[Job], store: Store, settings: ExecutionSettings
) -> None:
    """Say how many cells there are, and about how long the missing ones will take."""
    left = sum(job.cost for job in jobs if not all(map(store.has, job.keys)))
    if not left:
        say(f"{name}: all {counted(cells, 'cell')} are already done.")
        return
    seats = devices(settings)
    if settings.executor == "local" and seats[0] == "cpu":
        time = f"about {duration(left / len(seats))} on {counted(len(seats), 'CPU worker')}"
    else:
        time = f"about {duration(left)} of work for one CPU core"
    say(f"{name}: {counted(cells, 'cell')}; {time}.")
