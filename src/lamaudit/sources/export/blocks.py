"""A trained model's codes for every transition of a data set, a few at a time."""

from __future__ import annotations

from collections.abc import Generator

import numpy as np

from lamaudit.core.arrays import to_array
from lamaudit.core.errors import InputError
from lamaudit.data.dataset import Dataset
from lamaudit.sources.encoding import PairEncoder
from lamaudit.sources.export.layouts import Block
from lamaudit.sources.trained.trial import KnownModel, trying
from lamaudit.usercode.user_code import seeded

_BLOCK_BYTES, _MOST_BATCHES = 1 << 26, 16


def _require_finite(block: Block, dataset: Dataset, first: int, label: str) -> None:
    for rows in block.values():
        if len(unsound := np.flatnonzero(~np.isfinite(rows).reshape(len(rows), -1).all(axis=1))):
            at = first + unsound[0]
            name, start, end = dataset.recordings[dataset.recording[at]], dataset.start, dataset.end
            cause = f"its code holds NaN or infinity for {name}, from {start[at]:g} to {end[at]:g}"
            raise InputError(cause, "Correct the model, or leave that recording out.", label)


def code_blocks(
    known: KnownModel, dataset: Dataset, device: str, start: int
) -> Generator[Block, None, None]:
    """The codes of the transitions from ``start`` on, as the model returns them.

    A block is at most 16 batches or about 64 MB. A model that is random draws from a stream of each
    block's own, so a run that goes on later gives the same codes.
    """
    from lamaudit.models.encode import batches_of_codes

    label, count = known.trained.label, len(dataset.source)
    model, inputs = known.built.model(known.trained, device), known.observations
    batch = PairEncoder(model, inputs, known.settings).pairs_at_once(known.pair_bytes)
    size = batch * int(np.clip(_BLOCK_BYTES // (known.pair_bytes * batch), 1, _MOST_BATCHES))
    with model.running():
        for first in range(start, count, size):
            pairs = dataset.pairs(np.arange(first, min(first + size, count)))
            with trying(label, "encoding"), known.trained.running(), seeded(first, model.device):
                batches = batches_of_codes(
                    model,
                    lambda states: inputs(states, model.device),
                    pairs,
                    batch,
                    inputs.timeline,
                )
                parts = [{name: to_array(z) for name, z in each.items()} for _, each in batches]
            block = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
            _require_finite(block, dataset, first, label)
            yield block
