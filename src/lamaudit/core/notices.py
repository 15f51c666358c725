"""Warnings that travel with the results, and the registry of their codes."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple


@dataclass(frozen=True)
class Notice:
    """Something that the reader of a report must know.

    Attributes:
        code: A stable name for scripts, such as ``state-collapse``. ``WARNINGS`` lists those in
            use; a stored report may hold others.
        message: What happened, for people.
    """

    code: str
    message: str


class Severity(Enum):
    """What a warning means for the verdicts.

    Attributes:
        INVALID: No verdict may be quoted.
        DEGENERATE: No verdict that rests on this code may be quoted.
        CAUTION: It limits what the verdicts show.
        RETRAINING: The same, but only for verdicts that come from retraining.
        NOTE: It tells how the input was read, or what was left out.
    """

    INVALID = auto()
    DEGENERATE = auto()
    CAUTION = auto()
    RETRAINING = auto()
    NOTE = auto()


class WarningKind(NamedTuple):
    """One code's severity, and its title: a clause with no full stop."""

    severity: Severity
    title: str


_TITLES = {
    Severity.INVALID: {
        "identical-arms": "training runs that should differ gave identical codes",
        "mismatched-cells": "the compared runs differ in more than they should",
        "near-copies-across-splits": "copies of one episode lie in different splits",
    },
    Severity.DEGENERATE: {
        "constant-code": "the code is constant or nearly so",
        "zero-code": "the code is often zero",
        "code-collapse": "the code has collapsed",
        "state-collapse": "the state has collapsed",
    },
    Severity.CAUTION: {
        "decoder-worse-than-source": "the decoder is worse than repeating the source",
        "decoder-ignores-code": "the decoder ignores the code",
        "low-rank-code": "these data cannot tell whether a code of low rank has collapsed",
        "results-changed": "results.csv was changed after the verdicts were made",
        "primary-changed": "a model whose code may be degenerate was passed over for these answers",
        "training-overlap-unknown": "the model may have been trained on the test recordings",
        "existing-runs": "some runs were not trained from this plan",
        "identical-checkpoints": "different models or checkpoints give the very same codes",
        "identical-seeds": "different seeds gave identical codes",
        "seeds-extended": "seeds were added after the first results",
        "seeds-reduced": "seeds were removed after the first results",
        "checkpoint-selection": "checkpoints were chosen on the evaluation's own episodes",
        "partial-transfer": "the pretrained layers sit behind a random first convolution",
        "pilot": "there are fewer than six seeds, so this is a pilot",
        "few-test-recordings": "there are under five test recordings",
        "missing-pairs": "some measures were skipped, since the codes lack their pairs",
        "action-in-observation": "the observation holds the action that the probes read",
        "identical-recordings": "some recordings look like copies of others",
        "time-blocks": "time blocks of one recording count as independent recordings",
        "possible-views": "some recordings may be views of one scene",
        "absolute-actions": "the actions look like absolute targets",
        "no-motion": "the motion in the frames could not be measured",
        "little-motion": "things may move too little over one gap",
        "much-motion": "things may move too far over one gap",
        "discrete-actions": "the action is a whole number, which may name a choice",
        "low-code-usage": "under half of a codebook is in use",
        "few-large-directions": "a few directions hold most of a code's variance",
        "code-offset": "some code is mostly a constant offset",
        "tiny-normalisers": "tiny codes make the mean errors unreliable",
        "probe-reads-pose": "the source frame alone tells more of the action than the change does",
        "several-checkpoints": "each checkpoint has verdicts of its own",
        "several-settings": "each setting of the sweep has verdicts of its own",
        "no-untrained-model": "the recipe gives no untrained model to compare with",
        "uneven-context": "the context frames are not one gap apart",
        "stacked-frames": "each end of a pair is a stack of frames, which shows motion by itself",
        "token-code": "a code of whole numbers was measured as tokens",
        "nondeterministic-code": "a code is random or depends on its batch",
        "wide-code": "a code is so wide that the probes read a projection of it",
        "wide-state": "a state is so wide that the probes read a projection of it",
        "success-floor": "the policies succeed too seldom to differ",
        "success-ceiling": "the policies succeed too often to differ",
        "images-not-needed": "the policy is not shown to need its images",
        "labels-suffice": "all labels are not shown to do better than the few",
        "expert-fails": "the scripted expert often fails",
        "no-spread": "a difference is the same in every seed",
    },
    Severity.RETRAINING: {
        "distance-cue": "wrongly paired frames can be told from real ones by the size of the step",
        "real-edges": "the wrongly paired frames keep some true neighbours",
    },
    Severity.NOTE: {
        "near-copies": "some recordings are near-copies of others",
        "pixel-space": "changes are measured on 16 x 16 pixels, since no --encoder was given",
        "sampled": "the data is large, so the numbers come from a sample of it",
        "dropped": "some transitions were left out",
        "absent-test-recordings": "some recordings that were named for test were not read",
        "action-jitter": "dimensions of the action that only jitter were left out of the probes",
        "ambiguous-action": "it is unclear which columns are the action",
        "assumed-frame-rate": "the data stores no frame rate, so one was assumed",
        "assumed-seconds": "the segments' times were taken for seconds",
        "blank-recordings": "the camera is blank in some recordings",
        "carved-split": "a held-out split was drawn out of the training split",
        "channel-order": "red and blue may be swapped",
        "clips-shortened": "some of the encoder's clips repeat a frame",
        "context": "the model also sees frames before the source",
        "covariance-weight-kept": "the folder's own covariance weight was kept",
        "encoder-unused": "the data comes with its features, so --encoder was not used",
        "frame-rate-replaced": "--fps replaced the data's own frame rate",
        "frozen-recordings": "the picture never changes in some recordings",
        "hub-unreachable": "the Hub could not be reached, so the cached revision was used",
        "longer-video": "a video has more frames than the data has rows",
        "missing-camera": "a camera is missing",
        "missing-chunks": "an array lacks chunks, which read as zeros",
        "missing-episodes": "some episodes lack their files",
        "missing-features": "some recordings lack their features",
        "missing-frames": "some numbered frames are missing",
        "missing-labels": "some recordings lack their labels",
        "missing-shards": "some shards of the data are missing",
        "missing-videos": "some recordings lack their video",
        "motion-left-out": "some of the motion in the frames was left out of its probes",
        "no-anchoring": "the anchored arms were left out, for want of actions or labels",
        "no-camera": "no camera was found",
        "no-comparison": "the models are not ranked",
        "no-video": "only annotations were found",
        "numbered-frames": "segments were joined to frames by the frames' numbers",
        "partial-download": "the download is unfinished",
        "pooled-actions": "transitions differ in length, so their actions were averaged",
        "possible-resets": "what was read as one episode may be several",
        "rate-excluded": "training failed at one of the learning rates",
        "recordings-without-split": "recordings without a split count as training data",
        "renamed-on-merge": "the merged folders give different results for one data set",
        "repeats-averaged": "repeated scores were averaged",
        "rows-out-of-order": "the rows of the features file are not in time order",
        "segments-past-the-end": "segments that end after their video were left out",
        "segments-without-frames": "segments that start or end on a missing frame were left out",
        "several-views": "several videos were taken for views of one episode",
        "short-recordings": "the recordings are shorter than the default gap",
        "short-video": "a video has fewer frames than its episodes",
        "similar-arms": "an arm that was left out has nearly the name of a compared one",
        "skipped-rows": "comments and repeated headers were left out",
        "stale-first-frame": "the first frame seems to be from before the reset",
        "straddling-groups": "some recordings were moved to the split of their group",
        "summary-rows": "rows that look like totals or means were left out",
        "too-small-to-audit": "the data is too small to audit",
        "unclear-end-flags": "frames with an end flag were left out",
        "uneven-tasks": "some seeds lack some tasks",
        "unlabelled": "some transitions have no label",
        "unmatched-seeds": "seeds that some arm lacks were left out",
        "unshared-recordings": "recordings that are not held out at every gap only fit the probes",
        "unread-codes": "files of codes that the plan does not name were not read",
        "unread-logs": "files beside the videos may hold actions, but were not read",
        "unread-split-lists": "files that may list splits or labels were not read",
        "unreadable-file": "a damaged file was left out",
        "unreadable-recordings": "unreadable recordings were left out",
        "unusable-splits": "the data's own splits could not be used, and were drawn anew",
        "unused-keys": "some arrays of the file were not read",
        "unused-settings": "some settings had no effect",
        "unused-split-seed": "the data's own splits were kept, so the split seed had no effect",
        "wrong-declared-length": "an episode's declared length differs from its rows",
    },
}

WARNINGS = {
    code: WarningKind(severity, title)
    for severity, titles in _TITLES.items()
    for code, title in titles.items()
}
"""Every code in use, the gravest first."""


def kind_of(notice: Notice) -> WarningKind:
    """A notice's entry in ``WARNINGS``. One with an unknown code is a note, titled by its text."""
    return WARNINGS.get(notice.code) or WarningKind(Severity.NOTE, notice.message.rstrip("."))
