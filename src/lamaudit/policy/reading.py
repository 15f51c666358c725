"""Whether the map reads what a code holds. This uses every action, and changes no map."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.hashing import random_stream
from lamaudit.core.storage.store import Entry, Store
from lamaudit.measures.fitting.probe import Guess, Probe
from lamaudit.measures.fitting.ridge import Ridge
from lamaudit.policy.arms import PolicyArm
from lamaudit.policy.demonstrations import thumbnails
from lamaudit.policy.steps import labels_map, stored_demonstrations
from lamaudit.policy.study import Study

_MOST_TRANSITIONS = 4000
_SPLITS = ("train", "val", "train", "test", "train")


class _Reader:
    """The probe of ``score``, on demonstrations that are split for it."""

    def __init__(self, actions: Floats, rows: Mapping[str, Indices]) -> None:
        spread = actions[rows["train"]].std(axis=0)
        self._rows, self.unit = rows, np.where(spread > 0, spread, np.inf)
        self._wanted = self.by_split(actions / self.unit)
        self.probe = Probe(self._wanted)

    def by_split(self, values: Floats) -> dict[str, Floats]:
        return {split: values[rows].astype(float) for split, rows in self._rows.items()}

    def guesses(self, *blocks: Ridge) -> list[Guess]:
        """The probe's linear and nonlinear fits from these inputs."""
        blocks = tuple(block for block in blocks if not block.is_constant)
        return self.probe.with_networks(self.probe.ridge(*blocks[:2]), *blocks) if blocks else []

    def r2(self, predicted: Floats) -> float:
        """The R² of predictions for the test split, in units of each action's spread."""
        true = self._wanted["test"]
        of_mean = np.square(self.probe.mean["test"][0] - true).sum()
        return float(1 - np.square(predicted - true).sum() / of_mean) if of_mean else 0.0

    def best_r2(self, guesses: list[Guess]) -> float:
        """That of the mixture of these guesses which validation prefers."""
        return self.r2(self.probe.blend(guesses)["test"].mean(axis=0))


def measure_reading(study: Study, arm: PolicyArm, task: str, store: Store, device: str) -> Entry:
    """Each seed's kind of map, and by seed the fields of ``Reading``.

    Under four demonstrations cannot be split, and give no measures.
    """
    settings = study.settings
    data = stored_demonstrations(study, store, task, settings.cloning.demos)
    codes = store.read(study.targets_key(arm, task)).arrays["targets"]
    fitted = [labels_map(study, data, codes, task, seed) for seed in range(settings.seeds)]
    every, maps = fitted[0][0], [to_actions for *_, to_actions in fitted]
    meta = {"maps": [one.name for one in maps]}
    used = np.sort(random_stream("reading").permutation(len(codes))[:_MOST_TRANSITIONS])
    source, codes = every.source[used], codes[used]
    split = np.take(_SPLITS, every.state_recording[source], mode="wrap")
    rows = {name: np.flatnonzero(split == name) for name in _SPLITS}
    assert every.action is not None
    actions = every.action[used, : maps[0].level.size]
    if not all(map(len, rows.values())) or not np.ptp(actions[rows["train"]], axis=0).any():
        return Entry(meta=meta)
    reader, proprio = _Reader(actions, rows), data.proprio[source]
    code, frame = (
        Ridge(reader.by_split(values)) for values in (codes, thumbnails(data.images[source]))
    )
    state = Ridge(reader.by_split(proprio), by_column=True)
    from_source, from_code = reader.guesses(state, frame), reader.guesses(code)
    known = reader.best_r2(from_source)
    from_both = reader.guesses(code, frame, state)
    found = {
        "source_r2": [known] * len(maps),
        "code_r2": [reader.best_r2(from_code)] * len(maps),
        "code_gain": [reader.best_r2([*from_source, *from_code, *from_both]) - known] * len(maps),
        "map_r2": [],
        "map_gain": [],
    }
    for to_actions in maps:
        mapped = reader.by_split(to_actions(codes, proprio).reshape(len(codes), -1) / reader.unit)
        found["map_r2"].append(reader.r2(mapped["test"]))
        # Only lines may read the map's output: a network would undo the map's mistakes.
        output, lines = Ridge(mapped), []
        if not output.is_constant:
            beside = [None, *(one for one in (frame, state) if not one.is_constant)]
            lines = [reader.probe.ridge(output, one) for one in beside]
        found["map_gain"].append(reader.best_r2([*from_source, *lines]) - known)
    return Entry({name: np.array(values) for name, values in found.items()}, meta)
