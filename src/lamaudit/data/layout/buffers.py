"""Cutting a buffer, in which episodes lie end to end, by its index or its flags."""

from __future__ import annotations

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from lamaudit.core.arrays import Array, Indices, Mask
from lamaudit.core.errors import InputError
from lamaudit.data.layout.array_groups import ArrayGroup, Column
from lamaudit.data.layout.columns import pick
from lamaudit.data.media.images import difference
from lamaudit.data.read_log import ReadLog

_EACH = "(episodes?|eps?|traj|trajectory|demo)_"
_ENDS = f"({_EACH})?(ends|end_(idx|index|indices))|{_EACH}end"
_STARTS = f"({_EACH})?(starts|offsets|start_(idx|index|indices))|{_EACH}(start|offset)"
_LENGTHS = f"({_EACH})?(lens?|lengths?)"
_BOUNDS = f"{_EACH}(bounds|boundaries|ranges|start_end(_ids)?)"
_OWNER = f"{_EACH}(ids?|idxs?|index|indices|num|number)|episode"
_FIRST_FLAG = f"(is_)?(firsts?|resets?|init)|{_EACH}starts?|new_episode"
_LAST_FLAG = (
    "(is_)?(dones?|terminals?|terminated|terminations?|timeouts?|truncated|truncations?|last)"
    f"|{_EACH}(ends?|dones?)|end_of_episode"
)
_GOES_ON_FLAG = "not_dones?|continues?"
_FLAGS_LOOKED_AT = 24


class BufferCutter:
    """Finds the episodes in each group of one data set.

    ``marker`` is the column that the user named for this, or ``none``.
    """

    def __init__(self, cameras: Sequence[str], marker: str | None, log: ReadLog) -> None:
        self._cameras, self._marker, self._log = cameras, marker, log
        self._flagged_frame = ""

    def spans(self, group: ArrayGroup, rows: int) -> list[tuple[int, int]]:
        """The first row and the exclusive end of each episode in a group of this many rows."""
        if self._marker == "none" or not rows:
            return [(0, rows)]
        group = self._marked(group, rows) if self._marker else group
        starts, unused = _stated_starts(group, rows), np.zeros(rows, bool)
        marks = "|".join((_BOUNDS, _ENDS, _STARTS, _LENGTHS, _OWNER, _FIRST_FLAG, "step_type"))
        if starts.sum() == 2 and (self._marker or not group.is_episode):
            marks = f"{_LAST_FLAG}|{_GOES_ON_FLAG}"
            flagged = np.flatnonzero(_end_flags(group, rows))
            side = self._side(group, rows, flagged)
            starts[flagged] |= side != "last"
            starts[flagged + 1] |= side != "first"
            unused[flagged] = side == "unclear"
            if starts.sum() == 2:
                self._warn_of_other_flags(group, rows)
        cuts = np.flatnonzero(starts).tolist()
        if len(cuts) > 2:
            names = (key for key in group.columns if re.search(f"(^|[./])({marks})$", key, re.I))
            self._log.facts["episodes_cut_by"] = self._marker or ", ".join(names) or "a counter"
        return [span for span in pairwise(cuts) if not unused[span[0]]] or [(0, rows)]

    def _marked(self, group: ArrayGroup, rows: int) -> ArrayGroup:
        """The group with only its cameras and the named column, under a name for what it holds."""
        (name,) = pick("column", [str(self._marker)], list(group.columns), group.where)
        column = group.columns[name]
        if column.shape[0] < rows - 1:
            role = "episode_ends" if column.shape[1:] in ((), (1,)) else "episode_bounds"
        else:
            role = "done" if _is_flag(column) else "episode_id"
        cameras = {key: group.columns[key] for key in self._cameras if key in group.columns}
        return ArrayGroup(group.path, group.key, {**cameras, role: column})

    def _side(self, group: ArrayGroup, rows: int, flagged: Indices) -> str:
        """Whether an end flag is on an episode's ``last`` frame, or on the next one's ``first``.

        CleanRL's buffers do the latter. The picture jumps at a reset, either before the flagged
        frame or after it. The first buffer with flags decides for the whole data set.
        """
        inner = flagged[(flagged > 0) & (flagged < rows - 1)][:_FLAGS_LOOKED_AT].tolist()
        cameras = [group.columns[name] for name in self._cameras if name in group.columns]
        if self._flagged_frame or not inner or not cameras:
            return self._flagged_frame or "last"
        around = [list(cameras[0].track(rows).read([row - 1, row, row + 1])) for row in inner]
        before, after = np.median([[difference(a, b), difference(b, c)] for a, b, c in around], 0)
        at_the_end = flagged[-1] == rows - 1
        if before > 3 * after or (before > after and flagged[0] == 0 and not at_the_end):
            self._flagged_frame = "first"
        elif before <= after or at_the_end:
            self._flagged_frame = "last"
        else:
            self._flagged_frame = "unclear"
            self._log.warn(
                "unclear-end-flags",
                "The frames do not show whether an end flag marks the last frame of an episode or "
                "the first of the next, so the flagged frames were left out.",
            )
        self._log.facts["frame_with_the_end_flag"] = self._flagged_frame
        return self._flagged_frame

    def _warn_of_other_flags(self, group: ArrayGroup, rows: int) -> None:
        """A column that is on for single rows, far apart, may mark resets under another name."""
        for name, column in group.columns.items():
            if column.dtype == bool and column.shape in ((rows,), (rows, 1)):
                flagged = np.flatnonzero(column.values()[:-1])
                if len(flagged) > 1 and np.diff(flagged).min() > 4:
                    self._log.warn(
                        "possible-resets",
                        f"{group.where} was read as one episode. If {name} marks where episodes "
                        f"end, pass --episode-column {name}.",
                    )


