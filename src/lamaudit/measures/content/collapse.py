"""Signs that a code or a state has collapsed, which makes its errors meaningless."""

from __future__ import annotations

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.results import Scores
from lamaudit.data.dataset import Dataset
from lamaudit.measures.algebra.errors import CLAMP, norms
from lamaudit.measures.codes import Codes, distinct_pairs
from lamaudit.measures.measure import MeasureSpec
from lamaudit.measures.samples import Samples, at_most
from lamaudit.measures.targets import probed_actions

_RANK_ROWS = 1000
_ACTION_AXES = 8
ACTION_SHARE = "code_action_share"
"""The share of the code's variance that is a linear function of the action, or of the label."""


def _perplexity(amounts: Floats) -> float:
    shares = amounts[amounts > 0] / amounts.sum()
    return float(np.exp(-(shares * np.log(shares)).sum()))


def effective_rank(rows: Floats) -> float:
    """``exp`` of the entropy of the principal components' shares of variance; 0 if constant."""
    centred = rows - rows.mean(axis=0, dtype=np.float64)
    if np.abs(centred).max() <= 1e-6 * np.abs(rows).max():
        return 0.0
    wide = centred.shape[1] > len(centred)
    return _perplexity(np.linalg.eigvalsh(centred @ centred.T if wide else centred.T @ centred))


def _action_axes(dataset: Dataset, transitions: Indices) -> Floats | None:
    """(n, k) orthonormal: the leading components of the standardised actions, or of the labels."""
    if (action := probed_actions(dataset)) is not None:
        columns = action[transitions].astype(np.float64)
        varies = np.ptp(columns, axis=0) > 0
        columns = columns[:, varies] / columns[:, varies].std(axis=0)
    elif dataset.label is not None:
        labels = dataset.label[transitions]
        columns = 1.0 * (labels[:, None] == np.unique(labels))
    else:
        return None
    axes, sizes, _ = np.linalg.svd(columns - columns.mean(axis=0), full_matrices=False)
    # Few axes for many rows, so that little is explained by chance.
    most = min(_ACTION_AXES, len(transitions) // 10)
    axes = axes[:, sizes > 1e-6 * sizes.max(initial=0)][:, :most]
    return axes if axes.size else None


class Collapse:
    """Effective ranks, the shares of zero codes and of a constant offset, and codebook usage."""

    def __init__(self, samples: Samples) -> None:
        self._samples, triples = samples, samples.triples("test", "real")
        self._a, self._b = triples.a, triples.b
        self._sample = at_most(np.arange(len(triples)), _RANK_ROWS, "rank")
        self._action_axes = _action_axes(samples.dataset, triples.first[self._sample])

    def pairs(self) -> Indices:
        forward = np.stack([self._a, self._b], axis=1)
        return distinct_pairs([forward, forward[:, ::-1]])

    def on_features(self) -> Scores:
        """The effective ranks of the frozen features, and of their steps."""
        features, steps = self._samples.dataset.features, self._samples.steps("test")
        assert features is not None
        source, target = steps[at_most(np.arange(len(steps)), _RANK_ROWS, "rank")].T
        # In raw units, one large column would make rich features look collapsed.
        spread = features[source].std(axis=0, dtype=np.float64)
        scale = np.where(np.ptp(features[source], axis=0) > 0, spread, np.inf)
        before, after, scores = features[source] / scale, features[target] / scale, Scores()
        scores.add("state_effective_rank", effective_rank(before))
        scores.add("code_effective_rank", effective_rank(after - before))
        return scores

    def score(self, codes: Codes) -> Scores:
        scores = Scores()
        forward = codes.flat(self._a, self._b)
        both = np.concatenate([forward, codes.flat(self._b, self._a)])
        energy = float(np.mean(norms(both) ** 2))
        scores.add("code_width", codes.width)
        scores.add("code_effective_rank", effective_rank(forward[self._sample]))
        scores.add("code_zero_share", float(np.mean(norms(forward) <= CLAMP)))
        centred = forward[self._sample] - forward[self._sample].mean(axis=0)
        if self._action_axes is not None and centred.any():
            explained = np.sum((self._action_axes.T @ centred) ** 2)
            scores.add(ACTION_SHARE, explained / np.sum(centred**2))
        # Under another algebra, healthy codes lie around its identity and not around zero.
        if codes.invert is np.negative:
            offset = np.sum(both.mean(axis=0) ** 2)
            scores.add("code_offset_share", offset / energy if energy else 0)
        if codes.states is not None:
            states = codes.state(self._a[self._sample])
            scores.add("state_width", codes.states.size / len(codes.states))
            scores.add("state_effective_rank", effective_rank(states))
            steps = codes.state(self._b[self._sample]) - states
            scores.add("step_effective_rank", effective_rank(steps))
        if codes.context:
            scores.add("context_frames", codes.context)
        if codes.frame_stack:
            scores.add("frame_stack", codes.frame_stack)
        if codes.is_tokens:
            scores.add("code_is_tokens", 1)
        if codes.nondeterministic:
            scores.add("code_is_nondeterministic", 1)
        if codes.codebook_size:
            scores.add("codebook_size", codes.codebook_size)
        if codes.ids is not None:
            ids = codes.ids[codes.rows(self._a, self._b)]
            counts = [np.unique(token, return_counts=True)[1] for token in ids.T]
            perplexities = [_perplexity(1.0 * used) for used in counts]
            scores.add("code_perplexity", float(np.mean(perplexities)))
            scores.add("distinct_codes", len(np.unique(ids, axis=0)))
            if codes.codebook_size:
                scores.add("code_tokens", ids.shape[1])
                used = np.mean([len(entries) for entries in counts])
                scores.add("code_usage", used / min(codes.codebook_size, len(ids)))
        return scores


COLLAPSE = MeasureSpec("collapse", lambda samples, _: Collapse(samples), every_level=True)
