"""How good a destroyed pairing is (section IV-D). No model enters."""

from __future__ import annotations

import numpy as np

from lamaudit.core.arrays import Floats, Indices
from lamaudit.core.results import Scores
from lamaudit.data.dataset import SPLITS, Dataset
from lamaudit.measures.fitting.classifiers import Examples, fit_linear, fit_mlp, thinned, whitener
from lamaudit.measures.samples import Samples
from lamaudit.pairing.candidates import step_sizes
from lamaudit.pairing.edges import Edges

_CLASSIFIER_WIDTH = 64


def steps_moved(dataset: Dataset, transitions: Indices, impostors: Indices) -> Floats:
    """How many transitions from the true successor each impostor lies, at its nearest visit."""
    count = len(dataset.target)
    visits = np.sort(dataset.target.astype(np.int64) * count + np.arange(count))
    wanted = impostors.astype(np.int64) * count + transitions
    after = np.searchsorted(visits, wanted)
    around = visits[np.clip([after - 1, after], 0, count - 1)]
    apart = np.where(around // count == impostors, np.abs(around - wanted), np.inf)
    return np.asarray(apart.min(axis=0))


def _classifier_accuracies(samples: Samples) -> dict[str, float]:
    """Balanced accuracy at telling a real feature difference from a destroyed one."""
    features = samples.dataset.features
    assert features is not None

    def differences(split: str, pairing: str) -> Floats:
        source, target = samples.steps(split, pairing).T
        return np.asarray(features[target].astype(np.float64) - features[source])

    sample = differences("train", "real")
    whiten = whitener(sample[thinned(len(sample))], _CLASSIFIER_WIDTH)
    examples = {
        split: Examples(
            whiten(differences(split, "real")),
            whiten(differences(split, "destroyed")),
            np.full(count, 1 / count),
        )
        for split in SPLITS
        if (count := len(samples.transitions(split)))
    }
    train, test = examples["train"], examples["test"]
    accuracies = {}
    for name, fit in (("linear", fit_linear), ("mlp", fit_mlp)):
        score = fit(train, examples.get("val"))
        threshold = np.median(np.concatenate([score(train.true), score(train.false)]))
        recalls = np.mean(score(test.true) > threshold), np.mean(score(test.false) <= threshold)
        accuracies[f"{name}_classifier_accuracy"] = float(np.mean(recalls))
    return accuracies


def destruction(samples: Samples) -> Scores:
    """What the swap changed and what it left, on the test split of one realisation."""
    dataset, chosen = samples.dataset, samples.transitions("test")
    assert dataset.features is not None
    source, impostor = samples.steps("test", "destroyed").T
    true_step = step_sizes(dataset.features, source, dataset.target[chosen])
    false_step = step_sizes(dataset.features, source, impostor)
    edges, triples = Edges(dataset.source, dataset.target), samples.triples("test", "destroyed")
    surviving = {
        "ab": edges.joins(triples.a, triples.b),
        "bc": edges.joins(triples.b, triples.c),
        "ac": edges.joins(triples.a, triples.c),
    }
    surviving["any"] = np.any(list(surviving.values()), axis=0)
    values = {
        "swap_steps_moved": np.median(steps_moved(dataset, chosen, impostor)),
        "swap_magnitude_ratio": np.median(false_step[true_step > 0] / true_step[true_step > 0]),
        "nearer_is_true_share": np.mean((1 + np.sign(false_step - true_step)) / 2),
        **{f"real_edge_share_{side}": np.mean(kept) for side, kept in surviving.items()},
        **_classifier_accuracies(samples),
    }
    if dataset.label is not None:
        ending_at = np.zeros(len(dataset.state_recording), np.int64)
        ending_at[dataset.target] = np.arange(len(dataset.target))
        new, old = dataset.label[ending_at[impostor]], dataset.label[chosen]
        if (labelled := (new != "") & (old != "")).any():
            values["swap_label_changed_share"] = np.mean((new != old)[labelled])
    scores = Scores()
    for name, value in values.items():
        scores.add(name, float(value), scored_on="destroyed")
    return scores
