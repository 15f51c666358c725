"""The numbers about a code that the main table leaves out."""

from __future__ import annotations

from lamaudit.core.formatting import two_decimals
from lamaudit.measures.content.action_content import ACTION_GROUPS
from lamaudit.measures.headlines import HEADLINES
from lamaudit.report.audit.layout import table
from lamaudit.report.audit.models import Lineup
from lamaudit.report.exhibits import Table

_MODELS_SHOWN, _BASELINES_SHOWN = 4, 3
_MEANINGS = {
    "probe_linear": "Linear probe from the code alone",
    **{
        f"probe_nonlinear[{group}]": f"Probe from the code alone: {group}"
        for group in ACTION_GROUPS
    },
    "change_share": "Share of the code's most telling direction that the change explains",
    "own_decoder_gain": "Error of repeating the source that the model's own decoder removes",
    "own_decoder_gain_lost": "How far that falls with another pair's code (0: unused)",
    "cycle_transfer": "Rise in error once the code has been through another scene (1: none)",
    "still_frame_share": "Variance of the code of two equal frames, over that of real pairs",
    "scene_cut_copying": "How alike the code stays when one frame is replaced (1: a copy)",
    "moving_state_share": "Share that follows the scene whichever way a pair runs",
    "recording_accuracy": "How often the code names its test recording",
    "recording_chance": "The same by chance",
    "kept_with_distractor": "Share of the gain that is kept with a moving distractor",
    "kept_with_shake": "The same with a shaken camera",
    "kept_with_light": "The same with changing light",
}


def _shown(measure: str, value: float) -> str:
    """Below zero nothing is kept, however far the nuisance misleads the probe."""
    return "none" if measure.startswith("kept_with") and value <= 0 else two_decimals(value)


def more_numbers(lineup: Lineup, suffix: str = "") -> Table | None:
    """A row for each measure, and a column for each of the first models and baselines."""
    lines = [*lineup.models[:_MODELS_SHOWN], *lineup.baselines[:_BASELINES_SHOWN]]
    meanings = _MEANINGS | {k: one.title for k, one in HEADLINES.items() if k not in _MEANINGS}
    shown = {column.measures for column in lineup.columns}
    return table(
        f"codes{suffix}",
        "More numbers about the codes",
        "All are from the test recordings. A probe can read the pose in place of the action, and "
        "a copy of the target decodes perfectly, so read each beside the baselines.",
        ["Measure", *(line.name for line in lines)],
        [
            [meaning, *(_shown(measure, line.value(measure)) for line in lines)]
            for measure, meaning in meanings.items()
            if (measure,) not in shown
        ],
    )
