"""How long the reference cells will take."""

from __future__ import annotations

from lamaudit.core.formatting import counted
from lamaudit.core.progress import duration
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


def cell_seconds(spec: StackSpec, input_width: int, *, trained: bool = False) -> float:
    """A rough time on one CPU core to score one cell, and to train it unless it is ``trained``."""
    step = step_operations(spec, input_width) / _OPERATIONS_A_SECOND + _STEP_OVERHEAD
    return _SCORING + (
        0 if trained or spec.objective == "untrained" else spec.settings.steps * step
    )


def time_in_words(seconds: float, settings: ExecutionSettings) -> str:
    """How long the workers will take over this many seconds of one CPU core's work."""
    workers = devices(settings)
    if settings.executor == "local" and workers[0] == "cpu":
        return f"about {duration(seconds / len(workers))} on {counted(len(workers), 'CPU worker')}"
    return f"about {duration(seconds)} of work for one CPU core"