def _is_flag(column: Column) -> bool:
    """Whether a column holds only 0 and 1, and is not just the numbers of two episodes."""
    values = column.values().ravel()
    if column.dtype.kind not in "fiub" or not np.isin(values, (0, 1)).all():
        return False
    return column.dtype.kind == "b" or bool(
        2 * values.sum() <= np.sum(values[1:] != values[:-1]) + 2
    )


def _per_row(group: ArrayGroup, pattern: str, rows: int, kinds: str = "fiub") -> list[Array]:
    columns = (c for c in group.named(pattern, kinds) if 0 <= rows - c.shape[0] <= 1 < c.shape[0])
    return [column.values().ravel() for column in columns]


def _stated_starts(group: ArrayGroup, rows: int) -> Mask:
    """(rows + 1,) where an episode starts by anything but end flags, and the buffer's end."""
    starts = np.zeros(rows + 1, bool)
    starts[[0, rows]] = True
    starts[_indexed_edges(group, rows)] = True
    for owner in _per_row(group, _OWNER, rows, "fiuSUO"):
        starts[1 : len(owner)] |= owner[1:] != owner[:-1]
    if (steps := group.steps(rows)) is not None:
        starts[1:rows] |= np.diff(steps) <= 0
    for flags in _per_row(group, _FIRST_FLAG, rows):
        starts[: len(flags)] |= flags != 0
    # V-D4RL keeps dm_env's kinds of step, of which 0 is the first.
    for kinds in _per_row(group, "step_type", rows):
        starts[: len(kinds)] |= kinds == 0
    return starts


def _indexed_edges(group: ArrayGroup, rows: int) -> Indices:
    """Where episodes start, and the last one's end, by an index with one entry an episode."""
    for pattern in (_BOUNDS, _ENDS, _STARTS, _LENGTHS):
        for column in group.named(pattern, width=2 if pattern == _BOUNDS else 1):
            if not 1 < column.shape[0] < rows - 1:
                continue
            values = column.values().astype(np.int64)
            values = np.sort(values[:, 0]) if pattern == _BOUNDS else values.ravel()
            if pattern in (_BOUNDS, _STARTS):
                edges = np.append(values[values != rows], rows)
            else:
                # The last end tells whether ends are inclusive.
                ends = values.cumsum() if pattern == _LENGTHS else values + (values[-1] == rows - 1)
                edges = np.append(0, ends)
            if edges[0] != 0 or edges[-1] != rows or (np.diff(edges) < 0).any():
                cause = (
                    f"its episodes run from {edges[0]} to {edges[-1]}, but there are {rows} rows"
                )
                remedy = "Mend the index, or name another with --episode-column."
                raise InputError(cause, remedy, column.array)
            return edges
    return np.zeros(0, int)


def _end_flags(group: ArrayGroup, rows: int) -> Mask:
    columns = [np.abs(flags) > 0 for flags in _per_row(group, _LAST_FLAG, rows)]
    columns += [flags == 0 for flags in _per_row(group, _GOES_ON_FLAG, rows)]
    ends = np.zeros(rows, bool)
    for flags in columns:
        # A flag that stays on from some row to the end marks the success of one episode.
        if (flags[:-1] > flags[1:]).any() or not flags[-2:].all():
            ends[: len(flags)] |= flags
    # With one more frame than flags, the last frame follows the last step.
    if columns and max(map(len, columns)) < rows:
        ends[-2] = False
    return ends
