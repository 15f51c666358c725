"""What a code says of the measured motion, by the very probes that read an action."""

from __future__ import annotations

from lamaudit.core.results import Scores
from lamaudit.measures.codes import Codes
from lamaudit.measures.content.action_content import ActionContent, ProbeNames
from lamaudit.measures.content.readings import ProbeData
from lamaudit.measures.content.shares import Shares
from lamaudit.measures.measure import MeasureSpec, once_per_data
from lamaudit.measures.samples import Samples

MOTION_PROBE, MOTION_GAIN, MOTION_SHARE = "motion_probe", "motion_gain", "motion_share"
MOTION_LINEAR, MOTION_FEW_LABELS = "motion_probe_linear", "motion_probe_few_labels"
MOTION_WITHOUT_TARGET = "motion_without_target"

MOTION_CAN_MISLEAD = (
    "This rests on motion, not on actions. A distractor that moves more than the agent defeats it: "
    "a model of the distractor then scores highest. `lamaudit bench` tests a model against "
    "distractors."
)


class MotionContent(ActionContent):
    """``ActionContent`` with the motion as its target, and ``transfer_share`` with it as the input.

    ``motion_probe`` is the R^2 of the motion from the code alone, ``motion_gain`` is what the code
    adds to the source, and ``motion_share`` is the share of the code that the motion explains.
    ``motion_probe[things]`` and ``motion_probe[frame]`` are the R^2 of each part that counts.
    """

    names = ProbeNames(
        MOTION_GAIN, MOTION_WITHOUT_TARGET, MOTION_LINEAR, MOTION_PROBE, MOTION_FEW_LABELS
    )

    def __init__(self, samples: Samples) -> None:
        super().__init__(once_per_data(ProbeData.of_motion, samples))
        self._shares = Shares(samples, of_motion=True)

    @staticmethod
    def group_of(name: str) -> str:
        return name

    def score(self, codes: Codes) -> Scores:
        scores = super().score(codes)
        if self._data.usable:
            self._shares.add_share_of_target(scores, MOTION_SHARE, codes)
        return scores


MOTION = MeasureSpec("motion", lambda samples, _: MotionContent(samples), every_level=True)
