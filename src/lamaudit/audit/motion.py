"""When motion stands in for actions, and a data set with the motion of its probed transitions."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lamaudit.audit.picking import DEFAULT_MEASURES, WITH_ABSOLUTE_ACTIONS
from lamaudit.audit.settings import StudySettings
from lamaudit.core.arrays import Indices
from lamaudit.core.errors import InputError
from lamaudit.core.notices import Notice
from lamaudit.core.storage.store import Store
from lamaudit.data.dataset import SPLITS, Dataset, Frames
from lamaudit.features.cache import cache_folder
from lamaudit.features.flow import opencv
from lamaudit.features.motion import BLANK, DRIFTING, SHAKEN, Motion, transition_motion
from lamaudit.measures.content.shares import has_absolute_actions
from lamaudit.measures.headlines import HEADLINES
from lamaudit.measures.samples import Samples
from lamaudit.pairing.pairings import Pairings

NO_MOTION, MOTION_LEFT_OUT = "no-motion", "motion-left-out"

_LEAST_MOTION = 0.001
"""A spread of the motion, in frame sides, that sensor noise alone can give."""

_LEFT_OUT = {
    BLANK: "The camera {} mostly shows blank frames or scene cuts, so its motion is left out.",
    SHAKEN: "The camera {} shakes, so only the motion of things in its frame counts.",
    DRIFTING: "The background in the camera {} drifts at random, so only the motion of things "
    "before it counts.",
}


def _is_annotated(dataset: Dataset) -> bool:
    return dataset.action is not None or dataset.label is not None


def wants_motion(dataset: Dataset, settings: StudySettings, compare_by: str | None) -> bool:
    """Whether to measure it: where it is to rank, or to inform in place of actions and labels."""
    is_named = compare_by in HEADLINES and HEADLINES[compare_by].needs == "motion"
    return is_named or (not _is_annotated(dataset) and "informative" in settings.design.questions)


def why_no_motion(dataset: Dataset) -> str:
    """Why the frames gave no motion, if they were asked for it."""
    return next((one.message for one in dataset.warnings if one.code == NO_MOTION), "")


def defaults_for(dataset: Dataset) -> Sequence[str]:
    """The measures that rank models on this data. No lesser one stands in where they fail."""
    with_actions, with_frames, with_features = DEFAULT_MEASURES
    if _is_annotated(dataset):
        return WITH_ABSOLUTE_ACTIONS if has_absolute_actions(dataset) else with_actions
    has_frames = dataset.frames is not None or dataset.motion is not None or why_no_motion(dataset)
    return with_frames if has_frames else with_features


def _without(dataset: Dataset, why: str) -> Dataset:
    return dataset.with_warnings(Notice(NO_MOTION, f"The motion could not be measured: {why}"))


def _with(dataset: Dataset, chosen: Indices, motion: Motion, cameras: Sequence[str]) -> Dataset:
    counted, parts = motion.counted()
    is_measured = np.isfinite(counted).all(axis=1)
    if not parts or (is_measured & motion.typical).sum() < 2:
        return _without(dataset, "most transitions hold a scene cut or a blank frame.")
    spread = np.sqrt(counted[is_measured & motion.typical].var(axis=0).sum())
    if spread < _LEAST_MOTION:
        return _without(dataset, "next to nothing moves. Try a longer gap, or another camera.")
    table = np.full((len(dataset.source), len(parts)), np.nan, np.float32)
    table[chosen] = counted / spread
    kinds = list(zip(cameras, motion.kinds, strict=True))
    told = [_LEFT_OUT[kind].format(repr(name)) for name, kind in kinds if kind in _LEFT_OUT]
    if lost := int((~is_measured).sum()):
        told.append(
            f"{lost:,} of {len(chosen):,} transitions hold a scene cut or a blank frame, and are "
            "left out of the motion's probes."
        )
    return replace(
        dataset.with_warnings(*[Notice(MOTION_LEFT_OUT, " ".join(told))] * bool(told)),
        motion=table,
        motion_parts=parts,
        facts=dataset.facts | {"cameras in the motion": ", ".join(map(": ".join, kinds))},
    )


def _measured(samples: Samples, settings: StudySettings, frames: Frames) -> Dataset:
    dataset = samples.dataset
    try:
        opencv()
    except InputError as error:
        return _without(dataset, f"{error}.")
    chosen = np.unique(np.concatenate([samples.probed(split) for split in SPLITS]))
    store = Store(cache_folder(settings.features.cache_dir))
    motion = transition_motion(replace(dataset, frames=frames), chosen, store)
    in_training = dataset.recording_split[dataset.recording[chosen]] == "train"
    return _with(dataset, chosen, replace(motion, typical=in_training), frames.cameras)


def with_motion(pairings: Pairings, settings: StudySettings, frames: Frames | None) -> Pairings:
    """The same pairings, on the data with its ``motion`` or with a warning that says why not.

    Only the training transitions decide how it is weighed.

    Args:
        frames: Those of the data, which a plan keeps apart from it. Without any, nothing changes.
    """
    if frames is None:
        return pairings
    dataset = _measured(Samples.of(pairings, settings.scoring), settings, frames)
    return Pairings(dataset, settings.pairing, pairings.candidates)
