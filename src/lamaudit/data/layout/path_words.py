"""What the words in a path say: which episode, which camera, which split."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable

from lamaudit.data.transitions.splits import known_split

Views = dict[str, tuple[str, str]]
"""The episode and the view of each recording."""

EPISODE = re.compile(
    r"(?<![a-z])(?:demo|demonstration|traj|trajectory|episode|eps?|rollout|run|trial|take|seq"
    r"|sequence|clip)[_ -]?([0-9]{1,18})(?![0-9])",
    re.IGNORECASE,
)
"""A word for an episode with its number, as in ``demo_3``."""

_CAMERA_WORD = (
    "cam|camera|cameras|view|webcam|stereo|image|img|rgb|colou?r|depth|fisheye|front|back|rear|left"
    "|right|top|side|cent(?:er|re)|high|low|head|hand|wrist|gripper|ego|exo|overhead|agentview"
    "|exterior|external|static|third|base"
)
_SIGNAL_WORD = (
    "obs|observations?|images|frames|pixels|videos?|acts?|actions?|states?|rewards?|infos?|robot"
    "|arm|joints?|qpos|qvel|proprio|endpose|pose|sensors?|timestamps?|time|next|env|master|puppet"
)
VIEW = re.compile(
    rf"(?<![a-z])(?:(?:(?:cam|camera|view|image)[_ -]?[0-9]+|(?:{_CAMERA_WORD})[0-9]*)"
    r"(?![a-z0-9])[_. -]?)+",
    re.IGNORECASE,
)
"""A run of words for a camera, as in ``hand_left_color`` or ``cam_2``."""

_SIGNAL = re.compile(rf"(?:(?:{_CAMERA_WORD}|{_SIGNAL_WORD})[_. -]?[0-9]*[_. -]?)+", re.IGNORECASE)


def is_episode(word: str) -> bool:
    """Whether a file, folder or group is named like an episode: ``demo_3``, or a bare number."""
    return word.isdecimal() or bool(EPISODE.fullmatch(word))


def is_signal(word: str) -> bool:
    """Whether a name consists of words for what an episode holds, such as ``cam_high``."""
    return len(word) < 60 and bool(_SIGNAL.fullmatch(word))


def are_views(views: Views) -> bool:
    """Whether most recordings have another view of their episode beside them."""
    sizes = Counter(episode for episode, _ in set(views.values()))
    return 2 * sum(size for size in sizes.values() if size > 1) > len(views)


def views_by_words(names: Iterable[str]) -> Views:
    """The views, if most names differ from another only in words for a camera; else nothing."""
    views = {}
    for name in names:
        view = "/".join(words.strip("_. -") for words in VIEW.findall(name))
        parts = (VIEW.sub("", part).strip("_. -") for part in name.split("/"))
        views[name] = ("/".join(p for p in parts if p not in ("", "video", "videos")), view)
    return views if are_views(views) else {}


def folder_splits(names: Iterable[str]) -> dict[str, str]:
    """Each recording's split, if all lie in folders or files named like ``train`` or ``test``."""
    splits = {}
    for name in names:
        words = (re.split(r"[_-]", part)[-1] for part in name.split("/"))
        splits[name] = next(filter(None, map(known_split, words)), "")
    return splits if "train" in splits.values() and all(splits.values()) else {}
