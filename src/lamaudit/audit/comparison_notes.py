"""What must be said with a pick: what its measure cannot tell, or what would decide."""

from __future__ import annotations

from collections.abc import Iterator

from lamaudit.core.comparison import Comparison
from lamaudit.core.notices import Notice
from lamaudit.measures.content.motion import MOTION_CAN_MISLEAD
from lamaudit.measures.headlines import Headline

_CAVEATS = {
    "actions": "",
    "motion": MOTION_CAN_MISLEAD,
    "decoder": "This rests on each model's own decoder, which gains as much from a distractor as "
    "from the agent, and favours wide codes. It compares only models that predict the same thing. "
    "`lamaudit bench` tests a model against distractors.",
}
ABSOLUTE = (
    "The actions look absolute, so only what a code adds to the source can rank it, and that is "
    "small even for a good code. --relative-actions would tell the codes apart better."
)
_DECODERS = (
    "Any of these would decide: actions or labels; the recordings' frames, whose motion stands in "
    "for actions (give the recordings, with --encoder for a model that takes features); or a "
    "decoder in every model."
)


def caveat(headline: Headline) -> str:
    """What a ranking by this number cannot tell."""
    return _CAVEATS[headline.needs]


def what_would_decide(headline: Headline, no_motion: str) -> str:
    """What the user can do where the models lack this number.

    Args:
        no_motion: Why the frames gave no motion, if they were asked for it.
    """
    if headline.needs == "decoder":
        return _DECODERS
    if headline.needs == "motion" and no_motion:
        return f"{no_motion} Actions or labels would also decide."
    question = "action-content" if headline.needs_actions else "informative"
    return (
        f"That needs validation recordings, and {question} among --questions; a plan must have had "
        "it when its codes were made."
    )


def unranked(comparison: Comparison | None) -> Iterator[Notice]:
    """A warning, if no measure could rank the models."""
    if comparison and comparison["why_none"] == "no-measure":
        yield Notice("no-comparison", f"The models are not ranked. {comparison['note']}")
